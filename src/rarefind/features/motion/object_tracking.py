"""Short-term tracking of whole objects, such as vehicles and pedestrians."""

from cmath import phase
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from math import log2, tau
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rarefind.features.motion.flow import STEP_SECONDS
from rarefind.features.motion.foreground import BackgroundSubtractor
from rarefind.features.motion.settings import SETTINGS
from rarefind.features.motion.stabilisation import StabilisedFrame
from rarefind.sources.media.video import Pixels
from rarefind.utils.arrays import Floats

OBSERVATION_DTYPE = np.dtype(
    [
        ("seconds", "f8"),
        ("id", "i4"),  # STATIONARY_ID for a stationary blob
        *((name, "f4") for name in ("x", "y", "width", "height")),  # fractions of the frame
        ("size", "f4"),  # log2 of its area in pixels
        ("speed", "f4"),  # log2 of pixels per step
        ("heading", "f4"),  # turns, clockwise from right
        ("turn", "f4"),  # change of heading around this time, in turns
        ("across", "u2"),  # frame width and height, in pixels
        ("down", "u2"),
    ]
)
ObjectObservations = NDArray[Any]
"""Records of `OBSERVATION_DTYPE`, one per object and frame."""

STATIONARY_ID = -1


@dataclass
class _ObjectTrack:
    """A step is (seconds, complex position, width, height, area). Its area is 0 if occluded."""

    id: int
    steps: deque[tuple[Any, ...]]
    area: float
    velocity: complex = 0j
    n_detections: int = 1
    n_missed: int = 0

    @property
    def is_tentative(self) -> bool:
        return self.n_detections < SETTINGS.confirmation_detections

    @property
    def gate_radius(self) -> float:
        """The distance from the predicted position within which a blob can match."""
        size_weight = SETTINGS.gate_size_weight
        size_weight += SETTINGS.tentative_gate_size_weight * self.is_tentative
        speed_term = SETTINGS.gate_speed_weight * abs(self.velocity)
        return float(SETTINGS.gate_radius + speed_term + size_weight * self.area**0.5)


