"""An index of exact duplicate rows."""

import numpy as np

from rarefind.models.tiles import to_row_major
from rarefind.utils.arrays import Floats, Ints, jit_compile

CHUNK_ROWS = 65_536


class DuplicateIndex:
    """An index of rows by a 64-bit hash of their values."""

    def __init__(self, values: Floats) -> None:
        chunks = (values[start : start + CHUNK_ROWS] for start in range(0, len(values), CHUNK_ROWS))
        # Adding 0 turns -0.0 into 0.0.
        self.hashes = np.concatenate(
            [_hash_rows(to_row_major(chunk + 0).view(np.uint32)) for chunk in chunks]
        )
        self._order = np.argsort(self.hashes)

    def find_duplicates(self, row: int) -> Ints:
        """Return the rows equal to `row`, itself included."""
        start, stop = (
            np.searchsorted(self.hashes, self.hashes[row], side, self._order)
            for side in ("left", "right")
        )
        return self._order[start:stop]

    def find_duplicates_of_any(self, rows: Ints) -> Ints:
        """Return the rows equal to any of `rows`."""
        if len(rows) < 1_000:
            return np.concatenate([rows, *map(self.find_duplicates, rows)])
        return np.flatnonzero(np.isin(self.hashes, self.hashes[rows]))


@jit_compile
def _hash_rows(words: Ints) -> Ints:
    hashes = np.zeros(len(words), np.uint64)
    for row in range(len(words)):
        state = np.uint64(1)
        for word in words[row]:
            state = (state ^ np.uint64(word)) * np.uint64(0x9E3779B97F4A7C15)
            state ^= state >> np.uint64(29)
        hashes[row] = state
    return hashes
