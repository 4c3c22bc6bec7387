"""The protocol of a pool method, and the types of its arguments and results."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from rarefind.features.vectors import Vectors
from rarefind.utils.arrays import Ints, Mask

BATCHING_THRESHOLD = 1024
"""Above this many labels, the query model is refitted in batches of labels."""


@dataclass(frozen=True)
class History:
    """The answers so far, oldest first. Classes are numbered in order of first appearance."""

    rows: Ints
    classes: Ints
    junk: Ints

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def n_classes(self) -> int:
        return int(self.classes.max(initial=-1)) + 1

    @property
    def key(self) -> bytes:
        """A cache key, which is equal for equal `rows` and `classes`."""
        return self.rows.tobytes() + self.classes.tobytes()

    def find_discovery_rows(self, window: int | None = None) -> Ints:
        """Return each class's first row, except the first class's, in the last `window` labels."""
        first_indices = np.unique(self.classes, return_index=True)[1][1:]
        return self.rows[first_indices[first_indices >= len(self) - (window or len(self))]]

    def take_first(self, n: int) -> History:
        """Return the first `n` labels."""
        return History(self.rows[:n], self.classes[:n], self.junk)

    def truncate_to_batch(self) -> History:
        """Return the prefix of the labels that the query model is fitted on.

        Up to `BATCHING_THRESHOLD` that is every label. Above it one label changes little, so up to
        1/64 of them are deferred to the next batch, unless one introduces a class.
        """
        if len(self) <= BATCHING_THRESHOLD:
            return self
        batch_size, first_indices = (
            1 << (len(self).bit_length() - 7),
            np.unique(self.classes, return_index=True)[1],
        )
        return self.take_first(
            max(len(self) // batch_size * batch_size, int(first_indices.max()) + 1)
        )

    def starts_with(self, prefix: History) -> bool:
        """Return whether these labels begin with `prefix`, so that its cached results are valid."""
        n = len(prefix)
        return np.array_equal(self.rows[:n], prefix.rows) and np.array_equal(
            self.classes[:n], prefix.classes
        )


EMPTY_HISTORY = History(*[np.arange(0)] * 3)


class Choice(NamedTuple):
    """A row to query and the criterion that selected it.

    `Finder` formats a reason for "typical", "novelty", "uncertainty" and "random". Any other
    criterion is shown by its name, unless `reason` is set.
    """

    row: int
    criterion: str
    reason: str = ""


class PoolLearner(Protocol):
    """A pool method bound to one pool.

    Its results must depend only on the pool, the seed and the arguments, never on earlier calls, so
    that a project can resume. It may cache anything.
    """

    def choose(self, history: History, askable: Mask, n: int, rng: Generator) -> list[Choice]:
        """Select the next rows to query.

        Parameters
        ----------
        history
            The answers so far.
        askable
            Mask of the rows that may be queried, shape (n_rows,). At least one is true.
        n
            The maximum number of rows.
        rng
            The source of all randomness in this call.

        Returns
        -------
        list of Choice
            From 1 to `n` distinct askable rows.
        """

    def classifier(self, history: History) -> Any:
        """Fit a classifier from unscaled vectors to class indices.

        Parameters
        ----------
        history
            The answers so far, with at least one label.

        Returns
        -------
        object
            A fitted scikit-learn classifier, which later labels must not mutate.
        """


Method = Callable[[Vectors, int], PoolLearner]
"""Constructs a learner from the pool and a seed."""
