"""The input of every criterion: the models' outputs on the pool after some number of labels."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from rarefind.models.incremental import to_column_major
from rarefind.models.mixture import Mixture, MixtureClassifier
from rarefind.models.svm import SupportVectorClassifier
from rarefind.pool.recipes.space import RecipeSpace
from rarefind.utils.arrays import Floats, Ints, Mask, jit_compile


class ScoredRows:
    """The rows being scored, usually the whole pool, with scores cached between labels.

    A label changes one class's density and adds one kernel, so only those are recomputed.
    """

    def __init__(self, space: RecipeSpace, rows: Ints) -> None:
        self.space = space
        self.rows = rows
        self.points = space.transform_rows(rows)
        self.columns = to_column_major(self.points)
        self._densities: dict[int, tuple[Mixture, Floats]] = {}
        self._components: dict[int, dict[bytes, Floats]] = {}
        self._kernels: dict[float | None, tuple[Floats, Floats]] = {}
        self._memo: dict[Hashable, Any] = {}

    def get_or_compute[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return `compute()`, memoised under `key`. It must not depend on the labels."""
        if key not in self._memo:
            self._memo[key] = compute()
        value: Value = self._memo[key]
        return value

    def mask_excluding(self, rows: Ints) -> Mask:
        """Return a mask of the scored rows that are not in `rows`."""
        indices = np.searchsorted(self.rows, rows).clip(max=len(self.rows) - 1)
        mask = np.ones(len(self.rows), dtype=bool)
        mask[indices[self.rows[indices] == rows]] = False
        return mask

    def compute_log_likelihoods(self, model: MixtureClassifier) -> Floats:
        """Return log p(x | class), shape (n_classes, n_rows)."""
        for label, mixture in enumerate(model.mixtures_):
            if label not in self._densities or self._densities[label][0] is not mixture:
                memo = self._components.setdefault(label, {})
                self._densities[label] = mixture, mixture.compute_log_density(self.columns, memo)
        return np.array([self._densities[label][1] for label in model.classes_])

    def compute_logits(self, model: Any) -> Floats:
        """Return log p(class | x) up to a constant a row, shape (n_classes, n_rows)."""
        if isinstance(model, MixtureClassifier):
            return self.compute_log_likelihoods(model) + model.compute_log_prior()
        if isinstance(model, SupportVectorClassifier):
            return model.compute_margins(self._compute_kernels(model))
        posterior: Floats = np.maximum(model.predict_proba(self.points).T, 1e-30, order="C")
        return np.log(posterior)

    def _compute_kernels(self, model: SupportVectorClassifier) -> Floats:
        current_centres, n_labels = model.columns_, len(model.labels_)
        cached_centres, kernels = self._kernels.get(
            model.gamma, (current_centres[:, :0], self.columns[:0])
        )
        n_shared = min(n_labels, cached_centres.shape[1])
        differs = (cached_centres[:, :n_shared] != current_centres[:, :n_shared]).any(axis=0)
        n_valid = int(differs.argmax()) if differs.any() else n_shared
        if len(kernels) < n_labels:
            resized = np.empty((2 * n_labels, len(self.rows)), dtype=np.float32)
            resized[:n_valid] = kernels[:n_valid]
            kernels = resized
        for label in range(n_valid, n_labels):
            kernels[label] = model.compute_kernel(label, self.columns)
        self._kernels[model.gamma] = current_centres, kernels
        return kernels[:n_labels]


class QueryContext:
    """The candidate items, the labels, and the models' lazily computed outputs.

    `points` are in the recipe's scaled feature space. Classes are indexed from 0 in order of first
    appearance. A criterion receives an instance, and does not construct one.
    """

    def __init__(
        self,
        scored_rows: ScoredRows,
        labelled_points: Floats,
        labels: Ints,
        unlabelled: Mask,
        classifiers: Sequence[Callable[[], Any]],
        mixtures: Callable[[], MixtureClassifier],
    ) -> None:
        self.scored_rows = scored_rows
        self.points = scored_rows.points  # (n_items, n_columns)
        self.labelled_points = labelled_points  # (n_labels, n_columns)
        self.labels = labels  # (n_labels,)
        self.counts = np.bincount(labels)  # (n_classes,)
        self.unlabelled = unlabelled  # (n_items,)
        self._classifiers = classifiers
        self._mixtures = mixtures
        self._utilities: dict[int, Floats] = {}

    @cached_property
    def log_likelihoods(self) -> Floats:
        """log p(x | class) under each class's mixture, shape (n_items, n_classes)."""
        return self.scored_rows.compute_log_likelihoods(self._mixtures()).T

    @property
    def log_density(self) -> Floats:
        """log p(x) under a mixture of the whole pool, shape (n_items,)."""
        space, columns = self.scored_rows.space, self.scored_rows.columns
        return self.scored_rows.get_or_compute(
            "density", lambda: space.density.compute_log_density(columns)
        )

    @cached_property
    def log_posterior(self) -> Floats:
        """log p(class | x) under the selected classifier, shape (n_items, n_classes)."""
        scores = self._logits[self.selected_index]
        # Probabilities below e^-60 are negligible, and clipping avoids subnormal numbers.
        scores = np.maximum(scores - scores.max(axis=0), -60).astype(np.float32, copy=False)
        return np.asarray(scores - np.log(np.exp(scores).sum(axis=0))).T

    @cached_property
    def posterior(self) -> Floats:
        """p(class | x) under the selected classifier, shape (n_items, n_classes)."""
        return np.exp(self.log_posterior)

    @cached_property
    def entropies(self) -> list[float]:
        """Each classifier's classification entropy over the unlabelled items."""
        return [
            compute_classification_entropy(_count_predictions(s, self.unlabelled))
            for s in self._logits
        ]

    @cached_property
    def selected_index(self) -> int:
        """The index of the classifier with the highest entropy; the last, on a tie (Eq. 19)."""
        last = len(self._classifiers) - 1
        return last - int(np.argmax(self.entropies[::-1])) if last else 0

    def compute_utility(self, criterion: Callable[[QueryContext], Floats]) -> Floats:
        """Return `criterion(self)`, memoised."""
        if id(criterion) not in self._utilities:
            self._utilities[id(criterion)] = criterion(self)
        return self._utilities[id(criterion)]

    @cached_property
    def _logits(self) -> list[Floats]:
        return [self.scored_rows.compute_logits(classifier()) for classifier in self._classifiers]


def compute_classification_entropy(counts: Ints) -> float:
    """Return the entropy of the predicted class `counts`, normalised to [0, 1].

    Hospedales, Gong and Xiang (2013), Eq. 16. With one class its logarithm has base 1; we return 0.
    """
    if len(counts) < 2 or not counts.any():
        return 0.0
    shares = counts[counts > 0] / counts.sum()
    return float(-shares @ np.log(shares) / np.log(len(counts)))


@jit_compile
def _count_predictions(scores: Floats, mask: Mask) -> Ints:
    """Count the items in `mask` by their argmax class. `scores` is (n_classes, n_items)."""
    max_scores, predicted = scores[0].copy(), np.zeros(scores.shape[1], dtype=np.int32)
    for label in range(1, len(scores)):
        for i in range(len(max_scores)):
            predicted[i] = label if scores[label, i] > max_scores[i] else predicted[i]
            max_scores[i] = max(max_scores[i], scores[label, i])
    counts = np.zeros(len(scores), dtype=np.int64)
    for i in range(len(max_scores)):
        counts[predicted[i]] += mask[i]
    return counts
