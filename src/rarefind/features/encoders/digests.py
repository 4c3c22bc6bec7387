"""Digests of terms, so that an encoder can look a term up without storing its text."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from rarefind.utils.arrays import Hashes, Ints, jit_compile

_FNV_OFFSET, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)


def hash_terms(terms: pl.Series) -> Hashes:
    """Return the 64-bit FNV-1a hash of each term's UTF-8 bytes. `terms` has no nulls.

    Saved classifiers store these, and Polars' own hash may change between its releases.

    >>> hex(hash_terms(pl.Series(["foobar"]))[0])
    '0x85944171f73967e8'
    """
    data = np.frombuffer(terms.str.join().item().encode(), np.uint8)
    return _hash_slices(data, np.cumsum(terms.str.len_bytes().to_numpy(), dtype=np.int64))


class DigestIndex:
    """Maps a digest to its index in `digests`.

    >>> index = DigestIndex(hash_terms(pl.Series(["disk", "error"])))
    >>> index.find_terms(pl.Series(["error", "fan", "disk"])).tolist()
    [1, -1, 0]
    """

    def __init__(self, digests: Hashes) -> None:
        self._order = np.argsort(digests)
        self._sorted_digests = digests[self._order]

    def find_terms(self, terms: pl.Series) -> Ints:
        """Return each term's index, or -1 if its digest is absent."""
        if not self._order.size:
            return np.full(len(terms), -1)
        digests = hash_terms(terms)
        ranks = self._sorted_digests[:-1].searchsorted(digests)
        return np.where(self._sorted_digests[ranks] == digests, self._order[ranks], -1)


@jit_compile
def _hash_slices(data: NDArray[np.uint8], stops: Ints) -> Hashes:
    digests, start = np.empty(len(stops), np.uint64), 0
    for index, stop in enumerate(stops):
        digest = _FNV_OFFSET
        for byte in data[start:stop]:
            digest = (digest ^ np.uint64(byte)) * _FNV_PRIME
        digests[index], start = digest, stop
    return digests
