"""Unreadable cells: those that are not missing, and do not parse as a finite number or a date.

Every reader treats such a cell as missing, and lists it in `UnreadableCells`.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from hashlib import blake2b
from os import sep
from pathlib import Path
from typing import Any, NamedTuple
from warnings import warn

import numpy as np
import polars as pl

from rarefind.sources.columns.column import Column, cast_to_text
from rarefind.sources.columns.missing import MISSING_PATTERN
from rarefind.utils.arrays import Ints, Mask
from rarefind.utils.column_names import normalise_name

PARSED_ROLES = ("number", "date")
_SCHEMA = pl.Schema({"row": pl.Int64, "column": pl.String, "text": pl.String})
_PACKAGE_DIRECTORY = f"{Path(__file__).parents[2]}{sep}"
_MAX_COMPARED_NAMES = 50
_MAX_TEXT_LENGTH = 40
_MAX_DESCRIBED_COLUMNS = 5


@dataclass(frozen=True, eq=False)
class UnreadableCells:
    """`table` has each cell's `row`, `column` and `text`. The text of an absent key is null."""

    table: pl.DataFrame

    @classmethod
    def from_texts(cls, column: str, rows: Any, texts: pl.Series | None) -> UnreadableCells:
        if not len(rows):
            return ALL_READABLE
        text = pl.lit(texts, pl.String).str.head(_MAX_TEXT_LENGTH)
        table = pl.DataFrame({"row": rows}).with_columns(column=pl.lit(column), text=text)
        return cls(table.cast(_SCHEMA))

    @classmethod
    def concat(cls, parts: Iterable[UnreadableCells]) -> UnreadableCells:
        tables = [part.table for part in parts if part]
        return cls(pl.concat(tables)) if tables else ALL_READABLE

    def __len__(self) -> int:
        return self.table.height

    @property
    def rows(self) -> Ints:
        return self.table["row"].to_numpy()

    @cached_property
    def signatures(self) -> Ints:
        """A digest of each cell's column and text, apart from digits: `>900` matches `>950`."""
        pattern = pl.col("text").str.replace_all(r"\d+", "0").fill_null("")
        keys = self.table.select(pl.concat_str("column", pattern, separator="\n")).to_series()
        digests = {key: _hash_text(key) for key in keys.unique()}
        return keys.replace_strict(digests, return_dtype=pl.Int64).to_numpy()

    def filter_cells(self, mask: Mask) -> UnreadableCells:
        return UnreadableCells(self.table.filter(mask))

    def shift_rows(self, offset: int) -> UnreadableCells:
        return UnreadableCells(self.table.with_columns(pl.col("row") + offset)) if self else self

    def take_rows(self, rows: Sequence[int] | Ints) -> UnreadableCells:
        """Return the cells in `rows`, with each row renumbered by its index there."""
        if not self:
            return self
        indices = pl.DataFrame({"row": pl.Series(rows, dtype=pl.Int64)}).with_row_index()
        selected = indices.join(self.table, "row", maintain_order="left")
        return UnreadableCells(
            selected.select(pl.col("index").alias("row").cast(int), "column", "text")
        )

    def count_by_column(self) -> UnreadableCounts:
        if not self:
            return UnreadableCounts()
        groups = self.table.group_by("column", maintain_order=True)
        counts = groups.agg(pl.len(), pl.col("text").first()).iter_rows()
        return UnreadableCounts({name: ColumnCount(*count) for name, *count in counts})


ALL_READABLE = UnreadableCells(_SCHEMA.to_frame())


class ColumnCount(NamedTuple):
    cell_count: int
    example: str | None


@dataclass
class UnreadableCounts:
    """The number of unreadable cells in each column, with the first of them as an example."""

    columns: dict[str, ColumnCount] = field(default_factory=dict)

    def add_counts(self, other: UnreadableCounts) -> None:
        for name, (count, example) in other.columns.items():
            previous = self.columns.get(name, ColumnCount(0, example))
            self.columns[name] = ColumnCount(previous.cell_count + count, previous.example)

    def format_note(self) -> str:
        """Return one line for the user, which is empty if every cell was readable."""
        parts = [
            f"{count:,} in column {name!r}, such as "
            + ("an absent key" if example is None else repr(example))
            for name, (count, example) in self.columns.items()
        ]
        if len(parts) > _MAX_DESCRIBED_COLUMNS:
            parts[_MAX_DESCRIBED_COLUMNS:] = [f"and more, in {len(parts):,} columns in all"]
        return f"Unreadable values: {'; '.join(parts)}." if parts else ""


