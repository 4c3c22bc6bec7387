"""Fully grown extremely randomised trees (Geurts, Ernst and Wehenkel 2006), compiled.

With a few hundred labels, the call overhead of a general library would dominate the run time.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rarefind.models.tiles import allocate_aligned, allocate_tile, load_tile, to_row_major
from rarefind.utils.arrays import Floats, Ints, jit_compile
from rarefind.utils.parallel import map_chunks

SPLIT_COLUMN, SUBTREE_END, LEFT_DEPTH, LEAF_CLASS = range(4)
TILE_SIZE = 1024


class Forest(NamedTuple):
    """The nodes of all trees, in pre-order.

    `nodes` has shape (n_nodes, 4). Its columns are the split column (-1 in a leaf), the index of
    the first node after the subtree, the number of left branches from the root, and a leaf's class.
    """

    nodes: Ints
    thresholds: Floats
    importance: Floats
    n_classes: int
    n_trees: int

    def predict_votes(self, values: Floats) -> Floats:
        """Return the fraction of trees that vote for each class, shape (n_classes, n_items)."""
        votes = np.empty((self.n_classes, len(values)), np.float32)
        tile_size = min(TILE_SIZE, len(values) // 64 * 64 + 64)
        # Each uint64 packs eight uint8 counts. A count is below 256, so addition never carries.
        masks = allocate_aligned(self.nodes[:, LEFT_DEPTH].max() + 2, tile_size // 8, np.uint64)
        counts, goes_left = (
            allocate_aligned(self.n_classes, tile_size, np.uint8),
            allocate_aligned(1, tile_size, np.uint8)[0],
        )
        uint64_views = masks, counts.view(np.uint64), goes_left.view(np.uint64)
        tile, values = allocate_tile(values, tile_size), to_row_major(values)
        for start in range(0, len(values), tile_size):
            n_loaded, counts[:] = load_tile(values, start, tile), 0
            _count_votes(self.nodes, self.thresholds, tile, goes_left, *uint64_views)
            np.divide(
                counts[:, :n_loaded], np.float32(self.n_trees), votes[:, start : start + n_loaded]
            )
        return votes

    def concat_trees(self, other: Forest) -> Forest:
        """Return a forest with the trees of `self` and `other`, and `self.importance`."""
        nodes = np.concatenate([self.nodes, other.nodes])
        nodes[len(self.nodes) :, SUBTREE_END] += len(self.nodes)
        thresholds = np.concatenate([self.thresholds, other.thresholds])
        return Forest(
            nodes, thresholds, self.importance, self.n_classes, self.n_trees + other.n_trees
        )

    def is_valid(self, n_columns: int, n_classes: int) -> bool:
        """Return whether all node, column and class indices in `nodes` are in range."""
        column, end, depth, leaf_class = self.nodes.T
        return bool(
            self.n_classes == n_classes
            and self.thresholds.shape == column.shape
            and (column < n_columns).all()
            and ((np.arange(len(end)) < end) & (end <= len(end))).all()
            and ((depth >= 0) & (depth < len(depth))).all()
            and ((column >= 0) | ((leaf_class >= 0) & (leaf_class < n_classes))).all()
        )


def fit_forest(
    values: Floats, classes: Ints, class_weights: Floats, rng: Generator, n_trees: int = 100
) -> Forest:
    """Fit `n_trees` trees, at most 255. Each split is the best of sqrt(n_columns) random splits.

    Splits are compared by Gini impurity. `class_weights` holds the sample weight for each class.
    The result's `importance` is each column's fraction of the total impurity decrease.
    """
    columns, seeds = to_row_major(values.T), rng.integers(1, 2**63, n_trees).astype(np.uint64)
    class_order = np.argsort(classes, kind="stable").astype(np.uint32)
    training_data = columns, classes.astype(np.int32), class_order, class_weights.astype(np.float64)
    max_features = max(1, int(np.sqrt(len(columns))))
    results = map_chunks(
        lambda trees: _fit_tree_batch(*training_data, seeds[trees], max_features), n_trees, 25
    )
    nodes = np.concatenate([result[0] for result in results])
    thresholds = np.concatenate([result[1] for result in results])
    _set_subtree_ends(nodes)
    impurity_decrease = np.sum([result[2] for result in results], axis=0)
    total = impurity_decrease.sum()
    importance = impurity_decrease / total if total > 0 else np.full(len(columns), 1 / len(columns))
    return Forest(nodes, thresholds, importance, int(classes.max()) + 1, n_trees)


def _fit_tree_batch(
    columns: Floats,
    classes: Ints,
    class_order: Ints,
    class_weights: Floats,
    seeds: Ints,
    max_features: int,
) -> tuple[Ints, Floats, Floats]:
    """Fit one tree per seed. Buffers are allocated here, as Numba compiles allocations slowly."""
    n_columns, n = columns.shape
    nodes, impurity_decrease = np.empty((2 * n * len(seeds), 4), np.int32), np.zeros(n_columns)
    thresholds, (items, right_items) = np.empty(len(nodes), np.float32), np.empty((2, n), np.uint32)
    stack = np.empty((n + 1, 3), np.int64)  # start, stop, number of constant columns
    # A node's items stay sorted by class, so each class is one run of equal weight.
    runs, column_values = (np.empty(n, np.int64), np.empty(n)), np.empty(n, np.float32)
    buffers = items, right_items, np.arange(n_columns), stack, *runs, column_values
    n_nodes = _build_trees(
        columns,
        classes,
        class_order,
        class_weights,
        seeds,
        max_features,
        nodes,
        thresholds,
        impurity_decrease,
        *buffers,
    )
    return nodes[:n_nodes], thresholds[:n_nodes], impurity_decrease


@jit_compile
def _draw_uniform(x: np.uint64) -> tuple[np.uint64, float]:
    """Return the next xorshift state (Marsaglia 2003) and a value in [0, 1). Faster than NumPy."""
    x ^= x << np.uint64(13)
    x ^= x >> np.uint64(7)
    x ^= x << np.uint64(17)
    return x, float(np.int64(x >> np.uint64(11))) / 2.0**53


@jit_compile
def _build_trees(
    columns: Floats,
    classes: Ints,
    class_order: Ints,
    class_weights: Floats,
    seeds: Ints,
    max_features: int,
    nodes: Ints,
    thresholds: Floats,
    impurity_decrease: Floats,
    items: Ints,
    right_items: Ints,
    column_order: Ints,
    stack: Ints,
    run_end: Ints,
    run_weight: Floats,
    column_values: Floats,
) -> int:
    """Fill the first rows of `nodes` and `thresholds`, and return the number of nodes."""
    n_columns, n_items = columns.shape
    n_nodes = 0
    for tree in range(len(seeds)):
        state = seeds[tree]
        for i in range(n_items):
            items[i] = class_order[i]
        stack[0, 0], stack[0, 1], stack[0, 2] = 0, n_items, 0
        depth = 0
        while depth >= 0:
            low, high, n_constant = stack[depth, 0], stack[depth, 1], stack[depth, 2]
            size, n_runs = high - low, 0
            for i in range(low, high):
                if i == high - 1 or classes[items[i]] != classes[items[i + 1]]:
                    run_end[n_runs], run_weight[n_runs] = (
                        i + 1 - low,
                        class_weights[classes[items[i]]],
                    )
                    n_runs += 1
            total_mass, purity, max_mass, leaf_class, run_start = 0.0, 0.0, 0.0, 0, 0
            for run in range(n_runs):
                mass = (run_end[run] - run_start) * run_weight[run]
                total_mass, purity, run_start = (
                    total_mass + mass,
                    purity + mass * mass,
                    run_end[run],
                )
                if mass > max_mass:
                    max_mass, leaf_class = mass, classes[items[low + run_start - 1]]

            best_score, best_column, best_threshold, n_tried = -1.0, -1, np.float32(0), 0
            while n_runs > 1 and n_tried < max_features and n_constant + n_tried < n_columns:
                next_index = n_constant + n_tried
                state, draw = _draw_uniform(state)
                drawn_index = next_index + int(draw * (n_columns - next_index))
                column = column_order[drawn_index]
                column_order[drawn_index], column_order[next_index] = (
                    column_order[next_index],
                    column,
                )
                min_value = max_value = columns[column, items[low]]
                for i in range(size):
                    value = column_values[i] = columns[column, items[np.uint64(low + i)]]
                    min_value = value if value < min_value else min_value
                    max_value = value if value > max_value else max_value
                if min_value == max_value:
                    column_order[next_index], column_order[n_constant] = (
                        column_order[n_constant],
                        column,
                    )
                    n_constant += 1
                    continue
                n_tried += 1
                state, draw = _draw_uniform(state)
                threshold = np.float32(min_value + draw * (np.float64(max_value) - min_value))
                threshold = threshold if threshold < max_value else min_value
                left_mass, right_mass, left_purity, right_purity, run_start = 0.0, 0.0, 0.0, 0.0, 0
                for run in range(n_runs):
                    n_left = 0
                    for i in range(run_start, run_end[run]):
                        n_left += column_values[np.uint64(i)] <= threshold
                    a, b = (
                        n_left * run_weight[run],
                        (run_end[run] - run_start - n_left) * run_weight[run],
                    )
                    left_mass, left_purity = left_mass + a, left_purity + a * a
                    right_mass, right_purity = right_mass + b, right_purity + b * b
                    run_start = run_end[run]
                score = left_purity / left_mass + right_purity / right_mass
                if score > best_score:
                    best_score, best_column, best_threshold = score, column, threshold
                if score > total_mass * (1 - 1e-12):  # Both children are pure, which is optimal.
                    break

            nodes[n_nodes, SPLIT_COLUMN], nodes[n_nodes, LEFT_DEPTH] = best_column, depth
            nodes[n_nodes, LEAF_CLASS], thresholds[n_nodes] = leaf_class, best_threshold
            n_nodes += 1
            if best_column < 0:
                depth -= 1
                continue
            impurity_decrease[best_column] += max(best_score - purity / total_mass, 0.0)
            middle, n_right = low, 0
            for i in range(low, high):
                item = items[np.uint64(i)]
                goes_left = columns[best_column, item] <= best_threshold
                items[np.uint64(middle)] = right_items[np.uint64(n_right)] = item
                middle, n_right = middle + goes_left, n_right + 1 - goes_left
            for i in range(n_right):
                items[middle + i] = right_items[i]
            stack[depth, 0], stack[depth, 2] = middle, n_constant
            depth += 1
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = low, middle, n_constant

    return n_nodes


@jit_compile
def _set_subtree_ends(nodes: Ints) -> None:
    for node in range(len(nodes) - 1, -1, -1):
        is_leaf = nodes[node, SPLIT_COLUMN] < 0
        nodes[node, SUBTREE_END] = (
            node + 1 if is_leaf else nodes[nodes[node + 1, SUBTREE_END], SUBTREE_END]
        )


@jit_compile
def _count_votes(
    nodes: Ints,
    thresholds: Floats,
    tile: Floats,
    goes_left: Ints,
    masks: Ints,
    counts: Ints,
    goes_left_words: Ints,
) -> None:
    """Add votes to `counts`, traversing `nodes` with a byte mask of the items at each node."""
    node = tree_end = 0
    n_words = len(goes_left_words)
    while node < len(nodes):
        if node == tree_end:
            for i in range(n_words):
                masks[0, i] = 0x0101010101010101
            tree_end = nodes[node, SUBTREE_END]
        column, depth = nodes[node, SPLIT_COLUMN], np.uint64(nodes[node, LEFT_DEPTH])
        if column < 0:
            leaf_class = np.uint64(nodes[node, LEAF_CLASS])
            for i in range(n_words):
                counts[leaf_class, i] += masks[depth, i]
            node += 1
            continue
        is_reached = np.uint64(
            nodes[node, SUBTREE_END] - node < 8
        )  # Skip the check in a small subtree.
        for i in range(0 if is_reached else n_words):
            is_reached |= masks[depth, i]
        if not is_reached:
            node = nodes[node, SUBTREE_END]
            continue
        threshold, left_depth = thresholds[node], depth + np.uint64(1)
        for i in range(len(goes_left)):
            goes_left[i] = tile[np.uint64(column), i] <= threshold
        for i in range(n_words):
            masks[left_depth, i] = masks[depth, i] & goes_left_words[i]
        for i in range(n_words):
            masks[depth, i] &= ~goes_left_words[i]
        node += 1
