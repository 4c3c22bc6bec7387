import numpy as np
import polars as pl
import pytest
from scipy.sparse.linalg import aslinearoperator
from sklearn.utils.extmath import randomized_svd

from rarefind.features.encoders import memoization
from rarefind.features.encoders.projection import compute_svd_components
from rarefind.utils.prefetch import map_with_prefetch

rng = np.random.default_rng(0)


@pytest.mark.parametrize("shape", [(200, 60), (60, 200), (8, 30), (30, 3), (1, 4)])
def test_svd_components_match_scikit_learn(shape):
    rows = rng.normal(size=shape) * np.geomspace(1, 0.05, shape[1])
    expected = randomized_svd(rows, min(5, *shape), n_iter=4, random_state=0)[2].T
    assert compute_svd_components(rows, 5) == pytest.approx(expected, abs=1e-5)
    assert compute_svd_components(aslinearoperator(rows), 5) == pytest.approx(expected, abs=1e-5)


def test_memoizer_matches_function_across_threads_and_beyond_capacity(monkeypatch):
    monkeypatch.setattr(memoization, "MAX_ENTRIES", 30)
    computed_keys = []

    def compute_rows(cells):
        computed_keys.extend(cells)
        return cells.cast(int).to_numpy()[:, None] * [1.0, 2.0]

    batches, memoizer = rng.integers(40, size=(20, 25)), memoization.BatchMemoizer(compute_rows)
    actual = map_with_prefetch(memoizer, (pl.Series(batch).cast(str) for batch in batches))
    assert np.array_equal(list(actual), batches[..., None] * [1, 2])
    assert len(computed_keys) < batches.size / 2
