"""A table of results for a command to print."""

from typing import NamedTuple


class ResultTable(NamedTuple):
    """A titled table. The keys of the first row are the column headers."""

    title: str
    rows: list[dict[str, str | int | float | None]]
    note: str = ""
