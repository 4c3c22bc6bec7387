"""Pools and test sets, made as in Hospedales, Gong and Xiang, section 4.2.1."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.random import Generator
from numpy.typing import NDArray
from sklearn.decomposition import PCA

from rarefind.bench import datasets
from rarefind.simulation.task import SimulationTask, split_task
from rarefind.utils.arrays import Floats, Ints

PAPER_DATASETS = (
    "ecoli",
    "glass",
    "pageblocks",
    "thyroid",
    "covertype",
    "shuttle",
    "kdd99",
    "mnist",
)
BALANCED_DATASETS = ("letter", "obesity", "optdigits", "satellite", "segment", "splice", "vowel")
MAX_ROWS = 16_000


def subsample_classes(
    labels: NDArray[Any], get_size: Callable[[int, int], float], rng: Generator
) -> Ints:
    """Return random row indices, `get_size(rank, count)` per class. The largest has rank 0."""
    names, counts = np.unique(labels, return_counts=True)
    class_rows = [
        rng.permutation(np.flatnonzero(labels == names[c]))[: round(get_size(rank, counts[c]))]
        for rank, c in enumerate(np.argsort(-counts, kind="stable"))
    ]
    return np.concatenate(class_rows)


def load_paper_task(name: str, seed: int, data_directory: Path | None) -> SimulationTask:
    """Return the task `name` from `PAPER_DATASETS`, split by `seed`."""
    rng = np.random.default_rng(seed)
    if name == "mnist":
        return load_mnist_task(tuple(range(10)), data_directory)
    data, labels = load_labelled_table(name, data_directory)
    rows: Ints = np.arange(len(labels))
    if name == "covertype":
        data, rows = data[:, :10], rows[:5000]
    elif name == "shuttle":
        rows = subsample_classes(labels, lambda _, n: max(10, n * 20 / 58), rng)
    elif name == "kdd99":
        rows = subsample_classes(labels, lambda rank, n: (rank < 15) * max(14, 2.6 * n**0.62), rng)
    return split_task(name, data[rows], labels[rows], rng)


def load_wide_task(name: str, seed: int, data_directory: Path | None) -> SimulationTask:
    """Return a task of the wide suite. Balanced tables get a long tail; large ones are sampled."""
    rng = np.random.default_rng(seed)
    data, labels = load_labelled_table(name, data_directory)
    counts = np.sort(np.bincount(labels))[::-1]
    sizes = np.maximum(counts * min(1, MAX_ROWS / len(labels)), 10)
    if name in BALANCED_DATASETS:
        sizes = rng.permutation(np.geomspace(counts.min(), 12, len(counts)))
    rows = subsample_classes(labels, lambda rank, _: sizes[rank], rng)
    return split_task(name, data[rows], labels[rows], rng)


def inject_corrupt_values(task: SimulationTask, rng: Generator) -> SimulationTask:
    """Shift one value by 10 to 100 standard deviations in 1% of pool rows, all majority class."""
    pool = pl.DataFrame(task.pool)
    numeric_columns = pool.select(pl.selectors.numeric())
    values = numeric_columns.to_numpy().astype(np.float64)
    majority_rows = np.flatnonzero(task.pool_labels == np.bincount(task.pool_labels).argmax())
    rows = rng.choice(majority_rows, max(1, len(values) // 100), replace=False)
    column_std = values.std(axis=0)
    columns = rng.choice(np.flatnonzero(column_std), len(rows))
    shift = rng.uniform(10, 100, len(rows)) * rng.choice([-1, 1], len(rows))
    values[rows, columns] += shift * column_std[columns]
    if isinstance(task.pool, np.ndarray):
        return replace(task, pool=values)
    return replace(
        task, pool=pool.with_columns(pl.DataFrame(values, numeric_columns.columns, orient="row"))
    )


def inject_label_noise(
    task: SimulationTask, rng: Generator, noise_rate: float = 0.05
) -> SimulationTask:
    """Replace the answer with a random other class for a fraction `noise_rate` of the pool."""
    n_classes, n_items = task.pool_labels.max() + 1, len(task.pool_labels)
    label_offsets = (rng.random(n_items) < noise_rate) * rng.integers(1, n_classes, n_items)
    return replace(task, answers=(task.pool_labels + label_offsets) % n_classes)


@lru_cache(maxsize=8)
def load_labelled_table(name: str, data_directory: Path | None) -> tuple[pl.DataFrame, Ints]:
    """Return a table's features and its class indices."""
    table = datasets.load_table(name, data_directory)
    return table.drop("label"), table["label"].rank("dense").to_numpy().astype(np.int64) - 1


@lru_cache(maxsize=1)
def load_mnist_task(digits: tuple[int, ...], data_directory: Path | None) -> SimulationTask:
    """Return the first 4096, 2048, ..., 8 images of the `digits`, as 25 principal components."""
    with np.load(datasets.locate_dataset("images/mnist.npz", data_directory)) as archive:
        x, y, test_x, test_y = (archive[key] for key in ("x_train", "y_train", "x_test", "y_test"))
    pool = np.sort(
        np.concatenate([np.flatnonzero(y == d)[: 4096 >> i] for i, d in enumerate(digits)])
    )
    test = np.concatenate([np.flatnonzero(test_y == d)[:150] for d in range(10)])
    pca = PCA(25, svd_solver="covariance_eigh").fit(_flatten_images(x[pool]))
    pool_values, test_values = (
        pca.transform(_flatten_images(images)) for images in (x[pool], test_x[test])
    )
    return SimulationTask(
        "mnist", pool_values, y[pool].astype(int), test_values, test_y[test], embedding=True
    )


def _flatten_images(images: Ints) -> Floats:
    return images.reshape(len(images), -1).astype(np.float32) / 255
