"""Label efficiency of pool methods under the same budget."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rarefind.bench.pool import ablations, suites
from rarefind.bench.pool.baselines import BASELINES
from rarefind.bench.runner import TrialKey, run_trials
from rarefind.simulation import protocol
from rarefind.simulation.metrics import LearningCurves
from rarefind.simulation.protocol import BUDGET
from rarefind.utils.result_table import ResultTable


def _run_trial(
    method: str, name: str, seed: int, budget: int, batch_size: int, data_directory: Path | None
) -> dict[str, Any]:
    resolved_method = (BASELINES | ablations.VARIANTS).get(method, method)
    return protocol.run_protocol(
        suites.load_task(name, seed, data_directory), resolved_method, seed, budget, batch_size
    )._asdict()


def compare_methods(
    methods: Sequence[str],
    names: Sequence[str],
    n_seeds: int,
    data_directory: Path | None,
    results_directory: Path,
    n_jobs: int = -1,
    budget: int = BUDGET,
    batch_size: int = 1,
) -> Iterator[ResultTable]:
    """Run every method on every task, and yield area and discovery by task, then the means."""
    if (budget, batch_size) != (BUDGET, 1):
        results_directory /= f"{budget}-by-{batch_size}"
    trials: dict[TrialKey, Any] = {
        (method, name, seed): partial(
            _run_trial, method, name, seed, budget, batch_size, data_directory
        )
        for name in names
        for seed in range(n_seeds)
        for method in methods
    }
    runs = {
        key: LearningCurves(**fields)
        for key, fields in run_trials(trials, results_directory, n_jobs).items()
    }

    def compute_mean(metric: str, method: str, task_names: Sequence[str]) -> float:
        values = [
            getattr(runs[method, n, seed], metric) for n in task_names for seed in range(n_seeds)
        ]
        return float(np.mean(values))

    for metric in ("area", "discovery"):
        yield ResultTable(
            f"{metric.capitalize()} over {budget} questions, in percent; mean of {n_seeds} seeds",
            [{"task": n, **{m: compute_mean(metric, m, [n]) for m in methods}} for n in names],
        )
    curves = {
        method: _compute_mean_curve([run for key, run in runs.items() if key[0] == method], budget)
        for method in methods
    }
    yield ResultTable(
        f"Mean of {len(names)} tasks",
        [
            {
                "method": method,
                **{
                    metric: compute_mean(metric, method, names)
                    for metric in ("area", "discovery", "f1")
                },
                "final accuracy": float(curve[-1]),
                "labels to match": _count_labels_to_reach(curve, curves[methods[-1]][-1]),
            }
            for method, curve in curves.items()
        ],
        f"Labels to match: questions until the mean accuracy reaches {methods[-1]}'s final one.",
    )


def _compute_mean_curve(runs: list[LearningCurves], budget: int) -> Any:
    """Return the mean accuracy curve, padding exhausted pools' runs with their last value."""
    return np.mean([np.pad(r.accuracy, (0, budget - len(r.accuracy)), "edge") for r in runs], 0)


def _count_labels_to_reach(curve: Any, target: float) -> int | None:
    return int(np.argmax(curve >= target)) + 1 if curve.max() >= target else None
