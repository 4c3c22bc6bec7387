"""Detects clusters that are much denser than their surroundings."""

from collections.abc import Iterable, Iterator
from math import log
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from rarefind.anomaly.groups import AnomalyGroup
from rarefind.anomaly.histogram import MAX_ROWS_PER_BIN
from rarefind.anomaly.pareto_tails import ParetoTails
from rarefind.anomaly.peaks import compute_poisson_neg_log_proba
from rarefind.anomaly.protocol import AnomalyDetector, ChunkLoader, RowChunk, TrainingSample
from rarefind.features.encoders.projection import compute_svd_components
from rarefind.models.neighbours import compute_distances, iter_projection_leaves
from rarefind.utils.arrays import Floats, Ints
from rarefind.utils.parallel import map_chunks

MAX_SEARCHED_ROWS, MAX_COMPONENTS = 2**20, 24
LEAF_SIZE, MAX_EXACT_ROWS, SUBSAMPLING_FACTOR = 320, 1024, 6
NEAR_RANKS, FAR_RANKS = np.array([4, 14]), np.array([40, 120])
MAX_SEEDS, CLUSTER_SIZES = 20, np.geomspace(6, 6000, 21).astype(int)


class SampledPoints(NamedTuple):
    """The points and row indices of each chunk. They are concatenated once, after all merges."""

    chunks: list[tuple[Floats, Ints]]

    @classmethod
    def merge_parts(cls, parts: Iterable[Self]) -> Self:
        return cls([chunk for part in parts for chunk in part.chunks])


class DenseClusterDetector(AnomalyDetector[SampledPoints]):
    """Compares the distances to a near and a far neighbour, in successively smaller subsamples.

    A dense cluster of any size shows at some sampling rate, as does an isolated cluster that is
    large enough to have its own k-means centre.
    """

    name = "clumps"
    is_spatial = True

    def __init__(self, sample: TrainingSample) -> None:
        self.seed, self.stride = sample.seed, -(-sample.n_rows // MAX_SEARCHED_ROWS)
        needs_projection, subsample = sample.points.shape[1] > MAX_COMPONENTS, sample.points[:8192]
        self.components = (
            compute_svd_components(subsample - subsample.mean(axis=0), MAX_COMPONENTS)
            if needs_projection
            else None
        )

    def summarise_chunk(self, chunk: RowChunk) -> SampledPoints:
        """Return every `stride`-th pool row of `chunk`, projected onto `components`."""
        is_sampled = chunk.rows % self.stride == 0
        points = chunk.points[is_sampled]
        projected = points if self.components is None else points @ self.components
        return SampledPoints([(projected, chunk.rows[is_sampled])])

    def find_groups(
        self, sampled: SampledPoints, load_chunk: ChunkLoader
    ) -> Iterator[AnomalyGroup]:
        points, rows = map(np.concatenate, zip(*sampled.chunks, strict=True))
        sampled.chunks.clear()  # This frees up to 100 MB before the search.
        rng = np.random.default_rng(self.seed)
        distinct_indices = _deduplicate_points(points, rng)
        order, seeds = rng.permutation(distinct_indices), []
        while len(order) > 2 * FAR_RANKS[0]:
            seeds += _find_dense_seeds(points, order, rng)
            order = order[: len(order) // SUBSAMPLING_FACTOR]
        seed_indices = np.array([index for _, index in sorted(seeds, reverse=True)], int)
        for _ in range(MAX_SEEDS):
            if not len(seed_indices):
                return
            seed_distances = compute_distances(points[seed_indices[:1]], points)[0]
            evidence, size = score_local_density(seed_distances[distinct_indices])
            radius = np.partition(seed_distances[distinct_indices], size)[size]
            seed_indices = seed_indices[seed_distances[seed_indices] > radius]
            if evidence > 0:
                members = np.flatnonzero(seed_distances <= radius)
                members = members[
                    np.argsort(seed_distances[members], kind="stable")[: 8 * MAX_ROWS_PER_BIN]
                ]
                yield AnomalyGroup(
                    self.name, rows[members], evidence, "one of a tight group of rows"
                )


def score_local_density(seed_distances: Floats) -> tuple[float, int]:
    """Return the evidence for a cluster around a seed point, and the cluster's size.

    `seed_distances` are from the seed to all points. The growth of the count with the radius
    outside the cluster gives the expected count inside it.
    """
    sizes = CLUSTER_SIZES[len(seed_distances) > CLUSTER_SIZES * 8]
    sorted_distances = (
        np.sort(np.partition(seed_distances, 8 * sizes[-1])[: 8 * sizes[-1] + 1]).astype(float)
        + 1e-12
    )
    inner, middle, outer = (
        sorted_distances[sizes],
        sorted_distances[3 * sizes],
        sorted_distances[8 * sizes],
    )
    dimension = np.log(7 / 2) / np.log(1.001 * outer / middle)
    expected = 3 * sizes * np.maximum(inner / middle, 1e-3) ** np.minimum(0.8 * dimension, 24)
    neg_log_proba = compute_poisson_neg_log_proba(sizes, expected)
    return float(neg_log_proba.max()) - log(len(seed_distances)) - 4, int(
        sizes[neg_log_proba.argmax()]
    )


def _deduplicate_points(points: Floats, rng: Generator) -> Ints:
    """Return one index per distinct point; or all, if duplicates are few enough to be a cluster."""
    keys = np.einsum("ij,j->i", points, rng.normal(size=(points.shape[1],)))
    first_indices: Ints = np.sort(np.unique(keys, return_index=True)[1])
    return first_indices if len(first_indices) < 0.98 * len(points) else np.arange(len(points))


def _find_dense_seeds(points: Floats, indices: Ints, rng: Generator) -> list[tuple[float, int]]:
    """Return (score, index) for the points in `indices` with the highest relative density."""
    parts = (
        [indices]
        if len(indices) <= MAX_EXACT_ROWS
        else list(iter_projection_leaves(points, indices, LEAF_SIZE, rng))
    )
    is_usable = min(map(len, parts)) > 1.2 * FAR_RANKS
    ranks = np.concatenate([NEAR_RANKS[is_usable], FAR_RANKS[is_usable]])

    def compute_radii(chunk: slice) -> Floats:
        blocks = (points[part] for part in parts[chunk])
        return np.concatenate(
            [np.sort(compute_distances(block, block))[:, ranks] for block in blocks]
        )

    near_radii, far_radii = np.split(
        np.concatenate(map_chunks(compute_radii, len(parts), 16)), 2, axis=1
    )
    log_ratios = np.log((far_radii + 1e-12) / (near_radii + 0.01 * far_radii + 1e-12))
    tails = ParetoTails.fit(log_ratios[:: 1 + len(log_ratios) // 50_000])
    scores = ((log_ratios - tails.tail_start) / (tails.unit + 1e-6)).max(axis=1) - log(
        len(indices)
    ) / 2
    top_indices = np.argsort(-scores)[:2048]
    top_indices = top_indices[scores[top_indices] > -1]
    return list(
        zip(scores[top_indices].tolist(), np.concatenate(parts)[top_indices].tolist(), strict=True)
    )
