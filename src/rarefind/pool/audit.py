"""Estimates for the whole pool from a random sample that is stratified by predicted class.

This module imports only the standard library, so that a project's status loads quickly.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from heapq import heappop, heappush
from math import exp, hypot, lgamma
from typing import NamedTuple

SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class Interval:
    """An estimate with the lower and upper limits of its confidence interval."""

    estimate: float
    low: float
    high: float

    def add_offset(self, offset: float) -> Interval:
        return Interval(self.estimate + offset, self.low + offset, self.high + offset)

    def divide_by(self, total: float) -> Interval:
        return Interval(self.estimate / total, self.low / total, self.high / total)


class Stratum(NamedTuple):
    """The number of items predicted to be in one class, and the labels of a random sample.

    A label of None is a skipped item, whose class is unknown.
    """

    size: int
    labels: Sequence[str | None]


def allocate_sample(sizes: Sequence[int], budget: int) -> list[int]:
    """Split `budget` among strata: half evenly, for precision, and half by size, for counts.

    No stratum's sample exceeds its size; the excess goes to the other strata.
    """
    total = sum(sizes)
    sample_sizes = [0] * len(sizes)
    heap = [(0.0, h) for h, size in enumerate(sizes) if size]  # Every stratum gets one first.
    for _ in range(min(budget, total)):
        _, h = heappop(heap)
        sample_sizes[h] += 1
        if sample_sizes[h] < sizes[h]:
            heappush(heap, ((sample_sizes[h] + 0.5) / (1 / len(sizes) + sizes[h] / total), h))
    return sample_sizes


def estimate_count(
    strata: Iterable[Stratum],
    predicate: Callable[[str], bool],
    tail_probability: float = SIGNIFICANCE_LEVEL / 2,
) -> Interval:
    """Estimate how many items have a label that satisfies `predicate`.

    Each limit fails with probability `tail_probability`. Each stratum's limits are exact. Their
    distances from its estimate are added in quadrature, as independent errors, which preserves the
    asymmetry of intervals near zero.
    """
    total = lower_margin = upper_margin = 0.0
    for size, labels in strata:
        n_hits = sum(predicate(label) for label in labels if label is not None)
        n_skipped = labels.count(None)
        low = size - compute_upper_limit(size, len(labels), len(labels) - n_hits, tail_probability)
        high = compute_upper_limit(size, len(labels), n_hits + n_skipped, tail_probability)
        estimate = min(max(size * n_hits / max(len(labels) - n_skipped, 1), low), high)
        total += estimate
        lower_margin, upper_margin = (
            hypot(lower_margin, estimate - low),
            hypot(upper_margin, high - estimate),
        )
    return Interval(total, max(total - lower_margin, 0.0), total + upper_margin)


@lru_cache(maxsize=100_000)
def compute_upper_limit(size: int, sample_size: int, n_hits: int, tail_probability: float) -> int:
    """Return the upper confidence limit on the hits among `size` items, given a sample's `n_hits`.

    This inverts the hypergeometric distribution, so a fully sampled stratum has no uncertainty.
    """

    # With SciPy's hypergeom this took 18 ms against 0.7 ms, for 20 hits in a sample of 200.
    def is_rejected(total: int) -> bool:
        log_counts = (
            _compute_log_binomial(total, k) + _compute_log_binomial(size - total, sample_size - k)
            for k in range(max(0, sample_size - size + total), n_hits + 1)
        )
        log_total = _compute_log_binomial(size, sample_size)
        return sum(exp(log_count - log_total) for log_count in log_counts) <= tail_probability

    return (
        n_hits
        - 1
        + bisect_left(range(n_hits, size - sample_size + n_hits + 1), True, key=is_rejected)
    )


def _compute_log_binomial(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)
