"""Compare the sampler, the evidence and the localisation with exact enumeration."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.special import gammaln

from rarefind.bench.topics.exact import (
    ALPHA,
    COUNTS,
    PHI,
    enumerate_corpus,
    enumerate_document,
    sample_chain,
)
from rarefind.topics.corpus import BagOfWords, Corpus, subsample_counts
from rarefind.topics.evidence import estimate_evidence
from rarefind.topics.gibbs import (
    build_state,
    compute_log_joint,
    initialise_state,
    refit_alpha,
    refit_beta,
    run_sweep,
)
from rarefind.topics.locate import estimate_responsibilities
from rarefind.topics.threshold import estimate_threshold


def draw_uniforms(n_samples):
    return np.random.default_rng(0).random((8, n_samples), dtype=np.float32)


def make_random_corpus(rng, n_documents=30, n_words=12):
    counts = rng.poisson(rng.gamma(0.5, 6, (n_documents, n_words)))
    return Corpus.from_documents([BagOfWords(np.arange(n_words), row) for row in counts], n_words)


@pytest.mark.parametrize(("n_topics", "exact"), [(2, -6.555527), (3, -5.875939)])
def test_evidence_matches_enumeration(n_topics, exact):
    document = PHI[:, :n_topics], COUNTS, ALPHA[:n_topics]
    assert enumerate_document(*document)[0] == pytest.approx(exact, abs=1e-6)
    estimate = estimate_evidence(*document, draw_uniforms(20_000))
    assert estimate.log_probability == pytest.approx(exact, abs=0.1)
    assert 1 < estimate.effective_samples < 20_000


@given(st.integers(0, 10_000))
def test_evidence_matches_enumeration_on_random_documents(seed):
    rng = np.random.default_rng(seed)
    document = rng.uniform(0.05, 1, (3, 3)), rng.integers(1, 3, 3), rng.uniform(1, 4, 3)
    estimate = estimate_evidence(*document, draw_uniforms(5000)).log_probability
    assert estimate == pytest.approx(enumerate_document(*document)[0], abs=0.05)


def test_evidence_of_empty_document_is_one():
    assert estimate_evidence(PHI[:0], COUNTS[:0], ALPHA, draw_uniforms(10)) == pytest.approx(
        (0, 10)
    )


def test_responsibilities_match_enumeration():
    exact = [0.189370, 0.114721, 0.458278]
    _, states, posterior = enumerate_document(PHI, COUNTS, ALPHA)
    assert posterior @ (states[:, :3] == 2) == pytest.approx(exact, abs=1e-6)
    estimate = estimate_responsibilities(PHI, COUNTS, ALPHA, np.random.default_rng(0), 20_000)
    assert estimate[:, 2] == pytest.approx(exact, abs=0.01)
    assert estimate.sum(axis=1) == pytest.approx(1)


def test_evidence_ratio_gives_probability_of_no_rare_token():
    _, states, posterior = enumerate_document(PHI, COUNTS, ALPHA)
    assert posterior @ (states != 2).all(axis=1) == pytest.approx(0.334018, abs=1e-6)
    typical, rare = (
        estimate_evidence(PHI[:, :k], COUNTS, ALPHA[:k], draw_uniforms(200_000))[0] for k in (2, 3)
    )
    prior = gammaln(1.75) - gammaln(6.75) - gammaln(1.5) + gammaln(6.5)
    assert np.exp(prior + typical - rare) == pytest.approx(0.334018, abs=0.02)
    assert 1 / (1 + np.exp(typical - rare)) == pytest.approx(0.663647, abs=0.02)


def test_gibbs_state_frequencies_match_joint_distribution():
    total, states, posterior = enumerate_corpus()
    assert (total, len(states)) == pytest.approx((-7.508971, 216), abs=1e-6)
    exact = [0.236998, 0.236998, 0.171863]
    assert posterior @ (states[:, 3:] == 2) == pytest.approx(exact, abs=1e-5)

    samples = sample_chain(60_000, np.random.default_rng(0))
    assert samples[:, :3].max() == 1
    assert (samples[:, 3:] == 2).mean(axis=0) == pytest.approx(exact, abs=0.01)
    frequencies = (
        np.bincount(np.ravel_multi_index(samples.T, (2, 2, 2, 3, 3, 3)), minlength=216) / 60_000
    )
    assert np.abs(frequencies - posterior).sum() / 2 < 0.03


@pytest.mark.parametrize("n_topics", [1, 2, 5, 6])
def test_sweep_samples_single_token_from_prior(n_topics):
    rng, n = np.random.default_rng(0), 30_000
    corpus, prior = (
        Corpus(np.zeros(n, np.uint32), np.arange(n + 1), 1),
        rng.dirichlet([2] * n_topics),
    )
    state = build_state(corpus, np.zeros(n, int), n_topics)
    run_sweep(corpus, state, np.tile(prior, (n, 1)), 0.5, rng)
    assert state.word_topic_counts[0] / n == pytest.approx(prior, abs=0.01)


@given(st.integers(0, 10_000))
def test_sweep_keeps_counts_consistent_and_respects_topic_mask(seed):
    rng = np.random.default_rng(seed)
    corpus, allowed = make_random_corpus(rng), rng.random((30, 7)) < 0.5
    allowed[:, 0] = True
    state = initialise_state(corpus, allowed, rng)
    for _ in range(5):
        run_sweep(corpus, state, allowed * 0.3, 0.01, rng)
    recounted = build_state(corpus, state.topics, 7)
    assert np.array_equal(state.word_topic_counts, recounted.word_topic_counts)
    assert np.array_equal(state.document_topic_counts, recounted.document_topic_counts)
    assert not state.document_topic_counts[~allowed].any()


def test_hyperparameter_fixed_points_maximise_joint():
    rng = np.random.default_rng(0)
    corpus, allowed = make_random_corpus(rng), np.ones((30, 4), bool)
    allowed[5:, 3] = False
    state = initialise_state(corpus, allowed, rng)
    for _ in range(30):
        run_sweep(corpus, state, allowed * 0.3, 0.1, rng)
    alpha = refit_alpha(state.document_topic_counts, allowed, np.ones(4), n_steps=2000)
    optimum = minimize_scalar(
        lambda b: -compute_log_joint(state, allowed * alpha, b), bounds=(0.001, 10)
    )
    assert refit_beta(state.word_topic_counts, 1.0, n_steps=2000) == pytest.approx(
        optimum.x, rel=0.01
    )
    for perturbation in np.r_[np.eye(4), -np.eye(4)] * 0.02:
        assert (
            compute_log_joint(state, allowed * alpha * (1 + perturbation), optimum.x) < -optimum.fun
        )


@given(st.lists(st.integers(0, 5000), max_size=30), st.integers(1, 3000))
def test_subsample_counts_preserves_proportions_within_one_token(counts, max_tokens):
    subsampled, expected_total = (
        subsample_counts(np.array(counts), max_tokens),
        min(max_tokens, sum(counts)),
    )
    assert subsampled.sum() == expected_total
    assert np.all(
        np.abs(subsampled - np.array(counts) * expected_total / max(1, sum(counts))) < 1 + 1e-9
    )


@pytest.mark.parametrize(("n_typical", "rate"), [(200, 0.05), (40, 0.01)])
def test_threshold_achieves_requested_false_alarm_rate(n_typical, rate):
    draws = np.random.default_rng(0).exponential(size=(1000, n_typical))
    actual_rate = np.mean([np.exp(-estimate_threshold(scores, rate)) for scores in draws])
    assert actual_rate == pytest.approx(rate, rel=0.25)
