"""The default method's hyperparameters. This module imports only the standard library.

`rarefind bench fit` fits them on the design tasks, and prints the result beside these values.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

FeatureWeights = Mapping[str, float]


def _weights(**weights: float) -> FeatureWeights:
    return field(default_factory=weights.copy)


@dataclass(frozen=True)
class Settings:
    """Hyperparameters of the default method. Each is described where it is defined."""

    # The classifier.
    indicator_shrinkage: float = 0.5
    """How far an indicator's scale moves from its standard deviation towards Bernoulli(0.5)'s."""
    asinh_scale: float = 3
    """Numbers are compressed beyond about this many median absolute deviations."""
    metric_steps: int = 7
    """The number of gradient steps in metric learning."""
    ridge: float = 0.06
    """The regularisation strength of the kernel ridge regression."""
    kernel_weight: float = 1.25
    """The kernel model's weight in the ensemble, where the forest's is 1."""
    graph_weight: float = 0.7
    """The weight of label propagation in the posterior, for an embedding."""
    class_prior_exponent: float = 0.33
    """The posterior is multiplied by class_size ** -exponent. The exponent decays with labels."""
    pseudo_label_margin: float = 4
    """A row is pseudo-labelled if one class's label is this many times nearer than any other's."""

    # Acquisition functions: each is a weighted sum of the log features of `QueryCandidates`.
    start: FeatureWeights = _weights(distance=1.0, standardised_distance=1.1, sampled_share=-0.7)
    """The acquisition function that is used while one class is known."""
    group: FeatureWeights = _weights(
        group_distance=1.2, spacing=-0.35, isolated_outlier=-2, sampled_share=-0.7, label_mass=-0.3
    )
    """The acquisition function that explores dense groups far from every label."""
    edge: FeatureWeights = _weights(
        standardised_distance=2.4, in_degree=-1.0, isolated_outlier=-6, sampled_share=-1.0
    )
    """The acquisition function that explores the boundary of the pool."""
    exploit: FeatureWeights = _weights(
        distance=1.5, spacing=-0.4, uncertainty=2.2, isolated_outlier=-3, sampled_share=-0.4
    )
    """The acquisition function that refines the boundaries between known classes."""
    edge_share: float = 0.7
    """In a table, the share of exploration queries that use `edge` and not `group`."""
    exploration_gain: float = 4
    """The odds of exploring are this times the recent discovery rate."""
    discovery_rate_floor: float = 0.015
    """Added to the recent discovery rate, so that exploration never stops."""
    detectors: frozenset[str] = frozenset(
        ["columns", "relations", "levels", "islands", "clumps", "groups"]
    )
    """Enabled values of `AnomalyGroup.detector`, and "groups" for out-of-distribution groups."""
    max_exhaustive_rows: int = 8192
    """Up to this many rows, every row is a candidate for every question."""

    # The confidence: logistic regression coefficients for the features of `Calibration`.
    correct_coefficients: FeatureWeights = _weights(
        constant=-0.29, posterior=1.17, share=0.47, labels=0.38, classes=0.16
    )
    """For P(the prediction is correct | the row's class is known)."""
    known_coefficients: FeatureWeights = _weights(
        constant=1.52, posterior=0.23, share=0.46, classes=0.58, from_pool=-2.42
    )
    """For P(the row's class is known)."""
    label_distance_rarity: float = 200
    """A row is out-of-distribution if only 1 pool row in this many is as far from the labels."""
    pool_distance_rarity: float = 100
    """A row is out-of-distribution if only 1 pool row in this many is as far from the pool."""

    # The stopping rule: logistic regression coefficients for features of the answers and the pool.
    new_class_coefficients: FeatureWeights = _weights(constant=-1.33, questions=-0.62, recent=2.29)
    """For P(the next 25 questions discover a class)."""
    undiscovered_coefficients: FeatureWeights = _weights(
        constant=0.81, questions=-0.85, recent=0.34, uncertainty=2.15, distance=0.84, rows=0.62
    )
    """For P(a class of five rows or more has no label)."""
    max_undiscovered_probability: float = 0.1
    """Stopping is suggested only when that probability is below this."""
    min_questions: int = 100
    """Stopping needs this many, since a classifier with few labels underestimates uncertainty."""

    # Active search.
    n_pseudo_negatives: float = 15
    """The number of random rows that are pseudo-labelled as outside the target class."""
    anomaly_weight: float = 0.06
    """The weight of the log anomaly scores, where that of log P(target class) is 1."""
    probability_floor: float = 0.03
    """Added to P(target class), so that the anomaly scores rank the improbable rows."""


DEFAULT_SETTINGS = Settings()
