"""Kernel bandwidth selection by leave-one-out likelihood."""

import numpy as np
from numpy.random import Generator
from sklearn.neighbors import NearestNeighbors

from rarefind.utils.arrays import Floats, Ints, find_unique_rows

CANDIDATE_VARIANCES = np.geomspace(1e-4, 10, 128)
"""The search grid, for columns whose variance is about 1."""

_STRATUM_SAMPLE_SIZE = 500
_N_NEIGHBOURS = 64


def select_kernel_variance(points: Floats, rng: Generator) -> float:
    """Return the Gaussian kernel variance that maximises the leave-one-out likelihood.

    Hospedales, Gong and Xiang (2013), Eq. 13, which uses sigma both as a variance and as a standard
    deviation; this uses the normalised Gaussian. Duplicates are removed, since they would drive the
    variance to 0. To keep the cost linear, only a sample of `points` is scored, against its nearest
    neighbours.
    """
    points = points[find_unique_rows(points)[0]]
    n, d = points.shape
    if n < 2:
        return 1.0
    sample_rows, weights = _draw_stratified_sample(points, rng)
    neighbour_index = NearestNeighbors(
        n_neighbors=min(n, _N_NEIGHBOURS + 1), algorithm="brute"
    ).fit(points)
    half_squares = neighbour_index.kneighbors(points[sample_rows])[0][:, 1:] ** 2 / 2
    min_half_squares, log_ratios = (
        half_squares[:, 0],
        (half_squares[:, :1] - half_squares).astype(np.float32),
    )

    def compute_log_likelihood(variance: float) -> float:
        sums = np.exp(np.maximum(log_ratios / np.float32(variance), -50)).sum(axis=1)
        return float(
            weights @ (np.log(sums) - min_half_squares / variance - d / 2 * np.log(variance))
        )

    return float(max(CANDIDATE_VARIANCES, key=compute_log_likelihood))


def _draw_stratified_sample(points: Floats, rng: Generator) -> tuple[Ints, Floats]:
    """Return row indices and sampling weights. Outliers dominate Eq. 13, so all are included."""
    if len(points) <= 2 * _STRATUM_SAMPLE_SIZE:
        return np.arange(len(points)), np.ones(len(points))
    radius_order = np.argsort(((points - points.mean(axis=0)) ** 2).sum(axis=1), kind="stable")
    inner_rows, outer_rows = (
        radius_order[:-_STRATUM_SAMPLE_SIZE],
        radius_order[-_STRATUM_SAMPLE_SIZE:],
    )
    rows = np.concatenate([rng.choice(inner_rows, _STRATUM_SAMPLE_SIZE, replace=False), outer_rows])
    return rows, np.repeat([len(inner_rows) / _STRATUM_SAMPLE_SIZE, 1.0], _STRATUM_SAMPLE_SIZE)
