"""The default classifier: an ensemble of a forest and kernel ridge regression."""

from copy import copy
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy

from rarefind.models.forest import fit_forest
from rarefind.models.metric_learning import LinearMetric
from rarefind.models.neighbours import compute_distances, compute_nearest_distances
from rarefind.utils.arrays import Floats, Ints
from rarefind.utils.parallel import limit_blas_threads, map_chunks

CHUNK_SIZE = 1024
MAX_TREES = 100
MAX_CENTRES = 768
"""Kernel ridge regression is cubic in its centres, so it uses at most this many labelled items."""


class EnsembleScores(NamedTuple):
    """Class probabilities and distances for a batch of items.

    `posterior` has shape (n_classes, n_items). `nearest_distance`, shape (n_items,), is the
    distance to the nearest labelled item.
    """

    posterior: Floats
    nearest_distance: Floats


class ForestKernelEnsemble:
    """Classify scaled values from few, imbalanced labels, upweighting the small classes.

    >>> values, y = np.array([[0.0], [1.0], [2.0], [9.0]]), np.array([0, 0, 0, 1])
    >>> ensemble = ForestKernelEnsemble().fit(values, y)
    >>> ensemble.predict_proba(np.array([[1.5], [8.0]])).argmax(axis=1)
    array([0, 1])
    """

    def __init__(self, seed: int = 0, ridge: float = 0.03, kernel_weight: float = 1) -> None:
        self.seed, self.ridge, self.kernel_weight = seed, ridge, kernel_weight

    def fit(
        self,
        values: Floats,
        y: Ints,
        metric: LinearMetric | None = None,
        max_trees: int = MAX_TREES,
    ) -> Self:
        """Fit both models. The kernel's metric is `metric` scaled by the forest's importances."""
        self.classes_, classes, counts = np.unique(y, return_inverse=True, return_counts=True)
        rng = np.random.default_rng([self.seed, len(y)])
        self.forest_ = fit_forest(
            values, classes, 1 / counts, rng, min(_choose_tree_count(len(y)), max_trees)
        )
        factors = compute_importance_factors(self.forest_.importance)
        self.metric_ = (
            LinearMetric(factors * metric.factors, metric.mixing)
            if metric
            else LinearMetric(factors)
        )
        self.class_weights_ = (counts[:, None] ** -0.25).astype(np.float32)
        order = interleave_classes(classes)
        self.labelled_points_ = self.metric_(values[order])
        classes = classes[order[: max(MAX_CENTRES, len(counts))]]
        self.length_scale_, self.dual_coef_ = fit_kernel_ridge(
            self.labelled_points_[: len(classes)], classes, self.ridge
        )
        return self

    def complete_forest(self, values: Floats, y: Ints) -> Self:
        """Return a copy with the trees that `max_trees` omitted. Pass the arguments of `fit`."""
        ensemble = copy(self)
        if n_missing := _choose_tree_count(len(y)) - self.forest_.n_trees:
            _, classes, counts = np.unique(y, return_inverse=True, return_counts=True)
            rng = np.random.default_rng([self.seed, len(y), n_missing])
            ensemble.forest_ = self.forest_.concat_trees(
                fit_forest(values, classes, 1 / counts, rng, n_missing)
            )
        return ensemble

    def score_items(self, values: Floats, exact_distances: bool = True) -> EnsembleScores:
        """Score `values` in parallel chunks. See `score_chunk` for `exact_distances`."""
        chunk_scores = map_chunks(
            lambda rows: self.score_chunk(values[rows], exact_distances=exact_distances),
            len(values),
            CHUNK_SIZE,
        )
        return EnsembleScores(
            *(
                np.concatenate(field_chunks, axis=-1)
                for field_chunks in zip(*chunk_scores, strict=True)
            )
        )

    def score_chunk(
        self, values: Floats, use_float64: bool = False, exact_distances: bool = True
    ) -> EnsembleScores:
        """Score `values` on the calling thread.

        BLAS rounding depends on an item's index in the chunk; `use_float64` makes the difference
        negligible. If `exact_distances` is false, `nearest_distance` covers only the kernel's
        centres, which is faster.
        """
        points, n_centres = self.metric_(values), self.dual_coef_.shape[1]
        kernels = compute_distances(self.labelled_points_[:n_centres], points)
        nearest_distance = kernels.min(axis=0)
        if exact_distances and n_centres < len(self.labelled_points_):
            nearest_distance = np.minimum(
                nearest_distance,
                compute_nearest_distances(self.labelled_points_[n_centres:], points),
            )
        kernels *= -1 / self.length_scale_
        dual_coef = self._dual_coef_float64 if use_float64 else self.dual_coef_
        kernel_scores = np.maximum(dual_coef @ np.exp(kernels, out=kernels) + 1 / len(dual_coef), 0)
        kernel_scores *= self.kernel_weight / kernel_scores.sum(axis=0)
        posterior = (kernel_scores + self.forest_.predict_votes(values)) * self.class_weights_
        return EnsembleScores(posterior / posterior.sum(axis=0), nearest_distance)

    @cached_property
    def _dual_coef_float64(self) -> Floats:
        return self.dual_coef_.astype(np.float64)

    def predict_proba(self, values: Floats) -> Floats:
        """Return class probabilities, shape (n_items, n_classes)."""
        return self.score_items(values, exact_distances=False).posterior.T


def _choose_tree_count(n_labels: int) -> int:
    return int(np.clip(MAX_TREES * 1000 / n_labels, 30, MAX_TREES))


def compute_importance_factors(importance: Floats) -> Floats:
    """Return a scale factor per column that increases with its feature `importance`."""
    weights = importance**1.3 / np.sum(importance**1.3)
    factors: Floats = np.sqrt(0.2 + 0.8 * len(weights) * weights).astype(np.float32)
    return factors


def fit_kernel_ridge(centres: Floats, classes: Ints, ridge: float) -> tuple[float, Floats]:
    """Regress one-hot `classes` minus 1/K on the kernel exp(-distance / length_scale).

    Returns the length scale and the dual coefficients, shape (n_classes, n_centres). An item's
    ridge penalty is proportional to its class size, so small classes are fitted most closely.
    """
    counts = np.bincount(classes)
    pairwise = compute_distances(centres, centres)
    subsample = pairwise[:: 1 + len(pairwise) // 64]
    length_scale = 2.4 * float(np.median(subsample[subsample > 0])) if subsample.any() else 1.0
    gram = np.exp(pairwise / -length_scale).astype(np.float64)
    gram[np.diag_indices_from(gram)] += ridge * counts[classes] / counts.mean()
    targets = np.eye(len(counts))[classes] - 1 / len(counts)
    with limit_blas_threads():
        dual_coef = scipy.linalg.cho_solve(
            scipy.linalg.cho_factor(gram, overwrite_a=True, check_finite=False), targets
        )
    return length_scale, np.ascontiguousarray(dual_coef.T, np.float32)


def interleave_classes(classes: Ints) -> Ints:
    """Return the permutation that takes one item from each class in round-robin order."""
    order = np.argsort(classes, kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
    return np.argsort(ranks, kind="stable")
