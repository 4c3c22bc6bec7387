import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge

from rarefind.models import ensemble, label_propagation
from rarefind.models.neighbours import build_knn_graph

rng = np.random.default_rng(0)


def test_kernel_ridge_matches_scikit_learn():
    classes = np.repeat([0, 1, 2], [20, 5, 1])
    centres = rng.normal(size=(26, 4)).astype(np.float32)
    length_scale, dual_coef = ensemble.fit_kernel_ridge(centres, classes, 0.03)
    counts = np.bincount(classes)
    reference = KernelRidge(alpha=0.03, kernel="precomputed").fit(
        np.exp(-cdist(centres, centres) / length_scale),
        np.eye(3)[classes] - 1 / 3,
        sample_weight=counts.mean() / counts[classes],
    )
    assert pytest.approx(reference.dual_coef_, abs=1e-4) == dual_coef.T


def test_ensemble_metric_upweights_informative_column():
    values = rng.normal(size=(100, 5)).astype(np.float32)
    metric = ensemble.ForestKernelEnsemble().fit(values, values[:, 2] > 0).metric_.factors
    assert metric[2] > 2 * np.delete(metric, 2).max()


def test_ensemble_keeps_singleton_class_centre_beyond_max_centres():
    values = rng.normal(size=(1200, 2)).astype(np.float32)
    values[-1] = 9
    fitted = ensemble.ForestKernelEnsemble().fit(values, np.arange(1200) == 1199)
    assert fitted.dual_coef_.shape == (2, ensemble.MAX_CENTRES)
    assert fitted.predict_proba(values[-1:])[0, 1] > 0.9
    assert not fitted.score_items(values).nearest_distance.any()


def test_complete_forest_keeps_existing_trees_and_adds_remainder():
    values, queries = rng.normal(size=(2, 80, 3)).astype(np.float32)
    classes = np.digitize(values[:, 0], [0, 1])
    partial_model = ensemble.ForestKernelEnsemble().fit(values, classes, max_trees=50)
    full_model = partial_model.complete_forest(values, classes)
    assert (partial_model.forest_.n_trees, full_model.forest_.n_trees) == (50, 100)
    assert full_model.forest_.is_valid(3, 3)
    added_votes = 100 * full_model.forest_.predict_votes(
        queries
    ) - 50 * partial_model.forest_.predict_votes(queries)
    assert added_votes.min() > -1e-3
    assert added_votes.sum(axis=0) == pytest.approx(50, abs=1e-3)
    assert (full_model.forest_.predict_votes(values).argmax(axis=0) == classes).all()
    assert full_model.complete_forest(values, classes).forest_ is full_model.forest_


def test_propagate_labels_sums_powers_of_transition_matrix():
    transitions = label_propagation.build_transition_matrix(
        build_knn_graph(rng.normal(size=(30, 2)), 4, rng)
    )
    assert transitions.sum(axis=1) == pytest.approx(1, abs=1e-4)
    damped = label_propagation.DAMPING * transitions.toarray()
    total = sum(np.linalg.matrix_power(damped, t) for t in range(1, label_propagation.N_STEPS + 1))
    sources = np.eye(30)[:, :3]
    assert label_propagation.propagate_labels(transitions, sources) == pytest.approx(
        0.1 * sources + total @ sources, 1e-4
    )
