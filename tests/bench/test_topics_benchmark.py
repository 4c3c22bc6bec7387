import numpy as np
import pytest

from rarefind import RareTopicModel
from rarefind.bench.topics import comparison, tasks


def test_joint_model_outperforms_baselines_and_localises_on_bars(tmp_path):
    runs = {
        m: comparison.run_trial("bars", 1, m, 0, None, tmp_path)
        for m in (comparison.JOINT_METHOD, *comparison.BASELINES)
    }
    joint_metrics = runs.pop(comparison.JOINT_METHOD)
    assert joint_metrics["own"] >= 0.92
    assert joint_metrics["location"] >= 0.8
    assert all(joint_metrics["matched"] > baseline["matched"] for baseline in runs.values())


@pytest.mark.parametrize("baseline", comparison.BASELINES)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_baseline_learns_classes_with_many_examples(baseline, n_classes):
    rng, classes = np.random.default_rng(0), np.arange(60) % n_classes
    train, test = rng.poisson(2 + 12 * np.eye(3, 8)[classes], (2, 60, 8))
    scores = comparison.BASELINES[baseline](
        train, classes, test, RareTopicModel(3, n_sweeps=70, n_samples=8)
    )
    assert comparison.compute_metrics(scores, classes)["own"] > 0.9


def test_adfa_split_shares_no_run_or_trace(real_data_directory):
    train, test = tasks.load_adfa_split(5, np.random.default_rng(0), real_data_directory)
    assert len({tuple(trace.tokens) for trace in train + test}) == len(train + test)
    assert not {t.group for t in train if t.label} & {t.group for t in test}
    assert np.bincount([trace.label for trace in train]).tolist() == [300] + [5] * 6
