import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from rarefind import RarefindError
from rarefind.simulation.video import VideoDataset, compute_frame_auroc, simulate_video


@pytest.fixture(scope="module")
def video_dataset(video_directory):
    return VideoDataset(video_directory, video_directory / "events.csv")


def test_video_simulation_splits_files_into_train_and_test(video_dataset):
    result = simulate_video(video_dataset, 10, "auto", 0)
    assert len(result.learned_on) == len(result.tested_on) == 2
    assert not set(result.learned_on) & set(result.tested_on)
    assert (result.classes_found, result.classes_total) == (2, 2)
    assert result.auroc > 0.95
    assert (
        len({tuple(simulate_video(video_dataset, 1, "auto", seed).tested_on) for seed in range(4)})
        > 1
    )


def test_video_simulation_stops_when_pool_is_exhausted(video_dataset):
    result = simulate_video(video_dataset, 100, "random", 0)
    assert result.budget == sum(item.labels for item in result.classes) <= 16
    assert min(item.found_at for item in result.classes) == 1


def test_frame_auroc_matches_scikit_learn(video_dataset):
    scores = np.random.default_rng(0).integers(5, size=32)
    true_labels = np.tile((np.arange(80) >= 40) & (np.arange(80) < 60), 4)
    assert compute_frame_auroc(video_dataset.videos, scores) == pytest.approx(
        roc_auc_score(true_labels, scores.repeat(10))
    )


def test_consecutive_or_grouped_files_share_a_split_group(write_video, tmp_path):
    for name, start_time in {"a": 0, "b": 6, "c": 2, "d": 10, "e": 4.7}.items():
        write_video(tmp_path / f"{name}.mp4", 1 + (name == "a"), since=start_time)
    (tmp_path / "truth.csv").write_text("File;Start;End;Group\nb;0;0,5;x\nd.mp4;0,2;1;x\n")
    dataset = VideoDataset(tmp_path, tmp_path / "truth.csv")
    a, b, c, d, e = dataset.groups
    assert a == c != b == d != e != a
    assert dataset.videos[1].frame_is_anomalous.tolist() == [True] * 5 + [False] * 5


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        ("file,start_frame,end_frame\nother.mp4,0,5\n", "not among"),
        ("file,start_frame,end_frame\ntake-0.mp4,0,5\n", "two separate"),
        ("file,from,to\ntake-0.mp4,0,5\n", "no column 'start_frame'"),
    ],
)
def test_invalid_ground_truth_raises_descriptive_error(video_directory, tmp_path, truth, message):
    (tmp_path / "truth.csv").write_text(truth)
    with pytest.raises(RarefindError, match=message):
        file = Path(shutil.copy(video_directory / "take-0.mp4", tmp_path))
        simulate_video(VideoDataset(file, tmp_path / "truth.csv"), 5, "auto", 0)
