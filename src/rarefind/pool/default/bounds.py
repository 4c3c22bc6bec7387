"""Per-column bounds, outside which a row is out-of-distribution."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from rarefind.features.vectors import Block, get_column_indices
from rarefind.utils.arrays import Floats, Mask

MAX_UNSEEN_RATE = 0.01
"""Categorical columns are checked while their total rate of unseen values is at most this."""


class ColumnBounds(NamedTuple):
    """Limits for each column, and the one-hot slices in which an unseen category is a violation."""

    low: Floats
    high: Floats
    categories: list[slice]

    @classmethod
    def fit(cls, sample: Floats, blocks: Sequence[Block], low: Floats, high: Floats) -> Self:
        """Start from `low` and `high`. Bound a column with no spread by its range, a flag by 0."""
        numeric_columns = get_column_indices(blocks, "number")
        minimum, maximum = sample.min(axis=0), sample.max(axis=0)
        margin = maximum - minimum + 1e-5 * np.maximum(abs(minimum), abs(maximum))
        low, high = low.copy(), high.copy()
        constant_columns = numeric_columns[np.isinf(high[numeric_columns])]
        low[constant_columns], high[constant_columns] = (
            (minimum - margin)[constant_columns],
            (maximum + margin)[constant_columns],
        )
        high[get_column_indices(blocks, "flag")] = 0
        spans = [slice(block.start, block.stop) for block in blocks if block.kind == "category"]
        spans = [span for span in spans if sample[:, span].any(axis=1).all()]
        # Good-Turing: the probability of an unseen value is the share of singletons.
        singleton_counts = np.array(
            [np.sum(np.count_nonzero(sample[:, span], axis=0) == 1) for span in spans]
        )
        order = np.argsort(singleton_counts, kind="stable")
        order = order[singleton_counts[order].cumsum() <= MAX_UNSEEN_RATE * len(sample)]
        return cls(low, high, [spans[index] for index in order])

    def flag_violations(self, values: Floats) -> Mask:
        is_violation: Mask = np.asarray(((values < self.low) | (values > self.high)).any(axis=1))
        for span in self.categories:
            is_violation |= ~values[:, span].any(axis=1)
        return is_violation

    def flag_explained(self, values: Floats, labelled: Floats) -> Mask:
        """Mask the rows whose every out-of-bounds value is close to a value in `labelled`."""
        is_explained = np.full(len(values), len(labelled) > 0)
        if not is_explained.any():
            return is_explained
        for span in self.categories:
            is_explained &= values[:, span].any(axis=1)
        excess = np.maximum(values - self.high, self.low - values)
        for column in np.flatnonzero((excess > 0).any(axis=0)):
            labelled_values, column_values = np.sort(labelled[:, column]), values[:, column]
            insertion_indices = np.searchsorted(labelled_values, column_values).clip(
                max=len(labelled_values) - 1
            )
            distance = np.minimum(
                abs(labelled_values[insertion_indices] - column_values),
                abs(labelled_values[insertion_indices - 1] - column_values),
            )
            width = np.nan_to_num(self.high[column] - self.low[column], posinf=0)
            is_explained &= (excess[:, column] <= 0) | (
                distance <= 0.5 * excess[:, column] + 0.25 * width
            )
        return is_explained
