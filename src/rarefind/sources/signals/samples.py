"""A cache file of uniformly spaced samples, with random access."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO, NamedTuple
from zlib import crc32

import numpy as np

from rarefind.storage.caching import read_json, write_json
from rarefind.utils.arrays import Floats, Ints


class SignalSegment(NamedTuple):
    """Contiguous samples of one series.

    `start` is the time of the first sample, `step` is the sampling interval, and `file_offset` is
    the index of the first sample in the cache file.
    """

    series: str
    start: float
    step: float
    file_offset: int
    length: int
    digest: int


@dataclass
class SampleStore:
    """The samples cached in `directory`. The other fields are stored as JSON by name.

    `runs` lists the segments. If `whole`, each segment is one item. Otherwise an item is a window
    of duration `window`, which is centred on a peak if `beats`. `sound` is true for audio, and
    `dated` is true if times are Unix timestamps.
    """

    directory: Path
    channels: list[str] = field(default_factory=list)
    runs: list[SignalSegment] = field(default_factory=list)
    sound: bool = False
    dated: bool = False
    whole: bool = False
    series: str | None = None
    window: float | None = None
    beats: bool = False

    @classmethod
    def load(cls, directory: Path) -> SampleStore:
        state = read_json(directory / "samples.json")
        return cls(directory, **state | {"runs": list(map(SignalSegment._make, state["runs"]))})

    def save(self) -> None:
        write_json(
            self.directory / "samples.json",
            {name: value for name, value in asdict(self).items() if name != "directory"},
        )

    @contextmanager
    def open_writer(self) -> Iterator[SampleWriter]:
        with (self.directory / "samples.f32").open("wb") as file:
            yield SampleWriter(self, file)

    def read_samples(self, segment: SignalSegment, start: int, stop: int) -> Floats:
        """Return shape (stop - start, n_channels), mirrored beyond the ends of `segment`."""
        low, high, n_channels = max(start, 0), min(stop, segment.length), len(self.channels)
        offset = 4 * n_channels * (segment.file_offset + low)
        values = np.fromfile(
            self.directory / "samples.f32", "f4", n_channels * (high - low), offset=offset
        )
        return np.pad(
            values.reshape(-1, n_channels), [(low - start, stop - high), (0, 0)], "symmetric"
        )

    def read_windows(self, segment: SignalSegment, starts: Ints, length: int) -> Floats:
        """Return shape (n_windows, n_channels, length). `starts` must be sorted."""
        values = self.read_samples(segment, int(starts[0]), int(starts[-1]) + length)
        all_windows: Floats = np.lib.stride_tricks.sliding_window_view(values, length, 0)
        return np.asarray(all_windows[starts - starts[0]])


class SampleWriter:
    def __init__(self, samples: SampleStore, file: IO[bytes]) -> None:
        self.segments, self.file, self.n_written = samples.runs, file, 0

    def start_segment(self, series: str, start: float, step: float) -> None:
        self.segments.append(SignalSegment(series, start, step, self.n_written, 0, 0))

    def append_samples(self, values: Floats) -> None:
        """Append `values`, shape (n_samples, n_channels), to the last segment."""
        segment, contiguous = self.segments[-1], np.ascontiguousarray(values, np.float32)
        digest = segment.digest if segment.length else crc32(contiguous[:4096].tobytes())
        self.file.write(contiguous.data)
        self.segments[-1] = segment._replace(length=segment.length + len(contiguous), digest=digest)
        self.n_written += len(contiguous)
