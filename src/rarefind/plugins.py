"""Discovery of the kinds and methods that installed distributions declare as entry points."""

import sys
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rarefind.errors import MissingExtraError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint


@cache
def find_plugins(group: str) -> dict[str, EntryPoint]:
    """Return the entry points of `group` by name, without importing their modules."""
    from importlib.metadata import Distribution

    # With 200 distributions, importlib.metadata.entry_points took 34 ms, and this took 6 ms.
    return {
        entry_point.name: entry_point
        for directory in reversed(sys.path)
        for file in sorted(Path(directory).glob("*-info/entry_points.txt"))
        if group.encode() in file.read_bytes()
        for entry_point in Distribution.at(file.parent).entry_points.select(group=group)
    }


def load_plugin(group: str, name: str) -> Any:
    """Import and return the class or function of the entry point `name` in `group`."""
    entry_point = find_plugins(group)[name]
    try:
        plugin = entry_point.load()
    except Exception as error:
        raise build_plugin_error(group, name, repr(error)) from error
    if not callable(plugin):
        raise build_plugin_error(group, name, f"{entry_point.value} is not a class or function")
    return plugin


def build_plugin_error(group: str, name: str, problem: str) -> MissingExtraError:
    """Return the error for the entry point `name` in `group`, which names its distribution."""
    distribution = find_plugins(group)[name].dist
    assert distribution
    return MissingExtraError(
        f"Cannot load the plug-in {name!r} of {group}: {' '.join(problem.split())}. "
        f"Repair or uninstall the package {distribution.name}."
    )
