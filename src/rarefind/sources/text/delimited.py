"""A parser for CSV, TSV and other delimited text, in files and streams. Cells are strings.

Polars parses each well-formed chunk. The `csv` module parses the others, because it tolerates an
unmatched quote and gives the line number of an error.
"""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path
from typing import Self

import polars as pl

from rarefind.sources.spec import SourceSpec
from rarefind.sources.text.decoding import MalformedLine
from rarefind.sources.text.layout import (
    LAYOUT_SAMPLE_ROWS,
    detect_layout,
    drop_filler_rows,
    strip_cells,
)
from rarefind.sources.text.separators import (
    END_SENTINEL,
    RAW_LINES_SEPARATOR,
    create_csv_reader,
    detect_separator,
    parse_first_rows,
)
from rarefind.utils import limits

_MAX_OPEN_QUOTE_LINES = 50  # The number of lines that a stream buffers while a quote is open.
_UNCLOSED_QUOTE_MESSAGE = "opens a quote that is never closed. Close or remove it."


@dataclass
class Splitter:
    """Parses delimited text in chunks. A malformed line does not affect other lines.

    Stream checkpoints store the fields by name.

    Parameters
    ----------
    separator : str
        The field separator.
    names : list of str
        The column names.
    figures : list of int
        The indices of the number and date columns.
    growing : bool
        Whether the input is a stream. There, a short row is a truncated write, and is malformed.
    waiting : str
        Buffered text, such as the start of a row with an open quote.
    line : int
        The number of lines before `waiting`.
    """

    separator: str
    names: list[str]
    figures: list[int] = field(default_factory=list)
    growing: bool = False
    waiting: str = ""
    line: int = 0

    @classmethod
    def from_head(
        cls, head: list[str], spec: SourceSpec, notes: list[str], is_stream: bool
    ) -> Self:
        """Detect the layout from the lines in `head`, and buffer those from the first row on."""
        csv.field_size_limit(max(csv.field_size_limit(), limits.CELL_BYTES.maximum))
        separator = spec.separator or detect_separator(head[spec.skip_rows or 0 :], Path(spec.path))
        parsed_rows = parse_first_rows(head, separator, LAYOUT_SAMPLE_ROWS + (spec.skip_rows or 0))
        rows = [row for row, _ in parsed_rows]
        if (
            separator == RAW_LINES_SEPARATOR
            and spec.header is None
            and rows
            and " " in "".join(rows[0])
        ):
            spec = replace(spec, header=False, skip_rows=spec.skip_rows or 0)
        if is_stream:  # A corrupt line must not add columns.
            median_width = sorted(map(len, rows))[len(rows) // 2]
            rows = [row if len(row) <= median_width + 1 else [] for row in rows]
        layout = detect_layout(rows, spec, spec.display_name)
        notes += layout.notes
        line_count = parsed_rows[layout.skip_rows - 1][1] if layout.skip_rows else 0
        return cls(
            separator,
            layout.names,
            layout.numeric_columns,
            is_stream,
            "".join(head[line_count:]),
            line_count,
        )

    def parse_chunk(
        self, text: str, is_last: bool = False
    ) -> tuple[pl.DataFrame, list[MalformedLine]]:
        """Parse the complete lines in `text`. Unless `is_last`, an open row stays buffered."""
        text, self.waiting, malformed = self.waiting + text, "", list[MalformedLine]()
        text += "\n" * (text[-1:] not in "\n")
        if (rows := self._parse_with_polars(text)) is None:
            parsed_rows = self._parse_with_csv_module(
                io.StringIO(text).readlines(), is_last, malformed
            )
            columns = zip(
                self.names, zip_longest([None] * len(self.names), *parsed_rows), strict=False
            )
            cells = {name: column[1:] for name, column in columns}
            rows = strip_cells(pl.DataFrame(cells, dict.fromkeys(self.names, pl.String)))
        self.line += text.count("\n") - self.waiting.count("\n")
        return drop_filler_rows(rows), malformed

    def _parse_with_polars(self, text: str) -> pl.DataFrame | None:
        separator, text_series, separator_pattern = (
            self.separator,
            pl.Series([text]),
            self._separator_pattern,
        )
        regular_pattern = (
            rf'\A(?:(?:"(?:[^"]|"")*"|[^"{separator_pattern}\n]*)[{separator_pattern}\n])*\z'
        )
        has_quotes = '"' in text
        if separator == " " or (
            has_quotes
            and (
                separator == RAW_LINES_SEPARATOR or not text_series.str.contains(regular_pattern)[0]
            )
        ):
            return None
        try:
            rows = pl.read_csv(
                (separator.join("_" * len(self.names)) + "\n" + text).encode(),
                has_header=False,
                separator=separator,
                infer_schema=False,
            )[1:]
        except pl.exceptions.ComputeError:
            return None
        if (
            has_quotes
            and len(rows) < text.count("\n")
            and self._may_have_unmatched_quotes(text_series)
        ):
            return None
        if self.growing and not self._has_complete_rows(rows, text_series):
            return None
        space_pattern, boundary_pattern = (
            rf"[\s--{separator_pattern}]",
            rf'[{separator_pattern}\n"]',
        )
        padding_pattern = (
            rf"\A{space_pattern}|[{space_pattern}--\n]{boundary_pattern}|"
            rf'{boundary_pattern}[{space_pattern}--\n]|""|"\n"|\n"{boundary_pattern}|{boundary_pattern}"\n'
        )
        rows = strip_cells(rows) if text_series.str.contains(padding_pattern)[0] else rows
        rows.columns = self.names
        return rows

    def _has_complete_rows(self, rows: pl.DataFrame, text: pl.Series) -> bool:
        separator_counts = text.str.replace_all('"[^"]*"', "").str.count_matches(
            self.separator, literal=True
        )
        max_cell_bytes = rows.select(pl.max_horizontal(pl.all().str.len_bytes().max())).item() or 0
        return bool(
            separator_counts[0] == len(rows) * (rows.width - 1)
            and max_cell_bytes <= limits.CELL_BYTES.maximum
        )

    def _may_have_unmatched_quotes(self, text: pl.Series) -> bool:
        lines = text.str.split("\n").explode(empty_as_null=False)
        is_row, has_unpaired_quote = (
            lines.str.contains(self._row_pattern),
            lines.str.count_matches('"') % 2 == 1,
        )
        return bool((has_unpaired_quote & is_row & is_row.shift(-1) & is_row.shift(-2)).any())

    def _parse_with_csv_module(
        self, lines: list[str], is_last: bool, malformed: list[MalformedLine]
    ) -> Iterator[list[str]]:
        index, width = 0, len(self.names)
        while index < len(lines):
            row, line_count, problem = self._parse_record(lines, index)
            can_buffer = not self.growing or line_count <= _MAX_OPEN_QUOTE_LINES
            if problem == _UNCLOSED_QUOTE_MESSAGE and can_buffer and not is_last:
                self.waiting = "".join(lines[index:])
                return
            has_extra_fields = len(row) > width and "".join(row[width:]).strip()
            if has_extra_fields or (self.growing and len(row) < width and "".join(row).strip()):
                problem = problem or (
                    f"has {len(row)} fields, but the table has {width} columns. Quote the cells "
                    f"that hold {self.separator!r}, or pass --separator or --skip-rows."
                )
            if problem:
                malformed.append(MalformedLine(self.line + index + 1, lines[index][:-1], problem))
            else:
                yield row
            index += 1 if problem else line_count

    def _parse_record(self, lines: list[str], index: int) -> tuple[list[str], int, str]:
        """Return the row that starts at `lines[index]`, its line count, and any error message."""
        records = create_csv_reader(
            map(lines.__getitem__, range(index, len(lines))), self.separator
        )
        row = None
        with suppress(csv.Error):
            row = next(records)
        if (
            row and len(row) > len(self.names) and "\\" in lines[index]
        ):  # MySQL writes backslash escapes instead of quotes.
            escaped = next(create_csv_reader([lines[index]], self.separator, "\\"))
            if len(escaped) == len(self.names):
                return escaped, 1, ""
        # A quote that would enclose complete rows is a literal character.
        next_lines = lines[index : index + 3] if records.line_num > 2 else []
        if sum(bool(re.match(self._row_pattern, line)) for line in next_lines) == 3:
            return lines[index].split(self.separator), 1, ""
        if row is None:
            limit = f"{limits.CELL_BYTES.maximum:,} bytes. {limits.CELL_BYTES.remedy}"
            return [], 1, f"has a quote that is never closed, or a cell past the limit of {limit}"
        return (
            row,
            records.line_num,
            _UNCLOSED_QUOTE_MESSAGE if row and END_SENTINEL in row[-1] else "",
        )

    @property
    def _separator_pattern(self) -> str:
        return rf"\x{ord(self.separator):02x}"

    @property
    def _row_pattern(self) -> str:
        """A pattern for a line that is clearly a row. It never matches in a narrow text table."""
        width, separator_pattern = len(self.names), self._separator_pattern
        if not 2 <= width <= 200 or (width < 4 and not self.figures):
            return r"^\n\n"
        numeric_pattern, cell_pattern = (
            rf'[-+ ]*\.?\d[^{separator_pattern}"]*',
            rf'(?:"[^"]*"|[^{separator_pattern}]*)',
        )
        patterns = (numeric_pattern if i in self.figures else cell_pattern for i in range(width))
        return f"^{separator_pattern.join(patterns)}$"
