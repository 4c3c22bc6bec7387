"""Label review and similarity search with the default learner."""

import numpy as np

from rarefind.models.neighbours import compute_distances, compute_nearest_distances
from rarefind.pool.default.auto import AutoLearner
from rarefind.pool.default.model import make_ensemble
from rarefind.pool.learner import BATCHING_THRESHOLD, History
from rarefind.utils.arrays import Floats, Mask
from rarefind.utils.parallel import map_chunks

N_FOLDS = 5
MAX_SCORED_ROWS = 1_000_000
"""Above this many rows, `find_similar_rows` scores only those nearest to the class's labels."""


def find_similar_rows(
    learner: AutoLearner, history: History, askable: Mask, target_class: int, n: int
) -> list[int]:
    """Return up to `n` askable rows most probably in `target_class`, without near-duplicates."""
    classifier, values = learner.classifier(history.truncate_to_batch()), learner.pool.values
    class_points = learner.geometry.scale_rows(history.rows[history.classes == target_class][-32:])
    typical_distance = (
        np.median(learner.get_model(history.truncate_to_batch()).landmark_scores.nearest_distance)
        + learner.geometry.distance_floor
    )
    rows = np.flatnonzero(askable)
    max_rows = 50_000 if len(history) <= BATCHING_THRESHOLD else 2_000
    if len(rows) > (MAX_SCORED_ROWS if len(history) <= BATCHING_THRESHOLD else max_rows):
        chunk_distances = map_chunks(
            lambda chunk: compute_nearest_distances(
                class_points, learner.geometry.scale_rows(chunk)
            ),
            len(values),
            4096,
        )
        rows = rows[np.argpartition(np.concatenate(chunk_distances)[rows], max_rows)[:max_rows]]

    def score_chunk(chunk: slice) -> Floats:
        posterior = classifier.compute_posterior(values[rows[chunk]])[target_class]
        relative_distance = (
            compute_nearest_distances(class_points, learner.geometry.scale_rows(rows[chunk]))
            / typical_distance
        )
        similarity: Floats = posterior / (
            1 + 0.1 * relative_distance
        )  # With one class, only distance ranks.
        return similarity

    scores = np.concatenate([[], *map_chunks(score_chunk, len(rows), 1024)])
    rows = rows[np.argsort(-scores, kind="stable")[: 200 * n]]
    points, selected_rows = learner.geometry.scale_rows(rows), list[int]()
    is_eligible = np.ones(len(rows), bool)
    while len(selected_rows) < n and is_eligible.any():
        best_index = int(is_eligible.argmax())
        selected_rows.append(int(rows[best_index]))
        is_eligible &= (
            compute_distances(points[[best_index]], points)[0] > learner.geometry.distance_floor
        )
    return selected_rows


def find_label_errors(learner: AutoLearner, history: History) -> list[tuple[int, int, float]]:
    """Return (row, predicted class, its posterior) for labels that cross-validation contradicts.

    The only label of a class cannot be cross-validated, and is never reported.
    """
    points, suspects = learner.geometry.scale_rows(history.rows), []
    fold = np.argsort(np.argsort(history.classes, kind="stable")) % N_FOLDS
    for is_held_out in (
        fold == f for f in range(min(N_FOLDS, len(history)) if len(history) > 1 else 0)
    ):
        ensemble = make_ensemble(learner.geometry).fit(
            points[~is_held_out], history.classes[~is_held_out]
        )
        proba = np.zeros((is_held_out.sum(), history.n_classes))
        proba[:, ensemble.classes_] = ensemble.predict_proba(points[is_held_out])
        for row, label, row_proba in zip(
            history.rows[is_held_out], history.classes[is_held_out], proba, strict=True
        ):
            if label in ensemble.classes_ and row_proba.max() > max(0.5, 3 * row_proba[label]):
                suspects.append((int(row), int(row_proba.argmax()), float(row_proba.max())))
    return sorted(suspects, key=lambda suspect: -suspect[2])


def find_nearest_labelled(learner: AutoLearner, history: History, row: int, n: int) -> list[int]:
    """Return the `n` labelled rows nearest to `row` in the learned metric."""
    other_rows = history.rows[history.rows != row]
    if not len(other_rows):
        return []
    points = learner.get_model(history.truncate_to_batch()).ensemble.metric_(
        learner.geometry.scale_rows(np.append(row, other_rows))
    )
    label_distances = compute_distances(points[:1], points[1:])[0]
    return [
        int(other_row) for other_row in other_rows[np.argsort(label_distances, kind="stable")[:n]]
    ]
