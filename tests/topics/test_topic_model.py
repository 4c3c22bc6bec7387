import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from rarefind import RarefindError, RareTopicModel


def make_documents(rng, n, n_event_tokens=0, n_words=400):
    """Return mixtures of three topics, plus `n_event_tokens` tokens of the last ten words."""
    topics = np.random.default_rng(0).dirichlet(np.full(n_words, 0.3), 3)
    counts = np.array(
        [rng.multinomial(60, topic_weights @ topics) for topic_weights in rng.dirichlet([1] * 3, n)]
    )
    counts[:, -10:] += rng.multinomial(n_event_tokens, [0.1] * 10, n)
    return np.pad(counts, ((0, 0), (1, 0)))  # word 0 never occurs


@pytest.fixture(scope="module")
def training_data():
    rng = np.random.default_rng(1)
    return np.r_[make_documents(rng, 150), make_documents(rng, 1, 30)], ["normal"] * 150 + ["fault"]


@pytest.fixture(scope="module")
def model(training_data):
    return RareTopicModel(3).fit(*training_data)


@parametrize_with_checks([RareTopicModel(2, n_sweeps=20, n_samples=8, max_tokens=50)])
def test_topic_model_passes_scikit_learn_checks(estimator, check):
    check(estimator)


def test_one_example_suffices_to_detect_and_locate_event(model):
    counts = make_documents(np.random.default_rng(2), 40, 20)
    assert np.mean(model.predict(counts) == "fault") > 0.9
    event_probabilities = model.locate(counts, "fault")
    assert roc_auc_score(np.nonzero(counts)[1] > 390, event_probabilities[counts > 0]) > 0.85
    assert model.locate(csr_array(counts), "fault").toarray() == pytest.approx(
        event_probabilities, abs=1e-12
    )


def test_calibration_scores_match_unseen_typical_documents(model):
    scores = model.event_scores(make_documents(np.random.default_rng(3), 1000))[:, 0]
    assert np.mean(scores > np.quantile(model.typical_scores_, 0.8)) == pytest.approx(0.2, abs=0.08)
    assert np.mean(scores > model.threshold_) < 0.04


def test_empty_documents_and_unseen_words_are_typical(model):
    counts = np.zeros((2, 401))
    counts[1, 0] = 500
    assert model.predict(counts).tolist() == ["normal", "normal"]
    assert not model.log_evidence(counts)[0].round(9).any()
    assert not model.locate(counts, "fault").any()


def test_fit_is_identical_for_sparse_counts_and_same_seed(model, training_data):
    counts, labels = training_data
    sparse_model = RareTopicModel(3).fit(csr_array(counts), labels)
    assert np.array_equal(sparse_model.predict_proba(counts[-5:]), model.predict_proba(counts[-5:]))
    reseeded_model = RareTopicModel(3, seed=1).fit(counts, labels)
    assert not np.array_equal(reseeded_model.components_, model.components_)


@pytest.mark.parametrize("labels", [["a", "a", "b"], [3, 3, 1], pd.Series(["a", "a", "b"])])
def test_save_load_preserves_predictions_without_pickle(tmp_path, labels):
    counts = pd.DataFrame({"x": [5, 6, 4], "y": [0, 0, 9]})
    model = RareTopicModel(np.int64(1), typical=labels[0]).fit(counts, labels)
    model.save(tmp_path / "model")
    loaded = RareTopicModel.load(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    assert np.array_equal(loaded.predict_proba(counts), model.predict_proba(counts))
    assert loaded.predict(counts).tolist() == list(labels)
    assert "topic_model.components" in dict(np.load(tmp_path / "model", allow_pickle=False))


def test_load_rejects_corrupt_file(tmp_path, model):
    model.save(path := tmp_path / "model.npz")
    for content in (path.read_bytes()[:2000], b"", b"a,b\n"):
        path.write_bytes(content)
        with pytest.raises(RarefindError, match="not a rarefind model"):
            RareTopicModel.load(path)


@pytest.mark.parametrize(
    ("settings", "labels", "message"),
    [
        ({"typical": "normal"}, "aab", "No example has the label 'normal'"),
        ({}, "aaa", "only one class"),
        ({}, "aba", "Every example of 'b' is empty"),
        ({"n_topics": 0}, "aab", "n_topics must be an integer"),
        ({"false_alarm_rate": 5}, "aab", "false_alarm_rate must be between 0 and 1"),
    ],
)
def test_fit_rejects_invalid_settings_and_labels(settings, labels, message):
    with pytest.raises(RarefindError, match=message):
        RareTopicModel(**settings).fit([[1, 2], [0, 0], [3, 1]], list(labels))
