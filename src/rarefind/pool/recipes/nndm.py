"""NNDM: search for a rare class where the local density changes abruptly.

He and Carbonell (2007), Nearest-Neighbor-Based Active Learning for Rare Category Detection.
"""

from dataclasses import dataclass

import numpy as np

from rarefind.models.incremental import to_column_major
from rarefind.models.neighbours import compute_squared_distances
from rarefind.pool.recipes.query_context import QueryContext
from rarefind.utils.arrays import Floats, Ints, find_unique_rows, jit_compile

_MAX_ROWS = 10_000  # Every pair is compared, so a larger pool is subsampled to this many rows.
_N_RADII = 32


@dataclass(frozen=True)
class DensityStep:
    """The NNDM criterion: the largest excess of an item's neighbour count over a nearby item's.

    `shares` are the rare classes' shares of the pool, in search order. Any new class advances to
    the next share, and each query without a discovery increases the search radius.
    """

    shares: tuple[float, ...]

    def __call__(self, context: QueryContext) -> Floats:
        n_discovered = len(context.counts) - 1
        share = self.shares[min(n_discovered, len(self.shares) - 1)]
        n_misses = len(context.labels) - 1 - int(np.argmax(context.labels == n_discovered))
        rows, steps = context.scored_rows.get_or_compute(
            (self, share), lambda: _score_distinct_rows(context.points, share)
        )
        utility = np.full(len(context.points), -1.0)
        utility[rows] = steps[:, min(n_misses, _N_RADII - 1)]
        return utility


def _score_distinct_rows(points: Floats, share: float) -> tuple[Ints, Ints]:
    rows = find_unique_rows(points)[0]  # Duplicates would make the radius 0.
    rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _MAX_ROWS)).astype(int)]
    rank = min(max(round(share * len(rows)), 1), len(rows) - 1)
    return rows, compute_density_steps(to_column_major(points[rows]), rank, _N_RADII)


@jit_compile
def compute_density_steps(columns: Floats, rank: int, n_radii: int) -> Ints:
    """Return max(n_i - n_j) over the items j within t r of item i, for t = 1 to `n_radii`.

    r is the least distance from any item to its `rank`-th neighbour, and n_i counts the items
    within r of item i. `columns` is (n_columns, n_items) and the result (n_items, n_radii).
    """
    n = columns.shape[1]
    squared_radius = np.float32(np.inf)
    for i in range(n):
        distances = compute_squared_distances(columns[:, i].copy(), columns)
        if np.sum(distances < squared_radius) > rank:
            squared_radius = np.partition(distances, rank)[rank]
    counts = np.empty(n, dtype=np.int32)
    for i in range(n):
        counts[i] = np.sum(
            compute_squared_distances(columns[:, i].copy(), columns) <= squared_radius
        )
    # In ascending order of count, the first item within a radius gives that radius's maximum.
    order = np.argsort(counts)
    sorted_columns = np.ascontiguousarray(columns[:, order])
    steps = np.zeros((n, n_radii), dtype=np.int32)
    for i in range(n):
        distances = compute_squared_distances(columns[:, i].copy(), sorted_columns)
        t = n_radii
        for j in range(n):
            while t > 0 and distances[j] <= t * t * squared_radius:
                t -= 1
                steps[i, t] = counts[i] - counts[order[j]]
            if t == 0:
                break
    return steps
