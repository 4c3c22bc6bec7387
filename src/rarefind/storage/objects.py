"""Serialising objects as JSON and arrays, under the names that their schemas give.

No Python class, module or attribute name reaches a file, and deserialising runs no constructor.
docs/classifier.md describes the node types.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from rarefind.errors import RarefindError
from rarefind.storage.archive import ArchivePart


@dataclass(frozen=True)
class Schema:
    """The stored form of one class. A subclass needs its own schema.

    Changing a stored name, or the set of fields, needs a new format number and a migration.

    Parameters
    ----------
    name : the stored name of the class.
    object_type : the class.
    fields : maps each stored field to the attribute that holds its value.
    transient : attributes that are not stored. Cached properties are always transient.
    optional : stored fields that are omitted when the object lacks the attribute.
    keys : for a stored field that is a dict, maps each stored key to its key in memory.
        Each key is optional, and no other is allowed.
    redact : returns the copy of an object that is stored instead of it.
    """

    name: str
    object_type: type
    fields: Mapping[str, str]
    _: KW_ONLY
    transient: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    keys: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    redact: Callable[[Any], Any] | None = None

    def extract_fields(self, instance: Any) -> dict[str, Any]:
        """Return the stored fields of `instance`. Raise `TypeError` if any state would be lost."""
        instance = self.redact(instance) if self.redact else instance
        attributes = instance._fields if hasattr(instance, "_fields") else vars(instance)
        for attribute in set(attributes) - {*self.fields.values(), *self.transient}:
            if not isinstance(getattr(self.object_type, attribute, None), cached_property):
                raise TypeError(
                    f"Schema {self.name!r} neither stores the attribute {attribute!r} nor lists "
                    "it as transient."
                )
        values = {
            name: getattr(instance, attribute)
            for name, attribute in self.fields.items()
            if name not in self.optional or hasattr(instance, attribute)
        }
        for name, keys in self.keys.items():
            values[name] = self._rename_keys(values[name], {keys[key]: key for key in keys})
        return values

    def build_instance(self, values: Mapping[str, Any]) -> Any:
        """Invert `extract_fields`. Raise `TypeError` for a missing or unknown field."""
        if missing := self.fields.keys() - values.keys() - set(self.optional):
            raise TypeError(f"Schema {self.name!r} requires the fields {sorted(missing)}.")
        renamed = {name: self._rename_keys(values[name], keys) for name, keys in self.keys.items()}
        attributes = self._rename_keys({**values, **renamed}, self.fields)
        if issubclass(self.object_type, tuple):
            return self.object_type(**attributes)
        vars(instance := object.__new__(self.object_type)).update(attributes)
        return instance

    def _rename_keys(self, values: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
        if unknown := values.keys() - names.keys():
            raise TypeError(f"Schema {self.name!r} does not define {sorted(unknown)}.")
        return {names[key]: value for key, value in values.items()}


class _SchemaIndex:
    """Finds a schema by stored name or class, advancing `schemas` no further than needed.

    A generator of schemas can therefore defer its slow imports by placing them last.
    """

    def __init__(self, schemas: Iterable[Schema]) -> None:
        self._remaining = iter(schemas)
        self._schemas: dict[str | type, Schema] = {}

    def find_schema(self, key: str | type) -> Schema:
        while key not in self._schemas:
            if (schema := next(self._remaining, None)) is None:
                raise TypeError(f"There is no schema for {key!r}.")
            self._schemas[schema.name] = self._schemas[schema.object_type] = schema
        return self._schemas[key]


def discover_schemas(object_type: type) -> Iterator[Schema]:
    """Yield `iterate_schemas()` of the module `schemas` in the package of `object_type`, if any.

    This lets a lower layer save a subclass that a higher layer defines.
    """
    package = object_type.__module__.rpartition(".")[0]
    if package and find_spec(module_name := f"{package}.schemas"):
        yield from import_module(module_name).iterate_schemas()


def serialize(root: Any, schemas: Iterable[Schema], format_number: int) -> ArchivePart:
    """Return an archive part: `format`, the tree `root`, and each array under its path in it."""
    index = _SchemaIndex(schemas)
    arrays: ArchivePart = {}

    def encode_items(values: Iterable[Any], path: tuple[str, ...]) -> list[Any]:
        return [encode_value(value, (*path, str(i))) for i, value in enumerate(values)]

    def encode_value(value: Any, path: tuple[str, ...]) -> Any:
        value_type = type(value)
        if isinstance(value, np.ndarray) and value.dtype == object:
            return {"object_array": encode_items(value, path)}
        if isinstance(value, np.ndarray | np.number | np.bool_):
            arrays[name := ".".join(path)] = np.asarray(value)
            return {"array" if isinstance(value, np.ndarray) else "scalar": name}
        if value is None or isinstance(value, str | int | float):
            return value
        if value_type is list:
            return encode_items(value, path)
        if value_type is tuple:
            return {"tuple": encode_items(value, path)}
        if value_type is slice:
            return {"slice": encode_items([value.start, value.stop], path)}
        if value_type is dict:
            return {"dict": encode_items([[*value], [*value.values()]], path)}
        schema = index.find_schema(value_type)
        values = schema.extract_fields(value)
        fields = {name: encode_value(values[name], (*path, name)) for name in values}
        return {"schema": schema.name, "fields": fields}

    return {"format": format_number, "root": encode_value(root, ())} | arrays


def deserialize[Root](part: ArchivePart, schemas: Iterable[Schema], root_type: type[Root]) -> Root:
    """Invert `serialize` for a `part` of the current format. Call it within `report_damage`."""
    index = _SchemaIndex(schemas)

    def decode_node(node: Any) -> Any:
        match node:
            case None | str() | int() | float():
                return node
            case list():
                return list(map(decode_node, node))
            case {"array": name}:
                return part[name]
            case {"scalar": name}:
                return part[name][()]
            case {"object_array": values}:
                return np.array(decode_node(values), object)
            case {"tuple": values}:
                return tuple(decode_node(values))
            case {"slice": bounds}:
                return slice(*decode_node(bounds))
            case {"dict": [keys, values]}:
                return dict(zip(decode_node(keys), decode_node(values), strict=True))
            case {"schema": name, "fields": fields}:
                values = {key: decode_node(child) for key, child in fields.items()}
                return index.find_schema(name).build_instance(values)
        raise TypeError(f"A node has the unknown keys {sorted(node)}.")

    if not isinstance(root := decode_node(part["root"]), root_type):
        raise TypeError(f"The root has type {type(root)}, but {root_type} was expected.")
    return root


def check_format(part: ArchivePart, latest_format: int, file_name: str) -> None:
    """Raise `RarefindError` if the format number of `part` exceeds `latest_format`."""
    if part["format"] > latest_format:
        raise RarefindError(f"{file_name} was saved by a later rarefind. Upgrade to read it.")


@contextmanager
def report_damage(file_name: str) -> Iterator[None]:
    """Convert the errors that malformed data causes in a migration or in `deserialize`."""
    try:
        yield
    except RarefindError:
        raise
    except LookupError, TypeError, ValueError, AttributeError, RecursionError:
        raise RarefindError(f"{file_name} is not a rarefind model, or is damaged.") from None
