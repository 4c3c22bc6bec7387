"""Decompression, encoding detection and decoding of text files."""

import bz2
import codecs
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from rarefind.errors import RarefindError

DECOMPRESSORS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
}
MAX_LINE_LENGTH = 20_000_000
_HEAD_BYTES = 4_000_000
_CONTROL_CHARACTER_TABLE = bytes.maketrans(
    b"\a\b\x1b", b"   "
)  # ANSI codes must not be detected as binary.
_CP1252_NOTE = "Read as Windows-1252. If letters look wrong, name the --encoding, such as cp1250."


class MalformedLine(NamedTuple):
    """A line that does not parse. `line` is 1-based, and `problem` follows it in a message."""

    line: int
    text: str
    problem: str


def get_format_suffix(file: Path) -> str:
    """Return the lower-case extension of `file`, ignoring a compression suffix such as .gz."""
    last_suffix = file.suffix.lower()
    return Path(file.stem).suffix.lower() if last_suffix in DECOMPRESSORS else last_suffix


@contextmanager
def open_text(
    file: Path,
    encoding: str | None,
    notes: list[str] | None = None,
    errors: str = "strict",
    newline: str | None = None,
) -> Iterator[TextIO]:
    """Open a text file, which may be compressed. `errors` and `newline` are as in `open`."""
    try:
        with DECOMPRESSORS.get(file.suffix.lower(), open)(file, "rb") as raw:
            if not encoding:
                encoding = detect_encoding(raw.read(_HEAD_BYTES), file)
                if encoding == "cp1252" and notes is not None:
                    notes.append(_CP1252_NOTE)
            raw.seek(0)
            with io.TextIOWrapper(raw, resolve_codec_name(encoding), errors, newline) as text:
                if text.read(1) != "\ufeff":
                    text.seek(0)
                yield text
    except UnicodeError:
        raise RarefindError(
            f"{file.name} is not all {encoding} text. Name its encoding, as in --encoding cp1252."
        ) from None
    except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
        raise RarefindError(f"{file.name} is damaged or cut short: {error}.") from None


def resolve_codec_name(encoding: str) -> str:
    """Return the canonical codec name of `encoding`."""
    try:
        return codecs.lookup(io.TextIOWrapper(io.BytesIO(), encoding).encoding).name
    except LookupError:
        raise RarefindError(f"--encoding {encoding!r} is unknown. Try utf-8 or cp1252.") from None


def detect_encoding(head: bytes, file: Path) -> str:
    import chardet

    if len(head) == _HEAD_BYTES and (end := head.rfind(b"\n")) > 0:
        head = head[: end + end % 2]  # End on a character boundary, also in UTF-16.
    candidates = ["ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252"]
    encoding = chardet.detect(
        head.translate(_CONTROL_CHARACTER_TABLE),
        max_bytes=_HEAD_BYTES,
        include_encodings=candidates,
    )["encoding"]
    if encoding is None:
        raise RarefindError(
            f"{file.name} is not UTF-8, UTF-16 or Windows-1252 text. "
            "If it is text, name its encoding with --encoding."
        )
    return "utf-8" if encoding == "ascii" else codecs.lookup(encoding).name
