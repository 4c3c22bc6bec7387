import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist
from scipy.special import softmax
from scipy.stats import entropy, multivariate_normal
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, LinearSVC

from rarefind import Finder, RarefindError
from rarefind.features.vectors import Block, Vectors
from rarefind.models import mixture, svm
from rarefind.pool import criteria
from rarefind.pool.learner import History
from rarefind.pool.published import (
    PAPER_CRITERIA,
    PUBLISHED_METHODS,
    SVM_CLASSIFIERS,
    find_published_method,
    nndm,
)
from rarefind.pool.recipes import recipe
from rarefind.pool.recipes.nndm import compute_density_steps
from rarefind.pool.recipes.recipe import Recipe
from rarefind.pool.rules import InTurn

TRUTH = np.repeat([0, 1, 2, 3], [300, 60, 20, 8])
CENTRES = np.array([[0, 0, 0], [3, 0, 0], [0, 6, 0], [0, 0, -8]])
DATA = (CENTRES[TRUTH] + np.random.default_rng(0).normal(size=(388, 3))).astype(np.float32)
POOL = Vectors(DATA, (Block("x", "number", 0, 3),))
ORDER = np.array([0, 1, 300, 2, 360, 301, 380, *np.random.default_rng(1).permutation(290) + 3])


def make_history(n, junk=()):
    return History(ORDER[:n], TRUTH[ORDER[:n]], np.array(junk, dtype=int))


def select_queries(learner, label_history, n=3):
    askable = ~np.isin(np.arange(len(DATA)), [*label_history.rows, *label_history.junk])
    return learner.choose(label_history, askable, n, np.random.default_rng(0))


def run_queries(method, n, data=DATA):
    finder = Finder(data, method)
    finder.teach(0, 0)
    criterion_names = []
    for _ in range(n):
        question = finder.questions(1)[0]
        criterion_names.append(question.criterion)
        finder.teach(question.row, TRUTH[question.row])
    return finder, criterion_names


def scale_to_unit_range(values):
    return (values - values.min()) / (np.ptp(values) or 1)


def compute_reference_state(points, label_history, variance):
    """Fit Algorithm 1's models from scratch with SciPy and libsvm. No class exceeds the cap."""
    unlabelled = np.setdiff1d(np.arange(len(points)), label_history.rows)
    labelled_points, classes = points[label_history.rows], range(label_history.n_classes)
    kernels = np.array(
        [multivariate_normal(x, variance).pdf(points[unlabelled]) for x in labelled_points]
    )
    likelihoods = np.array([kernels[label_history.classes == c].mean(axis=0) for c in classes])
    posteriors = [likelihoods / likelihoods.sum(axis=0)] * 2
    entropies = [0, 0]
    if label_history.n_classes > 1:
        svms = [
            SVC(gamma=1 / 3, tol=1e-6).fit(labelled_points, label_history.classes == c)
            for c in classes
        ]
        posteriors[1] = softmax([m.decision_function(points[unlabelled]) for m in svms], axis=0)
        entropies = [entropy(np.bincount(p.argmax(axis=0)), base=len(p)) for p in posteriors]
    posterior = posteriors[0 if entropies[0] > entropies[1] else 1]
    utilities = -np.log(likelihoods.max(axis=0)), entropy(posterior)
    return (
        unlabelled,
        np.array([softmax(100 * scale_to_unit_range(u)) for u in utilities]),
        entropies,
    )


