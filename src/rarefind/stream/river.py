"""An adapter from `StreamFinder` to River's classifier interface. Importing it requires River."""

from collections.abc import Hashable
from typing import Any, Self

from river.base import Classifier

from rarefind.stream.learner import StreamMethod
from rarefind.stream.loop import StreamLoop


class RiverClassifier(Classifier):  # type: ignore[misc]
    """Learns from every item passed to `learn_one`. A clone is unfitted, as River requires."""

    _multiclass = True

    def __init__(
        self,
        method: str | StreamMethod = "auto",
        rate: float = 0.02,
        seed: int = 0,
        embedding: bool = False,
    ) -> None:
        self.method, self.rate, self.seed, self.embedding = method, rate, seed, embedding
        self.finder = StreamLoop(method, rate, seed or 0, embedding)

    @classmethod
    def from_finder(cls, finder: StreamLoop) -> Self:
        classifier = cls(finder.method, finder.rate, finder.seed, finder.memory.embedding)
        classifier.finder = finder
        return classifier

    def learn_one(self, x: dict[Any, Any], y: Hashable) -> None:
        self.finder.learn_one(dict(sorted(x.items(), key=str)), y)  # Ignore the key order.

    def predict_proba_one(self, x: Any) -> dict[Hashable, float]:
        return self.finder.predict_proba_one(x)