def find_unreadable(column: Column, cells: pl.Series, values: pl.Series) -> UnreadableCells:
    """Return the unreadable `cells`, given the `values` that were read from them.

    >>> column, cells = Column("number"), pl.Series("ms", ["25", "n/a", None, ">900", "inf"])
    >>> find_unreadable(column, cells, column.parse_cells(cells)).rows.tolist()
    [3, 4]
    """
    if column.role not in PARSED_ROLES:
        return ALL_READABLE
    is_parsed = values.is_finite() if column.role == "number" else values.is_not_null()
    if is_parsed.sum() == cells.count():
        return ALL_READABLE
    rows = (cells.is_not_null() & ~is_parsed.fill_null(False)).arg_true()
    texts = cast_to_text(cells.gather(rows)).str.strip_chars()
    is_present = ~texts.str.contains(MISSING_PATTERN)
    return UnreadableCells.from_texts(cells.name, rows.filter(is_present), texts.filter(is_present))


def find_unreadable_in_frame(columns: Mapping[str, Column], frame: pl.DataFrame) -> UnreadableCells:
    """Read the number and date `columns` of `frame`, and return their unreadable cells."""
    return UnreadableCells.concat(
        find_unreadable(column, frame[name], column.parse_cells(frame[name]))
        for name, column in columns.items()
        if column.role in PARSED_ROLES
    )


def find_unreadable_in_array(names: Sequence[str], values: Any) -> UnreadableCells:
    """Return the infinities in `values`, shape (n_rows, len(names))."""
    if values.dtype.kind != "f" or not values.size:
        return ALL_READABLE
    if not np.isinf([np.fmin.reduce(values, None), np.fmax.reduce(values, None)]).any():
        return ALL_READABLE
    frame = pl.from_numpy(np.asarray(values, np.float64), list(names), orient="row")
    return find_unreadable_in_frame(dict.fromkeys(names, Column("number")), frame)


def find_absent_keys(names: Iterable[Any], records: Sequence[Mapping[Any, Any]]) -> UnreadableCells:
    """Return a cell for each of `names` that a record lacks, ignoring letter case."""
    expected = dict.fromkeys(names).keys()
    incomplete = {
        row: {normalise_name(str(key)) for key in record}
        for row, record in enumerate(records)
        if not record.keys() >= expected
    }
    return UnreadableCells.concat(
        UnreadableCells.from_texts(
            name,
            [row for row, keys in incomplete.items() if normalise_name(name) not in keys],
            None,
        )
        for name in (map(str, expected) if incomplete else ())
    )


def list_similar_names(name: str, unused_names: Sequence[str]) -> list[str]:
    """Return the `unused_names` that could be misspellings of `name`.

    A key that only later records have comes last, so the last names are compared.
    """
    return get_close_matches(name, unused_names[-_MAX_COMPARED_NAMES:], n=5)


def find_misspelt_keys(cells: pl.Series, similar_columns: Iterable[pl.Series]) -> UnreadableCells:
    """Return the empty `cells` whose value went into one of `similar_columns` instead.

    Records with a misspelt key make such a column: it has a value only where `cells` has none.

    >>> find_misspelt_keys(pl.Series("ms", [25, None, None]), [pl.Series([None, 900, None])]).rows
    array([1])
    """
    masks = (column.is_not_null() for column in similar_columns)
    return UnreadableCells.concat(
        UnreadableCells.from_texts(cells.name, mask.arg_true().cast(pl.Int64), None)
        for mask in masks
        if not (mask & cells.is_not_null()).any()
    )


def warn_unreadable(cells: UnreadableCells) -> None:
    """Warn the library's caller, where a result has no flag for `cells`."""
    if cells:
        note = cells.count_by_column().format_note()
        warn(f"{note} They count as missing.", skip_file_prefixes=(_PACKAGE_DIRECTORY,))


def _hash_text(text: str) -> int:
    return int.from_bytes(
        blake2b(normalise_name(text).encode(), digest_size=8).digest(), signed=True
    )
