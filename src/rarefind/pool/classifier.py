"""The one classifier behind `predict`, saved models, a cluster's workers and `watch --from`.

It follows scikit-learn's interface without importing it, which would take most of a second.
"""

from collections.abc import Hashable, Iterable, Sequence
from copy import copy
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from rarefind.classes import find_normal_classes
from rarefind.errors import RarefindError
from rarefind.features.in_memory import InMemoryEncoding
from rarefind.features.vectors import Vectors
from rarefind.pool.default.calibration import adjust_to_confidence
from rarefind.pool.default.classifier import DefaultClassifier
from rarefind.pool.learner import History, Method
from rarefind.pool.schemas import ClassifierState, iterate_schemas
from rarefind.sources.columns.unreadable import UnreadableCells, warn_unreadable
from rarefind.sources.frames import is_numeric_array
from rarefind.storage import archive
from rarefind.storage.objects import discover_schemas, serialize
from rarefind.utils.arrays import Floats, Ints, Mask

FORMAT = 2
"""Of a saved classifier. Raise it, and migrate, when a class that it holds changes its fields."""
NO_CLASSIFIER_MESSAGE = "There is no classifier yet. Label at least one item first."
UNREADABLE_CONFIDENCE = 0.25
"""The maximum confidence for a row that is unfamiliar because of an unreadable cell."""


class Classification(NamedTuple):
    """Each row's predicted class, its calibrated confidence, and its out-of-distribution flag."""

    labels: NDArray[Any]
    confidence: Floats
    unfamiliar: Mask


