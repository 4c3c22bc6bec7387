"""Format detection, and the entry point that opens a source."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rarefind.errors import RarefindError
from rarefind.sources.attachments import attach_embeddings, attach_images
from rarefind.sources.directories import list_files
from rarefind.sources.log_files import LOG_FORMAT
from rarefind.sources.openers import (
    ARRAY_FORMAT,
    DELTA_FORMAT,
    IMAGE_FORMAT,
    TABLE_FORMAT,
    TEXT_FORMAT,
    Format,
)
from rarefind.sources.source import Source
from rarefind.sources.spec import SourceSpec
from rarefind.sources.table import Table
from rarefind.sources.text.decoding import get_format_suffix
from rarefind.storage.caching import ScratchDirectory, evict_stale_entries

FORMATS = (TABLE_FORMAT, ARRAY_FORMAT, TEXT_FORMAT, IMAGE_FORMAT, LOG_FORMAT, DELTA_FORMAT)


def open_source(
    spec: SourceSpec, cache: Path | None = None, formats: Sequence[Format] = FORMATS
) -> Source:
    """Open a file, directory or glob pattern, and the paths appended to it.

    Parameters
    ----------
    spec : SourceSpec
        The path and reading options.
    cache : Path, optional
        A cache directory for this source only. Files are read again only if they or the options
        change. The default is a temporary directory.
    formats : sequence of Format
        The formats to detect.

    Returns
    -------
    Source
        The rows of `spec.path`, followed by those of `spec.appended`.
    """
    scratch_directory = ScratchDirectory()
    cache_directory = cache or scratch_directory.path
    tables = [_open_table(spec, cache_directory, formats)]
    if spec.appended:
        if spec.embeddings:
            raise RarefindError("Rows cannot be appended beside --embeddings. Extend both files.")
        roles = Source(spec, tables, scratch_directory).roles
        image_roles = {name: role for name, role in roles.items() if role == "image"}
        appended_spec = replace(
            spec,
            id=None,
            labels=None,
            ignore=spec.ignore if spec.signal else (),
            roles=image_roles,
            log=spec.log or None,
        )
        tables += [
            _open_table(replace(appended_spec, path=path), cache_directory, formats)
            for path in spec.appended
        ]
    evict_stale_entries(
        cache_directory,
        "cells",
        [entry for table in tables for entry in (table.entry, table.made_from)],
    )
    return Source(spec, tables, scratch_directory)


def _open_table(spec: SourceSpec, cache: Path, formats: Sequence[Format]) -> Table:
    root, files = list_files(spec.path)
    format, format_files = detect_format(spec, files, formats)
    table = format.open(spec, root, format_files, cache)
    table.format = format.name
    if format is not DELTA_FORMAT and (
        skipped_files := sorted(set(files).difference(format_files))
    ):
        table.notes.append(
            f"Skipped files of other kinds: {len(skipped_files):,}, such as "
            f"{skipped_files[0].name!r}."
        )
    if spec.embeddings:
        return attach_embeddings(table, Path(spec.embeddings).expanduser())
    return attach_images(table, cache)


def detect_format(
    spec: SourceSpec, files: list[Path], formats: Sequence[Format]
) -> tuple[Format, list[Path]]:
    """Return the detected format, and those of `files` that have it."""
    for format in reversed(formats):
        if format.find_files and (format_files := format.find_files(spec, files)):
            return format, format_files
    format = _detect_format_by_suffix(
        spec.path, files, [format for format in formats if format.suffixes]
    )
    return format, [file for file in files if get_format_suffix(file) in format.suffixes] or files


def _detect_format_by_suffix(path: str, files: list[Path], formats: Sequence[Format]) -> Format:
    """Return the format with the largest weighted file count.

    A single file with a text suffix or an unknown suffix is read as a table.
    """
    format_by_suffix = {extension: format for format in formats for extension in format.suffixes}
    counts = Counter(
        format_by_suffix[extension]
        for extension in map(get_format_suffix, files)
        if extension in format_by_suffix
    )
    if files == [Path(path).expanduser()] and counts.keys() <= {TEXT_FORMAT}:
        return TABLE_FORMAT
    if not counts:
        *leading_names, last_name = dict.fromkeys(format.name for format in formats)
        raise RarefindError(f"{path} holds no {', '.join(leading_names)} or {last_name}.")
    return max(counts, key=lambda format: counts[format] * format.weight)
