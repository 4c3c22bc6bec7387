"""Baselines for `Finder`: scikit-activeml's query strategies, with extra trees.

"margin" is typical scikit-activeml usage: scikit-learn's trees, with every row a candidate. The
others use rarefind's compiled trees, which are as accurate, and resample at most 20,000
candidates per query, so that the wide benchmark finishes in minutes.
"""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.pipeline import make_pipeline

from rarefind.errors import import_optional
from rarefind.features.scaling import Scaler
from rarefind.features.vectors import Vectors
from rarefind.models.forest import fit_forest
from rarefind.pool.learner import Choice, History, Method
from rarefind.utils.arrays import Floats, Ints, Mask

# With many classes and few labels, scikit-learn warns at every step of a regression target.
_suppress_warnings = partial(warnings.catch_warnings, action="ignore", category=UserWarning)


class CompiledTreesClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A compiled replacement for `ExtraTreesClassifier(class_weight="balanced")`."""

    def __init__(self, random_state: int = 0) -> None:
        self.random_state = random_state

    def fit(self, X: Floats, y: Ints) -> Self:
        self.classes_, classes, counts = np.unique(y, return_inverse=True, return_counts=True)
        self.forest_ = fit_forest(X, classes, 1 / counts, np.random.default_rng(self.random_state))
        return self

    def predict_proba(self, X: Floats) -> Floats:
        return self.forest_.predict_votes(X).T.astype(np.float64)

    def predict(self, X: Floats) -> Any:
        return self.classes_[self.forest_.predict_votes(X).argmax(axis=0)]


class BaselineQuery(NamedTuple):
    """A query's input: labelled rows followed by candidates, whose labels are NaN."""

    values: Floats
    labels: Floats
    estimator: Any
    batch_size: int
    seed: int


class BaselineLearner:
    """A `Learner` on standardised columns."""

    def __init__(
        self,
        strategy: Callable[[BaselineQuery], Ints],
        pool: Vectors,
        seed: int,
        unmodified: bool = False,
    ) -> None:
        self.strategy = strategy
        self.scaler = Scaler(pool.blocks, compress=False).fit(pool.values)
        self.values = self.scaler.transform(pool.values)
        self.max_candidates = len(pool) if unmodified else 20_000
        extra_trees = ExtraTreesClassifier(class_weight="balanced", random_state=seed)
        self.estimator = extra_trees if unmodified else CompiledTreesClassifier(seed)

    def choose(self, history: History, askable: Mask, n: int, rng: Generator) -> list[Choice]:
        candidates = np.flatnonzero(askable)
        if len(candidates) > self.max_candidates:
            candidates = rng.choice(candidates, self.max_candidates, replace=False)
        rows = np.concatenate([history.rows, candidates])
        labels = np.concatenate([history.classes, np.full(len(candidates), np.nan)])
        n, seed = min(n, len(candidates)), int(rng.integers(2**31))
        with _suppress_warnings():
            indices = self.strategy(
                BaselineQuery(self.values[rows], labels, self.estimator, n, seed)
            )
        return [Choice(int(row), "rival") for row in rows[indices]]

    def classifier(self, history: History) -> Any:
        with _suppress_warnings():
            estimator = clone(self.estimator).fit(self.values[history.rows], history.classes)
        return make_pipeline(self.scaler, estimator)


def _query_strategy(name: str, query: BaselineQuery, **query_options: Any) -> Ints:
    strategy = getattr(import_optional("skactiveml.pool", "bench"), name)
    options = {"method": "margin_sampling"} if name == "UncertaintySampling" else {}
    indices: Ints = strategy(random_state=query.seed, **options).query(
        query.values, query.labels, batch_size=query.batch_size, **query_options
    )
    return indices


def _query_with_classifier(name: str, query: BaselineQuery) -> Ints:
    classes = np.unique(query.labels[query.labels >= 0])
    if len(classes) < 2:  # There is no boundary yet, so every candidate ties.
        candidates = np.flatnonzero(np.isnan(query.labels))
        return np.random.default_rng(query.seed).choice(candidates, query.batch_size, replace=False)
    wrapper_class = import_optional("skactiveml.classifier", "bench").SklearnClassifier
    return _query_strategy(name, query, clf=wrapper_class(query.estimator, classes=classes))


_query_margin = partial(_query_with_classifier, "UncertaintySampling")
_query_coreset = partial(_query_strategy, "CoreSet")


def _query_alternating(query: BaselineQuery) -> Ints:
    should_exploit = np.any(query.labels > 0) and np.count_nonzero(query.labels >= 0) % 2
    return _query_margin(query) if should_exploit else _query_coreset(query)


BASELINES: dict[str, Method] = {
    "margin": partial(BaselineLearner, _query_margin, unmodified=True),
    "margin-compiled": partial(BaselineLearner, _query_margin),
    "alternate": partial(BaselineLearner, _query_alternating),
    "coreset": partial(BaselineLearner, _query_coreset),
    "badge": partial(BaselineLearner, partial(_query_with_classifier, "Badge")),
    "typiclust": partial(BaselineLearner, partial(_query_strategy, "TypiClust")),
}
