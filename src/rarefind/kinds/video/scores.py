"""Anomaly scores of video clips, for the export and the timeline."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import polars as pl
from scipy.ndimage import convolve1d
from scipy.special import expit, logit

from rarefind.features.motion.scene import OBJECT_ANOMALY_COLUMNS, RELATIVE_SPEED_COLUMNS
from rarefind.features.scaling import Scaler
from rarefind.features.vectors import Vectors
from rarefind.kinds.kind import ExportInputs
from rarefind.pool.classifier import Classifier
from rarefind.utils.arrays import Floats


def smooth_scores(scores: Floats, lengths: Iterable[int]) -> Floats:
    """Convolve `scores` with [0.25, 0.5, 0.25] within each file. `lengths` are clip counts.

    >>> smooth_scores(np.array([0.0, 1, 0, 1]), [3, 1]).tolist()
    [0.25, 0.5, 0.25, 1.0]
    """
    scores_by_file = np.split(scores, np.cumsum(list(lengths))[:-1])
    return np.concatenate(
        [
            convolve1d(file_scores, [0.25, 0.5, 0.25], mode="nearest")
            for file_scores in scores_by_file
        ]
    )


def fit_scoring(
    pool: Vectors, labels: Mapping[int, Any], normal_class: str | None
) -> dict[str, Any]:
    """Fit a logistic regression of anomalous against `normal_class`, which needs few labels."""
    from sklearn.linear_model import LogisticRegression

    scaler, is_anomalous = (
        Scaler().fit(pool.values),
        [name != normal_class for name in labels.values()],
    )
    coefficients = None
    if any(is_anomalous) and not all(is_anomalous):
        features = _build_linear_features(scaler, pool.values[list(labels)])
        regression = LogisticRegression(alpha=0.1, class_weight="balanced").fit(
            features, is_anomalous
        )
        coefficients = np.r_[regression.coef_[0], regression.intercept_].tolist()
    return {"scaler": scaler, "line": coefficients, "usual": normal_class}


def _build_linear_features(scaler: Scaler, values: Floats) -> Floats:
    """Return each clip's mean speed, object anomaly score and down-weighted motion features."""
    scaled, anomaly_scores = (
        scaler.transform(values),
        np.log1p(np.linalg.norm(values[:, OBJECT_ANOMALY_COLUMNS], axis=1)),
    )
    return np.column_stack(
        [
            scaled[:, RELATIVE_SPEED_COLUMNS].mean(axis=1),
            anomaly_scores,
            0.15 * scaled[:, : OBJECT_ANOMALY_COLUMNS.start],
        ]
    )


def compute_clip_scores(
    classifier: Classifier | None, scoring: dict[str, Any], clips: Vectors, lengths: Iterable[int]
) -> Floats:
    """Return each clip's probability of not being normal. `lengths` are clip counts per file.

    Queries concentrate on uncertain classes, so the normal class may have few labels. The
    classifier's log-odds are therefore averaged with those of the logistic regression. Without
    both normal and anomalous labels, the score is derived from the mean positive scaled feature.
    """
    scaled = scoring["scaler"].transform(clips.values)
    if classifier is None or scoring["line"] is None:
        excess = scaled.clip(0).mean(axis=1)
        return smooth_scores(excess / (1 + excess), lengths)
    *weights, intercept = scoring["line"]
    linear_logits = _build_linear_features(scoring["scaler"], clips.values) @ weights + intercept
    probabilities = classifier.predict_proba(clips)[:, classifier.classes_ != scoring["usual"]].sum(
        axis=1
    )
    return smooth_scores(
        expit((logit(probabilities.clip(0.02, 0.98)) + linear_logits) / 2), lengths
    )


def classify_clips(export: ExportInputs) -> pl.DataFrame:
    """Return each clip's `class` and `score`. A labelled clip gets its label, and 0 or 1."""
    source, vectors, classifier, scoring, labels = export
    if scoring is None:  # A stream has no pool to score against.
        return pl.DataFrame()
    (clips,), starts = vectors(), source.column("start").to_numpy()
    scores = compute_clip_scores(
        classifier, scoring, clips, np.diff([*np.flatnonzero(starts == 0), len(starts)])
    )
    classes = classifier.predict(clips) if classifier else np.full(len(clips), None, object)
    for row, name in labels.items():
        classes[row], scores[row] = name, name != scoring["usual"]
    columns = {"class": classes.tolist(), "score": scores.astype(float).clip(0, 1).round(4)}
    return pl.DataFrame(columns, {"class": pl.String, "score": pl.Float64})
