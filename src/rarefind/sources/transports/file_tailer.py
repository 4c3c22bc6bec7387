"""Complete lines from a named pipe, or from a file that may grow, rotate or disappear."""

import lzma
import os
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from threading import Event
from typing import Any

from rarefind.errors import RarefindError
from rarefind.sources.text.decoding import (
    DECOMPRESSORS,
)
from rarefind.sources.transports import StatusCallback
from rarefind.sources.transports.lines import (
    CHUNK_BYTES,
    HEAD_BYTES,
    FileCheckpoint,
    LineChunk,
    LineTransport,
    hash_head,
)

POLL_SECONDS = 0.1


class FileTailer(LineTransport):
    """Reads from `checkpoint`. With `follow`, it polls for data until `stop_event` is set."""

    def __init__(
        self,
        path: str,
        checkpoint: FileCheckpoint,
        encoding: str | None,
        follow: bool,
        stop_event: Event,
        report_status: StatusCallback,
    ) -> None:
        super().__init__(Path(path), checkpoint, encoding, stop_event)
        self.follow, self.report_status = follow, report_status

    def iter_chunks(self) -> Iterator[LineChunk]:
        open_compressed, is_missing = DECOMPRESSORS.get(self.path.suffix.lower()), False
        while not self.stop_event.is_set():
            try:
                with (
                    open_compressed(self.path)
                    if open_compressed
                    else open(self.path, "rb", 0, opener=_open_shared) as file
                ):
                    is_missing, is_regular_file = False, self.path.is_file()
                    head = self._seek_to_checkpoint(file) if is_regular_file else b""
                    self.checkpoint = self.checkpoint if head else FileCheckpoint()
                    is_following = self.follow and is_regular_file and not open_compressed
                    yield from self._decode_blocks(self._iter_blocks(file, is_following), head)
                if open_compressed or not self.follow:
                    return
            except (EOFError, zlib.error, lzma.LZMAError) as error:
                raise RarefindError(f"{self.path} is damaged or cut short: {error}.") from None
            except OSError as error:
                if open_compressed or not self.follow:
                    raise
                if not is_missing:
                    self.report_status(
                        f"Cannot read {self.path}: {error.strerror}. Waiting for it."
                    )
                is_missing = True
            self.stop_event.wait(POLL_SECONDS)

    def _seek_to_checkpoint(self, file: Any) -> bytes:
        """Seek to the checkpoint and return the head. For a new file, rewind and return b''."""
        if head := self._read_matching_head(file):
            file.seek(self.checkpoint.offset)
            return head
        if self.checkpoint.offset:
            self.report_status(f"{self.path} was replaced, so it is read from the start.")
        file.seek(0)
        return b""

    def _read_matching_head(self, file: Any) -> bytes:
        """Return the first bytes of `file` if it matches the checkpoint, or else b''."""
        file.seek(0)
        head: bytes = file.read(min(self.checkpoint.offset, HEAD_BYTES))
        file.seek(max(self.checkpoint.offset - 1, 0))
        return head if file.read(1) and hash_head(head) == self.checkpoint.head else b""

    def _iter_blocks(self, file: Any, is_following: bool) -> Iterator[bytes]:
        """Yield blocks until EOF or, if `is_following`, until the file is replaced."""
        while not self.stop_event.is_set():
            if block := file.read(CHUNK_BYTES):
                yield block
                continue
            if not is_following or self.stop_event.wait(POLL_SECONDS):
                return
            offset = file.tell()
            if self.checkpoint.offset and not self._read_matching_head(file):
                return
            file.seek(offset)
            # A rotated file is read to EOF once more.
            is_following = self.path.exists() and os.path.samestat(
                os.fstat(file.fileno()), self.path.stat()
            )


def _open_shared(path: str, flags: int) -> int:
    """Open a file so that its writer can still rotate it, which Windows forbids by default."""
    if sys.platform != "win32":
        return os.open(path, flags)
    import _winapi
    import msvcrt

    share_mode = 7  # FILE_SHARE_READ, FILE_SHARE_WRITE and FILE_SHARE_DELETE
    handle = _winapi.CreateFile(
        os.fspath(path), _winapi.GENERIC_READ, share_mode, 0, _winapi.OPEN_EXISTING, 0, 0
    )
    return msvcrt.open_osfhandle(handle, flags)
