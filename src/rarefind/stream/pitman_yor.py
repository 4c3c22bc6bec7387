"""Query by committee under a Pitman-Yor prior (Loy, Hospedales, Xiang and Gong, CVPR 2012).

An item is queried if two sampled models disagree, or if both assign it to a new class.
"""

from functools import lru_cache
from typing import cast

import numpy as np
from scipy.special import gammaln, softmax

from rarefind.features.scaling import Scaler
from rarefind.models import naive_bayes
from rarefind.models.normal_wishart import NormalWishart
from rarefind.stream.bayes import N_WORDS, NaiveBayesLearner, ThresholdLearner
from rarefind.utils.arrays import Floats

DISCOUNTS = np.arange(10) / 10
CONCENTRATIONS = np.geomspace(0.01, 100, 40)


def compute_partition_log_probability(
    class_sizes: Floats, discount: Floats | float, concentration: Floats | float
) -> Floats:
    """Return the log-probability of one partition with `class_sizes`. Parameters broadcast."""
    d, alpha = (np.asarray(value, float)[..., None] for value in (discount, concentration))
    new_class_term = np.log(alpha + d * np.arange(1, len(class_sizes))).sum(axis=-1)
    existing_class_term = (gammaln(class_sizes - d) - gammaln(1 - d)).sum(axis=-1)
    normaliser = (gammaln(alpha + 1) - gammaln(alpha + np.sum(class_sizes)))[..., 0]
    return cast(Floats, new_class_term + existing_class_term + normaliser)


@lru_cache(maxsize=1)
def compute_log_class_prior(class_sizes: tuple[float, ...]) -> Floats:
    """Return the unnormalised log-prior of each class and, last, of a new one.

    Discount and concentration are posterior means on a grid, under a uniform and an exponential
    prior; the factor alpha is the Jacobian of the grid's logarithmic spacing.
    """
    d, alpha = DISCOUNTS[:, None], CONCENTRATIONS
    weights = softmax(
        compute_partition_log_probability(np.array(class_sizes), d, alpha) + np.log(alpha) - alpha
    )
    discount, concentration = (weights * d).sum(), (weights * alpha).sum()
    masses = np.r_[np.array(class_sizes) - discount, concentration + discount * len(class_sizes)]
    return cast(Floats, np.log(masses))


def score_committee(
    log_likelihoods: Floats, new_class_log_likelihood: float, class_sizes: Floats
) -> tuple[str, float]:
    """Return the criterion and score from two members' `log_likelihoods`, shape (2, n_classes)."""
    log_joint = np.c_[log_likelihoods, [new_class_log_likelihood] * 2] + compute_log_class_prior(
        tuple(class_sizes)
    )
    first_vote, second_vote = log_joint.argmax(axis=1)
    if first_vote == second_vote == len(class_sizes):
        return "novelty", 1.0
    return "uncertainty", float(first_vote != second_vote)


class PitmanYorLearner(NaiveBayesLearner):
    """The Pitman-Yor method with categorical naive Bayes as the class model."""

    def score_row(self, row: Floats) -> tuple[str, float]:
        words = self.quantise_rows(row[None])[0]
        log_likelihoods = naive_bayes.sample_log_likelihoods(self.counts, words, 2, self.rng)
        return score_committee(log_likelihoods, -len(words) * np.log(N_WORDS), self.class_sizes)


class GaussianPitmanYorLearner(ThresholdLearner):
    """The Pitman-Yor method for real vectors, with one Gaussian per class on the scaled columns."""

    def score_row(self, row: Floats) -> tuple[str, float]:
        x = self._scale_rows(row[None])
        log_likelihoods = [
            [c.draw_log_density(x[0], self.rng) for c in self._class_posteriors] for _ in range(2)
        ]
        return score_committee(
            np.array(log_likelihoods), self._prior.compute_log_predictive(x)[0], self._class_sizes
        )

    def learn(self, row: Floats, class_index: int) -> None:
        self.memory.add(row, class_index, was_predicted=True)
        self.rebuild()

    def rebuild(self) -> None:
        memory = self.memory
        rows, self._fill_values = memory.get_imputed_rows()
        self._scaler, self._is_informative = Scaler().fit(rows), memory.find_informative_columns()
        self._prior, values = (
            NormalWishart.create_weak_prior(memory.n_columns),
            self._scale_rows(memory.rows),
        )
        self._class_sizes = np.bincount(memory.classes).astype(float)
        class_values = (values[memory.classes == c] for c in range(len(self._class_sizes)))
        self._class_posteriors = list(map(self._prior.compute_posterior, class_values))

    def posterior(self, rows: Floats) -> Floats:
        return cast(Floats, softmax(self._compute_log_joint(rows)[:, :-1], axis=1))

    def novelty(self, rows: Floats) -> Floats:
        if not self._class_posteriors:
            return np.ones(len(rows))
        return cast(Floats, softmax(self._compute_log_joint(rows), axis=1)[:, -1])

    def _compute_log_joint(self, rows: Floats) -> Floats:
        values = self._scale_rows(rows)
        log_likelihoods = np.array(
            [
                model.compute_log_predictive(values)
                for model in [*self._class_posteriors, self._prior]
            ]
        )
        return cast(Floats, log_likelihoods.T + compute_log_class_prior(tuple(self._class_sizes)))

    def _scale_rows(self, rows: Floats) -> Floats:
        imputed = np.where(np.isfinite(rows), rows, self._fill_values)
        return cast(Floats, self._scaler.transform(imputed).astype(float) * self._is_informative)
