"""The default method's unsupervised index of the pool, which is built once.

In a small pool every row is a landmark. A large pool is represented by a few thousand landmarks: a
uniform sample, and the outlying rows that such a sample would miss.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import scipy
from numpy.random import Generator

from rarefind.anomaly.tail_thresholds import TailThresholds
from rarefind.features.scaling import Scaler
from rarefind.features.vectors import Block, Vectors, is_embedding
from rarefind.models import label_propagation, metric_learning
from rarefind.models.ensemble import interleave_classes
from rarefind.models.neighbours import (
    Neighbours,
    build_knn_graph,
    compute_nearest_distances,
    find_nearest_centres,
    sample_kmeans_plusplus,
)
from rarefind.pool.default.bounds import ColumnBounds
from rarefind.pool.default.classifier import N_NEIGHBOURS
from rarefind.pool.default.settings import Settings
from rarefind.pool.learner import History
from rarefind.utils.arrays import Floats, Ints
from rarefind.utils.limits import CLASSES
from rarefind.utils.parallel import map_chunks
from rarefind.utils.progress import track_progress

N_UNIFORM_LANDMARKS, N_ROUNDS, LANDMARKS_PER_ROUND, CENTRES_PER_ROUND = 3072, 4, 768, 96
MAX_METRIC_LABELS = 160
LARGE_NORM_FACTOR = 1.5


class LocatedRows(NamedTuple):
    """Pool rows, with their scaled features and their nearest landmarks."""

    rows: Ints
    points: Floats
    """Features under the default's asinh scaler."""
    standardised: Floats
    """Features that are only standardised, so that an extreme value stays extreme."""
    neighbour_indices: Ints
    neighbour_distances: Floats

    @classmethod
    def concatenate_parts(cls, parts: Sequence[LocatedRows]) -> LocatedRows:
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))


class LandmarkSelection(NamedTuple):
    """The results that need a pass over every row. `rng` is in its state after the selection."""

    scaler: Scaler
    standard_scaler: Scaler
    rows: Ints
    weights: Floats
    rng: Generator


FarthestRowFinder = Callable[[Floats, Ints], Ints]
"""Takes new centres and selected rows; returns the unselected rows farthest from all centres."""


