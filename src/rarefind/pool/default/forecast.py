"""The probability of undiscovered classes. This module imports only the standard library."""

from collections.abc import Hashable, Mapping, Sequence
from math import exp, log

from rarefind.pool.default.settings import DEFAULT_SETTINGS, FeatureWeights

HORIZON_QUESTIONS = 25
MIN_FORECAST_QUESTIONS = 10
CONTINUE_THRESHOLD = 0.1
MIN_CLASS_SIZE = 5


def compute_history_features(
    labels: Sequence[Hashable], is_queried: Sequence[bool]
) -> dict[str, float] | None:
    """Return the logs of the query count and of recent discoveries; None before 10 queries.

    `labels` are in order, and `is_queried` marks those that answered the finder's own queries. A
    discovery is the first query that returns a class. If that class already had a label from
    another source, the discovery is weighted by the share of discoveries that were new.
    """
    n_queries, known_classes = 0, set()
    first_queries: dict[Hashable, tuple[int, bool]] = {}
    for label, was_queried in zip(labels, is_queried, strict=True):
        if was_queried:
            n_queries += 1
            first_queries.setdefault(label, (n_queries, label not in known_classes))
        known_classes.add(label)
    if n_queries < MIN_FORECAST_QUESTIONS:
        return None
    share_new = (1 + sum(is_new for _, is_new in first_queries.values())) / (1 + len(first_queries))
    recent_discoveries = sum(
        0.98 ** (n_queries - query_number) * (1 if is_new else share_new)
        for query_number, is_new in first_queries.values()
    )
    return {"constant": 1, "questions": log(n_queries), "recent": log(0.2 + recent_discoveries)}


def predict_new_class_probability(
    labels: Sequence[Hashable], is_queried: Sequence[bool]
) -> float | None:
    """Return P(a new class in the next 25 queries), or None before 10 queries.

    Queries are not a random sample, so Good-Turing does not apply. This is a logistic regression.

    >>> predict_new_class_probability("abcadbeafg", [True] * 10) > 0.7
    True
    >>> predict_new_class_probability("abc" * 50, [True] * 150) < 0.02
    True
    """
    features = compute_history_features(labels, is_queried)
    return (
        None
        if features is None
        else _evaluate_logistic(DEFAULT_SETTINGS.new_class_coefficients, features)
    )


def predict_undiscovered_probability(features: Mapping[str, float]) -> float:
    """Return P(a class of five rows or more has no label), from history and pool `features`."""
    return _evaluate_logistic(DEFAULT_SETTINGS.undiscovered_coefficients, features)


def _evaluate_logistic(weights: FeatureWeights, features: Mapping[str, float]) -> float:
    return 1 / (1 + exp(-sum(weight * features[name] for name, weight in weights.items())))
