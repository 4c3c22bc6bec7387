"""The query criteria of Loy, Xiang and Gong (ACCV 2010), and the baselines that use them."""

from collections.abc import Callable, Sequence

import numpy as np
import scipy
from numpy.random import Generator

from rarefind.stream.bayes import NaiveBayesLearner
from rarefind.stream.memory import StreamMemory
from rarefind.utils.arrays import Floats, Mask

StreamCriterion = Callable[[NaiveBayesLearner, Floats], float]
"""Scores a row in [0, 1]. Its `__name__` is reported as the question's `criterion`."""

NORMAL_PAIR_WEIGHT = 0.6
"""The weight of disagreement between two normal classes. Below 0.5, it could cause no query."""


def compute_disagreement(posteriors: Floats, is_unusual: Mask) -> float:
    """Return the mean range of `posteriors` over the two classes with the largest ranges.

    `posteriors` has shape (n_members, n_classes). The result is multiplied by `NORMAL_PAIR_WEIGHT`
    if neither class is unusual.
    """
    if posteriors.shape[1] < 2:
        return 0.0
    ranges = np.ptp(posteriors, axis=0)
    top_two = np.argsort(ranges)[-2:]
    return float(ranges[top_two].mean() * (1 if is_unusual[top_two].any() else NORMAL_PAIR_WEIGHT))


def compute_vote_entropy(posteriors: Floats) -> float:
    """Return the entropy of the committee's votes, divided by its maximum possible value."""
    max_entropy = np.log(min(posteriors.shape))
    return (
        float(scipy.stats.entropy(np.bincount(posteriors.argmax(axis=1))) / max_entropy)
        if max_entropy
        else 0.0
    )


def likelihood(model: NaiveBayesLearner, row: Floats) -> float:
    return float(model.novelty(row[None])[0])


def uncertainty(model: NaiveBayesLearner, row: Floats) -> float:
    return compute_disagreement(model.sample_committee_posteriors(row), model.memory.is_unusual)


def votes(model: NaiveBayesLearner, row: Floats) -> float:
    return compute_vote_entropy(model.sample_committee_posteriors(row))


def random(model: NaiveBayesLearner, row: Floats) -> float:
    """Return 1 with probability 0.25, and otherwise 0."""
    return float(model.rng.random() < 0.25)


class RoundRobinLearner(NaiveBayesLearner):
    """Applies one of `criteria` to each item, in round-robin order."""

    def __init__(
        self, criteria: Sequence[StreamCriterion], memory: StreamMemory, rate: float, rng: Generator
    ) -> None:
        super().__init__(memory, rate, rng)
        self.criteria = criteria

    def score_row(self, row: Floats) -> tuple[str, float]:
        criterion = self.criteria[self.n_seen % len(self.criteria)]
        return criterion.__name__, criterion(self, row)
