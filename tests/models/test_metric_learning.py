import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from rarefind.models import metric_learning


def compute_log_evidence(points, classes):
    n, counts = len(points), np.bincount(classes)
    pairwise = cdist(points, points)
    gram = np.exp(
        -pairwise / (metric_learning.RELATIVE_LENGTH_SCALE * np.sqrt(np.mean(pairwise**2)))
    )
    gram += np.diag(metric_learning.NOISE_VARIANCE * counts[classes] / counts.mean())
    targets = np.eye(len(counts))[classes] - 1 / len(counts)
    quadratic_form = np.sum(targets * np.linalg.solve(gram, targets))
    return -n / 2 * np.log(quadratic_form) - np.linalg.slogdet(gram)[1] / 2


@given(seed=st.integers(0, 999))
def test_evidence_gradient_is_half_the_finite_difference(seed):
    rng = np.random.default_rng(seed)
    points, classes, direction = (
        rng.normal(size=(20, 3)),
        np.arange(20) % 3,
        rng.normal(size=(20, 3)),
    )
    points -= points.mean(axis=0)
    difference = compute_log_evidence(points + 1e-5 * direction, classes) - compute_log_evidence(
        points - 1e-5 * direction, classes
    )
    gradient = metric_learning.compute_evidence_gradient(points.astype(np.float32), classes)
    assert 2 * np.sum(gradient * direction) == pytest.approx(difference / 2e-5, abs=1e-3)


def test_fit_metric_upweights_discriminative_direction():
    values = np.random.default_rng(0).normal(size=(120, 5)).astype(np.float32)
    fitted_metric = metric_learning.fit_metric(values, (values[:, 0] > values[:, 1]).astype(int), 7)
    normal_length, tangent_length = np.linalg.norm(
        fitted_metric(np.array([[1, -1, 0, 0, 0], [1, 1, 0, 0, 0.0]])), axis=1
    )
    assert normal_length > 1.5 * tangent_length


def test_metric_transform_is_independent_of_batch():
    values = np.random.default_rng(0).normal(size=(300, 23)).astype(np.float32)
    fitted_metric = metric_learning.fit_metric(values, np.arange(300) % 2, 2)
    assert fitted_metric(values) == pytest.approx(
        values * fitted_metric.factors @ fitted_metric.mixing, abs=1e-4
    )
    assert np.array_equal(fitted_metric(values[77:78])[0], fitted_metric(values)[77])
