"""The default clip features: the most anomalous motion for its position, anywhere in the frame."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter

from rarefind.features.motion.object_tracking import STATIONARY_ID, ObjectObservations
from rarefind.features.motion.point_tracking import (
    DOWN,
    JITTER,
    RIGHT,
    SPAN,
    ClipMotion,
    X,
    Y,
    iter_clip_motions,
    select_from_clip,
)
from rarefind.features.motion.settings import SETTINGS
from rarefind.features.motion.traffic import ANOMALY_NAMES, TrafficModel, aggregate_by_object
from rarefind.sources.media.video import CLIP_SECONDS, VideoFrame
from rarefind.utils.arrays import Floats, Ints

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, as fractions of the frame."""

GRID_SHAPE = (20, 30)
N_HEADINGS = 8
RANKS = {
    "brief pace": (40, 100),
    "brief glide": (10, 30, 90),
    "brief roll": (30,),
    "pace": (5, 15, 40),
    "glide": (30, 90),
    "roll": (30,),
    "speed": (20,),
    "rare place": (30,),
    "rare heading": (30,),
}
"""The descending ranks at which each measure of a clip's tracked points is sampled. A low rank
responds to a small object, and a high rank only to a large one."""
CLIP_FEATURE_NAMES = (
    *(f"{measure} {rank}" for measure, ranks in RANKS.items() for rank in ranks),
    "amount of motion",
    "median pace",
    *ANOMALY_NAMES,
)
RELATIVE_SPEED_COLUMNS = slice(CLIP_FEATURE_NAMES.index("speed 20"))
"""The features that measure speed relative to the mean speed at the same position."""
OBJECT_ANOMALY_COLUMNS = slice(-len(ANOMALY_NAMES), None)
"""The anomaly scores of tracked objects."""


class ClipFeatures(NamedTuple):
    """A clip's feature `values`, and the `box` of its most anomalous region if anything moved.

    If that region is a tracked object, `path` holds its recent positions as interleaved x and y.
    """

    number: int
    values: Floats
    box: Box | None
    path: tuple[float, ...] = ()


class SceneModel:
    """Statistics of the frequency, speed and heading of motion in each cell of one camera's view.

    `history` has shape (*GRID_SHAPE, N_HEADINGS + 1): counts by heading, then the sum of speeds.
    """

    def __init__(self, history: Floats | None = None, traffic: Floats | None = None) -> None:
        self.traffic = TrafficModel(traffic)
        self.history = np.zeros((*GRID_SHAPE, N_HEADINGS + 1)) if history is None else history

    @property
    def count_tables(self) -> tuple[Floats, Floats]:
        """The whole fitted state, in the order of the constructor's parameters."""
        return self.history, self.traffic.history

    def add_motion(self, motion: ClipMotion, decay: float = 1.0) -> None:
        """Multiply the counts by `decay`, then add those of `motion`."""
        self.traffic.add_observations(select_from_clip(motion.observations, motion.number), decay)
        short_tracks = motion.points[motion.points[:, SPAN] == 0].astype(np.float32)
        self.history *= decay
        np.add.at(
            self.history, (*_get_cell_indices(short_tracks), _quantise_headings(short_tracks)), 1
        )
        np.add.at(
            self.history[..., -1], _get_cell_indices(short_tracks), _compute_speeds(short_tracks)
        )
        self.__dict__.pop("_statistics", None)

    def compute_features(self, motion: ClipMotion) -> ClipFeatures:
        """Return the `CLIP_FEATURE_NAMES`. Order statistics of points make them position-free.

        "Pace" is speed minus jitter, which discounts limbs and tracking errors, divided by the mean
        speed at the position, which corrects for perspective. "Glide" and "roll" subtract larger
        multiples of the jitter, so they are higher for vehicles than for pedestrians.
        """
        points = motion.points.astype(np.float32)
        cells, speed, jitter = _get_cell_indices(points), _compute_speeds(points), points[:, JITTER]
        mean_speed, position_score_map, heading_score_map = self._statistics
        expected_speed, position_score, heading_score = (
            mean_speed[cells],
            position_score_map[cells],
            heading_score_map[*cells, _quantise_headings(points)],
        )
        pace, glide, roll = (
            (speed - factor * jitter) / expected_speed for factor in SETTINGS.jitter_weights
        )
        is_short = points[:, SPAN] == 0
        measures = [
            *(measure[is_short] for measure in (pace, glide, roll)),
            *(measure[~is_short] for measure in (pace, glide, roll, speed - jitter)),
            *(measure[is_short] for measure in (position_score, heading_score)),
        ]
        values = [
            *chain.from_iterable(map(_take_top_ranks, measures, RANKS.values(), strict=True)),
            np.log1p(is_short.sum()),
            np.median((speed / expected_speed)[is_short]) if is_short.any() else 0,
        ]
        observations = motion.observations
        ids, object_scores = aggregate_by_object(
            observations,
            self.traffic.score_observations(observations),
            motion.number * CLIP_SECONDS,
        )
        features = np.array([*values, *object_scores.max(axis=0, initial=0)], np.float32)
        if object_scores.max(initial=0) > SETTINGS.min_boxed_object_score:
            top_object = observations[observations["id"] == ids[object_scores.max(axis=1).argmax()]]
            return ClipFeatures(
                motion.number, features, *_compute_box_and_path(top_object, motion.number)
            )
        rarity = np.maximum(position_score, heading_score) - SETTINGS.point_rarity_margin
        point_scores = glide + np.maximum(rarity, 0) / SETTINGS.point_rarity_divisor
        return ClipFeatures(motion.number, features, _find_cluster_box(points, point_scores))

    @cached_property
    def _statistics(self) -> tuple[Floats, Floats, Floats]:
        """Mean speed per cell, and the negative log-frequency of each cell and heading."""
        smoothed = gaussian_filter(self.history, (SETTINGS.scene_sigma, SETTINGS.scene_sigma, 0))
        heading_counts, count = smoothed[..., :-1], smoothed[..., :-1].sum(axis=2)
        global_speed = (smoothed[..., -1].sum() + 1) / (count.sum() + 1)
        typical_count = ((count**2).sum() + 1) / (count.sum() + 1)
        return (
            (smoothed[..., -1] + global_speed) / (count + 1),
            np.log((typical_count + 1) / (count + 1)),
            np.log((count[..., None] + N_HEADINGS) / (heading_counts + 1)),
        )


