"""One-shot tasks: bars, ADFA-LD's system calls, and walkway and crowd video."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from joblib import Memory
from numpy.random import Generator

from rarefind.bench.datasets import locate_dataset
from rarefind.errors import RarefindError
from rarefind.features.motion.flow import iter_optical_flow
from rarefind.features.motion.vocabularies import make_motion_tokens
from rarefind.features.vocabularies import TokenArray
from rarefind.sources.media.video import VideoReader
from rarefind.utils.arrays import Floats, Ints, Mask

CLIP_FRAMES = 20  # frames of flow: two seconds
SCENES = {
    "ped1": ("video/ucsd-ped1", "", ("bicycle", "cart", "skateboard")),
    "ped2": ("video/ucsd-ped2", "", None),
    "umn": ("video/umn", "indoor", None),
}
"""Each scene's directory, file name prefix and event types. None merges all event types."""

BARS = np.r_[np.eye(5).repeat(5, axis=1), np.tile(np.eye(5), 5)] / 5
DIAGONALS = np.array([np.eye(5).ravel(), np.eye(5)[::-1].ravel()]) / 5


class BenchmarkDocument(NamedTuple):
    """`label` is 0 for typical. `event_mask`, where known, marks the event's tokens."""

    tokens: TokenArray
    label: int
    group: str = ""
    event_mask: Mask | None = None


DocumentSplit = tuple[list[BenchmarkDocument], list[BenchmarkDocument]]


def make_bars_split(n_examples: int, rng: Generator) -> DocumentSplit:
    """Rows and columns of a 5 x 5 grid are typical; a fifth of a rare document is a diagonal."""

    def sample_document(label: int) -> BenchmarkDocument:
        event_mask = np.arange(200) < (40 if label else 0)
        typical_words = rng.choice(25, 200, p=rng.dirichlet(np.full(10, 0.3)) @ BARS)
        words = np.where(event_mask, rng.choice(25, 200, p=DIAGONALS[label - 1]), typical_words)
        return BenchmarkDocument(words.astype(str).astype(object), label, event_mask=event_mask)

    train, test = [0] * 100 + [1, 2] * n_examples, [0] * 100 + [1, 2] * 30
    return list(map(sample_document, train)), list(map(sample_document, test))


def load_adfa_split(n_examples: int, rng: Generator, data_directory: Path | None) -> DocumentSplit:
    """Take examples from five of each attack's ten runs, and test on the other five."""
    traces = _load_traces(data_directory)
    typical_traces = _shuffle_documents([trace for trace in traces if not trace.label], rng)
    train, test = typical_traces[:300], typical_traces[300:500]
    for label in range(1, 1 + max(trace.label for trace in traces)):
        class_traces = _shuffle_documents([trace for trace in traces if trace.label == label], rng)
        runs = rng.permutation(sorted({trace.group for trace in class_traces}))
        train += [
            next(trace for trace in class_traces if trace.group == run) for run in runs[:n_examples]
        ]
        test += [trace for trace in class_traces if trace.group in runs[5:]][:25]
    return train, test


@cache
def _load_traces(data_directory: Path | None) -> list[BenchmarkDocument]:
    """Load the traces, deduplicated and without those that have conflicting labels."""
    table = pl.read_ndjson(locate_dataset("sequences/adfa-ld.jsonl.gz", data_directory))
    table = table.with_columns(text=pl.col("tokens").list.join(" "))
    table = table.filter(pl.col("label").n_unique().over("text") == 1)
    table = table.unique("text", keep="first", maintain_order=True)
    names = sorted(set(table["label"]), key=lambda name: (name != "normal", name))
    return [
        BenchmarkDocument(np.array(tokens, object), names.index(label), name.split("/")[1])
        for name, tokens, label in table.select("id", "tokens", "label").iter_rows()
    ]


