"""Collapsed Gibbs sampling of topics, where a document's class restricts its topics.

The model is that of Hospedales, Li, Gong and Xiang (2011). Equation numbers are those of
docs/methods/topic-model.md.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import digamma, gammaln

from rarefind.topics.corpus import Corpus
from rarefind.utils.arrays import Floats, Ints, Mask, jit_compile

ALPHA_RANGE = (0.01, 50.0)
BETA_RANGE = (0.001, 10.0)


class GibbsState(NamedTuple):
    """Each token's topic assignment, and the two count matrices derived from the assignments."""

    topics: Ints  # (n_tokens,)
    document_topic_counts: Ints  # (n_documents, n_topics)
    word_topic_counts: Ints  # (n_words, n_topics)


def build_state(corpus: Corpus, topics: Ints, n_topics: int) -> GibbsState:
    """Return the state whose token assignments are `topics`."""
    n_documents = len(corpus.starts) - 1
    documents = np.repeat(np.arange(n_documents), np.diff(corpus.starts))

    def count_topics(rows: Ints, n_rows: int) -> Ints:
        counts = np.bincount(rows * n_topics + topics, minlength=n_rows * n_topics)
        return counts.reshape(n_rows, n_topics).astype(np.int32)

    word_topic_counts = count_topics(corpus.words.astype(np.int64), corpus.n_words)
    return GibbsState(
        topics.astype(np.uint16), count_topics(documents, n_documents), word_topic_counts
    )


def initialise_state(corpus: Corpus, allowed: Mask, rng: Generator) -> GibbsState:
    """Assign each token a random topic that `allowed` (n_documents, n_topics) permits."""
    lengths = np.diff(corpus.starts)
    topics = [rng.choice(np.flatnonzero(row), n) for row, n in zip(allowed, lengths, strict=True)]
    return build_state(corpus, np.concatenate(topics), allowed.shape[1])


def run_sweep(
    corpus: Corpus, state: GibbsState, priors: Floats, beta: float, rng: Generator
) -> None:
    """Resample every token's topic by Eq. 2, updating `state` in place.

    `priors` (n_documents, n_topics) is alpha where a document may use a topic, and otherwise 0.
    """
    uniforms = rng.random(len(corpus.words), dtype=np.float32)
    _resample_topics(corpus.words, corpus.starts, *state, priors, beta, uniforms)


