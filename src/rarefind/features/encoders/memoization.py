"""Memoization of per-string results across batches."""

from collections.abc import Callable

import numpy as np
import polars as pl

from rarefind.utils.arrays import Floats

MAX_ENTRIES = 100_000


class BatchMemoizer:
    """A thread-safe cache of `compute_rows` for up to `MAX_ENTRIES` distinct strings."""

    def __init__(self, compute_rows: Callable[[pl.Series], Floats]) -> None:
        self._compute_rows = compute_rows
        self._cache: tuple[pl.Series, Floats] | None = None

    def __call__(self, cells: pl.Series) -> Floats:
        distinct = cells.unique()
        if cache := self._cache:
            keys, rows = cache
            if len(new_keys := distinct.filter(~distinct.is_in(keys.implode()))):
                keys, rows = (
                    pl.concat([keys, new_keys]),
                    np.concatenate([rows, self._compute_rows(new_keys)]),
                )
        else:
            keys, rows = distinct, self._compute_rows(distinct)
        self._cache = keys[:MAX_ENTRIES], rows[:MAX_ENTRIES]
        return rows.take(cells.replace_strict(keys, np.arange(len(keys))).to_numpy(), axis=0)
