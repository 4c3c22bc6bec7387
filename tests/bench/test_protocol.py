import json

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, f1_score
from typer.testing import CliRunner

from rarefind.__main__ import app
from rarefind.bench import tasks
from rarefind.bench.pool import suites
from rarefind.bench.pool.baselines import BASELINES
from rarefind.bench.runner import run_trials
from rarefind.simulation import metrics, protocol
from rarefind.simulation.task import split_task

rng = np.random.default_rng(0)
LABELS = np.repeat([0, 1, 2], [600, 41, 9])
TASK = split_task("toy", rng.normal(size=(650, 2)) + 6 * LABELS[:, None], LABELS, rng)


def test_split_halves_each_class_with_at_most_200_test_rows():
    assert np.bincount(TASK.pool_labels).tolist() == [300, 21, 5]
    assert np.bincount(TASK.test_labels).tolist() == [200, 20, 4]
    assert not np.isin(TASK.test, TASK.pool).any()


def test_metrics_match_scikit_learn():
    true_labels = TASK.test_labels
    predictions = np.where(rng.random(224) < 0.3, rng.integers(3, size=224), true_labels)
    weights = np.array([300 / 200, 21 / 20, 5 / 4])[true_labels]
    f1 = f1_score(true_labels, predictions, average="macro", sample_weight=weights)
    assert metrics.compute_pool_f1(TASK, predictions) == pytest.approx(100 * f1)
    recall = balanced_accuracy_score(true_labels, predictions)
    assert metrics.compute_mean_recall(true_labels, predictions) == pytest.approx(100 * recall)


def test_inject_corrupt_values_shifts_one_cell_in_1_percent_of_rows():
    shifts = np.abs(tasks.inject_corrupt_values(TASK, rng).pool - TASK.pool) / TASK.pool.std(axis=0)
    assert TASK.pool_labels[shifts.nonzero()[0]].tolist() == [0, 0, 0]
    assert ((shifts[shifts > 0] >= 10) & (shifts[shifts > 0] <= 100)).all()


@pytest.mark.parametrize("baseline", BASELINES)
def test_baseline_completes_simulation(baseline):
    curves = protocol.run_protocol(TASK, BASELINES[baseline], budget=4, batch_size=2)
    assert len(curves.accuracy) == len(curves.found) == 4
    assert curves.accuracy[-1] <= curves.found[-1]


def test_run_trials_skips_cached_trials(tmp_path):
    assert run_trials({("a/b", 0): lambda: np.arange(2)}, tmp_path, 1) == {("a/b", 0): [0, 1]}
    assert run_trials({("a/b", 0): lambda: 1 / 0}, tmp_path, 1) == {("a/b", 0): [0, 1]}


def test_bench_command_ranks_default_above_random(tmp_path):
    options = "--task overlap --method auto --method random --seeds 1 --budget 80 --jobs 1 --json"
    result = CliRunner().invoke(app, ["bench", *options.split(), "--results", str(tmp_path)])
    auto, random = json.loads(result.stdout)[-1]["rows"]
    assert auto["area"] > random["area"] + 3


@pytest.mark.parametrize(("name", "min_area"), [("thyroid", 85), ("shuttle", 83), ("mnist", 55)])
def test_default_area_exceeds_minimum_on_real_data(real_data_directory, name, min_area):
    runs = [
        protocol.run_protocol(suites.load_task(name, seed, real_data_directory), seed=seed)
        for seed in range(2)
    ]
    assert np.mean([run.area for run in runs]) > min_area
