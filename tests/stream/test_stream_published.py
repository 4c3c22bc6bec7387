from collections import Counter
from itertools import product

import numpy as np
import pytest

from rarefind import StreamFinder
from rarefind.bench.streams.accuracy import make_word_stream, run_word_stream
from rarefind.stream.adaptive import update_weights
from rarefind.stream.criteria import compute_disagreement, compute_vote_entropy
from rarefind.stream.pitman_yor import (
    compute_log_class_prior,
    compute_partition_log_probability,
    score_committee,
)


def test_update_weights_increases_weight_of_larger_divergence():
    assert update_weights(np.array([0.5, 0.5]), np.array([3, 1])) == pytest.approx([0.525, 0.475])


def test_partition_probabilities_sum_to_one():
    partitions = {tuple(map(c.index, c)) for c in product(range(4), repeat=4)}
    sizes = [np.array(list(Counter(partition).values())) for partition in partitions]
    assert len(sizes) == 15
    assert sum(
        np.exp(compute_partition_log_probability(s, 0.5, 1.0)) for s in sizes
    ) == pytest.approx(1)
    assert np.exp(compute_partition_log_probability(np.array([3, 1]), 0.5, 1.0)) == pytest.approx(
        0.046875
    )


def test_singleton_classes_increase_new_class_prior():
    two_class_prior, singleton_prior = (
        np.exp(compute_log_class_prior(sizes)) for sizes in [(10, 10), (12, *[1] * 8)]
    )
    assert (
        singleton_prior[-1] / singleton_prior.sum()
        > 3 * two_class_prior[-1] / two_class_prior.sum()
    )


@pytest.mark.parametrize(
    ("fits", "expected"),
    [
        ([[0, -9], [0, -9]], ("uncertainty", 0)),
        ([[0, -9], [-9, 0]], ("uncertainty", 1)),
        ([[0, -9], [-50, -50]], ("uncertainty", 1)),
        ([[-50, -50], [-50, -50]], ("novelty", 1)),
    ],
)
def test_committee_queries_on_disagreement_or_unanimous_new_class(fits, expected):
    assert score_committee(np.array(fits), -10, np.array([5, 5])) == expected


def test_disagreement_is_downweighted_between_normal_classes():
    posteriors = np.array([[0.9, 0.1, 0.0], [0.1, 0.8, 0.1]])
    assert compute_disagreement(posteriors, np.array([False, True, False])) == pytest.approx(0.75)
    assert compute_disagreement(posteriors, np.array([False, False, True])) == pytest.approx(0.45)
    assert compute_disagreement(np.ones((3, 1)), np.array([True])) == 0


def test_vote_entropy_is_zero_if_unanimous_and_one_if_uniform():
    assert compute_vote_entropy(np.eye(3)[[0, 0, 0]]) == 0
    assert compute_vote_entropy(np.eye(3)) == pytest.approx(1)
    assert compute_vote_entropy(np.ones((3, 1))) == 0


def test_published_methods_outperform_random_on_simulated_stream():
    random, adaptive, pitman_yor = (
        np.mean([run_word_stream(method, seed) for seed in range(12)], axis=0)
        for method in ("bayes-random", "adaptive", "pitman-yor")
    )
    assert min(adaptive[0], pitman_yor[0]) > random[0]
    assert adaptive[2] > 1.5 * random[2]


def test_delayed_labels_update_criterion_weights():
    words, classes = make_word_stream(400, np.random.default_rng(0))
    finder = StreamFinder("adaptive", rate=1)
    for label in range(4):
        finder.teach(words[np.argmax(classes == label)], label)
    queried = np.flatnonzero(finder.wants_many(words))
    assert finder.learner.weights.tolist() == [0.5, 0.5]
    for index in queried:
        finder.teach(words[index], classes[index])
    assert finder.learner.weights[0] != 0.5
    assert finder.learner.weights.sum() == pytest.approx(1)


def test_unsupervised_method_scores_rare_words_highest():
    words, classes = make_word_stream(1000, np.random.default_rng(0))
    finder = StreamFinder("unsupervised")
    assert not finder.wants_many(words).any()
    scores = finder.p_unusual(words)
    assert scores[classes >= 3].mean() > scores[classes < 3].mean() + 0.05
