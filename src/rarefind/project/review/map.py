"""The map: a two-dimensional embedding of items that preserves neighbourhoods."""

import numpy as np
from numpy.random import Generator

from rarefind.features.encoders.projection import compute_svd_components
from rarefind.features.scaling import Scaler
from rarefind.models.neighbours import build_knn_graph, compute_distances
from rarefind.project.local.model import ProjectModel
from rarefind.project.results import Point
from rarefind.project.review.sampling import sample_stratified
from rarefind.utils.arrays import Floats, Ints, find_unique_rows, jit_compile

RELAYOUT_LABEL_COUNT = 10
NEIGHBOUR_COUNT = 10
EPOCH_COUNT = 150
NEGATIVE_SAMPLE_COUNT = 4


class PoolMap:
    """A layout of a pool sample, recomputed after `RELAYOUT_LABEL_COUNT` labels outside it."""

    def __init__(self, model: ProjectModel) -> None:
        self.model = model
        self._size = 0
        self._covered_rows: set[int] = set()

    def get_points(self, n: int) -> list[Point]:
        model = self.model
        new_rows = [row for row in model.labels if row not in self._covered_rows]
        if n != self._size or len(new_rows) >= RELAYOUT_LABEL_COUNT:
            self._build_layout(n)
            new_rows = []
        rows, coordinates = [*self._rows, *new_rows], self._coordinates
        if new_rows:  # Each takes the coordinates of its nearest existing point.
            new_distances = compute_distances(
                self._scaler.transform(model.vectors.values[new_rows]), self._scaled
            )
            coordinates = np.concatenate([coordinates, coordinates[new_distances.argmin(axis=1)]])
        ids, class_count = model.items.get_ids(rows), len(model.finder.classes_)
        predictions = (
            model.finder.predict_with_query_model(rows).tolist()
            if class_count
            else [None] * len(rows)
        )
        return [
            Point(ids[index], x, y, predictions[index], model.labels.get(rows[index]))
            for index, (x, y) in enumerate(coordinates.round(4).tolist())
        ]

    def _build_layout(self, n: int) -> None:
        """Choose up to `n` different items: labelled ones, and some of every predicted class."""
        rng, vectors, labelled = np.random.default_rng(0), self.model.vectors, [*self.model.labels]
        labelled_sample = rng.permutation(labelled)[: -(-n // 3)].astype(np.int64)
        strata = list(self.model.compute_strata(labelled, approximate=True).values())
        rows = np.concatenate(
            [labelled_sample, *sample_stratified(strata, n - len(labelled_sample), rng)]
        )
        values = np.asarray(vectors.values[rows])
        distinct = find_unique_rows(values)[0]
        self._rows: list[int] = rows[distinct].tolist()
        self._scaler = Scaler(vectors.blocks).fit(values[distinct])
        self._scaled = self._scaler.transform(values[distinct])
        self._coordinates = compute_layout(self._scaled, rng)
        self._size, self._covered_rows = n, {*self._rows, *labelled}


def compute_layout(values: Floats, rng: Generator) -> Floats:
    """Return coordinates in [0, 1], shape (n_items, 2), for scaled `values`.

    The first two principal components initialise the layout and fix its global structure. Each item
    is then attracted to its nearest neighbours and repelled by negative samples, as in UMAP.
    """
    # scikit-learn's t-SNE kept the digits' neighbours no better, and took 12 times as long.
    coordinates = rng.normal(scale=0.01, size=(len(values), 2))
    if len(values) > 1:
        centred = values - values.mean(axis=0)
        components = centred @ compute_svd_components(centred, 2)
        coordinates[:, : components.shape[1]] += 3 * components / components.std(axis=0).clip(1e-9)
        neighbour_rows = build_knn_graph(values, NEIGHBOUR_COUNT, rng, n_trees=4).rows
        for learning_rate in np.linspace(1, 0, EPOCH_COUNT, endpoint=False):
            _run_epoch(
                coordinates,
                neighbour_rows,
                rng.integers(len(values), size=(*neighbour_rows.shape, NEGATIVE_SAMPLE_COUNT)),
                learning_rate,
            )
    centred = coordinates - (coordinates.max(axis=0) + coordinates.min(axis=0)) / 2
    scaled: Floats = 0.5 + centred / np.maximum(np.ptp(coordinates, axis=0), 1e-9)
    return scaled.clip(0, 1)


@jit_compile
def _run_epoch(
    coordinates: Floats, neighbour_rows: Ints, negative_samples: Ints, learning_rate: float
) -> None:
    """Ascend log q for neighbours and log(1 - q) for negatives; q = 1 / (1 + distance²)."""
    for item in range(len(coordinates)):
        for k in range(neighbour_rows.shape[1]):
            other = neighbour_rows[item, k]
            x, y = (
                coordinates[item, 0] - coordinates[other, 0],
                coordinates[item, 1] - coordinates[other, 1],
            )
            attraction = learning_rate / (1 + x * x + y * y) / 2
            coordinates[item, 0] -= attraction * x
            coordinates[item, 1] -= attraction * y
            coordinates[other, 0] += attraction * x
            coordinates[other, 1] += attraction * y
            for other in negative_samples[item, k]:
                x, y = (
                    coordinates[item, 0] - coordinates[other, 0],
                    coordinates[item, 1] - coordinates[other, 1],
                )
                squared_distance = x * x + y * y
                repulsion = learning_rate / ((0.02 + squared_distance) * (1 + squared_distance))
                coordinates[item, 0] += repulsion * x
                coordinates[item, 1] += repulsion * y
