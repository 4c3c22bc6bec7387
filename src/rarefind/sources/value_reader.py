"""Parsing selected columns of one or more tables, each with its own number and date formats."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from rarefind.sources.cells import partition_rows
from rarefind.sources.columns.column import Column
from rarefind.sources.columns.unreadable import (
    PARSED_ROLES,
    UnreadableCells,
    find_misspelt_keys,
    find_unreadable,
    list_similar_names,
)
from rarefind.sources.spec import Role
from rarefind.sources.table import DIGEST_COLUMN, Table
from rarefind.utils.arrays import Ints
from rarefind.utils.column_names import match_columns, normalise_name

_MAX_GROUPED_ROWS = 5_000

ColumnValues = dict[str, Any]
"""Values by column name: a Polars series, or a list for images and for small record batches."""


class ValueReader:
    """Matches `columns` to each table by name, and parses them with the given roles."""

    def __init__(
        self, tables: Sequence[Table], columns: Mapping[str, Column], is_first_table_schema: bool
    ) -> None:
        self.columns, self._tables = dict(columns), tables
        self._row_offsets = np.cumsum([0, *(len(table.cells) for table in tables)])
        self._name_maps = [_match_columns(columns, table) for table in tables]
        self.table_schemas = [
            self.columns
            if table_index == 0 and is_first_table_schema
            else self._infer_table_schema(table_index)
            for table_index in range(len(tables))
        ]

    def __len__(self) -> int:
        return int(self._row_offsets[-1])

    def take(self, rows: ArrayLike, names: Sequence[str] | None = None) -> ColumnValues:
        names = list(self.columns) if names is None else names
        partitions, order = partition_rows(rows, self._row_offsets)
        parts = [
            self._parse_cells(
                table_index,
                self._tables[table_index].cells.read_rows(
                    table_rows, self._list_required_columns(table_index, names)
                ),
                names,
            )
            for table_index, table_rows in partitions
        ]
        if order.size == 1:
            return parts[0]
        return {
            name: gather_rows(_concat_parts([part[name] for part in parts]), order)
            for name in names
        }

    def iter_batches(self, start: int = 0) -> Iterator[ColumnValues]:
        return (values for _, _, values in self._read_batches(start))

    def iter_checked_batches(self) -> Iterator[tuple[ColumnValues, UnreadableCells]]:
        """Yield each batch's values and unreadable cells. Row indices are within the batch."""
        similar_names = list(map(self._find_similar_names, range(len(self._tables))))
        extra_names = [list(chain(*names.values())) for names in similar_names]
        for table_index, cells, values in self._read_batches(0, extra_names):
            unreadable = []
            for name, column in self.table_schemas[table_index].items():
                column_cells = cells[self._name_maps[table_index][name]].alias(name)
                unreadable.append(find_unreadable(column, column_cells, values[name]))
                if others := similar_names[table_index].get(name):
                    unreadable.append(find_misspelt_keys(column_cells, cells[others]))
            yield values, UnreadableCells.concat(unreadable)

    def iter_columns(self, names: Sequence[str]) -> Iterator[pl.Series]:
        """Yield the values of each column in `names`, with long strings truncated."""
        column_iterators = [
            table.cells.iter_columns([name_map[name] for name in names])
            for table, name_map in zip(self._tables, self._name_maps, strict=True)
        ]
        for name, *parts in zip(names, *column_iterators, strict=True):
            columns = (schema[name] for schema in self.table_schemas)
            yield pl.concat(map(Column.parse_cells, columns, parts, strict=True)).alias(name)

    def _find_similar_names(self, table_index: int) -> dict[str, list[str]]:
        """Return, for each number and date column, the table's unused columns of a similar name."""
        used_names = set(self._name_maps[table_index].values())
        unused_names = [name for name in self._tables[table_index].names if name not in used_names]
        parsed_names = (name for name, c in self.columns.items() if c.role in PARSED_ROLES)
        return {name: list_similar_names(name, unused_names) for name in parsed_names}

    def _read_batches(
        self, start: int, extra_names: Sequence[list[str]] = ()
    ) -> Iterator[tuple[int, pl.DataFrame, ColumnValues]]:
        """Yield each batch's table index, cells and values. `extra_names` are by table."""
        names = list(self.columns)
        for table_index, table in enumerate(self._tables):
            required_names = self._list_required_columns(table_index, names)
            required_names += dict.fromkeys(extra_names[table_index] if extra_names else ())
            for cells in table.cells.iter_batches(
                required_names, start - self._row_offsets[table_index]
            ):
                yield table_index, cells, self._parse_cells(table_index, cells, names)

    def _infer_table_schema(self, table_index: int) -> dict[str, Column]:
        table, name_map = self._tables[table_index], self._name_maps[table_index]
        reference_schema = {name_map[name]: column for name, column in self.columns.items()}
        roles: dict[str, Role] = {
            name: reference_schema[name].role if name in reference_schema else "ignored"
            for name in table.names
        }
        schema = table.infer_schema(roles, reference_schema)[0]
        return {name: schema[name_map[name]] for name in self.columns}

    def _list_required_columns(self, table_index: int, names: Sequence[str]) -> list[str]:
        table_names = list(dict.fromkeys(self._name_maps[table_index][name] for name in names))
        return table_names + [
            name for name in self._tables[table_index].cells.names if name.startswith(DIGEST_COLUMN)
        ]

    def _parse_cells(
        self, table_index: int, cells: pl.DataFrame, names: Sequence[str]
    ) -> ColumnValues:
        values: ColumnValues = dict.fromkeys(names)
        groups: dict[object, list[tuple[str, pl.Series]]] = defaultdict(list)
        for name in names:
            table_name, column = (
                self._name_maps[table_index][name],
                self.table_schemas[table_index][name],
            )
            if column.role == "image":
                values[name] = self._tables[table_index].get_images(cells, table_name)
            else:  # Short number columns are parsed in one call, which is much faster.
                part = cells.get_column(table_name)
                is_grouped = column.role == "number" and cells.height <= _MAX_GROUPED_ROWS
                groups[(column, part.dtype) if is_grouped else name].append((name, part))
        for group in groups.values():
            parsed = self.table_schemas[table_index][group[0][0]].parse_cells(
                _concat_parts([part for _, part in group])
            )
            for position, (name, _) in enumerate(group):
                values[name] = parsed.slice(position * cells.height, cells.height).alias(name)
        return values


def _match_columns(columns: Mapping[str, Column], table: Table) -> dict[str, str]:
    """Map each name in `columns` to a column of `table`.

    A single text or image column also matches the table's only such column, whatever its name.
    """
    roles = [column.role for column in columns.values()]
    if roles in (["text"], ["message"], ["image"]):
        candidates = [name for name, role in table.roles.items() if role == roles[0]]
        candidates = candidates or (table.names if roles != ["image"] else [])
        if len(candidates) == 1 and normalise_name(*columns) not in map(
            normalise_name, table.names
        ):
            return dict.fromkeys(columns, candidates[0])
    return match_columns(columns, table.names, table.display_name)


def gather_rows(cells: Any, rows: Ints) -> Any:
    return cells.gather(rows) if isinstance(cells, pl.Series) else [cells[row] for row in rows]


def _concat_parts(parts: list[Any]) -> Any:
    return pl.concat(parts) if isinstance(parts[0], pl.Series) else list(chain(*parts))
