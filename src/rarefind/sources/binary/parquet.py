"""Parquet, Arrow and Delta tables, in batches."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

import polars as pl

from rarefind.errors import RarefindError, import_optional
from rarefind.sources.cells import compute_rows_per_part
from rarefind.sources.frames import flatten_structs
from rarefind.sources.spec import SourceSpec
from rarefind.utils import limits

_IGNORE_TIMEZONE_ERROR_SETTING = (
    "POLARS_IGNORE_TIMEZONE_PARSE_ERROR",
    "1",
)  # Polars panics on +05:30 without it.
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def read_parquet(file: Path, spec: SourceSpec, notes: list[str]) -> Iterator[pl.DataFrame]:
    os.environ.setdefault(*_IGNORE_TIMEZONE_ERROR_SETTING)
    scan = pl.scan_parquet(file, glob=False, hive_partitioning=False)
    root = Path(spec.path).expanduser()
    base_directory = next(directory for directory in (root, *root.parents) if directory.exists())
    directories = (
        file.relative_to(base_directory).parts[:-1] if file.is_relative_to(base_directory) else ()
    )
    return _iter_batches(add_partition_columns(scan, directories), file.name, spec)


def read_arrow(file: Path, spec: SourceSpec, notes: list[str]) -> Iterator[pl.DataFrame]:
    """Read Feather, or the Arrow IPC file or stream format."""
    os.environ.setdefault(*_IGNORE_TIMEZONE_ERROR_SETTING)
    with file.open("rb") as content:
        is_stream = content.read(6) != b"ARROW1"
    scan = pl.read_ipc_stream(file).lazy() if is_stream else pl.scan_ipc(file, glob=False)
    return _iter_batches(scan, file.name, spec)


def read_delta(file: Path, spec: SourceSpec, notes: list[str]) -> Iterator[pl.DataFrame]:
    """Read the latest version of a Delta table. `file` is a commit in its log directory."""
    deltalake, root = import_optional("deltalake", "databases"), file.parent.parent
    try:
        yield from _iter_batches(pl.scan_delta(deltalake.DeltaTable(root)), root.name, spec)
    except deltalake.exceptions.DeltaError as error:
        reason = str(error).splitlines()[0]
        raise RarefindError(f"{root.name} cannot be read as a Delta table: {reason}") from None


def _iter_batches(scan: pl.LazyFrame, source_name: str, spec: SourceSpec) -> Iterator[pl.DataFrame]:
    n_rows, schema = scan.select(pl.len()).collect().item(), scan.collect_schema()
    spec.row_limit.check_size(n_rows, source_name)
    limits.COLUMNS.check_size(len(schema), source_name)
    head = scan.head(100).collect()
    batch_size = compute_rows_per_part(
        max(len(schema), int(head.estimated_size()) // 16 // max(head.height, 1))
    )
    for start in range(0, n_rows, 10 * batch_size):
        for batch in scan.slice(start, 10 * batch_size).collect().iter_slices(batch_size):
            yield flatten_structs(batch)


def add_partition_columns(scan: pl.LazyFrame, directories: Sequence[str]) -> pl.LazyFrame:
    """Add a column for each Hive partition in `directories`, such as `year=2024`."""
    pairs = (map(unquote, directory.split("=", 1)) for directory in directories if "=" in directory)
    keys = {key: None if value == _NULL_PARTITION else value for key, value in pairs}
    schema = scan.collect_schema()
    return scan.with_columns(
        pl.lit(keys[key], pl.String).alias(key) for key in keys if key not in schema
    )
