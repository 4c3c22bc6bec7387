"""Cache entries, keyed by a digest of their inputs so that a stale entry is never read.

A corrupt entry is treated as missing and is rebuilt.
"""

import hashlib
import json
import os
import re
import shutil
import tempfile
import weakref
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from rarefind.storage.atomic import write_bytes

CACHE_FORMAT = 8
"""Part of every cache key. Increment it when the parsing or encoding of an input changes."""
_MANIFEST_NAME = "seal.json"
_SAMPLED_BYTES = 4096
_MAX_CHECKSUM_BYTES = 256_000_000


def compute_cache_key(files: Iterable[Path], *options: Any) -> str:
    """Return a digest of `options` and of the path, size, mtime and ctime of each of `files`.

    The ctime is included because a tool can restore the mtime after an edit, but not the ctime.
    """
    file_stats = [
        (file.resolve(), (status := file.stat()).st_size, status.st_mtime_ns, status.st_ctime_ns)
        for file in files
    ]
    text = json.dumps([CACHE_FORMAT, file_stats, options], sort_keys=True, default=str)
    return hashlib.blake2b(text.encode(), digest_size=10).hexdigest()


class ScratchDirectory:
    """A temporary directory that is deleted when this object is garbage-collected."""

    @cached_property
    def path(self) -> Path:
        directory = tempfile.mkdtemp(prefix="rarefind-")
        weakref.finalize(self, shutil.rmtree, directory, ignore_errors=True)
        return Path(directory)


@contextmanager
def build_entry(entry: Path) -> Iterator[Path]:
    """Yield a temporary directory, then add a manifest and atomically rename it to `entry`."""
    from filelock import FileLock

    temporary_path = entry.with_name(f"{entry.name}.draft")
    with FileLock(entry.with_name(f"{entry.name}.lock")):
        shutil.rmtree(temporary_path, ignore_errors=True)  # A killed run may have left one.
        temporary_path.mkdir(parents=True)
        try:
            yield temporary_path
            signatures = {
                file.name: compute_file_signature(file) for file in temporary_path.iterdir()
            }
            is_small = sum(size for size, *_ in signatures.values()) <= _MAX_CHECKSUM_BYTES
            write_json(
                temporary_path / _MANIFEST_NAME,
                [signatures, _compute_checksums(temporary_path, signatures) if is_small else None],
            )
            if not is_valid_entry(entry):  # Otherwise another process has built the entry.
                shutil.rmtree(entry, ignore_errors=True)
                temporary_path.rename(entry)
        finally:
            shutil.rmtree(temporary_path, ignore_errors=True)


def is_valid_entry(entry: Path) -> bool:
    """Return whether the files in `entry` match its manifest.

    A copied entry has new timestamps, so it is valid only if it is small enough to have checksums.
    """
    if (manifest := read_json(entry / _MANIFEST_NAME)) is None:
        return False
    expected, checksum = manifest
    actual = {name: compute_file_signature(entry / name) for name in expected}
    can_compare_checksums = checksum is not None and all(actual.values())
    return bool(
        actual == expected
        or (can_compare_checksums and _compute_checksums(entry, expected) == checksum)
    )


def _compute_checksums(directory: Path, names: Iterable[str]) -> list[int]:
    return [zlib.crc32((directory / name).read_bytes()) for name in names]


def compute_file_signature(file: Path) -> list[int]:
    """Return the size, mtime, ctime and a CRC of both ends of `file`, or [] if unreadable."""
    try:
        with file.open("rb") as stream:
            status, head = os.fstat(stream.fileno()), stream.read(_SAMPLED_BYTES)
            stream.seek(max(status.st_size - _SAMPLED_BYTES, 0))
            checksum = zlib.crc32(head + stream.read())
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, checksum]


def evict_stale_entries(cache: Path, prefix: str, current_entries: Iterable[Path | None]) -> None:
    """Delete each `<prefix>-<key>` entry not in `current_entries`, and its temporary files."""
    current_names = {entry.name for entry in current_entries if entry}
    for entry in cache.glob(f"{prefix}-*"):
        match = re.fullmatch(rf"({prefix}-[0-9a-f]{{20}})(\.\w+)?", entry.name)
        if match and match[1] not in current_names:
            with suppress(OSError):
                shutil.rmtree(entry) if entry.is_dir() else entry.unlink()


def prepend_checksum(content: bytes) -> bytes:
    return b"%08x" % zlib.crc32(content) + content


def verify_checksum(data: bytes) -> bytes | None:
    """Return the content passed to `prepend_checksum`, or None if the checksum does not match."""
    return data[8:] if data[:8] == b"%08x" % zlib.crc32(data[8:]) else None


def write_file(file: Path, content: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    write_bytes(file, prepend_checksum(content))


def read_file(file: Path) -> bytes | None:
    """Return the content saved by `write_file`, or None if `file` is missing or corrupt."""
    try:
        return verify_checksum(file.read_bytes())
    except OSError:
        return None


def write_json(file: Path, content: Any) -> None:
    write_file(file, json.dumps(content, default=str).encode())


def read_json(file: Path) -> Any:
    return json.loads(read_file(file) or "null")
