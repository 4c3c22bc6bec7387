"""Detection of a table's separator from its first lines."""

import csv
from collections import Counter
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

from rarefind.sources.text.decoding import get_format_suffix
from rarefind.sources.text.layout import LAYOUT_SAMPLE_ROWS, is_numeric_cell

SINGLE_COLUMN_SEPARATOR = "\x1f"
RAW_LINES_SEPARATOR = "\x1e"
"""Sentinel separators for one-column input. In raw lines, a quote is a literal character."""
END_SENTINEL = "\ufdd0"
"""A Unicode noncharacter after the last line. A cell contains it only if a quote is unclosed."""


def detect_separator(head: list[str], file: Path) -> str:
    """Return the separator that gives the most rows the same number of fields."""
    # csv.Sniffer misread 4 of 96 ordinary files. CleverCSV read all, but took four times as long.
    if head and len(first_line := head[0].rstrip("\n")) == 5 and first_line.startswith("sep="):
        return first_line[4]
    consistency: dict[str, float] = {}
    is_text_file = get_format_suffix(file) in (".txt", ".log")
    for separator in "\t;|,":
        rows, width, fraction = _measure_row_widths(head, separator)
        has_header = not is_text_file and bool(rows) and len(rows[0]) >= max(width, 2)
        if width > 1 and (fraction >= (0.9 if is_text_file else 0.5) or has_header):
            consistency[separator] = fraction
        elif has_header and len(rows[0][0]) < 30:
            consistency[separator] = 0
    if consistency:
        return max(consistency, key=consistency.__getitem__)
    rows, width, fraction = _measure_row_widths(head, " ")
    if width > 1 and fraction >= 0.9 and (len(rows[0]) == width or rows[0][0].startswith("#")):
        is_mostly_numeric = 2 * sum(map(is_numeric_cell, rows[-1])) > width
        if is_mostly_numeric or get_format_suffix(file) in (".data", ".dat"):
            return " "
    return RAW_LINES_SEPARATOR if is_text_file else SINGLE_COLUMN_SEPARATOR


def _measure_row_widths(head: list[str], separator: str) -> tuple[list[list[str]], int, float]:
    """Return the first rows, their modal field count, and the fraction of rows that have it."""
    rows = [row for row, _ in parse_first_rows(head, separator, LAYOUT_SAMPLE_ROWS) if any(row)]
    width, count = max(Counter(map(len, reversed(rows))).most_common(1), default=(0, 0))
    return rows, width, count / max(len(rows), 1)


def create_csv_reader(lines: Iterable[str], separator: str, escape: str | None = None) -> Any:
    if separator == " ":
        lines = (line.replace("\t", " ").strip(" \n") + "\n" for line in lines)
    quote = None if separator == RAW_LINES_SEPARATOR else '"'
    return csv.reader(
        chain(lines, [END_SENTINEL]),
        delimiter=separator,
        quotechar=quote,
        escapechar=escape,
        skipinitialspace=True,
    )


def parse_first_rows(head: list[str], separator: str, max_rows: int) -> list[tuple[list[str], int]]:
    """Return up to `max_rows` rows, each with the number of lines up to its end."""
    rows: list[tuple[list[str], int]] = []
    line_index = 0
    while line_index < len(head) and len(rows) < max_rows:
        try:
            row = next(
                records := create_csv_reader(
                    map(head.__getitem__, range(line_index, len(head))), separator
                )
            )
        except csv.Error:
            return [*rows, (["?"], len(head))]  # The full parse reports the line number.
        has_open_quote = line_index + records.line_num > len(head)
        line_index += 1 if has_open_quote else records.line_num
        cells = head[line_index - 1].split(separator) if has_open_quote else row
        rows.append(([cell.strip() for cell in cells], line_index))
    return rows
