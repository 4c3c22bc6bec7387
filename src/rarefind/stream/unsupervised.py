"""The unsupervised baseline of Xiang's talk: one naive Bayes class fitted to the sample."""

import numpy as np

from rarefind.models import naive_bayes
from rarefind.stream.bayes import N_WORDS, NaiveBayesLearner
from rarefind.stream.learner import StreamQuestion
from rarefind.utils.arrays import Floats


class UnsupervisedLearner(NaiveBayesLearner):
    """Never queries. Its `p_unusual` increases with -ln p(item) under the sample."""

    def score_row(self, row: Floats) -> tuple[str, float]:
        return "none", 0.0

    def skim(self, rows: Floats) -> StreamQuestion | None:
        return None

    def novelty(self, rows: Floats) -> Floats:
        counts = np.eye(N_WORDS)[self.quantise_rows(self.memory.sample)].sum(axis=0)[None]
        return naive_bayes.compute_likelihood_criterion(
            naive_bayes.estimate_word_probabilities(counts), np.ones(1), self.quantise_rows(rows)
        )

    def p_unusual(self, rows: Floats) -> Floats:
        """Return scores that exceed 0.5 above the 99.5th percentile of the sample's novelty."""
        scores, threshold = self.novelty(rows), np.quantile(self.novelty(self.memory.sample), 0.995)
        probabilities: Floats = scores / (scores + 1.001 * threshold + 1e-9)
        return probabilities
