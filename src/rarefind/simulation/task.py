"""A labelled data set, split into a pool and a test set."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

MAX_TEST_ROWS = 200


@dataclass(frozen=True)
class SimulationTask:
    """`pool` and `test` are arrays or frames. Their labels are hidden from the learner.

    `answers` holds the simulated labeller's noisy labels, if they differ from `pool_labels`.
    """

    name: str
    pool: Any
    pool_labels: NDArray[Any]
    test: Any
    test_labels: NDArray[Any]
    embedding: bool = False
    answers: NDArray[Any] | None = None


def split_task(
    name: str, data: Any, labels: NDArray[Any], rng: Generator, embedding: bool = False
) -> SimulationTask:
    """Split each class in half at random, with at most `MAX_TEST_ROWS` test rows per class."""
    pool, test = [], []
    for label in np.unique(labels):
        rows = rng.permutation(np.flatnonzero(labels == label))
        pool.append(rows[len(rows) // 2 :])
        test.append(rows[: min(len(rows) // 2, MAX_TEST_ROWS)])
    pool_rows, test_rows = rng.permutation(np.concatenate(pool)), np.concatenate(test)
    return SimulationTask(
        name, data[pool_rows], labels[pool_rows], data[test_rows], labels[test_rows], embedding
    )
