"""Table rows, from a file or from a stream of lines."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from shlex import quote
from threading import Event
from types import MappingProxyType
from typing import Any

import numpy as np
import polars as pl

from rarefind.kinds.kind import Kind
from rarefind.kinds.stream_reader import (
    ReaderBatch,
    ReaderPosition,
    StreamReader,
    prefetch_iterator,
)
from rarefind.sources.binary.signatures import detect_binary_format
from rarefind.sources.columns.column import Column
from rarefind.sources.columns.roles import infer_log_roles, infer_stream_column
from rarefind.sources.openers import ARRAY_FORMAT, DELTA_FORMAT, TABLE_FORMAT
from rarefind.sources.source import Source
from rarefind.sources.spec import Roles, SourceSpec
from rarefind.sources.text.decoding import get_format_suffix
from rarefind.sources.text.logs import ENTRY_COLUMN, LINE_COLUMN, LogEntrySplitter
from rarefind.sources.text.stream_parser import StreamParser, expand_list_columns
from rarefind.sources.transports import StatusCallback
from rarefind.sources.transports.file_tailer import FileTailer
from rarefind.sources.transports.lines import FileCheckpoint
from rarefind.sources.transports.standard_input import STDIN, StandardInput
from rarefind.utils.column_names import normalise_name

ENTRY_TIMEOUT_SECONDS = 0.3
"""How long to wait for more continuation lines of a log entry."""
_NON_STREAMABLE_SUFFIXES = (".parquet", ".xlsx", ".xls", ".ods", ".npy", ".npz", ".zip", ".arff")


class TableKind(Kind):
    name = "table"
    formats = TABLE_FORMAT, ARRAY_FORMAT, DELTA_FORMAT

    def claims(self, source: Source) -> bool:
        return True

    def get_hint(self, source: Source) -> str | None:
        """Suggest `--signal` if a column is evenly spaced and the rows resemble a time series."""
        if len(source) < 1000:
            return None
        head, differences, variances = source.read_values(range(1000)), {}, {}
        for column in head.select(pl.selectors.numeric() | pl.selectors.temporal()):
            if not column.has_nulls():
                values = column.to_physical().to_numpy().astype(float)
                differences[column.name], variances[column.name] = np.diff(values), values.var()
        evenly_spaced_columns = [
            name
            for name, column in differences.items()
            if column[0] > 0 and np.mean(abs(column / column[0] - 1) < 0.5) > 0.9
        ]
        time_columns = [
            name for name in evenly_spaced_columns if re.search(r"(?i)time|second|^t$|^ms$", name)
        ]
        smooth_columns = [
            name
            for name in differences
            if name not in evenly_spaced_columns and differences[name].var() < variances[name]
        ]
        if not evenly_spaced_columns or not (
            smooth_columns or (time_columns and len(differences) == len(source.names))
        ):
            return None
        option = f"--signal {quote((time_columns or evenly_spaced_columns)[0])}"
        return f"This looks like a trace. To label stretches of it, start a project with {option}."

    def watches(self, spec: SourceSpec) -> bool:
        address = spec.path
        file = Path(address)
        is_readable = (
            file.exists()
            and not file.is_dir()
            and get_format_suffix(file) not in _NON_STREAMABLE_SUFFIXES
        )
        is_readable = is_readable and not (file.is_file() and detect_binary_format(file))
        return is_readable or address == STDIN

    def feed(self, spec: SourceSpec, method: str, state: Mapping[str, Any]) -> StreamReader:
        return LineStreamReader(spec, method, state)


class LineStreamReader(StreamReader):
    """Reads a log, CSV or JSON Lines from standard input, a pipe or a growing file."""

    _table = StreamParser()
    _roles: Roles = MappingProxyType({})
    preserves_lists = False

    def read_batches(
        self,
        address: str,
        start: ReaderPosition,
        follow: bool,
        stop: Event,
        report_status: StatusCallback,
    ) -> Iterator[ReaderBatch]:
        return filter(
            None,
            prefetch_iterator(self._parse_batches(address, start, follow, stop, report_status)),
        )

    def _parse_batches(
        self,
        address: str,
        start: ReaderPosition,
        follow: bool,
        stop: Event,
        report_status: StatusCallback,
    ) -> Iterator[ReaderBatch]:
        checkpoint = FileCheckpoint(**start.place.get("file", {}))
        transport = (
            StandardInput(self.spec.encoding, stop)
            if address == STDIN
            else FileTailer(address, checkpoint, self.spec.encoding, follow, stop, report_status)
        )
        self._table = StreamParser.from_json(start.place.get("table", {}), start.unread)

        def parse_batch(
            text: str,
            end_position: FileCheckpoint,
            is_final: bool = False,
            starts_file: bool = False,
        ) -> ReaderBatch:
            cells, malformed = (table := self._table).parse_chunk(text, self.spec, is_final)
            # Until its format is known, a file is read from its start.
            checkpoint = {
                "file": asdict(end_position if table.splitter else FileCheckpoint()),
                "table": table.to_json(),
            }
            position = ReaderPosition(checkpoint, table.buffered_text if table.splitter else "")
            cells = cells if self.preserves_lists else expand_list_columns(cells)
            self._infer_roles(cells)
            return ReaderBatch(
                cells, position, tuple(line.text for line in malformed), starts_file=starts_file
            )

        last_position = checkpoint
        for chunk in prefetch_iterator(transport.iter_chunks(), ENTRY_TIMEOUT_SECONDS):
            if chunk is None:  # The timeout expired, so a buffered log entry is complete.
                if self._table.buffered_text and isinstance(self._table.splitter, LogEntrySplitter):
                    yield parse_batch("", last_position, is_final=True)
                continue
            if chunk.is_file_start:
                if self._table.buffered_text:
                    yield parse_batch("", FileCheckpoint(), is_final=True)
                self._table = self._table.create_next_file_parser()
            yield parse_batch(
                chunk.text, last_position := chunk.checkpoint, starts_file=chunk.is_file_start
            )
        if self._table.buffered_text and not stop.is_set():
            yield parse_batch("", last_position, is_final=True)

    def infer_column(self, cells: pl.Series) -> Column | None:
        spec = self.spec
        user_roles = {normalise_name(name): role for name, role in spec.roles.items()}
        user_roles |= {normalise_name(name): "ignored" for name in (*spec.ignore, spec.id) if name}
        role = user_roles.get(normalise_name(cells.name), self._roles.get(cells.name))
        return infer_stream_column(cells, role, spec.decimal, self._table.default_decimal)

    @property
    def id_column(self) -> str | None:
        return self.spec.id or (
            LINE_COLUMN if isinstance(self._table.splitter, LogEntrySplitter) else None
        )

    def get_details(self, cells: Mapping[str, Any]) -> dict[str, Any]:
        from rarefind.kinds.log_view import split_highlights

        string_columns = [name for name, cell in cells.items() if isinstance(cell, str)]
        roles = infer_log_roles(list(cells), string_columns, is_log=True) | {
            ENTRY_COLUMN: "message"
        }
        message = next((name for name in string_columns if roles.get(name) == "message"), None)
        return {"parts": split_highlights(cells[message])} if message else {}

    def _infer_roles(self, cells: pl.DataFrame) -> None:
        string_columns = [name for name, dtype in cells.schema.items() if dtype == pl.String]
        roles = infer_log_roles(
            cells.columns, string_columns, self._table.is_log and self.spec.log is not False
        )
        if isinstance(self._table.splitter, LogEntrySplitter):
            roles = {LINE_COLUMN: "ignored", ENTRY_COLUMN: "message"}
        self._roles = {**self._roles, **roles}
