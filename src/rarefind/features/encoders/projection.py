"""Dimensionality reduction by randomised SVD."""

from typing import Any

import numpy as np
import scipy

from rarefind.utils.arrays import Floats

_N_OVERSAMPLES, _N_POWER_ITERATIONS = 10, 4


def compute_svd_components(matrix: Any, max_components: int) -> Floats:
    """Return the top right singular vectors of a matrix or operator, shape (n_columns, k).

    This is the randomised method of Halko, Martinsson and Tropp (2011). scikit-learn's takes no
    operator, and is slower to import than this is to run.
    """
    is_wide = matrix.shape[0] < matrix.shape[1]
    tall_matrix = matrix.T if is_wide else matrix
    basis = (
        np.random.RandomState(0)
        .normal(size=(tall_matrix.shape[1], max_components + _N_OVERSAMPLES))
        .astype(matrix.dtype)
    )
    for _ in range(_N_POWER_ITERATIONS):
        basis = _lu_normalise(tall_matrix.T @ _lu_normalise(tall_matrix @ basis))
    basis = scipy.linalg.qr(tall_matrix @ basis, mode="economic", check_finite=False)[0]
    short_vectors, singular_values, rotation = scipy.linalg.svd(
        tall_matrix.T @ basis, False, check_finite=False
    )
    left, right = (
        (short_vectors, basis @ rotation.T) if is_wide else (basis @ rotation.T, short_vectors)
    )
    signs = np.sign(left[abs(left).argmax(axis=0), np.arange(len(singular_values))])
    rank = max(
        int((singular_values[:max_components] > 1e-4 * singular_values[0]).sum()), 1
    )  # Numerical rank.
    components: Floats = (right * signs)[:, :rank].astype(np.float32)
    return components


def _lu_normalise(columns: Floats) -> Floats:
    """Return a well-conditioned basis with the same span as `columns`."""
    basis: Floats = scipy.linalg.lu(columns, permute_l=True, check_finite=False)[0]
    return basis


def normalise_rows(vectors: Floats) -> Floats:
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    scaled: Floats = vectors / np.maximum(norms, 1e-12)
    return scaled
