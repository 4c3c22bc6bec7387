"""Object tracking and anomaly scores on a synthetic two-lane road."""

import av
import cv2
import numpy as np
import pytest

from rarefind.features.motion.point_tracking import iter_clip_motions
from rarefind.features.motion.scene import CLIP_FEATURE_NAMES, OBJECT_ANOMALY_COLUMNS, SceneModel
from rarefind.project.events.model import EventModel
from rarefind.project.events.scan import scan
from rarefind.sources.media.video import VideoReader

EAST, WEST = [(-20, 70), (220, 70)], [(220, 45), (-20, 45)]
ROUTES = {
    "wrong way": [(220, 70), (-20, 70)],
    "turning": [(-20, 70), (130, 70), (141, 65), (144, 57), (141, 50), (130, 45), (-20, 45)],
    "standing": EAST,
}


def write_road_video(path, event=None, seed=0, seconds=40, fault=None):
    """Write a video with normal traffic until 10 s before its end, followed by `event` alone."""
    rng, size = np.random.default_rng(seed), (120, 200)
    background = cv2.GaussianBlur(np.random.default_rng(9).normal(100, 60, size), (0, 0), 2)
    starts = np.arange(2, seconds - 12, 1.5)
    cars = [
        ((EAST, WEST)[index % 2], start, rng.uniform(50, 65)) for index, start in enumerate(starts)
    ]
    cars += [(ROUTES[event], seconds - 8, 60)] if event else []
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", 10, width=200, height=120, options={"crf": "18"})
        for now in np.arange(10 * seconds) / 10:
            image = background.copy()
            for route, start, speed in cars:
                cumulative_length = np.r_[0, np.hypot(*np.diff(route, axis=0).T).cumsum()]
                distance = (now - start) * speed
                if event == "standing" and start == seconds - 8:
                    distance = min(distance, max(120, distance - 4 * speed))
                if 0 <= distance < cumulative_length[-1]:
                    x, y = (
                        round(np.interp(distance, cumulative_length, coordinates))
                        for coordinates in np.transpose(route)
                    )
                    cv2.circle(image, (x, y), 8, 220, -1)
                    cv2.circle(image, (x, y), 3, 20, -1)
            if fault == "shake":
                image = np.roll(image, rng.integers(-3, 4, 2), (0, 1))
            elif fault == "rain":
                for x, y in rng.integers(200, size=(40, 2)).tolist():
                    cv2.line(image, (x, y), (x + 1, y + 8), 190)
            elif fault == "light" and now > seconds / 2:
                image *= 0.6
            grey = image.clip(0, 255).astype(np.uint8)
            file.mux(stream.encode(av.VideoFrame.from_ndarray(grey, "gray")))
        file.mux(stream.encode())
    return path


@pytest.mark.parametrize("fault", [None, "shake", "rain", "light"])
@pytest.mark.parametrize("event", ROUTES)
def test_only_event_clips_have_high_anomaly_scores(tmp_path, event, fault):
    motions = list(
        iter_clip_motions(
            VideoReader(write_road_video(tmp_path / "a.mp4", event, 0, 60, fault)).iter_frames()
        )
    )
    scene = SceneModel()
    for motion in motions[:50] * 4 + motions[50:]:
        scene.add_motion(motion)
    clips = [scene.compute_features(motion) for motion in motions]
    values = np.array([clip.values for clip in clips])
    peak = values[:, CLIP_FEATURE_NAMES.index(event)].argmax()
    assert (
        peak >= 52
        and values[peak, CLIP_FEATURE_NAMES.index(event)]
        > 0.4
        > values[:51, OBJECT_ANOMALY_COLUMNS].max()
    )
    assert clips[peak].box[1] < 70 / 120 < clips[peak].box[3] + 0.15
    assert bool(clips[peak].path) == (event != "standing")


def test_reversed_real_carriageway_has_high_wrong_way_score(real_data_directory):
    """The recording is added nine times, to simulate five minutes of normal traffic."""
    frames = list(VideoReader(real_data_directory / "video/traffic/motorway.avi").iter_frames())
    edited_frames, (y, x) = list(frames), np.mgrid[:240, :320]
    is_right_side = ((y > 175 - x * 145 / 235) | (x > 235))[..., None]
    for index, reversed_index in zip(range(275, 350), range(349, 274, -1), strict=True):
        image = np.where(
            is_right_side,
            frames[reversed_index].to_pixels(colour=True),
            frames[index].to_pixels(colour=True),
        )
        edited_frames[index] = frames[index]._replace(
            image=av.VideoFrame.from_ndarray(image, "rgb24")
        )
    scene, motions = SceneModel(), list(iter_clip_motions(edited_frames))
    for motion in list(iter_clip_motions(frames)) * 9 + motions:
        scene.add_motion(motion)
    values = np.array(
        [
            scene.compute_features(clip_motion).values[CLIP_FEATURE_NAMES.index("wrong way")]
            for clip_motion in motions
        ]
    )
    assert values[11:15].max() > 0.4 and np.delete(values, range(11, 15)).max() < 0.05


def test_scan_classifies_and_localises_event_from_one_example(tmp_path):
    for name, seeds in [("normal", range(4)), ("wrong way", [4]), ("standing", [5])]:
        (class_directory := tmp_path / "examples" / name).mkdir(parents=True)
        for seed in seeds:
            write_road_video(
                class_directory / f"{seed}.mp4", name if name in ROUTES else None, seed
            )
    (scan_directory := tmp_path / "new").mkdir()
    for name in "wrong way", "standing":
        write_road_video(scan_directory / f"{name}.mp4", name, 7)
    (scan_directory / "broken.mp4").write_bytes(b"no video")
    EventModel.fit(tmp_path / "examples").save(tmp_path / "model.npz")
    result = scan(EventModel.load(tmp_path / "model.npz"), scan_directory)
    top_rows = result.rows()[:2]
    assert {(row["class"], row["id"]) for row in top_rows} == {
        (n, f"{n}.mp4") for n in ("wrong way", "standing")
    }
    assert all(row["y"] <= 70 <= row["y"] + row["height"] <= row["y"] + 40 for row in top_rows)
    assert result.n_recordings == 2
