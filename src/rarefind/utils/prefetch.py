"""Prefetching on a thread pool. Unlike `parallel`, this module does not import Numba."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

PREFETCH_WORKERS = 2
"""The count is small because each job holds a batch in memory and Polars is multithreaded."""


def map_with_prefetch[Job, Result](
    function: Callable[[Job], Result], jobs: Iterable[Job], n_workers: int = PREFETCH_WORKERS
) -> Iterator[Result]:
    """Yield `map(function, jobs)` in order, computing up to `n_workers` results in advance.

    With `n_workers=1` the jobs run sequentially, so `function` may be stateful.
    """
    with ThreadPoolExecutor(n_workers) as executor:
        yield from executor.map(function, jobs, buffersize=n_workers)
