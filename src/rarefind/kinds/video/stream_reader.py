"""Streaming of video clips from a file, a polled directory or a live address."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
import polars as pl

from rarefind.errors import RarefindError, import_optional
from rarefind.features.motion.regions import RegionWordExtractor, load_regions
from rarefind.features.motion.scene import (
    CLIP_FEATURE_NAMES,
    ClipFeatures,
    SceneModel,
    iter_live_clip_features,
)
from rarefind.kinds.stream_reader import ReaderBatch, ReaderPosition, StreamReader
from rarefind.kinds.video.recordings import ClipEncoding
from rarefind.sources.columns.column import Column
from rarefind.sources.media.thumbnails import (
    FILMSTRIP_FRAMES,
    crop_first_frame,
    render_file_filmstrip,
    render_filmstrip,
)
from rarefind.sources.media.video import (
    CLIP_SECONDS,
    VideoFrame,
    VideoReader,
    is_live,
    list_video_files,
)
from rarefind.sources.spec import SourceSpec
from rarefind.sources.transports import StatusCallback
from rarefind.sources.transports.directory_checkpoints import DurationCheckpoint
from rarefind.sources.transports.directory_poller import DirectoryPoller
from rarefind.stream.methods import DISCRETE_METHODS

CLIP_COLUMNS = ("file", "start", "end", "box")
"""A clip's metadata columns. `box` holds four coordinates, followed by any trajectory."""

_MAX_BACKOFF_SECONDS = 30.0


