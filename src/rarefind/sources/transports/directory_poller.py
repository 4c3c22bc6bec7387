"""New and modified files from a directory, or from a single file that may be rewritten."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from hashlib import sha256
from itertools import chain
from pathlib import Path
from threading import Event
from typing import Any
from zlib import crc32

from rarefind.errors import RarefindError
from rarefind.sources.transports import StatusCallback


@dataclass(frozen=True)
class PolledFile:
    """A file as one poll found it. `is_growing` is whether it may still be being written."""

    root: Path
    path: Path
    size: int
    mtime_ns: int
    is_growing: bool

    @cached_property
    def name(self) -> str:
        return self.path.relative_to(self.root).as_posix()

    @cached_property
    def version_digest(self) -> str:
        """A digest of `name`, `size` and `mtime_ns`."""
        return sha256(repr((self.name, self.size, self.mtime_ns)).encode()).hexdigest()[:16]

    @cached_property
    def head_checksum(self) -> int:
        """A checksum of the first 32 KiB, without the header that a growing file may rewrite."""
        with self.path.open("rb") as stream:
            return crc32(stream.read(1 << 15)[1024:])


class DirectoryCheckpoint(ABC):
    """The progress in each polled file. `entries` is the result of an earlier `to_json`."""

    def __init__(self, entries: Mapping[str, Any]) -> None:
        self._entries = dict(entries)

    @abstractmethod
    def is_complete(self, file: PolledFile) -> bool:
        """Whether all of `file` has been read."""

    def evict_missing(self, names: Collection[str]) -> None:  # noqa: B027
        """Optionally drop the entries of files other than `names`, which currently exist."""

    def to_json(self) -> dict[str, Any]:
        return dict(self._entries)


@dataclass
class DirectoryPoller:
    """Delivers the files at `address` that `checkpoint` does not record as complete.

    It polls once or, with `follow`, until `stop_event` is set. The caller records its progress in
    `checkpoint`.
    """

    address: str
    list_files: Callable[[str], tuple[Path, list[Path]]]
    """Returns the root directory and the candidate files of `address`, in reading order."""
    checkpoint: DirectoryCheckpoint
    follow: bool
    stop_event: Event
    report_status: StatusCallback
    _: KW_ONLY
    includes_growing: bool = False
    """Whether a growing file is delivered. Otherwise it is deferred to a later poll."""
    min_unmodified_seconds: float = 2.0
    """With `follow`, a file is growing until it has been unmodified for this long."""
    interval_seconds: float = 1.0
    idle_ratio: float = 0.0
    """The interval after a poll is at least this multiple of the time that the poll took."""

    def __post_init__(self) -> None:
        self.is_directory = Path(self.address).is_dir()

    def iter_polls(self) -> Iterator[Iterator[PolledFile]]:
        """Yield the pending files of each poll. A file's status is read when it is consumed."""
        while not self.stop_event.is_set():
            start_time = time.monotonic()
            root, paths = self.list_files(self.address)
            self.checkpoint.evict_missing({path.relative_to(root).as_posix() for path in paths})
            yield self._iter_pending_files(root, paths)
            interval = max(self.interval_seconds, self.idle_ratio * (time.monotonic() - start_time))
            if not self.follow or self.stop_event.wait(interval):
                return

    def iter_files(self) -> Iterator[PolledFile]:
        return chain.from_iterable(self.iter_polls())

    @contextmanager
    def skip_unreadable(self, name: str) -> Iterator[None]:
        """Report an error in reading file `name`, or raise it if `address` is not a directory."""
        try:
            yield
        except (RarefindError, FileNotFoundError) as error:
            if not self.is_directory:
                raise
            self.report_status(f"Left out {name}: {error}")

    def _iter_pending_files(self, root: Path, paths: list[Path]) -> Iterator[PolledFile]:
        for path in paths:
            try:
                status = path.stat()
                # The age is negative if the writer's clock is ahead.
                is_recent = abs(time.time() - status.st_mtime) < self.min_unmodified_seconds
                file = PolledFile(
                    root, path, status.st_size, status.st_mtime_ns, self.follow and is_recent
                )
                is_complete = self.checkpoint.is_complete(file)
            except FileNotFoundError:
                continue
            if not is_complete and (self.includes_growing or not file.is_growing):
                yield file
