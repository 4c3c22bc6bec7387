"""Reading video for event detection, and localising events in space and time."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy import ndimage

from rarefind.errors import RarefindError
from rarefind.features.motion.flow import STEP_SECONDS
from rarefind.features.motion.object_vocabulary import ObjectVocabulary
from rarefind.features.motion.vocabularies import (
    MotionVocabulary,
    PositionVocabulary,
    VideoExcerpt,
    get_cell_indices,
    get_grid_shape,
)
from rarefind.features.vocabularies import TokenWindow, Vocabulary
from rarefind.kinds.recording_adapter import LabelledItemCells, RecordingAdapter, parse_id_and_label
from rarefind.kinds.video.topic_maps import build_topic_maps
from rarefind.sources.media.video import VideoReader, is_video
from rarefind.sources.source import Source
from rarefind.sources.spec import SourceSpec
from rarefind.storage.archive import ArchivePart
from rarefind.topics.model import RareTopicModel
from rarefind.utils.arrays import Floats, Ints

WINDOW_SECONDS = 2.0
N_KEY_FRAMES = 3


class SaliencyFrame(NamedTuple):
    """A frame's time, and the `saliency` in [0, 1] of each cell of a grid over the frame."""

    seconds: float
    saliency: Floats


class VideoEventLocation(NamedTuple):
    """An event in video. `box` is (left, top, right, bottom), as fractions of the frame."""

    start: float
    end: float
    peak: float
    box: tuple[float, ...]
    key_frames: list[SaliencyFrame]


class VideoAdapter(RecordingAdapter):
    subject, view, unit = "video", "clips", "seconds"
    vocabularies: ClassVar = {
        "things": ObjectVocabulary,
        "motion": MotionVocabulary,
        "place": PositionVocabulary,
    }
    location_columns = "x", "y", "width", "height"

    def read_files(
        self, spec: SourceSpec, root: Path, files: list[Path], column: str | None, notes: list[str]
    ) -> Iterator[VideoExcerpt] | None:
        videos = list(filter(is_video, files))
        return (
            (VideoExcerpt(*parse_id_and_label(file, root), file, notes) for file in videos)
            if videos
            else None
        )

    def read_items(
        self,
        source: Source,
        items: Sequence[LabelledItemCells],
        column: str | None,
        notes: list[str],
    ) -> Iterator[VideoExcerpt] | None:
        if (table := source.tables[0]).format != "video":
            return None
        return (
            VideoExcerpt(id, label, table.root / cells["file"], notes, cells["start"], cells["end"])
            for id, label, cells in items
        )

    def slice_recording(self, recording: VideoExcerpt, start: float, end: float) -> VideoExcerpt:
        return recording._replace(start=start, end=end)

    def list_vocabularies(self, example: VideoExcerpt, ngrams: int) -> list[str]:
        if ngrams > 1:
            raise RarefindError("--ngrams applies to sequences and text, not to video.")
        return list(self.vocabularies)

    def choose_window_length(
        self, sample: Sequence[VideoExcerpt], vocabulary_type: type[Vocabulary]
    ) -> float:
        """Return the longest clip's duration, clipped to between 0.5 and `WINDOW_SECONDS`."""
        return max(0.5, min(WINDOW_SECONDS, max(clip.end - clip.start for clip in sample)))

    def locate_event(self, window: TokenWindow, saliency: Floats) -> VideoEventLocation:
        tokens, grid = window.tokens, get_grid_shape(window.tokens)
        seconds, frames = np.unique(tokens["seconds"], return_inverse=True)
        volume = np.zeros((len(seconds), *grid), np.float32)
        np.maximum.at(volume, (frames, *get_cell_indices(tokens, grid)), saliency)
        energy = (volume**2).sum(axis=(1, 2))
        peak = energy.argmax()
        start, end = np.quantile(seconds, [0.02, 0.98], weights=energy, method="inverted_cdf")
        components, _ = ndimage.label(volume[peak] > volume[peak].max() / 2)
        strongest_component = np.bincount(components.ravel(), volume[peak].ravel() ** 2)[
            1:
        ].argmax()
        rows, columns = ndimage.find_objects(components)[strongest_component]
        box = np.divide([columns.start, rows.start, columns.stop, rows.stop], grid[::-1] * 2)
        segments = np.array_split(
            np.flatnonzero((start <= seconds) & (seconds <= end)), N_KEY_FRAMES
        )
        key_indices = [segment[energy[segment].argmax()] for segment in segments if segment.size]
        key_frames = [
            SaliencyFrame(float(seconds[frame]), volume[frame].copy()) for frame in key_indices
        ]
        start_seconds = max(window.start, float(start) - STEP_SECONDS)
        return VideoEventLocation(
            start_seconds, float(end), float(seconds[peak]), tuple(box.tolist()), key_frames
        )

    def format_locations(
        self, detections: Sequence[tuple[VideoExcerpt, VideoEventLocation]]
    ) -> Iterator[tuple[Any, ...]]:
        """Yield each box as (x, y, width, height), in pixels from the top left."""
        get_frame_shape = cache(
            lambda file: next(VideoReader(file).iter_frames_between(0)).to_pixels().shape
        )
        for clip, location in detections:
            x, y, right, bottom = map(
                round, np.multiply(location.box, get_frame_shape(clip.file)[::-1] * 2)
            )
            yield x, y, right - x, bottom - y

    def build_topic_maps(
        self,
        model: RareTopicModel,
        vocabulary: MotionVocabulary,
        documents: Sequence[tuple[VideoExcerpt, TokenWindow]],
        encoded_documents: Sequence[Ints],
    ) -> ArchivePart:
        return build_topic_maps(model, vocabulary, documents, encoded_documents)

    def get_mismatch_warning(self, window: TokenWindow, topic_maps: ArchivePart) -> str | None:
        if (
            not len(window.tokens)
            or get_grid_shape(window.tokens) == topic_maps["places"].shape[1:3]
        ):
            return None
        return (
            "The picture's size differs from that of the training clips. A model suits the "
            "camera that it learned from."
        )
