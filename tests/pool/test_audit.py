import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import beta, hypergeom

from rarefind.pool.audit import (
    Interval,
    Stratum,
    allocate_sample,
    compute_upper_limit,
    estimate_count,
)


@given(st.lists(st.integers(0, 60), min_size=3, max_size=3).map(sorted))
def test_upper_limit_inverts_hypergeometric_distribution(sizes):
    hits, sample_size, size = sizes
    probabilities = hypergeom.cdf(hits, max(size, 1), np.arange(size + 1), sample_size)
    assert (
        compute_upper_limit(size, sample_size, hits, 0.0251)
        == np.flatnonzero(probabilities > 0.0251).max()
    )


def test_estimate_count_matches_clopper_pearson_in_large_stratum():
    interval = estimate_count([Stratum(10**7, ["a"] * 7 + ["b"] * 33)], "a".__eq__).divide_by(10**7)
    expected = 7 / 40, beta.ppf(0.025, 7, 34), beta.ppf(0.975, 8, 33)
    assert (interval.estimate, interval.low, interval.high) == pytest.approx(expected, abs=1e-4)


def test_estimate_count_is_exact_for_fully_sampled_stratum():
    assert estimate_count([Stratum(3, ["a", "b", "a"])], "a".__eq__) == Interval(2, 2, 2)


def test_estimate_count_spans_whole_unsampled_stratum():
    assert estimate_count([Stratum(50, [])], "a".__eq__) == Interval(0, 0, 50)


def test_estimate_count_widens_interval_for_skipped_item():
    interval = estimate_count([Stratum(3, ["a", "b", None])], "a".__eq__)
    assert (interval.low, interval.high) == (1, 2)


@given(st.lists(st.integers(1, 10_000), min_size=1, max_size=30), st.integers(1, 400))
def test_allocate_sample_uses_budget_and_covers_strata(sizes, budget):
    sample_sizes = allocate_sample(sizes, budget)
    assert sum(sample_sizes) == min(budget, sum(sizes))
    assert all(n <= size for n, size in zip(sample_sizes, sizes, strict=True))
    assert np.count_nonzero(sample_sizes) == min(budget, len(sizes))
