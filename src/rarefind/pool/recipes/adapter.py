"""An adapter that makes any scikit-learn classifier probabilistic and usable from one label."""

import warnings
from typing import Any, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.neighbors import KNeighborsClassifier

from rarefind.utils.arrays import Floats, Ints


class ClassifierAdapter(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A seeded clone of `estimator`, with a 1-nearest-neighbour fallback if fitting it fails.

    Many classifiers need two classes, or several examples of each, and discovery starts with one.
    """

    def __init__(self, estimator: Any, seed: int = 0) -> None:
        self.estimator = estimator
        self.seed = seed

    def fit(self, X: Floats, y: Ints) -> Self:
        self.classes_ = np.unique(y)
        self.estimator_ = KNeighborsClassifier(1).fit(X, y)
        if len(self.classes_) == 1:
            return self
        model = clone(self.estimator)
        unset_seed_names = [
            name
            for name, value in model.get_params().items()
            if name.endswith("random_state") and value is None
        ]
        model.set_params(**dict.fromkeys(unset_seed_names, self.seed % 2**32))
        try:
            model.fit(X, y).predict(X[:1])
        except ValueError as error:
            message = f"The nearest label stands in for {type(model).__name__}: {error}"
            warnings.warn(message, stacklevel=1)
        else:
            self.estimator_ = model
        return self

    def predict_proba(self, X: Floats) -> Floats:
        if hasattr(self.estimator_, "predict_proba"):
            return np.asarray(self.estimator_.predict_proba(X))
        if not hasattr(self.estimator_, "decision_function"):
            return np.asarray(self.estimator_.predict(X)[:, None] == self.classes_, dtype=float)
        margins = self.estimator_.decision_function(X)
        margins = np.column_stack([-margins, margins]) if margins.ndim == 1 else margins
        return np.asarray(softmax(margins, axis=1))

    def predict(self, X: Floats) -> Ints:
        return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])
