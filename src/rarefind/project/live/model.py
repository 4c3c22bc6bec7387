"""A `StreamFinder` synchronised with a live project's log."""

from copy import copy
from dataclasses import asdict, replace
from typing import Any, cast

import numpy as np
import polars as pl

from rarefind.errors import RarefindError
from rarefind.features.in_memory import InMemoryEncoding
from rarefind.features.online_encoding import STATELESS_ENCODERS, OnlineEncoding
from rarefind.features.vectors import Vectors
from rarefind.kinds.stream_reader import ReaderBatch, StreamReader
from rarefind.pool.classifier import NO_CLASSIFIER_MESSAGE, Classifier
from rarefind.project.live.ignored_columns import record_ignored_columns
from rarefind.project.live.item_buffer import (
    UNREADABLE_CELL,
    VECTOR_CELL,
    BufferedItem,
    drop_hidden_cells,
)
from rarefind.project.results import Cell
from rarefind.project.review.profile import ColumnProfile
from rarefind.project.store.annotation_store import AnnotationStore
from rarefind.project.store.settings import ProjectSettings, StreamMetadata
from rarefind.project.team.agreement import resolve_model_labels
from rarefind.reasons import NEW_KIND
from rarefind.sources.columns.column import Column
from rarefind.sources.columns.unreadable import UnreadableCells, find_unreadable
from rarefind.sources.frames import to_frame
from rarefind.sources.spec import TEXT_ROLES, Roles
from rarefind.stream.finder import StreamFinder
from rarefind.stream.loop import ALARM_THRESHOLD
from rarefind.stream.warm_start import WarmStartLearner
from rarefind.utils import limits
from rarefind.utils.column_names import match_columns, normalise_name

LabelPrediction = tuple[str | None, float | None]
MAX_RECENT_ROWS = 1000
"""The size of the sample that the page compares an item's cells with."""


