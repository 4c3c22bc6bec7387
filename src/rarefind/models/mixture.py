"""An incremental Gaussian mixture with a bounded number of components.

Hospedales, Gong and Xiang (2013), Eq. 8 to 12, after Sillito and Fisher (2007).
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.linalg.lapack import dtrtri

from rarefind.models.incremental import IncrementalClassifier
from rarefind.models.neighbours import compute_squared_distances
from rarefind.utils.arrays import Floats, jit_compile

MAX_COMPONENTS = 32
"""The paper's N_max."""


@dataclass(frozen=True, eq=False)
class Mixture:
    """A kernel density estimate that merges its two closest Gaussians beyond `max_components`.

    A component's weight is its fraction of `counts`, so one kernel has weight 1/N (Eq. 8 prints
    1/n). Storing counts instead of weights means that a new point leaves the other merge costs
    unchanged.

    >>> mixture = Mixture.create_empty(1, variance=0.01, max_components=2)
    >>> mixture = mixture.with_points(np.array([[0.0], [9.0], [1.0]]))
    >>> mixture.counts, mixture.means.ravel()
    (array([2., 1.]), array([0.5, 9. ]))
    """

    variance: float
    max_components: int
    counts: Floats  # (n_components,)
    means: Floats  # (n_components, n_columns)
    covariances: Floats  # (n_components, n_columns, n_columns)
    log_dets: Floats  # (n_components,)
    merge_costs: Floats  # (n_components, n_components): Eq. 11 times the number of points

    @classmethod
    def create_empty(
        cls, n_columns: int, variance: float, max_components: int = MAX_COMPONENTS
    ) -> Self:
        shapes = [(0,), (0, n_columns), (0, n_columns, n_columns), (0,), (0, 0)]
        return cls(variance, max_components, *(np.zeros(shape) for shape in shapes))

    def with_points(self, points: Floats) -> Self:
        """Return a copy updated with the rows of `points`, in order."""
        n, d = self.means.shape
        capacity = min(n + len(points), self.max_components + 1)
        counts, log_dets = np.zeros(capacity), np.zeros(capacity)
        means, covariances = np.zeros((capacity, d)), np.zeros((capacity, d, d))
        costs = np.zeros((capacity, capacity))
        counts[:n], log_dets[:n], costs[:n, :n] = self.counts, self.log_dets, self.merge_costs
        means[:n], covariances[:n] = self.means, self.covariances
        points = np.array(points, dtype=np.float64, order="C")
        n = _add_points(
            points,
            self.variance,
            self.max_components,
            n,
            counts,
            means,
            covariances,
            log_dets,
            costs,
        )
        return replace(
            self,
            counts=counts[:n],
            means=means[:n],
            covariances=covariances[:n],
            log_dets=log_dets[:n],
            merge_costs=costs[:n, :n],
        )

    def compute_log_density(
        self, columns: Floats, cache: dict[bytes, Floats] | None = None
    ) -> Floats:
        """Return log p(x) with its full normalising constant (Eq. 8), shape (n_points,).

        `columns` is float32, shape (n_columns, n_points). `cache` stores each component's squared
        distances to the same `columns` between calls, since a new point changes at most two
        components.
        """
        constant = len(columns) * np.log(2 * np.pi)
        log_coefficients = np.log(self.counts / self.counts.sum()) - (constant + self.log_dets) / 2
        max_log, scaled_sum = np.full(columns.shape[1], -np.inf), np.zeros(columns.shape[1])
        previous_cache, cache = dict(cache or {}), {} if cache is None else cache
        cache.clear()
        for c, log_coefficient in enumerate(log_coefficients):
            key = self.means[c].tobytes()
            if self.counts[c] > 1:
                key += self.covariances[c].tobytes()
            cache[key] = (
                previous_cache[key]
                if key in previous_cache
                else self._compute_mahalanobis(c, columns)
            )
            _add_gaussian(cache[key], log_coefficient, max_log, scaled_sum)
        return np.asarray(max_log + np.log(scaled_sum))

    def _compute_mahalanobis(self, component: int, columns: Floats) -> Floats:
        """Return the squared Mahalanobis distances from `component`, shape (n_points,)."""
        mean = self.means[component].astype(np.float32)
        if self.counts[component] == 1:
            squares = compute_squared_distances(mean, columns)
            with np.errstate(over="ignore"):
                squares /= np.float32(self.variance)
        else:
            whitening = dtrtri(np.linalg.cholesky(self.covariances[component]), lower=True)[0]
            whitened = whitening.astype(np.float32) @ (columns - mean[:, None])
            squares = compute_squared_distances(np.zeros_like(mean), whitened)
        return np.minimum(squares, np.float32(1e38))


