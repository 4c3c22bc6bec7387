"""The range of each numeric column, outside which a value is an outlier."""

from collections.abc import Sequence

import numpy as np

from rarefind.anomaly.pareto_tails import ParetoTails, compute_significance_cutoff
from rarefind.features.vectors import Block, get_column_indices
from rarefind.utils.arrays import Floats, Mask


class TailThresholds:
    """Outliers are outside [`low`, `high`], which is unbounded for a non-numeric column.

    `tails` are fitted to the numeric `columns`, followed by their negatives.
    """

    def __init__(self, sample: Floats, blocks: Sequence[Block], n_rows: int) -> None:
        self.columns = get_column_indices(blocks, "number")
        numeric_values = sample[:, self.columns]
        tails = ParetoTails.fit(np.hstack([numeric_values, -numeric_values]))
        # A tail with no spread, such as amounts at zero, uses the opposite tail's `unit`.
        unit = np.where(tails.unit > 0, tails.unit, np.roll(tails.unit, len(self.columns)))
        self.tails = tails._replace(unit=unit)
        thresholds = self.tails.compute_thresholds(compute_significance_cutoff(n_rows))
        extreme_thresholds = np.maximum(
            thresholds,
            tails.tail_start
            + 1.2 * (tails.tail_start + np.roll(tails.tail_start, len(self.columns))),
        )
        limits = np.full((4, sample.shape[1]), np.inf, np.float32)
        with np.errstate(over="ignore"):
            limits[:, self.columns] = np.reshape([thresholds, extreme_thresholds], (4, -1))
        limits[1::2] *= -1
        self.high, self.low, self.extreme_high, self.extreme_low = limits

    def flag_extreme_outliers(self, values: Floats) -> Mask:
        """Mask the rows with a value outside [`extreme_low`, `extreme_high`]."""
        return np.asarray(((values > self.extreme_high) | (values < self.extreme_low)).any(axis=1))