def test_adaptive_follows_algorithm_1_step_by_step():
    learner = PUBLISHED_METHODS["adaptive"](POOL, 0)
    points, variance = learner.space.transform_rows(np.arange(len(DATA))), learner.space.variance
    assert points == pytest.approx((DATA - DATA.mean(axis=0)) / DATA.std(axis=0), abs=1e-4)
    weights = np.array([0.5, 0.5])
    unlabelled, query_proba, before = compute_reference_state(points, make_history(1), variance)
    for n in range(2, 25):
        item_proba = query_proba[:, unlabelled == ORDER[n - 1]].ravel()
        unlabelled, query_proba, after = compute_reference_state(points, make_history(n), variance)
        is_new_class = make_history(n).n_classes > make_history(n - 1).n_classes
        entropy_gain = (np.exp(max(after)) - np.exp(max(before)) - (1 - np.e)) / (2 * np.e - 2)
        weights = (
            0.6 * weights
            + 0.38 * (is_new_class / 2 + entropy_gain / 2) * item_proba / item_proba.sum()
            + 0.02
        )
        weights, before = weights / weights.sum(), after
        assert learner.compute_weights(make_history(n)) == pytest.approx(weights, abs=0.005)
        assert learner.get_context(make_history(n)).entropies == pytest.approx(after, abs=0.01)
        selected = learner.classifier(make_history(n))[-1]
        assert isinstance(selected, mixture.MixtureClassifier) == (after[0] > after[1])


def test_density_weighting_multiplies_scaled_criterion_by_scaled_log_density():
    context = PUBLISHED_METHODS["adaptive"](POOL, 0).get_context(make_history(10))
    unlabelled = context.unlabelled
    for weighted, unweighted in zip(
        (criteria.dense_novelty, criteria.dense_uncertainty), PAPER_CRITERIA, strict=True
    ):
        expected = scale_to_unit_range(unweighted(context)[unlabelled]) * scale_to_unit_range(
            context.log_density[unlabelled]
        )
        assert weighted(context)[unlabelled] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", PUBLISHED_METHODS)
def test_queries_do_not_depend_on_earlier_calls(name):
    warm_learner = PUBLISHED_METHODS[name](POOL, 0)
    relabelled = History(ORDER[:70], np.where(np.arange(70) == 40, 2, TRUTH[ORDER[:70]]), ORDER[:0])
    for n in range(70):
        select_queries(warm_learner, make_history(n), 1)
    for label_history in (
        make_history(70),
        make_history(69),
        relabelled,
        make_history(70, junk=[387]),
        make_history(5),
    ):
        cold_learner = PUBLISHED_METHODS[name](POOL, 0)
        assert select_queries(warm_learner, label_history) == select_queries(
            cold_learner, label_history
        )
        assert np.array_equal(
            warm_learner.compute_weights(label_history), cold_learner.compute_weights(label_history)
        )


def test_large_pool_is_resampled_reproducibly(monkeypatch):
    monkeypatch.setattr(recipe, "_MAX_KERNEL_VALUES", 256 * 100)
    warm_learner, scored_rows = PUBLISHED_METHODS["adaptive"](POOL, 0), set()
    for n in range(1, 100):
        select_queries(warm_learner, make_history(n), 1)
        scored_rows.update(warm_learner.get_context(make_history(n)).scored_rows.rows)
    assert len(warm_learner.get_context(make_history(99)).points) == 100 < len(scored_rows) / 3
    assert select_queries(warm_learner, make_history(99)) == select_queries(
        PUBLISHED_METHODS["adaptive"](POOL, 0), make_history(99)
    )


def count_calls(monkeypatch, owner, name):
    calls, original = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(1) or original(*args))
    return calls


def test_new_label_rescores_one_kernel_and_at_most_two_components(monkeypatch):
    learner = PUBLISHED_METHODS["adaptive"](POOL, 0)
    select_queries(learner, make_history(90))
    densities = count_calls(monkeypatch, mixture.Mixture, "_compute_mahalanobis")
    kernels = count_calls(monkeypatch, svm.SupportVectorClassifier, "compute_kernel")
    select_queries(learner, make_history(91))
    assert len(kernels) == 1 <= len(densities) <= 2


def test_resume_rescores_pool_for_latest_labels_only(monkeypatch):
    margins = count_calls(monkeypatch, svm.SupportVectorClassifier, "compute_margins")
    select_queries(PUBLISHED_METHODS["adaptive"](POOL, 0), make_history(290))
    assert len(margins) < 64


