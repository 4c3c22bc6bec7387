"""The cost per row of each cluster pass, and its extrapolation to a billion rows."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from rarefind.bench import synthetic
from rarefind.bench.measurement import get_peak_memory_gb, run_in_subprocess, time_call
from rarefind.project.cluster.workers import WorkerPool, start_local_cluster
from rarefind.project.project import Project
from rarefind.utils.arrays import Ints
from rarefind.utils.result_table import ResultTable

ROWS_PER_FILE, WARM_UP_ROWS = 500_000, 10_000
BILLION, PROJECTED_CORES = 10**9, 100
THINK_TIME_SECONDS = 0.2

Row = dict[str, Any]


def benchmark_cluster(n_rows: int, n_labels: int) -> list[ResultTable]:
    """Label synthetic files of 20 columns with five rare classes, each 1 row in 100,000."""
    with TemporaryDirectory() as directory, start_local_cluster(use_tls=False) as cluster:
        workers = WorkerPool(cluster.scheduler_address)
        _measure_passes(
            Path(directory, "warm"), workers, WARM_UP_ROWS, 3
        )  # warm-up: imports and JIT
        costs, labelling_metrics = _measure_passes(
            Path(directory, "timed"), workers, n_rows, n_labels
        )
        peak_memory = workers.client.run(get_peak_memory_gb)
        workers.close()
    labelling_metrics |= {
        "peak GB here": get_peak_memory_gb(),
        "peak GB a worker": max(peak_memory.values()),
    }
    projected_costs = [
        {
            "pass": cost["pass"],
            "core-hours": (cpu_seconds := cost["worker µs a row"] * BILLION / 1e6) / 3600,
            f"minutes on {PROJECTED_CORES} cores": cpu_seconds / PROJECTED_CORES / 60,
        }
        for cost in costs
    ]
    return [
        ResultTable(f"Measured: {n_rows:,} rows on {len(peak_memory)} local workers", costs),
        ResultTable(f"Measured: {n_labels} labels while the workers scan", [labelling_metrics]),
        ResultTable(
            "Projected, not measured: a billion such rows",
            projected_costs,
            "The workers' CPU time, scaled by rows. It leaves out storage and the network.",
        ),
    ]


def _measure_passes(
    directory: Path, workers: WorkerPool, n_rows: int, n_labels: int
) -> tuple[list[Row], Row]:
    source, path, costs = directory / "pool", directory / "pool.rarefind", []
    true_labels = run_in_subprocess(_write_pool, source, n_rows)

    def measure_pass(name: str, function: Callable[[], object]) -> None:
        start_cpu_seconds = sum(workers.client.run(time.process_time).values())
        wall_seconds = time_call(function)
        cpu_seconds = sum(workers.client.run(time.process_time).values()) - start_cpu_seconds
        costs.append(
            {"pass": name, "seconds": wall_seconds, "worker µs a row": 1e6 * cpu_seconds / n_rows}
        )

    measure_pass("init", lambda: Project.create(path, source, scheduler=workers.address).close())
    with Project.open(path, workers.address) as project:
        labelling_metrics = _measure_labelling(project, true_labels, n_labels)
        measure_pass("scan", project.scan)
        measure_pass("audit", project.start_audit)
        measure_pass("search, no match", partial(project.search, "column_0>1000"))
        measure_pass("export", partial(project.export, directory / "exported"))
    return costs, labelling_metrics


def _write_pool(directory: Path, n_rows: int) -> Ints:
    values, true_labels = synthetic.make_extreme_imbalance(
        np.random.default_rng(0), n_rows, max(n_rows // 100_000, 1)
    )
    directory.mkdir(parents=True)
    for index, partition in enumerate(pl.DataFrame(values).iter_slices(ROWS_PER_FILE)):
        partition.write_parquet(directory / f"{index:05d}.parquet")
    return true_labels


def _measure_labelling(project: Project, true_labels: Ints, n_labels: int) -> Row:
    item, latencies_ms, discovery_steps = project.item(project.ask().id), [], dict[int, int]()
    with project.scanning():
        for step in range(1, n_labels + 1):
            time.sleep(THINK_TIME_SECONDS)
            discovery_steps.setdefault(label := true_labels[int(item.id)], step)
            start = time.perf_counter()
            project.teach(item.id, str(label))
            item = project.item(project.ask().id)
            latencies_ms.append(1000 * (time.perf_counter() - start))
    return {
        "label to next item, median ms": float(np.median(latencies_ms)),
        "95th percentile, ms": float(np.percentile(latencies_ms, 95)),
        "planted found": len(discovery_steps.keys() - {0}),
        "last at label": max(discovery_steps.values()),
    }