class MixtureClassifier(IncrementalClassifier):
    """A generative classifier with one `Mixture` per class, combined by Bayes' rule (Eq. 14).

    Parameters
    ----------
    variance : float, default=1.0
        Variance of the Gaussian kernel that is centred on each example.
    cap : int, default=32
        Maximum number of components per class.
    by_counts : bool, default=False
        Whether p(y) is proportional to each class's label count. The paper leaves p(y) undefined.
        By default it is uniform, since queried labels are not a random sample of the pool.

    Examples
    --------
    >>> model = MixtureClassifier(variance=1.0).fit([[0.0], [1.0], [8.0]], ["low", "low", "high"])
    >>> model.predict([[3.0], [6.0]]).tolist()
    ['low', 'high']
    """

    mixtures_: tuple[Mixture, ...]

    def __init__(
        self, variance: float = 1.0, cap: int = MAX_COMPONENTS, by_counts: bool = False
    ) -> None:
        self.variance = variance
        self.cap = cap
        self.by_counts = by_counts

    def compute_log_prior(self) -> Floats:
        """Return log p(y) up to a constant, shape (n_classes, 1)."""
        counts = [mixture.counts.sum() if self.by_counts else 1 for mixture in self.mixtures_]
        return np.log(np.array(counts, float))[:, None]

    def compute_scores(self, columns: Floats) -> Floats:
        log_densities = np.array(
            [mixture.compute_log_density(columns) for mixture in self.mixtures_]
        )
        return np.asarray(log_densities + self.compute_log_prior())

    def _create_initial_state(self, n_columns: int) -> dict[str, Any]:
        return {"mixtures_": ()}

    def _compute_next_state(self, point: Floats, label: int) -> dict[str, Any]:
        mixtures = list(self.mixtures_)
        if label == len(mixtures):
            mixtures.append(Mixture.create_empty(len(point), self.variance, self.cap))
        mixtures[label] = mixtures[label].with_points(point[None])
        return {"mixtures_": tuple(mixtures)}


@jit_compile
def _add_points(
    points: Floats,
    variance: float,
    max_components: int,
    n: int,
    counts: Floats,
    means: Floats,
    covariances: Floats,
    log_dets: Floats,
    costs: Floats,
) -> int:
    """Add a kernel per point to the first `n` components, and return the new component count.

    A point changes at most two rows of `costs`: that of its kernel and that of the merged
    component.
    """
    d = points.shape[1]
    kernel, scratch = np.zeros((d, d)), np.empty((d, d))
    for k in range(d):
        kernel[k, k] = variance
    for point in points:
        counts[n], log_dets[n] = 1.0, d * np.log(variance)
        _copy_component(point, kernel, means[n], covariances[n])
        _update_merge_costs(n, n + 1, counts, means, covariances, log_dets, costs, scratch)
        if n < max_components:
            n += 1
            continue
        i, j = divmod(int(np.argmin(costs)), n + 1)  # Eq. 10; by symmetry i < j.
        _merge_covariances(i, j, counts, means, covariances, scratch)
        fraction = counts[j] / (counts[i] + counts[j])
        for row in range(d):
            means[i, row] += fraction * (means[j, row] - means[i, row])
            for column in range(row + 1):
                covariances[i, row, column] = covariances[i, column, row] = scratch[row, column]
        counts[i] += counts[j]
        log_dets[i] = _factor_cholesky(scratch)
        # The last component moves to the vacated index `j`.
        counts[j], log_dets[j] = counts[n], log_dets[n]
        _copy_component(means[n], covariances[n], means[j], covariances[j])
        for other in range(n):
            costs[j, other] = costs[other, j] = costs[n, other]
        costs[j, j] = np.inf
        _update_merge_costs(i, n, counts, means, covariances, log_dets, costs, scratch)
    return n


