"""Compiled query selection for the default method: a few microseconds per item.

Decisions do not depend on the batch size. Numba has an overhead per array argument, so small values
are packed into shared arrays with named indices.
"""

import numpy as np

from rarefind.features.scaling import compute_scaled_deviations
from rarefind.models.forest import LEAF_CLASS, SPLIT_COLUMN, SUBTREE_END
from rarefind.models.neighbours import compute_weighted_squared_distances
from rarefind.utils.arrays import Floats, Ints, jit_compile

CENTRE, UNIT, GAIN, METRIC_WEIGHT = range(4)
"""The row indices of `scaling`."""
N_SEEN, BALANCE, RATE, MAX_BALANCE, NOVELTY_FRACTION, LAST_DISTANCE = range(6)
"""The indices of `budget`. The balance is rate * items seen - queries made. The last distance is
from the latest query to its nearest reference point."""
CRITERIA = ("uncertainty", "novelty", "routine")

_BLOCK_SIZE = 16


@jit_compile
def scale_rows(rows: Floats, scaling: Floats, embedding: bool) -> Floats:
    """Scale as `features.scaling.Scaler` does, up to an offset. A missing value becomes 0."""
    scaled = compute_scaled_deviations(
        rows, scaling[CENTRE], scaling[UNIT], np.full(rows.shape[1], not embedding)
    )
    for row in scaled:
        for j in range(len(row)):
            row[j] *= scaling[GAIN, j]
        if embedding:
            row /= np.sqrt(np.sum(row * row) + np.float32(1e-30))
    return scaled


@jit_compile
def predict_row_votes(x: Floats, nodes: Ints, thresholds: Floats, class_weights: Floats) -> Floats:
    """Return the class-weighted, normalised votes of the trees for the scaled row `x`."""
    votes = np.zeros(len(class_weights) + 1, np.float32)
    root, total = 0, np.float32(1e-30)
    while root < len(nodes):
        node = np.uint64(root)
        while nodes[node, SPLIT_COLUMN] >= 0:
            left = node + np.uint64(1)
            goes_left = x[np.uint64(nodes[node, SPLIT_COLUMN])] <= thresholds[node]
            node = left if goes_left else np.uint64(nodes[left, SUBTREE_END])
        votes[nodes[node, LEAF_CLASS]] += class_weights[nodes[node, LEAF_CLASS]]
        total += class_weights[nodes[node, LEAF_CLASS]]
        root = nodes[root, SUBTREE_END]
    for c in range(len(votes)):
        votes[c] /= total
    return votes


@jit_compile
def compute_nearest_distance(
    x: Floats, column_weights: Floats, reference_points: Floats, n_references: int
) -> float:
    """Return the weighted distance from `x` to the nearest of the first `n_references` points.

    `reference_points` has shape (n_columns, capacity).
    """
    squares = compute_weighted_squared_distances(x, column_weights, reference_points, n_references)
    # Non-negative floats have the order of their bit patterns, and an integer minimum vectorises.
    bits = squares.view(np.int32)
    min_bits = bits[0]
    for i in range(n_references):
        min_bits = min(min_bits, bits[i])
    bits[0] = min_bits
    return float(np.sqrt(squares[0]))


@jit_compile
def compute_upper_tail_fraction(recent_scores: Floats, score: float) -> float:
    count, threshold = np.int32(0), np.float32(score)
    for i in range(len(recent_scores)):
        count = np.int32(count + (recent_scores[i] >= threshold))
    return count / max(len(recent_scores), 1)


@jit_compile
def decide_query(rank: float, budget: Floats) -> int:
    """Update `budget` for an item whose score is in the top fraction `rank` of recent scores.

    Returns 0 to skip the item, 1 to query it for its score, or 2 to query it because the balance
    has reached its upper limit.

    Each item adds the rate to the balance, and each query subtracts 1. The threshold on `rank` is
    the rate, raised by a positive balance and lowered by a negative one. The balance's magnitude is
    limited to 1 plus a tenth of the expected query count, and to `max_balance`. This enforces the
    rate on any stream and reserves some budget for a burst.
    """
    budget[N_SEEN] += 1
    budget[BALANCE] += budget[RATE]
    max_balance = min(1 + 0.1 * budget[RATE] * budget[N_SEEN], budget[MAX_BALANCE])
    if budget[BALANCE] - 1 < -max_balance:
        return 0
    meets_threshold = rank <= budget[RATE] * np.exp(3 * budget[BALANCE] / (max_balance + 2))
    if not meets_threshold and budget[BALANCE] < max_balance and budget[RATE] < 1:
        return 0
    budget[BALANCE] -= 1
    return 1 if meets_threshold else 2


@jit_compile
def find_first_query(
    rows: Floats,
    scaling: Floats,
    embedding: bool,
    nodes: Ints,
    thresholds: Floats,
    class_weights: Floats,
    reference_points: Floats,
    n_references: int,
    recent_scores: Floats,
    budget: Floats,
) -> int:
    """Return 3 * the first selected row's index + its index in `CRITERIA`, or -1 if there is none.

    The uncertainty score is the pool default's, (1 - p1)(1 - p1 + p2) D^0.4. Here p1 and p2 are the
    two largest class probabilities, and D is the distance to the nearest labelled or recently
    queried item.
    """
    scaled = scale_rows(rows[:_BLOCK_SIZE], scaling, embedding)
    for i in range(len(rows)):
        if i and not i % _BLOCK_SIZE:
            scaled = scale_rows(rows[i : i + _BLOCK_SIZE], scaling, embedding)
        x = scaled[i % _BLOCK_SIZE]
        p1 = p2 = np.float32(0)
        for probability in predict_row_votes(x, nodes, thresholds, class_weights):
            p1, p2 = max(p1, probability), max(p2, min(p1, probability))
        distance = compute_nearest_distance(
            x, scaling[METRIC_WEIGHT], reference_points, n_references
        )
        uncertainty = abs(1 - p1) * (1 - p1 + p2) * distance**0.4 if p2 > 0 else 0.0
        n_seen = int(budget[N_SEEN])
        uncertainty_rank = compute_upper_tail_fraction(recent_scores[0, :n_seen], uncertainty) / (
            1 - budget[NOVELTY_FRACTION]
        )
        novelty_rank = compute_upper_tail_fraction(recent_scores[1, :n_seen], distance) / (
            budget[NOVELTY_FRACTION] if len(class_weights) > 1 else 1
        )
        (
            recent_scores[0, n_seen % recent_scores.shape[1]],
            recent_scores[1, n_seen % recent_scores.shape[1]],
        ) = uncertainty, distance
        decision = decide_query(min(uncertainty_rank, novelty_rank), budget)
        if decision > 0:
            budget[LAST_DISTANCE] = distance
            return 3 * i + (2 if decision == 2 else 0 if uncertainty_rank < novelty_rank else 1)
    return -1
