"""Migrating the item ids of a format 1 project, whose cells are now parsed more exactly.

That release decoded some UTF-8 wrongly, left Hive keys escaped, lost a workbook's zeros and merged
cells, and formatted UUIDs in base64.
"""

import re
from base64 import b64decode
from typing import Any
from urllib.parse import unquote
from uuid import UUID

from rarefind.project.local.items import ItemIndex
from rarefind.project.store.database import ProjectDatabase


def migrate_item_ids(
    store: ProjectDatabase, items: ItemIndex, answered: list[str]
) -> dict[str, str]:
    """Map each id in `answered` that the source lacks to the item's current id, if it has one."""
    present_rows = items.get_rows(answered)
    stored_items, moves = (
        store.read_items(item for item in answered if item not in present_rows),
        {},
    )
    for item, stored in stored_items.items():
        if re.fullmatch(r"[A-Za-z0-9+/]{22}==", item):
            moves[item] = str(UUID(bytes=b64decode(item)))
        elif not item.isascii():
            moves[item] = item.encode("cp1252", "replace").decode(errors="replace")
        elif items.id_column.dtype.is_integer() and int(item) < len(items.id_column):
            (current_cells,) = items.get_cells([int(item)])
            if all(
                _is_same_cell(cell, current_cells.get(name, cell))
                for name, cell in stored.cells.items()
            ):
                moves[item] = items.get_ids([int(item)])[0]
    return {old: new for old, new in moves.items() if new in items and new not in present_rows}


def _is_same_cell(stored_cell: Any, current_cell: Any) -> bool:
    if stored_cell in (None, "__HIVE_DEFAULT_PARTITION__"):
        return True
    texts = unquote(str(stored_cell)).removeprefix("1899-12-31 "), str(current_cell)
    return len({re.sub(r"[^!-~]", "", text).lstrip("0") for text in texts}) == 1
