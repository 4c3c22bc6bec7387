"""An opener for each format, which converts files to a cached `Table`."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from rarefind.errors import RarefindError
from rarefind.sources import directories
from rarefind.sources.binary import array_files
from rarefind.sources.media.images import check_image, format_multipage_notes, hash_file
from rarefind.sources.readers import DELTA_LOG, READERS, read_tables, select_reader
from rarefind.sources.spec import IMAGE_SUFFIXES, SourceSpec
from rarefind.sources.table import DIGEST_COLUMN, Table, TableMetadata, cached_table
from rarefind.sources.text.file_reader import detect_file_separator, read_delimited
from rarefind.storage.caching import compute_cache_key
from rarefind.utils.progress import track_progress


class Format(NamedTuple):
    """A file format and the function that opens it.

    Attributes
    ----------
    name : str
        The name of the format in messages.
    suffixes : tuple of str
        The lower-case file extensions, each with its dot.
    open : callable
        `open(spec, root, files, cache)` returns a `Table`. `root` is the directory of `files`, and
        `cache` is the cache directory.
    weight : float
        The weight of each file when a directory has mixed formats. It allows for annotation files,
        of which there are often one or two for each item.
    find_files : callable, optional
        `find_files(spec, files)` selects this format's files by content. Such a format takes
        precedence over detection by suffix.
    """

    name: str
    suffixes: tuple[str, ...]
    open: Callable[[SourceSpec, Path, list[Path], Path], Table]
    weight: float = 1
    find_files: Callable[[SourceSpec, list[Path]], list[Path]] | None = None


def open_tables(spec: SourceSpec, root: Path, files: list[Path], cache: Path) -> Table:
    def read_batches(_: Path, facts: TableMetadata) -> Iterator[pl.DataFrame]:
        yield from track_progress(read_tables(files, spec, facts["notes"]), "Reading")
        if select_reader(files[0]) is read_delimited:
            # 1,234 has a thousands mark if the separator is a comma. Otherwise it is ambiguous.
            separator = detect_file_separator(files[0], spec)
            facts["delimited"] = True
            facts["doubtful_marks"] = {",": "", ";": ".,"}.get(separator, ",")

    return cached_table(cache, spec, root, cache_key(spec, root, files, "table"), read_batches)


def open_texts(spec: SourceSpec, root: Path, files: list[Path], cache: Path) -> Table:
    def read_batches(_: Path, facts: TableMetadata) -> Iterator[pl.DataFrame]:
        facts |= {
            "id": "file",
            "roles": {"file": "identifier", "folder": "ignored", "text": "text"},
        }
        read_file = partial(directories.read_text, encoding=spec.encoding)
        return directories.iter_file_batches(root, files, "text", read_file, facts["left_out"])

    return cached_table(cache, spec, root, cache_key(spec, root, files, "texts"), read_batches)


def open_images(spec: SourceSpec, root: Path, files: list[Path], cache: Path) -> Table:
    def read_batches(_: Path, facts: TableMetadata) -> Iterator[pl.DataFrame]:
        facts |= {"id": "file", "roles": {"file": "image", "folder": "ignored"}}
        multipage_names: list[str] = []
        # With precomputed embeddings, images are only displayed, so they are not decoded.
        compute_file_hash = (
            hash_file if spec.embeddings else partial(check_image, multipage_names=multipage_names)
        )
        yield from directories.iter_file_batches(
            root, files, DIGEST_COLUMN + "file", compute_file_hash, facts["left_out"]
        )
        facts["notes"] += format_multipage_notes(multipage_names)

    key = cache_key(spec, root, files, ["images", bool(spec.embeddings)])
    return cached_table(cache, spec, root, key, read_batches)


def open_array(spec: SourceSpec, root: Path, files: list[Path], cache: Path) -> Table:
    file = files[0]
    if len(files) > 1:
        raise RarefindError(f"{spec.path} holds several arrays. Stack them into one, or name one.")

    def read_batches(entry_directory: Path, facts: TableMetadata) -> Iterator[pl.DataFrame]:
        side_arrays = array_files.copy_main_array(file, spec, entry_directory / "array.npy")
        array = array_files.open_memory_map(entry_directory / "array.npy", file.name)
        facts["roles"] = dict.fromkeys(side_arrays, "ignored")
        if array.ndim > 2:
            facts["roles"]["image"] = "image"
            facts["levels"] = array_files.estimate_stack_range(
                array_files.view_as_images(array, file.name)
            )
            batches = array_files.iter_digest_batches(array, "image", DIGEST_COLUMN + "image")
        elif spec.as_embedding:
            array_files.check_embeddings(array, file.name)
            facts["roles"]["row"] = "identifier"
            batches = array_files.iter_digest_batches(array, "row", DIGEST_COLUMN)
        else:
            batches = array_files.iter_table_batches(array, file.name)
        return array_files.add_array_columns(batches, side_arrays)

    table = cached_table(
        cache, spec, root, cache_key(spec, root, files, spec.as_embedding), read_batches
    )
    array = array_files.open_memory_map(table.entry / "array.npy")
    if array.ndim > 2:
        table.images = array_files.view_as_images(array, file.name)
    elif spec.as_embedding:
        table.embeddings = array
    return table


def cache_key(spec: SourceSpec, root: Path, files: Sequence[Path], variant: Any) -> str:
    """Return a key that changes if the files or the parsing options change.

    Parameters
    ----------
    spec : SourceSpec
        The reading options.
    root : Path
        The directory that contains `files`.
    files : sequence of Path
        The files to read.
    variant : JSON-serialisable
        The name of the format, and any other option that affects the table.

    Returns
    -------
    str
        The `key` argument of `cached_table`.
    """
    options = (spec.encoding, spec.separator, spec.header, spec.skip_rows, spec.sheet, spec.query)
    depth = len(root.parts)
    wal_files = [
        Path(f"{files[0]}{wal_suffix}") for wal_suffix in ("-wal", ".wal")
    ]  # Write-ahead logs
    return compute_cache_key(
        [
            *files,
            *(wal_file for wal_file in wal_files if wal_file.exists() and wal_file.stat().st_size),
        ],
        [file.parts[depth:] for file in files],
        options,
        variant,
    )


def _find_latest_delta_commit(spec: SourceSpec, files: list[Path]) -> list[Path]:
    """Return the latest commit file of a Delta table, which represents all its files."""
    log_directory = Path(spec.path).expanduser() / DELTA_LOG
    return [file for file in files if file.parent == log_directory and file.suffix == ".json"][-1:]


TABLE_FORMAT = Format("tables", tuple(READERS), open_tables)
DELTA_FORMAT = Format("a Delta table", (), open_tables, find_files=_find_latest_delta_commit)
ARRAY_FORMAT = Format("arrays", array_files.ARRAY_SUFFIXES, open_array)
TEXT_FORMAT = Format("texts", directories.TEXT_SUFFIXES, open_texts, weight=0.7)
IMAGE_FORMAT = Format("images", IMAGE_SUFFIXES, open_images, weight=3)
