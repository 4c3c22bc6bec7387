"""The weakly supervised joint topic model, as a scikit-learn estimator."""

from collections.abc import Hashable, Iterable, Iterator
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, issparse
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from rarefind.errors import RarefindError
from rarefind.migrations.event_model import migrate_event_model
from rarefind.storage import archive
from rarefind.storage.objects import check_format, deserialize, report_damage, serialize
from rarefind.topics.corpus import BagOfWords, Corpus, to_bags_of_words
from rarefind.topics.evidence import estimate_evidence
from rarefind.topics.locate import estimate_responsibilities
from rarefind.topics.schemas import TOPIC_MODEL_FORMAT, iterate_topic_schemas
from rarefind.topics.threshold import estimate_threshold
from rarefind.topics.training import FittedTopics, fit_topics, smooth_counts
from rarefind.utils import limits
from rarefind.utils.arrays import Floats, Ints, Mask
from rarefind.utils.progress import track_progress

MAX_CALIBRATION_DOCUMENTS = 1000
MIN_THRESHOLD = float(np.log(2))  # prior odds of at least 2:1 for the typical class

DocumentTerms = tuple[Floats, Ints]
"""The rows of p(word | topic) for a document's distinct words, and the word counts."""


class RareTopicModel(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Learn rare classes from document-level labels, with as few as one example per class.

    Every document may use the shared topics. Each rare class also has class-specific topics, which
    model the words that distinguish its examples from typical documents (Hospedales, Li, Gong and
    Xiang, 2011).

    Parameters
    ----------
    n_topics : int, default=20
        Number of shared topics.
    typical : Hashable or None, default=None
        Label of the typical class. None selects the most frequent label.
    seed : int or None, default=0
        Seed of the random number generator.
    false_alarm_rate : float, default=0.02
        Target fraction of typical documents predicted as rare. It can be changed without refitting.
    n_own_topics : int, default=1
        Number of class-specific topics per rare class.
    n_sweeps : int, default=350
        Number of Gibbs sweeps over the training tokens.
    n_samples : int, default=100
        Number of importance samples per document and class.
    max_tokens : int, default=2000
        Longer documents are subsampled to this many tokens.

    Attributes
    ----------
    components_ : ndarray of shape (n_all_topics, n_words)
        p(word | topic). The shared topics come first.
    allowed_ : ndarray of bool, shape (n_classes, n_all_topics)
        The topics that each of `classes_` may use.
    alpha_ : ndarray of shape (n_all_topics,)
        The fitted Dirichlet prior on a document's topic proportions.
    beta_ : float
        The fitted symmetric Dirichlet prior on a topic's word probabilities.
    typical_scores_ : ndarray
        Scores of typical training documents, each with its counts held out.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> counts = rng.poisson([9, 6, 3, 0.1, 0.1], (50, 5))
    >>> counts[-1, 3] += 8
    >>> model = RareTopicModel(n_topics=2, seed=0).fit(counts, ["normal"] * 49 + ["jam"])
    >>> model.predict([[8, 7, 2, 0, 0], [10, 5, 4, 6, 0]]).tolist()
    ['normal', 'jam']
    >>> int(model.locate([[10, 5, 4, 6, 0]], "jam").argmax())
    3
    """

    def __init__(
        self,
        n_topics: int = 20,
        typical: Hashable | None = None,
        seed: int | None = 0,
        *,
        false_alarm_rate: float = 0.02,
        n_own_topics: int = 1,
        n_sweeps: int = 350,
        n_samples: int = 100,
        max_tokens: int = 2000,
    ) -> None:
        self.n_topics = n_topics
        self.typical = typical
        self.seed = seed
        self.false_alarm_rate = false_alarm_rate
        self.n_own_topics = n_own_topics
        self.n_sweeps = n_sweeps
        self.n_samples = n_samples
        self.max_tokens = max_tokens

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit the topics, and calibrate the alarm threshold.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_documents, n_words)
            Word counts.
        y : array-like of shape (n_documents,)
            Class labels.
        groups : array-like of shape (n_documents,), optional
            Group ids, such as recordings. A group's documents are held out together in calibration.

        Returns
        -------
        Self
            The fitted model.
        """
        self.validate_parameters()
        X, y = validate_data(self, X, y, accept_sparse="csr")
        check_non_negative(X, type(self).__name__)
        check_classification_targets(y)
        self.classes_, classes = np.unique(y, return_inverse=True)
        limits.CLASSES.check_size(len(self.classes_), "The list of labels")
        self.typical_index_ = self._find_typical_index(classes)
        self.allowed_ = _build_topic_mask(
            len(self.classes_), self.typical_index_, self.n_topics, self.n_own_topics
        )
        corpus = Corpus.from_documents(to_bags_of_words(X, self.max_tokens), X.shape[1])
        lengths = np.diff(corpus.starts)
        for label in self.classes_[np.bincount(classes, lengths) == 0].tolist():
            raise RarefindError(f"Every example of {label!r} is empty. Add an example with tokens.")
        rng = np.random.default_rng(self.seed)
        topics = fit_topics(corpus, self.allowed_[classes], self.n_sweeps, rng)
        self.alpha_, self.beta_, self.topic_sizes_ = (
            topics.alpha,
            topics.beta,
            topics.word_topic_counts.sum(0),
        )
        self.components_ = smooth_counts(
            topics.word_topic_counts, self.topic_sizes_, corpus.n_words, self.beta_
        ).T
        self.observed_word_mask_: Mask = topics.word_topic_counts.sum(axis=1) > 0
        self.median_document_length_ = float(np.median(lengths[lengths > 0]))
        self.inference_seed_ = int(rng.integers(2**32))
        typical_rows = rng.permutation(np.flatnonzero(classes == self.typical_index_))
        groups = np.arange(len(y)) if groups is None else np.asarray(groups)
        held_out = self._iter_held_out_documents(
            corpus, topics, typical_rows[:MAX_CALIBRATION_DOCUMENTS], groups
        )
        scores = self._score_documents(held_out)
        self.typical_scores_ = np.delete(scores, self.typical_index_, axis=1).max(axis=1)
        return self

    @property
    def threshold_(self) -> float:
        """The event score above which a document is predicted as rare."""
        self.validate_parameters()
        return max(MIN_THRESHOLD, estimate_threshold(self.typical_scores_, self.false_alarm_rate))

    def log_evidence(self, X: Any) -> tuple[Floats, Floats]:
        """Estimate log p(document | class), ignoring words that did not occur in training.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_documents, n_words)
            Word counts.

        Returns
        -------
        log_evidence : ndarray of shape (n_documents, n_classes)
            The importance sampling estimates.
        effective_samples : ndarray of shape (n_documents, n_classes)
            The effective sample size of each estimate.
        """
        return self._estimate_evidence(self._iter_documents(X))[:2]

    def event_scores(self, X: Any) -> Floats:
        """Return log p(document | class) - log p(document | typical).

        The score of a document that is longer than the training median is scaled to the median
        length, so that one threshold applies to all lengths.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_documents, n_words)
            Word counts.

        Returns
        -------
        ndarray of shape (n_documents, n_classes)
            Log-likelihood ratios, in the order of `classes_`.
        """
        return self._score_documents(self._iter_documents(X))

    def predict_log_proba(self, X: Any) -> Floats:
        """Return log p(class | document), under the class prior that gives `false_alarm_rate`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_documents, n_words)
            Word counts.

        Returns
        -------
        ndarray of shape (n_documents, n_classes)
            Log-probabilities, in the order of `classes_`.
        """
        log_odds = self.event_scores(X) - self.threshold_
        log_odds[:, self.typical_index_] = 0
        return np.asarray(log_softmax(log_odds, axis=1))

    def predict_proba(self, X: Any) -> Floats:
        """Return p(class | document), under the class prior that gives `false_alarm_rate`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_documents, n_words)
            Word counts.

        Returns
        -------
        ndarray of shape (n_documents, n_classes)
            Probabilities, in the order of `classes_`.
        """
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> Any:
        """Return the most probable class of each document.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_documents, n_words)
            Word counts.

        Returns
        -------
        ndarray of shape (n_documents,)
            Elements of `classes_`.
        """
        class_indices = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def locate(self, X: Any, label: Hashable | None = None) -> Any:
        """Return the probability that each word of each document belongs to a rare event.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_documents, n_words)
            Word counts.
        label : Hashable, optional
            Class of the event. The default is each document's predicted class.

        Returns
        -------
        ndarray or sparse array of shape (n_documents, n_words)
            Posterior mass on the class-specific topics. It is sparse if `X` is.
        """
        documents = self._validate_documents(X)
        labels = self.predict(X).tolist() if label is None else [label] * len(documents)
        probabilities = [
            self.infer_word_topics(bag, name)[:, self.n_topics :].sum(axis=1)
            for bag, name in zip(track_progress(documents, "Locating"), labels, strict=True)
        ]
        words = np.concatenate([bag.words for bag in documents])
        starts = np.cumsum([0, *map(len, probabilities)])
        result = csr_array(
            (np.concatenate(probabilities), words, starts),
            (len(probabilities), len(self.observed_word_mask_)),
        )
        return result if issparse(X) else result.toarray()

    def infer_word_topics(self, bag: BagOfWords, label: Hashable) -> Floats:
        """Return p(topic | word) in `bag` given class `label`, (n_distinct, n_all_topics)."""
        allowed, is_seen = (
            self.allowed_[self._get_class_index(label)],
            self.observed_word_mask_[bag.words],
        )
        phi = np.ascontiguousarray(self.components_.T[bag.words[is_seen]][:, allowed])
        rng = np.random.default_rng(self.inference_seed_)
        posteriors = np.zeros((len(is_seen), len(allowed)))
        posteriors[np.ix_(is_seen, allowed)] = estimate_responsibilities(
            phi, bag.counts[is_seen], self.alpha_[allowed], rng
        )
        return posteriors

    def compute_contrast(self, words: Ints, label: Hashable) -> Floats:
        """Return p(event | word) for class `label`, with equal priors on event and typical."""
        is_shared = np.arange(len(self.alpha_)) < self.n_topics
        is_class_topic = self.allowed_[self._get_class_index(label)] & ~is_shared
        phi, topic_sizes = self.components_.T[words], self.topic_sizes_ + 1
        p_event, p_typical = (
            phi[..., mask] @ topic_sizes[mask] / topic_sizes[mask].sum()
            for mask in (is_class_topic, is_shared)
        )
        return np.asarray(self.observed_word_mask_[words] * p_event / (p_event + p_typical))

    def save(self, path: str | Path) -> None:
        """Write the fitted model as an .npz file that holds no pickle.

        Parameters
        ----------
        path : str or Path
            The output file.
        """
        archive.write(path, {"topic_model": self.to_saved()})

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Load a fitted model.

        Parameters
        ----------
        path : str or Path
            A file that `save` or `rarefind events fit` wrote.
        """
        parts = archive.read(path)
        with report_damage(str(path)):
            return cls.from_saved(migrate_event_model(parts)["topic_model"], str(path))

    def to_saved(self) -> archive.ArchivePart:
        check_is_fitted(self)
        return serialize(self, iterate_topic_schemas(type(self)), TOPIC_MODEL_FORMAT)

    @classmethod
    def from_saved(cls, part: archive.ArchivePart, file_name: str) -> Self:
        check_format(part, TOPIC_MODEL_FORMAT, file_name)
        return deserialize(part, iterate_topic_schemas(cls), cls)

    def validate_parameters(self) -> None:
        for name in ("n_topics", "n_own_topics", "n_sweeps", "n_samples", "max_tokens"):
            if not isinstance(value := getattr(self, name), Integral) or int(value) < 1:
                raise RarefindError(f"{name} must be an integer of at least 1, not {value!r}.")
        if not 0 < self.false_alarm_rate < 1:
            raise RarefindError(
                f"false_alarm_rate must be between 0 and 1, not {self.false_alarm_rate!r}."
            )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        tags.classifier_tags.poor_score = True  # on blobs of real numbers, which are not counts
        return tags

    def _get_class_index(self, label: Hashable) -> int:
        if label not in (labels := self.classes_.tolist()):
            listed = ", ".join(map(repr, labels[:12]))
            raise RarefindError(f"No example has the label {label!r}. The labels are {listed}.")
        return int(labels.index(label))

    def _find_typical_index(self, classes: Ints) -> int:
        if len(self.classes_) == 1:
            raise RarefindError(
                f"There is only one class, {self.classes_.tolist()[0]!r}. "
                "Give typical examples, and at least one of a rare class."
            )
        if self.typical is None:
            return int(np.bincount(classes).argmax())
        return self._get_class_index(self.typical)

    def _validate_documents(self, X: Any) -> list[BagOfWords]:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", reset=False)
        check_non_negative(X, type(self).__name__)
        return to_bags_of_words(X, self.max_tokens)

    def _iter_documents(self, X: Any) -> Iterator[DocumentTerms]:
        return map(self._prepare_document, track_progress(self._validate_documents(X), "Scoring"))

    def _prepare_document(self, bag: BagOfWords) -> DocumentTerms:
        is_scored = self.observed_word_mask_[bag.words] & (bag.counts > 0)
        return self.components_.T[bag.words[is_scored]], bag.counts[is_scored]

    def _iter_held_out_documents(
        self, corpus: Corpus, topics: FittedTopics, rows: Ints, groups: Ints
    ) -> Iterator[DocumentTerms]:
        """Yield the training documents `rows`, with their group's counts removed from phi."""
        for group in track_progress(dict.fromkeys(groups[rows].tolist()), "Setting the alarm"):
            members = {
                row: topics.get_document_counts(corpus, row)
                for row in np.flatnonzero(groups == group).tolist()
            }
            words, word_indices = np.unique(
                np.concatenate([w for w, _ in members.values()]), return_inverse=True
            )
            group_counts = np.zeros((len(words), len(self.topic_sizes_)))
            np.add.at(
                group_counts,
                word_indices,
                np.concatenate([document_counts for _, document_counts in members.values()]),
            )
            for row in rows[groups[rows] == group]:
                indices, document_counts = np.searchsorted(words, members[row][0]), members[row][1]
                remaining_counts = np.maximum(
                    topics.word_topic_counts[words[indices]] - group_counts[indices], 0
                )
                is_seen, topic_sizes = (
                    remaining_counts.sum(axis=1) > 0.5,
                    self.topic_sizes_ - group_counts.sum(axis=0),
                )
                phi = smooth_counts(
                    remaining_counts[is_seen], topic_sizes, corpus.n_words, self.beta_
                )
                yield phi, np.rint(document_counts.sum(axis=1)).astype(np.int64)[is_seen]

    def _estimate_evidence(self, documents: Iterable[DocumentTerms]) -> tuple[Floats, Floats, Ints]:
        """Return log evidence, effective sample sizes and lengths of `documents`.

        All documents use the same random numbers, so a result does not depend on its batch.
        """
        rng = np.random.default_rng(self.inference_seed_)
        uniforms = np.empty((0, self.n_samples), np.float32)
        priors = [(mask, self.alpha_[mask]) for mask in self.allowed_]
        estimates, lengths = [], []
        for phi, counts in documents:
            lengths.append(counts.sum())
            if (n_missing := lengths[-1] - len(uniforms)) > 0:
                uniforms = np.vstack(
                    [uniforms, rng.random((n_missing, self.n_samples), np.float32)]
                )
            estimates.append(
                [estimate_evidence(phi[:, mask], counts, alpha, uniforms) for mask, alpha in priors]
            )
        log_evidence, effective_samples = np.moveaxis(np.array(estimates), -1, 0)
        return log_evidence, effective_samples, np.array(lengths)

    def _score_documents(self, documents: Iterable[DocumentTerms]) -> Floats:
        log_evidence, _, lengths = self._estimate_evidence(documents)
        length_ratio = np.maximum(1, lengths / self.median_document_length_)
        return np.asarray(
            (log_evidence - log_evidence[:, [self.typical_index_]]) / length_ratio[:, None]
        )


def _build_topic_mask(
    n_classes: int, typical_index: int, n_shared: int, n_class_topics: int
) -> Mask:
    class_topics = np.delete(np.eye(n_classes, dtype=bool), typical_index, axis=1).repeat(
        n_class_topics, axis=1
    )
    return np.hstack([np.ones((n_classes, n_shared), bool), class_topics])
