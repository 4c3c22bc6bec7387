"""Warm-starting a stream from a classifier that was trained on a pool."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, Self

import numpy as np
from numpy.random import Generator

from rarefind.features.in_memory import InMemoryEncoding
from rarefind.features.vectors import Vectors
from rarefind.stream.auto import StreamAuto
from rarefind.stream.memory import StreamMemory
from rarefind.utils.arrays import Floats, Ints, Mask
from rarefind.utils.parallel import map_chunks


class WarmStartClassifier(Protocol):
    """A fitted `pool.classifier.Classifier`."""

    vectorizer_: InMemoryEncoding
    classifier_: Any
    names_: list[Hashable]

    @property
    def is_unusual_by_class(self) -> dict[Hashable, bool]: ...

    @property
    def proposed_classes(self) -> list[Hashable]: ...

    def list_confirmed_examples(self) -> list[tuple[int, Floats, Hashable]]: ...

    def vectorize_rows(self, X: Any) -> Vectors: ...

    def refit_copy(
        self, labelled: Floats, classes: Ints, names: Sequence[Hashable], sample: Floats
    ) -> Self: ...


class FixedEncoding:
    """Adapts the fitted encoding of `classifier` to the interface of `OnlineEncoding`."""

    def __init__(self, classifier: WarmStartClassifier) -> None:
        self.classifier, self.blocks = classifier, classifier.vectorizer_.blocks_
        self.width = self.blocks[-1].stop

    def encode_one(self, item: Any, add_fields: bool = True) -> Floats:
        return self.vectorize_one(item).values

    def vectorize_one(self, item: Any, add_fields: bool = True) -> Vectors:
        return self.classifier.vectorize_rows(
            [item] if isinstance(item, list | np.ndarray) else item
        )

    def vectorize_many(self, items: Any, add_fields: bool = True) -> Iterator[Vectors]:
        if len(vectors := self.classifier.vectorize_rows(items)):
            yield replace(vectors, values=np.require(vectors.values, np.float32, ["C", "W"]))

    def to_json(self) -> None:
        return None


class WarmStartLearner(StreamAuto):
    """Predicts with `initial_classifier` until the labels change, and then refits it."""

    def __init__(
        self,
        initial_classifier: WarmStartClassifier,
        memory: StreamMemory,
        rate: float,
        rng: Generator,
    ) -> None:
        super().__init__(memory, rate, rng)
        self.initial_classifier = initial_classifier
        self._proposed_indices = list(
            map(initial_classifier.names_.index, initial_classifier.proposed_classes)
        )

    def refit_classifier(self, names: Sequence[Hashable]) -> WarmStartClassifier:
        """Return `initial_classifier` refitted on the current labels, with classes `names`."""
        memory, examples = self.memory, self.initial_classifier.classifier_.examples
        has_initial_labels = len(
            examples.classes
        ) > memory.settings.max_labels and memory.n_labels_added == len(examples.classes)
        use_initial_examples = has_initial_labels and memory.n_classes == len(
            self.initial_classifier.names_
        )
        rows, classes = (
            (examples.labelled, examples.classes)
            if use_initial_examples
            else (memory.rows, memory.classes)
        )
        return self.initial_classifier.refit_copy(rows.copy(), classes.copy(), names, memory.sample)

    def mask_novelty_candidates(self, rows: Floats) -> Mask:
        """Return which `rows` are out of distribution, or in a class that only a model proposed.

        The classifier's training pool covers items that have not yet occurred in the stream.
        """
        class_indices, _, is_out_of_distribution = (
            self.initial_classifier.classifier_.classify_vectors(rows)
        )
        return np.asarray(is_out_of_distribution | np.isin(class_indices, self._proposed_indices))

    def predict_unusual_proba(self, rows: Floats) -> Floats:
        """Rescale so that a row sums to over 0.5 exactly when its predicted class is unusual."""
        if (is_unusual := self.memory.is_unusual).all():
            return super().predict_unusual_proba(rows)
        posterior = self.posterior(rows)
        probabilities, max_normal = (
            posterior[:, is_unusual] + 1e-20,
            posterior[:, ~is_unusual].max(axis=1),
        )
        max_unusual = probabilities.max(axis=1)
        rescaled: Floats = (
            probabilities
            * (max_unusual / (max_unusual + max_normal) / probabilities.sum(axis=1))[:, None]
        )
        return rescaled

    def _fit_classifier(self) -> Callable[[Floats], Floats]:
        return partial(
            _predict_posterior, self.refit_classifier(range(self.memory.n_classes)).classifier_
        )


def _predict_posterior(classifier: Any, rows: Floats) -> Floats:
    return np.hstack(
        map_chunks(lambda chunk: classifier.compute_posterior(rows[chunk]), len(rows), 2048)
    ).T
