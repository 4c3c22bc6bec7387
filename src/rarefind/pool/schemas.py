"""The stored form of a classifier."""

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from rarefind.features.in_memory import InMemoryEncoding
from rarefind.features.schemas import iterate_schemas as iterate_feature_schemas
from rarefind.models.ensemble import ForestKernelEnsemble
from rarefind.models.forest import Forest
from rarefind.models.metric_learning import LinearMetric
from rarefind.pool.default.bounds import ColumnBounds
from rarefind.pool.default.calibration import Calibration
from rarefind.pool.default.classifier import DefaultClassifier, PropagationGraph, TrainingExamples
from rarefind.storage.objects import Schema

METADATA_KEYS = {
    "kind": "kind",  # The name of the kind of item.
    "source_options": "reading",  # The options with which the source was read.
    "export_state": "remembered",  # What the kind needs to compute its exported columns.
    "alarm_classes": "unusual",  # Whether each class raises an alarm.
    "model_labels": "model_labels",  # The model's name for each example that a model labelled.
}
"""Maps each stored key of a classifier's metadata to its key in memory."""


class ClassifierState(NamedTuple):
    """The root object of a saved classifier."""

    seed: int
    vectorizer: InMemoryEncoding
    estimator: DefaultClassifier
    class_names: list[Hashable]
    metadata: dict[str, Any]


def iterate_schemas() -> Iterator[Schema]:
    """Yield the schemas of a saved classifier, except those that a kind defines."""
    yield Schema(
        "classifier",
        ClassifierState,
        {
            "seed": "seed",
            "vectorizer": "vectorizer",
            "estimator": "estimator",
            "class_names": "class_names",
            "metadata": "metadata",
        },
        keys={"metadata": METADATA_KEYS},
    )
    yield Schema(
        "default_classifier",
        DefaultClassifier,
        {
            "scaler": "scaler",
            "ensemble": "ensemble",
            "label_propagation": "graph",
            "class_counts": "label_counts",
            "class_weights": "class_weights",
            "calibration": "calibration",
            "training_set": "examples",
            "unreadable_labels": "unreadable_labels",
        },
    )
    yield Schema(
        "ensemble",
        ForestKernelEnsemble,
        {
            "seed": "seed",
            "ridge": "ridge",
            "kernel_weight": "kernel_weight",
            "classes": "classes_",
            "forest": "forest_",
            "metric": "metric_",
            "class_weights": "class_weights_",
            "training_points": "labelled_points_",
            "length_scale": "length_scale_",
            "dual_coefficients": "dual_coef_",
        },
    )
    yield Schema(
        "forest",
        Forest,
        {
            "nodes": "nodes",
            "thresholds": "thresholds",
            "feature_importances": "importance",
            "class_count": "n_classes",
            "tree_count": "n_trees",
        },
    )
    yield Schema("metric", LinearMetric, {"feature_weights": "factors", "projection": "mixing"})
    yield Schema(
        "label_propagation",
        PropagationGraph,
        {"landmarks": "points", "label_mass": "label_mass", "weight": "weight"},
    )
    yield Schema(
        "calibration",
        Calibration,
        {
            "correctness_coefficients": "correct_coefficients",
            "known_class_coefficients": "known_coefficients",
            "scaler": "scaler",
            "feature_bounds": "bounds",
            "metric": "metric",
            "labelled_points": "labelled",
            "out_of_bounds_examples": "out_of_bounds_labelled",
            "reference_points": "references",
            "class_proportions": "class_shares",
            "typical_distance": "median_pool_distance",
            "distance_thresholds": "thresholds",
        },
    )
    yield Schema(
        "feature_bounds",
        ColumnBounds,
        {"lower": "low", "upper": "high", "closed_category_slices": "categories"},
    )
    yield Schema(
        "training_set",
        TrainingExamples,
        {"labelled_vectors": "labelled", "classes": "classes", "unlabelled_sample": "sample"},
    )
    yield from iterate_feature_schemas()
