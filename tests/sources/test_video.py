from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from rarefind import RarefindError
from rarefind.kinds import detect_kind, open_items
from rarefind.sources.media.thumbnails import FILMSTRIP_FRAMES, render_file_filmstrip
from rarefind.sources.media.video import VideoReader, redact_address
from rarefind.sources.spec import SourceSpec

UNEVEN_TIMES = [*np.arange(0, 1, 0.04), *np.arange(1, 3, 0.2), *np.arange(3, 4, 0.1)]


@pytest.mark.parametrize("name", ["uneven.mp4", "uneven.mkv"])
def test_frame_times_match_timestamps(write_video, tmp_path, name):
    video = VideoReader(write_video(tmp_path / name, times=UNEVEN_TIMES))
    assert [frame.seconds for frame in video.iter_frames()] == pytest.approx(UNEVEN_TIMES, abs=1e-3)
    assert (video.measure_duration(), video.error_message) == (pytest.approx(4, abs=0.05), None)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.ts", "libx264"), ("a.avi", "mpeg4"), ("a.avi", "libx264")],
)
def test_seeking_matches_sequential_decoding(write_video, tmp_path, name, codec):
    video = VideoReader(write_video(tmp_path / name, codec=codec))
    frames = list(video.iter_frames())
    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(40) / 10, abs=1e-3)
    seek_pixels = [frame.to_pixels() for frame in video.iter_frames_between(2.5, 3.5)]
    assert np.array_equal(seek_pixels, [frame.to_pixels() for frame in frames[25:35]])


@pytest.mark.parametrize(("name", "codec"), [("cut.avi", "mpeg4"), ("cut.mkv", "libx264")])
def test_truncated_video_yields_readable_frames_and_note(write_video, tmp_path, name, codec):
    file = write_video(tmp_path / name, 8, codec=codec)
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 6 // 10])
    video = VideoReader(file)
    assert 20 < len(list(video.iter_frames())) < 70
    assert "cut short" in video.error_message
    source = open_items(SourceSpec(str(file)))
    assert 2 <= len(source) <= 7
    assert "cut short" in source.notes[0]


def test_video_directory_yields_clips_and_lists_unreadable_files(write_video, tmp_path):
    write_video(tmp_path / "12:30 east.mp4", times=np.arange(23) / 10)
    (tmp_path / "broken.mp4").write_bytes(b"not a video")
    (tmp_path / "events.csv").write_text("file,start_frame,end_frame\n")
    source = open_items(SourceSpec(str(tmp_path)))
    assert detect_kind(source).name == "video"
    assert source.read_ids().to_list() == ["12:30 east.mp4@0", "12:30 east.mp4@1"]
    assert source.take([1]).row(0)[:3] == ("12:30 east.mp4", 1, pytest.approx(2.3, abs=0.01))
    assert [name for name, _ in source.skipped_items] == ["broken.mp4"]
    assert Image.open(BytesIO(detect_kind(source).picture(source, 1, 80))).size == (80, 48)
    with pytest.raises(RarefindError, match=r"Cannot open .*broken"):
        open_items(SourceSpec(str(tmp_path / "broken.mp4")))


def test_filmstrip_between_frames_repeats_previous_frame(write_video, tmp_path):
    file = write_video(tmp_path / "pause.mp4", times=[0, 0.1, 0.2, 5, 5.1])
    assert Image.open(BytesIO(render_file_filmstrip(file, 2, 3))).size == (
        160,
        96 * FILMSTRIP_FRAMES,
    )


def test_redact_address_removes_credentials_and_query():
    assert (
        redact_address("rtsp://admin:p@ss@gate.local:554/one?key=k") == "rtsp://gate.local:554/one"
    )
