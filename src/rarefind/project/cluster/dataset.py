"""Many Parquet files as one table, which workers process in batches."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from rarefind.errors import RarefindError
from rarefind.features.encoding import TableEncoding
from rarefind.features.scaling import Scaler
from rarefind.models.ensemble import CHUNK_SIZE
from rarefind.project.cluster.files import (
    ParquetFileInfo,
    inspect_file,
    is_local,
    list_files,
    scan_file,
)
from rarefind.project.cluster.workers import WorkerPool
from rarefind.project.item_keys import normalise_keys
from rarefind.sources.cells import concat_frames
from rarefind.sources.columns.column import Column, cast_to_text
from rarefind.sources.frames import flatten_structs
from rarefind.sources.value_reader import ColumnValues
from rarefind.utils.arrays import Floats, Ints
from rarefind.utils.column_names import make_unique_names, match_columns, normalise_name
from rarefind.utils.parallel import map_chunks

POSITION_COLUMN, ID_COLUMN = "\x1erow", "\x1eid"
"""Every batch has these two columns: a row's position in the whole table, and its stable id."""
BATCH_ROWS, BATCH_BYTES = 500_000, 32_000_000
MAX_ENCODED_VALUES = 2_000_000


@dataclass(frozen=True)
class DatasetPartition:
    """One task: some `rows` of a file, whose first row has position `start` and id `first_id`."""

    file: ParquetFileInfo
    start: int
    first_id: int
    rows: range


@dataclass(frozen=True)
class CommonSchema:
    """The columns and types that every file's batches are converted to."""

    url: str
    empty_frame: pl.DataFrame
    id: str | None

    def map_partition[Result](
        self, function: Callable[[pl.DataFrame], Result], partition: DatasetPartition
    ) -> list[Result]:
        rows = partition.rows
        with scan_file(self.url, partition.file) as scan:
            slices = (
                scan.slice(offset_row, min(rows.step, rows.stop - offset_row)).collect()
                for offset_row in rows
            )
            return [
                function(self._conform_batch(*batch, partition))
                for batch in zip(slices, rows, strict=True)
            ]

    def _conform_batch(
        self, cells: pl.DataFrame, offset: int, partition: DatasetPartition
    ) -> pl.DataFrame:
        cells = concat_frames(
            [
                self.empty_frame,
                _normalise_column_names(flatten_structs(cells), self.empty_frame.columns),
            ]
        )
        numbers = pl.int_range(offset, offset + len(cells), eager=True)
        ids = numbers + partition.first_id if self.id is None else _format_ids(cells[self.id])
        return cells.with_columns(
            (numbers + partition.start).alias(POSITION_COLUMN), ids.alias(ID_COLUMN)
        )


class DistributedDataset:
    """`first_ids` holds each file's first row id. By default, a row's id is its position."""

    def __init__(
        self,
        workers: WorkerPool,
        url: str,
        files: Sequence[ParquetFileInfo],
        id: str | None = None,
        first_ids: Sequence[int] | None = None,
    ) -> None:
        self.workers, self.url, self.partitions = workers, url, list[DatasetPartition]()
        *starts, self._length = accumulate((file.rows for file in files), initial=0)
        if not self._length:
            raise RarefindError(f"{url} has no rows of data.")
        for file, start, first_id in zip(files, starts, first_ids or starts, strict=True):
            self.partitions += [
                DatasetPartition(file, start, first_id, rows)
                for rows in _split_file(file, is_local(url))
            ]
        empty_frame = pl.DataFrame()
        for file in {file.schema: file for file in files if file.rows}.values():
            empty_frame = concat_frames(
                [empty_frame, _normalise_column_names(file.empty_frame, empty_frame.columns)]
            )
        self.schema = CommonSchema(
            url, empty_frame, id and match_columns([id], empty_frame.columns, url)[id]
        )

    def __len__(self) -> int:
        return self._length

    def map_batches[Result](
        self,
        description: str,
        function: Callable[..., Result],
        *arguments: Any,
        partitions: Sequence[DatasetPartition] | None = None,
    ) -> Iterator[Result]:
        """Yield `function(*arguments, batch)` in order, for `partitions` or for all."""
        job = partial(self.schema.map_partition, partial(function, *arguments))
        results = self.workers.map(
            job, self.partitions if partitions is None else partitions, description
        )
        return chain.from_iterable(results)

    def take(self, rows: ArrayLike) -> pl.DataFrame:
        """Fetch at least one row by position, in the order given."""
        positions, inverse = np.unique(rows, return_inverse=True)
        partitions = [
            partition
            for partition in self.partitions
            if _contains_any(partition.rows, positions, partition.start)
        ]
        batches = self.map_batches(
            "Fetching rows",
            _filter_by_values,
            POSITION_COLUMN,
            pl.Series(positions),
            partitions=partitions,
        )
        return pl.concat(batches)[inverse]

    def find_by_id(self, ids: Iterable[str]) -> pl.DataFrame:
        """Fetch the rows that have these ids, if any do."""
        lookup_ids, partitions = pl.Series(list(ids), dtype=pl.String), self.partitions
        if self.schema.id is None:
            lookup_ids = lookup_ids.cast(pl.Int64, strict=False).drop_nulls().sort()
            partitions = [
                partition
                for partition in partitions
                if _contains_any(partition.rows, lookup_ids.to_numpy(), partition.first_id)
            ] or partitions[:1]
        return pl.concat(
            self.map_batches(
                "Fetching rows", _filter_by_values, ID_COLUMN, lookup_ids, partitions=partitions
            )
        )

    def find_by_key(self, column: str, keys: Iterable[str]) -> pl.DataFrame:
        """Fetch the rows whose `column` holds one of `keys`."""
        expected = pl.Series(list(keys), dtype=pl.String)
        return pl.concat(self.map_batches("Fetching rows", _filter_by_key, column, expected))


