"""Parquet files on any fsspec path. All of this runs on the workers."""

import hashlib
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from glob import has_magic
from io import BytesIO
from itertools import takewhile
from pathlib import PurePosixPath
from typing import Any

import polars as pl

from rarefind.errors import RarefindError, import_optional
from rarefind.sources.binary.parquet import add_partition_columns
from rarefind.sources.frames import flatten_structs
from rarefind.utils import limits

SUFFIXES = (".parquet", ".pq")
SIGNATURE_FIELDS = ("size", "mtime", "ETag", "etag", "generation", "LastModified", "last_modified")
"""The metadata fields that change with a file's content, across file systems."""


@dataclass(frozen=True)
class ParquetFileInfo:
    """A file's metadata. `folders` are its parent directories below the source's root.

    `mark` is its file system signature, and `schema` an empty frame as base64 Arrow IPC.
    """

    path: str
    folders: tuple[str, ...]
    mark: str = ""
    digest: str = ""
    size: int = 0
    rows: int = 0
    schema: str = ""

    @property
    def empty_frame(self) -> pl.DataFrame:
        return pl.read_ipc(b64decode(self.schema))


def open_filesystem(url: str) -> tuple[Any, str]:
    try:
        resolved: tuple[Any, str] = import_optional("fsspec", "cluster").url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise RarefindError(f"{url} cannot be opened: {error}") from None
    resolved[0].invalidate_cache()
    return resolved


def is_local(url: str) -> bool:
    return "://" not in url or url.startswith("file://")


def list_files(url: str) -> list[ParquetFileInfo]:
    """Return the Parquet files that `url` names, in order, but not hidden or unfinished ones."""
    filesystem, root = open_filesystem(url)
    try:
        if filesystem.isfile(root):
            return [ParquetFileInfo(root, ())]
        is_pattern = has_magic(root) and not filesystem.isdir(root)
        paths = filesystem.glob(root) if is_pattern else filesystem.find(root)
    except Exception as error:  # Each storage backend has its own exception types.
        raise RarefindError(f"{url} cannot be listed: {error}") from None
    files, depth = (
        [],
        len(
            list(
                takewhile(
                    lambda part: not (is_pattern and has_magic(part)), PurePosixPath(root).parts
                )
            )
        ),
    )
    for path in sorted(paths):
        *directories, name = PurePosixPath(path).parts[depth:]
        if "_delta_log" in directories:
            raise RarefindError(
                f"{url} is a Delta table, which a cluster does not read. Leave out --cluster."
            )
        is_hidden = any(
            part.startswith((".", "_")) or ".rarefind" in part for part in (*directories, name)
        )
        if name.lower().endswith(SUFFIXES) and not is_hidden:
            files.append(ParquetFileInfo(path, tuple(directories)))
    if not files:
        raise RarefindError(
            f"The workers find no Parquet files at {url}. A cluster reads only Parquet, "
            "and every worker must see it at that path."
        )
    return files


def inspect_file(url: str, file: ParquetFileInfo) -> ParquetFileInfo:
    """Count the rows of `file` and hash its content, unless its signature is unchanged."""
    filesystem = open_filesystem(url)[0]
    if (signature := _get_signature(filesystem, file)) == file.mark:
        return file
    partition_keys = [directory for directory in file.folders if "=" in directory]
    digest, size = hashlib.sha256(repr(partition_keys).encode()), 0
    with filesystem.open(file.path) as content:
        while chunk := content.read(1 << 22):
            digest.update(chunk)
            size += len(chunk)
    with scan_file(url, ParquetFileInfo(file.path, file.folders, signature)) as scan:
        row_count, empty_frame = (
            scan.select(pl.len()).collect().item(),
            flatten_structs(scan.head(0).collect()),
        )
    limits.COLUMNS.check_size(empty_frame.width, file.path)
    empty_frame.write_ipc(buffer := BytesIO())
    schema = b64encode(buffer.getvalue()).decode()
    return ParquetFileInfo(
        file.path, file.folders, signature, digest.hexdigest()[:24], size, row_count, schema
    )


@contextmanager
def scan_file(url: str, file: ParquetFileInfo) -> Iterator[pl.LazyFrame]:
    """Yield a lazy frame of `file`. On exit, raise if its signature has changed."""
    filesystem = open_filesystem(url)[0]
    try:
        content = file.path if is_local(url) else filesystem.cat_file(file.path)
        scan = pl.scan_parquet(content, glob=False, hive_partitioning=False)
        yield add_partition_columns(scan, file.folders)
    except pl.exceptions.PolarsError as error:
        reason = str(error).partition("\n")[0]
        raise RarefindError(f"{file.path} cannot be read as Parquet: {reason}") from None
    finally:
        if not filesystem.exists(file.path) or _get_signature(filesystem, file) != file.mark:
            raise RarefindError(f"{file.path} has just changed. Run the command again.")


def _get_signature(filesystem: Any, file: ParquetFileInfo) -> str:
    metadata = filesystem.info(file.path)
    return " ".join(str(metadata[name]) for name in SIGNATURE_FIELDS if name in metadata)
