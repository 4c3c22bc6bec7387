"""One timing table for all features, on a small and a large input."""

from collections.abc import Callable, Sequence
from contextlib import chdir
from functools import partial
from tempfile import TemporaryDirectory

from rarefind.bench.measurement import run_in_subprocess
from rarefind.bench.timing import workloads
from rarefind.bench.timing.profiler import FeatureProfiler, FeatureTiming
from rarefind.errors import RarefindError
from rarefind.utils.progress import track_progress
from rarefind.utils.result_table import ResultTable

GROUPS: dict[str, tuple[Callable[[FeatureProfiler, int], None], list[int]]] = {
    "project": (workloads.time_project, [10_000, 300_000]),
    "many-labels": (partial(workloads.time_many_labels, n_classes=10, n_labels=20_000), [100_000]),
    "many-classes": (partial(workloads.time_many_labels, n_classes=900, n_labels=3_000), [100_000]),
    "logs": (workloads.time_logs, [20_000, 500_000]),
    "signals": (workloads.time_signals, [500_000, 20_000_000]),
    "cold-start": (workloads.time_cold_start, [10_000]),
    "methods": (workloads.time_methods, [2_000, 50_000]),
    "encoders": (workloads.time_offline_encoders, [200, 3_000]),
    "pretrained": (workloads.time_pretrained_encoders, [10, 50]),
    "streams": (workloads.time_streams, [10_000, 100_000]),
    "video": (workloads.time_video, [5, 60]),
    "topics": (workloads.time_topics, [200, 2_000]),
}
"""Each group's workload function and input sizes."""

SIZES = ("small", "large")

Row = dict[str, str | int | float | None]


def benchmark_all_features(groups: Sequence[str] = (), include_large: bool = True) -> ResultTable:
    """Run each group at each size in a subprocess. A group that cannot run adds a note."""
    if unknown_groups := set(groups) - set(GROUPS):
        raise RarefindError(
            f"There is no group {min(unknown_groups)!r}. Choose from: {', '.join(GROUPS)}."
        )
    sizes = SIZES[: 1 + include_large]
    empty_row = {f"{size} {part}": None for size in sizes for part in ("input", "seconds", "MB")}
    rows: dict[str, dict[str, Row]] = {}
    notes = ["Commands include starting Python. MB is the process's peak resident memory."]
    runs = [(g, *run) for g in groups or GROUPS for run in zip(sizes, GROUPS[g][1], strict=False)]
    for group, size, input_size in track_progress(runs, "Timing"):
        try:
            timings = run_in_subprocess(_run_group, group, input_size)
        except RarefindError as error:
            notes.append(f"Not measured: {group}, {size}. {error}")
            continue
        for feature, interface, input_description, seconds, megabytes in timings:
            initial_row: Row = {"feature": feature, "interface": interface, **empty_row}
            row = rows.setdefault(feature, {}).setdefault(interface, initial_row)
            row |= {f"{size} input": input_description, f"{size} seconds": seconds}
            row[f"{size} MB"] = megabytes and round(megabytes)
    by_feature = [row for interfaces in rows.values() for row in interfaces.values()]
    return ResultTable("Every feature", by_feature, " ".join(notes))


def _run_group(group: str, input_size: int) -> list[FeatureTiming]:
    profiler = FeatureProfiler()
    with TemporaryDirectory(prefix="rarefind-") as directory, chdir(directory):
        GROUPS[group][0](profiler, input_size)
    return profiler.timings
