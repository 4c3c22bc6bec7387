"""Label efficiency on text and images, read from files through the normal input pipeline."""

import shutil
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from PIL import Image

from rarefind.bench import datasets
from rarefind.bench.pool.baselines import BASELINES
from rarefind.bench.runner import TrialKey, run_trials
from rarefind.bench.synthetic import make_panel_image
from rarefind.bench.tasks import load_labelled_table, subsample_classes
from rarefind.features.prepare import prepare
from rarefind.simulation import protocol
from rarefind.simulation.task import SimulationTask, split_task
from rarefind.sources.open import open_source
from rarefind.sources.spec import SourceSpec
from rarefind.storage.caching import build_entry, compute_cache_key
from rarefind.utils.arrays import Ints
from rarefind.utils.result_table import ResultTable

METHODS = ("auto", "random", "margin-compiled", "typiclust")
_BANKING_TRAINING_ROWS = 10_003


class DatasetSplit(NamedTuple):
    """Pool and test row indices. `save(rows, path)` writes rows and returns the source's path."""

    labels: Ints
    pool: Ints
    test: Ints
    save: Callable[[Ints, Path], Path]


def _split_text_dataset(
    name: str, rng: np.random.Generator, data_directory: Path | None
) -> DatasetSplit:
    """Subsample to a long tail: Banking77's training split, or 60 of clinc150's classes."""
    texts, labels = load_labelled_table(name, data_directory)

    def save_rows(rows: Ints, target: Path) -> Path:
        texts[rows].write_csv(target.with_suffix(".csv"))
        return target.with_suffix(".csv")

    if name == "banking77":
        train_labels = labels[:_BANKING_TRAINING_ROWS]
        sizes = np.geomspace(np.bincount(train_labels).max(), 5, 77)
        pool = rng.permutation(subsample_classes(train_labels, lambda rank, _: sizes[rank], rng))
        return DatasetSplit(labels, pool, np.arange(len(train_labels), len(labels)), save_rows)
    rows: Ints = np.arange(len(labels))
    if name == "clinc150":
        tail_sizes = rng.permutation(np.r_[np.geomspace(150, 12, 60), np.zeros(90)])
        rows = subsample_classes(labels, lambda rank, _: tail_sizes[rank], rng)
    return _split_in_half(labels, rows, rng, save_rows)


def _split_image_dataset(
    name: str, rng: np.random.Generator, data_directory: Path | None
) -> DatasetSplit:
    """MNIST's pool has 4096, 2048, ..., 8 images per digit; CIFAR-10's smallest class has 16."""
    if name == "tiles":
        images: Any = sorted(
            datasets.locate_dataset("images/tiles", data_directory).glob("*/*.jpg")
        )
        class_names: Any = [file.parent.name for file in images]
    else:
        with np.load(datasets.locate_dataset(f"images/{name}.npz", data_directory)) as archive:
            keys = (["x_train", "x_test"], ["y_train", "y_test"])
            images, class_names = (
                np.concatenate([archive[key] for key in group])
                for group in (keys if name == "mnist" else (["images"], ["label"]))
            )
    labels = np.unique(class_names, return_inverse=True)[1]

    def save_rows(rows: Ints, target: Path) -> Path:
        target.mkdir()
        for index, row in enumerate(rows):
            if name == "tiles":
                shutil.copy(images[row], target / f"{index:05}.jpg")
            else:
                Image.fromarray(images[row]).save(target / f"{index:05}.png")
        return target

    if name == "mnist":
        class_rows = [np.flatnonzero(labels == digit) for digit in range(10)]
        pool = np.concatenate([group[: 4096 >> digit] for digit, group in enumerate(class_rows)])
        return DatasetSplit(
            labels, pool, np.concatenate([m[m >= 60_000][:150] for m in class_rows]), save_rows
        )
    rows: Ints = np.arange(len(labels))
    if name == "cifar10":
        sizes = rng.permutation(np.geomspace(1000, 16, 10))
        rows = subsample_classes(labels, lambda rank, _: sizes[rank], rng)
    return _split_in_half(labels, rows, rng, save_rows)


def _split_panel_dataset(
    name: str, rng: np.random.Generator, data_directory: Path | None
) -> DatasetSplit:
    """Split woven panels of 2,000 x 1,500 pixels, a few with a defect of 20 to 40 pixels."""
    labels = np.repeat(range(4), [364, 12, 12, 12])

    def save_rows(rows: Ints, target: Path) -> Path:
        target.mkdir()
        for index, row in enumerate(rows):
            make_panel_image(int(labels[row]), int(row))[0].save(
                target / f"{index:05}.jpg", quality=90
            )
        return target

    return _split_in_half(labels, np.arange(len(labels)), rng, save_rows)