class Classifier:
    """A classifier with its preprocessing, for rows with the same columns as a pool.

    `metadata_` holds what a project adds: the kind of item, the options with which its files were
    read, and which classes are marked unusual.

    Parameters
    ----------
    method
        The pool method whose classifier `fit` trains, or its name.
    seed
        The random seed.
    embedding
        Whether the columns are one vector in a common unit.
    """

    def __init__(self, method: str | Method = "auto", seed: int = 0, embedding: bool = False):
        self.method = method
        self.seed = seed
        self.embedding = embedding

    def fit(self, X: Any, y: Any) -> Self:
        """Fit from scratch on labelled rows alone.

        Parameters
        ----------
        X
            An array or a frame, with n_rows rows.
        y
            Class labels, shape (n_rows,).

        Returns
        -------
        Classifier
            This classifier.
        """
        from sklearn.utils.multiclass import check_classification_targets
        from sklearn.utils.validation import check_array, column_or_1d

        from rarefind.pool.methods import resolve_method

        labels = column_or_1d(y, warn=True)
        if labels.dtype.kind in "fc":
            check_classification_targets(check_array(labels, ensure_2d=False, input_name="y"))
        if is_numeric_array(X):
            X = check_array(X, dtype=None, ensure_all_finite=False, allow_nd=True)
        vectorizer = InMemoryEncoding(self.embedding).fit(X)
        pool = vectorizer.vectorize(X)
        if len(labels) != len(pool):
            raise RarefindError(f"There are {len(pool):,} rows, but {len(labels):,} labels.")
        index_by_name: dict[Hashable, int] = {}
        classes = np.array(
            [index_by_name.setdefault(name, len(index_by_name)) for name in labels.tolist()]
        )
        history = History(np.arange(len(pool)), classes, np.array([], int))
        learner = resolve_method(self.method)(pool, self.seed)
        return self.set_fitted_parts(vectorizer, learner.classifier(history), list(index_by_name))

    def set_fitted_parts(
        self,
        vectorizer: InMemoryEncoding,
        classifier: Any,
        names: Sequence[Hashable],
        ood_classifier: Any = None,
    ) -> Self:
        """Store fitted parts. `names[i]` is the name of class index i in `classifier`.

        `ood_classifier` is a `DefaultClassifier` that flags out-of-distribution rows when
        `classifier` cannot.
        """
        self.vectorizer_, self.classifier_, self.names_ = vectorizer, classifier, list(names)
        self.ood_classifier_ = (
            classifier if isinstance(classifier, DefaultClassifier) else ood_classifier
        )
        self.n_features_in_ = len(vectorizer.roles_) or vectorizer.blocks_[-1].stop
        self.classes_ = sort_class_names(names)
        index_by_name = {name: i for i, name in enumerate(names)}
        self.class_indices_ = np.array([index_by_name[name] for name in self.classes_.tolist()])
        self.metadata_: dict[str, Any] = {}
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict classes, and warn if `classify` would flag an unreadable cell.

        Parameters
        ----------
        X
            An array or a frame. Columns are matched by name.

        Returns
        -------
        ndarray
            Class names, shape (n_rows,).
        """
        vectors = self.vectorize_rows(X)
        class_indices = (
            self.classifier_.predict(vectors.values) if len(vectors) else np.empty(0, int)
        )
        warn_unreadable(self._find_unexplained_cells(vectors.unreadable, class_indices))
        return self.get_class_names(class_indices)

    def predict_proba(self, X: Any) -> Floats:
        """Predict class probabilities, and warn as `predict` does.

        Parameters
        ----------
        X
            An array or a frame. Columns are matched by name.

        Returns
        -------
        ndarray
            Shape (n_rows, n_classes), in the order of `classes_`.
        """
        if not len(vectors := self.vectorize_rows(X)):
            return np.empty((0, len(self.classes_)))
        proba: Floats = self.classifier_.predict_proba(vectors.values)
        if cells := self._find_unexplained_cells(vectors.unreadable, proba.argmax(axis=1)):
            warn_unreadable(cells)
            confidence = proba[cells.rows].max(axis=1).clip(max=UNREADABLE_CONFIDENCE)
            proba[cells.rows] = adjust_to_confidence(proba[cells.rows].T, confidence).T
        return proba[:, self.class_indices_]

    def classify(self, X: Any) -> Classification:
        """Predict classes with a confidence, and flag out-of-distribution rows.

        Parameters
        ----------
        X
            An array or a frame. Columns are matched by name.

        Returns
        -------
        Classification
            `labels`, `confidence` and `unfamiliar`, each of shape (n_rows,).
        """
        class_indices, confidence, unfamiliar = self.classify_vectors(self.vectorize_rows(X))
        return Classification(self.get_class_names(class_indices), confidence, unfamiliar)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on `X` and `y`, weighted by `sample_weight`."""
        return float(np.average(self.predict(X) == np.ravel(y), weights=sample_weight))

    def classify_vectors(self, vectors: Vectors) -> tuple[Ints, Floats, Mask]:
        """Return each vector's index into `names_`, confidence and out-of-distribution flag."""
        if self.ood_classifier_ is None:
            raise RarefindError("With this method, only the finder itself can classify.")
        class_indices, confidence, unfamiliar = self.ood_classifier_.classify_vectors(
            values := vectors.values
        )
        if self.classifier_ is not self.ood_classifier_ and len(values):
            class_indices = self.classifier_.predict(values)
            confidence = self.classifier_.predict_proba(values)[range(len(values)), class_indices]
        if cells := self._find_unexplained_cells(vectors.unreadable, class_indices):
            confidence[cells.rows] = confidence[cells.rows].clip(max=UNREADABLE_CONFIDENCE)
            unfamiliar[cells.rows] = True
        return class_indices, confidence, unfamiliar

    def vectorize_rows(self, X: Any) -> Vectors:
        """Return the rows as the unscaled vectors that the classifier takes."""
        if not self.__sklearn_is_fitted__():
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(NO_CLASSIFIER_MESSAGE)
        if is_numeric_array(X):
            X, width = np.asarray(X), self.n_features_in_
            if X.ndim == 1 and width > 1:
                raise RarefindError("Reshape your data: this takes rows. For one, pass [row].")
            if X.ndim == 2 and X.shape[1] != width and not self.vectorizer_.signal_extractor_:
                raise RarefindError(
                    f"X has {X.shape[1]} features, but {type(self).__name__} is expecting {width} "
                    "features as input."
                )
        return self.vectorizer_.vectorize(X)

    def get_class_names(self, class_indices: Any) -> NDArray[Any]:
        names: NDArray[Any] = self.classes_[np.argsort(self.class_indices_)][class_indices]
        return names

    @property
    def is_unusual_by_class(self) -> dict[Hashable, bool]:
        """Whether each class raises the alarm in `watch --from`."""
        sizes = dict(
            zip(
                self.names_, self._default_classifier.calibration.class_shares.tolist(), strict=True
            )
        )
        normal_classes, overrides = find_normal_classes(sizes), self.metadata_.get("unusual", {})
        overrides = overrides | dict.fromkeys(self.proposed_classes, False)
        return {name: overrides.get(name, name not in normal_classes) for name in sizes}

    @property
    def model_labels(self) -> dict[int, str]:
        """The index of each example that a model labelled, and that model's name."""
        return dict(self.metadata_.get("model_labels", {}))

    @property
    def proposed_classes(self) -> list[Hashable]:
        """The classes that only a model has given, and that no person has confirmed."""
        confirmed = set(
            np.delete(self._default_classifier.examples.classes, [*self.model_labels]).tolist()
        )
        return [
            name for class_index, name in enumerate(self.names_) if class_index not in confirmed
        ]

    def list_confirmed_examples(self) -> list[tuple[int, Floats, Hashable]]:
        """Return the index, vector and class of each example outside `proposed_classes`."""
        examples, proposed = self._default_classifier.examples, self.proposed_classes
        names = [self.names_[class_index] for class_index in examples.classes]
        triples = zip(range(len(names)), examples.labelled, names, strict=True)
        return [triple for triple in triples if triple[2] not in proposed]

    def refit_copy(
        self, labelled: Floats, classes: Ints, names: Sequence[Hashable], sample: Floats
    ) -> Self:
        """Return a copy fitted on the vectors `labelled` and a random unlabelled `sample`."""
        from rarefind.pool.default.sampled import fit_on_sample

        refitted, default_classifier = copy(self), self._default_classifier
        examples = default_classifier.examples
        if not (
            np.array_equal(labelled, examples.labelled)
            and np.array_equal(classes, examples.classes)
        ):
            default_classifier = fit_on_sample(
                labelled,
                classes,
                Vectors(sample, self.vectorizer_.blocks_),
                default_classifier,
                self.seed,
            )
        pairs = (
            (key, self.names_[class_index])
            for key, class_index in self._default_classifier.unreadable_labels
        )
        reindexed = tuple((key, names.index(name)) for key, name in pairs if name in names)
        default_classifier = replace(default_classifier, unreadable_labels=reindexed)
        refitted.set_fitted_parts(self.vectorizer_, default_classifier, names).metadata_ = dict(
            self.metadata_
        )
        model_by_vector = {
            examples.labelled[index].tobytes(): name for index, name in self.model_labels.items()
        }
        refitted.metadata_["model_labels"] = {
            index: model_by_vector[row.tobytes()]
            for index, row in enumerate(labelled)
            if row.tobytes() in model_by_vector
        }
        return refitted

    def contents(self) -> list[str]:
        """List the user's data that a saved copy contains.

        Returns
        -------
        list of str
            One description for each kind of data.
        """
        default_classifier = self._default_classifier
        n_unlabelled = len(
            default_classifier.graph.points
            if default_classifier.graph
            else default_classifier.calibration.references
        )
        n_labelled = len(default_classifier.examples.classes)
        n_unlabelled += len(default_classifier.ensemble.labelled_points_) - n_labelled
        return [
            f"The names of {len(self.names_):,} classes.",
            f"The features of {n_labelled:,} labelled items, and of up to {n_unlabelled:,} others. "
            "Numbers can be read back from them.",
            *self._format_model_labels(),
            *self.vectorizer_.contents(),
        ]

    def save(self, path: str | PathLike[str], sources: Iterable[Path] = ()) -> None:
        """Write one file for `rarefind.load`, which is no more readable than `sources`."""
        if Path(path).exists() and not archive.has_part(path, "classifier"):
            raise RarefindError(
                f"{path} exists and is not a saved classifier. Choose another name."
            )
        archive.write(Path(path), self.to_saved(), sources=sources)

    def to_saved(self) -> dict[str, archive.ArchivePart]:
        state = ClassifierState(
            self.seed, self.vectorizer_, self._default_classifier, self.names_, self.metadata_
        )
        schemas = chain(iterate_schemas(), discover_schemas(type(self.vectorizer_)))
        return {"classifier": serialize(state, schemas, FORMAT) | {"contents": self.contents()}}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"method": self.method, "seed": self.seed, "embedding": self.embedding}

    def set_params(self, **params: Any) -> Self:
        for name in params.keys() - self.get_params().keys():
            raise RarefindError(f"A classifier has no setting {name!r}.")
        vars(self).update(params)
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classifier_")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        inputs = InputTags(sparse=True, string=True, allow_nan=True)
        return Tags("classifier", TargetTags(True), None, ClassifierTags(), input_tags=inputs)

    def _format_model_labels(self) -> list[str]:
        if not (models := self.model_labels):
            return []
        human_count = len(self._default_classifier.examples.classes) - len(models)
        line = (
            f"Of the labelled items, people labelled {human_count:,}, and the model "
            f"{', '.join(dict.fromkeys(models.values()))} labelled {len(models):,}."
        )
        if proposed := self.proposed_classes:
            line += f" No person has confirmed these classes: {', '.join(map(str, proposed))}."
        return [line]

    def _find_unexplained_cells(
        self, cells: UnreadableCells, class_indices: Ints
    ) -> UnreadableCells:
        """Drop the `cells` that also occur in a labelled row of the class in `class_indices`."""
        if not (cells and self.ood_classifier_):
            return cells
        is_explained, predicted = np.zeros(len(cells), bool), class_indices[cells.rows]
        for signature, class_index in self.ood_classifier_.unreadable_labels:
            is_explained |= (cells.signatures == signature) & (predicted == class_index)
        return cells.filter_cells(~is_explained)

    @property
    def _default_classifier(self) -> DefaultClassifier:
        if not isinstance(self.classifier_, DefaultClassifier):
            raise RarefindError(
                "Only the default method's classifier can be saved or watched. Export the labels, "
                "and start a project on them with --labels rarefind_label."
            )
        return self.classifier_


def sort_class_names(names: Sequence[Any]) -> NDArray[Any]:
    """Return class names sorted as scikit-learn sorts them, numbers before strings."""
    ordered = sorted(names, key=lambda name: (isinstance(name, str), name))
    return np.array(ordered, object if any(isinstance(n, str) for n in names) else None)
