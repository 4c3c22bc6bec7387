"""The default method on the candidate cache. Its predictions equal those on the full pool."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rarefind.anomaly.groups import AnomalyGroup
from rarefind.features.encoding import TableEncoding
from rarefind.features.in_memory import InMemoryEncoding
from rarefind.features.prepare import PreparedFeatures
from rarefind.features.scaling import Scaler
from rarefind.features.vectors import Vectors
from rarefind.pool.classifier import Classifier
from rarefind.pool.default import scan
from rarefind.pool.default.anomaly_scheduler import AnomalyScheduler
from rarefind.pool.default.auto import AutoLearner
from rarefind.pool.default.geometry import LandmarkSelection, LocatedRows, PoolGeometry
from rarefind.pool.learner import History
from rarefind.project.cluster.candidate_cache import CandidateCache
from rarefind.project.cluster.dataset import encode_rows, iter_vectors
from rarefind.project.local.model import ProjectModel
from rarefind.project.prediction import ItemPredictions
from rarefind.sources.columns.unreadable import find_unreadable_in_frame
from rarefind.storage.caching import compute_cache_key, read_json, write_json
from rarefind.utils.arrays import Floats, Ints


class WorkerPredictor(NamedTuple):
    """The state that a worker classifies with. `encoding` has its files' column formats.

    `classifier` is None before the first label.
    """

    encoding: TableEncoding
    classifier: Classifier | None

    @property
    def class_names(self) -> list[Any]:
        return self.classifier.names_ if self.classifier else []

    def predict(self, cells: pl.DataFrame) -> ItemPredictions:
        if self.classifier is None:
            return ItemPredictions(
                [], *(np.zeros(len(cells), dtype) for dtype in ("i2", "f4", "?"))
            )
        unreadable, parts, start = find_unreadable_in_frame(self.encoding.columns, cells), [], 0
        for values in iter_vectors(self.encoding, cells):
            rows = range(start, start := start + len(values))
            batch = Vectors(values, self.encoding.blocks, unreadable.take_rows(rows))
            parts.append(self.classifier.classify_vectors(batch))
        return ItemPredictions(self.class_names, *map(np.concatenate, zip(*parts, strict=True)))


class WorkerScorer(NamedTuple):
    """The state that a worker scores candidates with."""

    encoding: TableEncoding
    scaler: Scaler
    score: Callable[[Floats], Floats]


class ClusterLearner(AutoLearner):
    """The default learner, with the workers' candidates in place of its own slice scan."""

    def __init__(self, pool: Vectors, seed: int, landmarks: LandmarkSelection) -> None:
        super().__init__(pool, seed)
        self.geometry = PoolGeometry(pool, seed, self.settings, landmarks)
        self._extra_candidates = self.geometry.locate_rows(np.arange(0))

    def extend_pool(
        self, active_rows: Ints, groups: list[AnomalyGroup], pool: Vectors, seed: int
    ) -> ClusterLearner:
        """Switch to `pool`, which extends the previous one, and keep the computed state."""
        self.pool = self.geometry.pool = pool
        self.anomaly_scheduler = AnomalyScheduler(groups)
        is_active = np.isin(self._extra_candidates.rows, active_rows)
        new_candidates = self.geometry.locate_rows(
            np.setdiff1d(active_rows, self._extra_candidates.rows)
        )
        self._extra_candidates = LocatedRows.concatenate_parts(
            [LocatedRows._make(part[is_active] for part in self._extra_candidates), new_candidates]
        )
        return self

    def build_score_function(self) -> Callable[[Floats], Floats]:
        """Return a function that scores scaled vectors with the latest classifier."""
        assert self._model
        return partial(scan.compute_approximate_scores, self._model.ensemble, self.settings)

    def _get_extra_candidates(self, history: History) -> LocatedRows:
        return self._extra_candidates


class ClusterModel(ProjectModel):
    def __init__(self, candidates: CandidateCache, seed: int) -> None:
        self.candidates, self.seed, encoding = candidates, seed, candidates.encoding
        pool = _vectorize_cells(encoding, candidates.rows)
        self._learner = ClusterLearner(pool, seed, candidates.landmarks)
        self._init_finder(pool)

    def extend_pool(self) -> None:
        """Append the candidate cache's new rows. Existing rows keep their indices."""
        new_vectors = _vectorize_cells(
            self.candidates.encoding, self.candidates.rows[len(self.vectors) :]
        )
        self._init_finder(Vectors.concat([self.vectors, new_vectors]))

    def build_predictor(self) -> WorkerPredictor:
        # The finder's method references the pool, which must not be sent to the workers.
        classifier = (
            self.finder.build_classifier().set_params(method="auto") if self.labels else None
        )
        return WorkerPredictor(self.candidates.encoding, classifier)

    def build_scorer(self) -> WorkerScorer:
        encoding = self.build_predictor().encoding  # This also updates the learner.
        return WorkerScorer(
            encoding, self._learner.geometry.scaler, self._learner.build_score_function()
        )

    def list_excluded_positions(self) -> Ints:
        """Return the positions that a scan skips: landmarks, active and answered rows."""
        rows = [*self._learner.geometry.landmarks.rows, *self.candidates.active_rows]
        return self.candidates.get_positions([*rows, *self.labels, *self.skipped, *self.junk])

    @property
    def labels_key(self) -> str:
        """A cache key of the labelled ids and their classes."""
        return compute_cache_key(
            [], self.items.get_ids(list(self.labels)), list(self.labels.values())
        )

    def compute_class_sizes(self) -> tuple[dict[str, int], bool]:
        """Return the workers' counts for these labels, or else a weighted estimate."""
        if exact_sizes := (read_json(self.candidates.directory / "sizes.json") or {}).get(
            self.labels_key
        ):
            return exact_sizes, False
        names, classes, *_ = self.predict_all()
        weights = self.candidates.landmarks.weights
        weights = np.pad(weights, (0, len(classes) - len(weights)), constant_values=1)
        sizes = np.bincount(classes, weights, len(names))
        sizes *= self.candidates.annotation_store.database.source_metadata.items / sizes.sum()
        estimates = dict(zip(names, sizes.round().astype(int).tolist(), strict=False))
        return estimates, not self._learner.geometry.covers_all_rows

    def save_sizes(self, key: str, sizes: dict[str, int]) -> None:
        write_json(self.candidates.directory / "sizes.json", {key: sizes})

    def _init_finder(self, pool: Vectors) -> None:
        prepared = PreparedFeatures(
            pool, InMemoryEncoding.from_table_encoding(self.candidates.encoding)
        )
        method = partial(
            self._learner.extend_pool,
            self.candidates.active_rows,
            self.candidates.get_anomaly_groups(),
        )
        super().__init__(self.candidates.items, prepared, method, self.seed)


def _vectorize_cells(encoding: TableEncoding, cells: pl.DataFrame) -> Vectors:
    unreadable = find_unreadable_in_frame(encoding.columns, cells)
    return Vectors(encode_rows(encoding, cells), encoding.blocks, unreadable)
