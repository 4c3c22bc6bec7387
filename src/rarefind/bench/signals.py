"""Signal benchmarks: ECG recordings, synthetic faults, and STUMPY's discords as a baseline."""

import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rarefind import kinds
from rarefind.bench import datasets
from rarefind.errors import import_optional
from rarefind.pool.finder import Finder
from rarefind.sources.spec import SourceSpec
from rarefind.utils.arrays import Floats
from rarefind.utils.result_table import ResultTable

LABEL_BUDGET = 60


def write_faulty_signal(task: str, seed: int, directory: Path) -> tuple[SourceSpec, Path]:
    """Write a signal with four fault types, three times each. Return its spec and events file."""
    rng = np.random.default_rng(seed)
    sample_rate, n_samples, fault_length = {
        "vibration": (2000, 600_000, 900),
        "telemetry": (1 / 60, 60_000, 120),
        "sound": (8000, 2_400_000, 6000),
    }[task]
    t, noise = np.arange(n_samples) / sample_rate, rng.normal(size=(3, n_samples))
    if task == "telemetry":
        load = 50 + 20 * np.sin(2 * np.pi * t / 86_400) + np.convolve(noise[0], np.ones(20), "same")
        values = np.array([load, 30 + 0.4 * load + noise[1] / 2, 5 + noise[2] / 10])
    else:
        carrier = np.sin(2 * np.pi * sample_rate / 67 * t) + 0.4 * np.sin(
            2 * np.pi * sample_rate / 22 * t
        )
        values = ((1 + 0.15 * np.sin(t / 9)) * carrier + 0.3 * noise[:2])[
            : 1 + (task == "vibration")
        ]
    events, offsets = [], np.arange(fault_length)
    for index, start in enumerate(
        rng.permutation(np.arange(1, 40))[:12] * (n_samples // 41) + rng.integers(fault_length)
    ):
        segment, fault_type = values[:, start : start + fault_length], index % 4
        if task == "telemetry":
            name = ("stuck", "spike", "unlinked", "noisy")[fault_type]
            segment[1] = [
                segment[1, 0],
                segment[1],
                2 * segment[1].mean() - segment[1],
                segment[1],
            ][fault_type]
            segment[2] += [
                0,
                2.0 * (offsets == fault_length // 2),
                0,
                rng.normal(0, 0.3, fault_length),
            ][fault_type]
        else:
            name = ("whine", "knocks", "dropout", "clipped")[fault_type]
            impulses = 3 * np.exp(-(offsets % (fault_length // 5)) / 12) * np.sin(2.0 * offsets)
            segment[0] = [
                segment[0] + 0.4 * np.sin(1.3 * offsets),
                segment[0] + impulses,
                segment[0] / 5,
                segment[0].clip(-0.6, 0.6),
            ][fault_type]
        events.append((t[start], t[start + fault_length], name))
    pl.DataFrame(events, ["start", "end", "kind"], orient="row").write_csv(
        events_path := directory / "events.csv"
    )
    if task == "sound":
        import_optional("soundfile", "bench").write(
            directory / "fan.flac", values[0] / 6, sample_rate
        )
        return SourceSpec(str(directory / "fan.flac")), events_path
    channels = {f"sensor {index + 1}": segment for index, segment in enumerate(values)}
    pl.DataFrame({"seconds": t, **channels}).write_parquet(file := directory / "trace.parquet")
    return SourceSpec(str(file), signal="seconds"), events_path


def simulate_signal_labelling(spec: SourceSpec, events_path: Path, budget: int) -> list[str]:
    """Return the true labels of the first `budget` queried windows."""
    kind = kinds.detect_kind(source := kinds.open_items(spec))
    finder, true_labels = (
        Finder(kind.encode(source, None).vectors),
        kind.read_ground_truth(source, events_path),
    )
    assert true_labels is not None
    for _ in range(budget):
        finder.teach(row := finder.ask(), true_labels[row])
    return list(map(str, finder.labels.values()))


def benchmark_fault_discovery(seeds: range) -> ResultTable:
    rows: list[dict[str, Any]] = []
    for task in "vibration", "telemetry", "sound":
        discovery_counts = []
        for seed in seeds:
            with TemporaryDirectory() as directory:
                discovery_counts.append(
                    len(
                        set(
                            simulate_signal_labelling(
                                *write_faulty_signal(task, seed, Path(directory)), 15
                            )
                        )
                        - {"normal"}
                    )
                )
        rows.append(
            {
                "task": task,
                "kinds met": float(np.mean(discovery_counts)),
                "worst": min(discovery_counts),
            }
        )
    return ResultTable("Kinds of fault, of four, met within 15 labels", rows)


def benchmark_ecg(
    data_directory: Path | None, n_seeds: int, run_baseline: bool
) -> Iterator[ResultTable]:
    rows: list[dict[str, Any]] = []
    for file in sorted(datasets.locate_dataset("signals", data_directory).glob("ecg-*.parquet")):
        annotations = pl.read_csv(file.with_suffix(".beats.csv"))
        times, labels = (
            annotations["seconds"].to_numpy(),
            annotations["label"].to_numpy().astype(str),
        )
        start = time.perf_counter()
        kind = kinds.detect_kind(
            source := kinds.open_items(SourceSpec(str(file), signal="seconds"))
        )
        Finder(vectors := kind.encode(source, None).vectors).ask()
        row: dict[str, Any] = {"recording": file.stem, "seconds": time.perf_counter() - start}
        centres = ((source.column("start") + source.column("end")) / 2).to_numpy()
        answers, nearest_windows = (
            _label_windows(centres, times, labels),
            _find_nearest(centres, times),
        )
        names, counts = np.unique(labels, return_counts=True)
        recalls, discovery_counts = [], []
        for seed in range(n_seeds):
            finder = Finder(vectors, seed=seed)
            for _ in range(LABEL_BUDGET):
                finder.teach(index := finder.ask(), answers[index])
            is_correct = finder.predict(vectors)[nearest_windows] == labels
            recalls.append(
                np.mean([is_correct[labels == name].mean() for name in names[counts >= 10]])
            )
            discovery_counts.append(len(finder.classes_))
        row |= {"recall": float(np.mean(recalls)), "worst": float(min(recalls))}
        rows.append(row | {"kinds": len(names), "kinds met": float(np.mean(discovery_counts))})
        if run_baseline and len(rows) == 1:
            rows[0] |= _measure_discords(file, times, labels)
    empty_row = dict.fromkeys(rows[0])
    yield ResultTable(
        f"Heart recordings after {LABEL_BUDGET} labels", [empty_row | row for row in rows]
    )


def _measure_discords(file: Path, times: Floats, labels: NDArray[Any]) -> dict[str, float]:
    """Run STUMPY on every fourth sample of one ECG lead, which is a sixteenth of the work."""
    stumpy, frame = import_optional("stumpy", "bench"), pl.read_parquet(file)[::4]
    values = frame[:, 1].to_numpy().astype(np.float64)
    stumpy.stump(values[:500], 72)  # JIT warm-up.
    start = time.perf_counter()
    profile, discord_times = stumpy.stump(values, 72)[:, 0].astype(float), []
    elapsed_seconds = time.perf_counter() - start
    for _ in range(LABEL_BUDGET):
        discord_times.append(frame["seconds"][(index := int(profile.argmax())) + 36])
        profile[max(index - 72, 0) : index + 72] = -1
    discovered_classes = set(labels[_find_nearest(times, np.array(discord_times))])
    return {"STUMPY seconds": elapsed_seconds, "STUMPY kinds": len(discovered_classes)}


def _find_nearest(sorted_times: Floats, times: Floats) -> NDArray[Any]:
    return np.searchsorted((sorted_times[1:] + sorted_times[:-1]) / 2, times)


def _label_windows(centres: Floats, times: Floats, labels: NDArray[Any]) -> NDArray[Any]:
    """Label each window by the rarest beat assigned to it, or else by its nearest beat."""
    window_labels, window_indices = (
        labels[_find_nearest(times, centres)],
        _find_nearest(centres, times),
    )
    names, counts = np.unique(labels, return_counts=True)
    for name in names[np.argsort(-counts)]:
        window_labels[window_indices[labels == name]] = name
    return np.asarray(window_labels)
