"""Complete lines from standard input."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from threading import Event

from rarefind.sources.transports.lines import CHUNK_BYTES, FileCheckpoint, LineChunk, LineTransport

STDIN = "-"


class StandardInput(LineTransport):
    """Reads until EOF. It cannot seek, so its checkpoint starts at offset 0 in every run."""

    def __init__(self, encoding: str | None, stop_event: Event) -> None:
        super().__init__(Path(STDIN), FileCheckpoint(), encoding, stop_event)

    def iter_chunks(self) -> Iterator[LineChunk]:
        # A thread blocked in the buffered reader would hold its lock at interpreter exit.
        raw_stdin = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
        return self._decode_blocks(iter(partial(raw_stdin.read, CHUNK_BYTES), b""), b"")