@jit_compile
def _resample_topics(
    words: Ints,
    starts: Ints,
    topics: Ints,
    document_topic_counts: Ints,
    word_topic_counts: Ints,
    priors: Floats,
    beta: float,
    uniforms: Floats,
) -> None:
    """Sample exactly from Eq. 2, testing first whether the token keeps its current topic.

    Most tokens do. Then no count changes, and the sum over topics is reused for the next token of
    the same word. Only a token that changes topic needs a search.
    """
    n_words, n_topics = word_topic_counts.shape
    topic_totals = document_topic_counts.sum(axis=0) + n_words * beta
    # The factors of Eq. 2 that do not depend on the word, with and without the current token.
    factors, held_out_factors = np.empty(n_topics), np.empty(n_topics)
    weights, half = np.empty(n_topics), np.uint64(n_topics // 2)
    for j in range(len(starts) - 1):
        document_totals = document_topic_counts[j] + priors[j]
        for k in range(n_topics):
            factors[k], held_out_factors[k] = (
                document_totals[k] / topic_totals[k],
                (document_totals[k] - 1) / (topic_totals[k] - 1),
            )
        cached_word, total = -1, 0.0
        for i in range(np.uint64(starts[j]), np.uint64(starts[j + 1])):
            v, old = words[i], topics[i]
            if v != cached_word:
                cached_word, total = v, 0.0
                for k in range(n_topics):
                    weights[k] = factors[k] * (word_topic_counts[v, k] + beta)
                    total += weights[k]
            current_weight, other_weight = (
                held_out_factors[old] * (word_topic_counts[v, old] - 1 + beta),
                total - weights[old],
            )
            target = uniforms[i] * (current_weight + other_weight) - current_weight
            if target < 0:
                continue
            # A branch-free search from both ends halves the dependency chain of the additions.
            previous_weight, weights[old] = weights[old], 0.0
            new, low, high = np.uint64(0), 0.0, other_weight
            for k in range(half):
                low += weights[k]
                new += np.uint64(low <= target)
                high -= weights[np.uint64(n_topics - 1 - k)]
                new += np.uint64(high <= target)
            if n_topics % 2 == 0:
                new -= np.uint64(high <= target)
            if weights[new] == 0:  # reachable only through rounding error
                weights[old] = previous_weight
                continue
            topics[i] = new
            document_topic_counts[j, old] -= 1
            document_topic_counts[j, new] += 1
            word_topic_counts[v, old] -= 1
            word_topic_counts[v, new] += 1
            document_totals[old] -= 1
            document_totals[new] += 1
            topic_totals[old] -= 1
            topic_totals[new] += 1
            factors[old], held_out_factors[old] = (
                held_out_factors[old],
                (document_totals[old] - 1) / (topic_totals[old] - 1),
            )
            factors[new], held_out_factors[new] = (
                document_totals[new] / topic_totals[new],
                factors[new],
            )
            total = other_weight + current_weight - weights[new]
            weights[old], weights[new] = (
                current_weight,
                factors[new] * (word_topic_counts[v, new] + beta),
            )
            total += weights[new]


def compute_log_joint(state: GibbsState, priors: Floats, beta: float) -> float:
    """Return log p(words, topics | classes), Eq. 1."""

    def compute_log_polya(counts: Ints, prior: Floats) -> float:
        is_nonzero, total = counts > 0, prior.sum(axis=1)
        log_rising_factorials = gammaln(counts[is_nonzero] + prior[is_nonzero]) - gammaln(
            prior[is_nonzero]
        )
        return float(
            log_rising_factorials.sum()
            + np.sum(gammaln(total) - gammaln(total + counts.sum(axis=1)))
        )

    topic_word_counts = state.word_topic_counts.T
    return compute_log_polya(state.document_topic_counts, priors) + compute_log_polya(
        topic_word_counts, np.full(topic_word_counts.shape, beta)
    )


def refit_alpha(
    document_topic_counts: Ints, allowed: Mask, alpha: Floats, n_steps: int = 5
) -> Floats:
    """Run `n_steps` of Minka's fixed-point iteration. A topic sums over its `allowed` documents."""
    lengths = document_topic_counts.sum(axis=1)
    documents, topics = np.nonzero(document_topic_counts)
    counts = document_topic_counts[documents, topics]
    for _ in range(n_steps):
        totals = allowed @ alpha
        numerators = np.bincount(
            topics, digamma(counts + alpha[topics]) - digamma(alpha)[topics], len(alpha)
        )
        denominators = (digamma(lengths + totals) - digamma(totals)) @ allowed
        ratio = np.divide(numerators, denominators, out=np.ones(len(alpha)), where=denominators > 0)
        alpha = np.clip(alpha * ratio, *ALPHA_RANGE)
    return alpha


def refit_beta(word_topic_counts: Ints, beta: float, n_steps: int = 5) -> float:
    """Run `n_steps` of Minka's fixed-point iteration for the symmetric topic-word prior."""
    n_words, topic_sizes = len(word_topic_counts), word_topic_counts.sum(axis=0)
    counts, multiplicities = np.unique(word_topic_counts[word_topic_counts > 0], return_counts=True)
    for _ in range(n_steps if counts.size else 0):
        numerator = multiplicities @ (digamma(counts + beta) - digamma(beta))
        denominator = n_words * np.sum(
            digamma(topic_sizes + n_words * beta) - digamma(n_words * beta)
        )
        beta = float(np.clip(beta * numerator / denominator, *BETA_RANGE))
    return beta
