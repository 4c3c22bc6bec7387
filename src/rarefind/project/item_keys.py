"""The key column of a table whose item ids are row numbers."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from rarefind.sources.spec import NON_FEATURE_ROLES, Roles
from rarefind.utils.column_names import find_column

if TYPE_CHECKING:
    import polars as pl

_MAX_TITLE_KEY_LENGTH = 60


def find_key_column(roles: Roles) -> str:
    """Return the column that names each row, or "" if there is none.

    >>> find_key_column({"customer": "identifier", "ID": "ignored", "amount": "number"})
    'ID'
    """
    unused = [name for name, role in roles.items() if role in NON_FEATURE_ROLES]
    identifiers = (n for n in unused if roles[n] == "identifier" and not n.startswith("__index"))
    return find_column(["id"], unused) or next(identifiers, "")


def format_title(item: str, key_column: str, cells: Mapping[str, Any]) -> str:
    """Return what people call an item.

    >>> format_title("6", "id", {"id": 7}), format_title("6", "", {})
    ('id 7 (row 6)', 'item 6')
    """
    if not key_column:
        return f"item {item}"
    if (key := cells.get(key_column)) is None:
        return f"row {item}"
    return f"{key_column} {str(key)[:_MAX_TITLE_KEY_LENGTH]} (row {item})"


def group_by_key(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Return the ids of each key, given pairs of a key and an id."""
    groups: dict[str, list[str]] = {}
    for key, item in pairs:
        groups.setdefault(key, []).append(item)
    return groups


def normalise_keys(cells: pl.Series) -> pl.Series:
    """Return ids as text, without a float's ".0" or the apostrophe that a CSV export adds."""
    from rarefind.sources.columns.column import cast_to_text

    text = cast_to_text(cells).str.strip_chars().str.replace(r"^'([=+\-@])", "${1}")
    return text.str.replace(r"^(-?\d+)\.0$", "${1}")
