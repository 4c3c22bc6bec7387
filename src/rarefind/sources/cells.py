"""A table's raw cells, cached as small Parquet part files.

For any input format, this gives random access to rows, reads of single columns, and streaming in
bounded memory.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from rarefind.errors import RarefindError
from rarefind.sources.columns.column import cast_to_text
from rarefind.storage.caching import read_json, write_json
from rarefind.utils import limits
from rarefind.utils.arrays import Ints
from rarefind.utils.prefetch import map_with_prefetch

PART_CELLS = 1_000_000
_MAX_CELLS_IN_MEMORY = 2_000_000
_TRUNCATION_LENGTH = 256
_MAX_CACHED_TAKE_ROWS = 4


def compute_rows_per_part(n_columns: int) -> int:
    return int(np.clip(PART_CELLS // max(n_columns, 1), 1_000, 100_000))


def partition_rows(rows: ArrayLike, row_offsets: Ints) -> tuple[list[tuple[int, Ints]], Ints]:
    """Group `rows` by the parts that begin at `row_offsets`, whose last element is the total.

    Returns pairs of a part index and the row indices within it, and the index array that restores
    the order of `rows`.
    """
    indices = np.asarray(rows, dtype=np.int64).reshape(-1)
    if indices.size and not 0 <= indices.min() <= indices.max() < row_offsets[-1]:
        raise IndexError(f"Row indices must be from 0 to {row_offsets[-1] - 1}.")
    unique_indices, order = np.unique(indices, return_inverse=True)
    groups = np.split(unique_indices, np.searchsorted(unique_indices, row_offsets[1:-1]))
    partitions = [
        (part, group - row_offsets[part]) for part, group in enumerate(groups) if group.size
    ]
    return partitions or [(0, indices)], order


def write_cells(
    directory: Path,
    batches: Iterable[pl.DataFrame],
    source_name: str,
    row_limit: limits.Limit | None = None,
) -> None:
    """Write `batches` as part files. Raise if the table is empty or exceeds a limit."""
    row_counts: list[int] = []
    empty_frames, names = list[pl.DataFrame](), set[str]()

    def iter_checked_batches() -> Iterator[tuple[pl.DataFrame, Path, int]]:
        for batch in batches:
            names.update(batch.columns)
            limits.COLUMNS.check_size(len(names), source_name)
            if batch.height:
                _check_cell_sizes(batch, sum(row_counts), source_name)
                row_counts.append(batch.height)
                empty_frames.append(batch.clear())
                (row_limit or limits.ROWS).check_size(
                    sum(row_counts), f"{source_name}, as far as it was read,"
                )
                yield batch, directory, len(row_counts) - 1

    list(map_with_prefetch(lambda part: _write_part(*part), iter_checked_batches()))
    if not row_counts:
        raise RarefindError(f"{source_name} has no rows of data.")
    schema_frame = concat_frames(empty_frames)
    for part in (
        part
        for part, empty_frame in enumerate(empty_frames)
        if empty_frame.schema != schema_frame.schema
    ):
        part_frame = pl.read_parquet((directory / f"{part}.parquet").read_bytes())
        _write_part(concat_frames([schema_frame, part_frame]), directory, part)
    schema_frame.write_parquet(directory / "schema.parquet")
    write_json(directory / "counts.json", row_counts)


def concat_frames(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate `frames` by column name, casting differing dtypes to a common supertype."""
    if all(frame.schema == frames[0].schema for frame in frames):
        return pl.concat(frames)
    dtypes: dict[str, set[pl.DataType]] = defaultdict(set)
    for name, dtype in (pair for frame in frames for pair in frame.schema.items()):
        dtypes[name] |= {dtype}
    conflicting_names = {
        name
        for name, column_dtypes in dtypes.items()
        if len(column_dtypes) > 1 and _has_dtype_conflict(column_dtypes)
    }
    cast_frames = (
        frame.with_columns(
            cast_to_text(frame[name]) for name in conflicting_names if name in frame.schema
        )
        for frame in frames
    )
    return pl.concat(cast_frames, how="diagonal_relaxed")


def _has_dtype_conflict(dtypes: set[pl.DataType]) -> bool:
    """Whether `dtypes` have no common supertype but string, as with a number and a list."""
    if len({dtype.is_nested() for dtype in dtypes - {pl.Null()}}) > 1:
        return True
    try:
        pl.concat((pl.DataFrame(schema={"": dtype}) for dtype in dtypes), how="vertical_relaxed")
    except pl.exceptions.PolarsError:
        return True
    return False