class PoolGeometry:
    """The scalers, the landmarks and their nearest-neighbour graph.

    Given a precomputed `selection`, `pool` need only hold the landmarks and the rows to be scored.
    """

    def __init__(
        self,
        pool: Vectors,
        seed: int,
        settings: Settings,
        selection: LandmarkSelection | None = None,
    ) -> None:
        self.pool, self.seed, self.settings = pool, seed, settings
        selection = selection or _build_selection(pool, seed, settings)
        self.scaler, self.standard_scaler, rows, self.weights, rng = selection
        """`weights` is the number of pool rows that each landmark represents."""
        self.uniform_indices = np.flatnonzero(self.weights == self.weights.max())
        """Indices of the uniformly sampled landmarks."""
        self.covers_all_rows = bool((self.weights == 1).all())
        self.is_embedding = is_embedding(pool.blocks)
        self._metrics: dict[bytes, metric_learning.LinearMetric] = {}
        points = self.scale_rows(rows)
        single_node_graph = Neighbours(np.zeros((1, 1), np.int32), np.zeros((1, 1), np.float32))
        graph = (
            build_knn_graph(points, N_NEIGHBOURS, rng, 5) if len(rows) > 1 else single_node_graph
        )
        self.landmarks = LocatedRows(rows, points, self.standardise_rows(rows), *graph)
        self.distance_floor = _estimate_distance_floor(graph.distances[:, :3].max(axis=1))
        self.standardised_floor = _estimate_distance_floor(
            np.linalg.norm(
                self.landmarks.standardised
                - self.landmarks.standardised[graph.rows[:, :3]].mean(1),
                axis=1,
            )
        )

    @cached_property
    def label_propagator(self) -> Callable[[tuple[int, ...]], Floats]:
        """Maps one class's labelled nodes to its label mass at each landmark, with an LRU cache."""
        transitions = label_propagation.build_transition_matrix(
            Neighbours(self.landmarks.neighbour_indices, self.landmarks.neighbour_distances)
        )

        @lru_cache(CLASSES.maximum)
        def propagate_from(nodes: tuple[int, ...]) -> Floats:
            return label_propagation.propagate_labels(
                transitions, np.bincount(nodes, minlength=transitions.shape[0]).astype("f")
            )

        return propagate_from

    @cached_property
    def static_features(self) -> dict[str, Floats]:
        return self.compute_static_features(self.landmarks, self._in_degrees)

    def compute_static_features(
        self, located: LocatedRows, degrees: Floats | None = None
    ) -> dict[str, Floats]:
        """Return the logs of the acquisition features that do not depend on the labels."""
        is_uniform = (self.weights > 1)[located.neighbour_indices]
        return {
            "spacing": np.log(located.neighbour_distances[:, :3][:, -1] + self.distance_floor),
            "in_degree": np.log(
                (self._in_degrees[located.neighbour_indices[:, 0]] if degrees is None else degrees)
                + 2
            ),
            "extreme_outlier": self._tail_thresholds.flag_extreme_outliers(
                self.pool.values[located.rows]
            ).astype(np.float32),
            "large_norm": self.flag_large_norms(located.standardised),
            "sampled_share": is_uniform.mean(axis=1, dtype=np.float32),
        }

    def flag_large_norms(self, standardised: Floats) -> Floats:
        """Return 1 for each row of an embedding whose norm exceeds `_norm_threshold`, else 0."""
        return np.asarray(np.linalg.norm(standardised, axis=1) > self._norm_threshold, np.float32)

    @cached_property
    def _norm_threshold(self) -> float:
        norms = np.linalg.norm(self.landmarks.standardised[self.uniform_indices], axis=1)
        return LARGE_NORM_FACTOR * float(np.quantile(norms, 0.95)) if self.is_embedding else np.inf

    @cached_property
    def _in_degrees(self) -> Floats:
        """Each landmark's in-degree in the nearest-neighbour graph."""
        return np.bincount(
            self.landmarks.neighbour_indices.ravel(), minlength=len(self.weights)
        ).astype(np.float32)

    @cached_property
    def bounds(self) -> ColumnBounds:
        sample = self.pool.values[self.landmarks.rows[self.uniform_indices]]
        return ColumnBounds.fit(
            sample,
            self.pool.blocks,
            self._tail_thresholds.low,
            self._tail_thresholds.high,
        )

    @cached_property
    def component_ids(self) -> Ints:
        """Each landmark's connected component in the 4-nearest-neighbour graph."""
        neighbour_indices = self.landmarks.neighbour_indices[:, :4]
        n, k = neighbour_indices.shape
        adjacency = scipy.sparse.csr_array(
            (np.ones(n * k), neighbour_indices.ravel(), k * np.arange(n + 1)), (n, n)
        )
        return np.asarray(scipy.sparse.csgraph.connected_components(adjacency, directed=False)[1])

    @cached_property
    def standardised_radius(self) -> float:
        """The median standardised distance from the centre."""
        radii = np.linalg.norm(self.landmarks.standardised[self.uniform_indices], axis=1)
        return float(np.median(radii)) + self.standardised_floor

    @cached_property
    def standardised_spacing(self) -> Floats:
        """Each landmark's largest standardised distance to its first four neighbours."""
        standardised, neighbour_indices = (
            self.landmarks.standardised,
            self.landmarks.neighbour_indices[:, :4].T,
        )
        distances = np.array(
            [
                np.linalg.norm(standardised - standardised[rows], axis=1)
                for rows in neighbour_indices
            ]
        )
        return np.asarray(distances.max(axis=0))

    @cached_property
    def _tail_thresholds(self) -> TailThresholds:
        sample = self.pool.values[self.landmarks.rows[self.uniform_indices]]
        return TailThresholds(sample, self.pool.blocks, int(self.weights.sum()))

    def learn_metric(self, history: History) -> metric_learning.LinearMetric:
        """Return the learned metric, which is refitted four times per doubling of the labels."""
        step = 1 << max(len(history).bit_length() - 3, 0)
        prefix = history.take_first(len(history) // step * step)
        if prefix.key not in self._metrics:
            balanced_indices = interleave_classes(prefix.classes)[:MAX_METRIC_LABELS]
            steps = self.settings.metric_steps
            learned_metric = metric_learning.fit_metric(
                self.scale_rows(prefix.rows[balanced_indices]),
                prefix.classes[balanced_indices],
                steps,
            )
            self._metrics = dict([*self._metrics.items(), (prefix.key, learned_metric)][-4:])
        return self._metrics[prefix.key]

    def scale_rows(self, rows: Ints | slice) -> Floats:
        return self.scaler.transform(self.pool.values[rows])

    def standardise_rows(self, rows: Ints) -> Floats:
        return self.standard_scaler.transform(self.pool.values[rows])

    def locate_rows(self, rows: Ints) -> LocatedRows:
        """Scale `rows`, which are not landmarks, and find their nearest landmarks."""
        points = self.scale_rows(rows)
        nearest_landmarks = find_nearest_centres(
            self.landmarks.points, points, self.landmarks.neighbour_indices.shape[1]
        )
        return LocatedRows(rows, points, self.standardise_rows(rows), *nearest_landmarks)


def make_scalers(blocks: Sequence[Block], settings: Settings) -> tuple[Scaler, Scaler]:
    """Return the asinh scaler and the standard scaler, both unfitted."""
    return Scaler(
        blocks, indicator_shrinkage=settings.indicator_shrinkage, asinh_scale=settings.asinh_scale
    ), Scaler(blocks, compress=False, indicator_shrinkage=1)


def select_landmarks(
    n_rows: int,
    get_points: Callable[[Ints], Floats],
    find_farthest: FarthestRowFinder,
    rng: Generator,
    max_exhaustive_rows: int,
) -> tuple[Ints, Floats]:
    """Return sorted rows that cover the pool, sparse regions included, and their weights.

    After a uniform sample, each round selects rows far from every centre so far and makes centres
    of some, as in k-means|| (Bahmani et al. 2012). So one large outlying group cannot take all the
    remaining landmarks.
    """
    if n_rows <= max_exhaustive_rows:
        return np.arange(n_rows), np.ones(n_rows)
    new_rows: Ints = rng.choice(n_rows, N_UNIFORM_LANDMARKS, replace=False)
    sample, selected_rows = new_rows, [new_rows]
    for _ in track_progress(range(N_ROUNDS), "Surveying the pool"):
        selected_rows.append(
            new_rows := find_farthest(
                sample_kmeans_plusplus(get_points(new_rows), CENTRES_PER_ROUND, rng), new_rows
            )
        )
    rows = np.unique(np.concatenate(selected_rows))
    return rows, np.where(np.isin(rows, sample), n_rows / N_UNIFORM_LANDMARKS, 1.0)


def select_farthest(distances: Floats) -> Ints:
    """Return the sorted indices of one round's largest `distances`. Ties go to lower indices."""
    n = min(LANDMARKS_PER_ROUND, len(distances))
    cutoff = np.partition(distances, -n)[-n]
    above_cutoff = np.flatnonzero(distances > cutoff)
    return np.union1d(above_cutoff, np.flatnonzero(distances == cutoff)[: n - len(above_cutoff)])


def _build_selection(pool: Vectors, seed: int, settings: Settings) -> LandmarkSelection:
    values, rng = pool.values, np.random.default_rng(seed)
    scaler, standard_scaler = (
        unfitted.fit(values) for unfitted in make_scalers(pool.blocks, settings)
    )
    min_distances = np.full(len(values), np.inf, np.float32)

    def get_points(rows: Ints | slice) -> Floats:
        return scaler.transform(values[rows])

    def find_farthest(centres: Floats, new_rows: Ints) -> Ints:
        def update_distances(rows: slice) -> None:
            np.minimum(
                min_distances[rows],
                compute_nearest_distances(centres, get_points(rows)),
                out=min_distances[rows],
            )

        min_distances[new_rows] = 0
        map_chunks(update_distances, len(values), 4096)
        return select_farthest(min_distances)

    return LandmarkSelection(
        scaler,
        standard_scaler,
        *select_landmarks(
            len(values), get_points, find_farthest, rng, settings.max_exhaustive_rows
        ),
        rng,
    )


def _estimate_distance_floor(distances: Floats) -> float:
    """Return a negligible distance, which is added to distances to keep their logs finite."""
    return 0.3 * float(np.median(distances[distances > 0])) if distances.any() else 1.0
