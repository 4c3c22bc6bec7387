"""Directories of images or texts, as tables with one row per file."""

import glob
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import polars as pl

from rarefind.errors import MissingExtraError, RarefindError
from rarefind.sources.text.decoding import open_text
from rarefind.utils import limits
from rarefind.utils.progress import track_progress

TEXT_SUFFIXES = (".txt", ".text", ".md", ".rst", ".log", ".eml", "")
SkippedItems = list[tuple[str, str]]


def list_files(path: str) -> tuple[Path, list[Path]]:
    """Return the root directory and the sorted files of `path`, which may be a glob pattern."""
    root = Path(path).expanduser()
    if root.is_file():
        return root.parent, [root]
    if root.is_dir():
        files = list(_walk_files(root))
    else:
        files = [Path(name) for name in glob.glob(str(root), recursive=True)]  # noqa: PTH207
        files = [file for file in files if file.is_file()]
        if not files:
            raise RarefindError(f"There is no file or folder at {path}.")
        root = next(directory for directory in root.parents if not glob.has_magic(str(directory)))
    return root, sorted(files, key=Path.as_posix)


def iter_file_batches(
    root: Path,
    files: Sequence[Path],
    column: str,
    read_file: Callable[[Path], str],
    skipped_items: SkippedItems,
) -> Iterator[pl.DataFrame]:
    """Yield the columns `file`, `folder` and `column`, which holds the result of `read_file`.

    Each file that cannot be read is appended to `skipped_items` with the error message.
    """
    limits.ROWS.check_size(len(files), str(root))
    outcomes = track_progress(
        read_files_concurrently(files, read_file), "Reading files", len(files)
    )
    rows, batch_size = [], 0
    schema = dict.fromkeys(("file", "folder", column), pl.String)
    for file, outcome in zip(files, outcomes, strict=True):
        relative_path = file.relative_to(root)
        name = os.fsencode(relative_path.as_posix()).decode(errors="replace")
        if name != relative_path.as_posix():
            outcome = RarefindError("Its name is not valid text. Rename it.")
        if isinstance(outcome, Exception):
            skipped_items.append((name, str(outcome)))
            continue
        rows.append((name, name.rpartition("/")[0] or None, outcome))
        batch_size += len(outcome) + 200
        if batch_size > 20_000_000:
            yield pl.DataFrame(rows, schema, orient="row")
            rows, batch_size = [], 0
    if len(skipped_items) == len(files):
        raise RarefindError(f"No file in {root} can be read. {': '.join(skipped_items[0])}")
    yield pl.DataFrame(rows, schema, orient="row")


def read_files_concurrently(
    files: Sequence[Any], read_file: Callable[[Any], str]
) -> Iterator[str | Exception]:
    """Yield the result of `read_file` for each of `files`, or the error that it raised."""

    def try_read(file: Any) -> str | Exception:
        try:
            return read_file(file)
        except MissingExtraError:
            raise
        except (RarefindError, OSError) as error:
            return error

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as executor:
        for start in range(0, len(files), 512):
            yield from executor.map(try_read, files[start : start + 512])


def read_text(file: Path, encoding: str | None) -> str:
    limits.CELL_BYTES.check_size(file.stat().st_size, "The file")
    with open_text(file, encoding) as stream:
        text = stream.read(limits.CELL_BYTES.maximum + 1).strip()
    limits.CELL_BYTES.check_size(len(text.encode()), "The text")
    if not text or "\0" in text:
        raise RarefindError("It holds no text.")
    return text


def _walk_files(root: Path) -> Iterator[Path]:
    """Yield the files below `root`, except hidden files, caches and marker files."""
    visited_paths = set()
    for directory, subdirectories, names in os.walk(root, followlinks=True):
        visited_paths.add(os.path.realpath(directory))
        subdirectories[:] = [
            name
            for name in sorted(subdirectories)
            if not name.startswith((".", "__MACOSX", "_temporary", "_spark_metadata"))
            and ".rarefind" not in name
            and os.path.realpath(Path(directory, name)) not in visited_paths
        ]
        for name in names:
            is_excluded = name.startswith((".", "~$", "_SUCCESS")) or ".rarefind" in name
            if not is_excluded and (file := Path(directory, name)).is_file():
                yield file
