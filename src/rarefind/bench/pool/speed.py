"""The default method's latency: against baselines in the same run, and on ten million rows."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np
import polars as pl
from sklearn.ensemble import ExtraTreesClassifier

from rarefind.bench import synthetic
from rarefind.bench.measurement import get_peak_memory_gb, run_in_subprocess, time_call
from rarefind.bench.pool.baselines import BASELINES
from rarefind.bench.tasks import load_labelled_table
from rarefind.pool.finder import Finder
from rarefind.project.project import Project
from rarefind.simulation.protocol import BUDGET
from rarefind.utils.arrays import Floats, Ints
from rarefind.utils.result_table import ResultTable


def benchmark_latency(data_directory: Path | None) -> ResultTable:
    table, true_labels = load_labelled_table("covertype", data_directory)
    values = np.ascontiguousarray(table.to_numpy(), np.float32)
    return ResultTable(
        f"Covertype after {BUDGET} labels; median milliseconds",
        [
            *_compare_latency(values[:10_000], true_labels, 25),
            *_compare_latency(values, true_labels, 5),
        ],
        "Peers: scikit-activeml's margin sampling; scikit-learn's extra trees on all cores.",
    )


def _compare_latency(values: Floats, true_labels: Ints, n_repeats: int) -> list[dict[str, Any]]:
    finder, baseline = Finder(values), Finder(values, BASELINES["margin"])
    run_step = _make_step_function(finder, true_labels)
    for _ in range(BUDGET):
        run_step()
    baseline.restore(finder.labels)
    labelled_rows = list(finder.labels)
    trees = ExtraTreesClassifier(n_jobs=-1).fit(values[labelled_rows], true_labels[labelled_rows])
    workloads: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {
        "predict": (partial(finder.predict, values), partial(trees.predict, values)),
        "label to next question": (run_step, _make_step_function(baseline, true_labels)),
    }
    rows = []
    for feature, pair in workloads.items():
        rarefind_ms, baseline_ms = (
            1000 * median(time_call(function) for _ in range(n_repeats)) for function in pair
        )
        times = {
            "rarefind": rarefind_ms,
            "peer": baseline_ms,
            "times faster": baseline_ms / rarefind_ms,
        }
        rows.append({"feature": feature, "rows": f"{len(values):,}", **times})
    return rows


def _make_step_function(finder: Finder, true_labels: Ints) -> Callable[[], None]:
    """Return a function that answers the current question and requests the next."""
    row = finder.ask()

    def run_step() -> None:
        nonlocal row
        finder.teach(row, true_labels[row])
        row = finder.ask()

    return run_step


def benchmark_large_pool(n_rows: int, n_seeds: int) -> ResultTable:
    """Label a Parquet file of 20 columns with five planted classes of 100 rows, as a project."""
    rows = []
    for seed in range(n_seeds):
        with tempfile.TemporaryDirectory() as directory:
            true_labels = run_in_subprocess(_write_pool, Path(directory), n_rows, seed)
            rows.append(
                {"seed": seed, **run_in_subprocess(_measure_project, Path(directory), true_labels)}
            )
    return ResultTable(f"A project on {n_rows:,} rows with five planted classes", rows)


def _write_pool(directory: Path, n_rows: int, seed: int) -> Ints:
    values, true_labels = synthetic.make_extreme_imbalance(np.random.default_rng(seed), n_rows, 100)
    pl.DataFrame(values).write_parquet(directory / "pool.parquet")
    return true_labels


def _measure_project(directory: Path, true_labels: Ints) -> dict[str, Any]:
    start = perf_counter()
    with Project.create(directory / "pool.rarefind", directory / "pool.parquet") as project:
        question = project.ask()
        startup_seconds, latencies_ms, discovery_steps = (
            perf_counter() - start,
            [],
            dict[int, int](),
        )
        for step in range(1, BUDGET + 1):
            start = perf_counter()
            discovery_steps.setdefault(label := true_labels[int(question.id)], step)
            project.teach(question.id, str(label))
            question = project.ask()
            latencies_ms.append(1000 * (perf_counter() - start))
        peak_gb = get_peak_memory_gb()
        export_seconds = time_call(partial(project.export, directory / "out.parquet"))
    return {
        "first question, s": startup_seconds,
        "median, ms": median(latencies_ms),
        "95th percentile, ms": float(np.percentile(latencies_ms, 95)),
        "planted found": len(discovery_steps.keys() - {0}),
        "last at label": max(discovery_steps.values()),
        "peak GB": peak_gb,
        "export, s": export_seconds,
    }
