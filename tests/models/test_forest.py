import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.ensemble import ExtraTreesClassifier

from rarefind.models.forest import LEAF_CLASS, SPLIT_COLUMN, SUBTREE_END, fit_forest


def traverse_trees(forest, item):
    """Return the vote fractions for `item`, traversing one tree at a time."""
    votes, root = np.zeros(forest.n_classes), 0
    while root < len(forest.nodes):
        node = root
        while (column := forest.nodes[node, SPLIT_COLUMN]) >= 0:
            goes_left = item[column] <= forest.thresholds[node]
            node = node + 1 if goes_left else forest.nodes[node + 1, SUBTREE_END]
        votes[forest.nodes[node, LEAF_CLASS]] += 1
        root = forest.nodes[root, SUBTREE_END]
    return votes / forest.n_trees


@given(seed=st.integers(0, 999), n=st.integers(1, 60), n_queries=st.sampled_from([1, 64, 1025]))
def test_forest_votes_match_naive_traversal(seed, n, n_queries):
    rng = np.random.default_rng(seed)
    values = rng.integers(4, size=(n, 3)).astype(np.float32)
    classes = np.unique(rng.integers(4, size=n), return_inverse=True)[1]
    forest = fit_forest(values, classes, 1 / np.bincount(classes), rng, n_trees=4)
    queries = rng.uniform(-1, 4, (n_queries, 3)).astype(np.float32)
    assert (
        pytest.approx(np.array([traverse_trees(forest, item) for item in queries]))
        == forest.predict_votes(queries).T
    )


@given(seed=st.integers(0, 999))
def test_forest_separates_adjacent_floats(seed):
    rng = np.random.default_rng(seed)
    values = (1 + rng.permutation(40) * np.finfo(np.float32).eps).astype(np.float32)[:, None]
    classes = np.arange(40) % 3
    votes = fit_forest(values, classes, np.ones(3), rng, n_trees=5).predict_votes(values)
    assert votes[classes, np.arange(40)] == pytest.approx(1)


def test_forest_assigns_conflicting_duplicates_to_highest_weight_class():
    values, classes = np.zeros((3, 2)), np.array([0, 0, 1])
    forest = fit_forest(values, classes, np.array([1.0, 3.0]), np.random.default_rng(0))
    assert forest.predict_votes(values[:1]).ravel().tolist() == [0, 1]


def test_forest_accuracy_and_importance_match_scikit_learn():
    values, classes = load_digits(return_X_y=True)
    training_data, counts = (values[:300], classes[:300]), np.bincount(classes[:300])
    forest = fit_forest(*training_data, 1 / counts, np.random.default_rng(0), n_trees=200)
    reference = ExtraTreesClassifier(200, class_weight="balanced", random_state=0).fit(
        *training_data
    )
    accuracy = np.mean(forest.predict_votes(values[300:]).argmax(axis=0) == classes[300:])
    assert accuracy == pytest.approx(reference.score(values[300:], classes[300:]), abs=0.02)
    assert forest.importance == pytest.approx(reference.feature_importances_, abs=0.008)