class ObjectTracker:
    """Greedily matches blobs to the nearest tracks. Overlapping tracks are extrapolated."""

    def __init__(self, initial_frames: Sequence[Pixels], seconds: float) -> None:
        self.subtractor, self.seconds = BackgroundSubtractor(initial_frames), seconds
        self.tracks: list[_ObjectTrack] = []
        self.next_track_id = 0

    def process_frame(self, planes: Pixels, seconds: float) -> ObjectObservations:
        moving, stationary = self.subtractor.detect_blobs(planes)
        self._match_blobs(moving[np.argsort(-moving[:, 4])[: SETTINGS.max_blobs]], seconds)
        size = self.subtractor.size
        observations = [
            (seconds, STATIONARY_ID, *box / np.tile(size, 2), log2(area), 0, 0, 0, *size)
            for box, area in zip(
                stationary[: SETTINGS.max_blobs, :4],
                stationary[: SETTINGS.max_blobs, 4],
                strict=True,
            )
        ]
        observations += filter(
            None,
            (self._make_observation(track, -1 - SETTINGS.delay_steps) for track in self.tracks),
        )
        return np.array(observations, OBSERVATION_DTYPE)

    def flush_observations(self) -> ObjectObservations:
        """Return the observations of the last `delay_steps` steps, which were not yet emitted."""
        delayed = (
            self._make_observation(track, index)
            for index in range(-SETTINGS.delay_steps, 0)
            for track in self.tracks
        )
        return np.array(list(filter(None, delayed)), OBSERVATION_DTYPE)

    def _match_blobs(self, blobs: Floats, seconds: float) -> None:
        steps, self.seconds = (seconds - self.seconds) / STEP_SECONDS, seconds
        tracks = self.tracks = [
            track for track in self.tracks if track.n_missed <= SETTINGS.max_missed_steps
        ]
        positions = blobs[:, 0] + 1j * blobs[:, 1]
        predicted = np.array([t.steps[-1][1] + steps * t.velocity for t in tracks], complex)
        areas = np.array([track.area for track in tracks])
        gate_radii = [track.gate_radius for track in tracks]
        offsets = predicted[:, None] - positions
        is_inside = (abs(offsets.real) <= blobs[:, 2] / 2) & (abs(offsets.imag) <= blobs[:, 3] / 2)
        is_inside &= np.array(
            [track.n_detections > SETTINGS.confirmation_detections for track in tracks], bool
        )[:, None]
        log_area_ratio = np.log(blobs[:, 4] / areas[:, None])
        is_merged = (is_inside.sum(axis=0) > 1) & (
            (log_area_ratio > SETTINGS.merge_log_area_ratio) | ~is_inside
        ).all(axis=0)
        cost = abs(offsets) / np.array(gate_radii)[:, None]
        cost = np.where((cost < 1) & ~is_merged, cost + abs(log_area_ratio) / 2, np.inf)
        matched: dict[int, int] = {}
        for flat_index in np.argsort(cost, axis=None)[: np.isfinite(cost).sum()].tolist():
            index, blob = divmod(flat_index, len(blobs))
            if index not in matched and blob not in matched.values():
                matched[index] = blob
        for index, track in enumerate(tracks):
            if index not in matched:
                is_occluded = (is_inside[index] & is_merged).any()
                if not is_occluded or track.n_missed >= SETTINGS.max_missed_before_merge:
                    track.n_missed += 1
                track.n_missed += SETTINGS.max_missed_steps * track.is_tentative
                track.steps.append((seconds, predicted[index], *track.steps[-1][2:4], 0))
                continue
            position, (width, height, area) = positions[matched[index]], blobs[matched[index], 2:]
            track.velocity += (
                (position - predicted[index])
                / steps
                * max(SETTINGS.velocity_learning_rate, 1 / track.n_detections)
            )
            track.area += SETTINGS.area_learning_rate * (area - track.area)
            track.steps.append((seconds, position, width, height, area))
            track.n_detections, track.n_missed = track.n_detections + 1, 0
        for blob in set(np.flatnonzero(~is_merged).tolist()).difference(matched.values()):
            initial_steps = deque(
                [(seconds, positions[blob], *blobs[blob, 2:].tolist())], SETTINGS.track_length
            )
            tracks.append(_ObjectTrack(self.next_track_id, initial_steps, blobs[blob, 4]))
            self.next_track_id += 1

    def _make_observation(self, track: _ObjectTrack, index: int) -> tuple[float, ...] | None:
        """Return the record of `track.steps[index]`, or None unless it was detected and moving."""
        steps = list(track.steps)
        if (
            track.n_detections < SETTINGS.min_detections
            or len(steps) < -index
            or not steps[index][4]
        ):
            return None
        seconds, position, width, height, area = steps[index]
        detections = [step for step in steps if step[4]]
        current = detections.index(steps[index])
        before, after = (
            detections[max(current - 2, 0)],
            detections[min(current + 2, len(detections) - 1)],
        )
        if after is before:
            return None
        velocity = (after[1] - before[1]) * STEP_SECONDS / (after[0] - before[0])
        if (
            abs(velocity) < SETTINGS.min_object_speed
            or _compute_max_displacement(detections) < area**0.5
        ):
            return None
        frame_width, frame_height = self.subtractor.size
        box = (
            position.real / frame_width,
            position.imag / frame_height,
            width / frame_width,
            height / frame_height,
        )
        heading = phase(velocity) / tau % 1
        turn = (
            _compute_turn_angle(detections[2:]) if len(detections) > 4 else 0
        )  # It may start occluded.
        return (
            seconds,
            track.id,
            *box,
            log2(area),
            log2(abs(velocity)),
            heading,
            turn,
            frame_width,
            frame_height,
        )


def create_object_tracker(
    frames: Iterator[StabilisedFrame],
) -> tuple[ObjectTracker | None, Iterator[StabilisedFrame]]:
    """Return a tracker whose background is initialised from the first `frames`, and all frames."""
    if not (initial_frames := list(islice(frames, SETTINGS.warm_up_frames))):
        return None, frames
    tracker = ObjectTracker(
        [frame.planes for frame in initial_frames[::3]],
        initial_frames[0].frame.seconds - STEP_SECONDS,
    )
    return tracker, chain(iter(initial_frames), frames)


def _simplify_path(detections: list[Any], stride: float) -> list[complex]:
    """Return the positions that are at least `stride` apart, so that jitter is not a turn."""
    vertices = [detections[0][1]]
    for step in detections:
        if abs(step[1] - vertices[-1]) >= stride:
            vertices.append(step[1])
    return vertices


def _compute_max_displacement(detections: list[Any]) -> float:
    return float(max(abs(step[1] - detections[0][1]) for step in detections))


def _compute_turn_angle(detections: list[Any]) -> float:
    """Return a path's net turn, or 0 if a sharp angle or a drop in area implies an id switch."""
    areas = [step[4] for step in detections]
    if min(areas) < SETTINGS.min_area_fraction * (area := min(max(areas[:4]), max(areas[-4:]))):
        return 0
    stride = max(SETTINGS.path_stride_ratio * area**0.5, SETTINGS.min_path_stride)
    segments = [b - a for a, b in pairwise(_simplify_path(detections, stride))]
    angles = [phase(b / a) / tau for a, b in pairwise(segments)]
    return (
        0.0 if any(abs(angle) > SETTINGS.max_vertex_turn for angle in angles) else abs(sum(angles))
    )
