"""Calibrated confidence and out-of-distribution detection for the default classifier."""

from dataclasses import dataclass
from math import log

import numpy as np

from rarefind.features.scaling import Scaler
from rarefind.models.metric_learning import LinearMetric
from rarefind.models.neighbours import compute_distances, compute_nearest_distances
from rarefind.pool.default.acquisition import sum_weighted_features
from rarefind.pool.default.bounds import ColumnBounds
from rarefind.utils.arrays import Floats, Ints, Mask


@dataclass(frozen=True)
class Calibration:
    """Maps a prediction's posterior and two distances to a confidence.

    The distance to the labels uses standardised columns, since an unknown class may differ only in
    columns that the learned metric ignores. The distance to the pool uses the learned metric, with
    the labels and a few hundred `references` representing the pool.
    """

    correct_coefficients: dict[str, float]
    known_coefficients: dict[str, float]
    scaler: Scaler
    bounds: ColumnBounds
    metric: LinearMetric
    labelled: Floats
    out_of_bounds_labelled: Floats
    references: Floats
    class_shares: Floats
    median_pool_distance: float
    thresholds: Floats

    def compute_confidence(
        self, values: Floats, ood_distances: Floats, classes: Ints, posterior: Floats
    ) -> tuple[Floats, Mask]:
        """Return each prediction's confidence and out-of-distribution flag.

        The confidence is the minimum of two logistic regressions: P(correct | known class) and
        P(known class). It is divided by (distance / threshold)^2 beyond a threshold, and by at
        least 4 outside a column's bounds.
        """
        get_feature = self.compute_features(ood_distances, classes, posterior).__getitem__
        log_odds = np.minimum(
            sum_weighted_features(self.correct_coefficients, get_feature),
            sum_weighted_features(self.known_coefficients, get_feature),
        )
        confidence = 1 / (1 + np.exp(-log_odds.clip(-50, 50)))
        excess = np.maximum(ood_distances / self.thresholds, 1).max(axis=0)
        violating_rows = np.flatnonzero(self.bounds.flag_violations(values))
        violating_rows = violating_rows[
            ~self.bounds.flag_explained(values[violating_rows], self.out_of_bounds_labelled)
        ]
        excess[violating_rows] = np.maximum(excess[violating_rows], 2)
        return confidence / excess**2, excess > 1

    def compute_features(
        self, ood_distances: Floats, classes: Ints, posterior: Floats
    ) -> dict[str, Floats | float]:
        # With a single class the posterior is always 1, and so carries no information.
        top_posterior = np.clip(posterior, 0.02, 0.98 if len(self.class_shares) > 1 else 0.5)
        return {
            "constant": 1.0,
            "posterior": np.log(top_posterior / (1 - top_posterior)),
            "share": np.log(self.class_shares)[classes],
            "labels": log(min(len(self.labelled), 300)),
            "classes": log(min(len(self.class_shares), 30)),
            "from_pool": np.log(ood_distances[1] / self.median_pool_distance + 0.2),
        }

    def compute_distances(
        self, values: Floats, points: Floats, nearest_label_distances: Floats
    ) -> Floats:
        """Return the distances to the labels and to the pool, shape (2, n_items).

        A row that is itself a reference is measured to the other references.
        """
        label_distances = compute_nearest_distances(self.labelled, self.scaler.transform(values))
        pool_distances = compute_leave_one_out_distances(
            self.references, self.metric(points), np.inf
        )
        return np.array([label_distances, np.minimum(pool_distances, nearest_label_distances)])


def compute_leave_one_out_distances(centres: Floats, points: Floats, default: float = 0) -> Floats:
    """Return each point's smallest non-zero distance to `centres`, or `default` if it has none."""
    min_distances = compute_nearest_distances(centres, points)
    if (is_duplicate := min_distances == 0).any():
        pairwise = compute_distances(centres, points[is_duplicate])
        min_distances[is_duplicate] = pairwise.min(axis=0, where=pairwise > 0, initial=np.inf)
    return np.where(np.isfinite(min_distances), min_distances, default)


def adjust_to_confidence(posterior: Floats, confidence: Floats) -> Floats:
    """Set each item's top probability to `confidence`, preserving the order of the classes.

    `posterior`, shape (n_classes, n_items), is interpolated towards the one-hot or the uniform
    distribution. The top class gets at least 1 / n_classes.
    """
    uniform, top_posterior = 1 / len(posterior), posterior.max(axis=0).astype(np.float64)
    one_hot = np.arange(len(posterior))[:, None] == posterior.argmax(axis=0)
    sharpening = np.clip((confidence - top_posterior) / np.maximum(1 - top_posterior, 1e-9), 0, 1)
    flattening = np.clip(
        (top_posterior - confidence) / np.maximum(top_posterior - uniform, 1e-9), 0, 0.99
    )
    adjusted = posterior + sharpening * (one_hot - posterior) + flattening * (uniform - posterior)
    proba: Floats = adjusted / adjusted.sum(axis=0)
    return proba