def _split_in_half(labels: Ints, rows: Ints, rng: np.random.Generator, save: Any) -> DatasetSplit:
    halves = split_task("", rows, labels[rows], rng)
    return DatasetSplit(labels, halves.pool, halves.test, save)


DATASETS = {
    **dict.fromkeys(("clinc150", "trec50", "banking77"), (_split_text_dataset, "tfidf")),
    **dict.fromkeys(("tiles", "cifar10", "mnist"), (_split_image_dataset, "gradients")),
    "panels": (_split_panel_dataset, "gradients"),
}
"""Each data set's split function and offline encoder."""


def load_encoded_task(
    name: str, encoder: str | None, seed: int, data_directory: Path | None, cache_directory: Path
) -> SimulationTask:
    """Return a data set's encoded task, cached on disk. `encoder=None` selects the default."""
    dataset = DATASETS[name][0](name, np.random.default_rng(seed), data_directory)
    cache_path = cache_directory / f"{name}-{compute_cache_key([], encoder, dataset.pool.tolist())}"
    if not cache_path.exists():
        with build_entry(cache_path) as temporary_path, tempfile.TemporaryDirectory() as directory:
            pool, test = (
                dataset.save(getattr(dataset, part), Path(directory, part))
                for part in ("pool", "test")
            )
            prepared = prepare(
                open_source(SourceSpec(str(pool), encoder=encoder)), shared_cache=cache_directory
            )
            batches = prepared.encoding.vectorize_source(open_source(SourceSpec(str(test))))
            width = prepared.vectors.blocks[0].stop  # Distances exclude the flag columns.
            np.save(temporary_path / "pool.npy", prepared.vectors.values[:, :width])
            np.save(
                temporary_path / "test.npy",
                np.concatenate([batch.values[:, :width] for batch in batches]),
            )
    pool_values, test_values = np.load(cache_path / "pool.npy"), np.load(cache_path / "test.npy")
    return SimulationTask(
        name,
        pool_values,
        dataset.labels[dataset.pool],
        test_values,
        dataset.labels[dataset.test],
        True,
    )


def compare_methods(
    data_directory: Path | None,
    results_directory: Path,
    names: list[str],
    methods: list[str],
    seeds: range,
    n_jobs: int,
) -> Iterator[ResultTable]:
    """Run each method on the default features, and auto on the offline encoder's features."""
    trials: dict[TrialKey, Callable[[], Any]] = {}
    for name in names:
        for encoder, encoder_methods in ((None, methods), (DATASETS[name][1], ["auto"])):
            for seed in seeds:
                task = load_encoded_task(
                    name, encoder, seed, data_directory, results_directory / "encoded"
                )
                for method in encoder_methods:
                    trials[method, name, encoder or "default", seed] = partial(
                        _score_method, task, method, seed
                    )
    scores = run_trials(trials, results_directory / "inputs", n_jobs)
    columns = ("method", "set", "encoder", "seed")
    runs = pl.DataFrame([dict(zip(columns, key, strict=True)) | run for key, run in scores.items()])
    means = runs.group_by("set", "encoder", "method", maintain_order=True).agg(
        pl.mean("area"), pl.min("area").alias("worst"), pl.mean("discovery", "final")
    )
    note = f"Percent, over 150 labels (banking77 and mnist: 300); the mean of {len(seeds)} seeds."
    yield ResultTable("Text and images", means.to_dicts(), note)


def benchmark_encoding(data_directory: Path | None, names: list[str]) -> ResultTable:
    """Time reading and encoding a pool from its files, with the model already loaded."""
    rows: list[dict[str, Any]] = []
    for name in names:
        dataset = DATASETS[name][0](name, np.random.default_rng(0), data_directory)
        with tempfile.TemporaryDirectory() as directory:
            prepare(
                open_source(
                    SourceSpec(str(dataset.save(dataset.test[::20], Path(directory, "few"))))
                )
            )
            pool, start = dataset.save(dataset.pool, Path(directory, "pool")), time.perf_counter()
            prepare(open_source(SourceSpec(str(pool))))
            rate = len(dataset.pool) / (time.perf_counter() - start)
        rows.append({"set": name, "items": len(dataset.pool), "a second": rate})
    return ResultTable("Reading and encoding", rows, "")


def _score_method(task: SimulationTask, method: str, seed: int) -> dict[str, float]:
    budget = 300 if task.name in ("banking77", "mnist") else protocol.BUDGET
    with warnings.catch_warnings():  # scikit-learn warns of regression targets at every query
        warnings.filterwarnings("ignore", "The number of unique classes")
        curves = protocol.run_protocol(task, BASELINES.get(method, method), seed, budget)
    return {"area": curves.area, "discovery": curves.discovery, "final": curves.accuracy[-1]}
