"""Unsupervised novelty detection on a stream, with attribution to fields."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rarefind.features.scaling import Scaler, compute_scaled_deviations
from rarefind.features.vectors import Block
from rarefind.models.neighbours import compute_distances, compute_nearest_distances
from rarefind.stream.memory import StreamMemory
from rarefind.utils.arrays import Floats, Ints, Mask, find_unique_rows

# The score of a new value in a field with few distinct values.
_UNSEEN_VALUE_SCORE = 3.0
_MAX_OUTLIERS, _PREFILTER_SIZE, _MAX_REPORTED_FIELDS = 2048, 64, 3


class SubspaceScorer(NamedTuple):
    """Scores points by their distance to the nearest of `reference_points`, within `columns`."""

    name: str
    columns: slice
    reference_points: Floats
    threshold: float

    def score_points(self, points: Floats) -> Floats:
        """Return distance / `threshold`. A prefilter spares most points the full search."""
        projected = np.ascontiguousarray(points[:, self.columns])
        min_distances: Floats = compute_nearest_distances(
            self.reference_points[:_PREFILTER_SIZE], projected
        )
        if (needs_full_search := min_distances > 0.7 * self.threshold).any() and len(
            self.reference_points
        ) > _PREFILTER_SIZE:
            min_distances[needs_full_search] = compute_nearest_distances(
                self.reference_points, projected[needs_full_search]
            )
        return (
            min_distances / self.threshold
            if self.threshold
            else _UNSEEN_VALUE_SCORE * (min_distances > 0)
        )


class NoveltyReference:
    """A novelty model of reference rows. A score above 1, in a field or a whole row, is novel."""

    def __init__(self, rows: Floats, fill_values: Floats, memory: StreamMemory) -> None:
        self.fill_values, self.blocks, self.embedding = fill_values, memory.blocks, memory.embedding
        scaler_blocks = [Block("", "embedding", 0, memory.n_columns)] * memory.embedding
        self.scaler = Scaler(scaler_blocks).fit(
            rows := np.where(np.isfinite(rows), rows, fill_values)
        )
        self.is_scored = memory.find_informative_columns() & ~memory.is_derived
        self.template_blocks = [block for block in memory.blocks if block.is_log_template]
        points, self.field_names = (
            self.transform_rows(rows),
            [block.name for block in memory.blocks],
        )
        row_scorer = _fit_subspace_scorer("", slice(None), points, 1.6)
        self.scorers = [
            row_scorer._replace(
                threshold=max(row_scorer.threshold, memory.settings.min_distance_threshold)
            )
        ]
        self.numeric_columns = np.flatnonzero(
            memory.is_numeric & self.is_scored & (not memory.embedding)
        )
        for name, kind, start, stop, *_ in () if memory.embedding else memory.blocks:
            if kind != "number" and self.is_scored[start]:
                self.scorers.append(_fit_subspace_scorer(name, slice(start, stop), points, 1.3))
        self.first_template_scorer = len(self.scorers)
        """Scorers from this index on detect new log templates, which bypass the rate limit."""
        for block in self.template_blocks:
            scorer = _fit_subspace_scorer(block.name, slice(block.start, block.stop), points, 1)
            self.scorers.append(scorer._replace(threshold=memory.settings.template_threshold))
        self.sorted_values = np.sort(self._compress_numeric(rows), axis=0).T
        q01, q10, q90, q99 = np.quantile(self.sorted_values, [0.01, 0.1, 0.9, 0.99], axis=1)
        self.inlier_bounds = q01, q99
        self.tail_thresholds = np.maximum(
            np.maximum(q99 - q90, q10 - q01), memory.settings.min_distance_threshold
        )

    def transform_rows(self, rows: Floats) -> Floats:
        """Impute and scale `rows`. A change in a constant column adds a distance of 1."""
        rows = np.where(np.isfinite(rows), rows, self.fill_values)
        is_changed = (self.scaler.inverse_std_ == 0) & (rows != self.scaler.median_)
        points = self.scaler.transform(rows)
        points += is_changed
        points *= self.is_scored
        for block in self.template_blocks:
            points[:, block.start : block.stop] = rows[:, block.start : block.stop]
        return points

    def score_rows(self, rows: Floats) -> tuple[Floats, list[str]]:
        """Return scores, shape (n_scorers + n_numeric_columns, n_items), and their field names."""
        points, compressed = self.transform_rows(rows), self._compress_numeric(rows)
        numeric_scores = np.zeros(compressed.shape[::-1], np.float32)
        is_in_tail = (compressed < self.inlier_bounds[0]) | (compressed > self.inlier_bounds[1])
        for column in np.flatnonzero(is_in_tail.any(axis=0)):
            reference, values = (
                self.sorted_values[column],
                compressed[is_in_tail[:, column], column],
            )
            indices = reference.searchsorted(values).clip(max=len(reference) - 1)
            min_distances = np.minimum(
                abs(reference[indices] - values), abs(reference[indices - 1] - values)
            )
            is_constant = reference[0] == reference[-1]
            numeric_scores[column, is_in_tail[:, column]] = (
                _UNSEEN_VALUE_SCORE if is_constant else min_distances / self.tail_thresholds[column]
            )
        starts = [block.start for block in self.blocks]
        names = [
            self.field_names[column]
            for column in np.searchsorted(starts, self.numeric_columns, "right") - 1
        ]
        scores = np.vstack(
            [*(scorer.score_points(points) for scorer in self.scorers), numeric_scores]
        )
        return scores, [*(scorer.name for scorer in self.scorers), *names]

    def find_deviating_fields(self, rows: Floats, normal_rows: Floats) -> list[list[str]]:
        """Return the fields in which each row differs most from the nearest of `normal_rows`."""
        if self.embedding or not len(normal_rows):
            return [[] for _ in rows]
        points, normal_points = self.transform_rows(rows), self.transform_rows(normal_rows)
        squares = (
            points - normal_points[compute_distances(normal_points, points).argmin(axis=0)]
        ) ** 2
        block_squares = np.add.reduceat(squares, [block.start for block in self.blocks], axis=1)
        order = np.argsort(-block_squares, axis=1, kind="stable")[:, :_MAX_REPORTED_FIELDS]
        top_squares = np.take_along_axis(block_squares, order, 1)
        is_significant = top_squares > 0.3 * top_squares[:, :1]
        return [
            [self.field_names[index] for index in block_indices[mask]]
            for block_indices, mask in zip(order, is_significant, strict=True)
        ]

    def _compress_numeric(self, rows: Floats) -> Floats:
        values, scaler = (
            np.asarray(rows, np.float32).take(self.numeric_columns, axis=1),
            self.scaler,
        )
        centre, unit = scaler.median_[self.numeric_columns], scaler.scale_[self.numeric_columns]
        return compute_scaled_deviations(
            values, centre, unit, np.ones(len(self.numeric_columns), bool)
        )


class StreamNoveltyDetector:
    """Scores each item against earlier items, with a threshold that limits the alarm rate."""

    def __init__(self, memory: StreamMemory) -> None:
        self.memory, self.settings = memory, memory.settings
        self.outliers: dict[bytes, int] = {}
        """Maps outlier rows, which the sample would miss, to when they join the reference set."""
        self._recent_alarms: deque[tuple[int, float]] = deque()
        self._recent_templates: deque[Floats] = deque(maxlen=self.settings.novelty_duration)
        self._current_burst = -self.settings.max_burst_interval, 0.0
        self._reference: NoveltyReference | None = None
        self._memory_version: tuple[int, ...] = ()
        self._next_refit = self._n_scored = self._burst_start = 0

    def get_reference(self, clock: int) -> NoveltyReference:
        """Return the reference model at time `clock`, refitting it if it is stale."""
        memory = self.memory
        version = memory.n_columns, memory.revision
        if self._reference is None or version != self._memory_version or clock >= self._next_refit:
            rows, fill_values = memory.get_imputed_rows()
            decoded = (
                (expiry, np.frombuffer(row, np.float32)) for row, expiry in self.outliers.items()
            )
            outliers = [(expiry, np.r_[row, fill_values[len(row) :]]) for expiry, row in decoded]
            outliers = [
                (expiry, np.where(np.isfinite(row), row, fill_values)) for expiry, row in outliers
            ]
            novel_keys = {row.tobytes() for expiry, row in outliers if expiry > clock}
            n_sampled = len(rows) - memory.n_labels
            is_reference = [
                index >= n_sampled or row.tobytes() not in novel_keys
                for index, row in enumerate(rows)
            ]
            rows = np.vstack(
                [rows[is_reference], *(row for expiry, row in outliers if expiry <= clock)]
            )
            self._reference, self._memory_version = (
                NoveltyReference(rows, fill_values, memory),
                version,
            )
            next_expiry = min(
                (expiry for expiry, _ in outliers if expiry > clock),
                default=clock + self.settings.rate_window,
            )
            self._next_refit = max(min(clock + self.get_batch_size(clock), next_expiry), clock + 64)
        return self._reference

    def get_batch_size(self, clock: int) -> int:
        """Return the number of items that may be scored before the reference model is refitted."""
        return int(np.clip(max(clock, self.memory.n_sampled) // 8, 32, self.settings.rate_window))

    def detect_novelties(
        self, rows: Floats, clock: int, mask_candidates: Callable[[Floats], Mask]
    ) -> dict[int, tuple[bool, list[str]]]:
        """Map the index of each novel row to whether it begins a burst, and its anomalous fields.

        `clock` is the time of `rows[0]`. `mask_candidates` returns which rows may be flagged.
        """
        if self.memory.n_sampled < self.settings.min_sample_size:
            return {}
        self._n_scored, novelties = self._n_scored + len(rows), {}
        field_scores, names = (reference := self.get_reference(clock)).score_rows(rows)
        scores, template_scores = (
            field_scores.max(axis=0),
            field_scores[reference.first_template_scorer : len(reference.scorers)],
        )
        has_new_template = template_scores.max(axis=0, initial=0) > 1
        outlier_rows: Ints = np.flatnonzero(scores > 0.7)
        candidate_mask = mask_candidates(rows[outlier_rows]).tolist() if len(outlier_rows) else []
        for index, score, is_candidate in zip(
            outlier_rows.tolist(), scores[outlier_rows].tolist(), candidate_mask, strict=True
        ):
            arrival_time, (previous_time, burst_score) = clock + index, self._current_burst
            continues_burst = (
                arrival_time - previous_time <= self.settings.max_burst_interval
                and score >= 0.8 * burst_score
            )
            key = rows[index].tobytes()
            is_first_template = (
                key not in self.outliers
                and has_new_template[index]
                and self._register_template(rows[index], reference)
            )
            is_novel = (
                score > 1
                and is_candidate
                and (continues_burst or is_first_template or self._admit_alarm(arrival_time, score))
            )
            if is_novel:
                # A new template during a long burst begins a separate burst.
                continues_burst = continues_burst and not (
                    is_first_template
                    and arrival_time - self._burst_start > self.settings.max_burst_interval
                )
                self._current_burst = arrival_time, burst_score if continues_burst else score
                self._burst_start = self._burst_start if continues_burst else arrival_time
                order = np.argsort(-field_scores[:, index], kind="stable")[
                    : _MAX_REPORTED_FIELDS + 1
                ]
                novelties[index] = (
                    not continues_burst,
                    [names[v] for v in order if field_scores[v, index] > 1 and names[v]],
                )
            self.outliers[key] = self.outliers.pop(
                key, arrival_time + self.settings.novelty_duration * is_novel
            )
            if len(self.outliers) > _MAX_OUTLIERS:
                del self.outliers[next(iter(self.outliers))]
        return novelties

    def _register_template(self, row: Floats, reference: NoveltyReference) -> bool:
        """Record the template of `row`, and return whether no recent novel template is similar."""
        columns = np.concatenate(
            [np.arange(block.start, block.stop) for block in reference.template_blocks]
        )
        self._recent_templates.append(template := row[columns])
        previous = np.array(
            [other for other in self._recent_templates if len(other) == len(template)]
        )[:-1]
        return not len(previous) or bool(
            compute_distances(previous, template[None]).min() > self.settings.template_threshold
        )

    def _admit_alarm(self, arrival_time: int, score: float) -> bool:
        """Record an alarm and return True, unless comparable recent alarms exhaust the budget.

        The budget is `initial_alarm_budget` plus half of `false_alarm_rate` per item. An earlier
        alarm is not counted if `score` is over 1.5 times its score.
        """
        while (
            self._recent_alarms
            and not arrival_time - self.settings.rate_window
            < self._recent_alarms[0][0]
            <= arrival_time
        ):
            self._recent_alarms.popleft()
        max_alarms = self.settings.initial_alarm_budget + int(
            self.settings.false_alarm_rate / 2 * min(self._n_scored, self.settings.rate_window)
        )
        if sum(1.5 * other_score >= score for _, other_score in self._recent_alarms) >= max_alarms:
            return False
        self._recent_alarms.append((arrival_time, score))
        return True


def _fit_subspace_scorer(
    name: str, columns: slice, points: Floats, margin: float
) -> SubspaceScorer:
    """Set the threshold to `margin` times the 99.5th percentile of nearest-neighbour distances."""
    first_rows, counts = find_unique_rows(projected := points[:, columns])
    reference = projected[first_rows[order := np.argsort(-counts, kind="stable")]]
    singletons = reference[counts[order] == 1]
    if len(singletons) <= (n_excluded := len(points) // 200) or len(reference) < 2:
        return SubspaceScorer(name, columns, reference, 0.0)
    pairwise = compute_distances(reference, singletons)
    min_distances = np.sort(pairwise.min(axis=0, where=pairwise > 0, initial=np.inf))
    return SubspaceScorer(name, columns, reference, margin * float(min_distances[-1 - n_excluded]))
