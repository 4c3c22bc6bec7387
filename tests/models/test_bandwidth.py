import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from rarefind.models.bandwidth import CANDIDATE_VARIANCES, select_kernel_variance


def select_variance(points):
    return select_kernel_variance(points.astype(np.float32), np.random.default_rng(0))


def evaluate_eq_13(points, variances=CANDIDATE_VARIANCES):
    squares = cdist(points, points, "sqeuclidean") + np.diag(np.full(len(points), np.inf))
    d = points.shape[1]
    return max(
        variances, key=lambda v: np.sum(logsumexp(-squares / (2 * v), 1) - d / 2 * np.log(v))
    )


def test_kernel_variance_matches_eq_13_on_small_pool():
    points = np.random.default_rng(0).normal(size=(60, 3))
    assert select_variance(points) == evaluate_eq_13(points)


def test_kernel_variance_approximates_eq_13_on_heavy_tailed_pool():
    points = np.random.default_rng(1).standard_t(2.5, size=(1500, 5))
    assert select_variance(points) == pytest.approx(
        evaluate_eq_13(points, CANDIDATE_VARIANCES[88:112:2]), rel=0.2
    )


def test_kernel_variance_ignores_duplicates():
    points = np.random.default_rng(2).normal(size=(50, 2))
    assert select_variance(np.repeat(points, 20, axis=0)) == select_variance(points)


def test_kernel_variance_is_one_for_single_distinct_point():
    assert select_variance(np.array([[0.0], [-0.0]])) == 1
