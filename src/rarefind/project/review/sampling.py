"""Samples of the pool that are stratified by predicted class, so that rare classes are in them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from rarefind.pool.audit import allocate_sample
from rarefind.utils.arrays import Ints


def sample_stratified(
    strata: Sequence[Ints | list[int]], size: int, rng: Generator, sizes: Sequence[int] = ()
) -> list[Ints]:
    """Return shuffled random rows of each stratum, at most `size` in total."""
    allocation = allocate_sample(sizes or [len(rows) for rows in strata], size)
    return [rng.choice(rows, n, replace=False) for rows, n in zip(strata, allocation, strict=True)]


def draw_audit(
    strata: Mapping[str, Ints | list[int]],
    size: int,
    rng: Generator,
    get_ids: Callable[[list[int]], list[str]],
    sizes: Sequence[int] = (),
) -> dict[str, Any]:
    """Return the log entry that starts an audit, stratified by predicted class.

    The strata are interleaved evenly, so that any prefix is a smaller audit of the same design, and
    the order does not reveal the class. If `sizes` gives their full sizes, `strata` need only hold
    `size` random rows each.
    """
    sizes = sizes or [len(rows) for rows in strata.values()]
    samples = sample_stratified(list(strata.values()), size, rng, sizes)
    sort_keys = [(np.arange(len(rows)) + rng.random(len(rows))) / len(rows) for rows in samples]
    order = np.argsort(np.concatenate(sort_keys))
    stratum_indices = np.repeat(np.arange(len(samples)), [len(rows) for rows in samples])[order]
    items = get_ids(np.concatenate(samples)[order].tolist())
    return {
        "strata": list(zip(strata, sizes, strict=True)),
        "items": dict(zip(items, stratum_indices.tolist(), strict=True)),
    }
