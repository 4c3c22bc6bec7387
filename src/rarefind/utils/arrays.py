"""Array type aliases, the JIT decorator and array utilities."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Hashes = NDArray[np.uint64]


def jit_compile[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a loop with Numba on first call. It is cached on disk and releases the GIL.

    Sums may be reordered so that they vectorise; infinities and NaN keep their meaning.
    """
    from numba import njit

    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    options["fastmath"] = {"reassoc", "contract", "nsz", "arcp"}
    try:
        return cast(Function, njit(cache=True, **options)(function))
    except RuntimeError:  # Neither the package directory nor the home directory is writable.
        return cast(Function, njit(**options)(function))


def sample_rows(n_rows: int, max_rows: int, rng: Generator | int = 0) -> Ints:
    """Return the sorted indices of at most `max_rows` rows, sampled without replacement."""
    if n_rows <= max_rows:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(rng).choice(n_rows, max_rows, replace=False))


def find_unique_rows(points: Floats) -> tuple[Ints, Ints]:
    """Return the sorted index of each unique row's first occurrence, and each row's count."""
    points = np.ascontiguousarray(points + 0.0)  # Adding turns -0.0 into 0.0.
    packed_rows = points.view(np.dtype((np.void, points[0].nbytes))).ravel()
    _, first_indices, counts = np.unique(packed_rows, return_index=True, return_counts=True)
    return np.sort(first_indices), counts[np.argsort(first_indices)]


def mix_bits(bits: Hashes) -> Hashes:
    """Apply the SplitMix64 finaliser: each input bit flips about half the output bits."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
