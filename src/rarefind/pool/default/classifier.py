"""The default method's classifier, which is independent of the pool that it was fitted on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rarefind.features.scaling import Scaler
from rarefind.models import label_propagation
from rarefind.models.ensemble import EnsembleScores, ForestKernelEnsemble
from rarefind.models.neighbours import Neighbours, find_nearest_centres
from rarefind.pool.default.calibration import Calibration, adjust_to_confidence
from rarefind.utils.arrays import Floats, Ints, Mask, jit_compile
from rarefind.utils.parallel import map_chunks

CHUNK_ROWS = 2048
N_NEIGHBOURS = 10
"""The number of neighbours of each landmark in the graph."""


class TrainingExamples(NamedTuple):
    """The data needed to refit: the labelled vectors, their classes, and a small random sample."""

    labelled: Floats
    classes: Ints
    sample: Floats


class TopClasses(NamedTuple):
    """Each item's most probable class index and its posterior."""

    indices: Ints
    posteriors: Floats


class PropagationGraph(NamedTuple):
    """The landmarks and their propagated `label_mass`, shape (n_landmarks, n_classes)."""

    points: Floats
    label_mass: Floats
    weight: float

    def interpolate_at_points(self, points: Floats) -> Floats:
        return self.interpolate_from_neighbours(
            find_nearest_centres(self.points, points, min(N_NEIGHBOURS, len(self.points)))
        )

    def interpolate_from_neighbours(self, neighbours: Neighbours) -> Floats:
        label_mass: Floats = np.einsum(
            "nk,nkc->nc",
            label_propagation.compute_neighbour_weights(neighbours),
            self.label_mass[neighbours.rows],
        )
        return label_mass

    def add_to_posterior(
        self, scores: EnsembleScores, label_mass: Floats, counts: Floats
    ) -> EnsembleScores:
        shares = (label_mass * counts**-0.8).T
        posterior = scores.posterior + self.weight * shares / (shares.sum(axis=0) + 1e-20)
        return scores._replace(posterior=posterior / posterior.sum(axis=0))


@dataclass(frozen=True)
class DefaultClassifier:
    """Maps unscaled vectors to class indices. It keeps no reference to the pool.

    `unreadable_labels` pairs the signature of each unreadable cell in a labelled row with that
    row's class.
    """

    scaler: Scaler
    ensemble: ForestKernelEnsemble
    graph: PropagationGraph | None
    label_counts: Floats
    class_weights: Floats
    calibration: Calibration
    examples: TrainingExamples
    unreadable_labels: tuple[tuple[int, int], ...] = ()

    def validate_shapes(self, n_features: int, n_classes: int) -> None:
        """Raise `ValueError` if an array has the wrong shape. Compiled loops check no bounds."""
        ensemble, calibration, graph = self.ensemble, self.calibration, self.graph
        scalers, metrics = (self.scaler, calibration.scaler), (ensemble.metric_, calibration.metric)
        vectors = [array for scaler in scalers for array in (scaler.median_, scaler.scale_)]
        matrices = [
            ensemble.labelled_points_,
            calibration.labelled,
            calibration.references,
            self.examples.labelled,
        ]
        matrices += [self.examples.sample, *([graph.points] if graph else [])]
        square_matrices = [metric.mixing for metric in metrics if metric.mixing is not None]
        if not (
            {array.shape for array in [*vectors, *(m.factors for m in metrics)]} == {(n_features,)}
            and {array.shape[1:] for array in matrices} == {(n_features,)}
            and {array.shape for array in square_matrices} <= {(n_features, n_features)}
            and ensemble.forest_.is_valid(n_features, n_classes)
        ):
            raise ValueError("The parts of the classifier do not fit together.")

    def compute_posterior(self, values: Floats) -> Floats:
        """Return one chunk's posterior times `class_weights`, normalised; (n_classes, n_rows)."""
        return self._score_points(self.scaler.transform(values), with_distances=False).posterior

    def predict(self, values: Floats) -> Ints:
        def predict_chunk(rows: slice) -> Ints:
            return find_top_classes(self.compute_posterior(values[rows])).indices

        return np.concatenate(map_chunks(predict_chunk, len(values), CHUNK_ROWS))

    def predict_proba(self, values: Floats) -> Floats:
        def predict_chunk(rows: slice) -> Floats:
            posterior, (_, confidence, _) = self._classify_chunk(values[rows])
            return adjust_to_confidence(posterior, confidence).T

        return np.concatenate(map_chunks(predict_chunk, len(values), CHUNK_ROWS))

    def classify_vectors(self, values: Floats) -> tuple[Ints, Floats, Mask]:
        """Return each row's class index, confidence and out-of-distribution flag."""
        empty = np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0, bool)
        parts = map_chunks(
            lambda rows: self._classify_chunk(values[rows])[1], len(values), CHUNK_ROWS
        )
        class_indices, confidence, unfamiliar = map(np.concatenate, zip(empty, *parts, strict=True))
        return class_indices, confidence, unfamiliar

    def compute_confidence_features(self, values: Floats) -> dict[str, Floats | float]:
        """Return the inputs of the confidence regressions, by name."""
        posterior, nearest_distances = self._score_points(points := self.scaler.transform(values))
        top_classes, ood_distances = (
            find_top_classes(posterior),
            self.calibration.compute_distances(values, points, nearest_distances),
        )
        return self.calibration.compute_features(
            ood_distances, top_classes.indices, top_classes.posteriors
        )

    def _score_points(self, points: Floats, with_distances: bool = True) -> EnsembleScores:
        scores = self.ensemble.score_chunk(points, use_float64=True, exact_distances=with_distances)
        if self.graph:
            scores = self.graph.add_to_posterior(
                scores, self.graph.interpolate_at_points(points), self.label_counts
            )
        weighted = scores.posterior * self.class_weights[:, None]
        return scores._replace(posterior=weighted / weighted.sum(axis=0))

    def _classify_chunk(self, values: Floats) -> tuple[Floats, tuple[Ints, Floats, Mask]]:
        posterior, nearest_distances = self._score_points(points := self.scaler.transform(values))
        top_classes, ood_distances = (
            find_top_classes(posterior),
            self.calibration.compute_distances(values, points, nearest_distances),
        )
        return posterior, (
            top_classes.indices,
            *self.calibration.compute_confidence(
                values, ood_distances, top_classes.indices, top_classes.posteriors
            ),
        )


def find_top_classes(posterior: Floats) -> TopClasses:
    return TopClasses(*_compute_argmax(np.ascontiguousarray(posterior, np.float32)))


@jit_compile
def _compute_argmax(posterior: Floats) -> tuple[Ints, Floats]:
    top_class, top_posterior = np.zeros(posterior.shape[1], np.int32), posterior[0].copy()
    for c in range(1, len(posterior)):
        for i in range(len(top_class)):
            is_higher = posterior[c, i] > top_posterior[i]
            top_class[i], top_posterior[i] = (
                c if is_higher else top_class[i],
                posterior[c, i] if is_higher else top_posterior[i],
            )
    return top_class, top_posterior
