"""Drift correction for numeric columns, which keeps earlier labels valid after a baseline shift.

A correction applies only once an item at the new baseline has been labelled as normal, so a long
run of alarms cannot become the baseline without a label.
"""

from bisect import bisect_right
from collections.abc import Mapping
from math import isfinite
from typing import Any, NamedTuple

import numpy as np

from rarefind.stream.settings import StreamSettings
from rarefind.utils.arrays import Floats, Ints, Mask

HISTORY_SIZE = 1024
REFERENCE_SIZE = 256
"""The minimum number of items from which the reference quantiles are estimated."""
MAX_CORRECTIONS = 500
_QUANTILE_LEVELS = np.array([0.15, 0.3, 0.5, 0.7, 0.85])
_MEDIAN_INDEX = 2


class DriftCorrection(NamedTuple):
    """An affine map to the reference baseline, for the items from `start_time` onwards.

    The corrected values are `rows[..., columns] * factors + offsets`.
    """

    start_time: int
    columns: list[int]
    factors: list[float]
    offsets: list[float]

    def correct_rows(self, rows: Floats) -> Floats:
        rows = rows.copy()
        with np.errstate(over="ignore"):
            rows[..., self.columns] = (
                rows[..., self.columns] * np.array(self.factors) + self.offsets
            )
        return rows

    def compose_with(self, previous: DriftCorrection) -> DriftCorrection:
        """Return one correction that applies `previous` and then `self`."""
        columns = sorted({*self.columns, *previous.columns})
        probe_rows = np.repeat([[0.0], [1.0]], columns[-1] + 1, axis=1)
        mapped_zero, mapped_one = self.correct_rows(previous.correct_rows(probe_rows))[:, columns]
        return DriftCorrection(
            self.start_time, columns, (mapped_one - mapped_zero).tolist(), mapped_zero.tolist()
        )


