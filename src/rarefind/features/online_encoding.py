"""Online encoding of a stream's vectors and records, with no pass over the data beforehand."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import asdict
from math import isfinite, nan
from operator import itemgetter
from struct import Struct
from struct import error as StructError
from typing import Any, Self

import numpy as np
import polars as pl

from rarefind.errors import RarefindError
from rarefind.features.encoders.encoder import build_blocks
from rarefind.features.encoders.stateless import (
    HashedCategoryEncoder,
    HashedMessageEncoder,
    HashedTextEncoder,
    RawNumberEncoder,
)
from rarefind.features.vectors import Block, Vectors
from rarefind.sources.columns.column import Column
from rarefind.sources.columns.missing import drop_missing
from rarefind.sources.columns.roles import infer_stream_column
from rarefind.sources.columns.unreadable import (
    ALL_READABLE,
    UnreadableCells,
    find_absent_keys,
    find_unreadable,
    find_unreadable_in_array,
)
from rarefind.sources.frames import has_column_names, is_record, to_frame, to_series
from rarefind.utils.arrays import Floats
from rarefind.utils.column_names import normalise_name
from rarefind.utils.limits import COLUMNS

STATELESS_ENCODERS: dict[str, type[RawNumberEncoder | HashedCategoryEncoder]] = {
    "number": RawNumberEncoder,
    "category": HashedCategoryEncoder,
    "text": HashedTextEncoder,
    "message": HashedMessageEncoder,
}
MAX_LATE_FIELDS = 200
"""Limit on fields added after the first item. A log can have an unbounded number of keys."""


class OnlineEncoding:
    """Assigns each field a role and output columns at its first non-missing value.

    Missing and unreadable values are encoded as non-finite. Dates get no column, because every date
    in a stream is novel.
    """

    def __init__(self) -> None:
        self.declared: dict[Hashable, Column] = {}  # Overrides inference from the first value.
        self.names: list[Hashable] = []
        self.fields: dict[Hashable, Column] = {}
        self.named = False
        self._build_layout()

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_json, (self.to_json(),), {"declared": self.declared}

    def to_json(self) -> dict[str, Any]:
        kinds = [[name, *asdict(column).values()] for name, column in self.fields.items()]
        return {"names": self.names, "named": self.named, "kinds": kinds}

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        encoding = cls()
        encoding.names, encoding.named = saved["names"], saved["named"]
        encoding._add_fields({name: Column(*attributes) for name, *attributes in saved["kinds"]})
        return encoding

    def encode_one(self, item: Any, add_fields: bool = True) -> Floats:
        """Return shape (1, width), in a buffer that the next call overwrites."""
        try:  # Fast path: most items have the same fields as the previous one.
            if len(item) == self._fast_path_field_count:
                if self.named:
                    self._pack_numbers(self._buffer, 0, *self._get_numbers(item))
                    for name, byte_range, encode_value in self._string_fields:
                        self._buffer[byte_range] = encode_value(item[name])
                    return self._row
                cells = item.tolist() if type(item) is np.ndarray else item
                if not self._string_fields and type(cells) in (list, tuple):
                    self._pack_numbers(self._buffer, 0, *cells)
                    return self._row
        except LookupError, TypeError, OverflowError, StructError:
            pass
        record = self._to_record(item, add_fields)
        self._row[:] = nan
        for name, value in record.items():
            if name in self._encoders:
                encoder, offset = self._encoders[name]
                self._buffer[4 * offset : 4 * (offset + encoder.width)] = encoder.encode_value(
                    value
                )
        return self._row

    def vectorize_one(self, item: Any, add_fields: bool = True) -> Vectors:
        """Return the row of `encode_one` with its unreadable cells."""
        row, unreadable = self.encode_one(item, add_fields), ALL_READABLE
        if names := self._find_nonfinite(row):
            record = self._to_record(item, add_fields=False)
            cells = {name: to_series([record.get(name)]) for name in names}
            unreadable = self._find_unreadable(cells, [record])
        return Vectors(row, self.blocks, unreadable)

    def vectorize_many(self, items: Any, add_fields: bool = True) -> Iterator[Vectors]:
        """Yield an array, a frame or a list in batches, split at each row that adds a field."""
        items = [items] if is_record(items) else items
        records = items if isinstance(items, list | tuple) and has_column_names(items) else []
        if not has_column_names(items):
            array = np.asarray(items, None if isinstance(items, np.ndarray) else object)
            if array.ndim != 2 and array.size:
                raise RarefindError(
                    f"Expected a table of items, not shape {array.shape}. For one, pass [item]."
                )
            if not len(array):
                return
            self._to_record(array[0], add_fields)
            if array.dtype.kind in "fiub" and len(self.names) == self.width == len(self.fields):
                with np.errstate(over="ignore"):
                    rows = np.array(array, np.float32, order="C")
                yield Vectors(
                    rows, self.blocks, find_unreadable_in_array([*map(str, self.fields)], rows)
                )
                return
            frame, is_named = to_frame(array), False
        else:
            frame, is_named = to_frame(items), True
        while len(frame):
            first_row = frame.row(0, named=True) if is_named else frame.row(0)
            columns = dict(zip(self._to_record(first_row, add_fields), frame, strict=False))
            untyped_columns = [
                c for name, c in columns.items() if name not in self.fields and add_fields
            ]
            stop = min(map(_find_first_non_missing, untyped_columns), default=len(frame)) or len(
                frame
            )
            rows = self._encode_columns(
                {name: cells[:stop] for name, cells in columns.items()}, stop
            )
            incomplete = {n: columns.get(n, pl.Series())[:stop] for n in self._find_nonfinite(rows)}
            yield Vectors(rows, self.blocks, self._find_unreadable(incomplete, records[:stop]))
            frame, records = frame[stop:], records[stop:]

    def _find_nonfinite(self, rows: Floats) -> list[Hashable]:
        """Return the number fields that are missing or unreadable in any of `rows`."""
        if (is_finite := np.isfinite(rows)).all():
            return []
        is_complete = is_finite.all(axis=0)
        return [name for name, (_, index) in self._encoders.items() if not is_complete[index]]

    def _find_unreadable(
        self, columns: Mapping[Hashable, pl.Series], records: Sequence[Mapping[Any, Any]]
    ) -> UnreadableCells:
        """Check the number fields among `columns`. Those of the first item are required keys."""
        numbers = {n: self.fields[n] for n in columns if self.fields[n].role == "number"}
        unreadable = [
            find_unreadable(column, columns[n].alias(str(n)), column.parse_stream_cells(columns[n]))
            for n, column in numbers.items()
            if columns[n].count()
        ]
        required = [name for name in self.names if name in numbers and self.named]
        return UnreadableCells.concat([*unreadable, find_absent_keys(required, records)])

    def _encode_columns(self, columns: Mapping[Hashable, pl.Series], n_rows: int) -> Floats:
        rows = np.full((self.width, n_rows), nan, np.float32)
        for name, cells in columns.items():
            if name in self._encoders:
                encoder, offset = self._encoders[name]
                rows[offset : offset + encoder.width] = encoder.encode({encoder.name: cells}).T
        return np.ascontiguousarray(rows.T)

    def _to_record(self, item: Any, add_fields: bool) -> dict[Hashable, Any]:
        """Return `item` keyed by the known field names. Register new fields if `add_fields`."""
        is_named = hasattr(item, "keys")
        if not is_named and np.asarray(item, object).ndim != 1:
            raise RarefindError("An item is a vector or a dict. Wrap a scalar in a list.")
        record = dict(item) if is_named else dict(enumerate(item))
        if not self.names and add_fields:
            if not record:
                raise RarefindError("The first item is empty. Give it at least one value.")
            COLUMNS.check_size(len(record), "The item")
            self.names, self.named = list(record), is_named
        if not (is_named and self.named):
            if len(record) != len(self.names):
                raise RarefindError(
                    f"This item has {len(record)} values, and earlier ones had {len(self.names)}."
                )
            record = dict(zip(self.names, record.values(), strict=True))
        elif not record.keys() <= self.fields.keys():
            known_names = {normalise_name(str(name)): name for name in [*self.names, *self.fields]}
            canonical_names = {
                n: n if n in self.fields else known_names.get(normalise_name(str(n)), n)
                for n in record
            }
            record = {
                canonical_names[n] if canonical_names[n] not in record else n: v
                for n, v in record.items()
            }
            if not add_fields and not record.keys() & self.fields.keys():
                fields = ", ".join(map(str, self.names[:8]))
                raise RarefindError(f"These items have none of the stream's fields: {fields}.")
        if add_fields:
            new_fields = {name: value for name, value in record.items() if name not in self.fields}
            self._add_fields(
                {name: self._infer_column(name, value) for name, value in new_fields.items()}
            )
        return record

    def _infer_column(self, name: Hashable, value: Any) -> Column | None:
        if name in self.declared or value is None:
            return self.declared.get(name)
        if isinstance(value, float | np.floating) and not isfinite(value):
            return None
        is_numeric = isinstance(value, int | float | np.number)
        if isinstance(value, bool | np.bool_) or (is_numeric and not self.named):
            return Column("number")
        column = infer_stream_column(to_series([value]).alias(str(name)))
        return (
            column
            if not column or column.role in (*STATELESS_ENCODERS, "date")
            else Column("category")
        )

    def _add_fields(self, columns: Mapping[Hashable, Column | None]) -> None:
        previous_count = len(self.fields)
        for name, column in columns.items():
            if column and len(self.fields) < len(self.names) + MAX_LATE_FIELDS:
                self.fields[name] = column
        if len(self.fields) > previous_count:
            self._build_layout()

    def _build_layout(self) -> None:
        """Assign column offsets, and build the struct for the fast path of `encode_one`."""
        self._encoders: dict[Hashable, tuple[RawNumberEncoder | HashedCategoryEncoder, int]] = {}
        self._string_fields: list[tuple[Hashable, slice, Any]] = []
        self.width, number_names, struct_format = 0, [], "="
        for name, column in self.fields.items():
            if column.role not in STATELESS_ENCODERS:
                continue
            encoder, offset = STATELESS_ENCODERS[column.role](str(name), column), self.width
            self._encoders[name], self.width = (encoder, offset), offset + encoder.width
            if column.role == "number":
                number_names.append(name)
            else:
                self._string_fields.append(
                    (name, slice(4 * offset, 4 * self.width), encoder.encode_value)
                )
            struct_format += "f" if column.role == "number" else f"{4 * encoder.width}x"
        specs = [spec for encoder, _ in self._encoders.values() for spec in encoder.block_specs]
        self.blocks: tuple[Block, ...] = build_blocks(specs)
        self._buffer = bytearray(4 * self.width)
        self._row = np.frombuffer(self._buffer, np.float32).reshape(1, self.width)
        self._pack_numbers = Struct(struct_format).pack_into
        self._get_numbers = (
            itemgetter(*number_names)
            if len(number_names) > 1
            else lambda item: [item[n] for n in number_names]
        )
        is_in_order = self.named or list(self.fields) == self.names
        self._fast_path_field_count = len(self.fields) if self.fields and is_in_order else -1


def _find_first_non_missing(cells: pl.Series) -> int:
    """Return the index of the first non-missing cell, or `len(cells)` if there is none."""
    values = cells.filter(cells.is_finite()) if cells.dtype.is_float() else drop_missing(cells)
    return (cells.index_of(values[0]) or 0) if len(values) else len(cells)
