"""Base classes of the published methods: thresholded queries, and naive Bayes on binned columns."""

from abc import abstractmethod

import numpy as np
from numpy.random import Generator

from rarefind.models import naive_bayes
from rarefind.stream.learner import Learner, StreamQuestion
from rarefind.stream.memory import StreamMemory
from rarefind.utils.arrays import Floats, Ints

N_WORDS = 16
QUERY_THRESHOLD = 0.5
"""The minimum criterion score of a query."""
COMMITTEE_SIZE = 3


def compute_bin_edges(rows: Floats) -> Floats:
    """Return the bin edges that map each column to words, shape (n_columns, N_WORDS - 1).

    A column of integers from 0 to 15 keeps its values. Any other column is binned at its quantiles.
    """
    is_word = np.isin(rows, np.arange(N_WORDS)).all(axis=0, keepdims=True).T
    quantiles = np.quantile(rows, np.arange(1, N_WORDS) / N_WORDS, axis=0).T
    return np.where(is_word, np.arange(N_WORDS - 1) + 0.5, quantiles)


class ThresholdLearner(Learner):
    """Queries a row if `score_row` reaches `QUERY_THRESHOLD` and the query budget allows it.

    The papers have no query budget, so `rate=1` reproduces them.
    """

    def __init__(self, memory: StreamMemory, rate: float, rng: Generator) -> None:
        super().__init__(memory, rate, rng)
        self.n_seen, self._budget_balance = 0, 1.0

    @abstractmethod
    def score_row(self, row: Floats) -> tuple[str, float]:
        """Return the name of the criterion applied to `row`, and its score. Requires a label."""

    def skim(self, rows: Floats) -> StreamQuestion | None:
        for position, row in enumerate(rows):
            self.n_seen += 1
            self._budget_balance = min(self._budget_balance + self.rate, 30)
            if self._budget_balance >= 1:
                criterion, score = self.score_row(row) if self.memory.n_labels else ("novelty", 1.0)
                if score >= QUERY_THRESHOLD:
                    self._budget_balance -= 1
                    return StreamQuestion(position, criterion, score)
        return None


class NaiveBayesLearner(ThresholdLearner):
    """A stream method whose classifier is categorical naive Bayes on quantised rows."""

    counts: Floats

    def quantise_rows(self, rows: Floats) -> Ints:
        values = np.where(np.isfinite(rows), rows, self._fill_values)[:, self._columns]
        words: Ints = (values[:, :, None] > self._bin_edges).sum(axis=2)
        return words

    @property
    def class_sizes(self) -> Floats:
        return naive_bayes.count_class_items(self.counts)

    def learn(self, row: Floats, class_index: int) -> None:
        self.memory.add(row, class_index, was_predicted=True)
        if self.memory.n_sampled < self.memory.n_labels <= 64:  # Labels define the bin edges.
            self.rebuild()
            return
        self.counts = np.pad(
            self.counts, [(0, self.memory.n_classes - len(self.counts)), (0, 0), (0, 0)]
        )
        self.counts[
            class_index, np.arange(len(self._columns)), self.quantise_rows(row[None])[0]
        ] += 1

    def rebuild(self) -> None:
        memory = self.memory
        rows, self._fill_values = memory.get_imputed_rows()
        first_columns = np.array([block.start for block in memory.blocks])
        informative_columns = first_columns[memory.find_informative_columns()[first_columns]]
        self._columns = informative_columns if informative_columns.size else first_columns
        self._bin_edges = compute_bin_edges(rows[:, self._columns])
        self.counts = np.zeros((memory.n_classes, len(self._columns), N_WORDS))
        count_indices = (
            memory.classes[:, None],
            np.arange(len(self._columns)),
            self.quantise_rows(memory.rows),
        )
        np.add.at(self.counts, count_indices, 1)

    def posterior(self, rows: Floats) -> Floats:
        log_likelihoods = naive_bayes.compute_log_likelihood(
            naive_bayes.estimate_word_probabilities(self.counts), self.quantise_rows(rows)
        )
        return naive_bayes.compute_posterior(log_likelihoods, self.class_sizes)

    def novelty(self, rows: Floats) -> Floats:
        if not len(self.counts):
            return np.ones(len(rows))
        return naive_bayes.compute_likelihood_criterion(
            naive_bayes.estimate_word_probabilities(self.counts),
            self.class_sizes,
            self.quantise_rows(rows),
        )

    def sample_committee_posteriors(self, row: Floats) -> Floats:
        """Return posteriors under a newly sampled committee, shape (COMMITTEE_SIZE, n_classes)."""
        log_likelihoods = naive_bayes.sample_log_likelihoods(
            self.counts, self.quantise_rows(row[None])[0], COMMITTEE_SIZE, self.rng
        )
        return naive_bayes.compute_posterior(log_likelihoods, self.class_sizes)
