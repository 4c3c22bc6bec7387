"""Token sequences and texts, from the rows of a table or from text files of any length."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from io import StringIO
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from rarefind.errors import RarefindError
from rarefind.sources.text.decoding import open_text
from rarefind.sources.text.file_reader import iter_line_chunks
from rarefind.sources.text.logs import LogEntrySplitter, has_timestamps
from rarefind.utils.column_names import normalise_name

TOKEN_PATTERN = re.compile(r"\S+")
_UNSPACED_SCRIPTS = "\u3040-\u30ff\u3400-\u9fff"  # Chinese and Japanese: one token per character
_COMBINING_MARKS = (
    "\u0300-\u036f\u0900-\u0963\u0981-\u0dff"  # Combining marks that \w does not match
)
_JOINER_PATTERN = r"(?<=\d)[:./-](?=\d)|(?<=\w)['\u2019](?=\w)"
WORD_PATTERN = re.compile(
    rf"[{_UNSPACED_SCRIPTS}]|(?:[^\W{_UNSPACED_SCRIPTS}]|[{_COMBINING_MARKS}]|{_JOINER_PATTERN})+"
)
"""Matches one word. A time, date or IP address is one word."""

SEQUENCE_COLUMNS = ("tokens", "sequence", "events")
_CHUNK_SIZE = 1 << 16


class Passage(NamedTuple):
    """A list of tokens, a text, or the file that holds one."""

    id: str
    label: str | None
    content: list[str] | str | Path
    encoding: str | None = None

    def iter_token_spans(self, pattern: re.Pattern[str]) -> Iterator[str]:
        """Yield each token with the spaces and punctuation that follow it, in bounded memory.

        >>> list(Passage("a", None, '"Disk full," at 09:15.').iter_token_spans(WORD_PATTERN))
        ['"Disk ', 'full," ', 'at ', '09:15.']
        """
        if isinstance(self.content, list):
            spaced_tokens = (f"{token} " for token in self.content)
            yield from (
                spaced_tokens
                if pattern is TOKEN_PATTERN
                else _split_at_tokens("".join(spaced_tokens), pattern)
            )
        elif isinstance(self.content, str):
            yield from _split_at_tokens(self.content, pattern)
        else:
            with open_text(self.content, self.encoding) as text:
                partial_span = ""  # The last token may continue in the next chunk.
                while chunk := text.read(_CHUNK_SIZE):
                    *complete_spans, partial_span = _split_at_tokens(
                        partial_span[-_CHUNK_SIZE:] + chunk, pattern
                    ) or [""]
                    yield from complete_spans
                yield from filter(None, [partial_span])

    def iter_log_entries(self) -> Iterator[tuple[int, str]]:
        """Yield a log's entries, each with the number of its first line."""
        if isinstance(content := self.content, list):
            content = "\n".join(content)
        stream = (
            open_text(content, self.encoding, None, "replace")
            if isinstance(content, Path)
            else StringIO(content)
        )
        with stream as text:
            splitter = None
            for chunk in iter_line_chunks(text):
                splitter = splitter or LogEntrySplitter(has_timestamps(chunk[:200_000].split("\n")))
                yield from splitter.parse_chunk(chunk, is_last=not chunk)[0].iter_rows()


def find_content_column(
    batch: pl.DataFrame, excluded_names: list[str | None], source_name: str
) -> str:
    """Return the content column: by name, or the first list column, or the longest text."""
    columns = [cells for cells in batch if cells.name not in excluded_names]
    for cells in columns:
        if normalise_name(cells.name) in (*SEQUENCE_COLUMNS, "text"):
            return cells.name
    list_columns = [cells.name for cells in columns if isinstance(cells.dtype, pl.List)]
    text_columns = [
        cells
        for cells in columns
        if cells.dtype == pl.String and cells.str.contains(r"\p{L}|\w \w").any()
    ]
    if not list_columns and not text_columns:
        raise RarefindError(
            f"{source_name} has no column of tokens or text. Name one with --column."
        )
    return (
        list_columns[0]
        if list_columns
        else max(text_columns, key=lambda cells: cells.str.len_bytes().sum()).name
    )


def parse_content(cell: Any, column: str) -> list[str] | str:
    """Return tokens if `cell` is a list or `column` is in `SEQUENCE_COLUMNS`, or else text."""
    if isinstance(cell, str) and cell.startswith("["):
        with suppress(ValueError, RecursionError):
            cell = json.loads(cell)
    if isinstance(cell, list):
        return [str(token) for token in cell if token is not None]
    text = "" if cell is None else str(cell)
    return text.split() if normalise_name(column) in SEQUENCE_COLUMNS else text


def _split_at_tokens(text: str, pattern: re.Pattern[str]) -> list[str]:
    starts = [match.start() for match in pattern.finditer(text)]
    return (
        [text[start:stop] for start, stop in pairwise([0, *starts[1:], len(text)])]
        if starts
        else []
    )
