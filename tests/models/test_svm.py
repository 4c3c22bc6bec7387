import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.svm import SVC

from rarefind.models.incremental import to_column_major
from rarefind.models.svm import SupportVectorClassifier


def make_blobs(seed, n, n_classes, d=3):
    rng = np.random.default_rng(seed)
    labels = np.concatenate([np.arange(n_classes), rng.geometric(0.6, n) % n_classes])
    return rng.normal(size=(len(labels), d)) + 1.5 * rng.normal(size=(n_classes, d))[labels], labels


@given(st.integers(0, 99), st.integers(0, 80), st.integers(2, 5), st.sampled_from([1.0, 10.0]))
def test_margins_match_libsvm(seed, n, n_classes, C):
    points, labels = make_blobs(seed, n, n_classes)
    queries = 2 * np.random.default_rng(seed).normal(size=(50, 3))
    scores = SupportVectorClassifier(C).fit(points, labels).compute_scores(to_column_major(queries))
    for label in range(n_classes):
        reference = SVC(C=C, gamma=1 / 3, tol=1e-6).fit(points, labels == label)
        assert scores[label] == pytest.approx(reference.decision_function(queries), abs=0.02)


def test_posterior_solves_wu_lin_weng_pairwise_coupling():
    points, labels = make_blobs(1, 30, 4)
    model = SupportVectorClassifier().fit(points, labels)
    margins = model.compute_scores(to_column_major(points[:1]))[:, 0].astype(float)
    r = expit(margins[:, None] - margins)
    optimum = minimize(
        lambda p: ((r.T * p[:, None] - r * p) ** 2).sum(),
        np.full(4, 0.25),
        constraints={"type": "eq", "fun": lambda p: p.sum() - 1},
        tol=1e-14,
    )
    assert model.predict_proba(points[:1])[0] == pytest.approx(optimum.x, abs=1e-4)


def test_single_class_has_probability_one():
    model = SupportVectorClassifier().fit([[0.0], [1.0]], ["a", "a"])
    assert model.predict_proba([[5.0]]).tolist() == [[1.0]]


def test_conflicting_duplicates_give_uniform_posterior():
    model = SupportVectorClassifier().fit([[1.0], [1.0]], [0, 1])
    assert model.predict_proba([[1.0]])[0] == pytest.approx([0.5, 0.5])


def test_with_example_does_not_mutate_original():
    points, labels = make_blobs(2, 20, 3)
    model = SupportVectorClassifier().fit(points, labels)
    before = model.predict_proba(points)
    assert model.with_example(points[0] + 1, 3).predict_proba(points).shape == (23, 4)
    assert np.array_equal(model.predict_proba(points), before)
