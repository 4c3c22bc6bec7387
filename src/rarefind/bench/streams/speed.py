"""Stream throughput and memory, item by item and through `rarefind watch`."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from rarefind.bench import datasets
from rarefind.bench.streams.accuracy import QUERY_RATE, label_stream
from rarefind.bench.streams.baselines import run_river_sampler
from rarefind.project.live.run import StreamRunner
from rarefind.project.project import Project
from rarefind.sources.spec import SourceSpec
from rarefind.stream.finder import StreamFinder
from rarefind.utils.result_table import ResultTable

DATASETS = ("shuttle", "kdd99")
N_ITEMS = 58_000
FILE_ROWS = 1_000_000
MEMORY_TEST_ITEMS = 10_000_000


def benchmark_throughput(data_directory: Path | None) -> Iterator[ResultTable]:
    tables = {name: datasets.load_table(name, data_directory) for name in DATASETS}
    tables = {name: t.sample(N_ITEMS, shuffle=True, seed=0) for name, t in tables.items()}
    yield ResultTable(
        f"Items a second, one at a time, learning included ({N_ITEMS:,} records, CPU time)",
        [{"set": name} | _measure_item_throughput(table) for name, table in tables.items()],
        "River runs its entropy sampler round its adaptive random forest, on as many labels.",
    )
    yield ResultTable(
        f"Rows a second through rarefind watch, start-up included ({FILE_ROWS:,} rows)",
        [
            {"set": name} | _measure_watch_throughput(table, file_format)
            for name, table in tables.items()
            for file_format in ("csv", "jsonl")
        ],
        "The project has 100 labels, and the classes under 1% of the rows raise alarms.",
    )


def benchmark_memory(data_directory: Path | None) -> ResultTable:
    table = datasets.load_table("shuttle", data_directory).sample(50_000, shuffle=True, seed=0)
    rows: list[dict[str, Any]] = [
        {"through": "StreamFinder, taught all it asks"} | _measure_finder_memory(table),
        {"through": "rarefind watch, on standard input"} | _measure_watch_memory(table),
    ]
    return ResultTable(
        "Resident memory in MB, after so many shuttle rows", rows, "Measured on Linux only."
    )


def _measure_cpu_seconds(function: Callable[[], object]) -> float:
    start = time.process_time()
    function()
    return time.process_time() - start


def _measure_item_throughput(table: pl.DataFrame) -> dict[str, Any]:
    items, labels = table.drop("label").to_dicts(), table["label"].to_list()
    label_stream(StreamFinder(rate=QUERY_RATE), items[:500], labels[:500])  # JIT warm-up.
    finder = StreamFinder(rate=QUERY_RATE)
    rarefind_seconds = _measure_cpu_seconds(lambda: label_stream(finder, items, labels))
    river_seconds = _measure_cpu_seconds(
        lambda: run_river_sampler(items, labels, finder.n_asked, 0)
    )
    return {
        "rarefind": round(N_ITEMS / rarefind_seconds),
        "River": round(N_ITEMS / river_seconds),
        "ratio": river_seconds / rarefind_seconds,
    }


def _create_labelled_project(
    table: pl.DataFrame, directory: Path, file_format: str
) -> tuple[list[str], bytes]:
    """Create a labelled project. Return its watch command and the table's lines, less header."""
    file, path, features = (
        directory / f"first.{file_format}",
        directory / "log.rarefind",
        table.drop("label"),
    )
    file.write_text(features.write_csv() if file_format == "csv" else features.write_ndjson())
    class_fractions = dict(table["label"].value_counts(normalize=True).rows())
    with Project.create_live(path, SourceSpec(str(file))) as project:
        StreamRunner(project, lambda _: None, lambda _: None).watch_to_end()
        for _ in range(100):
            item_id = project.questions(1)[0].id
            project.teach(item_id, table["label"][int(item_id)])
        for name in project.build_status().classes:
            project.mark(name, class_fractions[name] < 0.01)
    lines = file.read_bytes().split(b"\n", file_format == "csv")[-1]
    return [
        sys.executable,
        "-m",
        "rarefind",
        "watch",
        "--no-follow",
        "--no-serve",
        "--every-alarm",
        "-p",
        str(path),
    ], lines


def _measure_watch_throughput(table: pl.DataFrame, file_format: str) -> dict[str, Any]:
    with TemporaryDirectory(prefix="rarefind-") as directory:
        command, lines = _create_labelled_project(table, Path(directory), file_format)
        n_copies = FILE_ROWS // len(table) + 1
        with (log_path := Path(directory) / f"log.{file_format}").open("wb") as file:
            file.writelines([lines] * n_copies)
        start_times = os.times()
        result = subprocess.run([*command, str(log_path)], capture_output=True, check=True)
        user_seconds, system_seconds, wall_seconds = np.subtract(os.times(), start_times)[
            2:
        ].tolist()
    return {
        "columns": table.width - 1,
        "format": file_format,
        "by the clock": round(n_copies * len(table) / wall_seconds),
        "by CPU time": round(n_copies * len(table) / (user_seconds + system_seconds)),
        "alarms": result.stdout.count(b"\n"),
    }


def _read_resident_megabytes(pid: object) -> float | None:
    status_path = Path(f"/proc/{pid}/status")
    match = re.search(r"VmRSS:\s*(\d+)", status_path.read_text()) if status_path.exists() else None
    return int(match[1]) / 1024 if match else None


def _track_memory(send_batch: Callable[[], object], batch_size: int, pid: object) -> dict[str, Any]:
    megabytes = {}
    for n_items in range(batch_size, MEMORY_TEST_ITEMS + 1, batch_size):
        send_batch()
        if n_items in (MEMORY_TEST_ITEMS // 10, MEMORY_TEST_ITEMS // 2, MEMORY_TEST_ITEMS):
            megabytes[f"{n_items:,}"] = _read_resident_megabytes(pid)
    return megabytes


def _measure_finder_memory(table: pl.DataFrame) -> dict[str, Any]:
    finder, rng = StreamFinder(rate=QUERY_RATE), np.random.default_rng(0)
    values, labels = table.drop("label").to_numpy(), table["label"].to_list()

    def send_batch() -> None:
        items = values + rng.normal(0, 0.3, values.shape)  # Noise prevents duplicate items.
        for question in finder.questions(items):
            finder.teach(items[question.position], labels[question.position])

    return _track_memory(send_batch, len(table), "self")


def _measure_watch_memory(table: pl.DataFrame) -> dict[str, Any]:
    with TemporaryDirectory(prefix="rarefind-") as directory:
        command, lines = _create_labelled_project(table, Path(directory), "csv")
        redirections: Any = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([*command, "-"], stdin=subprocess.PIPE, **redirections) as child:
            pipe: Any = child.stdin
            megabytes = _track_memory(lambda: pipe.write(lines), len(table), child.pid)
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, command)
    return megabytes