@pytest.mark.parametrize("name", ["adaptive", "dirichlet", "g-g"])
def test_batch_excludes_near_duplicates(name):
    data = np.repeat(DATA[::4], 10, axis=0) + np.random.default_rng(0).normal(0, 1e-3, (970, 3))
    finder = Finder(data, PUBLISHED_METHODS[name])
    finder.teach(0, "usual")
    finder.teach(800, "other")
    assert pdist(data[finder.ask_batch(8)]).min() > 0.1


def test_sequential_method_switches_after_given_query_count():
    assert (
        run_queries(find_published_method("s-gsseq3"), 6)[1]
        == ["novelty"] * 3 + ["uncertainty"] * 3
    )


def test_mixed_method_alternates_criteria():
    assert run_queries(PUBLISHED_METHODS["s-gsmix"], 4)[1] == ["novelty", "uncertainty"] * 2


def test_high_dimensional_data_is_reduced_and_classified():
    rng = np.random.default_rng(0)
    finder, _ = run_queries(PUBLISHED_METHODS["adaptive"], 30, DATA @ rng.normal(size=(3, 400)))
    assert finder.learner.space.n_columns == 128
    assert np.mean(finder.predict() == TRUTH) > 0.85


def test_nndm_scores_match_definition():
    points = np.random.default_rng(0).normal(size=(80, 2)).astype(np.float32)
    distances = cdist(points, points)
    radius = np.sort(distances, axis=1)[:, 5].min() * (1 + 1e-6)
    counts = (distances <= radius).sum(axis=1)
    steps = [
        np.where(distances <= t * radius, counts[:, None] - counts, 0).max(axis=1)
        for t in (1, 2, 3)
    ]
    assert np.array_equal(compute_density_steps(points.T.copy(), 5, 3).T, steps)


def test_nndm_finds_dense_class_inside_majority():
    rng = np.random.default_rng(0)
    data = np.vstack([rng.normal(size=(1000, 2)), rng.normal(0.7, 0.02, size=(15, 2))])
    finder = Finder(data, nndm([0.015]))
    finder.teach(0, "usual")
    assert finder.ask() >= 1000


@pytest.mark.filterwarnings("ignore:The nearest label stands in")
@pytest.mark.parametrize("model", [ExtraTreesClassifier(5), LinearSVC(), KNeighborsClassifier(3)])
def test_custom_recipe_is_reproducible(model):
    def measure_distance(context):
        return cdist(context.points, context.labelled_points).min(axis=1)

    method = Recipe([measure_distance, criteria.uncertainty], [model])
    (finder, criterion_names), (second_finder, _) = run_queries(method, 15), run_queries(method, 15)
    assert list(finder.labels) == list(second_finder.labels)
    assert set(criterion_names) >= {"measure distance", "uncertainty"}
    assert np.mean(finder.predict() == TRUTH) > 0.7


def test_classifier_fit_failure_warns():
    with pytest.warns(UserWarning, match="stands in for KNeighborsClassifier"):
        select_queries(
            Recipe([criteria.uncertainty], [KNeighborsClassifier(9)])(POOL, 0), make_history(4)
        )


@pytest.mark.parametrize("result", [np.zeros(3), np.full(388, np.nan)])
def test_invalid_utility_error_names_criterion(result):
    def score_items(context):
        return result

    with pytest.raises(RarefindError, match='"score items" must return one finite number'):
        select_queries(Recipe([score_items], SVM_CLASSIFIERS, InTurn())(POOL, 0), make_history(4))


@pytest.mark.parametrize("name", PUBLISHED_METHODS)
@pytest.mark.parametrize("data", [np.ones((5, 3)), np.eye(4, 300), [[0, 1e30], [1, 0], [2, 1e-30]]])
def test_degenerate_pool_gives_finite_probabilities_for_extreme_rows(name, data):
    finder = Finder(np.array(data), name)
    for label in range(min(3, len(np.unique(data, axis=0)))):
        finder.teach(finder.ask(), label % 2)
    assert finder.predict_proba(np.full_like(data, 3e38)).sum(axis=1) == pytest.approx(1)
