"""Multithreaded execution whose results do not depend on the thread count."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from os import getpid
from typing import Any

from numba import config
from threadpoolctl import ThreadpoolController


def map_chunks[Result](
    function: Callable[[slice], Result], n_rows: int, chunk_size: int
) -> list[Result]:
    """Apply `function` to each slice of `chunk_size` rows, on `NUMBA_NUM_THREADS` threads."""
    chunks = [slice(start, start + chunk_size) for start in range(0, n_rows, chunk_size)]
    if n_rows == 1:  # Limiting BLAS threads would take longer than processing one row.
        return [function(chunks[0])]
    with limit_blas_threads():
        if len(chunks) < 2 or config.NUMBA_NUM_THREADS < 2:
            return [function(chunk) for chunk in chunks]
        return list(_get_executor(getpid()).map(function, chunks))


def map_in_threads[Result](function: Callable[[Any], Result], jobs: Iterable[Any]) -> list[Result]:
    """Map `function` over slow `jobs` on a new executor, so that they do not block queries."""
    with ThreadPoolExecutor(config.NUMBA_NUM_THREADS) as executor:
        return list(executor.map(function, jobs))


def limit_blas_threads() -> AbstractContextManager[Any]:
    """Limit BLAS to one thread. On small matrices more threads are slower and reorder sums."""
    limit: AbstractContextManager[Any] = _get_threadpool_controller().limit(
        limits=1, user_api="blas"
    )
    return limit


@cache
def _get_threadpool_controller() -> Any:
    return ThreadpoolController()


@cache
def _get_executor(process_id: int) -> ThreadPoolExecutor:
    """Return one executor per `process_id`, since threads do not survive a fork."""
    return ThreadPoolExecutor(config.NUMBA_NUM_THREADS, "rarefind")
