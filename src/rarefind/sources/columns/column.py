"""The schema of one column: its role and the format of its cells."""

from dataclasses import dataclass, replace

import polars as pl

from rarefind.errors import RarefindError
from rarefind.sources.columns import dates, numbers
from rarefind.sources.columns.missing import MISSING_MARKERS
from rarefind.sources.spec import Role


@dataclass(frozen=True)
class Column:
    """A column's role, and the number and date formats for parsing its cells."""

    role: Role
    decimal: str = "."
    unit: str = ""
    day_format: str = dates.ISO_FORMAT

    def parse_cells(self, cells: pl.Series) -> pl.Series:
        """Parse `cells` to floats, datetimes, vectors or strings by role; null if missing."""
        if self.role == "number":
            if isinstance(cells.dtype, pl.Duration):
                return cells.dt.total_microseconds() / 1e6
            if cells.dtype.is_numeric() or cells.dtype == pl.Boolean:
                return cells.cast(pl.Float64)
            return numbers.parse_numbers(cast_to_text(cells), self.decimal, self.unit)
        if self.role == "date":
            return dates.parse_dates(cells, self.day_format)
        if self.role == "embedding":
            return _parse_vectors(cells)
        return cells if self.role == "image" else cast_to_text(cells)

    def parse_stream_cells(self, cells: pl.Series) -> pl.Series:
        """Parse a stream's `cells`, retrying with the other decimal mark on failure.

        The rows that the schema was inferred from may have contained neither mark.
        """
        values = self.parse_cells(cells)
        if self.role == "number" and values.null_count() > cells.null_count():
            fallback_column = replace(self, decimal="." if self.decimal == "," else ",")
            return values.fill_null(fallback_column.parse_cells(cells))
        return values


def cast_to_text(cells: pl.Series) -> pl.Series:
    """Cast `cells` of any dtype to strings. Lists and structs become JSON."""
    if cells.dtype.is_nested():
        record = pl.struct(value=pl.first()).struct.json_encode()
        text = pl.when(pl.first().is_not_null()).then(record.str.slice(9).str.head(-1))
        return cells.to_frame().select(text.alias(cells.name)).to_series()
    if cells.dtype == pl.Binary:
        return cells.bin.encode("base64")
    if isinstance(cells.dtype, pl.Duration):
        return cells.dt.to_string()
    return cells.cast(pl.String)


def parse_labels(cells: pl.Series) -> pl.Series:
    """Parse `cells` as label strings, with null for a missing label.

    R's "NA" is a missing-value marker too, unless the column also has empty cells.
    """
    # An integer column with missing values is usually written as 1.0, 2.0.
    names = cast_to_text(cells).str.strip_chars().str.replace(r"^(-?\d+)\.0$", "${1}")
    missing_markers = [*MISSING_MARKERS] if names.has_nulls() else [*MISSING_MARKERS, "na"]
    return names.set(names.str.to_lowercase().is_in(missing_markers).fill_null(False), None)


def _parse_vectors(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        parts = cells.str.extract_all(r"[^\[\],\s]+")
        cells = cells if parts.list.len().max() == 1 else parts
    if not isinstance(cells.dtype, pl.List | pl.Array) and cells.dtype != pl.Null:
        raise RarefindError(f"Column {cells.name!r} is no embedding: it does not hold lists.")
    return cells.cast(pl.List(pl.Float32), strict=False)
