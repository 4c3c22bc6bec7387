"""The items of a pool, as one table whose columns have roles."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from rarefind.errors import RarefindError
from rarefind.sources.binary.array_files import iter_digest_batches
from rarefind.sources.cells import concat_frames, partition_rows
from rarefind.sources.columns.column import Column, cast_to_text
from rarefind.sources.fingerprints import hash_rows
from rarefind.sources.media.images import LazyImage
from rarefind.sources.spec import (
    NON_FEATURE_ROLES,
    TEXT_ROLES,
    Role,
    Roles,
    SourceSpec,
    update_ignored_columns,
)
from rarefind.sources.table import DIGEST_COLUMN, Table
from rarefind.sources.text.logs import LINE_COLUMN
from rarefind.sources.value_reader import ColumnValues, ValueReader
from rarefind.storage.caching import ScratchDirectory, compute_cache_key
from rarefind.utils import limits
from rarefind.utils.arrays import Hashes, Ints, sample_rows
from rarefind.utils.column_names import match_columns, normalise_name


class Source:
    """The rows of one table, followed by those of any appended tables.

    `open_source` creates it. Cells are the raw contents of the files, for display and export.
    Values are the parsed cells: floats, datetimes and strings.

    Parameters
    ----------
    spec : SourceSpec
        The path and reading options.
    tables : sequence of Table
        The first table, which defines the schema, and then the appended tables.
    scratch_directory : temporary directory
        Holds the cached tables if there is no cache directory. It lives as long as the source.
    """

    def __init__(
        self, spec: SourceSpec, tables: Sequence[Table], scratch_directory: ScratchDirectory
    ) -> None:
        self.spec, self.tables, self.scratch_directory = spec, list(tables), scratch_directory
        self._first_table = tables[0]
        self._row_offsets = np.cumsum([0, *(len(table.cells) for table in tables)])
        limits.ROWS.check_size(len(self), self._first_table.display_name)
        canonical_names: dict[str, str] = {
            normalise_name(name): name for name in self._first_table.names
        }
        self._renames = [{name: name for name in self._first_table.names}] + [
            {name: canonical_names.setdefault(normalise_name(name), name) for name in table.names}
            for table in tables[1:]
        ]
        self.names = list(
            dict.fromkeys(
                canonical_name for renames in self._renames for canonical_name in renames.values()
            )
        )
        self._explicit_roles = self._first_table.get_explicit_roles()
        self.skipped_items = [item for table in tables for item in table.left_out]
        self.cache_key = compute_cache_key(
            [], [table.entry.name for table in tables], self._get_cache_options()
        )

    def __len__(self) -> int:
        return int(self._row_offsets[-1])

    @cached_property
    def columns(self) -> dict[str, Column]:
        """Each column's role and format. Columns that only appended tables have are ignored."""
        schema = self._first_table.infer_schema(self._explicit_roles)[0]
        return {name: schema.get(name, Column("ignored")) for name in self.names}

    @cached_property
    def roles(self) -> dict[str, Role]:
        return {name: column.role for name, column in self.columns.items()}

    @cached_property
    def feature_roles(self) -> dict[str, Role]:
        """The roles of the columns that are used as features."""
        return {name: role for name, role in self.roles.items() if role not in NON_FEATURE_ROLES}

    @property
    def notes(self) -> list[str]:
        """Messages for the user about what the reader skipped or assumed."""
        notes = [note for table in self.tables for note in table.notes]
        return list(dict.fromkeys(notes + self._first_table.infer_schema(self._explicit_roles)[1]))

    def resolve_spec(self) -> SourceSpec:
        """Return the spec with the inferred roles made explicit, for a project to store."""
        roles = {name: self.roles[name] for name in self._first_table.names}
        user_ignored = update_ignored_columns((), self.spec.explicit_roles)
        is_log = self._first_table.format == "logs"
        return replace(self.spec, roles=roles, log=is_log, user_ignored=user_ignored)

    def list_ignored_columns(self) -> list[str]:
        """Return the columns of a project's source that the user ignored.

        Earlier releases did not record `user_ignored`, so a column also counts if it is ignored
        although it has values and the reader would have used it.
        """
        spec = self.spec
        default_spec = replace(self._first_table.spec, roles={}, ignore=())
        default_roles = replace(self._first_table, spec=default_spec).get_explicit_roles()
        overridden = (
            name
            for name, role in spec.roles.items()
            if role == "ignored" != default_roles.get(name)
            and (name not in self.names or self.column(name).count())
        )
        return sorted({*spec.user_ignored, *overridden})

    def select_rows(self, rows: Ints) -> Source:
        """Return a new source with only `rows`, which must be sorted."""
        scratch_directory = ScratchDirectory()
        tables = [
            self.tables[table_index].select_rows(
                table_rows, scratch_directory.path / str(table_index)
            )
            for table_index, table_rows in partition_rows(rows, self._row_offsets)[0]
        ]
        subset = Source(self.spec, tables, scratch_directory)
        subset.columns = {name: self.columns[name] for name in subset.names}
        return subset

    def with_roles(self, role_overrides: Roles) -> Source:
        """Return a source with the same rows and with `role_overrides` applied."""
        if not role_overrides:
            return self
        spec = self.spec.with_roles(role_overrides)
        return Source(
            spec, [replace(self._first_table, spec=spec), *self.tables[1:]], self.scratch_directory
        )

    def get_table(self, row: int) -> Table:
        return self.tables[int(np.searchsorted(self._row_offsets, row, "right")) - 1]

    def take(self, rows: ArrayLike) -> pl.DataFrame:
        """Return the raw cells of `rows`.

        Parameters
        ----------
        rows : array-like of int, shape (n_rows,)
            Row indices, in any order. They may repeat.

        Returns
        -------
        polars.DataFrame
            One row for each index, in the order of `rows`.
        """
        partitions, order = partition_rows(rows, self._row_offsets)
        frames = [
            self._conform_schema(
                table_index,
                self.tables[table_index].cells.read_rows(
                    table_rows, self.tables[table_index].names
                ),
            )
            for table_index, table_rows in partitions
        ]
        return concat_frames(frames)[order]

    def iter_batches(self) -> Iterator[pl.DataFrame]:
        """Yield the cells of all rows, in batches that share one schema."""
        for table_index, table in enumerate(self.tables):
            for batch in table.cells.iter_batches(table.names):
                yield self._conform_schema(table_index, batch)

    def column(self, name: str) -> pl.Series:
        """Return the raw cells of one column.

        Parameters
        ----------
        name : str
            The column name, in any letter case.

        Returns
        -------
        polars.Series
            One cell for each row. It is null where an appended table lacks the column.
        """
        name, parts = self._resolve_name(name), []
        for table, renames in zip(self.tables, self._renames, strict=True):
            table_names = [
                table_name
                for table_name, canonical_name in renames.items()
                if canonical_name == name
            ][:1]
            if table_names:
                parts += [
                    batch.rename({table_names[0]: name})
                    for batch in table.cells.iter_batches(table_names)
                ]
            else:
                parts.append(pl.Series(name).extend_constant(None, len(table.cells)).to_frame())
        return concat_frames(parts).to_series()

    @property
    def has_line_number_ids(self) -> bool:
        """Whether the ids are log line numbers, which may name other entries after an edit."""
        return self._first_table.id == LINE_COLUMN and not self.spec.id

    def read_ids(self) -> pl.Series | None:
        """Return each row's id as a string, or None if there is no id column."""
        if (name := self.spec.id or self._first_table.id) is None:
            return None
        cells = self.column(name)
        if cells.dtype.is_float() and (cells == cells.round()).all():
            cells = cells.cast(pl.Int64, strict=False)
        ids = cast_to_text(cells)
        if self.has_line_number_ids and len(self.tables) > 1:  # Line numbers restart in each log.
            table_indices = np.repeat(np.arange(len(self.tables)), np.diff(self._row_offsets))
            ids = ids.zip_with(
                pl.Series(table_indices == 0), pl.Series(table_indices).cast(pl.String) + ":" + ids
            )
        remedy = "Name another column with --id, or leave --id out."
        if ids.has_nulls():
            row = ids.is_null().arg_true()[0] + 1
            raise RarefindError(f"Row {row:,} has no id in column {ids.name!r}. {remedy}")
        if ids.n_unique() < len(ids):
            duplicate_id = ids.filter(ids.is_duplicated())[0]
            raise RarefindError(f"The id {duplicate_id!r} repeats in column {ids.name!r}. {remedy}")
        return ids

    def read_values(self, rows: ArrayLike) -> pl.DataFrame:
        """Return the parsed number, date, category and text columns of `rows`."""
        return pl.DataFrame(self._display_reader.take(rows))

    def sample_values(self, max_rows: int) -> pl.DataFrame:
        """Return the values of a deterministic sample of up to `max_rows` rows."""
        return self.read_values(sample_rows(len(self), max_rows))

    def iter_value_batches(self, names: Iterable[str]) -> Iterator[pl.DataFrame]:
        """Yield the values of the columns `names` in batches. An image's value is its digest."""
        columns = {name: self.columns[name] for name in map(self._resolve_name, names)}
        for batch in self.create_reader(columns).iter_batches():
            yield pl.DataFrame(_replace_images_with_digests(batch))

    def compute_fingerprints(self, columns: Iterable[str] | None = None) -> Hashes:
        """Return a hash of each row's values in `columns` (default: all that are not ignored).

        An image file is hashed by its content, not by its path.
        """
        default_names = [name for name in self.names if self.roles[name] != "ignored"]
        names = list(map(self._resolve_name, default_names if columns is None else columns))
        names = [
            name for name in names if name != self._first_table.id or self.roles[name] == "image"
        ] or default_names
        embeddings = self._first_table.embeddings
        batches: Iterator[pl.DataFrame]
        if DIGEST_COLUMN in self._first_table.cells.names:
            batches = (
                batch
                for table in self.tables
                for batch in table.cells.iter_batches([DIGEST_COLUMN])
            )
        elif not names and embeddings is not None:
            batches = (
                batch.drop("row") for batch in iter_digest_batches(embeddings, "row", DIGEST_COLUMN)
            )
        else:
            batches = self.iter_value_batches(names)
            if (
                self._first_table.delimited
            ):  # Line endings depend on the platform that wrote the file.
                normalise_newlines = pl.col(pl.String).str.replace_all("\r\n", "\n", literal=True)
                batches = (batch.with_columns(normalise_newlines) for batch in batches)
        return np.concatenate([np.zeros(0, np.uint64), *map(hash_rows, batches)])

    def render_png(self, row: int, size: int) -> bytes | None:
        """Return the first image of `row` as PNG bytes, at most `size` pixels on each side."""
        try:
            return next((image.render_png(size) for image in self.get_images(row).values()), None)
        except RarefindError:
            return None  # With precomputed embeddings, images are not validated.

    def get_images(self, row: int) -> dict[str, LazyImage]:
        """Return the images of `row`, keyed by column name."""
        columns = {name: column for name, column in self.columns.items() if column.role == "image"}
        values = self.create_reader(columns).take([row]) if columns else {}
        return {name: cells[0] for name, cells in values.items() if cells[0]}

    def create_reader(self, columns: dict[str, Column]) -> ValueReader:
        """Return a reader that parses `columns`, which may be another source's schema."""
        is_same_schema = "columns" in vars(self) and columns.items() <= self.columns.items()
        return ValueReader(self.tables, columns, is_first_table_schema=is_same_schema)

    @cached_property
    def _display_reader(self) -> ValueReader:
        display_roles = ("number", "date", "category", *TEXT_ROLES)
        return self.create_reader(
            {name: column for name, column in self.columns.items() if column.role in display_roles}
        )

    @cached_property
    def _empty_frame(self) -> pl.DataFrame:
        empty_frames = (
            pl.DataFrame(schema=table.cells.schema)[table.names] for table in self.tables
        )
        return concat_frames(
            list(map(pl.DataFrame.rename, empty_frames, self._renames, strict=True))
        )

    def _conform_schema(self, table_index: int, cells: pl.DataFrame) -> pl.DataFrame:
        if len(self.tables) == 1:
            return cells
        return concat_frames([self._empty_frame, cells.rename(self._renames[table_index])])

    def _resolve_name(self, name: str) -> str:
        return match_columns([name], self.names, self._first_table.display_name)[name]

    def _get_cache_options(self) -> dict[str, Any]:
        """Return the options that determine the values and features, given the cells."""
        embedding_paths = [self.spec.embeddings] if self.spec.embeddings else []
        return {
            "arrays": compute_cache_key(Path(name).expanduser() for name in embedding_paths),
            "spelling": (self.spec.decimal, self.spec.date_format),
            "ids": (self.spec.id, self.spec.labels),
        }


def _replace_images_with_digests(batch: ColumnValues) -> ColumnValues:
    return {
        name: cells
        if isinstance(cells, pl.Series)
        else pl.Series([image and image.digest for image in cells], dtype=pl.String)
        for name, cells in batch.items()
    }
