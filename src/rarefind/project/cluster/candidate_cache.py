"""The locally cached rows: the landmarks, followed by the rows that workers have fetched."""

from functools import cached_property
from io import BytesIO
from pathlib import Path

import numpy as np
import polars as pl

from rarefind.anomaly.groups import AnomalyGroup
from rarefind.project.cluster.dataset import ID_COLUMN, POSITION_COLUMN
from rarefind.project.cluster.fetched_source import (
    FINGERPRINT_COLUMN,
    FetchedSource,
    add_fingerprints,
)
from rarefind.project.cluster.index_build import load_index
from rarefind.project.local.items import ItemIndex
from rarefind.project.store.annotation_store import AnnotationStore
from rarefind.sources.spec import SourceSpec
from rarefind.storage.caching import compute_cache_key, read_file, write_file
from rarefind.utils.arrays import Ints

MAX_CACHED_ROWS = 8192
"""The cache keeps this many recently fetched rows, plus all that the log may reference."""
MAX_ACTIVE_ROWS = 2048
"""This many recently fetched rows are query candidates, in addition to the landmarks."""


class CandidateCache:
    """An index directory in the cache. Within one instance, `rows` is append-only."""

    def __init__(
        self, annotation_store: AnnotationStore, spec: SourceSpec, directory: Path
    ) -> None:
        self.annotation_store, self.spec, self.directory = annotation_store, spec, directory
        self.columns, self.initial_columns, self.encoding, self.landmarks, self._anomaly_groups = (
            load_index(directory)
        )
        self.rows = pl.read_parquet(directory / "landmarks.parquet", glob=False)
        self._landmark_rows, self.active_rows = self.rows, np.arange(0)
        self._fetched_path, self._loaded_key = directory / "fetched", ""
        self.load_new_rows()

    @cached_property
    def items(self) -> ItemIndex:
        weights = self.landmarks.weights
        return self.build_items(self.rows, np.flatnonzero(weights == weights.max()).tolist())

    def build_items(self, rows: pl.DataFrame, uniform_rows: list[int] | None = None) -> ItemIndex:
        items = ItemIndex(
            FetchedSource(self.spec, rows, self.columns, uniform_rows), rows[ID_COLUMN]
        )
        items.file_fingerprints = rows[FINGERPRINT_COLUMN].to_numpy()
        return items

    def get_positions(self, rows: list[int] | Ints | slice = slice(None)) -> Ints:
        """Return the positions in the full table of these cached `rows`."""
        return self.rows[POSITION_COLUMN].to_numpy()[rows]

    def get_anomaly_groups(self) -> list[AnomalyGroup]:
        """Return the anomaly groups, each restricted to its cached rows."""
        order = np.argsort(positions := self.get_positions())

        def find_cached_rows(rows: Ints) -> Ints:
            indices = order[np.searchsorted(positions, rows, sorter=order).clip(max=len(order) - 1)]
            return np.asarray(indices[positions[indices] == rows])

        return [group._replace(rows=find_cached_rows(group.rows)) for group in self._anomaly_groups]

    def load_new_rows(self) -> None:
        """Load the rows that this process or another has added."""
        if self._fetched_path.exists() and self._loaded_key != (
            current_key := compute_cache_key([self._fetched_path])
        ):
            fetched = self._read_fetched_rows()
            self.rows = pl.concat([self.rows, _exclude_rows(self.rows, fetched)], rechunk=True)
            self.active_rows = np.flatnonzero(
                np.isin(self.get_positions(), fetched[POSITION_COLUMN][-MAX_ACTIVE_ROWS:])
            )
            self._loaded_key = current_key
            vars(self).pop("items", None)

    def add_rows(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Save rows that the workers have fetched, and return them with their fingerprints."""
        if (rows := add_fingerprints(self.initial_columns, rows)).is_empty():
            return rows
        with (
            self.annotation_store.database.transaction()
        ):  # one writer at a time, whichever its process
            new_rows = _exclude_rows(
                self._landmark_rows, rows.unique(POSITION_COLUMN, maintain_order=True)
            )
            fetched = pl.concat([_exclude_rows(new_rows, self._read_fetched_rows()), new_rows])
            self._evict_old_rows(fetched).write_parquet(content := BytesIO(), compression="lz4")
            write_file(self._fetched_path, content.getvalue())
        return rows

    def _read_fetched_rows(self) -> pl.DataFrame:
        content = read_file(self._fetched_path)
        return pl.read_parquet(content) if content else self.rows.clear()

    def _evict_old_rows(self, fetched: pl.DataFrame) -> pl.DataFrame:
        old_rows, state = fetched[:-MAX_CACHED_ROWS], self.annotation_store.state
        ids = old_rows[ID_COLUMN].cast(pl.String)
        referenced_ids = [*self.annotation_store.database.read_items(ids), *state.query_reasons]
        referenced_ids += state.latest_audit_sample.items if state.latest_audit_sample else []
        return pl.concat([old_rows.filter(ids.is_in(referenced_ids)), fetched[-MAX_CACHED_ROWS:]])


def _exclude_rows(excluded: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    return rows.filter(~rows[POSITION_COLUMN].is_in(excluded[POSITION_COLUMN].implode()))
