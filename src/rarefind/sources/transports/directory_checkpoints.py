"""The checkpoints of a directory poller, one per unit of progress. Projects store their JSON."""

from collections.abc import Collection, Iterable, Mapping

from rarefind.sources.transports.directory_poller import DirectoryCheckpoint, PolledFile

_MAX_MISSING_FILES = 10_000  # Missing files whose progress is retained in case they return.


class RowCheckpoint(DirectoryCheckpoint):
    """Progress in rows. A modified file counts as a new one, and no file name is stored.

    The JSON maps a file's `version_digest` to the number of rows read, or to true if complete.
    """

    def is_complete(self, file: PolledFile) -> bool:
        return self._entries.get(file.version_digest) is True

    def get_row_count(self, file: PolledFile) -> int:
        return int(self._entries.get(file.version_digest, 0))

    def record_row_count(self, file: PolledFile, row_count: int) -> None:
        self._entries[file.version_digest] = row_count

    def record_complete(self, files: Iterable[PolledFile]) -> None:
        self._entries |= {file.version_digest: True for file in files}


class TimestampCheckpoint(DirectoryCheckpoint):
    """Progress as the last timestamp read in each series. A file that shrinks starts again.

    The JSON maps a file's name to [size, {series: timestamp}].
    """

    def is_complete(self, file: PolledFile) -> bool:
        return file.name in self._entries and self._entries[file.name][0] == file.size

    def get_timestamps(self, file: PolledFile) -> dict[str, float]:
        size, timestamps = self._entries.get(file.name, (0, {}))
        return dict(timestamps) if file.size >= size else {}

    def record_timestamps(self, file: PolledFile, timestamps: Mapping[str, float]) -> None:
        """A growing file is recorded one byte short, so that its deferred end is read later."""
        self._entries[file.name] = file.size - file.is_growing, dict(timestamps)


class DurationCheckpoint(DirectoryCheckpoint):
    """Progress in seconds. A file that shrinks, or whose `head_checksum` changes, starts again.

    The JSON maps a file's name to [seconds, size, checksum]. The size is null until the file is
    complete, and an entry may have no checksum.
    """

    def is_complete(self, file: PolledFile) -> bool:
        return self._get_progress(file)[1] == file.size

    def get_seconds(self, file: PolledFile) -> float:
        return self._get_progress(file)[0]

    def record_seconds(self, file: PolledFile, seconds: float, is_complete: bool = False) -> None:
        self._entries[file.name] = seconds, file.size if is_complete else None, file.head_checksum

    def evict_missing(self, names: Collection[str]) -> None:
        for name in [name for name in self._entries if name not in names][:-_MAX_MISSING_FILES]:
            del self._entries[name]

    def _get_progress(self, file: PolledFile) -> tuple[float, int | None]:
        """Return the recorded seconds and size, or (0, None) for a new or replaced `file`."""
        seconds, size, *checksums = self._entries.get(file.name, (0.0, None))
        is_same_file = checksums in ([], [file.head_checksum]) and file.size >= (size or 0)
        return (seconds, size) if is_same_file else (0.0, None)
