"""The pool-based loop: ask, teach, predict."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from os import PathLike
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rarefind.classes import normalise_label
from rarefind.errors import PoolExhausted, RarefindError
from rarefind.features.in_memory import InMemoryEncoding
from rarefind.features.vectors import Vectors
from rarefind.pool.answers import PoolAnswers
from rarefind.pool.classifier import (
    NO_CLASSIFIER_MESSAGE,
    Classification,
    Classifier,
    sort_class_names,
)
from rarefind.pool.default import review
from rarefind.pool.default.active_search import ActiveSearch
from rarefind.pool.default.auto import AutoLearner
from rarefind.pool.default.remainder import Remainder
from rarefind.pool.duplicates import DuplicateIndex
from rarefind.pool.learner import Choice, History, Method
from rarefind.pool.methods import resolve_method
from rarefind.reasons import ACTIVE_SEARCH_PREFIX, REASONS
from rarefind.utils.arrays import Floats, Ints, Mask


class RowQuestion(NamedTuple):
    """A row to label, the criterion that selected it, and the reason for the query."""

    row: int
    criterion: str
    reason: str


class SuspectedLabelError(NamedTuple):
    """A label that cross-validation contradicts, with the predicted class and its posterior."""

    row: int
    label: Hashable
    suggested: Hashable
    confidence: float


class Finder:
    """Select which rows of `data` to label, and learn to classify the rest.

    Rows are identified by index. Questions depend only on the data, the seed and the sequence of
    answers so far.

    Parameters
    ----------
    data
        An array, or a pandas or Polars frame.
    method
        The name of a pool method, or a method such as a `Recipe`.
    seed
        The random seed, a non-negative integer.
    embedding
        Whether the columns are one vector in a common unit.
    encoder
        The encoder of texts or images, as for `--encoder`. By default it is chosen automatically.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> data = np.vstack([rng.normal(0, 1, (995, 2)), rng.normal(6, 0.3, (5, 2))])
    >>> finder = Finder(data)
    >>> for _ in range(5):
    ...     row = finder.ask()
    ...     finder.teach(row, "usual" if row < 995 else "rare")
    >>> finder.predict([[0, 0], [6, 6]]).tolist()
    ['usual', 'rare']
    """

    def __init__(
        self,
        data: Any,
        method: str | Method = "auto",
        seed: int = 0,
        embedding: bool = False,
        encoder: str | None = None,
    ) -> None:
        make_learner = resolve_method(method)
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise RarefindError(f"The seed must be a non-negative integer, not {seed!r}.")
        self.method, self.seed = method, int(seed)
        self._vectorizer = InMemoryEncoding(embedding, encoder=encoder).fit(data)
        self._pool = self._vectorizer.vectorize(data)
        self._duplicates = DuplicateIndex(self._pool.values)
        self._answers = PoolAnswers(self._duplicates)
        self.learner = make_learner(self._pool, self.seed)

    def __len__(self) -> int:
        return len(self._pool)

    @property
    def labels(self) -> Mapping[int, Hashable]:
        """Each labelled row's class, in the order taught."""
        return MappingProxyType(self._answers.labels)

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes found so far, sorted."""
        return sort_class_names(self._class_names)

    def ask(self, collect: Hashable | None = None) -> int:
        """Select the next row to label.

        Parameters
        ----------
        collect
            A class of which to find as many rows as possible (active search). It need not have a
            label yet.

        Returns
        -------
        int
            The index of a row that is neither answered nor a duplicate of an answered row.
        """
        return self._select_queries(1, collect)[0].row

    def ask_batch(self, n: int, collect: Hashable | None = None) -> list[int]:
        """Select a diverse batch of rows to label.

        Parameters
        ----------
        n
            The batch size.
        collect
            The target class of an active search, as for `ask`.

        Returns
        -------
        list of int
            `n` row indices, or fewer if the pool is exhausted.
        """
        return [choice.row for choice in self._select_queries(n, collect)]

    def questions(self, n: int = 1, collect: Hashable | None = None) -> list[RowQuestion]:
        """Select the same rows as `ask_batch`, each with its criterion and reason.

        Parameters
        ----------
        n
            The batch size.
        collect
            The target class of an active search, as for `ask`.

        Returns
        -------
        list of RowQuestion
            `n` questions, or fewer if the pool is exhausted.
        """
        return [
            RowQuestion(choice.row, choice.criterion, self._format_reason(choice, collect))
            for choice in self._select_queries(n, collect)
        ]

    def select_questions_among(self, rows: Sequence[int], n: int) -> list[RowQuestion]:
        """Return up to `n` questions restricted to `rows`; none if all of `rows` are answered."""
        askable = self._answers.askable & np.isin(np.arange(len(self)), rows)
        choices = self._select_queries(n, None, askable) if askable.any() else []
        return [
            RowQuestion(choice.row, choice.criterion, self._format_reason(choice, None))
            for choice in choices
        ]

    def teach(self, row: int, label: Hashable) -> None:
        """Label or relabel any row.

        Parameters
        ----------
        row
            The row's index.
        label
            A string or a number. Strings that differ only in case or outer spaces are one class.
        """
        if self._answers.validate_row(row) in self._answers:
            answers = self._answers
            self.restore({**self.labels, row: label}, answers.skipped - {row}, answers.junk - {row})
        else:
            self._answers.add_answers({row: label})

    def skip(self, row: int) -> None:
        """Exclude a row from questions, without training on it.

        Parameters
        ----------
        row
            The row's index.
        """
        self._answers = self._get_answers_without(row).add_answers({}, skipped=[row])

    def junk(self, row: int) -> None:
        """Mark a row as junk. It forms no class, and similar rows are less likely to be asked.

        Parameters
        ----------
        row
            The row's index.
        """
        self._answers = self._get_answers_without(row).add_answers({}, junk=[row])

    def forget(self, row: int) -> None:
        """Remove a row's label, skip or junk mark.

        Parameters
        ----------
        row
            The row's index.
        """
        self._answers = self._get_answers_without(row)

    def restore(
        self, labels: Mapping[int, Hashable], skipped: Iterable[int] = (), junk: Iterable[int] = ()
    ) -> None:
        """Replace all answers at once.

        Parameters
        ----------
        labels
            Each labelled row's class, in the order in which the labels were given.
        skipped
            Indices of skipped rows.
        junk
            Indices of junk rows.
        """
        self._answers = PoolAnswers(self._duplicates).add_answers(labels, skipped, junk)

    def predict(self, new: Any = None) -> NDArray[Any]:
        """Predict classes.

        Parameters
        ----------
        new
            Rows whose columns are matched to the pool's by name. By default, the pool.

        Returns
        -------
        ndarray
            Class names, shape (n_rows,).
        """
        return self.build_classifier().predict(self._vectorize_rows(new))

    def predict_proba(self, new: Any = None) -> Floats:
        """Predict class probabilities.

        Parameters
        ----------
        new
            Rows whose columns are matched to the pool's by name. By default, the pool.

        Returns
        -------
        ndarray
            Shape (n_rows, n_classes), in the order of `classes_`.
        """
        return self.build_classifier().predict_proba(self._vectorize_rows(new))

    def classify(self, new: Any = None) -> Classification:
        """Predict classes with a confidence, and flag out-of-distribution rows.

        Parameters
        ----------
        new
            Rows whose columns are matched to the pool's by name. By default, the pool.

        Returns
        -------
        Classification
            `labels`, `confidence` and `unfamiliar`, each of shape (n_rows,).
        """
        return self.build_classifier(detect_ood=True).classify(self._vectorize_rows(new))

    def classify_with_query_model(self, new: Any) -> Classification:
        """Classify `new` with the query model, which may omit the latest batch of labels."""
        return self._assemble_classifier(Classifier, True, batched=True).classify(
            self._vectorize_rows(new)
        )

    def predict_with_query_model(self, rows: Sequence[int] | Ints) -> NDArray[Any]:
        """Return the query model's class for each of the pool's `rows`, skipping calibration."""
        vectors = Vectors(self._pool.values[rows], self._pool.blocks)
        return self._assemble_classifier(Classifier, False, batched=True).predict(vectors)

    def estimate_class_sizes(self) -> dict[Hashable, int]:
        """Estimate how many rows each class has, from a sample of the pool."""
        sizes = self._default_learner.get_model(
            self._build_history().truncate_to_batch()
        ).class_sizes
        row_counts = (len(self) * sizes / sizes.sum()).round().astype(int).tolist()
        return dict(zip(self._class_names, row_counts, strict=True))

    def build_classifier(self, detect_ood: bool = False) -> Classifier:
        """Return the classifier with its preprocessing. Later labels do not change it."""
        return self._assemble_classifier(Classifier, detect_ood)

    def to_estimator(self) -> Classifier:
        """Export the classifier, with its preprocessing, to scikit-learn.

        Returns
        -------
        Classifier
            A fitted subclass of `BaseEstimator`. Later labels do not change it.
        """
        from rarefind.pool.estimator import RareClassifier

        return self._assemble_classifier(RareClassifier, False)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the classifier to one file, for `rarefind.load`.

        Parameters
        ----------
        path
            The output file.
        """
        self.build_classifier().save(path)

    def more_like(self, label: Hashable, n: int = 12) -> list[int]:
        """Find likely members of a class, without near-duplicates.

        Parameters
        ----------
        label
            A class that has at least one label.
        n
            The maximum number of rows.

        Returns
        -------
        list of int
            Indices of unanswered rows, the most likely first.
        """
        if (target_class := self._answers.find_class_index(label)) is None:
            raise RarefindError(f"There is no class {label!r}. Label one of its items first.")
        return review.find_similar_rows(
            self._default_learner, self._build_history(), self._answers.askable, target_class, n
        )

    def doubts(self) -> list[SuspectedLabelError]:
        """Find suspected label errors by cross-validation.

        Returns
        -------
        list of SuspectedLabelError
            In descending order of confidence in the suggested class.
        """
        names = self._class_names
        return [
            SuspectedLabelError(row, self.labels[row], names[suggested], confidence)
            for row, suggested, confidence in review.find_label_errors(
                self._default_learner, self._build_history()
            )
        ]

    def nearest_labelled(self, row: int, n: int = 3) -> list[int]:
        """Find the labelled rows that are nearest to a row.

        Parameters
        ----------
        row
            The row's index. It is excluded from the result.
        n
            The maximum number of rows.

        Returns
        -------
        list of int
            Row indices, the nearest first.
        """
        return review.find_nearest_labelled(
            self._default_learner, self._build_history(), self._answers.validate_row(row), n
        )

    def remainder(self) -> Remainder:
        """Report the evidence that the pool has undiscovered classes.

        Returns
        -------
        Remainder
            Its `unasked` has a row and a reason for each anomaly group that no answer covers.
        """
        if not self.labels:
            return Remainder([], {})
        return self._default_learner.compute_remainder(self._build_history(), self._answers.askable)

    @property
    def _class_names(self) -> list[Hashable]:
        return list(self._answers.class_names.values())

    @cached_property
    def _default_learner(self) -> AutoLearner:
        """The default learner, which reviews the labels whatever the method."""
        return (
            self.learner
            if isinstance(self.learner, AutoLearner)
            else AutoLearner(self._pool, self.seed)
        )

    @cached_property
    def _active_search(self) -> ActiveSearch:
        return ActiveSearch(self._default_learner)

    def _assemble_classifier(
        self, classifier_type: type[Classifier], detect_ood: bool, batched: bool = False
    ) -> Classifier:
        if not self.labels:
            raise RarefindError(NO_CLASSIFIER_MESSAGE)
        history, unfitted = (
            self._build_history(),
            classifier_type(self.method, self.seed, self._vectorizer.embedding),
        )
        history = history.truncate_to_batch() if batched else history
        ood_classifier = self._default_learner.classifier(history) if detect_ood else None
        return unfitted.set_fitted_parts(
            self._vectorizer, self.learner.classifier(history), self._class_names, ood_classifier
        )

    def _vectorize_rows(self, new: Any) -> Vectors:
        return self._pool if new is None else self._vectorizer.vectorize(new)

    def _build_history(self) -> History:
        return self._answers.to_history()

    def _get_answers_without(self, row: int) -> PoolAnswers:
        is_answered = self._answers.validate_row(row) in self._answers
        return self._answers.copy_without_row(row) if is_answered else self._answers

    def _select_queries(
        self, n: int, collect: Hashable | None, candidate_mask: Mask | None = None
    ) -> list[Choice]:
        if n < 1:
            raise RarefindError(f"Ask for at least one row, not {n}.")
        askable, history = (
            self._answers.askable if candidate_mask is None else candidate_mask,
            self._build_history(),
        )
        if not askable.any():
            raise PoolExhausted("Every item has been answered, or is a copy of one that has.")
        rng = np.random.default_rng([self.seed, len(history)])
        select_batch = self.learner.choose
        if collect is not None:
            select_batch = partial(
                self._active_search.select_queries,
                target_class=self._answers.find_class_index(collect),
            )
        if n == 1:
            return select_batch(history, askable, 1, rng)
        askable, choices = askable.copy(), list[Choice]()
        while len(choices) < n and askable.any():
            for choice in select_batch(history, askable, n - len(choices), rng):
                if askable[choice.row]:  # False for a duplicate of an earlier choice.
                    choices.append(choice)
                    askable[self._duplicates.find_duplicates(choice.row)] = False
        return choices

    def _format_reason(self, choice: Choice, collect: Hashable | None) -> str:
        if choice.reason:
            return choice.reason
        if choice.criterion == "collect":
            return f"{ACTIVE_SEARCH_PREFIX} {self._answers.class_names[normalise_label(collect)]}"
        if choice.criterion != "uncertainty":
            return REASONS.get(choice.criterion, choice.criterion)
        if len(self._class_names) < 2:
            return choice.criterion
        classifier = self.learner.classifier(self._build_history().truncate_to_batch())
        proba = classifier.predict_proba(self._pool.values[[choice.row]])[0]
        first, second = np.argsort(-proba, kind="stable")[:2]
        return f"between {self._class_names[first]} and {self._class_names[second]}"
