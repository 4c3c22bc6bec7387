"""Support for `-` as a path, meaning standard input or standard output."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import copyfileobj
from tempfile import TemporaryDirectory

from rarefind.cli.output import escape_controls
from rarefind.errors import RarefindError

STDIO_PATH = "-"
_SUFFIX_BY_MAGIC_BYTES = {b"{": ".jsonl", b"[": ".json", b"PAR1": ".parquet", b"\x93NUMPY": ".npy"}


@contextmanager
def redirect_stdio(source: str, output: str) -> Iterator[tuple[str, str]]:
    """Yield (`source`, `output`), with each `-` replaced by a temporary file.

    Standard output receives JSON Lines if `source` is JSON, and CSV otherwise.
    """
    with TemporaryDirectory(prefix="rarefind-") as directory:
        if source == STDIO_PATH:
            source = str(spool_stdin(Path(directory, "input")))
        if output != STDIO_PATH:
            yield source, output
            return
        is_json = {".json", ".jsonl", ".ndjson"} & {*Path(source.lower()).suffixes}
        yield (
            source,
            str(temporary_path := Path(directory, "output.jsonl" if is_json else "output.csv")),
        )
        print_file(temporary_path)


def print_file(path: Path) -> None:
    """Copy `path` to standard output: exactly, or for a terminal with controls escaped."""
    with path.open("rb") as file:
        if sys.stdout.isatty():
            for line in file:
                print(escape_controls(line.removesuffix(b"\n").decode()))
        else:
            copyfileobj(file, sys.stdout.buffer)


def spool_stdin(stem: Path) -> Path:
    """Copy standard input to a new file, named `stem` plus the detected format's suffix."""
    from rarefind.sources.text.logs import detect_log_format

    head = sys.stdin.buffer.read(100_000)
    prefix = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    log_format = detect_log_format(prefix.decode(errors="replace").splitlines(), "")
    suffix = next(
        (
            _SUFFIX_BY_MAGIC_BYTES[magic]
            for magic in _SUFFIX_BY_MAGIC_BYTES
            if prefix.startswith(magic)
        ),
        ".csv",
    )
    path = stem.with_name(stem.name + (".log" if log_format not in (None, "json") else suffix))
    if path.exists():
        raise RarefindError(f"{path} exists, and is left as it is. Name another --project.")
    path.touch(0o600, exist_ok=False)  # Piped data may be confidential.
    with path.open("wb") as file:
        file.write(head)
        copyfileobj(sys.stdin.buffer, file)
    return path
