"""Atomic file writes."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from shutil import copymode, rmtree
from tempfile import TemporaryDirectory

from rarefind.errors import RarefindError
from rarefind.storage.permissions import restrict_to_readers

_TEMPORARY_PREFIX = ".rarefind-draft-"
_MAX_TEMPORARY_AGE_SECONDS = 86_400


@contextmanager
def replace_atomically(path: Path, sources: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a temporary path, then atomically rename it to `path`.

    The temporary path is in a new directory, which the caller may use for other temporary files.
    The result keeps the mode of a file that it replaces, and is no more readable than `sources`.
    """
    if not path.parent.is_dir():
        raise RarefindError(f"Cannot write {path.name}: directory {path.parent} does not exist.")
    with TemporaryDirectory(dir=path.parent, prefix=_TEMPORARY_PREFIX) as directory:
        yield (temporary_path := Path(directory) / path.name)
        if path.is_file():
            copymode(path, temporary_path)
        restrict_to_readers(temporary_path, [*sources, path])
        temporary_path.replace(path)
    for stale_directory in path.parent.glob(f"{_TEMPORARY_PREFIX}*"):  # Left by killed processes.
        with suppress(OSError):
            if stale_directory.stat().st_mtime < time.time() - _MAX_TEMPORARY_AGE_SECONDS:
                rmtree(stale_directory)


def write_bytes(path: Path, content: bytes, sources: Iterable[Path] = ()) -> None:
    """Write `content` to `path` atomically, no more readable than `sources`."""
    with replace_atomically(path, sources) as temporary_path:
        temporary_path.write_bytes(content)
