"""Class discovery in raw logs, and the time to prepare a long log."""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from rarefind.errors import RarefindError, import_optional
from rarefind.project.project import Project
from rarefind.utils.result_table import ResultTable

MAX_LABELS, ALERT_LABELS = 150, 120
_RAREFIND_SCRIPT = """
from rarefind import Project
with Project.create(sys.argv[1] + ".rarefind", sys.argv[1]) as project:
    project.teach(project.ask().id, "first")
    project.ask()
"""
_DRAIN_SCRIPT = """
from drain3.drain import Drain
miner = Drain()
for line in open(sys.argv[1]):
    miner.add_log_message(line)
"""
_PEAK_MEMORY_TEMPLATE = (
    "import sys{}print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
)


def benchmark_logs(data_directory: Path | None, n_lines: int) -> Iterator[ResultTable]:
    if not (files := sorted(data_directory.glob("logs/*.log")) if data_directory else []):
        raise RarefindError("Set --data to a directory with Loghub's samples in logs/.")
    rows = list(map(_measure_discovery, files))
    mean = {name: float(np.mean([row[name] for row in rows])) for name in ("rarefind", "Drain3")}
    yield ResultTable(
        "The share of labels that met a new kind", [*rows, {"log": "mean", **mean}], ""
    )
    for file in files:
        if (alerts_path := file.with_suffix(".alerts.csv")).exists():
            true_labels = pl.read_csv(alerts_path)["label"].to_list()
            answers = _simulate_labelling(file, true_labels, ALERT_LABELS)
            last_discovery = max(map(answers.index, set(answers))) + 1
            metrics = {
                "found": len(set(answers)) - 1,
                "of": len(set(true_labels)) - 1,
                "by label": last_discovery,
            }
            yield ResultTable(
                "Kinds of alert, when all else is normal", [{"log": file.stem, **metrics}]
            )
    yield ResultTable(
        f"From {n_lines:,} lines to the second question", _measure_speed(files, n_lines), ""
    )


def _simulate_labelling(file: Path, true_labels: list[str], n_labels: int) -> list[str]:
    with (
        TemporaryDirectory() as directory,
        Project.create(Path(directory, "p.rarefind"), file) as project,
    ):
        for _ in range(n_labels):
            project.teach(item_id := project.ask().id, true_labels[int(item_id)])
        return list(project.labels.values())


def _measure_discovery(file: Path) -> dict[str, Any]:
    """Compare discovery with labelling one line per Drain3 cluster, largest cluster first."""
    true_labels = pl.read_csv(file.with_suffix(".kinds.csv"))["label"].to_list()
    n_labels, miner = (
        min(len(set(true_labels)), MAX_LABELS),
        import_optional("drain3.drain", "bench").Drain(),
    )
    clusters = [miner.add_log_message(line)[0].cluster_id for line in file.read_text().splitlines()]
    _, first_indices, sizes = np.unique(clusters, return_index=True, return_counts=True)
    drain_classes = {
        true_labels[index] for index in first_indices[np.argsort(-sizes, kind="stable")[:n_labels]]
    }
    rarefind_classes = set(_simulate_labelling(file, true_labels, n_labels))
    return {
        "log": file.stem,
        "labels": n_labels,
        "rarefind": len(rarefind_classes) / n_labels,
        "Drain3": len(drain_classes) / n_labels,
    }


def _measure_speed(files: list[Path], n_lines: int) -> list[dict[str, Any]]:
    """Time both tools on `files` repeated to `n_lines` lines, permuting digits in each copy."""
    text, rng = (
        "".join(file.read_text().rstrip() + "\n" for file in files),
        np.random.default_rng(0),
    )
    rows = []
    with TemporaryDirectory() as directory:
        with (log_path := Path(directory, "long.log")).open("w") as output:
            for _ in range(-(-n_lines // text.count("\n"))):
                digits = "".join(rng.permutation(list("3456789")))
                output.write(text.translate(str.maketrans("3456789", digits)))
        for name, script in ("rarefind", _RAREFIND_SCRIPT), ("Drain3", _DRAIN_SCRIPT):
            command, start = (
                [sys.executable, "-c", _PEAK_MEMORY_TEMPLATE.format(script), str(log_path)],
                time.monotonic(),
            )
            peak_megabytes = (
                int(subprocess.run(command, capture_output=True, check=True).stdout) // 1024
            )
            rows.append(
                {"tool": name, "seconds": time.monotonic() - start, "peak MB": peak_megabytes}
            )
    return rows
