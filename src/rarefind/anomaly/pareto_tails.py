"""Tail probabilities of large values, by extrapolation from upper percentiles."""

from math import log
from typing import NamedTuple, Self

import numpy as np

from rarefind.utils.arrays import Floats, Ints

LOG_TAIL_RARITY, LOG_STEP_RARITY = log(50), log(5)
"""1 value in 50 exceeds `tail_start`, and each further step divides that probability by 5."""


class ParetoTails(NamedTuple):
    """A generalised Pareto tail for each column, through its 50th, 90th and 98th percentiles.

    The step that ends at `tail_start` has length `unit`, and each step is `growth` times the
    previous one. The fitted tail is at least as heavy as a normal one. For a column with no spread,
    `unit` is 0.

    >>> tails = ParetoTails.fit(np.random.default_rng(0).exponential(size=(100_000, 1)))
    >>> columns = np.array([0, 0])
    >>> exceedances = tails.compute_exceedances(np.array([5.0, 7.0]), columns)
    >>> tails.compute_neg_log_proba(exceedances, columns).round()
    array([5., 7.])
    """

    tail_start: Floats
    unit: Floats
    growth: Floats

    @classmethod
    def fit(cls, sample: Floats) -> Self:
        ordered = np.sort(sample.T).astype(np.float64)
        indices = (_count_inliers(ordered)[:, None] - 1) * np.array([0.5, 0.9, 0.98])
        median, percentile_90, tail_start = np.take_along_axis(
            ordered, indices.round().astype(int), 1
        ).T
        unit = np.maximum(tail_start - percentile_90, 0.35 * (tail_start - median))
        growth = unit / np.maximum(np.maximum(percentile_90 - median, unit / 3), 1e-300)
        return cls(
            tail_start, unit, np.where(abs(growth - 1) < 1e-3, 1.001, np.maximum(growth, 0.94))
        )

    def compute_thresholds(self, neg_log_proba: float) -> Floats:
        """Return each column's value whose tail probability is exp(-`neg_log_proba`)."""
        tail_start, unit, growth = self
        steps = (neg_log_proba - LOG_TAIL_RARITY) / LOG_STEP_RARITY
        thresholds: Floats = tail_start + unit * growth * (growth**steps - 1) / (growth - 1)
        return np.where(unit > 0, thresholds, np.inf)

    def compute_exceedances(self, values: Floats, columns: Ints) -> Floats:
        """Return (`values` - `tail_start`) / `unit`, for the given `columns`."""
        exceedances: Floats = (values - self.tail_start[columns]) / self.unit[columns]
        return exceedances

    def compute_neg_log_proba(self, exceedances: Floats, columns: Ints) -> Floats:
        """Return -log P(exceedance > `exceedances`), for the given `columns`."""
        growth = self.growth[columns]
        base = np.maximum(1 + exceedances * (growth - 1) / growth, 0.05)  # A light tail is bounded.
        neg_log_proba: Floats = LOG_TAIL_RARITY + LOG_STEP_RARITY * np.log(base) / np.log(growth)
        return neg_log_proba


def compute_significance_cutoff(n_rows: int) -> float:
    """Return the negative log-probability that is seldom reached by chance in `n_rows` rows."""
    return float(np.clip(log(n_rows) + 1, 8, 12))


def _count_inliers(ordered: Floats) -> Ints:
    """Count the values in each row of `ordered` before the first wide empty interval.

    Such an interval doubles the distance from the median, and separates another group. It may
    contain a few isolated outliers. A column with few distinct values has none.
    """
    n = ordered.shape[1]
    n_outliers, min_size = 1 + n // 400, int(0.75 * n)
    deviations = ordered[:, n // 2 :] - ordered[:, [n // 2]]
    is_varied = np.cumsum(np.diff(deviations, prepend=0) > 0, axis=1) >= 8
    is_break = np.ones(deviations.shape, bool)
    is_break[:, :-n_outliers] = (
        is_varied & (np.roll(deviations, -n_outliers, 1) > 2 * deviations)
    )[:, :-n_outliers]
    is_break[:, -n_outliers:-1] = False
    sizes: Ints = np.minimum(
        min_size + 1 + is_break[:, min_size - n // 2 :].argmax(axis=1) + n_outliers // 2, n
    )
    return sizes
