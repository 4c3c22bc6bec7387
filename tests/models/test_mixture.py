from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from rarefind.models.incremental import to_column_major
from rarefind.models.mixture import Mixture, MixtureClassifier


def merge_components(a, b):
    """Eq. 9, on (weight, mean, covariance)."""
    weight = a[0] + b[0]
    mean = sum(w / weight * m for w, m, _ in (a, b))
    return weight, mean, sum(w / weight * (s + np.outer(m - mean, m - mean)) for w, m, s in (a, b))


def compute_kl_divergence(a, b):
    """Eq. 12."""
    inverse, difference = np.linalg.inv(b[2]), a[1] - b[1]
    ratio = np.linalg.det(b[2]) / np.linalg.det(a[2])
    return (
        np.log(ratio)
        + np.trace(inverse @ a[2])
        + difference @ inverse @ difference
        - len(difference)
    ) / 2


def compute_merge_cost(a, b):
    """Eq. 11."""
    return a[0] * compute_kl_divergence(a, merge_components(a, b)) + b[0] * compute_kl_divergence(
        b, merge_components(a, b)
    )


def fit_reference_mixture(points, variance, cap):
    components = []
    for n, point in enumerate(points, 1):
        components = [(w * (n - 1) / n, m, s) for w, m, s in components]
        components.append((1 / n, point, variance * np.eye(len(point))))
        if len(components) > cap:
            a, b = min(
                combinations(components, 2), key=lambda pair: compute_merge_cost(*pair)
            )  # Eq. 10
            components = [
                component for component in components if component is not a and component is not b
            ] + [merge_components(a, b)]
    return components


def generate_points(seed, n, d):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(n, d)) @ rng.normal(size=(d, d))


@pytest.mark.parametrize(("n", "d", "cap"), [(5, 3, 32), (40, 3, 5), (30, 1, 4), (12, 6, 1)])
def test_log_density_matches_reference_implementation(n, d, cap):
    points, queries = generate_points(0, n, d), 2 * generate_points(1, 300, d)
    components = fit_reference_mixture(points, 0.3, cap)
    terms = [np.log(w) + multivariate_normal(m, s).logpdf(queries) for w, m, s in components]
    mixture = Mixture.create_empty(d, 0.3, cap).with_points(points)
    assert mixture.compute_log_density(to_column_major(queries)) == pytest.approx(
        logsumexp(terms, axis=0), 1e-5
    )


def test_merge_costs_match_eq_11():
    mixture = Mixture.create_empty(3, 0.2, max_components=6).with_points(generate_points(2, 25, 3))
    components = list(zip(mixture.counts / 25, mixture.means, mixture.covariances, strict=True))
    for i, j in combinations(range(6), 2):
        assert mixture.merge_costs[i, j] / 25 == pytest.approx(
            compute_merge_cost(components[i], components[j])
        )


@given(st.integers(0, 99), st.integers(1, 90), st.integers(1, 5), st.integers(1, 32))
def test_merging_preserves_mean_and_covariance(seed, n, d, cap):
    points = generate_points(seed, n, d).round(seed % 3)  # Rounding creates duplicates.
    mixture = Mixture.create_empty(d, 0.05, cap).with_points(points)
    weights = mixture.counts / n
    mean = weights @ mixture.means
    residuals = mixture.means - mean
    covariance = np.tensordot(weights, mixture.covariances, 1) + residuals.T * weights @ residuals
    assert len(weights) == min(n, cap)
    assert mean == pytest.approx(points.mean(axis=0))
    assert covariance == pytest.approx(np.cov(points.T, ddof=0) + 0.05 * np.eye(d))


def test_incremental_update_matches_batch_and_does_not_mutate_original():
    points = generate_points(3, 20, 2)
    original = incremental = Mixture.create_empty(2, 0.1, max_components=4).with_points(points[:10])
    columns, cache = to_column_major(points), {}
    before = original.compute_log_density(columns, cache)
    for point in points[10:]:
        incremental = incremental.with_points(point[None])
    batch = Mixture.create_empty(2, 0.1, max_components=4).with_points(points)
    assert np.array_equal(
        incremental.compute_log_density(columns, cache), batch.compute_log_density(columns)
    )
    assert np.array_equal(original.compute_log_density(columns), before)


def test_log_density_is_finite_for_extreme_outlier():
    mixture = Mixture.create_empty(1, 1e-4).with_points(np.zeros((1, 1)))
    assert mixture.compute_log_density(np.float32([[1e6]]))[0] == pytest.approx(-0.5e16)


@pytest.mark.parametrize(("by_counts", "expected"), [(False, [0.5, 0.5]), (True, [0.25, 0.75])])
def test_posterior_equals_prior_at_midpoint_between_classes(by_counts, expected):
    model = MixtureClassifier(by_counts=by_counts).fit([[1.0]] * 3 + [[-1.0]], list("bbba"))
    assert model.classes_.tolist() == ["a", "b"]
    assert model.predict_proba([[0.0]])[0] == pytest.approx(expected)
