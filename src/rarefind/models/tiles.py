"""Column-major tiles of items, the memory layout of the compiled scoring loops.

The compiler can vectorise loops over the items of a tile.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rarefind.utils.arrays import Floats, jit_compile


def allocate_aligned(n_rows: int, n_columns: int, dtype: type[np.generic]) -> NDArray[Any]:
    """Return zeros aligned to a 64-byte cache line, which makes loops up to twice as fast."""
    n_bytes = n_rows * n_columns * np.dtype(dtype).itemsize
    buffer = np.zeros(n_bytes + 64, np.uint8)
    start = -buffer.ctypes.data % 64
    return buffer[start : start + n_bytes].view(dtype).reshape(n_rows, n_columns)


def allocate_tile(values: Floats, tile_size: int) -> Floats:
    """Return a buffer for `tile_size` items. Padding prevents cache conflicts between columns."""
    return allocate_aligned(values.shape[1], tile_size + 16, np.float32)


@jit_compile
def load_tile(values: Floats, start: int, tile: Floats) -> int:
    """Copy rows of `values` from index `start` until `tile` is full, and return the row count."""
    n_rows = min(tile.shape[1] - 16, len(values) - start)
    for block_start in range(0, n_rows, 16):
        for column in range(values.shape[1]):
            for i in range(block_start, min(block_start + 16, n_rows)):
                tile[column, np.uint64(i)] = values[np.uint64(start + i), column]
    return n_rows


def to_row_major(values: Floats) -> Floats:
    """Return `values` as writeable C-contiguous float32, the type that the compiled loops take."""
    rows: Floats = np.require(values, np.float32, ["C", "W", "E"])
    return rows
