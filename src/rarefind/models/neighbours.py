"""Euclidean distances, and nearest-neighbour search in O(n log n)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rarefind.models.tiles import allocate_aligned, allocate_tile, load_tile, to_row_major
from rarefind.utils.arrays import Floats, Ints, jit_compile

TILE_SIZE = 256
LEAF_SIZE = 512


class Neighbours(NamedTuple):
    """Row indices and distances of each item's neighbours, nearest first, shape (n_items, k)."""

    rows: Ints
    distances: Floats


def compute_distances(centres: Floats, values: Floats) -> Floats:
    """Return Euclidean distances, shape (n_centres, n_items). Duplicates have exactly 0."""
    # SciPy's cdist took 52 ms against 8 ms, for 150 centres and 8,192 rows of 40 columns.
    if len(values) == 1 < len(centres):  # The inner loop vectorises over the second argument.
        return compute_distances(values, centres).T
    pairwise, totals = (
        np.empty((len(centres), len(values)), np.float32),
        allocate_aligned(2, TILE_SIZE, np.float32),
    )
    _fill_distances(
        to_row_major(centres),
        to_row_major(values),
        allocate_tile(values, TILE_SIZE),
        totals,
        pairwise,
    )
    return pairwise


def compute_nearest_distances(centres: Floats, values: Floats) -> Floats:
    """Return each item's distance to its nearest centre, computed in cache-sized chunks."""
    min_distances, chunk_size = (
        np.full(len(values), np.inf, np.float32),
        max(2**18 // (len(values) + 1), 64),
    )
    for start in range(0, len(centres), chunk_size):
        np.minimum(
            min_distances,
            compute_distances(centres[start : start + chunk_size], values).min(axis=0),
            out=min_distances,
        )
    return min_distances


@jit_compile
def compute_squared_distances(point: Floats, columns: Floats) -> Floats:
    """Return squared distances from `point` to `columns`, which has shape (n_columns, n_points)."""
    return compute_weighted_squared_distances(
        point, np.ones(len(point), np.float32), columns, columns.shape[1]
    )


@jit_compile
def compute_weighted_squared_distances(
    point: Floats, weights: Floats, columns: Floats, n_points: int
) -> Floats:
    """Return squared distances to the first `n_points` points, with one weight per coordinate."""
    totals = np.zeros(n_points, np.float32)
    for k in range(len(point)):
        centre, weight, column = point[k], weights[k], columns[k]
        for i in range(n_points if weight > 0 else 0):
            totals[i] += weight * (column[i] - centre) * (column[i] - centre)
    return totals


def find_nearest_centres(centres: Floats, values: Floats, k: int) -> Neighbours:
    """Return each item's exact `k` nearest centres. Requires `len(centres) >= k`."""
    # scikit-learn took 24 ms against 19 ms, for 150 centres and 8,192 rows, and is slow to import.
    result = _allocate_neighbours(len(values), k)
    items, candidates = (
        np.arange(len(values), dtype=np.int32),
        np.arange(len(centres), dtype=np.int32),
    )
    for start in range(0, len(values), TILE_SIZE):
        rows = slice(start, start + TILE_SIZE)
        _update_neighbours(
            items[rows], candidates, compute_distances(values[rows], centres), False, *result
        )
    return result


def build_knn_graph(values: Floats, k: int, rng: Generator, n_trees: int = 8) -> Neighbours:
    """Return each item's approximate `k` nearest other items, with `k` limited to n_items - 1.

    Each random projection tree (Dasgupta and Freund 2008) splits the items into leaves of at most
    `LEAF_SIZE`, and compares all pairs in a leaf. The result is exact for up to `LEAF_SIZE` items.
    """
    # scikit-learn's exact search took 21 s against 2.5 s, for 32,768 rows of 40 columns.
    values, k = to_row_major(values), min(k, len(values) - 1)
    graph = _allocate_neighbours(len(values), k)
    for _ in range(0 if k == 0 else 1 if len(values) <= LEAF_SIZE else n_trees):
        for rows in iter_projection_leaves(
            values, np.arange(len(values), dtype=np.int32), max(LEAF_SIZE, 2 * k + 2), rng
        ):
            leaf_values = values[rows]
            _update_neighbours(
                rows, rows, compute_distances(leaf_values, leaf_values), True, *graph
            )
    return graph


def iter_projection_leaves(
    values: Floats, rows: Ints, max_leaf_size: int, rng: Generator
) -> Iterator[Ints]:
    """Split `rows` at the median of random projections, and yield leaves up to `max_leaf_size`."""
    stack = [rows]
    while stack:
        if len(rows := stack.pop()) <= max_leaf_size:
            yield rows
            continue
        node_values = np.take(values, rows, axis=0)
        a, b = node_values[rng.integers(len(rows), size=2)]
        stack += np.array_split(rows[np.argpartition(node_values @ (a - b), len(rows) // 2)], 2)


def sample_kmeans_plusplus(points: Floats, n_centres: int, rng: Generator) -> Floats:
    """Sample `n_centres` of `points` by k-means++ seeding (weighted by squared distance)."""
    # scikit-learn's kmeans_plusplus took three times as long, on 4,096 rows of 40 columns.
    min_distances, centre_rows = np.full(len(points), 1e30), []
    for _ in range(n_centres):
        centre_rows.append(np.argmax(min_distances**2 / rng.exponential(size=len(points))))
        min_distances = np.minimum(
            min_distances, compute_distances(points[centre_rows[-1:]], points)[0]
        )
    return points[centre_rows]


def _allocate_neighbours(n: int, k: int) -> Neighbours:
    return Neighbours(np.full((n, k), -1, np.int32), np.full((n, k), np.inf, np.float32))


@jit_compile
def _fill_distances(
    centres: Floats, values: Floats, tile: Floats, totals: Floats, pairwise: Floats
) -> None:
    for start in range(0, len(values), TILE_SIZE):
        n_loaded = load_tile(values, start, tile)
        # Unrolled over 2 centres and 4 columns: twice as fast as `compute_squared_distances`.
        for c in range(0, len(centres), 2):
            centre_a, centre_b = centres[c], centres[min(c + 1, len(centres) - 1)]
            for i in range(TILE_SIZE):
                totals[0, i] = totals[1, i] = 0
            for k in range(0, len(tile) - 3, 4):
                a0, a1, a2, a3 = centre_a[k], centre_a[k + 1], centre_a[k + 2], centre_a[k + 3]
                b0, b1, b2, b3 = centre_b[k], centre_b[k + 1], centre_b[k + 2], centre_b[k + 3]
                for i in range(TILE_SIZE):
                    w, x, y, z = tile[k, i], tile[k + 1, i], tile[k + 2, i], tile[k + 3, i]
                    totals[0, i] += (w - a0) ** 2 + (x - a1) ** 2 + (y - a2) ** 2 + (z - a3) ** 2
                    totals[1, i] += (w - b0) ** 2 + (x - b1) ** 2 + (y - b2) ** 2 + (z - b3) ** 2
            for k in range(len(tile) // 4 * 4, len(tile)):
                a0, b0 = centre_a[k], centre_b[k]
                for i in range(TILE_SIZE):
                    totals[0, i] += (tile[k, i] - a0) ** 2
                    totals[1, i] += (tile[k, i] - b0) ** 2
            for j in range(min(2, len(centres) - c)):
                out = pairwise[c + j, start : start + n_loaded]
                for i in range(n_loaded):
                    out[i] = np.sqrt(totals[j, i])


@jit_compile
def _update_neighbours(
    rows: Ints,
    candidates: Ints,
    pairwise: Floats,
    is_self_join: bool,
    best_rows: Ints,
    best_distances: Floats,
) -> None:
    """Insert `candidates` into the sorted neighbour lists of `rows`, in place.

    If `is_self_join`, skip each row itself and any candidate that is already in its list.
    """
    k = best_rows.shape[1]
    for i, row in enumerate(rows):
        kth_distance = best_distances[row, k - 1]
        for j in range(len(candidates)):
            if pairwise[i, j] >= kth_distance or (
                is_self_join and (i == j or candidates[j] in best_rows[row])
            ):
                continue
            index = k - 1
            while index > 0 and best_distances[row, index - 1] > pairwise[i, j]:
                best_distances[row, index] = best_distances[row, index - 1]
                best_rows[row, index] = best_rows[row, index - 1]
                index -= 1
            best_distances[row, index], best_rows[row, index] = pairwise[i, j], candidates[j]
            kth_distance = best_distances[row, k - 1]
