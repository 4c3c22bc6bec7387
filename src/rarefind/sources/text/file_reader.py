"""Reading a complete text file as a table. A malformed line raises an error."""

import io
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import numpy as np
import polars as pl

from rarefind.errors import RarefindError
from rarefind.sources.spec import SourceSpec
from rarefind.sources.text.decoding import MAX_LINE_LENGTH, open_text
from rarefind.sources.text.delimited import Splitter
from rarefind.sources.text.layout import drop_footer_rows
from rarefind.sources.text.records import RecordSplitter
from rarefind.utils import limits

CHUNK_SIZE = 6_000_000


def read_delimited(file: Path, spec: SourceSpec, notes: list[str]) -> Iterator[pl.DataFrame]:
    with open_text(file, spec.encoding, notes, newline="") as text:
        yield from drop_footer_rows(
            iter_row_batches(text, _create_splitter(text, file, spec, notes), file), notes
        )


def detect_file_separator(file: Path, spec: SourceSpec) -> str:
    with open_text(file, spec.encoding) as text:
        return _create_splitter(text, file, spec, []).separator


def _create_splitter(text: TextIO, file: Path, spec: SourceSpec, notes: list[str]) -> Splitter:
    head = io.StringIO(_read_lines(text, 1_000_000, file)).readlines()
    head += islice(iter(lambda: _read_lines(text, 0, file), ""), max(20 - len(head), 0))
    if "".join(head[:20]).count("\0") > 20:
        raise RarefindError(
            f"{file.name} does not look like text. If it is, pass --encoding, such as utf-16-le."
        )
    return Splitter.from_head(head, replace(spec, path=str(file)), notes, is_stream=False)


def iter_row_batches(
    text: TextIO, splitter: Splitter | RecordSplitter, file: Path
) -> Iterator[pl.DataFrame]:
    for chunk in chain(iter(lambda: _read_lines(text, CHUNK_SIZE, file), ""), [""]):
        rows, malformed = splitter.parse_chunk(chunk, is_last=not chunk)
        for line_number, _, problem in malformed:
            raise RarefindError(f"Line {line_number:,} of {file.name} {problem}")
        if chunk or rows.width:
            yield rows


def _read_lines(text: TextIO, size: int, file: Path) -> str:
    """Read `size` characters and the remainder of the line."""
    chunk, line_remainder = text.read(size), text.readline(MAX_LINE_LENGTH)
    if len(line_remainder) == MAX_LINE_LENGTH:
        raise RarefindError(
            f"{file.name} has a line of over {MAX_LINE_LENGTH:,} characters; the limit is "
            f"{limits.CELL_BYTES.maximum:,} bytes a cell. {limits.CELL_BYTES.remedy}"
        )
    return _normalise_newlines(chunk + line_remainder)


def _normalise_newlines(text: str) -> str:
    """Convert CR and CRLF line endings to LF, except for a CRLF inside quotes."""
    if "\r" not in text or '"' not in text:
        return text.replace("\r\n", "\n").replace("\r", "\n")
    codes = np.frombuffer(text.encode(), np.uint8).copy()
    is_carriage_return, is_unquoted = codes == 13, np.cumsum(codes == 34, dtype=np.uint8) & 1 == 0
    is_crlf = is_carriage_return & (np.roll(codes, -1) == 10)
    codes[is_carriage_return & ~is_crlf] = 10
    return str(codes[~(is_crlf & is_unquoted)].tobytes(), "utf-8")


def iter_line_chunks(text: TextIO) -> Iterator[str]:
    """Yield chunks of complete lines, then an empty string. Overlong lines are split."""
    return chain(iter(lambda: text.read(CHUNK_SIZE) + text.readline(MAX_LINE_LENGTH), ""), [""])
