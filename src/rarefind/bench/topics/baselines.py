"""Three baselines for the joint topic model: per-class LDA, supervised LDA and an SVM.

Each takes training counts, class indices (0 is typical) and test counts. It returns scores of
shape (n_test, n_rare), positive where that rare class scores higher than the typical class.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.svm import SVC

from rarefind.topics.corpus import Corpus, to_bags_of_words
from rarefind.topics.evidence import estimate_evidence
from rarefind.topics.gibbs import initialise_state, run_sweep
from rarefind.topics.locate import estimate_responsibilities, sample_categorical
from rarefind.topics.model import RareTopicModel
from rarefind.topics.training import fit_topics, smooth_counts
from rarefind.utils.arrays import Floats, Ints, jit_compile


def score_per_class_lda(train: Any, classes: Ints, test: Any, reference: RareTopicModel) -> Floats:
    """Fit one topic model per class, and compare their log evidence per token."""
    rng, n_words = np.random.default_rng(reference.seed), train.shape[1]
    documents, examples = (
        to_bags_of_words(test, reference.max_tokens),
        to_bags_of_words(train, reference.max_tokens),
    )
    uniforms = rng.random((reference.max_tokens, reference.n_samples), np.float32)
    columns = []
    for c in range(classes.max() + 1):
        class_examples = [examples[row] for row in np.flatnonzero(classes == c)]
        topic_mask = np.ones(
            (len(class_examples), min(reference.n_topics, len(class_examples))), bool
        )
        word_topic_counts, alpha, beta, _ = fit_topics(
            Corpus.from_documents(class_examples, n_words), topic_mask, reference.n_sweeps, rng
        )
        phi = smooth_counts(word_topic_counts, word_topic_counts.sum(axis=0), n_words, beta)
        columns.append(
            [
                estimate_evidence(phi[v], n, alpha, uniforms)[0] / max(1, int(n.sum()))
                for v, n in documents
            ]
        )
    return _subtract_typical_score(np.transpose(columns))


def score_supervised_lda(train: Any, classes: Ints, test: Any, reference: RareTopicModel) -> Floats:
    """Fit shared topics, with a softmax on topic proportions included in the Gibbs sampler.

    It uses the joint model's total number of topics, and balanced class weights.
    """
    rng, n_words = np.random.default_rng(reference.seed), train.shape[1]
    corpus = Corpus.from_documents(to_bags_of_words(train, reference.max_tokens), n_words)
    alpha, beta = np.full(reference.n_topics + classes.max(), 0.5), min(0.1, 10 / n_words)
    priors = np.tile(alpha, (len(classes), 1))
    state, lengths = (
        initialise_state(corpus, priors > 0, rng),
        np.maximum(1, np.diff(corpus.starts)),
    )
    softmax = LogisticRegression(alpha=0.1, class_weight="balanced", max_iter=500)
    for _ in range(reference.n_sweeps // 2):
        run_sweep(corpus, state, priors, beta, rng)
    for iteration in range(reference.n_sweeps // 7 + 1):
        if iteration % 10 == 0:
            softmax.fit(state.document_topic_counts / lengths[:, None], classes)
            eta = _expand_binary_weights(np.c_[softmax.coef_, softmax.intercept_].T)
        uniforms = rng.random(len(corpus.words))
        _run_supervised_sweep(*corpus[:2], *state, classes, eta, alpha[0], beta, uniforms)
    softmax.fit(state.document_topic_counts / lengths[:, None], classes)
    phi = smooth_counts(
        state.word_topic_counts.astype(float),
        state.word_topic_counts.sum(axis=0, dtype=float),
        n_words,
        beta,
    )
    topic_proportions = [
        n @ estimate_responsibilities(phi[v], n, alpha, rng, 10) / max(1, int(n.sum()))
        for v, n in to_bags_of_words(test, reference.max_tokens)
    ]
    return _subtract_typical_score(softmax.predict_log_proba(topic_proportions))


@jit_compile
def _run_supervised_sweep(
    words: Ints,
    starts: Ints,
    topics: Ints,
    document_counts: Ints,
    word_counts: Ints,
    classes: Ints,
    eta: Floats,
    alpha: float,
    beta: float,
    uniforms: Floats,
) -> None:
    """Run a Gibbs sweep weighted by p(class | topics). `eta`'s last row is the intercept."""
    n_words, n_topics = word_counts.shape
    topic_totals, weights = document_counts.sum(axis=0) + n_words * beta, np.empty(n_topics)
    for j in range(len(starts) - 1):
        length = max(1, starts[j + 1] - starts[j])
        factors = np.exp(eta[:-1] / length)
        odds = np.exp(eta[-1] + (document_counts[j] / length) @ eta[:-1])
        for i in range(starts[j], starts[j + 1]):
            v, k = words[i], topics[i]
            document_counts[j, k] -= 1
            word_counts[v, k] -= 1
            topic_totals[k] -= 1
            odds /= factors[k]
            for t in range(n_topics):
                total = 0.0
                for c in range(len(odds)):
                    total += odds[c] * factors[t, c]
                weights[t] = (document_counts[j, t] + alpha) * (word_counts[v, t] + beta)
                weights[t] *= factors[t, classes[j]] / (total * topic_totals[t])
            topics[i] = new_topic = sample_categorical(weights, uniforms[i] * weights.sum())
            document_counts[j, new_topic] += 1
            word_counts[v, new_topic] += 1
            topic_totals[new_topic] += 1
            odds *= factors[new_topic]


def score_svm(train: Any, classes: Ints, test: Any, kernel: str) -> Floats:
    """Separate each rare class from the rest, on standardised frequencies with balanced weights."""
    train_values, test_values = (
        normalize(csr_array(x, dtype=float), "l1").toarray() for x in (train, test)
    )
    scaler = StandardScaler().fit(train_values)
    train_values, test_values = scaler.transform(train_values), scaler.transform(test_values)
    train_kernel, test_kernel = (
        pairwise_kernels(x, train_values, kernel) for x in (train_values, test_values)
    )
    classifier = SVC(kernel="precomputed", class_weight="balanced", max_iter=1_000_000)
    rare_classes = range(1, classes.max() + 1)
    return np.transpose(
        [
            classifier.fit(train_kernel, classes == c).decision_function(test_kernel)
            for c in rare_classes
        ]
    )


def _expand_binary_weights(eta: Floats) -> Floats:
    """Add a zero column if `eta` is binary, for which scikit-learn stores one weight vector."""
    return np.ascontiguousarray(np.c_[np.zeros(len(eta)), eta] if eta.shape[1] == 1 else eta)


def _subtract_typical_score(scores: Floats) -> Floats:
    return scores[:, 1:] - scores[:, :1]