def load_video_split(
    scene: str, n_examples: int, rng: Generator, data_directory: Path | None, cache_directory: Path
) -> DocumentSplit:
    """Train on the clips of half the videos, and test on all clips of the others."""
    clips = _load_clips(scene, data_directory, cache_directory)
    groups, labels = sorted({c.group for c in clips}), sorted({c.label for c in clips})
    for _ in range(1000):  # Resample until both splits have enough of every class.
        train_groups = set(rng.permutation(groups)[: (len(groups) + 1) // 2])
        train = _shuffle_documents([clip for clip in clips if clip.group in train_groups], rng)
        test = [clip for clip in clips if clip.group not in train_groups]
        clips_by_class = [[clip for clip in train if clip.label == label] for label in labels]
        if (
            min(map(len, clips_by_class)) >= 5
            and min(np.bincount([c.label for c in test], None, len(labels))) >= 3
        ):
            return clips_by_class[0] + [
                c for class_clips in clips_by_class[1:] for c in class_clips[:n_examples]
            ], test
    raise RarefindError(f"{scene} has too few clips of some class to split.")


@cache
def _load_clips(
    scene: str, data_directory: Path | None, cache_directory: Path
) -> list[BenchmarkDocument]:
    name, prefix, event_types = SCENES[scene]
    directory, compute_cached_flow = (
        locate_dataset(name, data_directory),
        Memory(cache_directory, verbose=0).cache(_compute_flow),
    )
    events = pl.read_csv(directory / "events.csv")
    boxes = pl.read_csv(directory / "boxes.csv") if (directory / "boxes.csv").exists() else None
    clips: list[BenchmarkDocument] = []
    for file in sorted(directory.glob(f"{prefix}*.mp4")):
        frame_numbers, seconds, cells, frame_shape = compute_cached_flow(file)
        labels = np.zeros(len(frame_numbers), int)
        for _, start, end, event_type in events.filter(file=file.name).iter_rows():
            label = (
                1
                if event_types is None
                else event_types.index(event_type) + 1
                if event_type in event_types
                else -1
            )
            labels[(start <= frame_numbers) & (frame_numbers < end)] = label
        file_boxes = [] if boxes is None else boxes.filter(file=file.name).drop("file").rows()
        for span, label in _iter_clip_spans(labels):
            tokens = make_motion_tokens(seconds[span], cells[span])
            frames = frame_numbers[np.searchsorted(seconds, tokens["seconds"])]
            event_mask = (
                _compute_box_mask(tokens, frames, file_boxes, frame_shape)
                if file_boxes and label
                else None
            )
            clips.append(
                BenchmarkDocument(
                    tokens,
                    label,
                    _GROUP_OVERRIDES.get(f"{scene}/{file.stem}", file.stem),
                    event_mask,
                )
            )
    return clips


_GROUP_OVERRIDES = {f"ped1/test-{n:02}": f"test-{n - 1:02}" for n in (6, 29, 31)}  # the same rider


def _compute_flow(file: Path) -> tuple[Ints, Floats, Floats, tuple[int, ...]]:
    video = VideoReader(file)
    flow_frames = [
        (f.frame.number, f.frame.seconds, f.compute_cell_flow())
        for f in iter_optical_flow(video.iter_frames())
    ]
    frame_numbers, seconds, cells = map(np.array, zip(*flow_frames, strict=True))
    return frame_numbers, seconds, cells, next(video.iter_frames_between(0)).to_pixels().shape


def _iter_clip_spans(labels: Ints) -> Iterator[tuple[slice, int]]:
    """Yield (slice, label) for clips with no event, or one event type in at least half of them."""
    for start in range(0, len(labels) - CLIP_FRAMES + 2, CLIP_FRAMES):
        clip_labels = labels[start : start + CLIP_FRAMES]
        if not clip_labels.any() or (
            np.mean(clip_labels > 0) >= 0.5 and set(clip_labels) <= {0, clip_labels.max()}
        ):
            yield slice(start, start + CLIP_FRAMES), int(clip_labels.max())


def _compute_box_mask(
    tokens: TokenArray, frames: Ints, boxes: Sequence[Sequence[int]], frame_shape: Sequence[int]
) -> Mask:
    frame, left, top, width, height = (
        np.array([b for b in boxes if b[0] in range(frames[0], frames[-1] + 1)]).reshape(-1, 5).T
    )
    x, y = tokens["x"][:, None] * frame_shape[1] - left, tokens["y"][:, None] * frame_shape[0] - top
    is_in_box = (frames[:, None] == frame) & (x >= 0) & (x < width) & (y >= 0) & (y < height)
    return np.asarray(is_in_box.any(axis=1))


def _shuffle_documents(
    documents: list[BenchmarkDocument], rng: Generator
) -> list[BenchmarkDocument]:
    return [documents[i] for i in rng.permutation(len(documents))]
