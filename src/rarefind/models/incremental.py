"""The base class of classifiers that are updated one example at a time."""

from copy import copy
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from rarefind.utils.arrays import Floats

_BATCH_SIZE = 8192


class IncrementalClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier that also supports incremental updates.

    `with_example` returns a new classifier and does not modify the original, so earlier versions
    can be shared or restored without copying.
    """

    def create_empty(self, n_columns: int) -> Self:
        """Return a copy with no training examples, for points with `n_columns` columns."""
        state = {"classes_": np.arange(0), "n_features_in_": n_columns}
        return self._with_state(state | self._create_initial_state(n_columns))

    def with_example(self, point: Floats, label: int) -> Self:
        """Return a copy updated with `point`. A new class must have the next unused `label`."""
        classes = np.arange(max(len(self.classes_), label + 1))
        return self._with_state({"classes_": classes} | self._compute_next_state(point, label))

    def compute_scores(self, columns: Floats) -> Floats:
        """Return log p(class | x) up to a constant, shape (n_classes, n_points).

        `columns` has the layout of `to_column_major`.
        """
        raise NotImplementedError

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the classifier by adding the examples one at a time.

        Parameters
        ----------
        X : array-like of shape (n_items, n_columns)
            Training points.
        y : array-like of shape (n_items,)
            Class labels.

        Returns
        -------
        Self
            The fitted classifier.
        """
        X, y = validate_data(self, X, y, dtype=np.float32)
        check_classification_targets(y)
        classes, first_rows, labels = np.unique(y, return_index=True, return_inverse=True)
        model = self.create_empty(X.shape[1])
        # One example of each class comes first, so that they are numbered in sorted order.
        for row in [*first_rows, *np.setdiff1d(np.arange(len(y)), first_rows)]:
            model = model.with_example(X[row], int(labels[row]))
        self.__dict__.update(vars(model), classes_=classes)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return the class probabilities.

        Parameters
        ----------
        X : array-like of shape (n_items, n_columns)
            Points to classify.

        Returns
        -------
        ndarray of shape (n_items, n_classes)
            Probabilities, in the order of `classes_`.
        """
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float32, reset=False)
        scores = [
            self.compute_scores(to_column_major(X[i : i + _BATCH_SIZE]))
            for i in range(0, len(X), _BATCH_SIZE)
        ]
        return np.asarray(softmax(np.hstack(scores).T.astype(np.float64), axis=1))

    def predict(self, X: Any) -> Any:
        """Return the most probable class of each point.

        Parameters
        ----------
        X : array-like of shape (n_items, n_columns)
            Points to classify.

        Returns
        -------
        ndarray of shape (n_items,)
            Elements of `classes_`.
        """
        class_indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[class_indices]

    def _with_state(self, state: dict[str, Any]) -> Self:
        model = copy(self)
        model.__dict__.update(state)
        return model

    def _create_initial_state(self, n_columns: int) -> dict[str, Any]:
        """Return the fitted attributes of a classifier with no examples."""
        raise NotImplementedError

    def _compute_next_state(self, point: Floats, label: int) -> dict[str, Any]:
        """Return the fitted attributes after adding `point`, without modifying `self`."""
        raise NotImplementedError


def to_column_major(points: Floats) -> Floats:
    """Return float32 (n_columns, n_points), the layout in which loops over points vectorise."""
    return np.array(points.T, dtype=np.float32, order="C")
