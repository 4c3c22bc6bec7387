"""The pool methods, by name."""

from rarefind import plugins
from rarefind.errors import RarefindError
from rarefind.pool.default.auto import AutoLearner, RandomLearner
from rarefind.pool.learner import Method

ENTRY_POINT_GROUP = "rarefind.pool_methods"
_BUILTIN_METHODS: dict[str, Method] = {"auto": AutoLearner, "random": RandomLearner}


def all_methods() -> dict[str, Method]:
    """List the available pool methods, including those of installed plug-ins.

    Returns
    -------
    dict
        Each method, by the name that `Finder` and `--method` accept.
    """
    return {name: resolve_method(name) for name in _list_method_names()}


def resolve_method(name: str | Method) -> Method:
    """Return the method called `name`, or `name` itself if it is already a method."""
    if method := name if callable(name) else _BUILTIN_METHODS.get(name):
        return method
    # This imports scikit-learn, which is slow to load.
    from rarefind.pool.published import find_published_method

    if method := find_published_method(str(name)):
        return method
    if name not in plugins.find_plugins(ENTRY_POINT_GROUP):
        raise RarefindError(
            f"There is no method {name!r}. Choose from: {', '.join(_list_method_names())}; "
            "or install the plug-in that provides it."
        )
    plugin: Method = plugins.load_plugin(ENTRY_POINT_GROUP, str(name))
    return plugin


def _list_method_names() -> list[str]:
    from rarefind.pool.published import PUBLISHED_METHODS

    return list(_BUILTIN_METHODS | PUBLISHED_METHODS | plugins.find_plugins(ENTRY_POINT_GROUP))
