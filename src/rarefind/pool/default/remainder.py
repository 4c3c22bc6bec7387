"""Evidence of undiscovered classes in the pool, for the stopping rule."""

from math import log
from typing import NamedTuple

import numpy as np

from rarefind.pool.default.candidates import QueryCandidates
from rarefind.pool.default.thresholds import estimate_threshold
from rarefind.utils.arrays import Floats, Ints, Mask

OOD_GROUP_REASON = "one of a group of rows unlike anything labelled"


class Remainder(NamedTuple):
    """Rows to query before stopping, with their reasons, and the stopping model's pool features."""

    unasked: list[tuple[int, str]]
    features: dict[str, float]


def find_ood_groups(candidates: QueryCandidates, askable: Mask) -> Ints:
    """Return the landmark rows of graph components far from every label, the tightest first.

    A component's distance is that of its nearest row, and must exceed 0.7 of the pool's radius. If
    most of the pool is that far from the labels, no row passes the threshold, so a very tight
    component also qualifies. Extreme outliers are left to the anomaly detectors, which distinguish
    corrupt values from groups.
    """
    geometry, distances = candidates.geometry, _get_landmark_distances(candidates)
    threshold = estimate_threshold(
        distances[geometry.uniform_indices], geometry.settings.label_distance_rarity
    )
    group_distances = np.full(len(distances), np.inf, np.float32)
    np.minimum.at(group_distances, geometry.component_ids, distances)
    distances = group_distances[geometry.component_ids]
    relative_spacing = geometry.standardised_spacing / (distances + 1e-12)
    is_ood = (distances > 0.7 * geometry.standardised_radius) & (
        relative_spacing < np.where(distances > threshold, 0.6, 0.3)
    )
    indices = np.flatnonzero(
        is_ood
        & (geometry.static_features["extreme_outlier"] == 0)
        & askable[geometry.landmarks.rows]
    )
    return geometry.landmarks.rows[indices[np.argsort(relative_spacing[indices], kind="stable")]]


def compute_pool_features(candidates: QueryCandidates) -> dict[str, float]:
    """Return the logs of mean uncertainty, median distance to a label, and pool size.

    The distance is relative to the pool's radius. With one class the posterior is uninformative, so
    0.7 replaces it.
    """
    model, geometry = candidates.model, candidates.geometry
    mean_top_posterior = (
        float(model.top_classes.posteriors[geometry.uniform_indices].mean())
        if len(model.label_counts) > 1
        else 0.7
    )
    return {
        "uncertainty": log(1.01 - mean_top_posterior),
        "distance": log(
            0.05
            + float(
                np.median(_get_landmark_distances(candidates)[geometry.uniform_indices])
                / geometry.standardised_radius
            )
        ),
        "rows": log(min(float(geometry.weights.sum()), 20_000)),
    }


def _get_landmark_distances(candidates: QueryCandidates) -> Floats:
    return candidates.standardised_distances[: len(candidates.geometry.landmarks.rows)]
