from itertools import product

import numpy as np
import pytest

from rarefind.models import naive_bayes


def test_likelihood_criterion_matches_worked_example():
    theta = np.array([[[0.7, 0.2, 0.1], [0.5, 0.3, 0.2]]])
    assert naive_bayes.compute_likelihood_criterion(
        theta, np.ones(1), np.array([[1, 0]])
    ) == pytest.approx(0.437692, abs=1e-6)


def test_likelihood_sums_to_one_and_criterion_spans_unit_interval():
    counts = np.random.default_rng(0).multinomial(9, np.full(16, 1 / 16), (1, 3))
    theta, clips = (
        naive_bayes.estimate_word_probabilities(counts),
        np.array(list(product(range(16), repeat=3))),
    )
    assert np.exp(naive_bayes.compute_log_likelihood(theta, clips)).sum() == pytest.approx(1)
    scores = naive_bayes.compute_likelihood_criterion(theta, np.array([9]), clips)
    assert (scores.min(), scores.max()) == pytest.approx((0, 1))


def test_likelihood_criterion_is_one_for_uniform_probabilities():
    theta = naive_bayes.estimate_word_probabilities(np.zeros((1, 2, 16)))
    assert naive_bayes.compute_likelihood_criterion(theta, np.zeros(1), np.array([[3, 4]])) == 1


def test_symmetric_kl_matches_worked_example():
    before, after = (
        naive_bayes.estimate_word_probabilities(np.array(c), prior=1) for c in ([2, 0], [2, 1])
    )
    assert naive_bayes.compute_symmetric_kl(before, after) == pytest.approx(0.051986, abs=1e-6)


def test_posterior_follows_bayes_rule():
    counts = np.array([[[2, 1], [3, 0]], [[0, 1], [0, 1]]])
    log_likelihoods = naive_bayes.compute_log_likelihood(
        naive_bayes.estimate_word_probabilities(counts), np.array([[1, 0]])
    )
    joint = np.array([4 * (1.1 / 3.2) * (3.1 / 3.2), 2 * (1.1 / 1.2) * (0.1 / 1.2)])
    posterior = naive_bayes.compute_posterior(
        log_likelihoods, naive_bayes.count_class_items(counts)
    )
    assert posterior[0] == pytest.approx(joint / joint.sum())


def test_beta_samples_match_full_dirichlet_samples():
    rng, counts = np.random.default_rng(0), np.array([[[5, 2, 0], [1, 3, 3]]])
    actual = naive_bayes.sample_log_likelihoods(counts, np.array([1, 2]), 20_000, rng)[:, 0]
    first, second = (rng.dirichlet(row + naive_bayes.PSEUDO_COUNT, 20_000) for row in counts[0])
    expected = np.log(first[:, 1] * second[:, 2])
    assert (actual.mean(), actual.std()) == pytest.approx(
        (expected.mean(), expected.std()), rel=0.03
    )
