"""The candidate rows for the next query, and their acquisition features."""

from functools import cached_property
from typing import Any

import numpy as np

from rarefind.models.neighbours import compute_nearest_distances
from rarefind.pool.default.acquisition import sum_weighted_features
from rarefind.pool.default.classifier import TopClasses, find_top_classes
from rarefind.pool.default.geometry import LocatedRows
from rarefind.pool.default.model import PoolModel
from rarefind.pool.default.settings import FeatureWeights
from rarefind.utils.arrays import Floats, Ints, Mask

MAX_INSPECTED_LABELS, LARGE_NORM_PENALTY = 256, 6


class QueryCandidates:
    """The landmarks, followed by any `extra_rows`. A feature is a log, shape (n_candidates,)."""

    def __init__(
        self, model: PoolModel, standardised_distances: Floats, extra_rows: LocatedRows | None
    ) -> None:
        self.model, self.geometry = model, (geometry := model.geometry)
        self._parts, distances, top_classes = (
            [geometry.landmarks],
            model.landmark_scores.nearest_distance,
            model.top_classes,
        )
        self._static_features = geometry.static_features
        if extra_rows is not None:
            self._parts.append(extra_rows)
            extra_scores, labelled = (
                model.score_rows(extra_rows),
                geometry.standardise_rows(model.history.rows),
            )
            top_classes = TopClasses._make(
                map(
                    np.hstack,
                    zip(top_classes, find_top_classes(extra_scores.posterior), strict=True),
                )
            )
            distances = np.hstack([distances, extra_scores.nearest_distance])
            standardised_distances = np.hstack(
                [
                    standardised_distances,
                    compute_nearest_distances(labelled, extra_rows.standardised),
                ]
            )
            extra_features = geometry.compute_static_features(extra_rows)
            self._static_features = {
                name: np.hstack([geometry.static_features[name], extra_features[name]])
                for name in extra_features
            }
        self.rows = np.concatenate([part.rows for part in self._parts])
        self.neighbour_indices = np.hstack(
            [part.neighbour_indices[:, :5].T for part in self._parts]
        )
        self.distances, self.standardised_distances, self._top_classes = (
            distances,
            standardised_distances,
            top_classes,
        )
        self._is_predicted_majority = top_classes.indices == model.class_sizes.argmax()
        self._penalty = np.zeros_like(self.distances)
        if geometry.is_embedding and self._are_large_norms_uninformative():
            self._penalty += LARGE_NORM_PENALTY * self._static_features["large_norm"]

    def select_best_row(self, weights: FeatureWeights, is_askable: Mask) -> int:
        """Return the askable row with the largest weighted sum of log features."""
        scores = np.where(
            is_askable,
            sum_weighted_features(weights, self._compute_feature) - self._penalty,
            -np.inf,
        )
        return int(self.rows[scores.argmax()])

    def penalise_neighbours(self, rows: Ints, strength: float) -> None:
        """Discourage queries near unlabelled `rows`: junk, or a batch's earlier queries.

        Distances are updated as if `rows` were labelled. Candidates nearer to `rows` than to a
        label get a penalty proportional to `strength`.
        """
        geometry, (points, standardised) = self.geometry, self._coordinates
        row_distances = compute_nearest_distances(
            self.model.ensemble.metric_(geometry.scale_rows(rows)), points
        )
        self._penalty += strength * np.log1p(
            np.minimum(self.distances / (row_distances + 1e-6), 100) ** 6
        )
        self.distances = np.minimum(self.distances, row_distances)
        self.standardised_distances = np.minimum(
            self.standardised_distances,
            compute_nearest_distances(geometry.standardise_rows(rows), standardised),
        )

    def _compute_feature(self, name: str) -> Any:
        geometry, neighbour_indices, graph = self.geometry, self.neighbour_indices, self.model.graph
        match name:
            case "distance":
                return np.log(self.distances + 0.1 * geometry.distance_floor)
            case "group_distance":
                return np.log(
                    self.distances[neighbour_indices].mean(axis=0) + geometry.distance_floor
                )
            case "isolated_outlier":
                return self._static_features["extreme_outlier"] * self._is_predicted_majority
            case "standardised_distance":
                shared_distances = np.minimum(
                    self.standardised_distances,
                    self.standardised_distances[neighbour_indices[:2][-1]],
                )
                return np.log(shared_distances + geometry.standardised_floor)
            case "uncertainty":
                return compute_log_uncertainty(self._top_classes.posteriors)
            case "label_mass" if graph:
                label_mass = graph.label_mass.sum(axis=1)
                return np.log(
                    np.hstack(
                        [
                            label_mass,
                            label_mass[neighbour_indices[:, len(label_mass) :]].mean(axis=0),
                        ]
                    )
                    + 0.003
                )
            case "label_mass":
                return 0
        return self._static_features[name]

    def _are_large_norms_uninformative(self) -> bool:
        """Return whether an embedding's large-norm rows were mostly labelled as the majority."""
        geometry, history = self.geometry, self.model.history
        prefix = history.take_first(MAX_INSPECTED_LABELS)
        large_norm_classes = prefix.classes[
            geometry.flag_large_norms(geometry.standardise_rows(prefix.rows)) > 0
        ]
        n_majority = np.sum(large_norm_classes == self.model.class_sizes.argmax())
        return bool(n_majority >= 3 + 2 * (len(large_norm_classes) - n_majority))

    @cached_property
    def _coordinates(self) -> tuple[Floats, Floats]:
        located = LocatedRows.concatenate_parts(self._parts)
        return self.model.ensemble.metric_(located.points), located.standardised


def compute_log_uncertainty(top_posterior: Floats) -> Floats:
    return np.asarray(np.log(1.003 - top_posterior))
