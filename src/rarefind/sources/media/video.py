"""Decoding of frames from a video file, a camera or a stream URL, in constant memory."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from math import inf
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rarefind.errors import RarefindError, import_optional
from rarefind.utils.redaction import redact_secrets

Pixels = NDArray[np.uint8]

VIDEO_SUFFIXES = frozenset(
    {".3gp", ".asf", ".avi", ".flv", ".h264", ".m2ts", ".m4v", ".mjpeg", ".mkv", ".mov", ".mp4"}
    | {".mpeg", ".mpg", ".mts", ".ogv", ".ts", ".webm", ".wmv"}
)
CLIP_SECONDS = 1.0
"""The duration of a clip, the unit in which video is labelled and classified."""

_TIMEOUT_SECONDS = 10.0  # A live source that sends no data for this long is disconnected.
_MAX_TIMESTAMP_JUMP_SECONDS = 10.0  # In a broadcast format, a larger jump is a clock reset.
_BROADCAST_FORMATS, _RAW_FORMATS = ("mpegts", "mpeg"), ("h264", "hevc")
_KEYFRAME_INTERVAL_SECONDS = 15.0  # The margin for retrying a seek that overshoots.


def is_live(address: str | Path) -> bool:
    """Whether `address` is a camera or a stream, which cannot be read twice."""
    return "://" in str(address) or str(address).startswith("/dev/video")


def is_video(address: str | Path) -> bool:
    return is_live(address) or Path(address).suffix.lower() in VIDEO_SUFFIXES


def list_video_files(path: Path) -> list[Path]:
    """Return `path` if it is a video file, or the video files below it, sorted by path."""
    paths = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [
        file
        for file in paths
        if is_video(file) and file.is_file() and not file.name.startswith(".")
    ]


def redact_address(address: str | Path) -> str:
    """Return `address` without its user name, password and query, which may hold secrets."""
    if not is_live(address):
        return str(address)
    return re.sub(r"(?<=://).*@|\?.*", "", redact_secrets(str(address)))


class VideoFrame(NamedTuple):
    """A decoded frame. `seconds` counts from the first frame, and `duration` is nominal."""

    number: int
    seconds: float
    duration: float
    image: Any
    pixel_aspect_ratio: float = 1.0
    """The width of a pixel divided by its height."""

    def to_pixels(self, side: int | None = None, colour: bool = False) -> Pixels:
        """Return the pixels with rotation applied, downscaled to at most `side` on each side."""
        image, width = self.image, self.image.width * self.pixel_aspect_ratio
        scale = min(1.0, side / max(width, image.height)) if side else 1.0
        array = image.to_ndarray(
            width=max(1, round(width * scale)),
            height=max(1, round(image.height * scale)),
            format="rgb24" if colour else "gray",
            interpolation="AREA",
        )
        return np.ascontiguousarray(np.rot90(array, round(image.rotation / 90)))


class VideoReader:
    """A reader for any `address` that PyAV opens.

    After `iter_frames` is exhausted, `error_message` describes any decoding failure or is None, and
    `is_complete` is true if the video has a declared duration and was read in full.
    """

    def __init__(self, address: str | Path) -> None:
        self.address = str(address) if is_live(address) else str(Path(address).absolute())
        self.name = redact_address(address)
        self.error_message: str | None = None
        self.is_complete = False

    def iter_frames(self) -> Iterator[VideoFrame]:
        """Yield every frame that can be read, in order."""
        self.error_message = None
        with self._open_stream() as stream:
            frame = None
            for frame in _iter_timed_frames(
                self._decode_packets(stream), stream, _FrameClock(stream)
            ):
                yield frame
            if frame is None:
                raise RarefindError(f"{self.name} holds no frame that can be decoded.")
            self._check_duration(stream, frame.seconds + frame.duration)

    def measure_duration(self) -> float:
        """Return the duration in seconds from the packet timestamps, without decoding."""
        self.error_message = None
        with self._open_stream() as stream:
            timestamps = [
                (packet.dts, packet.pts)
                for packet in self._iter_packets(stream)
                if packet.size and not packet.is_discard
            ]
            if not timestamps:
                raise RarefindError(f"{self.name} holds no frame that can be decoded.")
            if stream.container.format.name in _RAW_FORMATS:
                timestamps = [(None, None)] * len(timestamps)
            clock, presentation_times = (
                _FrameClock(stream),
                [pts for _, pts in timestamps if pts is not None],
            )
            seconds = max(clock.advance_to(dts) for dts, _ in timestamps) + clock.frame_duration
            if len(presentation_times) == len(timestamps) and not clock.reset_count:
                seconds = (
                    float((max(presentation_times) - min(presentation_times)) * stream.time_base)
                    + clock.frame_duration
                )
            self._check_duration(stream, seconds)
        return seconds

    def iter_frames_between(self, start: float, end: float = inf) -> Iterator[VideoFrame]:
        """Seek, and yield the frames from the one displayed at `start` until `end` (seconds).

        The `number` of these frames is not valid.
        """
        for seek_margin in (0.0, _KEYFRAME_INTERVAL_SECONDS, inf):
            with self._open_stream() as stream:
                if (frames := self._seek_frames(stream, start - seek_margin)) is None:
                    return
                current_frame = next(frames, None)
                if current_frame is None or (
                    start > seek_margin and current_frame.seconds > start + 1e-3
                ):
                    continue
                for frame in frames:
                    if frame.seconds > start + 1e-3:
                        yield current_frame
                    if frame.seconds >= end - 1e-3:
                        return
                    current_frame = frame
                yield current_frame
                return

    def _seek_frames(self, stream: Any, seconds: float) -> Iterator[VideoFrame] | None:
        """Return the frames from a key frame near `seconds`, or None if no frame decodes."""
        if seconds > 0 and stream.container.format.name in _BROADCAST_FORMATS:
            return self._seek_by_skipping_packets(stream, seconds)
        images = self._decode_packets(stream)
        if (first_image := next(images, None)) is None:
            return None
        clock, images = _FrameClock(stream), chain([first_image], images)
        if seconds > 0 and (origin := _get_timestamp(first_image, stream)) is not None:
            clock.origin = float(origin * stream.time_base)
            with suppress(import_optional("av", "video").FFmpegError):
                stream.container.seek(
                    int((first_image.time + seconds) / stream.time_base), stream=stream
                )
                images = self._decode_packets(stream)
        return _iter_timed_frames(images, stream, clock)

    def _seek_by_skipping_packets(self, stream: Any, seconds: float) -> Iterator[VideoFrame]:
        """Skip packets up to `seconds`, because a broadcast format's timestamps may repeat."""
        clock, packets, buffered_packets = (
            _FrameClock(stream),
            self._iter_packets(stream),
            list[Any](),
        )
        keyframe_clock = _FrameClock(stream)
        for packet in packets:
            packet_seconds = clock.advance_to(packet.dts) if packet.size else inf
            if packet.is_keyframe and packet_seconds <= seconds:
                buffered_packets, keyframe_clock.seconds = [], packet_seconds - clock.frame_duration
            buffered_packets.append(packet)
            if packet_seconds > seconds:
                break
        return _iter_timed_frames(
            self._decode_packets(stream, chain(buffered_packets, packets)), stream, keyframe_clock
        )

    @contextmanager
    def _open_stream(self) -> Iterator[Any]:
        av = import_optional("av", "video")
        timeout = _TIMEOUT_SECONDS if is_live(self.address) else None
        try:
            container = av.open(self.address, timeout=timeout)
        except av.FFmpegError as error:
            raise RarefindError(f"Cannot open {self.name} as video: {error.strerror}.") from None
        with container:
            if not container.streams.video:
                raise RarefindError(f"{self.name} has no video track.")
            yield container.streams.video[0]

    def _iter_packets(self, stream: Any) -> Iterator[Any]:
        try:
            yield from stream.container.demux(stream)
        except import_optional("av", "video").FFmpegError as error:
            self.error_message = f"{self.name} broke off: {error.strerror}."

    def _decode_packets(self, stream: Any, packets: Iterable[Any] | None = None) -> Iterator[Any]:
        for packet in packets or self._iter_packets(stream):
            try:
                yield from packet.decode()
            except import_optional("av", "video").FFmpegError:
                self.error_message = f"{self.name} has damaged frames, which were left out."

    def _check_duration(self, stream: Any, read_seconds: float) -> None:
        declared_seconds = _get_declared_duration(stream)
        if read_seconds < declared_seconds - max(0.5, 2 * _get_frame_duration(stream)):
            self.error_message = (
                f"{self.name} is cut short: read {read_seconds:.1f} s of {declared_seconds:.1f} s."
            )
        else:
            self.is_complete = declared_seconds > 0


