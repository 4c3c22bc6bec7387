"""A stream parser that detects the format from the first lines."""

import io
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, Self

import polars as pl

from rarefind.sources.columns.column import cast_to_text
from rarefind.sources.columns.roles import MESSAGE_NAMES
from rarefind.sources.spec import SourceSpec
from rarefind.sources.text.decoding import MalformedLine, get_format_suffix
from rarefind.sources.text.delimited import Splitter
from rarefind.sources.text.logs import (
    LogEntrySplitter,
    LogfmtSplitter,
    ZeekSplitter,
    detect_log_format,
    has_timestamps,
    is_log_filename,
)
from rarefind.sources.text.records import RecordSplitter
from rarefind.utils import limits
from rarefind.utils.column_names import find_column

_TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".data", ".jsonl", ".ndjson", ".json")


AnySplitter = Splitter | RecordSplitter | LogEntrySplitter | LogfmtSplitter | ZeekSplitter
_SPLITTERS: dict[frozenset[str], Callable[..., AnySplitter]] = {
    frozenset(): partial(RecordSplitter, growing=True),
    frozenset(["stamped", "line"]): LogEntrySplitter,
    frozenset(["message"]): partial(RecordSplitter, growing=True),
    frozenset(["names"]): ZeekSplitter,
    frozenset(["pairs"]): lambda pairs: LogfmtSplitter(),
}
"""The splitter constructor for each set of stored field names."""


def create_log_splitter(head: list[str], name: str, assume_log: bool) -> AnySplitter | None:
    """Return the splitter for a log whose first lines are `head`, or None if it is not a log."""
    match detect_log_format(head, name, assume_log):
        case "entries":
            return LogEntrySplitter(has_timestamps(head))
        case "json":
            records = RecordSplitter(growing=True).parse_chunk(
                "\n".join(line.rstrip() for line in head[:200])
            )[0]
            string_columns = [name for name, dtype in records.schema.items() if dtype == pl.String]
            return RecordSplitter(
                find_column(MESSAGE_NAMES, string_columns) or "message" * assume_log, 0, True
            )
        case "logfmt":
            return LogfmtSplitter()
        case "zeek":
            return ZeekSplitter([])
    return None


@dataclass
class StreamParser:
    """Detects a stream's format, and then parses it in chunks.

    `names` are the previous file's column names, for a file without a header. `head` buffers lines
    until the format is detected.
    """

    splitter: AnySplitter | None = None
    names: list[str] = field(default_factory=list)
    head: str = ""
    is_log: bool = False

    @classmethod
    def from_json(cls, state: dict[str, Any], buffered_text: str = "") -> Self:
        if (splitter_state := state.get("splitter")) is None:
            return cls(None, state.get("names", []))
        splitter = _SPLITTERS.get(frozenset(splitter_state), Splitter)(**splitter_state)
        if isinstance(splitter, Splitter | LogEntrySplitter):
            splitter.waiting = buffered_text
        return cls(splitter, state["names"], "", state.get("log", False))

    def to_json(self) -> dict[str, Any]:
        """Return the parser state, without rows or `buffered_text`."""
        splitter_state: dict[str, Any] = (
            {"pairs": True} if isinstance(self.splitter, LogfmtSplitter) else {}
        )
        if isinstance(self.splitter, Splitter | LogEntrySplitter | ZeekSplitter):
            splitter_state = asdict(self.splitter)
        elif isinstance(self.splitter, RecordSplitter):
            splitter_state = {"message": self.splitter.message}
        splitter_state.pop("waiting", None)
        return {
            "splitter": self.splitter and splitter_state,
            "names": self.names,
            "log": self.is_log,
        }

    def create_next_file_parser(self) -> Self:
        """Return a parser for the next file. An unstructured log keeps its line numbering."""
        if isinstance(self.splitter, LogEntrySplitter):
            return type(self)(self.splitter, is_log=True)
        return type(self)(names=self.names)

    @property
    def buffered_text(self) -> str:
        return getattr(self.splitter, "waiting", self.head)

    @property
    def default_decimal(self) -> str:
        """The conventional decimal mark for the separator."""
        return "," if getattr(self.splitter, "separator", "") == ";" else "."

    def parse_chunk(
        self, text: str, spec: SourceSpec, is_last: bool = False
    ) -> tuple[pl.DataFrame, list[MalformedLine]]:
        """Parse the complete lines in `text`. Unless `is_last`, some may stay buffered."""
        if self.splitter is None:
            self.head += text
            self.splitter = self._create_splitter(io.StringIO(self.head).readlines(), spec, is_last)
            if self.splitter is None:
                return pl.DataFrame(), []
            text, self.head = "" if isinstance(self.splitter, Splitter) else self.head, ""
        return self.splitter.parse_chunk(text, is_last)

    def _create_splitter(
        self, lines: list[str], spec: SourceSpec, is_last: bool
    ) -> AnySplitter | None:
        nonblank_lines = list(islice(filter(None, map(str.strip, lines)), 20))
        if not nonblank_lines:
            return None
        is_format_inferred = spec.log is None and not spec.separator and spec.header is None
        if spec.log or (
            is_format_inferred and get_format_suffix(Path(spec.path)) not in _TABLE_SUFFIXES
        ):
            splitter = create_log_splitter(lines[:500], Path(spec.path).name, bool(spec.log))
            if splitter:
                is_declared_log = is_log_filename(spec.path) or bool(spec.log)
                self.is_log = is_declared_log or not isinstance(splitter, RecordSplitter)
                return splitter
        json_line_count = sum(line[0] + line[-1] in ("{}", "[]") for line in nonblank_lines)
        if not spec.separator and (
            2 * json_line_count >= len(nonblank_lines) or spec.path.endswith("jsonl")
        ):
            return RecordSplitter(growing=True)
        widths = {sum(map(line.count, ",;\t|")) for line in nonblank_lines[-2:]}
        needs_more_lines = len(nonblank_lines) < 2 + (spec.skip_rows or 0) or (
            len(widths) > 1 and len(nonblank_lines) < 5
        )
        if needs_more_lines and not is_last:
            return None
        delimited_splitter = Splitter.from_head(lines, spec, [], is_stream=True)
        lacks_header = all(
            name == f"column_{index}" for index, name in enumerate(delimited_splitter.names, 1)
        )
        delimited_splitter.names = self.names = (
            self.names if lacks_header and self.names else delimited_splitter.names
        )
        return delimited_splitter


def expand_list_columns(rows: pl.DataFrame) -> pl.DataFrame:
    """Expand numeric lists to one column per element, and cast other nested columns to text.

    Stream learners do not accept nested columns.
    """
    if not any(dtype.is_nested() for dtype in rows.dtypes):
        return rows
    columns = {}
    for cells in rows:
        inner_dtype = getattr(cells.dtype, "inner", None)
        if inner_dtype is not None and (inner_dtype.is_numeric() or inner_dtype == pl.Null):
            width = min(max(cells.list.len().fill_null(0)), limits.COLUMNS.maximum)
            for index in range(width):
                columns[f"{cells.name}.{index}"] = cells.list.get(index, null_on_oob=True)
        else:
            columns[cells.name] = cast_to_text(cells) if cells.dtype.is_nested() else cells
    return pl.DataFrame(columns or {rows.columns[0]: [None] * len(rows)})
