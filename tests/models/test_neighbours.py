import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from rarefind.models.neighbours import (
    build_knn_graph,
    compute_distances,
    compute_nearest_distances,
    find_nearest_centres,
)


@given(seed=st.integers(0, 999), n=st.integers(3, 300), width=st.integers(1, 9))
def test_distances_and_small_searches_match_scipy(seed, n, width):
    rng = np.random.default_rng(seed)
    values, others = rng.normal(size=(n, width)), rng.normal(size=(5, width))
    exact = cdist(others, values)
    assert compute_distances(others, values) == pytest.approx(exact, abs=1e-5)
    assert find_nearest_centres(values, others, 3).distances == pytest.approx(
        np.sort(exact)[:, :3], abs=1e-5
    )
    expected_knn_distances = np.sort(cdist(values, values))[:, 1:3]
    assert build_knn_graph(values, 2, rng).distances == pytest.approx(
        expected_knn_distances, abs=1e-5
    )


def test_knn_graph_has_high_recall_and_no_repeated_neighbours():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(5000, 6))
    graph = build_knn_graph(values, 5, rng)
    exact = np.argsort(cdist(values[:300], values))[:, 1:6]
    assert np.mean([np.isin(a, b) for a, b in zip(exact, graph.rows, strict=False)]) > 0.97
    assert all(len({row, *neighbour_rows}) == 6 for row, neighbour_rows in enumerate(graph.rows))


def test_knn_graph_handles_identical_points():
    graph = build_knn_graph(np.ones((3000, 2)), 3, np.random.default_rng(0))
    assert not graph.distances.any()


def test_nearest_distances_match_scipy_and_are_infinite_without_centres():
    centres, values = np.random.default_rng(1).normal(size=(2, 900, 3))
    assert compute_nearest_distances(centres, values) == pytest.approx(
        cdist(centres, values).min(0), abs=1e-5
    )
    assert np.isinf(compute_nearest_distances(centres[:0], values)).all()
