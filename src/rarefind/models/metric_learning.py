"""Metric learning: a linear map of the columns that separates the classes."""

from typing import NamedTuple

import numpy as np
import scipy

from rarefind.models.neighbours import compute_distances
from rarefind.models.tiles import to_row_major
from rarefind.utils.arrays import Floats, Ints, jit_compile
from rarefind.utils.parallel import limit_blas_threads

RELATIVE_LENGTH_SCALE, NOISE_VARIANCE = 1.5, 0.2
MAX_MIXING_COLUMNS = 48
"""With more columns, a few hundred labels can fit only a diagonal metric."""


class LinearMetric(NamedTuple):
    """A scale factor per column, followed by an optional (n_columns, n_columns) `mixing` matrix."""

    factors: Floats
    mixing: Floats | None = None

    def __call__(self, values: Floats) -> Floats:
        """Return coordinates in which Euclidean distance is this metric."""
        if self.mixing is None:
            return values * self.factors
        return _multiply_rowwise(
            to_row_major(values), to_row_major(self.factors[:, None] * self.mixing)
        )


def fit_metric(
    values: Floats, classes: Ints, n_steps: int, fit_mixing: bool = True
) -> LinearMetric:
    """Fit a metric by gradient ascent on the log evidence, starting from the Euclidean metric.

    `classes` holds indices from 0. Few, bounded steps and a normal prior on the log weights limit
    overfitting. If `fit_mixing` is false, the metric is diagonal.

    >>> values = np.random.default_rng(0).normal(size=(60, 3))
    >>> int(fit_metric(values, (values[:, 1] > 0).astype(int), n_steps=6).factors.argmax())
    1
    """
    n_columns, centred = values.shape[1], values - values.mean(axis=0)
    log_weights = np.zeros(n_columns)
    mixing = np.eye(n_columns) if fit_mixing and n_columns <= MAX_MIXING_COLUMNS else None
    with limit_blas_threads():
        for step in range(n_steps if classes.any() and np.ptp(values, axis=0).any() else 0):
            points = LinearMetric(np.exp(log_weights / 2), mixing)(centred)
            # The one-hot targets are not independent, so at most 6 classes count.
            point_gradient = min(classes.max() + 1, 6) * compute_evidence_gradient(points, classes)
            gradient = np.sum(points * point_gradient, axis=0) - log_weights / 3
            learning_rate = 1 - step / n_steps
            log_weights += learning_rate * 0.8 * gradient / (1 + 0.6 * np.abs(gradient))
            if mixing is not None:
                eigenvalues, eigenvectors = np.linalg.eigh(points.T @ point_gradient)
                axis_scales = np.exp(
                    learning_rate * 0.1 * eigenvalues / (1 + 0.3 * np.abs(eigenvalues))
                )
                mixing = mixing @ (eigenvectors * axis_scales) @ eigenvectors.T
    factors = np.exp(log_weights / 2).astype(np.float32)
    return LinearMetric(factors, None if mixing is None else mixing.astype(np.float32))


def compute_evidence_gradient(points: Floats, classes: Ints) -> Floats:
    """Return half the gradient of the per-class log evidence with respect to centred `points`.

    The model is a Gaussian process on one-hot `classes` with the kernel exp(-distance /
    length_scale): Rasmussen and Williams (2006), Eq. 5.9, with the maximum-likelihood signal
    variance. The length scale is proportional to the root mean square of `points`, so the evidence
    is invariant to uniform scaling.
    """
    n, counts = len(points), np.bincount(classes)
    pairwise = compute_distances(points, points)
    sum_of_squares = float(np.sum(points**2))
    length_scale = RELATIVE_LENGTH_SCALE * (2 * sum_of_squares / n) ** 0.5
    kernel = np.exp(pairwise / -length_scale)
    gram = kernel + np.diag(NOISE_VARIANCE * counts[classes] / counts.mean()).astype(np.float32)
    identity = np.eye(n, dtype=np.float32)
    inverse = scipy.linalg.cho_solve(
        scipy.linalg.cho_factor(gram, check_finite=False), identity, check_finite=False
    )
    targets = np.eye(len(counts), dtype=np.float32)[classes] - 1 / len(counts)
    dual_coef = inverse @ targets
    kernel_gradient = dual_coef @ dual_coef.T * (n / np.sum(dual_coef * targets)) - inverse
    square_gradient = (
        kernel_gradient * kernel / (-2 * length_scale * np.where(pairwise > 0, pairwise, np.inf))
    )
    gradient = square_gradient.sum(axis=1, keepdims=True) * points - square_gradient @ points
    projected_gradient: Floats = gradient - points * np.sum(gradient * points) / sum_of_squares
    return projected_gradient


@jit_compile
def _multiply_rowwise(values: Floats, matrix: Floats) -> Floats:
    """Return `values @ matrix`. Unlike in BLAS, a row's rounding is independent of other rows."""
    product = np.zeros_like(values)
    for row in range(len(values)):
        out = product[row]
        for k in range(len(matrix)):
            value, matrix_row = values[row, k], matrix[k]
            for j in range(len(out)):
                out[j] += value * matrix_row[j]
    return product
