"""The registry of stream methods."""

from functools import partial

from rarefind import plugins
from rarefind.errors import RarefindError
from rarefind.stream import criteria
from rarefind.stream.adaptive import StreamAdaptive
from rarefind.stream.auto import StreamAuto, StreamRandom
from rarefind.stream.criteria import RoundRobinLearner
from rarefind.stream.learner import StreamMethod
from rarefind.stream.pitman_yor import GaussianPitmanYorLearner, PitmanYorLearner
from rarefind.stream.unsupervised import UnsupervisedLearner

ENTRY_POINT_GROUP = "rarefind.stream_methods"

DISCRETE_METHODS: dict[str, StreamMethod] = {
    "adaptive": StreamAdaptive,
    "bayes-random": partial(RoundRobinLearner, [criteria.random]),
    "likelihood": partial(RoundRobinLearner, [criteria.likelihood]),
    "qbc-entropy": partial(RoundRobinLearner, [criteria.votes]),
    "qbc-prior": partial(RoundRobinLearner, [criteria.uncertainty]),
    "interleave": partial(RoundRobinLearner, [criteria.likelihood, criteria.uncertainty]),
    "pitman-yor": PitmanYorLearner,
    "unsupervised": UnsupervisedLearner,
}
"""The published methods that take discrete features: for video, one direction word per region."""

METHODS: dict[str, StreamMethod] = {
    "auto": StreamAuto,
    "random": StreamRandom,
    **DISCRETE_METHODS,
    "pitman-yor-gaussian": GaussianPitmanYorLearner,
}


def get_stream_method(name: str) -> StreamMethod:
    """Return the built-in method called `name`, or else that of an installed plug-in."""
    if name in METHODS:
        return METHODS[name]
    if name not in (entry_points := plugins.find_plugins(ENTRY_POINT_GROUP)):
        raise RarefindError(
            f"There is no stream method {name!r}. Choose from {', '.join(METHODS | entry_points)}; "
            "or install the plug-in that provides it."
        )
    plugin: StreamMethod = plugins.load_plugin(ENTRY_POINT_GROUP, name)
    return plugin
