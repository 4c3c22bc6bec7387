"""Matching rows by fingerprint after their table was sorted, edited or extended."""

import numpy as np

from rarefind.utils.arrays import Ints

UNMATCHED = -1


def match_rows(known: Ints, rows: Ints) -> Ints:
    """Return each row's index in `known`, or `UNMATCHED`. No index is returned twice.

    Both arrays have shape (n_rows, 2): a fingerprint of the columns that the model reads, and one
    of the others. Rows equal in both are paired in order. A row whose other columns were edited
    still matches if its first fingerprint is unique in both arrays.

    >>> known = np.array([[1, 0], [2, 0], [2, 0], [3, 0]])
    >>> match_rows(known, np.array([[3, 90], [2, 0], [4, 0]]))
    array([ 3,  1, -1])
    """
    indices = np.full(len(rows), UNMATCHED)
    if not len(known) or np.array_equal(known, rows[: len(known)]):
        indices[: len(known)] = np.arange(len(known))
        return indices
    known_indices, row_indices = _pair_in_order(
        combine_fingerprints(known), combine_fingerprints(rows)
    )
    indices[row_indices] = known_indices
    unique_known, unique_rows = (
        _find_singleton_indices(known[:, 0]),
        _find_singleton_indices(rows[:, 0]),
    )
    known_indices, row_indices = _pair_in_order(known[unique_known, 0], rows[unique_rows, 0])
    indices[unique_rows[row_indices]] = unique_known[known_indices]
    return indices


def combine_fingerprints(fingerprints: Ints) -> Ints:
    """Join each row's two fingerprints into one.

    Each is a sum over its columns, so the result does not depend on which holds a column.
    """
    combined: Ints = fingerprints.astype(np.uint64).sum(axis=1)
    return combined


def _pair_in_order(first: Ints, second: Ints) -> tuple[Ints, Ints]:
    """Return indices that pair the k-th occurrence of a value in `first` and in `second`."""
    first_order, second_order = np.argsort(first, kind="stable"), np.argsort(second, kind="stable")
    first, second = first[first_order], second[second_order]
    occurrence = np.arange(len(second)) - np.searchsorted(second, second)
    first_indices = np.searchsorted(first, second) + occurrence
    is_paired = first_indices < np.searchsorted(first, second, "right")
    return first_order[first_indices[is_paired]], second_order[is_paired]


def _find_singleton_indices(values: Ints) -> Ints:
    _, indices, counts = np.unique(values, return_index=True, return_counts=True)
    singleton_indices: Ints = indices[counts == 1]
    return singleton_indices
