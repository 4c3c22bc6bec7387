"""Loy, Xiang and Gong (ACCV 2010), Algorithm 1: weight criteria by the model change they cause."""

import numpy as np
from numpy.random import Generator

from rarefind.models import naive_bayes
from rarefind.stream.bayes import QUERY_THRESHOLD, NaiveBayesLearner
from rarefind.stream.criteria import likelihood, uncertainty
from rarefind.stream.memory import StreamMemory
from rarefind.utils.arrays import Floats

CRITERIA = (likelihood, uncertainty)
WEIGHT_MOMENTUM = 0.9


def update_weights(weights: Floats, divergences: Floats) -> Floats:
    """Return the moving average of `weights` and the normalised `divergences` (Eq. 9)."""
    new_weights: Floats = (
        WEIGHT_MOMENTUM * weights + (1 - WEIGHT_MOMENTUM) * divergences / divergences.sum()
    )
    return new_weights


class StreamAdaptive(NaiveBayesLearner):
    """Samples the likelihood or uncertainty criterion per item, with probabilities `weights`."""

    def __init__(self, memory: StreamMemory, rate: float, rng: Generator) -> None:
        super().__init__(memory, rate, rng)
        self.weights: Floats = np.full(2, 0.5)
        self._divergences = np.zeros(2)
        # Attributes a delayed label to the criterion that queried its row.
        self._criterion_by_row: dict[bytes, int] = {}

    def score_row(self, row: Floats) -> tuple[str, float]:
        criterion_index = int(self.rng.random() >= self.weights[0])
        score = CRITERIA[criterion_index](self, row)
        if score >= QUERY_THRESHOLD:
            self._criterion_by_row[row.tobytes()] = criterion_index
            if len(self._criterion_by_row) > self.memory.settings.max_labels:
                del self._criterion_by_row[next(iter(self._criterion_by_row))]
        return CRITERIA[criterion_index].__name__, score

    def learn(self, row: Floats, class_index: int) -> None:
        super().learn(row, class_index)
        criterion_index = self._criterion_by_row.pop(row.tobytes(), None)
        if criterion_index is None:
            return
        counts_after = self.counts[class_index]
        counts_before = (
            counts_after - np.eye(counts_after.shape[1])[self.quantise_rows(row[None])[0]]
        )
        self._divergences[criterion_index] = naive_bayes.compute_symmetric_kl(
            *map(naive_bayes.estimate_word_probabilities, (counts_before, counts_after))
        )
        if self._divergences.all():
            self.weights = update_weights(self.weights, self._divergences)
