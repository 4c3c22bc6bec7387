from fractions import Fraction

import av
import numpy as np
import pytest

from rarefind.sources.media.video import VideoReader


def write_video(path, first_level=0, frame_count=40, start_seconds=0, aspect=None, **options):
    """Write a 10 fps video that starts at `start_seconds`.

    Frame k has the uniform grey level 2 * (`first_level` + k).
    """
    with av.open(str(path), "w", options=options) as file:
        stream = file.add_stream(
            "libx264", 10, width=64, height=48, options={"g": "10", "crf": "1"}
        )
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        for index in range(frame_count):
            frame = av.VideoFrame.from_ndarray(
                np.full((48, 64), 2 * (first_level + index), "u1"), "gray"
            )
            frame.pts, frame.time_base = round(10 * start_seconds) + index, Fraction(1, 10)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


@pytest.mark.parametrize("start_times", [(5, 5, 5), (5, 3605, 2), (5, 9, 13)])
def test_concatenated_segments_have_continuous_times_despite_timestamp_jumps(tmp_path, start_times):
    parts = (
        write_video(tmp_path / "part.ts", 40 * index, 40, start_seconds).read_bytes()
        for index, start_seconds in enumerate(start_times)
    )
    (joined_path := tmp_path / "joined.ts").write_bytes(b"".join(parts))
    video = VideoReader(joined_path)
    assert video.measure_duration() == pytest.approx(12, abs=0.15)
    assert [frame.seconds for frame in video.iter_frames()] == pytest.approx(np.arange(120) / 10)
    for second in range(12):
        assert next(video.iter_frames_between(second)).to_pixels().mean() == pytest.approx(
            20 * second, abs=2.5
        )
    assert video.error_message is None


def test_raw_stream_uses_codec_frame_rate(tmp_path):
    video = VideoReader(write_video(tmp_path / "raw.h264"))
    assert (video.measure_duration(), list(video.iter_frames())[-1].seconds) == pytest.approx(
        (4, 3.9)
    )


def test_trimmed_file_is_not_reported_as_truncated(tmp_path):
    video = VideoReader(write_video(tmp_path / "trimmed.mp4", start_seconds=-1.5))
    assert (video.measure_duration(), video.error_message) == (pytest.approx(2.5, abs=0.11), None)


def test_to_pixels_applies_pixel_aspect_ratio(tmp_path):
    video = VideoReader(write_video(tmp_path / "wide.mp4", aspect=Fraction(2)))
    assert next(video.iter_frames()).to_pixels().shape == (48, 128)
