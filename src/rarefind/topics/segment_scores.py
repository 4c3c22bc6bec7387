"""Anomaly scores for the segments of a long example, under topics fitted to typical documents."""

from typing import Any

import numpy as np
from scipy.special import xlogy

from rarefind.topics.corpus import Corpus, to_bags_of_words
from rarefind.topics.evidence import estimate_evidence
from rarefind.topics.model import RareTopicModel
from rarefind.topics.training import fit_topics, smooth_counts
from rarefind.utils.arrays import Floats, Mask

N_SWEEPS, N_SAMPLES = 70, 8  # ranking needs only an approximate model


def score_segments(typical_counts: Any, segment_counts: Any, model: RareTopicModel) -> Floats:
    """Return each segment's log-likelihood under its word frequencies, minus its log evidence.

    The evidence uses topics fitted to `typical_counts` with the parameters of `model`. Both count
    matrices have shape (n_documents, n_words). Unlike perplexity, the score does not increase with
    a segment's entropy alone.
    """
    rng, n_words = np.random.default_rng(model.seed), typical_counts.shape[1]
    corpus = Corpus.from_documents(to_bags_of_words(typical_counts, model.max_tokens), n_words)
    allowed = np.ones((typical_counts.shape[0], model.n_topics), bool)
    word_topic_counts, alpha, beta, _ = fit_topics(corpus, allowed, N_SWEEPS, rng)
    phi = smooth_counts(word_topic_counts, word_topic_counts.sum(axis=0), n_words, beta)
    uniforms = rng.random((model.max_tokens, N_SAMPLES), np.float32)
    return np.array(
        [
            xlogy(counts, counts / max(1, int(counts.sum()))).sum()
            - estimate_evidence(phi[words], counts, alpha, uniforms)[0]
            for words, counts in to_bags_of_words(segment_counts, model.max_tokens)
        ]
    )


def mask_high_scores(scores: Floats) -> Mask:
    """Return a mask of the `scores` that are at least halfway from the median to the maximum."""
    return np.asarray(scores >= (np.median(scores) + scores.max()) / 2)