def inspect_files(
    workers: WorkerPool, url: str, known_files: Iterable[ParquetFileInfo] = ()
) -> list[ParquetFileInfo]:
    """List and inspect a source's files, reading only those that differ from `known_files`."""
    known_by_path = {(file.path, file.folders): file for file in known_files}
    (listed,) = workers.map(list_files, [url], "Listing files")
    files = [known_by_path.get((file.path, file.folders), file) for file in listed]
    return list(workers.map(partial(inspect_file, url), files, "Looking at files"))


def parse_columns(columns: Mapping[str, Column], cells: pl.DataFrame) -> ColumnValues:
    return {name: column.parse_cells(cells[name]) for name, column in columns.items()}


def iter_vectors(encoding: TableEncoding, cells: pl.DataFrame) -> Iterator[Floats]:
    """Yield the rows' vectors, a bounded number at a time."""
    for chunk in cells.iter_slices(max(MAX_ENCODED_VALUES // encoding.blocks[-1].stop, CHUNK_SIZE)):
        yield encoding.encode(parse_columns(encoding.columns, chunk))


def encode_rows(encoding: TableEncoding, cells: pl.DataFrame) -> Floats:
    empty = np.empty((0, encoding.blocks[-1].stop), np.float32)
    return np.concatenate([empty, *iter_vectors(encoding, cells)])


def map_scaled_vectors(
    function: Callable[[Floats], Floats],
    encoding: TableEncoding,
    scaler: Scaler,
    cells: pl.DataFrame,
) -> Floats:
    """Apply `function` to chunks of scaled vectors, and concatenate along the last axis."""

    def map_batch(batch_vectors: Floats) -> list[Floats]:
        return map_chunks(
            lambda rows: function(scaler.transform(batch_vectors[rows])),
            len(batch_vectors),
            CHUNK_SIZE,
        )

    return np.concatenate(list(chain(*map(map_batch, iter_vectors(encoding, cells)))), axis=-1)


def _split_file(file: ParquetFileInfo, is_local_file: bool) -> list[range]:
    """Split a file into tasks. A remote file is downloaded whole, so it is a single task."""
    step = int(np.clip(BATCH_BYTES * file.rows // max(file.size, 1), 1_000, BATCH_ROWS))
    batch_starts = range(0, file.rows, step)
    if is_local_file or not batch_starts:
        return [
            range(offset_row, min(offset_row + step, file.rows), step)
            for offset_row in batch_starts
        ]
    return [batch_starts]


def _contains_any(rows: range, sorted_values: Ints, offset: int) -> bool:
    start_index, stop_index = np.searchsorted(
        sorted_values, [offset + rows.start, offset + rows.stop]
    )
    return bool(stop_index > start_index)


def _filter_by_values(name: str, accepted: pl.Series, batch: pl.DataFrame) -> pl.DataFrame:
    return batch.filter(batch[name].is_in(accepted.implode()))


def _filter_by_key(column: str, keys: pl.Series, batch: pl.DataFrame) -> pl.DataFrame:
    return batch.filter(normalise_keys(batch[column]).is_in(keys.implode()))


def _normalise_column_names(cells: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """Rename columns to their case-insensitive matches in `names`."""
    canonical_names = {normalise_name(name): name for name in names} | {
        name: name for name in names
    }
    file_names = make_unique_names(cells.columns)
    new_names = make_unique_names(
        canonical_names.get(name) or canonical_names.get(normalise_name(name), name)
        for name in file_names
    )
    return cells.rename(dict(zip(cells.columns, new_names, strict=True)))


def _format_ids(cells: pl.Series) -> pl.Series:
    return (
        cast_to_text(cells).str.strip_suffix(".0")
        if cells.dtype.is_float()
        else cast_to_text(cells)
    )
