"""The public interface to stream-based active learning."""

from typing import Any

from rarefind.errors import import_optional
from rarefind.stream.loop import StreamLoop


class StreamFinder(StreamLoop):
    """Select items of a stream for labelling as they arrive, and learn to classify the rest.

    An item is a vector, or a record of numbers, strings and missing values. Memory use is bounded.
    A label may arrive at any time after its item, or never.

    Parameters
    ----------
    method : str or callable, default="auto"
        The name of a stream method, or a subclass of `stream.learner.Learner`.
    rate : float, default=0.02
        Target fraction of items to query, in (0, 1]. For the published methods it is an upper
        bound.
    seed : int, default=0
        Seed of the random number generator.
    embedding : bool, default=False
        Whether each item is one embedding vector, which is scaled as a whole instead of by column.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> stream = StreamFinder(rate=0.02, seed=0)
    >>> for step in range(2000):
    ...     speeding = step > 1500 and step % 50 == 0
    ...     item = {"speed": rng.normal(130 if speeding else 50, 5), "lane": rng.choice(["a", "b"])}
    ...     if stream.wants(item):
    ...         stream.teach(item, "speeding" if speeding else "normal")
    >>> stream.predict([{"speed": 125, "lane": "a"}, {"speed": 55, "lane": "b"}]).tolist()
    ['speeding', 'normal']
    >>> [alarm.label for alarm in stream.alarms([{"speed": 125, "lane": "a"}])]
    ['speeding']
    """

    def to_river(self) -> Any:
        """Wrap this finder for River's pipelines and evaluation.

        Returns
        -------
        river.base.Classifier
            A classifier that shares this finder's state.
        """
        import_optional("river", "river")
        from rarefind.stream.river import RiverClassifier

        return RiverClassifier.from_finder(self)