class _FrameClock:
    """Converts timestamps to seconds. A missing or reset timestamp advances by one frame."""

    def __init__(self, stream: Any) -> None:
        self.frame_duration, self.time_base = _get_frame_duration(stream), stream.time_base
        self.max_jump_seconds = (
            _MAX_TIMESTAMP_JUMP_SECONDS
            if stream.container.format.name in _BROADCAST_FORMATS
            else inf
        )
        self.seconds, self.reset_count = -self.frame_duration, 0
        self.origin: float | None = None

    def advance_to(self, timestamp: int | None) -> float:
        next_seconds = self.seconds + self.frame_duration
        if timestamp is not None:
            timestamp_seconds = float(timestamp * self.time_base)
            interval = (
                None if self.origin is None else timestamp_seconds - self.origin - self.seconds
            )
            if interval is None or not -2 * self.frame_duration < interval < self.max_jump_seconds:
                self.origin, self.reset_count = (
                    timestamp_seconds - next_seconds,
                    self.reset_count + (interval is not None),
                )
            elif interval > 0:
                next_seconds = timestamp_seconds - (self.origin or 0)
        self.seconds = next_seconds
        return next_seconds


def _get_frame_duration(stream: Any) -> float:
    """Return the seconds per frame. A raw stream has no container, so it uses the codec's rate."""
    codec_rate = stream.container.format.name in _RAW_FORMATS and stream.codec_context.framerate
    return 1 / float(codec_rate or stream.average_rate or stream.guessed_rate or 25)