class CellStore:
    """A reader for the part files that `write_cells` wrote to `directory`."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._row_offsets = np.cumsum([0, *read_json(directory / "counts.json")])
        self.schema = pl.read_parquet((directory / "schema.parquet").read_bytes()).schema
        self.n_parts = len(self._row_offsets) - 1
        self.names = self.schema.names()
        self._read_row_cached = lru_cache(64)(self._read_row)

    def __len__(self) -> int:
        return int(self._row_offsets[-1])

    def read_rows(self, rows: ArrayLike, names: Sequence[str]) -> pl.DataFrame:
        partitions, order = partition_rows(rows, self._row_offsets)
        if not names:
            return pl.DataFrame()
        if self.n_parts == 1 or not order.size:
            return self._first_part[list(names)][partitions[0][1][order]]
        if (
            order.size <= _MAX_CACHED_TAKE_ROWS
        ):  # An item and its neighbours are read several times.
            row_frames = [
                self._read_row_cached(part, int(row))
                for part, part_indices in partitions
                for row in part_indices
            ]
            return concat_frames([row_frames[index] for index in order])[list(names)]
        part_frames = [
            self._scan_parts(names, part)
            .slice(int(part_indices[0]), int(np.ptp(part_indices)) + 1)
            .collect()[part_indices - part_indices[0]]
            for part, part_indices in partitions
        ]
        frame: pl.DataFrame = pl.concat(part_frames)[order]
        return frame

    def iter_batches(self, names: Sequence[str], start: int = 0) -> Iterator[pl.DataFrame]:
        for part, (part_start, part_stop) in enumerate(
            zip(self._row_offsets, self._row_offsets[1:], strict=False)
        ):
            if part_stop > start:
                yield self._scan_parts(names, part).collect()[max(start - part_start, 0) :]

    def iter_columns(self, names: Sequence[str]) -> Iterator[pl.Series]:
        """Yield each of the columns `names` for inference or counting, in bounded memory.

        Long strings are truncated, and nested and binary columns are sampled.
        """
        group_size = max(_MAX_CELLS_IN_MEMORY // len(self), 1)
        n_parts = max(
            len(self.names) // group_size, 1
        )  # Each scan reads about one part's cell count.
        for group_start in range(0, len(names), group_size):
            group = names[group_start : group_start + group_size]
            scans = (
                self._scan_parts(group, part, n_parts) for part in range(0, self.n_parts, n_parts)
            )
            for cells in zip(
                *(list(map(_truncate_column, scan.collect())) for scan in scans), strict=True
            ):
                yield pl.concat(cells, rechunk=True)

    @cached_property
    def _first_part(self) -> pl.DataFrame:
        return self._scan_parts(self.names, 0).collect()

    def _read_row(self, part: int, row: int) -> pl.DataFrame:
        return self._scan_parts(self.names, part).slice(row, 1).collect()

    def _scan_parts(self, names: Sequence[str], first_part: int, n_parts: int = 1) -> pl.LazyFrame:
        files = [
            self._directory / f"{part}.parquet"
            for part in range(self.n_parts)[first_part:][:n_parts]
        ]
        return pl.scan_parquet(files, glob=False, hive_partitioning=False).select(pl.col(names))


def _write_part(batch: pl.DataFrame, directory: Path, part: int) -> None:
    file = directory / f"{part}.parquet"
    batch.write_parquet(file, compression="lz4", statistics=False, row_group_size=8_192)


def _truncate_column(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        return cells.gather(np.arange(min(len(cells), _TRUNCATION_LENGTH)))
    if cells.dtype == pl.String and cells.estimated_size() > _TRUNCATION_LENGTH * len(cells):
        return (
            cells.str.head(_TRUNCATION_LENGTH) + ""
        )  # Copy, so that the long strings can be freed.
    return cells


def _check_cell_sizes(batch: pl.DataFrame, row_offset: int, source_name: str) -> None:
    for cells in batch:
        if cells.dtype == pl.String and cells.estimated_size() > limits.CELL_BYTES.maximum:
            sizes = cells.str.len_bytes()
            row = sizes.arg_max() or 0
            location = f"Row {row_offset + row + 1:,} of column {cells.name!r} in {source_name}"
            limits.CELL_BYTES.check_size(sizes[row] or 0, location)
