"""Point tracking, which separates steady translation from limb motion and noise."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from rarefind.errors import import_optional
from rarefind.features.motion.flow import STEP_SECONDS, compute_cell_means, iter_grey_frames
from rarefind.features.motion.object_tracking import (
    OBSERVATION_DTYPE,
    ObjectObservations,
    create_object_tracker,
)
from rarefind.features.motion.settings import SETTINGS
from rarefind.features.motion.stabilisation import StabilisedFrame, stabilise_frames
from rarefind.sources.media.video import CLIP_SECONDS, Pixels, VideoFrame
from rarefind.utils.arrays import Floats, Ints, Mask
from rarefind.utils.prefetch import map_with_prefetch

X, Y, RIGHT, DOWN, JITTER, SPAN = range(6)
"""Columns of a tracked point: its position as fractions of the frame; its mean velocity and mean
deviation from that, in pixels per step; and the index in `span_steps` of their span."""


class ClipMotion(NamedTuple):
    """The moving `points` of clip `number` (see `X` for columns), and a `background` thumbnail.

    `observations` covers the clip and the `context_clips` before it.
    """

    number: int
    points: Floats
    background: Floats
    observations: ObjectObservations


class PointTracker:
    """Tracks points by pyramidal Lucas-Kanade flow, and seeds them wherever the image changes."""

    def __init__(self, grey: Pixels, seconds: float) -> None:
        self.cv2 = import_optional("cv2", "video")
        self.grey, self.size = grey, np.array(grey.shape[::-1], np.float32)
        self.times = deque([seconds], maxlen=max(SETTINGS.span_steps) + 1)
        self.paths: Floats = np.zeros((0, max(SETTINGS.span_steps) + 1, 2), np.float32)
        self.ages: Ints = np.zeros(0, int)

    def process_frame(self, grey: Pixels, seconds: float) -> None:
        self._seed_points(
            compute_cell_means(self.cv2.absdiff(self.grey, grey), SETTINGS.point_spacing)
            > SETTINGS.patch_change_threshold
        )
        if len(self.paths):
            starts = self.paths[:, -1]
            ends, is_tracked = self._track_points(self.grey, grey, starts)
            back_tracked, _ = self._track_points(grey, self.grey, ends)
            is_valid = is_tracked & (
                np.hypot(*(back_tracked - starts).T) < SETTINGS.max_round_trip_error
            )
            is_valid &= ((ends >= 0) & (ends < self.size)).all(axis=1)
            self.paths = np.concatenate([self.paths[is_valid, 1:], ends[is_valid, None]], axis=1)
            self.ages = self.ages[is_valid] + 1
        self.grey = grey
        self.times.append(seconds)

    def measure_moving_points(self, span: int) -> tuple[float, Floats]:
        """Return the middle time of the last `span_steps[span]` steps, and the moving points."""
        times = np.array(self.times)[-1 - SETTINGS.span_steps[span] :]
        paths = self.paths[self.ages >= SETTINGS.span_steps[span], -len(times) :]
        steps = np.diff(times) / STEP_SECONDS
        velocity = (paths[:, -1] - paths[:, 0]) / steps.sum()
        residual = np.diff(paths, axis=1) / steps[:, None] - velocity[:, None]
        jitter = np.hypot(residual[..., 0], residual[..., 1]).mean(axis=1)
        position = paths[:, len(times) // 2] / self.size
        points = np.column_stack([position, velocity, jitter, np.full(len(paths), span)])
        return times[len(times) // 2], points[
            np.hypot(*velocity.T) > SETTINGS.min_point_speed
        ].astype(np.float16)

    def _seed_points(self, is_changed: Mask) -> None:
        """Keep the oldest point in each patch near a change, and start one in each empty patch."""
        grid = np.array(is_changed.shape[::-1])
        column, row = np.minimum(self.paths[:, -1] / self.size * grid, grid - 1).astype(int).T
        oldest = np.sort(np.unique(row * grid[0] + column, return_index=True)[1])
        near_change = self.cv2.dilate(is_changed.astype(np.uint8), None)
        retained = oldest[near_change[row[oldest], column[oldest]] > 0]
        is_changed[row, column] = False
        new_points = ((np.argwhere(is_changed)[:, ::-1] + 0.5) / grid * self.size).astype(
            np.float32
        )
        capacity = max(SETTINGS.max_points - len(retained), 0)
        new_points = new_points[
            np.linspace(0, len(new_points) - 1, min(capacity, len(new_points))).astype(int)
        ]
        new_paths = np.repeat(new_points[:, None], self.paths.shape[1], axis=1)
        self.paths = np.concatenate([self.paths[retained], new_paths])
        self.ages = np.concatenate([self.ages[retained], np.zeros(len(new_points), int)])

    def _track_points(self, before: Pixels, after: Pixels, points: Floats) -> tuple[Floats, Mask]:
        criteria = (
            self.cv2.TERM_CRITERIA_COUNT | self.cv2.TERM_CRITERIA_EPS,
            SETTINGS.point_iterations,
            SETTINGS.point_tolerance,
        )
        ends, status, error = self.cv2.calcOpticalFlowPyrLK(
            before,
            after,
            points.copy(),
            None,
            winSize=SETTINGS.point_window,
            maxLevel=SETTINGS.point_pyramid_levels,
            criteria=criteria,
        )
        return ends, (status[:, 0] > 0) & (error[:, 0] < SETTINGS.max_patch_error)


def iter_clip_motions(frames: Iterable[VideoFrame]) -> Iterator[ClipMotion]:
    """Yield the motion of each clip that has frames, half a second after the clip ends."""
    object_tracker, stabilised = create_object_tracker(stabilise_frames(iter_grey_frames(frames)))
    if object_tracker is None:
        return
    point_tracker, observations = None, np.zeros(0, OBSERVATION_DTYPE)
    open_clips: dict[int, tuple[list[Floats], Floats]] = {}

    def close_clip(number: int) -> ClipMotion:
        parts, background = open_clips.pop(number)
        current = observations[observations["seconds"] < (number + 1 - 1e-3) * CLIP_SECONDS]
        return ClipMotion(
            number,
            np.concatenate(parts),
            background,
            select_from_clip(current, number - SETTINGS.context_clips),
        )

    def track_points(
        current: StabilisedFrame,
    ) -> tuple[StabilisedFrame, list[tuple[float, Floats]]]:
        nonlocal point_tracker
        if point_tracker is None:
            point_tracker = PointTracker(current.grey, current.frame.seconds)
            return current, []
        point_tracker.process_frame(current.grey, current.frame.seconds)
        return current, list(
            map(point_tracker.measure_moving_points, range(len(SETTINGS.span_steps)))
        )

    for (frame, grey, planes), measurements in map_with_prefetch(
        track_points, stabilised, n_workers=1
    ):
        if (number := get_clip_index(frame.seconds)) not in open_clips:
            open_clips[number] = [np.zeros((0, 6), np.float16)], make_thumbnail(grey)
            observations = select_from_clip(observations, min(open_clips) - SETTINGS.context_clips)
        observations = np.concatenate(
            [observations, object_tracker.process_frame(planes, frame.seconds)]
        )
        for middle_seconds, points in measurements:
            open_clips[get_clip_index(middle_seconds)][0].append(points)
        earliest = min(
            (get_clip_index(middle_seconds) for middle_seconds, _ in measurements), default=number
        )
        yield from map(close_clip, [n for n in open_clips if n < earliest])
    observations = np.concatenate([observations, object_tracker.flush_observations()])
    yield from map(close_clip, list(open_clips))


def select_from_clip(observations: ObjectObservations, clip_index: int) -> ObjectObservations:
    """Return the `observations` from the start of clip `clip_index` onwards."""
    return observations[observations["seconds"] >= (clip_index - 1e-3) * CLIP_SECONDS]


def get_clip_index(seconds: float) -> int:
    return int(seconds / CLIP_SECONDS + 1e-3)


def make_thumbnail(grey: Pixels) -> Floats:
    cv2 = import_optional("cv2", "video")
    resized: Floats = cv2.resize(grey, (32, 24), interpolation=cv2.INTER_AREA).astype(np.float32)
    return resized
