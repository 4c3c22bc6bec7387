"""A mergeable histogram of flagged rows, in bounded memory."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from rarefind.utils.arrays import Ints

MAX_ROWS_PER_BIN = 512
_HASH_MULTIPLIER = 2_654_435_761  # Knuth's multiplicative hash.


class OutlierHistogram(NamedTuple):
    """Flagged rows, sorted by the bin that their detector assigned.

    A bin keeps up to `MAX_ROWS_PER_BIN` rows, sampled by hash from the whole pool. The count of its
    last row includes the dropped rows.
    """

    bin_ids: Ints
    rows: Ints
    counts: Ints

    @classmethod
    def from_rows(cls, bin_ids: Ints, rows: Ints) -> Self:
        return cls.merge_parts([cls(bin_ids.astype(np.int64), rows, np.ones(len(rows), np.int64))])

    @classmethod
    def merge_parts(cls, parts: Iterable[Self]) -> Self:
        bin_ids, rows, counts = map(np.concatenate, zip(*parts, strict=True))
        order = np.lexsort((rows * _HASH_MULTIPLIER % 2**32, bin_ids))
        bin_ids, rows, counts = bin_ids[order], rows[order], counts[order]
        retained_indices = np.flatnonzero(
            np.arange(len(bin_ids)) - np.searchsorted(bin_ids, bin_ids) < MAX_ROWS_PER_BIN
        )
        return cls(
            bin_ids[retained_indices],
            rows[retained_indices],
            np.add.reduceat(counts, retained_indices) if len(retained_indices) else counts,
        )

    def count_rows(self) -> tuple[Ints, Ints]:
        """Return the ids of the non-empty bins, and the row count of each."""
        bin_ids, inverse = np.unique(self.bin_ids, return_inverse=True)
        return bin_ids, np.bincount(inverse, self.counts).astype(np.int64)

    def get_rows(self, bin_ids: Iterable[int]) -> Ints:
        """Return the retained rows of `bin_ids`, in that order."""
        spans = (np.searchsorted(self.bin_ids, [bin_id, bin_id + 1]) for bin_id in bin_ids)
        return np.concatenate([self.rows[start:stop] for start, stop in spans])
