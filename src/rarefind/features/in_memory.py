"""Vectorisation of in-memory arrays, frames and records."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast
from warnings import warn

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from rarefind.errors import RarefindError
from rarefind.features.encoders.categories import CategoryEncoder
from rarefind.features.encoders.log_templates import LogTemplateEncoder
from rarefind.features.encoders.numbers import NumberEncoder
from rarefind.features.encoders.projected import ProjectedEmbeddingEncoder
from rarefind.features.encoders.tfidf import TfidfEncoder
from rarefind.features.encoding import TableEncoding
from rarefind.features.precomputed import iter_validated_embeddings
from rarefind.features.vectors import Vectors
from rarefind.sources.binary import array_files
from rarefind.sources.columns.column import Column
from rarefind.sources.columns.roles import infer_log_roles, infer_schema, iter_identifier_notes
from rarefind.sources.columns.unreadable import (
    ALL_READABLE,
    PARSED_ROLES,
    UnreadableCells,
    find_absent_keys,
    find_unreadable,
    find_unreadable_in_array,
)
from rarefind.sources.frames import has_column_names, is_record, to_frame, to_series
from rarefind.sources.media.images import LazyImage, hash_content, hash_file
from rarefind.sources.source import Source
from rarefind.sources.spec import NON_FEATURE_ROLES, Roles, check_roles
from rarefind.sources.value_reader import ColumnValues, gather_rows
from rarefind.utils import limits
from rarefind.utils.arrays import Floats
from rarefind.utils.column_names import match_columns, normalise_name

if TYPE_CHECKING:
    from rarefind.features.signal_features import SignalFeatureExtractor

_BATCH_SIZE = 100_000


class InMemoryEncoding:
    """A `TableEncoding` with input handling for in-memory data and for other sources.

    If `encoding_` is None, the items are already vectors. `drift_correction_` holds a factor and an
    offset per column, which undo the drift of a stream's baseline. If `signal_extractor_` is set,
    the items are signals, and `encoding_` encodes their extracted features.
    """

    drift_correction_: Floats | None = None
    signal_extractor_: SignalFeatureExtractor | None = None

    def __init__(
        self, embedding: bool = False, roles: Roles | None = None, encoder: str | None = None
    ) -> None:
        self.embedding = embedding
        self.roles = roles
        self.encoder = encoder

    @classmethod
    def from_table_encoding(
        cls,
        encoding: TableEncoding,
        intensity_range: tuple[float, float] | None = None,
        signal_extractor: SignalFeatureExtractor | None = None,
    ) -> Self:
        """Wrap an `encoding` that was fitted on a source."""
        instance = cls()
        instance.encoding_, instance.blocks_ = encoding, encoding.blocks
        instance.roles_ = {name: column.role for name, column in encoding.columns.items()}
        instance.has_names_, instance.intensity_range_, instance.signal_extractor_ = (
            True,
            intensity_range,
            signal_extractor,
        )
        return instance

    def fit(self, data: Any, y: Any = None) -> Self:
        self.encoding_: TableEncoding | None = None
        self.roles_: Roles = {}
        self.intensity_range_: tuple[float, float] | None = None
        self.has_names_, self.signal_extractor_ = False, None
        if isinstance(data, Vectors):
            self.blocks_ = data.blocks
            return self
        table = _to_table(data)
        if not len(table) or not table.shape[1]:
            raise RarefindError("The data is empty. It needs at least one row and one column.")
        limits.ROWS.check_size(len(table), "The data")
        if array_files.is_series_shape(table.shape) and not self.encoder:
            from rarefind.features.signal_windows import (
                extract_series_features,
                fit_series_extractor,
            )

            self.signal_extractor_ = fit_series_extractor(table)
            data = extract_series_features(self.signal_extractor_, table)
            self.encoding_ = TableEncoding.from_number_encoder(
                NumberEncoder.fit(data.columns, data.to_numpy())
            )
            self.roles_ = dict.fromkeys(data.columns, "number")
        elif isinstance(table, np.ndarray) and table.ndim > 2:
            self.intensity_range_ = array_files.estimate_stack_range(table)
            rows = _InMemoryRows({"image": self._wrap_images(table)}, {"image": Column("image")})
            self.encoding_, self.roles_ = TableEncoding.fit(rows, self.encoder), {"image": "image"}
        elif isinstance(table, np.ndarray) and not self.roles:
            limits.COLUMNS.check_size(table.shape[1], "The data")
            names = [f"column_{index + 1}" for index in range(table.shape[1])]
            self.encoding_ = TableEncoding.from_number_encoder(
                NumberEncoder.fit(names, table, self.embedding)
            )
            self.roles_ = dict.fromkeys(names, "number")
        else:
            self.encoding_ = self._fit_frame(to_frame(table))
        self.has_names_ = has_column_names(data) or is_record(data)
        self.blocks_ = self.encoding_.blocks
        return self

    def transform(self, data: Any) -> Floats:
        """Return shape (n_items, n_columns). One record counts as a batch of one."""
        return self.vectorize(data).values

    def vectorize(self, data: Any) -> Vectors:
        """Return the values of `transform` with their blocks and unreadable cells."""
        if isinstance(data, Vectors):
            _check_width(data.values.shape[-1], self.blocks_[-1].stop)
            return replace(data, blocks=self.blocks_)
        values, unreadable = self._encode_data(data)
        return Vectors(self._apply_drift_correction(values), self.blocks_, unreadable)

    def vectorize_source(self, source: Source) -> Iterator[Vectors]:
        """Yield the vectors of `source` in batches."""
        if (encoding := self.encoding_) is None:
            for values in iter_validated_embeddings(source, self.blocks_[-1].stop):
                yield Vectors(self._apply_drift_correction(values), self.blocks_)
        elif self.signal_extractor_:
            from rarefind.features.signal_windows import (
                extract_window_features,
                load_segment_windows,
            )

            yield self.vectorize(
                extract_window_features(self.signal_extractor_, load_segment_windows(source))
            )
        else:
            names = dict(
                zip(columns := self.match_source_columns(source), encoding.columns, strict=True)
            )
            for batch, unreadable in source.create_reader(columns).iter_checked_batches():
                values = encoding.encode({names[name]: cells for name, cells in batch.items()})
                yield Vectors(self._apply_drift_correction(values), self.blocks_, unreadable)

    def match_source_columns(self, source: Source) -> dict[str, Column]:
        """Return the columns to read from `source`, matched by position if fitted on an array."""
        columns = self.encoding_.columns if self.encoding_ and not self.signal_extractor_ else {}
        if not columns or self.has_names_ or self.intensity_range_ is not None:
            return columns
        _check_width(len(source.names), len(self.roles_))
        names = dict(zip(self.roles_, source.names, strict=True))
        return {names[name]: column for name, column in columns.items()}

    def contents(self) -> list[str]:
        """Return sentences that state what the encoders store of the training data."""
        if self.signal_extractor_:
            return ["The channels' names, their usual spectrum and their usual shapes. No samples."]
        lines = ["The names, units and usual ranges of the columns."] if self.encoding_ else []
        for encoder in self.encoding_.encoders if self.encoding_ else ():
            if isinstance(encoder, CategoryEncoder):
                digest_count = len(encoder.counts or encoder.frequent_digests)
                counts = ", with their counts" if encoder.counts else ""
                lines.append(f"Digests of {digest_count:,} values of {encoder.name!r}{counts}.")
            elif isinstance(encoder, LogTemplateEncoder):
                lines.append(f"Digests of the shapes of {encoder.name!r}, and their usual numbers.")
            elif isinstance(encoder, TfidfEncoder):
                lines.append(
                    f"Digests of {len(encoder.term_digests):,} words and character n-grams of "
                    f"{encoder.name!r}. The n-grams are short enough to guess, and reveal words."
                )
            elif isinstance(encoder, ProjectedEmbeddingEncoder):
                lines.append(f"Averages of {encoder.name!r}, and its encoder, {encoder.model}.")
        if any(line.startswith("Digests") for line in lines):
            lines.append("Anyone who guesses a value or a word can confirm it from its digest.")
        return lines

    def _apply_drift_correction(self, values: Floats) -> Floats:
        return (
            values
            if self.drift_correction_ is None
            else values * self.drift_correction_[0] + self.drift_correction_[1]
        )

    def _encode_data(self, data: Any) -> tuple[Floats, UnreadableCells]:
        if self.encoding_ is None:
            vectors = _to_finite_vectors(data)
            _check_width(vectors.shape[-1], self.blocks_[-1].stop)
            return vectors, ALL_READABLE
        encoding = self.encoding_
        data = [data] if is_record(data) else data
        if self.has_names_ and isinstance(data, list) and has_column_names(data):
            values, unreadable = _read_records(data, encoding.columns)
            return encoding.encode(values), unreadable
        table = _to_table(data, len(self.roles_))
        if not len(table):
            return np.zeros((0, self.blocks_[-1].stop), np.float32), ALL_READABLE
        if self.signal_extractor_ and isinstance(table, np.ndarray):
            from rarefind.features.signal_windows import extract_series_features

            return self._encode_data(extract_series_features(self.signal_extractor_, table))
        if len(table.shape) > 2 and list(self.roles_.values()) == ["image"]:
            return encoding.encode(
                dict.fromkeys(self.roles_, self._wrap_images(table))
            ), ALL_READABLE
        if len(table.shape) > 2 or (
            self.intensity_range_ is not None and isinstance(table, np.ndarray)
        ):
            raise RarefindError("Images and rows of a table cannot be classified by one model.")
        if not (self.has_names_ and has_column_names(data)):
            _check_width(table.shape[1], len(self.roles_))
            first_encoder = encoding.encoders[0]
            is_all_numeric = isinstance(first_encoder, NumberEncoder) and len(
                first_encoder.names
            ) == len(self.roles_)
            if is_all_numeric and isinstance(table, np.ndarray):
                unreadable = find_unreadable_in_array(list(self.roles_), table)
                return cast(NumberEncoder, first_encoder).encode_array(table), unreadable
            table = to_frame(table)
            table = table.rename(dict(zip(table.columns, self.roles_, strict=True)))
        values, unreadable = _read_frame(table, encoding.columns)
        encoded = np.empty((len(table), self.blocks_[-1].stop), np.float32)
        for start in range(0, len(table), _BATCH_SIZE):
            batch = {name: cells[start : start + _BATCH_SIZE] for name, cells in values.items()}
            encoded[start : start + _BATCH_SIZE] = encoding.encode(batch)
        return encoded, unreadable

    def _fit_frame(self, frame: pl.DataFrame) -> TableEncoding:
        limits.COLUMNS.check_size(frame.width, "The data")
        check_roles(requested_roles := self.roles or {})
        roles = {
            column_name: requested_roles[name]
            for name, column_name in match_columns(
                requested_roles, frame.columns, "The data"
            ).items()
        }
        roles = (
            infer_log_roles(frame.columns, [c.name for c in frame if c.dtype == pl.String]) | roles
        )
        if self.embedding:
            roles = {cells.name: "number" for cells in frame if cells.dtype.is_float()} | roles  # type: ignore[assignment]
        columns = infer_schema(frame, roles)
        for name, column in columns.items():
            if column.role == "image":  # Relative paths have no base directory here.
                columns[name] = Column("identifier")
        if all(column.role in NON_FEATURE_ROLES for column in columns.values()):
            numeric = [c.name for c in frame if c.dtype.is_numeric() and c.name not in roles]
            columns |= dict.fromkeys(numeric, Column("number"))
        for note in iter_identifier_notes(
            columns, roles, (c.name for c in frame if c.dtype.is_numeric())
        ):
            warn(note, stacklevel=4)
        self.roles_ = {name: column.role for name, column in columns.items()}
        used_columns = {
            name: column for name, column in columns.items() if column.role not in NON_FEATURE_ROLES
        }
        values = {
            name: column.parse_cells(frame.get_column(name))
            for name, column in used_columns.items()
        }
        return TableEncoding.fit(_InMemoryRows(values, used_columns), self.encoder, self.embedding)

    def _wrap_images(self, stack: Any) -> list[LazyImage]:
        images = array_files.view_as_images(stack, "The data")
        return [
            LazyImage(hash_content(image.tobytes()), image, self.intensity_range_)
            for image in images
        ]


class _InMemoryRows:
    """In-memory columns that implement `ScannableRows`."""

    def __init__(self, values: ColumnValues, columns: dict[str, Column]) -> None:
        self._values, self.columns = values, columns

    def __len__(self) -> int:
        return len(next(iter(self._values.values())))

    def take(self, rows: ArrayLike, names: Sequence[str]) -> ColumnValues:
        return {name: gather_rows(self._values[name], np.asarray(rows)) for name in names}

    def iter_columns(self, names: Sequence[str]) -> Iterator[pl.Series]:
        return (self._values[name] for name in names)


def _to_table(data: Any, width: int = 1) -> Any:
    """Return a numeric array or a frame. 1-D `data` is one row if `width` > 1, else a column."""
    if has_column_names(data):
        return to_frame(data)
    if hasattr(data, "toarray"):
        limits.COLUMNS.check_size(data.shape[1], "The data")
        data = data.astype(np.float32).toarray()
    if isinstance(data, str | bytes) or not hasattr(data, "__len__"):
        raise RarefindError(
            f"The data is a {type(data).__name__}. Pass an array, a frame or a list of records."
        )
    try:
        array = np.asarray(data)
    except ValueError:
        raise RarefindError("The rows of the data differ in length.") from None
    if array.ndim < 2:
        array = array.reshape((1, -1) if width > 1 and array.size else (-1, 1))
    if array.dtype.kind in "buif":
        return array
    if array.ndim > 2:
        raise RarefindError("An array of three or more dimensions must hold images, as numbers.")
    return to_frame(
        array if isinstance(data, np.ndarray) else np.array(data, object).reshape(array.shape)
    )


def _to_finite_vectors(data: Any) -> Floats:
    try:
        values = np.atleast_2d(np.asarray(data, np.float32))
    except TypeError, ValueError:
        values = np.full((1, 1), np.nan, np.float32)
    if not np.isfinite(values).all():
        raise RarefindError("This model takes embeddings: rows of finite numbers.")
    return values


def _check_width(width: int, expected: int) -> None:
    if width != expected:
        raise RarefindError(f"The data has {width:,} columns, but the model takes {expected:,}.")


def _read_frame(
    frame: pl.DataFrame, columns: Mapping[str, Column]
) -> tuple[ColumnValues, UnreadableCells]:
    names = match_columns(columns, frame.columns, "The data")
    cells = {name: frame.get_column(names[name]).alias(name) for name in columns}
    values = {name: _parse_column(cells[name], column) for name, column in columns.items()}
    unreadable = (find_unreadable(columns[name], cells[name], values[name]) for name in columns)
    return values, UnreadableCells.concat(unreadable)


def _parse_column(cells: pl.Series, column: Column) -> Any:
    """Parse `cells` in the format of `column`. If over 10% fail, infer their format again."""
    if column.role == "image":
        return [cell and LazyImage(hash_file(Path(cell)), Path(cell)) for cell in cells]
    values = column.parse_cells(cells)
    if values.count() < 0.9 * cells.count():
        with suppress(RarefindError):  # No other format fits, so the cells are unreadable.
            inferred = infer_schema(
                [cells], {cells.name: column.role}, reference_schema={cells.name: column}
            )
            values = inferred[cells.name].parse_cells(cells)
    return values


def _read_records(
    records: list[Mapping[Any, Any]], columns: Mapping[str, Column]
) -> tuple[ColumnValues, UnreadableCells]:
    """Parse `records`. Native numbers and strings are used without building a series."""
    unreadable = []
    if not all(record.keys() >= columns.keys() for record in records):
        parsed_names = (name for name, column in columns.items() if column.role in PARSED_ROLES)
        unreadable.append(find_absent_keys(parsed_names, records))
        canonical_names = {normalise_name(name): name for name in columns}
        renamed = [
            {canonical_names.get(normalise_name(str(k)), k): v for k, v in r.items()}
            for r in records
        ]
        if all(record.keys().isdisjoint(columns) for record in renamed):
            match_columns(columns, list(map(str, records[0])), "The record")
        records = [new | dict(old) for new, old in zip(renamed, records, strict=True)]
    values: ColumnValues = {}
    for name, column in columns.items():
        cells = [record.get(name) for record in records]
        native_types = _NATIVE_TYPES.get(column.role, ())
        is_native = native_types and all(
            cell is None or isinstance(cell, native_types) for cell in cells
        )
        if is_native and inf not in cells and -inf not in cells:
            values[name] = cells
        else:
            values[name] = _parse_column(series := to_series(cells).alias(name), column)
            unreadable.append(find_unreadable(column, series, values[name]))
    return values, UnreadableCells.concat(unreadable)


_NATIVE_TYPES: dict[str, tuple[type, ...]] = {"number": (float, int, np.number), "category": (str,)}
