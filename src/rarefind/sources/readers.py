"""The reader for each table format. A reader yields batches of raw cells."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import fastexcel
import polars as pl

from rarefind.errors import RarefindError
from rarefind.sources.binary.databases import read_duckdb, read_sqlite
from rarefind.sources.binary.parquet import read_arrow, read_delta, read_parquet
from rarefind.sources.binary.signatures import detect_binary_format
from rarefind.sources.binary.workbooks import read_workbook
from rarefind.sources.spec import SourceSpec
from rarefind.sources.text.decoding import get_format_suffix
from rarefind.sources.text.documents import read_arff, read_json
from rarefind.sources.text.file_reader import read_delimited
from rarefind.utils.column_names import make_unique_names, normalise_name

Reader = Callable[[Path, SourceSpec, list[str]], Iterator[pl.DataFrame]]
READERS: dict[str, Reader] = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".data"), read_delimited),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".feather", ".arrow", ".arrows", ".ipc"), read_arrow),
    **dict.fromkeys((".jsonl", ".ndjson", ".json", ".geojson"), read_json),
    ".arff": read_arff,
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), read_workbook),
}
_READERS_BY_SIGNATURE: dict[str, Reader] = {
    "SQLite": read_sqlite,
    "DuckDB": read_duckdb,
    "Arrow": read_arrow,
    "Parquet": read_parquet,
}
DELTA_LOG = "_delta_log"


def select_reader(file: Path) -> Reader:
    """Return the reader for `file` by its suffix, or else its signature. The default is CSV."""
    suffix_reader = READERS.get(get_format_suffix(file), read_delimited)
    if file.parent.name == DELTA_LOG:
        return read_delta
    if suffix_reader is not read_delimited or not (format_name := detect_binary_format(file)):
        return suffix_reader
    if format_name not in _READERS_BY_SIGNATURE:
        raise RarefindError(
            f"{file.name} is in the {format_name} format, which rarefind does not read. "
            "Unpack it, or save its data as CSV or Parquet."
        )
    return _READERS_BY_SIGNATURE[format_name]


def read_tables(
    files: Sequence[Path], spec: SourceSpec, notes: list[str]
) -> Iterator[pl.DataFrame]:
    """Yield the batches of `files` in order, with column names in one letter case."""
    canonical_names: dict[str, str] = {}
    for file in files:
        try:
            for batch in select_reader(file)(file, spec, notes):
                names = make_unique_names(batch.columns)
                batch.columns = make_unique_names(
                    canonical_names.get(normalise_name(name), name) for name in names
                )
                if len(files) > 1 and len(set(map(normalise_name, names))) == len(names):
                    canonical_names = {
                        normalise_name(name): name for name in names
                    } | canonical_names
                yield batch
        except (
            pl.exceptions.PolarsError,
            pl.exceptions.PanicException,
            fastexcel.FastExcelError,
        ) as error:
            reason = str(error).partition("\n")[0]
            raise RarefindError(
                f"{file.name} cannot be read as {get_format_suffix(file)}: {reason}"
            ) from None