class LiveModel:
    """`snapshot` and `recent_rows` restore the unsupervised state of an earlier run."""

    def __init__(
        self,
        annotation_store: AnnotationStore,
        changed_roles: Roles,
        snapshot: Any,
        recent_rows: dict[str, Any],
    ) -> None:
        self.annotation_store, self.changed_roles, settings = (
            annotation_store,
            changed_roles,
            annotation_store.database.settings,
        )
        self._finder, schema = (
            self._create_finder(settings),
            annotation_store.database.load_section(StreamMetadata),
        )
        self._finder.resume(snapshot)
        if schema.levels and schema.roles == changed_roles and not snapshot:
            self._finder.drift_tracker.load_state(schema.levels)
        self._load_columns()
        self._applied_labels: tuple[list[tuple[str, str]], dict[str, bool]] = [], {}
        self._version: int | None = None
        self.recent_rows = pl.DataFrame(recent_rows, strict=False)

    @property
    def finder(self) -> StreamFinder:
        """The finder, updated with every label and unusual flag in the log."""
        annotation_store = self.annotation_store
        with annotation_store.database.lock:
            if (version := annotation_store.state.version) == self._version:
                return self._finder
            state, unusual_flags = (
                annotation_store.state,
                annotation_store.state.compute_unusual_flags(),
            )
            model_labels = resolve_model_labels(state).items()
            labels = [
                *(pair for pair in model_labels if pair[1] in unusual_flags),
                *state.labels.items(),
            ]
        applied_labels, applied_flags = self._applied_labels
        is_incremental = (
            labels[: len(applied_labels)] == applied_labels
            and len(labels) < len(applied_labels) + 5
        )
        is_incremental = is_incremental and applied_flags.items() <= unusual_flags.items()
        new_labels = labels[len(applied_labels) * is_incremental :]
        stored_items = annotation_store.database.read_items(item for item, _ in new_labels).values()
        items, item_numbers = (
            self._build_items([stored.cells for stored in stored_items]),
            [int(stored_item.fingerprint or 0) for stored_item in stored_items],
        )
        examples = list(zip(items, (name for _, name in new_labels), item_numbers, strict=True))
        if is_incremental and applied_labels:
            for item, name, item_number in examples:
                self._finder.teach(item, name, unusual_flags[name], item_number)
        else:
            self._finder.restore(examples, unusual_flags)
        self._applied_labels, self._version = (labels, unusual_flags), version
        return self._finder

    def ingest_batch(self, batch: ReaderBatch, reader: StreamReader) -> Any:
        """Return `batch` in the finder's input format, or None if it has no feature column."""
        values = self._observe_cells(batch.cells, reader)
        return self._restore_unreadable(batch.cells, values) if values.width else None

    def build_buffered_cells(
        self, cells: dict[str, Any], values: Any, index: int
    ) -> dict[str, Any]:
        """Return the cells to buffer for an item, so that it can be labelled later."""
        return cells

    def build_classifier(self, reader: StreamReader) -> Classifier:
        """Fit the default pool classifier on the labelled items and the recent rows."""
        from rarefind.pool.finder import Finder

        finder, labels = self.finder, self.annotation_store.labels
        if not labels:
            raise RarefindError(NO_CLASSIFIER_MESSAGE)
        if self.annotation_store.database.settings.method not in ("auto", "random"):
            raise RarefindError("Only the default method's classifier can be saved or applied.")
        stored_items = self.annotation_store.database.read_items(labels).values()
        labelled = self._apply_current_baseline(
            [stored.cells for stored in stored_items],
            [int(stored_item.fingerprint or 0) for stored_item in stored_items],
        )
        rows = pl.concat([labelled, self.recent_rows], how="diagonal_relaxed")
        is_informative = finder.memory.find_informative_columns()
        used_names = dict.fromkeys(
            block.name
            for block in finder.memory.blocks
            if is_informative[block.start] or reader.has_fixed_roles
        )
        rows = rows.select(name for name in used_names if name in rows.columns)
        roles = {name: self.columns[name].role for name in rows.columns}
        encoding = reader.build_encoding(InMemoryEncoding(finder.memory.embedding, roles).fit(rows))
        cells = to_frame([stored.cells for stored in stored_items])
        unreadable = UnreadableCells.concat(
            self._find_unreadable(cells, self._parse_cells(cells)).values()
        )
        vectors = Vectors(encoding.transform(rows), encoding.blocks_, unreadable)
        pool_finder = Finder(vectors, seed=finder.seed)
        pool_finder.restore(dict(enumerate(labels.values())))
        classifier = pool_finder.build_classifier()
        classifier.set_fitted_parts(encoding, classifier.classifier_, classifier.names_)
        return record_ignored_columns(classifier, self.annotation_store, reader)

    def _apply_current_baseline(
        self, rows: list[dict[str, Any]], item_numbers: list[int]
    ) -> pl.DataFrame:
        """Return the values of `rows`, corrected for drift to the current baseline."""
        values, finder = self._parse_rows(rows), self._finder
        if not finder.drift_tracker.corrections:
            return values
        correction, names = (
            finder.drift_tracker.corrections[-1],
            {block.start: block.name for block in finder.memory.blocks},
        )
        numbered_items = zip(self._build_items(rows), item_numbers, strict=True)
        corrected = np.array(
            [
                finder.drift_tracker.correct_rows(
                    finder.encoder.encode_one(item)[0], item_number
                ).copy()
                for item, item_number in numbered_items
            ]
        )
        coefficients = zip(correction.columns, correction.factors, correction.offsets, strict=True)
        return values.with_columns(
            pl.Series(names[index], (corrected[:, index] - term) / factor, pl.Float64)
            for index, factor, term in coefficients
            if self.columns[names[index]].role == "number"
        )

    def _create_finder(self, settings: ProjectSettings) -> StreamFinder:
        return StreamFinder(
            settings.method, settings.rate, settings.seed, settings.spec.as_embedding
        )

    def _observe_cells(self, cells: pl.DataFrame, reader: StreamReader) -> pl.DataFrame:
        """Infer the roles of new columns, sample the recent rows, and return parsed values."""
        store, spec = self.annotation_store.database, reader.spec
        if not self.columns:  # A misspelt --ignore would let the answer leak into the model.
            option_columns = [*spec.ignore, *spec.roles, *filter(None, [spec.id])]
            match_columns(option_columns, cells.columns, "The stream")
        free_count = max(limits.COLUMNS.maximum - len(self.columns), 0)
        new_series = [series for series in cells if series.name not in self.columns][:free_count]
        if new_columns := {
            series.name: asdict(column)
            for series in new_series
            if (column := reader.infer_column(series))
        }:
            store.update_section(
                StreamMetadata, columns=store.load_section(StreamMetadata).columns | new_columns
            )
            self._load_columns()
        values = self._parse_cells(cells)
        sampled_rows = values.gather_every(1 + 2 * len(values) // MAX_RECENT_ROWS)
        self.recent_rows = pl.concat(
            [self.recent_rows, sampled_rows], how="diagonal_relaxed", rechunk=True
        ).tail(MAX_RECENT_ROWS)
        return values

    def predict_labels(self, rows: list[dict[str, Any]]) -> list[LabelPrediction]:
        finder = self.finder
        if not rows or not len(finder.classes_):
            return [(None, None)] * len(rows)
        posterior, names = finder.predict_proba(self._build_batch(rows)), finder.classes_.tolist()
        return [(names[p.argmax()], float(p.max()) if len(names) > 1 else None) for p in posterior]

    def rank_items(self, items: list[BufferedItem]) -> list[tuple[BufferedItem, LabelPrediction]]:
        """Sort by novelty times uncertainty, descending. Before any label, keep the order."""
        pairs = list(
            zip(items, self.predict_labels(rows := [item.cells for item in items]), strict=True)
        )
        if not items or not len(self.finder.classes_):
            return pairs
        uncertainty = [
            1.2 - (confidence or 1) * (item.why != NEW_KIND) for item, (_, confidence) in pairs
        ]
        order = np.argsort(
            -self.finder.novelty(self._build_batch(rows)) * uncertainty, kind="stable"
        )
        return [pairs[index] for index in order]

    def filter_uncertain_alarms(self, alarms: list[BufferedItem]) -> list[BufferedItem]:
        """Return the alarms whose p(unusual) is now above the threshold but below 0.8."""
        if not alarms:
            return []
        probabilities = self.finder.p_unusual(self._build_batch([entry.cells for entry in alarms]))
        return [
            alarm
            for alarm, probability in zip(alarms, probabilities, strict=True)
            if ALARM_THRESHOLD < probability < 0.8
        ]

    def profile_items(self, items: list[dict[str, Any]]) -> list[list[Cell]]:
        """Profile each item's cells against the recent rows, the most unusual first."""
        items = list(map(drop_hidden_cells, items))
        values = self._parse_rows(items)
        shared_names = [name for name in self.recent_rows.columns if name in values.columns]
        profile = ColumnProfile(
            self.recent_rows[shared_names],
            {column_name: column.role for column_name, column in self.columns.items()},
        )
        return list(
            map(
                profile.profile_cells,
                items,
                values.rows(named=True) or [{}] * len(items),
                strict=True,
            )
        )

    def _load_columns(self) -> None:
        """Load the roles and declare them to the encoder, so that 404 can be a category."""
        saved = self.annotation_store.database.load_section(StreamMetadata).columns
        self.columns = {name: Column(**column) for name, column in saved.items()}
        for name, role in self.changed_roles.items():
            self.columns[name] = replace(self.columns[name], role=role)
        if isinstance(encoding := self._finder.encoder, OnlineEncoding):
            encoding.declared |= {
                name: Column(declared_column.role) for name, declared_column in self.columns.items()
            }

    def _parse_cells(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Return the feature columns: numbers as floats, categories and texts as strings."""
        columns = ((series, self.columns.get(series.name, Column("ignored"))) for series in cells)
        return pl.DataFrame(
            [
                column.parse_stream_cells(series)
                for series, column in columns
                if column.role in STATELESS_ENCODERS
            ]
        )

    def _find_unreadable(
        self, cells: pl.DataFrame, values: pl.DataFrame
    ) -> dict[str, UnreadableCells]:
        return {
            series.name: unreadable
            for series in values
            if (
                unreadable := find_unreadable(self.columns[series.name], cells[series.name], series)
            )
        }

    def _restore_unreadable(self, cells: pl.DataFrame, values: pl.DataFrame) -> pl.DataFrame:
        """Put the text of unreadable `cells` back among `values`, for the finder to detect."""
        texts = [
            values[name].cast(pl.String).scatter(unreadable.rows, unreadable.table["text"])
            for name, unreadable in self._find_unreadable(cells, values).items()
        ]
        return values.with_columns(texts) if texts else values

    def _parse_rows(self, rows: list[dict[str, Any]]) -> pl.DataFrame:
        return self._parse_cells(to_frame(rows)) if rows else pl.DataFrame()

    def _build_batch(self, rows: list[dict[str, Any]]) -> Any:
        """Return buffered `rows` in the finder's batch format."""
        return self._restore_unreadable(cells := to_frame(rows), self._parse_cells(cells))

    def _build_items(self, rows: list[dict[str, Any]]) -> list[Any]:
        """Return buffered `rows` in the finder's single-item format."""
        return list(self._build_batch(rows).rows(named=True))


class WarmStartLiveModel(LiveModel):
    """Encodes items with `initial_classifier`, and buffers them with their vectors."""

    def __init__(self, initial_classifier: Classifier, *arguments: Any) -> None:
        self.initial_classifier, self.blocks = (
            initial_classifier,
            initial_classifier.vectorizer_.blocks_,
        )
        super().__init__(*arguments)

    def ingest_batch(self, batch: ReaderBatch, reader: StreamReader) -> Vectors:
        cells = batch.cells
        self._observe_cells(cells.gather_every(1 + 2 * len(cells) // MAX_RECENT_ROWS), reader)
        return self.initial_classifier.vectorize_rows(
            self._align_columns(cells) if batch.vectors is None else batch.vectors
        )

    def build_buffered_cells(
        self, cells: dict[str, Any], values: Vectors, index: int
    ) -> dict[str, Any]:
        item = values.take_rows([index])
        texts = dict(item.unreadable.table.drop("row").rows()) if item.unreadable else {}
        return (
            cells
            | {VECTOR_CELL: item.values[0].tolist()}
            | ({UNREADABLE_CELL: texts} if texts else {})
        )

    def build_classifier(self, reader: StreamReader) -> Classifier:
        finder = self.finder
        if not finder.unusual:
            raise RarefindError(NO_CLASSIFIER_MESSAGE)
        classifier = cast(
            Classifier,
            cast(WarmStartLearner, finder.learner).refit_classifier(list(finder.unusual)),
        )
        if finder.drift_tracker.corrections:
            encoding = classifier.vectorizer_ = copy(classifier.vectorizer_)
            identity = np.repeat([[1.0], [0.0]], self.blocks[-1].stop, axis=1)
            factors, terms = (
                identity if encoding.drift_correction_ is None else encoding.drift_correction_
            )
            zero, one = finder.drift_tracker.corrections[-1].correct_rows(
                np.array([terms, factors + terms])
            )
            encoding.drift_correction_ = np.array([one - zero, zero], np.float32)
        return record_ignored_columns(classifier, self.annotation_store, reader)

    def _align_columns(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Rename a sole text column, and add earlier fields that this batch omits as nulls."""
        encoding = self.initial_classifier.vectorizer_
        expected_names = (
            list(encoding.encoding_.columns) if encoding.encoding_ and encoding.has_names_ else []
        )
        if (
            len(expected_names) == cells.width == 1
            and encoding.roles_[expected_names[0]] in TEXT_ROLES
        ):
            return cells.rename({cells.columns[0]: expected_names[0]})
        seen_names, present_names = (
            set(map(normalise_name, self.columns)),
            set(map(normalise_name, cells.columns)),
        )
        missing_names = [
            name for name in expected_names if normalise_name(name) in seen_names - present_names
        ]
        return cells.with_columns(pl.lit(None).alias(name) for name in missing_names)

    def _create_finder(self, settings: ProjectSettings) -> StreamFinder:
        return StreamFinder.from_model(self.initial_classifier, settings.rate, settings.seed)

    def _build_batch(self, rows: list[dict[str, Any]]) -> Vectors:
        unreadable = UnreadableCells.concat(
            UnreadableCells.from_texts(name, [index], pl.Series([text], dtype=pl.String))
            for index, row in enumerate(rows)
            for name, text in row.get(UNREADABLE_CELL, {}).items()
        )
        return Vectors(
            np.array([row[VECTOR_CELL] for row in rows], np.float32), self.blocks, unreadable
        )

    def _build_items(self, rows: list[dict[str, Any]]) -> list[Any]:
        return [self._build_batch([row]) for row in rows]
