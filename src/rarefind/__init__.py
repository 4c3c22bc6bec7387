"""Find the rare classes in unlabelled data, and learn to classify them from few labels."""

from importlib import import_module
from typing import TYPE_CHECKING

from rarefind.telemetry import disable_telemetry

if TYPE_CHECKING:
    from rarefind.errors import PoolExhausted, RarefindError
    from rarefind.pool.finder import Finder
    from rarefind.pool.recipes.recipe import Recipe
    from rarefind.project.project import Project
    from rarefind.project.saved import load
    from rarefind.stream.finder import StreamFinder
    from rarefind.topics.model import RareTopicModel

__all__ = [
    "Finder",
    "PoolExhausted",
    "Project",
    "RareTopicModel",
    "RarefindError",
    "Recipe",
    "StreamFinder",
    "load",
]

_MODULE_BY_NAME = {
    "Finder": "pool.finder",
    "PoolExhausted": "errors",
    "Project": "project.project",
    "RareTopicModel": "topics.model",
    "RarefindError": "errors",
    "Recipe": "pool.recipes.recipe",
    "StreamFinder": "stream.finder",
    "load": "project.saved",
}

disable_telemetry()


def __getattr__(name: str) -> object:
    """Import a public name on first use, so that the command line starts quickly."""
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'rarefind' has no attribute {name!r}")
    return getattr(import_module(f"rarefind.{_MODULE_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__
