"""Simulated labelling on half of a directory of video, with evaluation on the other half."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter
from scipy.sparse.csgraph import connected_components
from sklearn.metrics import roc_auc_score

from rarefind.classes import normalise_label
from rarefind.errors import RarefindError
from rarefind.features.motion.point_tracking import get_clip_index
from rarefind.kinds.video.clips import VIDEO
from rarefind.kinds.video.recordings import SceneIndex, TrackedRecording, load_recordings
from rarefind.kinds.video.scores import compute_clip_scores, fit_scoring
from rarefind.pool.finder import Finder
from rarefind.simulation.protocol import simulate_queries
from rarefind.simulation.result import SimulationResult, TrueClass, summarise_run
from rarefind.simulation.task import SimulationTask
from rarefind.sources.label_table import LabelTable
from rarefind.sources.media.video import VideoReader
from rarefind.sources.open import open_source
from rarefind.sources.spec import SourceSpec
from rarefind.utils.arrays import Floats, Ints, Mask
from rarefind.utils.column_names import normalise_name
from rarefind.utils.progress import track_progress

NORMAL = "normal"
_LABEL_COLUMNS = ("kind", "class", "label", "event")


class GroundTruthEvent(NamedTuple):
    """A labelled span of `file`, in frames or seconds. Files of one `group` share a split."""

    file: str
    start: float
    end: float
    in_frames: bool
    label: str
    group: str | None


class LabelledVideo(NamedTuple):
    """A file's ground truth: each frame's clip and anomaly flag, and each clip's modal class."""

    recording: TrackedRecording
    frame_clips: Ints
    frame_is_anomalous: Mask
    clip_labels: NDArray[Any]


@dataclass(frozen=True)
class VideoSimulationResult(SimulationResult):
    """Adds the frame-level AUROC, the training and test file names, and the reader's notes."""

    auroc: float
    learned_on: list[str]
    tested_on: list[str]
    notes: list[str]


class VideoDataset:
    """A directory of video with ground truth. Files with equal `groups` share a split."""

    def __init__(self, directory: Path, truth: Path) -> None:
        events = read_events(truth)
        self.source = open_source(SourceSpec(str(directory)), None, [VIDEO])
        tracked_recordings = load_recordings(self.source, self.source.scratch_directory.path)
        file_indices = [
            _find_recording_index(event.file, tracked_recordings, truth) for event in events
        ]
        self.videos: list[LabelledVideo] = []
        boundary_frames = []
        for index, recording in enumerate(
            track_progress(tracked_recordings, "Matching the truth", len(tracked_recordings))
        ):
            frames = VideoReader(recording.file).iter_frames()
            first = last = next(frames)
            times = [first.seconds]
            for last in frames:
                times.append(last.seconds)
            file_events = [
                event
                for event, file_index in zip(events, file_indices, strict=True)
                if file_index == index
            ]
            self.videos.append(_label_video(recording, times, file_events))
            boundary_frames.append((first.to_pixels(240), last.to_pixels(240)))
        adjacency = detect_continuations(boundary_frames)
        for group in {event.group for event in events} - {None}:
            members = [
                index
                for event, index in zip(events, file_indices, strict=True)
                if event.group == group
            ]
            adjacency[members[0], members] = True
        self.groups: Ints = connected_components(adjacency, directed=False)[1]

    def split_train_test(self, rng: Generator) -> tuple[list[LabelledVideo], list[LabelledVideo]]:
        """Return the training and test videos, each about half, without dividing a group."""
        if self.groups.max() == 0:
            raise RarefindError("A simulation needs two separate video files, one to test on.")
        order = rng.permutation(self.groups.max() + 1)
        sizes = np.bincount(self.groups)[order].cumsum()[:-1]
        train_mask = np.isin(
            self.groups, order[: np.abs(sizes - len(self.videos) / 2).argmin() + 1]
        )
        pairs = list(zip(self.videos, train_mask, strict=True))
        return [video for video, is_train in pairs if is_train], [
            video for video, is_train in pairs if not is_train
        ]


def detect_continuations(boundary_frames: Sequence[tuple[NDArray[Any], NDArray[Any]]]) -> Mask:
    """Return whether file j continues file i, shape (n_files, n_files).

    `boundary_frames` holds each file's first and last frame. A continuation changes less than half
    as many pixels across the cut as the two files change, on average, from first frame to last.
    """

    def compute_changed_fraction(a: Floats, b: Floats) -> float:
        return float(np.mean(np.abs(a - b) > 20)) if a.shape == b.shape else np.inf

    blurred_frames = [
        [uniform_filter(picture.astype(np.float32), 3) for picture in pair]
        for pair in boundary_frames
    ]
    change_within = np.array([min(compute_changed_fraction(*pair), 1) for pair in blurred_frames])
    change_across = np.array(
        [
            [compute_changed_fraction(last, first) for first, _ in blurred_frames]
            for _, last in blurred_frames
        ]
    )
    adjacency: Mask = change_across < (change_within[:, None] + change_within) / 4
    # A file has at most one continuation, but an empty scene matches many.
    adjacency &= (change_across == change_across.min(axis=0)) & (
        change_across == change_across.min(axis=1, keepdims=True)
    )
    return adjacency


