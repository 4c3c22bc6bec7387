"""Alarms before and after a mean shift, against River's adaptive forest and Half-Space Trees."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from rarefind.errors import import_optional
from rarefind.stream.finder import StreamFinder
from rarefind.utils.arrays import Floats, Mask
from rarefind.utils.progress import track_progress
from rarefind.utils.result_table import ResultTable

QUERY_RATE, N_ITEMS, DRIFT_START, GRADUAL_LENGTH = 0.02, 24_000, 8_000, 4_000
GRACE_PERIOD = round(50 / QUERY_RATE)
"""The number of items that yields 50 queries at `QUERY_RATE`."""
DRIFTS = {
    "up at once": (8, 1),
    "down at once": (-8, 1),
    "up slowly": (8, GRADUAL_LENGTH),
    "down slowly": (-8, GRADUAL_LENGTH),
}


def make_drifting_stream(magnitude: float, length: int, seed: int) -> tuple[Floats, Mask]:
    """Return items whose first column drifts by `magnitude` over `length` items, and a mask.

    The mask marks the anomalies: one item in 200, raised by 8 standard deviations in that column.
    """
    rng = np.random.default_rng(seed)
    items, is_anomaly = rng.normal(size=(N_ITEMS, 4)), rng.random(N_ITEMS) < 0.005
    items[:, 0] += 8 * is_anomaly + magnitude * np.clip(
        (np.arange(N_ITEMS) - DRIFT_START) / length, 0, 1
    )
    return items, is_anomaly


def run_stream_finder(items: Floats, is_anomaly: Mask, seed: int) -> Mask:
    """Return the alarm mask from batches of 50 items, answering the queries after each batch."""
    finder, alarms = StreamFinder(rate=QUERY_RATE, seed=seed), np.zeros(len(items), bool)
    for start in range(0, len(items), 50):
        questions, findings = finder.watch(items[start : start + 50])
        alarms[[start + finding.position for finding in findings]] = True
        for index in (start + question.position for question in questions):
            finder.teach(items[index], "unusual" if is_anomaly[index] else "normal")
    return alarms


def _run_adaptive_forest(
    items: Floats, is_anomaly: Mask, seed: int, label_interval: int = 1
) -> Mask:
    forest, alarms = import_optional("river.forest", "bench").ARFClassifier(seed=seed), []
    for index, (item, label) in enumerate(zip(items.tolist(), is_anomaly.tolist(), strict=True)):
        alarms.append(bool(forest.predict_one(record := dict(enumerate(item)))))
        if index % label_interval == 0:
            forest.learn_one(record, label)
    return np.array(alarms)


def _run_half_space_trees(items: Floats, is_anomaly: Mask, seed: int) -> Mask:
    """Return the alarm mask, given the true column ranges and the true anomaly rate."""
    limits = dict(enumerate(zip(items.min(axis=0), items.max(axis=0), strict=True)))
    trees, scores = (
        import_optional("river.anomaly", "bench").HalfSpaceTrees(limits=limits, seed=seed),
        [],
    )
    for item in items.tolist():
        scores.append(trees.score_one(record := dict(enumerate(item))))
        trees.learn_one(record)
    return np.asarray(
        scores > np.quantile(scores[DRIFT_START // 2 : DRIFT_START], 1 - is_anomaly.mean())
    )


METHODS: dict[str, Callable[[Floats, Mask, int], Mask]] = {
    "rarefind, 2% labelled": run_stream_finder,
    "River's adaptive forest, 2% labelled": partial(_run_adaptive_forest, label_interval=50),
    "River's adaptive forest, all labelled": _run_adaptive_forest,
    "River's Half-Space Trees, no labels": _run_half_space_trees,
}


def compute_alarm_metrics(alarms: Mask, is_anomaly: Mask, length: int) -> list[float]:
    """Return recall (%) and false alarms per 10,000, before the drift and after `GRACE_PERIOD`."""
    windows = (
        slice(DRIFT_START // 2, DRIFT_START),
        slice(DRIFT_START + length + GRACE_PERIOD, DRIFT_START + length + GRACE_PERIOD + 4_000),
    )
    recalls = [100 * alarms[window][is_anomaly[window]].mean() for window in windows]
    return [*recalls, *(10_000 * alarms[window][~is_anomaly[window]].mean() for window in windows)]


def benchmark_drift(seeds: range) -> ResultTable:
    headings = "recall before", "recall after", "false before", "false after"
    rows: list[dict[str, Any]] = []
    for drift, name in track_progress(
        [(drift, name) for drift in DRIFTS for name in METHODS], "Drifting"
    ):
        runs = []
        for seed in seeds:
            items, is_anomaly = make_drifting_stream(*DRIFTS[drift], seed)
            runs.append(
                compute_alarm_metrics(
                    METHODS[name](items, is_anomaly, seed), is_anomaly, DRIFTS[drift][1]
                )
            )
        means = dict(zip(headings, np.mean(runs, axis=0).tolist(), strict=True))
        rows.append(
            {"move": drift, "method": name}
            | means
            | {"worst recall after": min(r[1] for r in runs)}
        )
    note = "Recall is in percent, and false alarms are in 10,000. After means from 50 questions on."
    return ResultTable(f"Drift; mean of {len(seeds)} seeds", rows, note)
