"""The sampler, evidence and localisation, against exact enumeration of topic assignments."""

from itertools import product

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln, logsumexp

from rarefind.topics.corpus import Corpus
from rarefind.topics.evidence import estimate_evidence
from rarefind.topics.gibbs import build_state, compute_log_joint, initialise_state, run_sweep
from rarefind.topics.locate import estimate_responsibilities
from rarefind.utils.arrays import Floats, Ints
from rarefind.utils.result_table import ResultTable

# Three words and three topics, of which the last is rare.
PHI = np.array([[0.6, 0.1, 0.1], [0.3, 0.6, 0.1], [0.1, 0.3, 0.8]])
ALPHA, BETA = np.array([0.5, 1, 0.25]), 0.5
COUNTS = np.array([1, 1, 3])
CORPUS = Corpus(np.array([0, 1, 0, 2, 2, 1], np.uint32), np.array([0, 3, 6]), 3)
TOPIC_MASK = np.array([[True, True, False], [True, True, True]])
N_DRAWS = 20_000


def enumerate_document(phi: Floats, counts: Ints, alpha: Floats) -> tuple[float, Ints, Floats]:
    """Return log p(document), every assignment of topics, and each one's posterior."""
    words = np.repeat(np.arange(len(counts)), counts)
    states = np.array(list(product(range(len(alpha)), repeat=len(words))))
    topic_counts = (states[..., None] == np.arange(len(alpha))).sum(axis=1)
    log_joints = np.log(phi[words, states]).sum(1) + (
        gammaln(topic_counts + alpha) - gammaln(alpha)
    ).sum(1)
    log_joints += gammaln(alpha.sum()) - gammaln(alpha.sum() + len(words))
    return logsumexp(log_joints), states, np.exp(log_joints - logsumexp(log_joints))


def enumerate_corpus() -> tuple[float, Ints, Floats]:
    """Return the evidence, assignments and posteriors of `CORPUS`, with phi integrated out."""
    states = np.array(list(product(*map(np.flatnonzero, TOPIC_MASK.repeat(3, axis=0)))))
    log_joints = np.array(
        [compute_log_joint(build_state(CORPUS, s, 3), TOPIC_MASK * ALPHA, BETA) for s in states]
    )
    return logsumexp(log_joints), states, np.exp(log_joints - logsumexp(log_joints))


def sample_chain(n_sweeps: int, rng: Generator) -> Ints:
    """Return the six training tokens' topics after each sweep."""
    state, samples = initialise_state(CORPUS, TOPIC_MASK, rng), np.empty((n_sweeps, 6), int)
    for row in samples:
        run_sweep(CORPUS, state, TOPIC_MASK * ALPHA, BETA, rng)
        row[:] = state.topics
    return samples


def compare_with_enumeration() -> ResultTable:
    rng = np.random.default_rng(0)
    uniforms, comparisons = rng.random((COUNTS.sum(), N_DRAWS), np.float32), []
    for name, k in (("typical", 2), ("rare", 3)):
        exact, states, posterior = enumerate_document(PHI[:, :k], COUNTS, ALPHA[:k])
        estimate = estimate_evidence(PHI[:, :k], COUNTS, ALPHA[:k], uniforms).log_probability
        comparisons.append((f"evidence: ln p(document) if {name}", exact, estimate))
    rare_responsibilities = estimate_responsibilities(PHI, COUNTS, ALPHA, rng, N_DRAWS)[:, 2]
    for v, exact in enumerate(posterior @ (states[:, :3] == 2)):
        comparisons.append(
            (f"localisation: word {v} is in the rare topic", exact, rare_responsibilities[v])
        )
    _, states, posterior = enumerate_corpus()
    sample_means = np.mean(sample_chain(N_DRAWS, rng)[:, 3:] == 2, axis=0)
    for i, exact in enumerate(posterior @ (states[:, 3:] == 2)):
        comparisons.append((f"sampler: token {i} is in the rare topic", exact, sample_means[i]))
    return ResultTable(
        f"Against exact enumeration ({N_DRAWS:,} draws)",
        [
            {"quantity": name, "exact": f"{a:.6f}", "estimate": f"{b:.4f}"}
            for name, a, b in comparisons
        ],
    )
