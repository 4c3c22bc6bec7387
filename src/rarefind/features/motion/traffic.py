"""Statistics of the tracked objects in one camera's view, and anomaly scores against them."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter

from rarefind.features.motion.flow import STEP_SECONDS
from rarefind.features.motion.object_tracking import STATIONARY_ID, ObjectObservations
from rarefind.features.motion.settings import SETTINGS
from rarefind.utils.arrays import Floats, Ints

ANOMALY_NAMES = (
    "off its path",
    "odd heading",
    "wrong way",
    "turning",
    "slow",
    "fast",
    "standing",
    "conflict",
)
"""Each score is 0 for a normal object at any position, so labels generalise across positions."""

_GRID_SHAPE, _N_HEADINGS = (24, 32), 8
_ROUTE_GRID_SHAPE = (4, 4)
_N_ROUTES = _ROUTE_GRID_SHAPE[0] * _ROUTE_GRID_SHAPE[1] * _N_HEADINGS
_SPEED_SUM, _TURN_COUNT, _STATIONARY_COUNT = range(_N_HEADINGS, _N_HEADINGS + 3)
_CELL_TABLE_SIZE = _GRID_SHAPE[0] * _GRID_SHAPE[1] * (_STATIONARY_COUNT + 1)
HISTORY_SIZE = _CELL_TABLE_SIZE + _N_ROUTES**2 + 1


class TrafficModel:
    """Counts of object motion. `history` is a flat array, so that it can be summed and saved.

    For each cell, it holds the observation counts by heading, the sum of speeds, and the turning
    and stationary counts. Then come the co-occurrence counts of routes, each of which is a coarse
    cell and a heading, and the number of seconds.
    """

    def __init__(self, history: Floats | None = None) -> None:
        self.history = np.zeros(HISTORY_SIZE) if history is None else history

    def add_observations(self, observations: ObjectObservations, decay: float = 1.0) -> None:
        """Multiply the counts by `decay`, then add one second of `observations`."""
        self.history *= decay
        cell_table = self._split_history()[0]
        moving, stationary = (
            observations[observations["id"] != STATIONARY_ID],
            observations[observations["id"] == STATIONARY_ID],
        )
        # Weight by speed, because one slow object is observed many times in the same cell.
        cells, weights = (
            _get_cell_indices(moving, _GRID_SHAPE),
            np.minimum(2 ** moving["speed"] / SETTINGS.full_weight_speed, 1),
        )
        np.add.at(cell_table, (*cells, _quantise_headings(moving)), weights)
        np.add.at(cell_table[..., _SPEED_SUM], cells, weights * moving["speed"])
        np.add.at(
            cell_table[..., _TURN_COUNT],
            cells,
            weights * (moving["turn"] > SETTINGS.turn_threshold),
        )
        np.add.at(cell_table[..., _STATIONARY_COUNT], _get_cell_indices(stationary, _GRID_SHAPE), 1)
        self.add_routes(observations)

    def add_routes(self, observations: ObjectObservations) -> None:
        """Update only the route co-occurrence counts, from one second of `observations`."""
        routes = np.unique(_get_route_indices(observations[observations["id"] != STATIONARY_ID]))
        self._split_history()[1][np.ix_(routes, routes)] += 1
        self.history[-1] += 1
        self.__dict__.pop("_statistics", None)

    def score_observations(self, observations: ObjectObservations) -> Floats:
        """Score a few seconds of `observations`, shape (n_observations, len(ANOMALY_NAMES))."""
        position_score, heading_score, wrong_way_score, mean_speed, turn_score, stop_score, _ = (
            self._statistics
        )
        cells, headings, is_stationary = (
            _get_cell_indices(observations, _GRID_SHAPE),
            _quantise_headings(observations),
            observations["id"] == STATIONARY_ID,
        )
        relative_speed = observations["speed"] - mean_speed[cells]
        motion_scores = [
            position_score[cells],
            heading_score[*cells, headings],
            wrong_way_score[*cells, headings]
            * (relative_speed > SETTINGS.min_wrong_way_speed),  # Exempts pedestrians beside a lane.
            np.clip(observations["turn"] - SETTINGS.turn_threshold, 0, SETTINGS.max_turn_excess)
            * SETTINGS.turn_weight
            * turn_score[cells],
            np.maximum(-relative_speed - SETTINGS.slow_margin, 0) * SETTINGS.speed_score_weight,
            np.maximum(relative_speed - SETTINGS.fast_margin, 0) * SETTINGS.speed_score_weight,
        ]
        return np.column_stack(
            [
                *(score * ~is_stationary for score in motion_scores),
                stop_score[cells] * is_stationary,
                self._score_conflicts(observations) * ~is_stationary,
            ]
        )

    def _score_conflicts(self, observations: ObjectObservations) -> Floats:
        """Score near misses between objects whose routes rarely co-occur.

        Both objects must move straight, at similar speeds. The score decreases with the
        post-encroachment time, which is the interval between their arrivals at the crossing point.
        """
        sample = observations[observations["id"] != STATIONARY_ID]
        sample = sample[
            :: max(SETTINGS.min_conflict_stride, len(sample) // SETTINGS.conflict_sample_size)
        ]
        if not len(sample):
            return np.zeros(len(observations))
        subjects, others = observations[:, None], sample[None]
        (a, u), (b, v) = _compute_kinematics(subjects), _compute_kinematics(others)
        with np.errstate(divide="ignore", invalid="ignore"):
            cross = (u.conj() * v).imag
            subject_time, other_time = (
                ((b - a).conj() * velocity).imag / cross for velocity in (v, u)
            )
            encroachment_time = np.abs(
                subjects["seconds"] + subject_time - others["seconds"] - other_time
            )
            is_crossing = np.abs(cross) > SETTINGS.min_conflict_sine * np.abs(u * v)
            is_crossing &= subjects["id"] != others["id"]
            is_crossing &= (
                (np.abs(subject_time) < SETTINGS.subject_horizon_seconds)
                & (np.abs(other_time) < SETTINGS.other_horizon_seconds)
                & (encroachment_time < SETTINGS.max_encroachment_seconds)
            )
            is_crossing &= np.maximum(subjects["turn"], others["turn"]) < SETTINGS.max_conflict_turn
            is_crossing &= (
                np.abs(subjects["speed"] - others["speed"]) < SETTINGS.max_conflict_speed_octaves
            )
        route_scores = self._statistics[-1][
            np.ix_(_get_route_indices(observations), _get_route_indices(sample))
        ]
        proximity = np.minimum(SETTINGS.max_encroachment_seconds - encroachment_time, 1)
        pair_scores = route_scores * np.where(is_crossing, proximity, 0)
        top_scores = np.sort(pair_scores, axis=1)[:, -SETTINGS.conflict_top_count :]
        return np.asarray(np.maximum(top_scores.sum(axis=1) - SETTINGS.conflict_margin, 0))

    def _split_history(self) -> tuple[Floats, Floats]:
        cell_table, co_occurrences = np.split(self.history[:-1], [_CELL_TABLE_SIZE])
        return cell_table.reshape(*_GRID_SHAPE, -1), co_occurrences.reshape(_N_ROUTES, _N_ROUTES)

    @cached_property
    def _statistics(self) -> tuple[Floats, ...]:
        cell_table, co_occurrences = self._split_history()
        smoothed = gaussian_filter(cell_table, (SETTINGS.traffic_sigma, SETTINGS.traffic_sigma, 0))
        heading_counts = smoothed[..., :_N_HEADINGS]
        count, stationary_count = (
            heading_counts.sum(axis=2),
            gaussian_filter(cell_table[..., _STATIONARY_COUNT], SETTINGS.stationary_sigma),
        )
        heading_counts = heading_counts + SETTINGS.adjacent_heading_weight * (
            np.roll(heading_counts, 1, axis=2) + np.roll(heading_counts, -1, axis=2)
        )
        typical_count, speed_sum = (
            ((count**2).sum() + 1) / (count.sum() + 1),
            smoothed[..., _SPEED_SUM].sum(),
        )
        route_counts, n_seconds = co_occurrences.diagonal(), self.history[-1] + 1
        expected = np.outer(route_counts, route_counts) / n_seconds
        opposing_counts = np.roll(heading_counts, _N_HEADINGS // 2, axis=2)
        total_counts = count[..., None] + SETTINGS.heading_total_pseudo_count
        pseudo_count = SETTINGS.traffic_pseudo_count

        def score_ratio(numerator: Floats, counts: Floats, margin: float = 0) -> Floats:
            return np.asarray(np.maximum(np.log(numerator / (counts + pseudo_count)) - margin, 0))

        weighted_turns = SETTINGS.turn_frequency_weight * smoothed[..., _TURN_COUNT]
        turn_penalty = weighted_turns / (count + SETTINGS.turn_pseudo_count)
        nearby_count = gaussian_filter(count, SETTINGS.stationary_sigma)
        return (
            score_ratio(typical_count + pseudo_count, count, SETTINGS.position_margin),
            score_ratio(total_counts, heading_counts, SETTINGS.heading_margin),
            score_ratio(opposing_counts + pseudo_count, heading_counts, SETTINGS.wrong_way_margin),
            (smoothed[..., _SPEED_SUM] + speed_sum / (count.sum() + 1)) / (count + 1),
            np.clip(SETTINGS.turn_rarity_offset - turn_penalty, 0, 1),
            score_ratio(nearby_count + pseudo_count, stationary_count),
            np.clip(np.log((expected + 1) / (co_occurrences + 1)) - SETTINGS.route_margin, 0, 1),
        )


def aggregate_by_object(
    observations: ObjectObservations, scores: Floats, start_seconds: float
) -> tuple[Ints, Floats]:
    """Return the ids of objects observed from `start_seconds` on, and their mean `scores`.

    Earlier observations have a lower weight, and the mean of an object with few observations is
    shrunk towards 0.
    """
    ids, object_indices = np.unique(observations["id"], return_inverse=True)
    is_recent = observations["seconds"] >= start_seconds
    weights = np.where(
        is_recent, 1, SETTINGS.context_weight * (observations["id"] != STATIONARY_ID)
    )
    sums = np.zeros((len(ids), scores.shape[1]))
    np.add.at(sums, object_indices, weights[:, None] * scores)
    total_weights = np.bincount(object_indices, weights, len(ids))
    means = sums / np.maximum(total_weights, SETTINGS.min_observation_weight)[:, None]
    is_present = np.bincount(object_indices, is_recent, len(ids)) > 1
    return ids[is_present], np.maximum(means[is_present] - SETTINGS.noise_floors, 0)


def _compute_kinematics(observations: ObjectObservations) -> tuple[Any, Any]:
    """Return positions in pixels and velocities in pixels per second, as complex numbers."""
    velocity = (
        2 ** observations["speed"] * np.exp(2j * np.pi * observations["heading"]) / STEP_SECONDS
    )
    return observations["x"] * observations["across"] + 1j * observations["y"] * observations[
        "down"
    ], velocity


def _get_cell_indices(observations: ObjectObservations, grid: tuple[int, int]) -> tuple[Ints, Ints]:
    row, column = (
        (observations[axis] * n).astype(int).clip(0, n - 1)
        for axis, n in zip("yx", grid, strict=True)
    )
    return row, column


def _quantise_headings(observations: ObjectObservations) -> Ints:
    return np.asarray(np.rint(observations["heading"] * _N_HEADINGS) % _N_HEADINGS, int)


def _get_route_indices(observations: ObjectObservations) -> Ints:
    row, column = _get_cell_indices(observations, _ROUTE_GRID_SHAPE)
    routes: Ints = (row * _ROUTE_GRID_SHAPE[1] + column) * _N_HEADINGS + _quantise_headings(
        observations
    )
    return routes
