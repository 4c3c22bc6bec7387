"""Categorical naive Bayes with Dirichlet priors (Loy, Xiang and Gong, ACCV 2010).

An item has D categorical features (the paper's regions), each of which takes one of V values
(words). `counts` and the word probabilities `theta` have shape (n_classes, D, V). `words` has shape
(n_items, D).
"""

from typing import cast

import numpy as np
from numpy.random import Generator
from scipy.special import softmax

from rarefind.utils.arrays import Floats, Ints

PSEUDO_COUNT = 0.1
"""The Dirichlet concentration. A value of 1 would dominate the counts of a class with one item."""


def estimate_word_probabilities(counts: Floats, prior: float = PSEUDO_COUNT) -> Floats:
    """Return p(word | class, region), the posterior mean, in the shape of `counts`."""
    smoothed = counts + prior
    return cast(Floats, smoothed / smoothed.sum(axis=-1, keepdims=True))


def count_class_items(counts: Floats) -> Floats:
    return counts[:, 0].sum(axis=1)


def compute_log_likelihood(theta: Floats, words: Ints) -> Floats:
    """Return ln p(item | class), shape (n_items, n_classes)."""
    log_theta = np.log(theta)
    return cast(Floats, sum(log_theta[:, i, word].T for i, word in enumerate(words.T)))


def compute_posterior(log_likelihoods: Floats, class_sizes: Floats) -> Floats:
    """Return p(class | item) along the last axis, under a class prior of `class_sizes` + 1."""
    return cast(Floats, softmax(log_likelihoods + np.log(class_sizes + 1), axis=-1))


def compute_likelihood_criterion(theta: Floats, class_sizes: Floats, words: Ints) -> Floats:
    """Return each item's negative log-likelihood under its predicted class, scaled to [0, 1].

    0 is the class's most probable item and 1 its least probable. Min-max scaling of the likelihood
    itself would put nearly every item at 1.
    """
    log_likelihoods = compute_log_likelihood(theta, words)
    predicted = (log_likelihoods + np.log(class_sizes + 1)).argmax(axis=1)
    max_log_likelihood = np.log(theta.max(axis=2)).sum(axis=1)[predicted]
    span = max_log_likelihood - np.log(theta.min(axis=2)).sum(axis=1)[predicted]
    difference = max_log_likelihood - log_likelihoods[np.arange(len(words)), predicted]
    scores: Floats = np.divide(difference, span, out=np.ones(len(words)), where=span > 0)
    return scores.clip(0, 1)


def sample_log_likelihoods(counts: Floats, item: Ints, n_members: int, rng: Generator) -> Floats:
    """Return ln p(`item` | class) under posterior samples of theta, shape (n_members, n_classes).

    Only the observed word's probability is needed, and its marginal is a Beta distribution.
    """
    word_counts = counts[:, np.arange(len(item)), item] + PSEUDO_COUNT
    other_counts = (count_class_items(counts) + counts.shape[2] * PSEUDO_COUNT)[
        :, None
    ] - word_counts
    draws = rng.beta(word_counts, other_counts, (n_members, *word_counts.shape))
    return cast(Floats, np.log(np.maximum(draws, 1e-300)).sum(axis=2))


def compute_symmetric_kl(before: Floats, after: Floats) -> float:
    """Return the symmetric Kullback-Leibler divergence between two word probability tables."""
    return float(np.sum((before - after) * np.log(before / after)) / 2)
