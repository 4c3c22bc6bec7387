"""Motion vocabularies for video. Each moving cell of each frame is one token."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from math import inf
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.ndimage import gaussian_filter

from rarefind.features.motion.flow import (
    DIRECTIONS,
    STEP_SECONDS,
    FlowField,
    iter_optical_flow,
    quantise_directions,
)
from rarefind.features.motion.settings import SETTINGS
from rarefind.features.vocabularies import TokenArray, TokenWindow
from rarefind.sources.media.video import VideoFrame, VideoReader
from rarefind.utils.arrays import Floats, Ints

MOTION_DTYPE = np.dtype(
    [
        ("seconds", "f8"),
        ("x", "f4"),  # the cell's centre, as a fraction of the frame's width
        ("y", "f4"),
        ("speed", "f4"),  # log2 of pixels per step
        ("direction", "u1"),
        ("shape", "u1"),  # 3 x width + height of the blob that moves with it, each 0 to 2
        ("rows", "u1"),  # the grid that the cell belongs to
        ("columns", "u1"),
    ]
)
N_SPEED_BINS, MEAN_SPEED_BIN, N_SHAPE_BINS = 16, 6, 9  # A speed bin is half an octave.


class VideoExcerpt(NamedTuple):
    """A video file, or its interval from `start` up to `end` seconds.

    Decoding errors are appended to `notes`.
    """

    id: str
    label: str | None
    file: Path
    notes: list[str]
    start: float = 0.0
    end: float = inf

    def iter_frames(self) -> Iterator[VideoFrame]:
        video, is_whole_file = VideoReader(self.file), self.start == 0 and self.end == inf
        yield from (
            video.iter_frames()
            if is_whole_file
            else video.iter_frames_between(self.start, self.end)
        )
        if video.error_message and video.error_message not in self.notes:
            self.notes.append(video.error_message)


def iter_motion_windows(
    flows: Iterable[FlowField], start_seconds: float, length: float
) -> Iterator[TokenWindow]:
    timed_cells, start = (
        ((flow.frame.seconds, flow.compute_cell_flow()) for flow in flows),
        start_seconds,
    )
    for _, group in groupby(timed_cells, lambda entry: (entry[0] - start_seconds - 1e-6) // length):
        seconds, cells = map(np.array, zip(*group, strict=True))
        yield TokenWindow(start, float(seconds[-1]), make_motion_tokens(seconds, cells))
        start = float(seconds[-1])


def make_motion_tokens(seconds: Floats, cells: Floats) -> TokenArray:
    """Return a record of each moving cell, given flow of shape (n_frames, rows, columns, 2)."""
    headings = quantise_directions(cells)
    frame, row, column = np.nonzero(headings >= 0)
    flow = np.pad(cells[..., 0] + 1j * cells[..., 1], ((0, 0), (2, 2), (2, 2)))
    velocity = flow[frame, row + 2, column + 2]
    speed = np.abs(velocity)

    def measure_extent(down: int, right: int) -> Ints:
        neighbours = (
            flow[frame, row + 2 + n * down, column + 2 + n * right] for n in (-2, -1, 1, 2)
        )
        n_similar = np.sum(
            [
                np.abs(other - velocity) < SETTINGS.blob_velocity_tolerance * speed
                for other in neighbours
            ],
            axis=0,
        )
        return np.asarray((1 + n_similar) // 2)

    tokens = np.empty(len(frame), MOTION_DTYPE)
    tokens["rows"], tokens["columns"] = rows, columns = cells.shape[1:3]
    tokens["seconds"], tokens["speed"] = seconds[frame], np.log2(speed)
    tokens["x"], tokens["y"] = (column + 0.5) / columns, (row + 0.5) / rows
    tokens["direction"] = headings[frame, row, column]
    tokens["shape"] = 3 * measure_extent(0, 1) + measure_extent(1, 0)
    return tokens


def get_grid_shape(tokens: TokenArray) -> tuple[int, int]:
    return (int(tokens["rows"][0]), int(tokens["columns"][0])) if len(tokens) else (1, 1)


def get_cell_indices(tokens: TokenArray, grid: Sequence[int]) -> tuple[Ints, Ints]:
    """Return each token's row and column in a `grid` that covers the frame."""
    return (tokens["y"] * grid[0]).astype(np.intp), (tokens["x"] * grid[1]).astype(np.intp)


