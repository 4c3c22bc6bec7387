"""Timeline data for items that are ordered in time."""

from typing import Any

import numpy as np
import polars as pl

from rarefind.kinds.kind import LabelledPool


def build_tracks(pool: LabelledPool, items: pl.DataFrame) -> list[dict[str, Any]]:
    """Return one track per recording, with a list per field. Junk has no class and a score of 0.

    `items` has a row per pool item, with columns `file`, `id`, `start`, `end`, `class` and `score`.
    """
    rows = np.arange(len(items))
    is_junk = pl.Series(np.isin(rows, pool.junk))
    columns = items.select(
        "file",
        ids="id",
        starts="start",
        ends="end",
        classes=pl.when(~is_junk).then("class"),
        scores=pl.when(is_junk).then(0).otherwise("score"),
        labelled=np.isin(rows, list(pool.labels)),
    )
    return columns.group_by("file", maintain_order=True).agg(pl.all()).to_dicts()
