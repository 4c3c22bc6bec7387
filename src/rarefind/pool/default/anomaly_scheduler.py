"""The schedule for querying anomaly groups."""

from collections.abc import Iterator, Sequence
from math import log

import numpy as np

from rarefind.anomaly.groups import MAX_ATTEMPTS, STRONG_EVIDENCE, AnomalyGroup
from rarefind.pool.learner import History
from rarefind.utils.arrays import Floats, Ints, Mask

DECISIVE_EVIDENCE, SATURATING_EVIDENCE = 25.0, 40.0
"""A group with decisive evidence stays strong after any number of misses."""
MAX_DELAY, DISCOVERY_WINDOW = 7, 12


class AnomalyScheduler:
    """Schedules queries about the anomaly groups that the answers have not resolved.

    A query about a group is a miss if it discovers no class. A miss counts against groups with up
    to twice the priority of the missed one: it increases their delay, and lowers the priority of
    those from the same detector. A discovery halves the miss counts. A non-zero delay grows while
    other queries are discovering classes.
    """

    def __init__(self, groups: Sequence[AnomalyGroup]) -> None:
        self.groups = groups
        rows = np.concatenate([np.arange(0), *(group.rows for group in groups)])
        group_indices = np.repeat(np.arange(len(groups)), [len(group.rows) for group in groups])
        order = np.argsort(rows, kind="stable")
        self._rows, self._group_indices = rows[order], group_indices[order]
        self._base_priorities = np.array([_compute_priority(group.evidence) for group in groups])
        self._detector_ids = np.unique([group.detector for group in groups], return_inverse=True)[1]
        self._group_by_example = {
            row: index
            for index in np.argsort(self._base_priorities).tolist()
            for row in groups[index].rows[:MAX_ATTEMPTS].tolist()
        }

    def schedule_queries(
        self, history: History, askable: Mask, n: int
    ) -> Iterator[tuple[int, AnomalyGroup] | None]:
        """Yield, for each of the next `n` queries, a row and its group if one is due, else None."""
        miss_counts, elapsed = self._count_misses(history)
        pending = self._find_unresolved_groups(history, askable)
        n_other_discoveries = sum(
            row not in self._group_by_example
            for row in history.find_discovery_rows(window=DISCOVERY_WINDOW).tolist()
        )
        for _ in range(n):
            priorities, delays = self._compute_priorities_and_delays(miss_counts)
            best_index = max(pending, key=priorities.__getitem__, default=None)
            if best_index is not None and elapsed >= delays[
                best_index
            ] + 3 * n_other_discoveries * (delays[best_index] > 0):
                yield pending.pop(best_index), self.groups[best_index]
                miss_counts[best_index], elapsed = miss_counts[best_index] + 1, 0
            else:
                yield None
                elapsed += 1

    def select_next_query(
        self, history: History, askable: Mask, ignore_delay: bool
    ) -> tuple[int, AnomalyGroup] | None:
        """Return the query that is due or, with `ignore_delay`, that of the top strong group."""
        queries = (
            self.list_strong_groups(history, askable)
            if ignore_delay
            else self.schedule_queries(history, askable, 1)
        )
        return next(iter(queries), None)

    def find_group_members(self, rows: Ints) -> Ints:
        """Return the rows that share a group with any of `rows`."""
        return self._rows[np.isin(self._group_indices, np.flatnonzero(self._count_members(rows)))]

    def list_strong_groups(self, history: History, askable: Mask) -> list[tuple[int, AnomalyGroup]]:
        """Return a row of each unresolved strong group, in descending order of priority."""
        priorities = self._compute_priorities_and_delays(self._count_misses(history)[0])[0]
        rows = self._find_unresolved_groups(history, askable)
        ranked = sorted(rows, key=lambda index: -priorities[index])
        return [
            (rows[index], self.groups[index])
            for index in ranked
            if priorities[index] >= STRONG_EVIDENCE
        ]

    def _compute_priorities_and_delays(self, miss_counts: Floats) -> tuple[Floats, Floats]:
        """Return each group's priority, and the number of other queries that must precede it."""
        missed_indices = np.flatnonzero(miss_counts)
        applicable_misses = miss_counts[missed_indices] * (
            2 * self._base_priorities[missed_indices] >= self._base_priorities[:, None]
        )
        same_detector_misses = np.sum(
            applicable_misses,
            axis=1,
            where=self._detector_ids[missed_indices] == self._detector_ids[:, None],
        )
        priorities = np.maximum(
            self._base_priorities * 0.7**same_detector_misses,
            STRONG_EVIDENCE * (self._base_priorities >= DECISIVE_EVIDENCE),
        )
        delays = np.minimum(np.floor(0.7 * applicable_misses.sum(axis=1)), MAX_DELAY)
        return priorities, np.where(priorities >= STRONG_EVIDENCE, delays, 3 * delays + 6)

    def _count_misses(self, history: History) -> tuple[Floats, int]:
        """Return each group's miss count, and the number of labels since any group was queried."""
        miss_counts, last_step = np.zeros(len(self.groups)), -MAX_DELAY
        discovery_steps = set(np.unique(history.classes, return_index=True)[1].tolist())
        for step, row in enumerate([*history.rows.tolist(), *history.junk.tolist()]):
            if row in self._group_by_example:
                last_step = step if step < len(history) else last_step
                if step in discovery_steps:
                    miss_counts /= 2
                else:
                    miss_counts[self._group_by_example[row]] += 1
        return miss_counts, len(history) - 1 - last_step

    def _find_unresolved_groups(self, history: History, askable: Mask) -> dict[int, int]:
        """Map each group that is neither dismissed nor already discovered to a row to query."""
        answer_counts = self._count_members(np.concatenate([history.rows, history.junk]))
        discovery_rows = set(history.find_discovery_rows().tolist())
        row_by_group = dict[int, int]()
        for index, group in enumerate(self.groups):
            examples = group.rows[:MAX_ATTEMPTS].tolist()
            if answer_counts[index] < group.max_attempts and discovery_rows.isdisjoint(examples):
                row_by_group.update((index, row) for row in reversed(examples) if askable[row])
        return row_by_group

    def _count_members(self, rows: Ints) -> list[int]:
        """Count how many of `rows` each group contains."""
        spans = zip(
            *(np.searchsorted(self._rows, rows, side) for side in ("left", "right")), strict=True
        )
        group_indices = [self._group_indices[start:stop] for start, stop in spans if stop > start]
        counts = np.bincount(
            np.concatenate([self._group_indices[:0], *group_indices]), None, len(self.groups)
        )
        return list(counts.tolist())


def _compute_priority(evidence: float) -> float:
    """Return `evidence`, compressed logarithmically above `SATURATING_EVIDENCE`."""
    excess = max(evidence / SATURATING_EVIDENCE, 1)
    return evidence / excess * (1 + log(excess) / 10)