@jit_compile
def _copy_component(
    mean: Floats, covariance: Floats, out_mean: Floats, out_covariance: Floats
) -> None:
    """Copy element by element, since array assignment adds seconds to Numba's compile time."""
    for row in range(len(mean)):
        out_mean[row] = mean[row]
        for column in range(len(mean)):
            out_covariance[row, column] = covariance[row, column]


@jit_compile
def _update_merge_costs(
    i: int,
    n: int,
    counts: Floats,
    means: Floats,
    covariances: Floats,
    log_dets: Floats,
    costs: Floats,
    scratch: Floats,
) -> None:
    """Set the cost of merging component `i` with each of the first `n` (Eq. 11).

    As the merged Gaussian matches the pair's moments, the trace and quadratic terms of the two
    divergences (Eq. 12) cancel against d, which leaves only the determinants.
    """
    for j in range(n):
        if j == i:
            costs[i, i] = np.inf
            continue
        if counts[i] + counts[j] == 2:  # Two kernels: the merge widens only one axis.
            squared_distance = np.sum((means[i] - means[j]) ** 2)
            cost = np.log1p(squared_distance / (4 * covariances[i, 0, 0]))
        else:
            _merge_covariances(i, j, counts, means, covariances, scratch)
            log_det = _factor_cholesky(scratch)
            cost = (counts[i] * (log_det - log_dets[i]) + counts[j] * (log_det - log_dets[j])) / 2
        costs[i, j] = costs[j, i] = cost


@jit_compile
def _merge_covariances(
    i: int, j: int, counts: Floats, means: Floats, covariances: Floats, out: Floats
) -> None:
    """Write the lower triangle of Eq. 9 to `out`, with its two outer products combined."""
    a = counts[i] / (counts[i] + counts[j])
    b = 1 - a
    for row in range(len(out)):
        weighted_difference = a * b * (means[i, row] - means[j, row])
        for column in range(row + 1):
            within = a * covariances[i, row, column] + b * covariances[j, row, column]
            out[row, column] = within + weighted_difference * (means[i, column] - means[j, column])


@jit_compile
def _factor_cholesky(matrix: Floats) -> float:
    """Factor the lower triangle of `matrix` in place, and return its log-determinant."""
    log_det = 0.0
    for column in range(len(matrix)):
        scale = 1.0
        for row in range(column, len(matrix)):
            residual = matrix[row, column]
            for k in range(column):
                residual -= matrix[row, k] * matrix[column, k]
            if row == column:
                residual = max(residual, 1e-12)
                scale = 1 / np.sqrt(residual)
                log_det += np.log(residual)
            matrix[row, column] = residual * scale
    return log_det


@jit_compile
def _add_gaussian(
    squares: Floats, log_coefficient: float, max_log: Floats, scaled_sum: Floats
) -> None:
    """Add a component to the density exp(`max_log`) * `scaled_sum`, which avoids underflow."""
    for i in range(len(max_log)):
        log_ratio = log_coefficient - squares[i] / 2 - max_log[i]
        if log_ratio > 0:
            scaled_sum[i] = scaled_sum[i] * np.exp(-min(log_ratio, 40.0)) + 1
            max_log[i] = log_coefficient - squares[i] / 2
        elif log_ratio > -20:  # Smaller terms are below the float32 precision of the points.
            scaled_sum[i] += np.exp(log_ratio)