def iter_live_clip_features(
    frames: Iterable[VideoFrame], scene: SceneModel
) -> Iterator[ClipFeatures]:
    """Add each clip to `scene`, and yield its features against the updated statistics."""
    for motion in iter_clip_motions(frames):
        scene.add_motion(motion, decay=0.5 ** (1 / SETTINGS.half_life_clips))
        yield scene.compute_features(motion)


def is_same_view(background: Floats, other_background: Floats) -> bool:
    """Whether two thumbnails show the same view. Robust to lighting and to foreground objects."""
    a, b = (image - np.median(image) for image in (background, other_background))
    a, b = (image / (np.median(np.abs(image)) + 1) for image in (a, b))
    return bool(np.median(np.abs(a - b - np.median(a - b))) < SETTINGS.max_view_distance)


def _get_cell_indices(points: Floats) -> tuple[Ints, Ints]:
    row, column = (
        np.minimum(points[:, [Y, X]] * GRID_SHAPE, np.subtract(GRID_SHAPE, 1)).astype(int).T
    )
    return row, column


def _compute_speeds(points: Floats) -> Floats:
    speeds: Floats = np.hypot(points[:, RIGHT], points[:, DOWN])
    return speeds


def _quantise_headings(points: Floats) -> Ints:
    turns = np.arctan2(points[:, DOWN], points[:, RIGHT]) / (2 * np.pi)
    headings: Ints = np.round(turns * N_HEADINGS).astype(int) % N_HEADINGS
    return headings


def _take_top_ranks(values: Floats, ranks: tuple[int, ...]) -> Floats:
    """Return the `values` at the descending `ranks`, or 0 where a rank exceeds their number."""
    ranked: Floats = np.r_[-np.sort(-values), 0][np.minimum(ranks, len(values) + 1) - 1]
    return ranked


def _compute_box_and_path(
    observations: ObjectObservations, clip_index: int
) -> tuple[Box, tuple[float, ...]]:
    """Return the bounding box of one object's `observations` in a clip, and its path so far."""
    current, largest = (
        select_from_clip(observations, clip_index),
        observations[observations["size"].argmax()],
    )
    if largest["id"] == STATIONARY_ID:  # Stationary blobs share one id, and have no path.
        current, observations = largest[None], observations[:0]
    centres, sizes = (
        np.column_stack([current[a], current[b]]) for a, b in (("x", "y"), ("width", "height"))
    )
    corners = np.r_[
        (centres - sizes / 2).min(axis=0) - SETTINGS.object_box_padding,
        (centres + sizes / 2).max(axis=0) + SETTINGS.object_box_padding,
    ]
    left, top, right, bottom = (round(float(corner), 3) for corner in corners.clip(0, 1))
    path = (
        np.column_stack([observations["x"], observations["y"]])[::-2][::-1].astype(float).round(3)
    )
    return (left, top, right, bottom), tuple(path.ravel().tolist())


def _find_cluster_box(points: Floats, scores: Floats) -> Box | None:
    """Return the bounding box of the densest cluster among the `points` with the top `scores`."""
    if len(points) < SETTINGS.min_boxed_points:
        return None
    positions = points[np.argsort(-scores)[: SETTINGS.cluster_candidates]][:, [X, Y]]
    is_neighbour = np.linalg.norm(positions[:, None] - positions, axis=2) < SETTINGS.cluster_radius
    cluster = positions[is_neighbour[(is_neighbour @ np.linspace(2, 1, len(positions))).argmax()]]
    corners = np.r_[
        cluster.min(axis=0) - SETTINGS.cluster_box_padding,
        cluster.max(axis=0) + SETTINGS.cluster_box_padding,
    ].clip(0, 1)
    left, top, right, bottom = (round(float(corner), 3) for corner in corners)
    return left, top, right, bottom
