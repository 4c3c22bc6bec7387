"""A finder's classifier with scikit-learn's own base classes."""

from sklearn.base import BaseEstimator, ClassifierMixin

from rarefind.pool.classifier import Classifier


class RareClassifier(Classifier, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """What `Finder.to_estimator` returns, fitted."""
