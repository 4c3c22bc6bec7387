"""Inference of each word's topic in a document, by Gibbs sampling with fixed topics."""

import numpy as np
from numpy.random import Generator

from rarefind.utils.arrays import Floats, Ints, jit_compile

BURN_IN_SWEEPS = 20


@jit_compile
def estimate_responsibilities(
    phi: Floats, counts: Ints, alpha: Floats, rng: Generator, n_sweeps: int = 50
) -> Floats:
    """Return p(topic | word, document), shape (n_distinct, n_topics) like `phi`, by Eq. 5.

    It averages the conditionals instead of the samples, and pools the tokens of one word, which are
    exchangeable. A word with a count of 0 gets the conditional of one additional token.
    """
    n_distinct, n_topics = phi.shape
    topics = np.zeros(counts.sum(), np.int64)
    topic_totals = alpha.copy()
    weights = np.empty(n_topics)
    mean = np.zeros((n_distinct, n_topics))
    for sweep_index in range(-BURN_IN_SWEEPS, n_sweeps):
        i = 0
        for v in range(n_distinct):
            n_visits = max(counts[v], 1)
            for _ in range(n_visits):
                if (
                    counts[v] and sweep_index > -BURN_IN_SWEEPS
                ):  # the first sweep initialises `topics`
                    topic_totals[topics[i]] -= 1
                total = 0.0
                for k in range(n_topics):
                    weights[k] = topic_totals[k] * phi[v, k]
                    total += weights[k]
                if sweep_index >= 0:
                    for k in range(n_topics):
                        mean[v, k] += weights[k] / (total * n_visits * n_sweeps)
                if counts[v]:
                    topics[i] = sample_categorical(weights, rng.random() * total)
                    topic_totals[topics[i]] += 1
                    i += 1
    return mean


@jit_compile
def sample_categorical(weights: Floats, target: float) -> int:
    """Return the first index at which the cumulative sum of `weights` exceeds `target`."""
    index, cumulative = 0, 0.0
    for k in range(len(weights) - 1):
        cumulative += weights[k]
        index += cumulative <= target
    return index