def _get_timestamp(image: Any, stream: Any) -> int | None:
    """Return the PTS, or the DTS for AVI, whose generated PTS is wrong for reordered frames."""
    format_name = stream.container.format.name
    return None if format_name in _RAW_FORMATS else image.dts if format_name == "avi" else image.pts


def _iter_timed_frames(
    images: Iterable[Any], stream: Any, clock: _FrameClock
) -> Iterator[VideoFrame]:
    pixel_aspect_ratio = float(stream.sample_aspect_ratio or 1)
    for number, image in enumerate(images):
        yield VideoFrame(
            number,
            clock.advance_to(_get_timestamp(image, stream)),
            clock.frame_duration,
            image,
            pixel_aspect_ratio,
        )


def _get_declared_duration(stream: Any) -> float:
    """Return the duration in seconds that the header declares, or 0."""
    if stream.frames and stream.average_rate:
        trimmed_seconds = stream.duration * stream.time_base if stream.duration else inf
        is_mp4 = "mp4" in stream.container.format.name  # An edit list may hide some frames.
        return float(min(stream.frames / stream.average_rate, trimmed_seconds if is_mp4 else inf))
    is_only_stream = (
        len(stream.container.streams) == 1
    )  # An audio track may be longer than the video.
    is_declared = is_only_stream and stream.container.format.name not in _BROADCAST_FORMATS
    return (stream.container.duration or 0) / 1e6 if is_declared else 0.0
