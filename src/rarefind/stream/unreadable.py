"""Alarms and labels for the items of a stream that have unreadable cells."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence

import numpy as np

from rarefind.features.vectors import MAX_MAGNITUDE, Block
from rarefind.sources.columns.unreadable import UnreadableCells, UnreadableCounts
from rarefind.stream.settings import DEFAULT_STREAM_SETTINGS
from rarefind.utils.arrays import Floats

MAX_BURSTS = 5
"""A signature raises no alarm after this many bursts in `WINDOW` items."""
WINDOW = round(MAX_BURSTS / DEFAULT_STREAM_SETTINGS.false_alarm_rate)
MAX_SIGNATURES = 20
"""Further signatures in one column share a rate limiter."""


class BurstLimiter:
    """Limits the alarms of one signature. Items at most `BURST` apart belong to one burst."""

    def __init__(self) -> None:
        self._starts: deque[int] = deque(maxlen=MAX_BURSTS)
        self._previous, self._deadline = -DEFAULT_STREAM_SETTINGS.max_burst_interval - 1, -1

    def record_item(self, clock: int) -> tuple[bool, bool]:
        """Return whether the item at `clock` raises an alarm, and whether it begins a burst."""
        begins_burst, self._previous = (
            not 0 <= clock - self._previous <= DEFAULT_STREAM_SETTINGS.max_burst_interval,
            clock,
        )
        if begins_burst:
            is_common = sum(0 <= clock - start < WINDOW for start in self._starts) == MAX_BURSTS
            self._deadline = -1 if is_common else clock + DEFAULT_STREAM_SETTINGS.novelty_duration
            self._starts.append(clock)
        return clock < self._deadline, begins_burst


class UnreadableMonitor:
    """Counts unreadable cells, and treats each signature as novel until it has a label.

    The learner receives such a cell as a missing value. `initial_signatures` holds the signatures
    that were labelled in the training pool of the warm-start classifier.
    """

    def __init__(self, initial_signatures: Iterable[int] = ()) -> None:
        self.counts, self._initial_signatures = UnreadableCounts(), tuple(initial_signatures)
        self._limiters: dict[str, dict[int, BurstLimiter]] = defaultdict(dict)
        self.clear_labels()

    def clear_labels(self) -> None:
        self._is_isolated = dict.fromkeys(self._initial_signatures, False)

    def add_label(self, cells: UnreadableCells, isolate: bool) -> None:
        """Record that `cells` are in a labelled item. A signature's first label sets `isolate`."""
        for signature in cells.signatures.tolist() if cells else ():
            self._is_isolated.setdefault(signature, isolate)

    def find_unlabelled(self, cells: UnreadableCells) -> UnreadableCells:
        return (
            cells.filter_cells(~np.isin(cells.signatures, [*self._is_isolated])) if cells else cells
        )

    def isolate_cells(
        self, rows: Floats, cells: UnreadableCells, blocks: Sequence[Block]
    ) -> Floats:
        """Return `rows` with the cells of isolated signatures out of range.

        An imputed item resembles normal items, so its label would otherwise generalise to them.
        """
        if not cells:
            return rows
        isolated = [signature for signature, isolate in self._is_isolated.items() if isolate]
        columns = {block.name: block.start for block in blocks if block.kind == "number"}
        rows = rows.copy()
        for row, name, _ in cells.filter_cells(
            np.isin(cells.signatures, isolated)
        ).table.iter_rows():
            if name in columns:
                rows[row, columns[name]] = MAX_MAGNITUDE
        return rows

    def detect_alarms(
        self, cells: UnreadableCells, clock: int
    ) -> dict[int, tuple[bool, list[str]]]:
        """Count `cells`, whose row 0 is item `clock`, and return their alarms.

        The result has the format of `StreamNoveltyDetector.detect_novelties`.
        """
        self.counts.add_counts(cells.count_by_column())
        alarms: dict[int, tuple[bool, list[str]]] = {}
        if not (cells := self.find_unlabelled(cells)):
            return alarms
        keys = cells.rows.tolist(), cells.table["column"], cells.signatures.tolist()
        for row, name, signature in sorted(zip(*keys, strict=True)):
            limiters = self._limiters[name]
            key = signature if signature in limiters or len(limiters) < MAX_SIGNATURES else 0
            is_alarm, begins_burst = limiters.setdefault(key, BurstLimiter()).record_item(
                clock + row
            )
            if is_alarm:
                already_begins, names = alarms.get(row, (False, []))
                alarms[row] = already_begins or begins_burst, [*names, name]
        return alarms