class DriftTracker:
    """Detects shifts in the baseline of numeric columns, and maps rows back to the reference.

    `clock` counts items, and is the unit of all times. `reference_quantiles`, shape (5, n_columns),
    holds each column's quantiles at the initial baseline.
    """

    def __init__(self, settings: StreamSettings) -> None:
        self._min_shift_by_window = dict(settings.min_shifts)
        self.clock, self.corrections = 0, list[DriftCorrection]()
        self.reference_quantiles: Floats = np.zeros((len(_QUANTILE_LEVELS), 0), np.float32)
        self._history: Floats = np.zeros((HISTORY_SIZE, 0), np.float32)
        self._n_recorded = 0
        self._candidate_start: int | None = None

    def pad_columns(self, n_columns: int) -> None:
        self._history, self.reference_quantiles = (
            np.pad(array, ((0, 0), (0, max(n_columns - array.shape[1], 0))), constant_values=np.nan)
            for array in (self._history, self.reference_quantiles)
        )

    def fit_reference(self, rows: Floats) -> None:
        """Estimate reference quantiles from `rows` for every column that has none yet."""
        self.reference_quantiles = np.where(
            np.isnan(self.reference_quantiles), _compute_quantiles(rows), self.reference_quantiles
        )

    def correct_rows(self, rows: Floats, arrival_time: int | None = None) -> Floats:
        """Map `rows` to the reference baseline as of `arrival_time`, which defaults to `clock`."""
        if not self.corrections:
            return rows
        index = bisect_right(
            self.corrections,
            self.clock if arrival_time is None else arrival_time,
            key=lambda correction: correction.start_time,
        )
        return self.corrections[index - 1].correct_rows(rows) if index else rows

    def record_rows(self, rows: Floats) -> None:
        """Append corrected `rows` to the history, and advance `clock`."""
        if (start := self.clock % HISTORY_SIZE) + len(rows) <= HISTORY_SIZE:
            self._history[start : start + len(rows)] = rows
        else:
            self._history[(self.clock + np.arange(len(rows))[-HISTORY_SIZE:]) % HISTORY_SIZE] = (
                rows[-HISTORY_SIZE:]
            )
        self.clock, self._n_recorded = self.clock + len(rows), self._n_recorded + len(rows)

    def set_clock(self, clock: int) -> None:
        if clock != self.clock:
            self.clock, self._n_recorded, self._candidate_start = clock, 0, None

    def detect_drift(
        self, is_numeric: Mask, normal_rows: Floats, arrival_times: Ints
    ) -> DriftCorrection | None:
        """Record a correction if numeric columns have drifted and one of `normal_rows` has too.

        `normal_rows` are the rows labelled as normal, and `arrival_times` their times. The returned
        correction is incremental: it applies to rows that already have the earlier corrections.
        """
        if (
            self._n_recorded >= REFERENCE_SIZE
            and np.isnan(self.reference_quantiles[:, is_numeric]).any()
        ):
            self.fit_reference(self.get_recent_rows())
        previous_start = self.corrections[-1].start_time if self.corrections else 0
        windows = (
            n
            for n in self._min_shift_by_window
            if n <= self._n_recorded and self.clock >= previous_start
        )
        correction = next(
            filter(
                None,
                (
                    self._estimate_correction(n, self._min_shift_by_window[n], is_numeric)
                    for n in windows
                ),
            ),
            None,
        )
        if correction is None:
            self._candidate_start = None
            return None
        recent = self.get_recent_rows()
        start_time = (
            self.clock
            - len(recent)
            + int(np.cumsum(np.r_[0, self._classify_regime(correction, recent)]).argmin())
        )
        self._candidate_start = start_time = max(
            min(start_time, self._candidate_start or start_time), previous_start
        )
        if (n := self.clock - start_time) < min(
            self._min_shift_by_window
        ):  # The window spans the change point.
            return None
        if n < max(self._min_shift_by_window):
            correction = self._estimate_correction(
                n,
                min(self._min_shift_by_window.values()),
                is_numeric & np.isin(np.arange(len(is_numeric)), correction.columns),
            )
        if (
            correction is None
            or not (
                self._classify_regime(correction, normal_rows[arrival_times >= start_time]) > 0
            ).any()
        ):
            return None
        correction, self._candidate_start = correction._replace(start_time=start_time), None
        slots = np.arange(max(start_time, self.clock - len(recent)), self.clock) % HISTORY_SIZE
        self._history[slots] = correction.correct_rows(self._history[slots])
        self.corrections.append(
            correction.compose_with(self.corrections[-1]) if self.corrections else correction
        )
        if len(self.corrections) > MAX_CORRECTIONS:
            del self.corrections[1 : MAX_CORRECTIONS // 2 : 2]
        return correction

    def to_json(self) -> dict[str, Any]:
        """Return the corrections and the reference quantiles. The result contains no items."""
        reference = [
            [x if isfinite(x) else None for x in row] for row in self.reference_quantiles.tolist()
        ]
        return {"clock": self.clock, "moves": list(map(list, self.corrections)), "home": reference}

    def load_state(self, state: Mapping[str, Any], recent_rows: Floats | None = None) -> None:
        self.corrections, self.reference_quantiles = (
            list(map(DriftCorrection._make, state["moves"])),
            np.array(state["home"], "f4"),
        )
        self.pad_columns(self._history.shape[1])
        self.set_clock(state["clock"] - (0 if recent_rows is None else len(recent_rows)))
        if recent_rows is not None:
            self.record_rows(recent_rows)

    def get_recent_rows(self, n_rows: int = HISTORY_SIZE) -> Floats:
        return self._history[
            np.arange(self.clock - min(n_rows, self._n_recorded), self.clock) % HISTORY_SIZE
        ]

    def _estimate_correction(
        self, window_size: int, min_shift: float, is_numeric: Mask
    ) -> DriftCorrection | None:
        """Return a correction for the columns that drifted in the last `window_size` items.

        A column has drifted if all its quantiles shifted in one direction, by over `min_shift`
        standard deviations on average, and its distribution kept its shape up to scale.
        """
        columns = np.flatnonzero(
            is_numeric & (_estimate_std(self.reference_quantiles) > 0)[: len(is_numeric)]
        )
        reference, current = (
            self.reference_quantiles[:, columns],
            _compute_quantiles(self.get_recent_rows(window_size)[:, columns]),
        )
        with np.errstate(all="ignore"):
            reference_std, factors = (
                _estimate_std(reference),
                _estimate_std(reference) / _estimate_std(current),
            )
            shifts = (current - reference) / np.maximum(reference_std, _estimate_std(current))
            mean_shift = shifts.mean(axis=0)
            is_shifted = (abs(mean_shift) > min_shift) & (
                (shifts * np.sign(mean_shift)).min(axis=0) > 0.6 * min_shift
            )
            if not is_shifted.any():
                return None
            factors = np.where(abs(np.log2(factors)) > 1, factors, 1)
            centred_reference = reference - reference[_MEDIAN_INDEX]
            shape_error = abs(
                (current - current[_MEDIAN_INDEX]) * factors - centred_reference
            ) - 0.25 * abs(centred_reference)
            has_drifted = is_shifted & (shape_error < 0.5 * reference_std).all(axis=0)
            offsets = (reference - factors * current).mean(axis=0)
        parameters = (
            columns[has_drifted].tolist(),
            factors[has_drifted].tolist(),
            offsets[has_drifted].tolist(),
        )
        return DriftCorrection(0, *parameters) if has_drifted.any() else None

    def _classify_regime(self, correction: DriftCorrection, rows: Floats) -> Floats:
        """Return 1 for each row that is closer to the new baseline, and -1 for the others."""
        median, reference_std = (
            self.reference_quantiles[_MEDIAN_INDEX, correction.columns],
            _estimate_std(self.reference_quantiles)[correction.columns],
        )
        raw_deviations, corrected_deviations = (
            abs(values[:, correction.columns] - median) / reference_std
            for values in (rows, correction.correct_rows(rows))
        )
        return np.where(
            np.nansum(corrected_deviations, axis=1) < np.nansum(raw_deviations, axis=1), 1.0, -1.0
        )


def _compute_quantiles(rows: Floats) -> Floats:
    """Return column quantiles of the finite values, or NaN for a column with fewer than 48."""
    # np.nanquantile took 4.8 ms against 0.3 ms, for 256 rows of 40 columns.
    n_finite = (is_finite := np.isfinite(rows)).sum(axis=0)
    sorted_rows = np.sort(np.where(is_finite, rows, np.nan).T.copy()).T
    quantiles = np.take_along_axis(
        sorted_rows, (_QUANTILE_LEVELS[:, None] * n_finite).astype(int), 0
    )
    return np.where(n_finite >= 48, quantiles, np.float32(np.nan))


def _estimate_std(quantiles: Floats) -> Floats:
    """Return the standard deviation of a normal distribution with the same outer `quantiles`."""
    std: Floats = (quantiles[-1] - quantiles[0]) / 2.07
    return std
