"""Column name matching that ignores case and outer whitespace."""

import unicodedata
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import lru_cache

from rarefind.errors import RarefindError


@lru_cache(4_096)
def normalise_name(text: str) -> str:
    """Return `text` NFKC-normalised, stripped and case-folded, for comparison."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def make_unique_names(header: Iterable[object]) -> list[str]:
    """Return unique names: a blank third one becomes `column_3`, a second `size` `size_2`."""
    names: dict[str, None] = {}
    for position, cell in enumerate(header, 1):
        name = stem = ("" if cell is None else str(cell).strip()) or f"column_{position}"
        if name == "*" or name[0] + name[-1] == "^$":  # Polars would parse it as a pattern
            name = stem = f"{name}_"
        suffix_number = 1
        while name in names:
            suffix_number += 1
            name = f"{stem}_{suffix_number}"
        names[name] = None
    return list(names)


def find_column(names: Iterable[str], columns: Sequence[str]) -> str | None:
    """Return the first of the normalised `names` in `columns`, as written there, or None."""
    return next(
        (column for name in names for column in columns if normalise_name(column) == name), None
    )


def match_columns(
    expected: Iterable[str], available: Sequence[str], subject: str
) -> dict[str, str]:
    """Map each name in `expected` to its match in `available`. Raise if one has no match."""
    expected, available_set = list(expected), set(available)
    by_normalised_name = (
        {}
        if available_set.issuperset(expected)
        else {normalise_name(name): name for name in reversed(available)}
    )
    matches = {}
    for name in expected:
        if name not in available_set and normalise_name(name) not in by_normalised_name:
            suggestions = get_close_matches(normalise_name(name), by_normalised_name, 1)
            column_list = ", ".join(available[:12]) + (", ..." if len(available) > 12 else "")
            hint = (
                f"Did you mean {by_normalised_name[suggestions[0]]!r}?"
                if suggestions
                else f"It has: {column_list}."
            )
            raise RarefindError(f"{subject} has no column {name!r}. {hint}")
        matches[name] = name if name in available_set else by_normalised_name[normalise_name(name)]
    return matches
