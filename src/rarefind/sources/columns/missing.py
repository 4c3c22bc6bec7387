"""Missing-value markers."""

import re

import polars as pl

MISSING_MARKERS = ("", "?", "n/a", "#n/a", "nan", "null", "<na>", r"\n")
"""Markers that are never a measurement or a class name."""
NUMERIC_MISSING_MARKERS = ("na", "n.a", "n.a.", "nat", "none", "nil", "missing", "unknown")
"""Markers that apply only in number and date columns: NA is also Namibia's country code."""
_PLACEHOLDER_PATTERNS = "0000-00-00.*", r"[-?.*\u2013\u2014]*", r"#(NAME\?|[A-Z/0]+!)"

_MARKER_PATTERNS = map(re.escape, MISSING_MARKERS + NUMERIC_MISSING_MARKERS)
MISSING_PATTERN = f"(?i)^({'|'.join([*_MARKER_PATTERNS, *_PLACEHOLDER_PATTERNS])})$"


def drop_missing(cells: pl.Series) -> pl.Series:
    """Return `cells` without nulls and missing-value markers."""
    cells = cells.drop_nulls()
    if cells.dtype != pl.String:
        return cells
    return cells.filter(~cells.str.strip_chars().str.contains(MISSING_PATTERN))
