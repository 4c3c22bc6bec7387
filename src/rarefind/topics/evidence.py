"""A document's marginal likelihood under fixed topics, by variational importance sampling.

Throughout, `phi` (n_distinct, n_topics) holds p(word | topic) for the document's distinct words and
its class's allowed topics, and `counts` (n_distinct,) holds the word counts.
"""

from math import lgamma
from typing import NamedTuple

import numpy as np

from rarefind.utils.arrays import Floats, Ints, jit_compile


class EvidenceEstimate(NamedTuple):
    log_probability: float
    effective_samples: float  # near 1, one sample dominates the estimate


def estimate_evidence(
    phi: Floats, counts: Ints, alpha: Floats, uniforms: Floats
) -> EvidenceEstimate:
    """Estimate log p(document) by Eq. 4, from `uniforms` of shape (n_tokens or more, n_samples).

    Using the same `uniforms` for all classes reduces the variance of their likelihood ratios.
    """
    phi = np.ascontiguousarray(phi)
    log_weights = _compute_log_weights(
        phi, counts, alpha, fit_proposal(phi, counts, alpha), uniforms
    )
    max_log_weight = log_weights.max()
    weights = np.exp(log_weights - max_log_weight)
    total = weights.sum()
    return EvidenceEstimate(
        max_log_weight + np.log(total / len(weights)), total**2 / (weights @ weights)
    )


@jit_compile
def fit_proposal(phi: Floats, counts: Ints, alpha: Floats) -> Floats:
    """Return the mean-field p(topic | word) of Eq. 3, shaped like `phi`.

    Any proposal leaves Eq. 4 unbiased, so the iteration stops once no topic's expected count
    changes by 0.01 or more.
    """
    n_distinct, n_topics = phi.shape
    q = phi * alpha
    expected_counts = alpha.copy()
    for v in range(n_distinct):
        q[v] /= q[v].sum()
        for k in range(n_topics):
            expected_counts[k] += counts[v] * q[v, k]
    for _ in range(50):
        updated_counts = alpha.copy()
        for v in range(n_distinct):
            total, self_count = 0.0, min(counts[v], 1)
            for k in range(n_topics):
                q[v, k] = phi[v, k] * (expected_counts[k] - self_count * q[v, k])
                total += q[v, k]
            for k in range(n_topics):
                q[v, k] /= total
                updated_counts[k] += counts[v] * q[v, k]
        max_change = np.abs(updated_counts - expected_counts).max()
        expected_counts = updated_counts
        if max_change < 0.01:
            break
    return q


@jit_compile
def _compute_log_weights(
    phi: Floats, counts: Ints, alpha: Floats, q: Floats, uniforms: Floats
) -> Floats:
    """Return log p(words, topics) - log q(topics) for each draw of the topics from q."""
    n_topics, n_samples = len(alpha), uniforms.shape[1]
    log_weights = np.full(n_samples, lgamma(alpha.sum()) - lgamma(alpha.sum() + counts.sum()))
    topic_counts = np.zeros((n_topics, n_samples), np.int32)
    offset = 0
    for v in range(len(counts)):
        word_uniforms = uniforms[offset : offset + counts[v]]
        offset += counts[v]
        low, cumulative = np.float32(0), 0.0
        for k in range(n_topics):
            cumulative += q[v, k]
            high = np.float32(cumulative if k < n_topics - 1 else 1)
            if high > low:
                log_ratio = np.log(phi[v, k] / q[v, k])
                for i in range(len(word_uniforms)):
                    for s in range(n_samples):  # innermost, so that it vectorises
                        is_drawn = (low <= word_uniforms[i, s]) & (word_uniforms[i, s] < high)
                        topic_counts[k, s] += is_drawn
                        log_weights[s] += log_ratio if is_drawn else 0.0
            low = high
    for k in range(n_topics):
        log_gamma_alpha = lgamma(alpha[k])
        for s in range(n_samples):
            if topic_counts[k, s]:
                log_weights[s] += lgamma(topic_counts[k, s] + alpha[k]) - log_gamma_alpha
    return log_weights
