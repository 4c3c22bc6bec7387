"""The default method's model of a pool, given the labels so far."""

from functools import cached_property
from math import exp

import numpy as np

from rarefind.features.vectors import get_column_indices
from rarefind.models.ensemble import EnsembleScores, ForestKernelEnsemble
from rarefind.models.neighbours import Neighbours, compute_distances, find_nearest_centres
from rarefind.models.pseudo_labels import (
    FEW_LABELS_THRESHOLD,
    PSEUDO_LABEL_SAMPLE_SIZE,
    TARGET_CLASS_SIZE,
    assign_pseudo_labels,
)
from rarefind.pool.default.classifier import (
    DefaultClassifier,
    PropagationGraph,
    TrainingExamples,
    find_top_classes,
)
from rarefind.pool.default.geometry import LocatedRows, PoolGeometry
from rarefind.pool.default.thresholds import N_RANDOM_REFERENCES, fit_calibration
from rarefind.pool.learner import History
from rarefind.utils.arrays import Floats, Ints

N_QUERY_TREES = 50
"""More trees select no better queries. The rest are fitted only when the classifier is needed."""


class PoolModel:
    """The fitted ensemble and its predictions on the landmarks."""

    def __init__(self, geometry: PoolGeometry, history: History) -> None:
        self.geometry, self.history = geometry, history
        self.label_counts = np.bincount(history.classes).astype(np.float32)
        labelled = geometry.scale_rows(history.rows)
        self.ensemble = make_ensemble(geometry).fit(
            labelled, history.classes, geometry.learn_metric(history), N_QUERY_TREES
        )
        self.graph = self._propagate_labels(labelled) if geometry.is_embedding else None
        landmark_scores = self.ensemble.score_items(geometry.landmarks.points)
        self.landmark_scores = (
            self.graph.add_to_posterior(landmark_scores, self.graph.label_mass, self.label_counts)
            if self.graph
            else landmark_scores
        )
        self.top_classes = find_top_classes(self.landmark_scores.posterior)
        predicted_sizes = np.bincount(
            self.top_classes.indices, geometry.weights, len(self.label_counts)
        )
        self.class_sizes = (predicted_sizes + self.label_counts).astype(np.float32)
        """The estimated number of pool rows in each class."""

    def score_rows(self, located: LocatedRows) -> EnsembleScores:
        scores = self.ensemble.score_chunk(located.points)
        if self.graph is None:
            return scores
        neighbours = Neighbours(located.neighbour_indices, located.neighbour_distances)
        return self.graph.add_to_posterior(
            scores, self.graph.interpolate_from_neighbours(neighbours), self.label_counts
        )

    def _propagate_labels(self, labelled: Floats) -> PropagationGraph:
        landmarks, history = self.geometry.landmarks, self.history
        nodes = (
            history.rows
            if self.geometry.covers_all_rows
            else find_nearest_centres(landmarks.points, labelled, 1).rows[:, 0]
        )
        nodes_by_class = (
            tuple(nodes[history.classes == c].tolist()) for c in range(len(self.label_counts))
        )
        label_mass = np.column_stack(list(map(self.geometry.label_propagator, nodes_by_class)))
        return PropagationGraph(landmarks.points, label_mass, self.geometry.settings.graph_weight)

    def _assign_pseudo_labels(self, sample: Ints) -> tuple[Ints, Ints]:
        """Return the landmarks in `sample` that are much nearer to one class, and their classes."""
        geometry, history, landmarks = self.geometry, self.history, self.geometry.landmarks
        numeric_columns, gain = (
            get_column_indices(geometry.pool.blocks, "number"),
            geometry.standard_scaler.inverse_std_,
        )
        # A distant class or a corrupt value inflates a column's deviation, so rescale robustly.
        has_few_labels = len(history) <= FEW_LABELS_THRESHOLD
        inflated_columns = numeric_columns[
            (gain[numeric_columns] > 0)
            & (gain[numeric_columns] < (0.67 if has_few_labels else 0.01))
        ]
        robust_scale = np.ones_like(gain)
        robust_scale[inflated_columns] = 0.67 / np.maximum(gain[inflated_columns], 1e-12)
        labelled, unlabelled = (
            geometry.standardise_rows(history.rows) * robust_scale,
            landmarks.standardised[sample] * robust_scale,
        )
        rows, classes = assign_pseudo_labels(
            labelled, history.classes, unlabelled, geometry.settings.pseudo_label_margin
        )
        nearest_label = compute_distances(
            geometry.scale_rows(history.rows), landmarks.points[sample]
        ).argmin(axis=0)
        is_consistent = has_few_labels | (classes == history.classes[nearest_label[rows]])
        return sample[rows[is_consistent]], classes[is_consistent]

    @cached_property
    def classifier(self) -> DefaultClassifier:
        geometry, history, sizes = self.geometry, self.history, self.class_sizes
        settings, landmarks, predicted = (
            geometry.settings,
            geometry.landmarks,
            self.top_classes.indices,
        )
        uniform_indices = np.random.default_rng(geometry.seed).permutation(geometry.uniform_indices)
        rows, classes = self._assign_pseudo_labels(uniform_indices[:PSEUDO_LABEL_SAMPLE_SIZE])
        points = np.concatenate([geometry.scale_rows(history.rows), landmarks.points[rows]])
        if len(rows):
            ensemble = make_ensemble(geometry).fit(
                points, np.r_[history.classes, classes], geometry.learn_metric(history)
            )
        else:
            ensemble = self.ensemble.complete_forest(points, history.classes)
        calibration = fit_calibration(geometry, history.rows, ensemble, predicted, sizes)
        # Many pseudo-labels mean well-separated classes, where rare ones need no extra weight.
        overlap = max(1 - (len(rows) / TARGET_CLASS_SIZE) ** 4, 0)
        class_weights = sizes ** -(
            settings.class_prior_exponent * overlap * exp(-len(history) / 150)
        )
        values = geometry.pool.values
        examples = TrainingExamples(
            values[history.rows],
            history.classes,
            values[landmarks.rows[uniform_indices[:N_RANDOM_REFERENCES]]],
        )
        cells = geometry.pool.unreadable.take_rows(history.rows)
        pairs = zip(cells.signatures.tolist(), history.classes[cells.rows].tolist(), strict=True)
        return DefaultClassifier(
            geometry.scaler,
            ensemble,
            self.graph,
            self.label_counts,
            class_weights,
            calibration,
            examples,
            tuple(sorted(set(pairs))),
        )


def make_ensemble(geometry: PoolGeometry) -> ForestKernelEnsemble:
    settings = geometry.settings
    return ForestKernelEnsemble(geometry.seed, settings.ridge, settings.kernel_weight)
