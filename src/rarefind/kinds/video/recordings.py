"""Features of recorded video. Each clip is compared with all footage of the same scene."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from rarefind.errors import RarefindError
from rarefind.features.encoders.numbers import NumberEncoder
from rarefind.features.encoding import TableEncoding
from rarefind.features.in_memory import InMemoryEncoding
from rarefind.features.motion.object_tracking import OBSERVATION_DTYPE
from rarefind.features.motion.point_tracking import (
    SPAN,
    ClipMotion,
    iter_clip_motions,
    select_from_clip,
)
from rarefind.features.motion.scene import (
    CLIP_FEATURE_NAMES,
    ClipFeatures,
    SceneModel,
    is_same_view,
)
from rarefind.features.motion.settings import SETTINGS
from rarefind.features.prepare import PreparedFeatures, write_rows
from rarefind.features.vectors import Block, Vectors
from rarefind.sources.columns.column import Column
from rarefind.sources.media.video import VideoReader
from rarefind.sources.source import Source
from rarefind.sources.table import DIGEST_COLUMN
from rarefind.storage import archive
from rarefind.storage.caching import (
    build_entry,
    compute_cache_key,
    evict_stale_entries,
    is_valid_entry,
)
from rarefind.utils.arrays import Floats, Ints
from rarefind.utils.progress import track_progress

BLOCKS = tuple(
    Block(name, "number", index, index + 1) for index, name in enumerate(CLIP_FEATURE_NAMES)
)


class TrackedRecording(NamedTuple):
    """A file's tracked motion, cached in `entry`.

    Clip i's tracked points start at `point_offsets[i]`, and its objects at `object_offsets[i]`.
    """

    file: Path
    entry: Path
    point_offsets: Ints
    background: Floats
    history: Floats
    traffic_history: Floats
    object_offsets: Ints

    def read_motion(self, clip_index: int) -> ClipMotion:
        start, stop = self.point_offsets[clip_index : clip_index + 2] * (SPAN + 1)
        points = np.fromfile(self.entry / "points.f16", np.float16, stop - start, offset=2 * start)
        start, stop = self.object_offsets[
            [max(clip_index - SETTINGS.context_clips, 0), clip_index + 1]
        ]
        objects = np.fromfile(
            self.entry / "objects",
            OBSERVATION_DTYPE,
            stop - start,
            offset=start * OBSERVATION_DTYPE.itemsize,
        )
        return ClipMotion(clip_index, points.reshape(-1, SPAN + 1), self.background, objects)

    @property
    def n_clips(self) -> int:
        return len(self.point_offsets) - 1


def load_recordings(source: Source, cache: Path) -> list[TrackedRecording]:
    """Return the files of `source` in order, first tracking those that are not in `cache`."""
    if any(table.format != "video" for table in source.tables):
        raise RarefindError("This pool contains video, so every source must be video files.")
    files = [
        (table.root / name, digest, len(list(clips)))
        for table in source.tables
        for (name, digest), clips in groupby(
            (
                row
                for batch in table.cells.iter_batches(["file", DIGEST_COLUMN])
                for row in batch.iter_rows()
            ),
            lambda row: (row[0], row[1].partition("@")[0]),
        )
    ]
    entries = [
        cache / f"motion-{compute_cache_key([], digest, 'tracks')}" for _, digest, _ in files
    ]
    evict_stale_entries(cache, "motion", entries)
    uncached = {
        entry: (file, n_clips)
        for entry, (file, _, n_clips) in zip(entries, files, strict=True)
        if not is_valid_entry(entry)
    }
    clip_indices = (
        clip_index
        for entry, (file, n_clips) in uncached.items()
        for clip_index in _cache_motion(file, n_clips, entry)
    )
    for _ in track_progress(
        clip_indices, "Following motion", sum(n_clips for _, n_clips in uncached.values())
    ):
        pass
    return [
        TrackedRecording(file, entry, **archive.read(entry / "index.npz")["index"])
        for entry, (file, _, _) in zip(entries, files, strict=True)
    ]


class SceneIndex:
    """The scene models of a set of recordings. Files with matching backgrounds share one."""

    def __init__(self, recordings: Iterable[TrackedRecording]) -> None:
        self.scenes: list[tuple[Floats | None, SceneModel]] = []
        for recording in recordings:
            if (scene := self.find_scene(recording)) is None:
                self.scenes.append((recording.background, scene := SceneModel()))
            scene.history += recording.history
            scene.traffic.history += recording.traffic_history

    def find_scene(self, recording: TrackedRecording) -> SceneModel | None:
        matches = (
            scene
            for background, scene in self.scenes
            if background is None or is_same_view(background, recording.background)
        )
        return next(matches, None)

    def compute_vectors(self, recordings: Sequence[TrackedRecording]) -> Vectors:
        """Return every clip's features. An unknown scene is modelled from `recordings` alone."""
        fallback_index = SceneIndex(
            recording for recording in recordings if not self.find_scene(recording)
        )
        values = [
            (self if self.find_scene(recording) else fallback_index)
            .extract_features(recording, clip_index)
            .values
            for recording in recordings
            for clip_index in range(recording.n_clips)
        ]
        return Vectors(np.array(values), BLOCKS)

    def extract_features(self, recording: TrackedRecording, clip_index: int) -> ClipFeatures:
        scene = self.find_scene(recording) or SceneModel(
            recording.history, recording.traffic_history
        )
        return scene.compute_features(recording.read_motion(clip_index))