class VideoStreamReader(StreamReader):
    has_pictures = has_fixed_roles = True
    incident_interval = 3

    def __init__(self, spec: SourceSpec, method: str, state: Mapping[str, Any]) -> None:
        super().__init__(spec, method, state)
        arrays = {name: np.array(values) for name, values in state.items() if values is not None}
        self.scene = SceneModel(arrays.get("history"), arrays.get("traffic"))
        self.region_encoder = (
            RegionWordExtractor(arrays.get("regions")) if method in DISCRETE_METHODS else None
        )

    def infer_column(self, cells: pl.Series) -> Column:
        return Column("ignored" if cells.name in CLIP_COLUMNS else "number")

    def get_region_state(self, choice: str) -> dict[str, Any]:
        if self.region_encoder is None:
            return super().get_region_state(choice)
        return {"regions": load_regions(choice).tolist()}

    def select_alarm_fields(self, cells: pl.DataFrame) -> pl.DataFrame:
        coordinates = pl.col("box").replace("", None).str.split(" ").cast(pl.List(pl.Float64))
        return cells.select(CLIP_COLUMNS).with_columns(coordinates.list.head(4))

    def format_location(self, cells: Mapping[str, Any]) -> str:
        minutes, seconds = divmod(int(cells["start"]), 60)
        return f"{minutes}:{seconds:02} in {cells['file']}"

    def build_encoding(self, fitted_encoding: Any) -> Any:
        return ClipEncoding.from_scenes([(None, *self.scene.count_tables)])

    def get_details(self, cells: Mapping[str, Any]) -> dict[str, Any]:
        coordinates = tuple(map(float, cells["box"].split()))
        overlay = {
            "box": coordinates[:4] or None,
            "path": coordinates[4:],
            "frames": FILMSTRIP_FRAMES,
        }
        return {name: cells[name] for name in CLIP_COLUMNS} | overlay

    def read_media(self, cells: Mapping[str, Any]) -> bytes | None:
        source, name = Path(self.spec.path), Path(str(cells.get("file")))
        file = (source if source.is_dir() else source.parent) / name
        if name.is_absolute() or ".." in name.parts or not file.is_file():
            return None
        return render_file_filmstrip(file, cells["start"], cells["end"])

    def extract_picture(self, media: bytes) -> bytes:
        return crop_first_frame(media)

    def get_state(self) -> dict[str, Any]:
        if self.region_encoder is None:
            history, traffic_history = (
                histogram.round(2).tolist() for histogram in self.scene.count_tables
            )
            return {"history": history, "traffic": traffic_history}
        regions = self.region_encoder.regions
        return {"regions": None if regions is None else regions.tolist()}

    def read_batches(
        self,
        address: str,
        start: ReaderPosition,
        follow: bool,
        stop: Event,
        report_status: StatusCallback,
    ) -> Iterator[ReaderBatch]:
        import_optional("av", "video")
        import_optional("cv2", "video")
        self.stop, self.report_status = stop, report_status
        if is_live(address) or Path(address).is_fifo():
            return self._read_live(address, follow)
        return self._read_files(address, DurationCheckpoint(start.place), follow)

    def _read_live(self, address: str, follow: bool) -> Iterator[ReaderBatch]:
        backoff_seconds = 0.5
        while not self.stop.is_set():
            video, frame_buffer = (
                VideoReader(address),
                deque[VideoFrame](maxlen=4 * FILMSTRIP_FRAMES),
            )
            try:
                for clip in self._extract_features(
                    _buffer_frames(video.iter_frames(), frame_buffer)
                ):
                    start, backoff_seconds = clip.number * CLIP_SECONDS, 0.5
                    render_media = partial(_render_filmstrip, list(frame_buffer), start)
                    is_buffered = frame_buffer[0].seconds < start + CLIP_SECONDS
                    yield ReaderBatch(
                        self._build_row(video.name, clip),
                        ReaderPosition({}),
                        (),
                        render_media if is_buffered else None,
                        is_buffered,
                    )
                error_message = video.error_message or f"{video.name} has stopped sending."
            except RarefindError as error:
                if not follow:
                    raise
                error_message = str(error)
            if not follow or video.is_complete or self.stop.is_set():
                return
            self.report_status(f"{error_message} Reconnecting in {backoff_seconds:g} s.")
            self.stop.wait(backoff_seconds)
            backoff_seconds = min(2 * backoff_seconds, _MAX_BACKOFF_SECONDS)

    def _read_files(
        self, address: str, checkpoint: DurationCheckpoint, follow: bool
    ) -> Iterator[ReaderBatch]:
        poller = DirectoryPoller(
            address, _list_files, checkpoint, follow, self.stop, self.report_status
        )
        for file in poller.iter_files():
            start, video = checkpoint.get_seconds(file), VideoReader(file.path)
            try:
                for clip in self._extract_features(
                    video.iter_frames_between(start - 1) if start else video.iter_frames()
                ):
                    if self.stop.is_set():
                        return
                    if clip.number * CLIP_SECONDS < start:
                        continue  # This clip was decoded again only to initialise the tracker.
                    checkpoint.record_seconds(file, start := (clip.number + 1) * CLIP_SECONDS)
                    yield ReaderBatch(
                        self._build_row(file.name, clip), ReaderPosition(checkpoint.to_json())
                    )
            except (RarefindError, OSError) as error:
                if not poller.is_directory:
                    raise
                video.error_message = str(error)
            if video.error_message:
                self.report_status(video.error_message)
            checkpoint.record_seconds(file, start, is_complete=True)
            yield ReaderBatch(pl.DataFrame(), ReaderPosition(checkpoint.to_json()))

    def _extract_features(self, frames: Iterable[VideoFrame]) -> Iterator[ClipFeatures]:
        if self.region_encoder:
            return self.region_encoder.iter_live_features(frames)
        return iter_live_clip_features(frames, self.scene)

    def _build_row(self, name: str, clip: ClipFeatures) -> pl.DataFrame:
        start = clip.number * CLIP_SECONDS
        box = " ".join(f"{coordinate:.3f}" for coordinate in (*(clip.box or ()), *clip.path))
        names = (
            [f"region {index}" for index in range(len(clip.values))]
            if self.region_encoder
            else CLIP_FEATURE_NAMES
        )
        row = [name, start, start + CLIP_SECONDS, box, *clip.values.astype(float).round(4).tolist()]
        return pl.DataFrame([row], [*CLIP_COLUMNS, *names], orient="row")


def _render_filmstrip(frames: list[VideoFrame], start: float, index: int) -> bytes:
    return render_filmstrip(frames, start, start + CLIP_SECONDS)


def _list_files(address: str) -> tuple[Path, list[Path]]:
    path = Path(address)
    return path if path.is_dir() else path.parent, list_video_files(path)


def _buffer_frames(
    frames: Iterable[VideoFrame], frame_buffer: deque[VideoFrame]
) -> Iterator[VideoFrame]:
    """Yield `frames`, keeping enough recent ones in `frame_buffer` to render a filmstrip."""
    for frame in frames:
        if (
            not frame_buffer
            or frame.seconds - frame_buffer[-1].seconds >= 0.9 * CLIP_SECONDS / FILMSTRIP_FRAMES
        ):
            frame_buffer.append(frame)
        yield frame
