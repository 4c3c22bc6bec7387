"""The base of the transports that deliver lines: decoding, and a byte-offset checkpoint."""

import codecs
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from itertools import chain
from pathlib import Path
from threading import Event
from typing import NamedTuple

from rarefind.errors import RarefindError
from rarefind.sources.text.decoding import (
    MAX_LINE_LENGTH,
    detect_encoding,
    resolve_codec_name,
)

CHUNK_BYTES = 1 << 23
HEAD_BYTES = 1024


@dataclass(frozen=True)
class FileCheckpoint:
    """The read position in a file. Projects store the fields by name.

    `offset` is in bytes. `head` is a digest of the first bytes, which identifies the file.
    """

    offset: int = 0
    head: str = ""
    encoding: str | None = None


class LineChunk(NamedTuple):
    """Newline-terminated lines, and the checkpoint after them.

    `is_file_start` is true for the first chunk of a file or of a pipe session.
    """

    text: str
    is_file_start: bool
    checkpoint: FileCheckpoint


class LineTransport(ABC):
    """Decodes the bytes of `path` to lines, advancing `checkpoint`, until `stop_event` is set."""

    def __init__(
        self, path: Path, checkpoint: FileCheckpoint, encoding: str | None, stop_event: Event
    ) -> None:
        self.path, self.checkpoint = path, checkpoint
        self.encoding, self.stop_event = encoding, stop_event

    @abstractmethod
    def iter_chunks(self) -> Iterator[LineChunk]:
        """Yield the lines after `checkpoint`."""

    def _decode_blocks(self, blocks: Iterable[bytes], head: bytes) -> Iterator[LineChunk]:
        """Decode `blocks` up to their last newline. A line over `MAX_LINE_LENGTH` is split."""
        pending = b""
        for block in chain(blocks, [b""]):
            pending += block
            end = len(pending)
            if (
                not pending
                or self.stop_event.is_set()
                or (block and b"\n" not in pending and end < MAX_LINE_LENGTH)
            ):
                continue
            encoding = self.checkpoint.encoding or self._resolve_encoding(pending)
            if block and end < MAX_LINE_LENGTH:
                if (end := pending.rfind(newline := "\n".encode(encoding))) < 0:
                    continue
                end += len(newline)
            lines, pending, is_file_start = (
                memoryview(pending)[:end],
                pending[end:],
                not self.checkpoint.offset,
            )
            head, text = (head + lines[:HEAD_BYTES])[:HEAD_BYTES], str(lines, encoding, "replace")
            # ASCII is valid in several encodings, so it does not determine one.
            resolved_encoding = self.checkpoint.encoding or (None if text.isascii() else encoding)
            self.checkpoint = FileCheckpoint(
                self.checkpoint.offset + end, hash_head(head), resolved_encoding
            )
            text = text.removeprefix("\ufeff")
            if "\r" in text:
                text = text.replace("\r\n", "\n").replace("\r", "\n")
            yield LineChunk(
                text if text.endswith("\n") else text + "\n", is_file_start, self.checkpoint
            )

    def _resolve_encoding(self, head: bytes) -> str:
        """Return a codec that needs no byte-order mark, since reading may resume at any offset."""
        name, end = self.encoding or "utf-8", head.rfind(b"\n") % (len(head) + 1)
        # A stream may start with too few bytes for detection, or with a corrupt line.
        if not (self.encoding or head.isascii()) and "\ufffd" in head[:end].decode(
            errors="replace"
        ):
            with suppress(RarefindError):
                name = detect_encoding(head[: end + end % 2], self.path)
        name = resolve_codec_name(name)
        byte_order = "be" if head.startswith(codecs.BOM_UTF16_BE) else "le"
        return {"utf-16": f"utf-16-{byte_order}", "utf-8-sig": "utf-8"}.get(name, name)


def hash_head(head: bytes) -> str:
    return sha256(head).hexdigest()[:16]
