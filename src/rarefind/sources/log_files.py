"""A log file, or a set of rotated and compressed log files, as one table."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from rarefind.errors import RarefindError
from rarefind.sources.binary.signatures import detect_binary_format
from rarefind.sources.openers import Format, cache_key
from rarefind.sources.spec import SourceSpec
from rarefind.sources.table import Table, TableMetadata, cached_table
from rarefind.sources.text import logs
from rarefind.sources.text.decoding import get_format_suffix, open_text
from rarefind.sources.text.file_reader import iter_line_chunks
from rarefind.sources.text.logs import ENTRY_COLUMN, LINE_COLUMN, LogEntrySplitter
from rarefind.sources.text.stream_parser import create_log_splitter
from rarefind.utils.progress import track_progress

MAX_LOG_FILES = 20
"""A directory with more logs, not counting rotations, is read as texts: each file is an item."""
_LOG_SUFFIXES = ("", ".log", ".txt", ".out", ".err")


def find_log_files(spec: SourceSpec, files: list[Path]) -> list[Path]:
    """Return the logs among `files`, oldest first, or an empty list for another format."""
    if spec.log is False or (spec.log is None and (spec.separator or spec.header is not None)):
        return []
    base_names = {file: logs.parse_rotated_name(file)[0] for file in files}
    if len(files) > 1:
        candidates = [file for file in files if logs.is_log_filename(file.name)]
        is_one_rotation_set = len(set(base_names.values())) == 1
        if is_one_rotation_set or (spec.log and not candidates):
            candidates = files
        is_within_limit = len({base_names[file] for file in candidates}) <= MAX_LOG_FILES
        if not (
            spec.log
            or (
                is_within_limit
                and 2 * len(candidates) >= len(files)
                and _is_in_one_directory(candidates)
            )
        ):
            return []
        files = candidates
    has_log_names = all(
        get_format_suffix(Path(base_names[file])) in _LOG_SUFFIXES
        or logs.is_log_filename(file.name)
        for file in files
    )
    files = sorted(files, key=lambda file: (file.parent, logs.parse_rotated_name(file)))
    if spec.log or not (has_log_names and files):
        return files if spec.log else []
    try:
        if detect_binary_format(largest_file := max(files, key=lambda file: file.stat().st_size)):
            return []
        return (
            files
            if logs.detect_log_format(_read_head_lines(largest_file, spec), largest_file.name)
            else []
        )
    except RarefindError:
        return []  # The file is not text. The table reader reports the error.


def open_logs(spec: SourceSpec, root: Path, files: list[Path], cache: Path) -> Table:
    def read_batches(_: Path, facts: TableMetadata) -> Iterator[pl.DataFrame]:
        line_count = 0
        for file in files:
            if not "".join(head := _read_head_lines(file, spec)).strip():
                continue
            splitter = create_log_splitter(head, file.name, assume_log=True)
            assert splitter
            if is_unstructured := isinstance(splitter, LogEntrySplitter):
                splitter.line = line_count
                facts["id"], facts["roles"] = (
                    LINE_COLUMN,
                    {LINE_COLUMN: "identifier", ENTRY_COLUMN: "message"},
                )
                facts["roles"] |= {"file": "ignored"} if len(files) > 1 else {}
            with open_text(file, spec.encoding, facts["notes"], "replace") as text:
                for chunk in track_progress(iter_line_chunks(text), "Reading"):
                    rows = splitter.parse_chunk(chunk, is_last=not chunk)[0]
                    has_file_column = is_unstructured and len(files) > 1
                    yield rows.with_columns(file=pl.lit(file.name)) if has_file_column else rows
            line_count = getattr(splitter, "line", line_count)

    return cached_table(cache, spec, root, cache_key(spec, root, files, "logs"), read_batches)


def _read_head_lines(file: Path, spec: SourceSpec) -> list[str]:
    with open_text(file, spec.encoding, [], "replace") as text:
        return [] if (head := text.read(200_000)).count("\0") > len(head) / 2 else head.split("\n")


def _is_in_one_directory(files: list[Path]) -> bool:
    """Whether `files` have one parent. Subdirectories usually name classes of files."""
    return len({file.parent for file in files}) == 1


LOG_FORMAT = Format("logs", (), open_logs, find_files=find_log_files)
