"""Measuring label efficiency with a simulated labeller."""

from collections.abc import Callable, Container

import numpy as np

from rarefind.errors import PoolExhausted
from rarefind.pool.finder import Finder
from rarefind.pool.learner import Method
from rarefind.simulation.metrics import LearningCurves, compute_mean_recall, compute_pool_f1
from rarefind.simulation.task import SimulationTask
from rarefind.utils.progress import track_progress

BUDGET = 150


def initialise_finder(task: SimulationTask, method: str | Method, seed: int) -> Finder:
    """Return a finder with one labelled item, drawn at random from the majority class."""
    finder = Finder(task.pool, method, seed, task.embedding)
    names, counts = np.unique(task.pool_labels, return_counts=True)
    majority_class = names[counts.argmax()]
    finder.teach(
        int(np.random.default_rng(seed).choice(np.flatnonzero(task.pool_labels == majority_class))),
        majority_class,
    )
    return finder


def run_protocol(
    task: SimulationTask,
    method: str | Method = "auto",
    seed: int = 0,
    budget: int = BUDGET,
    batch_size: int = 1,
    callback: Callable[[Finder], None] | None = None,
) -> LearningCurves:
    """Simulate `budget` queries, capped at the pool size minus 10, after one initial label.

    Accuracy is measured after queries 1, 3, 6 and every tenth. See `simulate_queries`.
    """
    budget = max(1, min(budget, len(task.pool_labels) - 10))
    finder, checkpoints = initialise_finder(task, method, seed), {1, 3, 6, *range(10, budget, 10)}
    return simulate_queries(finder, task, budget, checkpoints, batch_size, callback)


def simulate_queries(
    finder: Finder,
    task: SimulationTask,
    budget: int,
    checkpoints: Container[int],
    batch_size: int = 1,
    callback: Callable[[Finder], None] | None = None,
) -> LearningCurves:
    """Answer `budget` queries of `finder` from the labels of `task`, in batches of `batch_size`.

    Accuracy is the mean per-class recall on the test set. It is measured at the query counts in
    `checkpoints` and at `budget`, and interpolated. `callback` receives `finder` after each label.
    """
    n_classes = len(np.unique(task.pool_labels))
    answers = task.pool_labels if task.answers is None else task.answers
    pending_rows: list[int] = []
    accuracy, discovery = {}, []
    for n_queries in track_progress(range(1, budget + 1), "Simulating", budget):
        try:
            pending_rows = pending_rows or finder.ask_batch(batch_size)
        except PoolExhausted:
            pass  # Only duplicates of labelled rows remain, so the curves stay constant.
        else:
            row = pending_rows.pop(0)
            finder.teach(row, answers[row])
        discovery.append(100 * len(set(task.pool_labels[list(finder.labels)])) / n_classes)
        if callback:
            callback(finder)
        if n_queries in checkpoints or n_queries == budget:
            predicted = finder.predict(task.test)
            accuracy[n_queries] = compute_mean_recall(task.test_labels, predicted)
    curve = np.interp(np.arange(1, budget + 1), list(accuracy), list(accuracy.values()))
    return LearningCurves(curve.tolist(), discovery, compute_pool_f1(task, predicted))
