"""Detection of a table's layout: title rows, header, units row and footer."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from statistics import median
from typing import NamedTuple

import polars as pl

from rarefind.errors import RarefindError
from rarefind.sources.columns.missing import MISSING_PATTERN
from rarefind.sources.spec import SourceSpec
from rarefind.utils import limits
from rarefind.utils.column_names import make_unique_names, normalise_name

LAYOUT_SAMPLE_ROWS = 200
Row = Sequence[str]

_NUMERIC_PATTERN = re.compile(
    r"[-+(\u2212$€£¥ ]*[.,]?\d[\d\s.,:/'eETZ+\-)]*(?:\s\S{1,6}|[%€])?|-?inf"
)
_TOTAL_PATTERN = re.compile(r"(?i)(grand )?(totals?|sum|summe|gesamt):?")
_FOOTNOTE_PATTERN = re.compile(r"(?i)```|#|(source|notes?|generated|exported)\b|\(\d+ rows|\x1a")
_FOOTNOTE_MARKER_PATTERN = r"^(\(\w\)|\w\)|\[\w\]|[*†]+) ?\w"


class TableLayout(NamedTuple):
    """The number of rows above the data, the column names, and notes for the user.

    `numeric_columns` has the indices of the number and date columns.
    """

    skip_rows: int
    names: list[str]
    numeric_columns: list[int]
    notes: list[str]


def is_numeric_cell(cell: str) -> bool:
    """Whether `cell` has the form of a number or a date."""
    return _NUMERIC_PATTERN.fullmatch(cell) is not None


def detect_layout(rows: Sequence[Row], spec: SourceSpec, source_name: str) -> TableLayout:
    """Detect the layout from the first `rows` of a sheet, whose cells are stripped strings.

    >>> rows = [["Sales"], [], ["town", "sold"], ["Ely", "3"], ["Rye", "5"]]
    >>> detect_layout(rows, SourceSpec("sales.csv"), "sales.csv")[:2]
    (3, ['town', 'sold'])
    """
    nonblank_indices = [
        index for index, row in enumerate(rows) if any(row) and index >= (spec.skip_rows or 0)
    ]
    if not nonblank_indices:
        raise RarefindError(f"{source_name} is empty.")
    body = [rows[index] for index in nonblank_indices[len(nonblank_indices) // 2 :]]
    limits.COLUMNS.check_size(_get_row_width(body[0]), source_name)
    numeric_columns = _find_numeric_columns(body)
    top_index = (
        nonblank_indices[0]
        if spec.skip_rows is not None
        else _find_top_row(rows, nonblank_indices, body, numeric_columns)
    )
    data_indices = [index for index in nonblank_indices if index > top_index]
    data_rows = [rows[index] for index in data_indices]
    preamble_rows = [rows[index] for index in nonblank_indices if index < top_index]
    has_header = (
        _is_header(rows[top_index], data_rows, numeric_columns)
        if spec.header is None
        else spec.header
    )
    notes = [f"Skipped above the table: {_format_row(row)}" for row in preamble_rows[:3]]
    if not has_header:
        if spec.header is None and not all(
            row[0].startswith(("#", "%", "@")) for row in preamble_rows
        ):
            raise RarefindError(
                f"{source_name} starts with {_format_row(preamble_rows[0])}, which does not "
                f"fit the rows below "
                "it. If it is a title, pass --no-header; otherwise name the --separator."
            )
        if spec.header is None:
            notes.append("The first row looks like data. If it names the columns, pass --header.")
        width = max(map(_get_row_width, [rows[top_index], *data_rows]))
        return TableLayout(
            top_index, make_unique_names([None] * width), sorted(numeric_columns), notes
        )

    names = list(rows[top_index])
    lacks_index_header = len(data_rows) > 1 and all(
        _get_row_width(row) == len(names) + 1 for row in data_rows
    )
    if lacks_index_header and len({row[0] for row in data_rows}) == len(data_rows):
        names.insert(0, "row")  # R writes no header for its row names.
    names = names[: max(map(_get_row_width, [names, *data_rows]))]
    if len(data_rows) > 2 and _is_units_row(data_rows[0], data_rows[1:], numeric_columns):
        notes.append(f"Skipped a row of units: {_format_row(data_rows[0])}")
        top_index = data_indices[0]
    return TableLayout(top_index + 1, make_unique_names(names), sorted(numeric_columns), notes)


def strip_cells(batch: pl.DataFrame) -> pl.DataFrame:
    """Strip whitespace from each cell. An empty cell becomes null, even if it was quoted."""
    return batch.select(pl.all().str.strip_chars().replace("", None))


def drop_filler_rows(batch: pl.DataFrame) -> pl.DataFrame:
    """Drop empty rows, and repeats of the header."""
    if all(batch.null_count().row(0)):
        batch = batch.filter(pl.any_horizontal(pl.all().is_not_null()))
    if (batch.to_series() == batch.columns[0]).any():
        differs = (pl.nth(index).ne_missing(name) for index, name in enumerate(batch.columns))
        batch = batch.filter(pl.any_horizontal(differs)) if batch.width > 1 else batch
    return batch


def drop_footer_rows(batches: Iterable[pl.DataFrame], notes: list[str]) -> Iterator[pl.DataFrame]:
    """Drop totals and footnotes at the end."""
    buffer = None
    for batch in batches:
        if buffer is not None and batch.height > LAYOUT_SAMPLE_ROWS:
            yield buffer
            buffer = None
        buffer = batch if buffer is None else pl.concat([buffer, batch])
    if buffer is None:
        return
    while buffer.height > 1 and _has_footer_row(buffer):
        notes.append(f"Skipped below the table: {_format_row(buffer.row(-1))}")
        buffer = buffer.head(-1)
    yield buffer


def _find_top_row(
    rows: Sequence[Row], nonblank_indices: list[int], body: list[Row], numeric_columns: set[int]
) -> int:
    """Return the index of the header, or else of the first data row. Title rows are narrower."""
    median_cell_count = median(sum(map(bool, row)) for row in body)
    field_count = Counter(map(len, body)).most_common(1)[0][0]

    if field_count == 1:
        return _find_single_column_top_row(rows, nonblank_indices)

    def is_full_width(row: Row) -> bool:
        cell_count = sum(map(bool, row))
        is_comment = row[0].startswith(("#", "```")) and len(row) != field_count
        return (
            not is_comment
            and row[0] != "sep="
            and cell_count > median_cell_count / 2
            and len(row) >= field_count - 1
        )

    wide_indices = [
        index for index in nonblank_indices[:50] if is_full_width(rows[index])
    ] or nonblank_indices
    header_candidates = []
    for index in wide_indices:
        if _has_words_in_numeric_columns(rows[index], numeric_columns):
            header_candidates.append(index)
        elif sum(map(bool, rows[index])) >= median_cell_count:
            break
    if header_candidates:
        last_blank_index = max(
            set(range(header_candidates[-1])).difference(nonblank_indices), default=-1
        )
        header_candidates = (
            [index for index in header_candidates if index > last_blank_index]
            if len(header_candidates) > 2
            else header_candidates
        )
        return max(header_candidates, key=lambda index: len(set(rows[index]) - {""}))
    complete_indices = [
        index
        for index in nonblank_indices
        if index < wide_indices[0] and len(rows[index]) == field_count
    ]
    sparse_indices = [
        index for index in complete_indices if any(is_numeric_cell(cell) for cell in rows[index])
    ]
    return sparse_indices[0] if sparse_indices and numeric_columns else wide_indices[0]


def _find_single_column_top_row(rows: Sequence[Row], nonblank_indices: list[int]) -> int:
    """Return the index of the first row after any comments, or a title and a blank row."""
    content_indices = [
        index for index in nonblank_indices if not rows[index][0].startswith(("# ", "```", "sep="))
    ] or nonblank_indices
    block_starts = [
        current for previous, current in pairwise(content_indices) if current > previous + 1
    ]
    has_title = (
        block_starts
        and block_starts[0] in content_indices[:4]
        and " " in rows[content_indices[0]][0]
    )
    return (
        block_starts[0]
        if has_title and _is_column_name(rows[block_starts[0]][0])
        else content_indices[0]
    )


def _is_column_name(cell: str) -> bool:
    return _is_word(cell) and len(cell.split()) <= 3 and cell[-1] not in ".?!"


def _find_numeric_columns(body: list[Row]) -> set[int]:
    numeric_counts, word_counts = Counter[int](), Counter[int]()
    for row in body[:40]:
        for index, cell in enumerate(row):
            if is_numeric_cell(cell):
                numeric_counts[index] += 1
            elif _is_word(cell):
                word_counts[index] += 1
    return {index for index in numeric_counts if numeric_counts[index] > 2 * word_counts[index]}


def _is_word(cell: str) -> bool:
    return not is_numeric_cell(cell) and not re.match(MISSING_PATTERN, cell)


def _has_words_in_numeric_columns(row: Row, numeric_columns: set[int]) -> bool:
    """Whether `row` has more words than numbers in `numeric_columns`."""
    cells = [cell for index, cell in enumerate(row) if index in numeric_columns]
    return sum(map(_is_word, cells)) > sum(map(is_numeric_cell, cells))


def _is_header(row: Row, data_rows: list[Row], numeric_columns: set[int]) -> bool:
    if not data_rows:
        return not all(map(is_numeric_cell, row))
    if _has_words_in_numeric_columns(row, numeric_columns):
        return True
    is_repeated = [
        _is_in_column(cell, index, data_rows)
        for index, cell in enumerate(row)
        if cell and index not in numeric_columns
    ]
    if not any(is_numeric_cell(cell) for index, cell in enumerate(row) if index in numeric_columns):
        is_sentence = any(len(cell.split()) > 12 for cell in row) or (
            len(row) == 1 and not _is_column_name(row[0])
        )
        return not is_sentence and 2 * sum(is_repeated) < max(len(is_repeated), 1)
    # Column names can be numeric: 0, 1, 2 from pandas, years or wavelengths.
    if _is_numeric_header(row) and not any(map(_is_numeric_header, data_rows[:10])):
        return True
    nonblank_cells = [cell for cell in row if cell]
    has_words = any(_is_word(cell) for index, cell in enumerate(row) if index in numeric_columns)
    return has_words and len(set(nonblank_cells)) == len(nonblank_cells) and not any(is_repeated)


def _is_numeric_header(row: Row) -> bool:
    values = [float(cell) for cell in row if re.fullmatch(r"\d+(\.\d+)?", cell)]
    steps = [current - previous for previous, current in pairwise(values)]
    if set(steps) == {1} and all(cell.isdigit() or not is_numeric_cell(cell) for cell in row):
        return values[0] == 0 or 1900 < values[0] < 2100 or len(steps) >= 3
    return len(steps) >= 7 and min(steps) > 0


def _is_in_column(cell: str, column_index: int, rows: Sequence[Row]) -> bool:
    return any(column_index < len(row) and row[column_index] == cell for row in rows)


def _is_units_row(row: Row, data_rows: list[Row], numeric_columns: set[int]) -> bool:
    if not "".join(row).strip("-"):
        return True
    cells = [(index, cell) for index, cell in enumerate(row) if _is_word(cell)]
    return (
        _has_words_in_numeric_columns(row, numeric_columns)
        and not any(map(is_numeric_cell, row))
        and all(
            len(cell) <= 20 and not _is_in_column(cell, index, data_rows) for index, cell in cells
        )
        and (len(numeric_columns) > 1 or all(index in numeric_columns for index, _ in cells))
    )


def _has_footer_row(table: pl.DataFrame) -> bool:
    last_row = table.row(-1)
    cells = [(index, cell) for index, cell in enumerate(last_row) if cell is not None]
    if len(cells) == 1 and _FOOTNOTE_PATTERN.match(cells[0][1]):
        return table.width > 1 or cells[0][1] == "```"
    if len(cells) == 1 and cells[0][0] == 0 and table.width > 1 and table.height > 5:
        # A single cell is a footnote if it has a marker or 3 more words than its column's maximum.
        first_column = table.filter(pl.sum_horizontal(pl.all().is_not_null()) > 1).to_series()
        max_word_count = max(
            first_column.str.count_matches(r"\S+").drop_nulls().to_list(), default=0
        )
        has_marker = (
            re.match(_FOOTNOTE_MARKER_PATTERN, cells[0][1])
            and not first_column.str.contains(_FOOTNOTE_MARKER_PATTERN).any()
        )
        return len(first_column) >= 0.8 * len(table) and bool(
            has_marker or len(cells[0][1].split()) > max_word_count + 2
        )
    words = [(index, cell) for index, cell in cells if not is_numeric_cell(cell)]
    if (
        len(words) != 1
        or len(cells) == 1
        or not _TOTAL_PATTERN.fullmatch(normalise_name(words[0][1]))
    ):
        return False
    return bool((table.to_series(words[0][0]) == words[0][1]).sum() == 1)


def _get_row_width(row: Row) -> int:
    return next((index for index in range(len(row), 0, -1) if row[index - 1]), 0)


def _format_row(row: Sequence[str | None]) -> str:
    return repr(" ".join(filter(None, row))[:60])
