"""Allocating ids to a stream's items. An id that is still in use is never given twice."""

import polars as pl

from rarefind.project.live.backend import LiveBackend
from rarefind.project.live.item_buffer import drop_hidden_cells
from rarefind.sources.columns.column import cast_to_text
from rarefind.utils.column_names import find_column, normalise_name

RETAINED_ID_COUNT = 50_000


class StreamIdAllocator:
    """An id is the --id cell, or else the item number. A duplicate gets `#` and the number."""

    def __init__(self, backend: LiveBackend) -> None:
        self.backend = backend
        self._numbers = {item.id: item.number for item in backend.queue.iter_items()}

    def allocate_ids(
        self, cells: pl.DataFrame, first_number: int, indices: list[int]
    ) -> dict[int, str]:
        column = find_column([normalise_name(self.backend.reader.id_column or "\0")], cells.columns)
        id_cells = (
            cast_to_text(cells[column].gather(indices)).to_list()
            if column
            else [None] * len(indices)
        )
        preferred_ids = {
            index: id or f"{'#' * bool(column)}{first_number + index}"
            for index, id in zip(indices, id_cells, strict=True)
        }
        state, ids = self.backend.annotation_store.state, {}
        stored_items = self.backend.database.read_items(
            id
            for id in preferred_ids.values()
            if id in state.origins or state.get_label_status(id) != "unlabelled"
        )
        for index, id in preferred_ids.items():
            is_used = self._numbers.get(id) not in (None, first_number + index)
            if is_used or (
                id in stored_items
                and not _has_same_cells(
                    drop_hidden_cells(stored_items[id].cells), cells.row(index, named=True)
                )
            ):
                id = f"{id}#{first_number + index}"
            ids[index] = id
            if column:
                self._numbers[id] = first_number + index
        if len(self._numbers) > 2 * RETAINED_ID_COUNT:
            self._numbers = dict(list(self._numbers.items())[-RETAINED_ID_COUNT:])
        return ids


def _has_same_cells(stored_cells: dict[str, object], cells: dict[str, object]) -> bool:
    """Compare as text: stored cells passed through JSON, and column types vary by batch."""
    return all(
        str(stored_cells.get(name)) in (str(cell), f"{cell}.0", str(cell).removesuffix(".0"))
        for name, cell in cells.items()
    )
