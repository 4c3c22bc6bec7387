import numpy as np
import pytest
from PIL import Image

from rarefind.features.motion.flow import iter_optical_flow, quantise_directions
from rarefind.features.motion.point_tracking import DOWN, RIGHT, iter_clip_motions
from rarefind.features.motion.regions import (
    ClipActivity,
    compute_direction_words,
    find_regions,
    load_regions,
    make_grid_regions,
)
from rarefind.features.motion.scene import CLIP_FEATURE_NAMES, SceneModel, iter_live_clip_features
from rarefind.kinds import open_items
from rarefind.kinds.video.recordings import SceneIndex, load_recordings
from rarefind.sources.media.video import VideoReader
from rarefind.sources.spec import SourceSpec


@pytest.mark.parametrize("fps", [5, 10, 30])
def test_speed_is_independent_of_frame_rate(write_video, tmp_path, fps):
    video = VideoReader(write_video(tmp_path / "stroll.mp4", 3, fps=fps))
    flows = [
        flow.vectors[56:64, round(10 * flow.frame.seconds) + 10]
        for flow in iter_optical_flow(video.iter_frames())
    ]
    assert np.median(flows, axis=(0, 1)) == pytest.approx([1, 0], abs=0.25)
    motions = list(iter_clip_motions(video.iter_frames()))
    assert [motion.number for motion in motions] == [0, 1, 2]
    assert np.median(motions[1].points[:, [RIGHT, DOWN]], axis=0) == pytest.approx([1, 0], abs=0.15)


def test_quantise_directions_uses_larger_component():
    vectors = np.array([[1, 0.5], [0.5, 1], [-1, 0.9], [0, -1], [0.1, 0.1]])
    assert quantise_directions(vectors).tolist() == [0, 1, 2, 3, -1]


def test_fast_object_has_high_speed_feature_and_bounding_box(video_directory):
    clips = list(
        iter_live_clip_features(
            VideoReader(video_directory / "take-0.mp4").iter_frames(), SceneModel()
        )
    )
    speeds = [clip.values[CLIP_FEATURE_NAMES.index("speed 20")] for clip in clips]
    assert min(speeds[4:6]) > 2 * max(speeds[:4] + speeds[7:])
    left, top, right, bottom = clips[4].box
    assert left < right < 80 / 160
    assert top < 20 / 96 < bottom < 0.5


@pytest.mark.parametrize("times", [[0], [0, 0.1, 9, 9.1]])
def test_video_with_few_frames_has_finite_features(write_video, tmp_path, times):
    source = open_items(SourceSpec(str(write_video(tmp_path / "few.mp4", times=times))))
    recorded = load_recordings(source, tmp_path)
    values = SceneIndex(recorded).compute_vectors(recorded).values
    assert len(values) == len(source)
    assert np.isfinite(values).all()


def test_each_camera_view_has_separate_scene_model(write_video, tmp_path):
    for name, view in ("a", 0), ("b", 1), ("c", 0):
        write_video(tmp_path / f"{name}.mp4", 2, view=view, since=len(list(tmp_path.iterdir())))
    a, b, c = recorded = load_recordings(open_items(SourceSpec(str(tmp_path))), tmp_path / "cache")
    views = SceneIndex(recorded)
    assert views.find_scene(a) is views.find_scene(c) is not views.find_scene(b)


def test_direction_word_bits_apply_relative_and_absolute_thresholds():
    fractions = np.array([[[0.2, 0.05, 0.04, 0], [0.009, 0, 0, 0], [0, 0, 0.02, 0.02]]])
    activity = ClipActivity(0, fractions, np.zeros((1, 1, 3)))
    assert compute_direction_words(activity, np.array([[0, 1, 2]])).tolist() == [0b0011, 0, 0b1100]
    assert compute_direction_words(activity, np.repeat([[-1, -1, 0]], 10, axis=1)).tolist() == [
        0b1100
    ]


def test_load_regions_accepts_grid_or_mask_image(tmp_path):
    assert load_regions("2x2").tolist() == [[0, 1], [2, 3]]
    Image.fromarray(np.uint8([[0, 200, 90]])).save(tmp_path / "mask.png")
    assert load_regions(str(tmp_path / "mask.png"))[0, ::24].tolist() == [-1, 1, 0]


def test_find_regions_clusters_correlated_blocks_and_omits_static_ones():
    rng, speeds = np.random.default_rng(0), np.zeros((200, 4, 8))
    speeds[:, 1:, :4], speeds[:, 1:, 4:] = rng.random((2, 200, 1, 1))
    regions = find_regions([ClipActivity(0, np.zeros((4, 8, 4)), speeds)], 2)
    assert (regions[0] == -1).all()
    assert {*regions[1:, :4].flat} ^ {*regions[1:, 4:].flat} == {0, 1}
    static_regions = find_regions([ClipActivity(0, np.zeros((4, 8, 4)), 0 * speeds)])
    assert np.array_equal(static_regions, make_grid_regions((4, 8)))