def read_events(truth: Path) -> list[GroundTruthEvent]:
    if not truth.is_file():
        raise RarefindError("Video needs --truth FILE, with columns file, start_frame, end_frame.")
    table = LabelTable(SourceSpec(str(truth)), label_names=_LABEL_COLUMNS)
    in_frames = bool(table.find_column("start_frame") or not table.find_column("start"))
    starts, ends = (table.read_times(name + "_frame" * in_frames) for name in ("start", "end"))
    if starts.has_nulls() or ends.has_nulls():
        raise RarefindError(f"Every row of {truth.name} needs numbers for its start and its end.")
    files, labels = table.read_text("file").fill_null(""), table.read_text(table.label_column)
    groups = table.read_text(table.find_column("group"))
    return [
        GroundTruthEvent(
            file, start, end, in_frames, str(normalise_label(label or "unusual")), group
        )
        for file, start, end, label, group in zip(files, starts, ends, labels, groups, strict=True)
    ]


def compute_frame_auroc(videos: Sequence[LabelledVideo], scores: Floats) -> float | None:
    """Return the frame-level AUROC of clip `scores`, or None if only one class occurs."""
    offsets = np.cumsum([0, *(len(video.clip_labels) for video in videos)])
    clips = np.concatenate(
        [offset + video.frame_clips for offset, video in zip(offsets, videos, strict=False)]
    )
    is_anomalous = np.concatenate([video.frame_is_anomalous for video in videos])
    if is_anomalous.all() or not is_anomalous.any():
        return None
    return float(roc_auc_score(is_anomalous, scores[clips]))


def simulate_video(
    dataset: VideoDataset, budget: int, method: str, seed: int
) -> VideoSimulationResult:
    """Simulate `budget` queries, starting with no labels, and measure accuracy after each."""
    train_videos, test_videos = dataset.split_train_test(np.random.default_rng(seed))
    scene_index = SceneIndex(video.recording for video in train_videos)
    pool, test = (
        scene_index.compute_vectors([video.recording for video in subset])
        for subset in (train_videos, test_videos)
    )
    pool_labels, test_labels = (
        np.concatenate([video.clip_labels for video in subset])
        for subset in (train_videos, test_videos)
    )
    if not np.isin(test_labels, pool_labels).any():
        raise RarefindError("The training and test files share no class. Try another --seed.")
    task = SimulationTask("video", pool, pool_labels, test, test_labels)
    finder, budget = Finder(pool, method, seed), min(budget, len(pool_labels))
    curves = simulate_queries(finder, task, budget, range(budget))
    n_queries = len(finder.labels)  # Less than `budget` if only duplicate clips remain.
    curves = curves._replace(accuracy=curves.accuracy[:n_queries], found=curves.found[:n_queries])
    scoring = fit_scoring(pool, finder.labels, NORMAL)
    lengths = [len(video.clip_labels) for video in test_videos]
    anomaly_scores = compute_clip_scores(finder.build_classifier(), scoring, test, lengths)
    if (auroc := compute_frame_auroc(test_videos, anomaly_scores)) is None:
        raise RarefindError(
            "The test files need both normal and unusual frames. Try another --seed."
        )
    true_classes = [
        TrueClass(name, name, size)
        for name, size in Counter(sorted(pool_labels.tolist(), reverse=True)).most_common()
    ]
    result = summarise_run(finder, task, curves, true_classes, method, seed, n_initial_labels=0)
    return VideoSimulationResult(
        **vars(result),
        auroc=auroc,
        learned_on=[video.recording.file.name for video in train_videos],
        tested_on=[video.recording.file.name for video in test_videos],
        notes=dataset.source.notes + [reason for _, reason in dataset.source.skipped_items],
    )


def _find_recording_index(
    name: str, tracked_recordings: Sequence[TrackedRecording], truth: Path
) -> int:
    """Return the index of the recording whose path ends in `name`. The suffix is optional."""
    expected_suffix = "/" + normalise_name(name).replace("\\", "/").removeprefix("./").lstrip("/")
    paths = [
        (file := recording.file.absolute(), file.with_suffix(""))
        for recording in tracked_recordings
    ]
    matches = [
        index
        for index, variants in enumerate(paths)
        if any(normalise_name(path.as_posix()).endswith(expected_suffix) for path in variants)
    ]
    if len(matches) != 1:
        problem = "matches several videos" if matches else "is not among the readable videos"
        raise RarefindError(f"{truth.name} names {name!r}, which {problem}.")
    return matches[0]


def _label_video(
    recording: TrackedRecording, times: list[float], events: Sequence[GroundTruthEvent]
) -> LabelledVideo:
    clips = np.minimum(list(map(get_clip_index, times)), recording.n_clips - 1)
    frame_labels = np.full(len(times), NORMAL, object)
    for event in events:
        positions = np.arange(len(times)) if event.in_frames else np.add(times, 1e-3)
        frame_labels[(positions >= event.start) & (positions < event.end)] = event.label
    names, label_indices = np.unique(np.r_[[NORMAL], frame_labels].astype(str), return_inverse=True)
    frame_counts = np.zeros((recording.n_clips, len(names)))
    frame_counts[
        :, label_indices[0]
    ] = -0.5  # A tie goes to the event, and a clip with no frame to normal.
    np.add.at(frame_counts, (clips, label_indices[1:]), 1)
    clip_labels = np.where(frame_counts.max(axis=1) > 0, names[frame_counts.argmax(axis=1)], NORMAL)
    return LabelledVideo(recording, clips, frame_labels != NORMAL, clip_labels)
