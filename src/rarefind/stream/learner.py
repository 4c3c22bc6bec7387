"""The interface of a stream method."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rarefind.stream.memory import StreamMemory
from rarefind.utils.arrays import Floats, Mask


class StreamQuestion(NamedTuple):
    """An item that is selected for labelling.

    Attributes
    ----------
    position : int
        Index of the item in its batch.
    criterion : str
        Name of the criterion that selected it.
    urgency : float
        Priority, in [0, 1].
    """

    position: int
    criterion: str
    urgency: float


class Learner(ABC):
    """The base class of stream methods. Rows are float32, with NaN for missing values.

    Parameters
    ----------
    memory : StreamMemory
        The labelled rows and a random sample of the stream.
    rate : float
        Target fraction of items to query, in (0, 1].
    rng : numpy.random.Generator
        The source of all the method's randomness.
    """

    def __init__(self, memory: StreamMemory, rate: float, rng: Generator) -> None:
        self.memory, self.rate, self.rng = memory, rate, rng

    @abstractmethod
    def skim(self, rows: Floats) -> StreamQuestion | None:
        """Process `rows` in order, and stop after the first that is selected for labelling.

        Parameters
        ----------
        rows : ndarray of shape (n_items, n_columns)
            Consecutive items of the stream.

        Returns
        -------
        StreamQuestion or None
            The query, or None if no row is selected.
        """

    @abstractmethod
    def learn(self, row: Floats, class_index: int) -> None:
        """Add a labelled row to `memory` and to the model.

        Parameters
        ----------
        row : ndarray of shape (n_columns,)
            The encoded item.
        class_index : int
            Index of its class, which may be new.
        """

    @abstractmethod
    def rebuild(self) -> None:
        """Refit the model from `memory`, whose sample, columns or labels have changed."""

    @abstractmethod
    def posterior(self, rows: Floats) -> Floats:
        """Return p(class | row). Called only if there is at least one label.

        Parameters
        ----------
        rows : ndarray of shape (n_items, n_columns)
            Encoded items.

        Returns
        -------
        ndarray of shape (n_items, n_classes)
            Probabilities, in the order of the class indices.
        """

    @abstractmethod
    def novelty(self, rows: Floats) -> Floats:
        """Score how far each row is from the labelled items.

        Parameters
        ----------
        rows : ndarray of shape (n_items, n_columns)
            Encoded items.

        Returns
        -------
        ndarray of shape (n_items,)
            Scores in [0, 1].
        """

    def mask_novelty_candidates(self, rows: Floats) -> Mask:
        """Return False for `rows` that the model recognises from data outside the stream."""
        return np.ones(len(rows), bool)

    def p_unusual(self, rows: Floats) -> Floats:
        """Return the posterior summed over the unusual classes."""
        if not self.memory.is_unusual.any():
            return np.zeros(len(rows))
        total: Floats = self.predict_unusual_proba(rows).sum(axis=1)
        return total.clip(0, 1)

    def predict_unusual_proba(self, rows: Floats) -> Floats:
        """Return the posterior of the unusual classes, shape (n_items, n_unusual).

        If no class is normal, the probabilities decrease to 0 as `novelty` increases.
        """
        probabilities: Floats = self.posterior(rows)[:, self.memory.is_unusual]
        if self.memory.is_unusual.all():
            probabilities = probabilities * (1 - 3 * self.novelty(rows)).clip(0)[:, None]
        return probabilities


StreamMethod = Callable[[StreamMemory, float, Generator], Learner]
"""Creates a learner from `memory`, the query `rate` and `rng`."""
