"""The columns that have few distinct values."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rarefind.features.vectors import Block, get_feature_names
from rarefind.utils.arrays import Floats, Ints

MAX_RARE_SHARE = 0.01
"""A column's rare values are anomalies if their total share is at most this."""
MAX_NUMERIC_LEVELS = 8


class DiscreteFactor(NamedTuple):
    """A one-hot category, or a numeric column with few `values`. The last level is "other"."""

    name: str
    columns: slice
    descriptions: list[str]
    values: Floats | None = None

    def encode_levels(self, rows: Floats) -> Ints:
        block = rows[:, self.columns]
        if self.values is None:
            return np.asarray(np.where(block.any(axis=1), block.argmax(axis=1), block.shape[1]))
        indices = np.searchsorted(self.values, block[:, 0]).clip(max=len(self.values) - 1)
        return np.asarray(np.where(self.values[indices] == block[:, 0], indices, len(self.values)))


def find_factors(sample: Floats, blocks: Sequence[Block]) -> Iterator[DiscreteFactor]:
    names = get_feature_names(blocks)
    for block in blocks:
        if block.kind in ("category", "flag"):
            descriptions = [*names[block.start : block.stop], f"{block.name} is present"]
            yield DiscreteFactor(block.name, slice(block.start, block.stop), descriptions)
        for index in range(block.start, block.stop) if block.kind == "number" else ():
            values, counts = np.unique(sample[:, index], return_counts=True)
            is_common = counts > MAX_RARE_SHARE * len(sample)
            if is_common.sum() <= MAX_NUMERIC_LEVELS and counts[
                ~is_common
            ].sum() <= MAX_RARE_SHARE * len(sample):
                # The values may have been shifted, so they cannot be quoted.
                descriptions = [f"its value of {names[index]}"] * is_common.sum()
                descriptions.append(f"{names[index]} has an unusual value")
                yield DiscreteFactor(
                    names[index], slice(index, index + 1), descriptions, values[is_common]
                )
