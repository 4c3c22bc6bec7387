"""The statistics behind the detectors, against SciPy and planted data."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rarefind.anomaly import histogram, peaks
from rarefind.anomaly.detectors import dense_clusters, relation_violations
from rarefind.anomaly.pareto_tails import ParetoTails


@pytest.mark.parametrize("tail", [stats.expon(), stats.genpareto(0.3)])
def test_pareto_tail_fit_ignores_detached_group(tail):
    sample = tail.rvs(200_000, random_state=0)
    sample[:6000] += 10_000
    threshold = ParetoTails.fit(sample[:, None]).compute_thresholds(9)[0]
    assert -tail.logsf(threshold) == pytest.approx(9, abs=0.6)


@given(count=st.integers(1, 400), expected=st.floats(1e-3, 500))
def test_poisson_neg_log_proba_matches_scipy(count, expected):
    terms = stats.poisson.logpmf(np.arange(count, 2000), expected)
    neg_log_proba = peaks.compute_poisson_neg_log_proba(np.array(count), np.array(expected))
    assert neg_log_proba == pytest.approx(-np.logaddexp.reduce(terms), rel=1e-3, abs=1e-6)


@given(seed=st.integers(0, 99), cuts=st.lists(st.integers(0, 3000), max_size=4))
def test_histogram_merge_is_independent_of_partition(seed, cuts):
    bin_ids, rows = np.random.default_rng(seed).zipf(2, 3000), np.arange(3000)
    expected = histogram.OutlierHistogram.from_rows(bin_ids, rows)
    merged = histogram.OutlierHistogram.merge_parts(
        histogram.OutlierHistogram.from_rows(bin_ids[indices], indices)
        for indices in np.split(rows, sorted(cuts))
    )
    assert np.array_equal(merged.rows, expected.rows)
    assert np.array_equal(merged.count_rows(), np.unique(bin_ids, return_counts=True))


def test_dependence_detects_nonlinear_relation_and_ignores_noise():
    x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    dependences = relation_violations.compute_dependence(np.array([x, np.cos(2 * x), noise]))
    assert (dependences > 0).tolist() == [[False, True, False], [True, False, False], [False] * 3]


def test_local_density_distinguishes_dense_cluster_from_gaussian_mode():
    points = np.random.default_rng(0).normal(size=(20_000, 5))
    assert dense_clusters.score_local_density(np.linalg.norm(points - points[0], axis=1))[0] < 0
    points[:50] *= 0.03
    evidence, size = dense_clusters.score_local_density(np.linalg.norm(points - points[0], axis=1))
    assert evidence > 20
    assert 25 <= size <= 50
