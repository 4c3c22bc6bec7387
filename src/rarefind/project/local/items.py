"""The mapping between a source's rows and their stable ids."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from rarefind.errors import RarefindError
from rarefind.kinds import detect_kind
from rarefind.kinds.kind import Kind
from rarefind.project.item_keys import normalise_keys
from rarefind.project.review.search import SearchQuery
from rarefind.project.store.database import StoredItem
from rarefind.sources.source import Source
from rarefind.sources.spec import Roles
from rarefind.utils.arrays import Ints

MAX_CACHED_ROWS = 256


class ItemIndex:
    """Maps rows to ids and back. `ids` holds each row's id, a string or an integer.

    `roles` holds the changes since the project's creation. Fingerprints use the initial roles.
    """

    def __init__(self, source: Source, ids: pl.Series, roles: Roles | None = None) -> None:
        self.initial_source, self._roles, self.cache_key = source, roles or {}, source.cache_key
        self.source, self.id_column = source.with_roles(self._roles), ids.alias("rarefind_id")
        self._rows: dict[str, int] = {}
        self._cell_cache: dict[int, dict[str, Any]] = {}

    def with_roles(self, roles: Roles) -> ItemIndex:
        return (
            self if roles == self._roles else ItemIndex(self.initial_source, self.id_column, roles)
        )

    @cached_property
    def kind(self) -> Kind:
        return detect_kind(self.source)

    def __contains__(self, item: str) -> bool:
        return bool(self.get_rows([item]))

    def get_ids(self, rows: Sequence[int] | Ints) -> list[str]:
        rows = np.asarray(rows, np.int64).tolist()
        ids = [str(self.id_column[row]) for row in rows]
        self._rows.update(zip(ids, rows, strict=True))
        return ids

    def get_rows(self, ids: Iterable[str]) -> dict[str, int]:
        """Return the row of each id that the source has, in the order given."""
        ids = list(ids)
        if uncached_ids := [item for item in ids if item not in self._rows]:
            lookup_ids = pl.Series(
                [
                    item_id
                    for item_id in uncached_ids
                    if item_id.isascii() or _is_valid_unicode(item_id)
                ],
                dtype=pl.String,
            )
            lookup_ids = lookup_ids.cast(self.id_column.dtype, strict=False)
            self.get_ids(self.id_column.is_in(lookup_ids.implode()).arg_true().to_numpy())
        return {item: self._rows[item] for item in ids if item in self._rows}

    def get_row(self, item: str) -> int:
        if item not in self:
            raise RarefindError(
                f"The source has no item {item!r}. Its ids look like {self.get_ids([0])[0]!r}."
            )
        return self._rows[item]

    def find_rows(self, column: str, keys: Sequence[str]) -> dict[int, str]:
        """Return the rows whose `column` holds one of `keys`, each with that key."""
        cells = normalise_keys(self.source.column(column))
        rows = cells.is_in([key for key in keys if _is_valid_unicode(key)]).arg_true()
        return dict(zip(rows, cells[rows], strict=True))

    def search_rows(
        self, query: SearchQuery, text: str, n: int, key_column: str
    ) -> tuple[list[int], int]:
        """Return the first `n` rows that match, and their number.

        A row whose `key_column` or id is `text` comes before those that `query` finds.
        """
        matched_rows, total = query.find_rows(self.source.iter_batches(), n)
        key_rows = self.find_rows(key_column, [text.strip()]) if key_column else {}
        exact_rows = list(dict.fromkeys([*key_rows, *self.get_rows([text.strip()]).values()]))
        total += sum(not query.find_rows([self.source.take([row])], 1)[1] for row in exact_rows)
        return list(dict.fromkeys([*exact_rows, *matched_rows]))[:n], total

    def get_cells(self, rows: Sequence[int]) -> list[dict[str, Any]]:
        """Return the rows' raw cells. They are cached, since an answer usually follows a view."""
        uncached_rows = [row for row in rows if row not in self._cell_cache]
        sizes = pl.col(pl.Binary).bin.size().cast(pl.String) + " bytes"
        loaded_cells = (
            self.source.take(uncached_rows).with_columns(sizes).rows(named=True)
            if uncached_rows
            else []
        )
        cells_by_row = self._cell_cache | dict(zip(uncached_rows, loaded_cells, strict=True))
        self._cell_cache = dict(list(cells_by_row.items())[-MAX_CACHED_ROWS:])
        return [cells_by_row[row] for row in rows]

    def build_stored_items(self, ids: Sequence[str]) -> dict[str, StoredItem]:
        """Return the fingerprint and cells that the project file stores for each of `ids`."""
        self.get_rows(ids)
        rows = [self.get_row(item) for item in ids]
        fingerprints = [
            None if self.file_fingerprints is None else f"{self.file_fingerprints[row]:016x}"
            for row in rows
        ]
        return dict(
            zip(ids, map(StoredItem, fingerprints, self.get_cells(rows), strict=True), strict=True)
        )

    @cached_property
    def file_fingerprints(self) -> Ints | None:
        """Each row's fingerprint, if items are files that may be renamed."""
        by_path = self.id_column.dtype == pl.String and self.source.spec.id is None
        return (
            self.initial_source.compute_fingerprints()
            if by_path and not self.source.has_line_number_ids
            else None
        )


def _is_valid_unicode(item: str) -> bool:
    return item == item.encode(errors="replace").decode()
