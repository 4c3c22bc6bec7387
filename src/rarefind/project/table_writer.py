"""Writing rows to CSV, Parquet or JSON Lines, a batch at a time."""

import gzip
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import IO, Any

import polars as pl

from rarefind.errors import RarefindError
from rarefind.sources.columns.column import Column, cast_to_text
from rarefind.sources.source import Source
from rarefind.storage.atomic import replace_atomically
from rarefind.utils.column_names import match_columns

FORMULA_PATTERN = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"  # noqa: RUF001
SIGNED_NUMBER_PATTERN = r"^\s*[+-]?([.,]?\d[\d.,' \u00a0\u202f]*([eE][+-]?\d+)?%?)?\s*$"
INTEGER_PATTERN = r"^-?(0|[1-9]\d{0,17})$"
DECIMAL_PATTERN = r"^-?(0|[1-9]\d{0,14})(MARK\d+)?([eE][+-]?\d{1,2})?$"

Frames = Iterable[pl.DataFrame]


def write_table(
    frames: Frames,
    path: Path,
    decimal_marks: Mapping[str, str] | None = None,
    sources: Iterable[Path] = (),
) -> None:
    """Write `frames` atomically to `path`, in the format that its suffix selects.

    `decimal_marks` maps column names to decimal marks. In Parquet and JSON Lines, these columns are
    cast from text to numbers if that is lossless: one leading zero or "n/a" keeps a column as text.
    The file's read permissions are limited to those of `sources`.
    """
    write_typed = partial(_write_typed, decimal_marks=decimal_marks or {})
    writers: dict[str, Callable[[Frames, Path], None]] = {
        ".csv": _write_csv,
        ".csv.gz": partial(_write_csv, opener=partial(gzip.open, compresslevel=3)),
        ".tsv": partial(_write_csv, separator="\t"),
        ".parquet": partial(write_typed, sink=pl.LazyFrame.sink_parquet),
        ".jsonl": partial(write_typed, sink=_sink_json_lines),
    }
    suffix = next((suffix for suffix in writers if path.name.lower().endswith(suffix)), None)
    if suffix is None:
        raise RarefindError(f"{path} names no format. End it with one of: {', '.join(writers)}.")
    with replace_atomically(path, sources) as temporary_path:
        writers[suffix](frames, temporary_path)


def get_decimal_marks(
    source: Source, columns: Mapping[str, Column] | None = None
) -> dict[str, str]:
    """Return the decimal mark of each number column in `columns`, by default those of `source`.

    A column is omitted if its mark differs between the source's files.
    """
    number_columns = {
        name: column
        for name, column in (source.columns if columns is None else columns).items()
        if column.role == "number"
    }
    formats_by_file, source_names = (
        source.create_reader(number_columns).table_schemas,
        match_columns(number_columns, source.names, "The source"),
    )
    marks = {
        name: {formats[name].decimal for formats in formats_by_file} for name in number_columns
    }
    return {
        source_names[name]: distinct_marks.pop()
        for name, distinct_marks in marks.items()
        if len(distinct_marks) == 1
    }


def escape_formulas(text: pl.Expr) -> pl.Expr:
    """Prefix an apostrophe to text that a spreadsheet would evaluate, except signed numbers."""
    is_formula = text.str.contains(FORMULA_PATTERN) & ~text.str.contains(SIGNED_NUMBER_PATTERN)
    return pl.when(is_formula).then("'" + text).otherwise(text).name.keep()


def _write_csv(
    frames: Frames, path: Path, separator: str = ",", opener: Callable[..., IO[Any] | Any] = open
) -> None:
    with opener(path, "wb") as file:
        for batch_index, frame in enumerate(frames):
            if batch_index == 0:
                header = pl.DataFrame([frame.columns], orient="row")
                header.select(escape_formulas(pl.all())).write_csv(
                    file, include_header=False, separator=separator
                )
            formatted_frame = pl.DataFrame(
                [column if column.dtype.is_numeric() else cast_to_text(column) for column in frame]
            )
            escaped_frame = formatted_frame.with_columns(escape_formulas(pl.col(pl.String)))
            escaped_frame.write_csv(file, include_header=False, separator=separator)


def _write_typed(
    frames: Frames,
    path: Path,
    decimal_marks: Mapping[str, str],
    sink: Callable[[pl.LazyFrame, Path], object],
) -> None:
    """Spill the batches to disk first, since a column's type depends on all of them."""
    part_paths: list[Path] = []
    integer_patterns = dict.fromkeys(decimal_marks, INTEGER_PATTERN)
    decimal_patterns = {
        name: DECIMAL_PATTERN.replace("MARK", f"[{mark}]") for name, mark in decimal_marks.items()
    }
    for frame in frames:
        integer_patterns, decimal_patterns = (
            _filter_matching_patterns(integer_patterns, frame),
            _filter_matching_patterns(decimal_patterns, frame),
        )
        part_paths.append(path.with_name(f"part-{len(part_paths)}"))
        frame.write_parquet(part_paths[-1], compression="lz4", statistics=False)
    dtypes = dict.fromkeys(decimal_patterns, pl.Float64()) | dict.fromkeys(
        integer_patterns, pl.Int64()
    )
    scan = pl.scan_parquet(part_paths, glob=False, hive_partitioning=False)
    casts = (
        pl.nth(index).str.replace(",", ".", literal=True).cast(dtypes[name])
        for index, name in enumerate(scan.collect_schema())
        if name in dtypes
    )
    sink(scan.with_columns(casts), path)


def _sink_json_lines(rows: pl.LazyFrame, path: Path) -> None:
    rows.with_columns(pl.col(pl.Binary).bin.encode("base64")).sink_ndjson(path)


def _filter_matching_patterns(patterns: Mapping[str, str], frame: pl.DataFrame) -> dict[str, str]:
    """Return the `patterns` that match every cell of their text column in `frame`."""
    text_columns = [cells for cells in frame if cells.name in patterns and cells.dtype == pl.String]
    return {
        column.name: patterns[column.name]
        for column in text_columns
        if column.str.contains(patterns[column.name]).all()
    }