class ClipEncoding(InMemoryEncoding):
    """An encoding that stores each scene's background and motion histograms.

    A background of None matches any camera.
    """

    scenes: list[tuple[Floats | None, Floats, Floats]]

    @classmethod
    def from_scenes(cls, scenes: Sequence[tuple[Floats | None, Floats, Floats]]) -> Self:
        zeros = np.zeros(len(CLIP_FEATURE_NAMES))
        encoder = NumberEncoder(list(CLIP_FEATURE_NAMES), zeros, zeros, np.arange(0))
        encoding = cls.from_table_encoding(
            TableEncoding(dict.fromkeys(CLIP_FEATURE_NAMES, Column("number")), [encoder])
        )
        encoding.scenes = list(scenes)
        return encoding

    def vectorize_source(self, source: Source) -> Iterator[Vectors]:
        scene_index = SceneIndex([])
        scene_index.scenes = [
            (background, SceneModel(*histograms)) for background, *histograms in self.scenes
        ]
        values = scene_index.compute_vectors(
            load_recordings(source, source.scratch_directory.path)
        ).values
        yield Vectors(self._apply_drift_correction(values), self.blocks_)

    def match_source_columns(self, source: Source) -> dict[str, Column]:
        return {}

    def contents(self) -> list[str]:
        return ["A blurred thumbnail of each camera's view, and its usual motion. No frames."]


@dataclass(frozen=True, kw_only=True)
class PreparedClips(PreparedFeatures):
    """Clip features, with the tracked motion needed to outline a clip's anomalous region."""

    recordings: list[TrackedRecording]
    scene_index: SceneIndex

    def extract_features(self, row: int) -> ClipFeatures:
        ends = np.cumsum([recording.n_clips for recording in self.recordings])
        recording = self.recordings[index := int(np.searchsorted(ends, row, "right"))]
        return self.scene_index.extract_features(recording, row - ends[index] + recording.n_clips)


def prepare_clips(source: Source, cache: Path) -> PreparedClips:
    scene_index = SceneIndex(recordings := load_recordings(source, cache))
    evict_stale_entries(
        cache,
        "vectors",
        [entry := cache / f"vectors-{compute_cache_key([], source.cache_key, 'clips')}"],
    )

    shape = len(source), len(BLOCKS)
    values = write_rows(
        entry, shape, lambda start: [scene_index.compute_vectors(recordings).values[start:]]
    )
    return PreparedClips(
        Vectors(values, BLOCKS),
        ClipEncoding.from_scenes(
            [(background, *scene.count_tables) for background, scene in scene_index.scenes]
        ),
        recordings=recordings,
        scene_index=scene_index,
    )


def _cache_motion(file: Path, n_clips: int, entry: Path) -> Iterator[int]:
    """Track `file` into the cache `entry`, yielding the index of each finished clip."""
    sizes, scene = np.zeros((2, n_clips + 1), np.int64), SceneModel()
    background, n_tracked = np.zeros(1), 0
    with build_entry(entry) as temporary_path:
        with (
            (temporary_path / "points.f16").open("wb") as points_file,
            (temporary_path / "objects").open("wb") as objects_file,
        ):
            for motion in iter_clip_motions(VideoReader(file).iter_frames()):
                if motion.number < n_clips:  # A remainder would inflate the last clip's motion.
                    points_file.write(motion.points.tobytes())
                    objects_file.write(
                        (objects := select_from_clip(motion.observations, motion.number)).tobytes()
                    )
                    sizes[:, motion.number + 1] = len(motion.points), len(objects)
                    scene.add_motion(motion)
                    background, n_tracked = background + motion.background, n_tracked + 1
                    yield motion.number
        index = {"point_offsets": sizes[0].cumsum(), "background": background / max(n_tracked, 1)}
        index["history"], index["traffic_history"] = (
            histogram.astype(np.float32) for histogram in scene.count_tables
        )
        index["object_offsets"] = sizes[1].cumsum()
        archive.write(temporary_path / "index.npz", {"index": index})
