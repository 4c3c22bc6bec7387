"""Latency per label of the published methods, as a function of pool size."""

from dataclasses import replace
from pathlib import Path
from time import process_time

import numpy as np
from threadpoolctl import threadpool_limits

from rarefind.bench import tasks
from rarefind.bench.pool.baselines import BASELINES
from rarefind.simulation import protocol
from rarefind.simulation.task import SimulationTask
from rarefind.utils.result_table import ResultTable

METHODS = ("adaptive", "dirichlet", "adaptive-59")
_RESTORED_LABELS = 2000


def benchmark_published_methods(
    data_directory: Path | None, scales: tuple[int, ...] = (1, 3, 10), run_baseline: bool = True
) -> ResultTable:
    """Time a label and the next question on the shuttle pool, and on multiples of it."""
    shuttle = tasks.load_paper_task("shuttle", 0, data_directory)
    rows: list[dict[str, str | int | float | None]] = []
    with threadpool_limits(1):
        for method in METHODS + ("margin",) * run_baseline:
            protocol.run_protocol(
                shuttle, BASELINES.get(method, method), budget=3 if method == "margin" else 80
            )  # JIT warm-up.
            for scale in scales[:1] if method == "margin" else scales:
                task = _enlarge_pool(shuttle, scale)
                rows.append(
                    {"method": method, "rows": len(task.pool), **_measure_latencies(task, method)}
                )
    note = (
        "Processor time on one thread. Median, 95% and worst are of 150 labels, each with the next "
        f"question. Reopen is from nothing to the first question with {_RESTORED_LABELS:,} "
        f"labels, and undo "
        "takes one of those back. margin is scikit-activeml with extra trees, over 30 labels."
    )
    return ResultTable("Time to the next question", rows, note)


def _enlarge_pool(task: SimulationTask, scale: int) -> SimulationTask:
    """Repeat the pool `scale` times, adding noise below its integer resolution to the copies."""
    pool = np.tile(np.asarray(task.pool, dtype=float), (scale, 1))
    pool[len(task.pool) :] += np.random.default_rng(0).uniform(
        -0.5, 0.5, pool[len(task.pool) :].shape
    )
    return replace(task, pool=pool, pool_labels=np.tile(task.pool_labels, scale))


def _measure_latencies(task: SimulationTask, method: str) -> dict[str, float]:
    start_time = process_time()
    finder = protocol.initialise_finder(task, BASELINES.get(method, method), 0)
    row, latencies_ms = finder.ask(), []
    metrics = {"start, ms": 1000 * (process_time() - start_time)}
    for _ in range(30 if method == "margin" else protocol.BUDGET):
        start_time = process_time()
        finder.teach(row, task.pool_labels[row])
        row = finder.ask()
        latencies_ms.append(1000 * (process_time() - start_time))
    metrics |= zip(
        ["median, ms", "95%, ms", "worst, ms"],
        np.percentile(latencies_ms, [50, 95, 100]).tolist(),
        strict=True,
    )
    labels = dict(finder.labels) | {row: task.pool_labels[row] for row in range(_RESTORED_LABELS)}
    labels = dict(list(labels.items())[:_RESTORED_LABELS])
    start_time = process_time()
    finder = protocol.initialise_finder(task, BASELINES.get(method, method), 0)
    finder.restore(labels)
    finder.ask()
    reopen_time = process_time()
    finder.forget(list(labels)[-1])
    finder.ask()
    return metrics | {
        "reopen, ms": 1000 * (reopen_time - start_time),
        "undo, ms": 1000 * (process_time() - reopen_time),
    }
