"""The training schedule of the Gibbs sampler."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from rarefind.topics.corpus import Corpus
from rarefind.topics.gibbs import initialise_state, refit_alpha, refit_beta, run_sweep
from rarefind.utils.arrays import Floats, Ints, Mask
from rarefind.utils.progress import track_progress

N_ROUNDS = 10  # in each of two phases: refitting the priors, and collecting samples
MIN_CLASS_TOPIC_ALPHA = 1.0


class FittedTopics(NamedTuple):
    """The parameters estimated by one chain, averaged over the sampled `states`."""

    word_topic_counts: Floats  # (n_words, n_topics) mean token counts
    alpha: Floats  # (n_topics,)
    beta: float
    states: Ints  # (n_states, n_tokens) topic assignments

    def get_document_counts(self, corpus: Corpus, document: int) -> tuple[Ints, Floats]:
        """Return the distinct words of `document`, and its contribution to their topic counts."""
        span = slice(*corpus.starts[document : document + 2])
        words, word_indices = np.unique(corpus.words[span], return_inverse=True)
        counts = np.zeros((len(words), len(self.alpha)))
        np.add.at(counts, (word_indices, self.states[:, span]), 1)
        return words, counts / len(self.states)


def smooth_counts(
    word_topic_counts: Floats, topic_sizes: Floats, n_words: int, beta: float
) -> Floats:
    """Return p(word | topic) for rows of `word_topic_counts`, given the tokens per topic."""
    return (word_topic_counts + beta) / (topic_sizes + n_words * beta)


def fit_topics(corpus: Corpus, allowed: Mask, n_sweeps: int, rng: Generator) -> FittedTopics:
    """Run one chain. `allowed` (n_documents, n_topics) marks the topics that a document may use.

    The first 3/7 of `n_sweeps` are burn-in, the next 2/7 refit the priors, and the last 2/7 are
    averaged. Two departures from the paper keep an event in its class-specific topic. Rare examples
    are restricted to class-specific topics for most of the burn-in, so that no shared topic models
    the event. The alpha of a class-specific topic is at least 1, so that it cannot collapse to 0.
    """
    is_class_topic = ~allowed.all(axis=0)
    burn_in_allowed = np.where(
        (allowed & is_class_topic).any(axis=1, keepdims=True), allowed & is_class_topic, allowed
    )
    min_alpha = is_class_topic * MIN_CLASS_TOPIC_ALPHA
    alpha, beta = np.maximum(min_alpha, 0.5), min(0.1, 10 / corpus.n_words)
    sweeps_per_round = max(1, round(n_sweeps / (3.5 * N_ROUNDS)))
    first_round = min(0, 2 * N_ROUNDS - n_sweeps // sweeps_per_round)
    state = initialise_state(corpus, burn_in_allowed, rng)
    word_topic_counts, sampled_states = np.zeros(state.word_topic_counts.shape), []
    for round_index in track_progress(range(first_round, 2 * N_ROUNDS), "Learning topics"):
        priors = np.where(burn_in_allowed if round_index < first_round / 3 else allowed, alpha, 0.0)
        for _ in range(sweeps_per_round):
            run_sweep(corpus, state, priors, beta, rng)
        if round_index >= N_ROUNDS:
            word_topic_counts += state.word_topic_counts
            sampled_states.append(state.topics.copy())
        elif round_index >= 0:
            alpha = np.maximum(min_alpha, refit_alpha(state.document_topic_counts, allowed, alpha))
            beta = refit_beta(state.word_topic_counts, beta)
    return FittedTopics(word_topic_counts / N_ROUNDS, alpha, beta, np.array(sampled_states))
