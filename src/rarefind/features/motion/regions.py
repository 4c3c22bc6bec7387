"""Video features of Loy, Xiang and Gong (ACCV 2010): one direction word per scene region."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice
from typing import NamedTuple

import numpy as np
from PIL import Image

from rarefind.errors import RarefindError
from rarefind.features.motion.flow import (
    DIRECTIONS,
    compute_cell_means,
    iter_optical_flow,
    quantise_directions,
)
from rarefind.features.motion.point_tracking import get_clip_index
from rarefind.features.motion.scene import Box, ClipFeatures
from rarefind.features.motion.settings import SETTINGS
from rarefind.sources.media.video import VideoFrame
from rarefind.utils.arrays import Floats, Ints


class ClipActivity(NamedTuple):
    """The motion of one clip, per block.

    `direction_fractions` is the fraction of pixels and frames that move in each direction, shape
    (rows, columns, 4). `speeds` is the mean speed in each frame, shape (n_frames, rows, columns).
    """

    number: int
    direction_fractions: Floats
    speeds: Floats


def iter_clip_activities(frames: Iterable[VideoFrame]) -> Iterator[ClipActivity]:
    one_hot = np.eye(len(DIRECTIONS) + 1, len(DIRECTIONS), dtype=np.float32)  # -1 is static.
    for number, flows in groupby(
        iter_optical_flow(frames), lambda f: get_clip_index(f.frame.seconds)
    ):
        fractions, speeds = [], []
        for flow in flows:
            vectors = compute_cell_means(flow.vectors, 2)  # The flow has no finer detail than this.
            fractions.append(
                compute_cell_means(
                    one_hot[quantise_directions(vectors)], SETTINGS.region_block_size // 2
                )
            )
            speeds.append(
                compute_cell_means(
                    np.hypot(vectors[..., 0], vectors[..., 1]), SETTINGS.region_block_size // 2
                )
            )
        yield ClipActivity(number, np.mean(fractions, axis=0), np.array(speeds))


def make_grid_regions(shape: tuple[int, ...], rows: int = 2, columns: int = 4) -> Ints:
    """Return each block's region in a fixed grid."""
    row, column = np.indices(shape)
    regions: Ints = row * rows // shape[0] * columns + column * columns // shape[1]
    return regions


def load_regions(spec: str) -> Ints:
    """Return the regions of `spec`: a grid such as "2x4", or a mask with one colour per region.

    Black pixels of a mask belong to no region.
    """
    if grid := re.fullmatch(r"([1-9]\d?)x([1-9]\d?)", spec):
        return make_grid_regions((int(grid[1]), int(grid[2])), int(grid[1]), int(grid[2]))
    with Image.open(spec) as mask:
        pixels = np.asarray(mask.convert("RGB").resize((72, 72), Image.Resampling.NEAREST))
    colours, colour_indices = np.unique(pixels @ [1 << 16, 1 << 8, 1], return_inverse=True)
    regions: Ints = colour_indices - (colours[0] == 0)
    if not 0 <= regions.max() < 100:
        raise RarefindError(f"{spec} must be painted in 1 to 100 flat colours. Save it as PNG.")
    return regions


def find_regions(activities: Iterable[ClipActivity], n_regions: int = SETTINGS.n_regions) -> Ints:
    """Return each block's region, or -1 if it is inactive. With few active blocks, return a grid.

    Blocks are clustered spectrally. Their affinity is the correlation of their speeds over time,
    times a Gaussian of their distance.
    """
    from sklearn.cluster import spectral_clustering

    speeds = np.concatenate([activity.speeds for activity in activities])
    is_active = (
        (speeds >= SETTINGS.min_flow_speed).mean(axis=0) >= SETTINGS.min_block_activity
    ) & (speeds.std(axis=0) > 0)
    if is_active.sum() < 2 * n_regions:
        return make_grid_regions(is_active.shape)
    coordinates, width = (
        np.argwhere(is_active),
        np.hypot(*is_active.shape) / SETTINGS.affinity_width_divisor,
    )
    proximity = np.exp(-((coordinates[:, None] - coordinates) ** 2).sum(axis=2) / (2 * width**2))
    affinity = np.maximum(np.corrcoef(speeds[:, is_active].T), 0) * proximity
    affinity += 1e-12  # The spectral embedding requires a connected graph.
    regions = np.full(is_active.shape, -1)
    regions[is_active] = spectral_clustering(affinity, n_clusters=n_regions, random_state=0)
    return regions


def compute_direction_words(activity: ClipActivity, regions: Ints) -> Ints:
    """Return a word from 0 to 15 for each region, with one bit per direction.

    A bit is set if its direction covers enough of the region, in total and relative to the
    dominant direction. `regions` holds indices from 0, or -1 for none, and is resized to the frame.
    """
    grid_shape = activity.direction_fractions.shape[:2]
    centres = (np.indices(grid_shape).reshape(2, -1).T + 0.5) / grid_shape
    block_regions = regions[*(centres * regions.shape).astype(int).T]
    membership = block_regions == np.arange(regions.max() + 1)[:, None]
    fractions = (
        membership
        @ activity.direction_fractions.reshape(-1, 4)
        / np.maximum(membership.sum(axis=1), 1)[:, None]
    )
    is_active = (
        fractions >= fractions.max(axis=1, keepdims=True) / SETTINGS.max_direction_ratio
    ) & (fractions >= SETTINGS.min_direction_fraction)
    words: Ints = is_active @ (1 << np.arange(len(DIRECTIONS)))
    return words


class RegionWordExtractor:
    """Extracts region words from live video. `regions` defaults to those of the first minute."""

    def __init__(self, regions: Ints | None = None) -> None:
        self.regions = regions
        self._word_counts: Floats | None = None

    def iter_live_features(self, frames: Iterable[VideoFrame]) -> Iterator[ClipFeatures]:
        """Yield each clip's words, with the box of the region whose word is rarest so far."""
        activities = iter_clip_activities(frames)
        if self.regions is None:
            warm_up = list(islice(activities, SETTINGS.region_warm_up_clips))
            if not warm_up:
                return
            self.regions, activities = find_regions(warm_up), chain(warm_up, activities)
        for activity in activities:
            clip_words = compute_direction_words(activity, self.regions)
            if self._word_counts is None:
                self._word_counts = np.zeros((len(clip_words), 1 << len(DIRECTIONS)))
            self._word_counts[np.arange(len(clip_words)), clip_words] += 1
            rarest = self._word_counts[np.arange(len(clip_words)), clip_words].argmin()
            yield ClipFeatures(
                activity.number,
                clip_words.astype(np.float32),
                _get_region_box(self.regions, rarest),
            )


def _get_region_box(regions: Ints, region: np.integer) -> Box | None:
    coordinates = np.argwhere(regions == region)
    if not len(coordinates):
        return None
    (top, left), (bottom, right) = (
        np.array([coordinates.min(0), coordinates.max(0) + 1]) / regions.shape
    )
    return float(left), float(top), float(right), float(bottom)