def _compute_local_mean(
    values: Floats,
    indices: tuple[Ints, ...],
    shape: Sequence[int],
    sigma: float,
    pseudo_count: float,
) -> Floats:
    """Return the Gaussian-weighted mean of `values` per cell, with `pseudo_count` extra zeros."""
    flat_indices, size = np.ravel_multi_index(indices, shape), int(np.prod(shape))
    sums, counts = (
        np.bincount(flat_indices, w, size).astype(float).reshape(shape) for w in (values, None)
    )
    return np.asarray(
        gaussian_filter(sums, sigma) / (gaussian_filter(counts, sigma) + pseudo_count)
    )


@dataclass
class MotionVocabulary:
    """Position-independent words: a cell's speed, and the shape of the blob that moves with it.

    Speed is relative to `mean_log_speed` at each position, which corrects for perspective. An event
    therefore has the same words near the camera and far from it.
    """

    mean_log_speed: Floats

    n_topics: ClassVar[int] = SETTINGS.motion_topics

    @property
    def size(self) -> int:
        return N_SPEED_BINS * N_SHAPE_BINS

    @staticmethod
    def read_windows(recording: VideoExcerpt, length: float) -> Iterator[TokenWindow]:
        return iter_motion_windows(
            iter_optical_flow(recording.iter_frames()), recording.start, length
        )

    @classmethod
    def fit(
        cls, typical: Sequence[TokenArray], rare: Sequence[TokenArray], ngrams: int = 1
    ) -> Self:
        tokens = np.concatenate(typical)
        grid, mean = get_grid_shape(tokens), tokens["speed"].mean(dtype=float) if len(tokens) else 0
        return cls(
            mean
            + _compute_local_mean(
                tokens["speed"] - mean,
                get_cell_indices(tokens, grid),
                grid,
                SETTINGS.mean_speed_sigma,
                SETTINGS.mean_speed_pseudo_count,
            )
        )

    def quantise_speeds(self, tokens: TokenArray) -> Ints:
        """Return each token's half-octave bin. `MEAN_SPEED_BIN` is the mean at its position."""
        octaves = (
            tokens["speed"]
            - self.mean_log_speed[get_cell_indices(tokens, self.mean_log_speed.shape)]
        )
        return np.asarray(
            np.clip(np.floor(2 * octaves) + MEAN_SPEED_BIN, 0, N_SPEED_BINS - 1), np.intp
        )

    def encode(self, tokens: TokenArray) -> Ints:
        return np.array(N_SHAPE_BINS * self.quantise_speeds(tokens) + tokens["shape"], ndmin=2)

    def attribute_scores(self, tokens: TokenArray, word_scores: Floats) -> Floats:
        """Smooth `word_scores` over space and time, because an event covers many cells."""
        if not len(tokens):
            return np.zeros(0)
        grid, frames = (
            get_grid_shape(tokens),
            np.rint((tokens["seconds"] - tokens["seconds"][0]) / STEP_SECONDS),
        )
        indices = (frames.astype(np.intp), *get_cell_indices(tokens, grid))
        means = _compute_local_mean(
            np.nan_to_num(word_scores[0]),
            indices,
            (indices[0][-1] + 1, *grid),
            SETTINGS.attribution_sigma,
            SETTINGS.attribution_pseudo_count,
        )
        return np.asarray(means[indices])


class PositionVocabulary(MotionVocabulary):
    """The paper's vocabulary: a word is a cell and one of four directions."""

    n_topics = SETTINGS.position_topics

    @property
    def size(self) -> int:
        return self.mean_log_speed.size * len(DIRECTIONS)

    def encode(self, tokens: TokenArray) -> Ints:
        cells = np.ravel_multi_index(
            get_cell_indices(tokens, self.mean_log_speed.shape), self.mean_log_speed.shape
        )
        return np.array(len(DIRECTIONS) * cells + tokens["direction"], ndmin=2)
