"""The sections of a project file's `settings` table. They contain no item data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Literal, Self

from rarefind.sources.spec import Role, SourceSpec


@dataclass(frozen=True)
class SettingsSection:
    """One row of the `settings` table."""

    name: ClassVar[str]

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Self:
        """Raise `TypeError` for a value that is not of its field's type."""
        section = cls(**values)
        defaults = cls()
        for name in (section_field.name for section_field in fields(cls)):
            default, value = getattr(defaults, name), getattr(section, name)
            if default is not None and not isinstance(value, type(default)):
                raise TypeError(name)
        return section


@dataclass(frozen=True)
class ProjectSettings(SettingsSection):
    """The options that the project was created with, and the location of its source.

    `relative` maps each source path to its path relative to the project's directory. `rate` is the
    fraction of a stream to query, and `token` identifies a cluster's data in the cache. `inherited`
    is whether a stream was warm-started from a saved classifier. `server_selection` has the `query`
    or `sheet` with which the source was copied from a database server.
    """

    name = "project"
    backend: Literal["local", "cluster", "live"] = "local"
    spec: SourceSpec = field(default_factory=lambda: SourceSpec(""))
    relative: dict[str, str] = field(default_factory=dict)
    method: str = "auto"
    seed: int = 0
    rate: float = 0.02
    token: str = ""
    inherited: bool = False
    server_selection: dict[str, str | None] = field(default_factory=dict)

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Self:
        return super().from_json({**values, "spec": SourceSpec.from_json(values["spec"])})


@dataclass(frozen=True)
class SourceMetadata(SettingsSection):
    """Metadata from the last read, so that `status` and `export --labelled` need no source.

    `in_order` is whether the row ids equal the row indices, and is None if the items have their own
    ids. `numbers` maps number columns to decimal marks. On a cluster, `files` maps each file's
    digest to its first id and row count, and `roles` has the role changes that the workers' index
    was built with.
    """

    name = "source"
    path: str = ""
    kind: str = ""
    items: int = 0
    stamp: str = ""
    in_order: bool | None = None
    numbers: dict[str, str] = field(default_factory=dict)
    unmatched: list[str] = field(default_factory=list)
    files: dict[str, list[int]] = field(default_factory=dict)
    roles: dict[str, Role] = field(default_factory=dict)
    upgraded: bool = False
    """Whether the source has not been read since the project was of format 1."""
    key_column: str = ""
    """The table's own id column, where items are identified by their row numbers."""
    demoted_columns: list[str] = field(default_factory=list)
    """The columns that a change of role had moved to the second fingerprint of each row."""


@dataclass(frozen=True)
class StreamProgress(SettingsSection):
    """A stream's checkpoint (`place`) and counters. `first` is its latest file's first item."""

    name = "progress"
    place: dict[str, Any] = field(default_factory=dict)
    seen: int = 0
    asked: int = 0
    alarms: int = 0
    malformed: int = 0
    first: int = 0


@dataclass(frozen=True)
class StreamMetadata(SettingsSection):
    """A stream's column schema, and its reader's `learned` state, such as a scene model.

    `levels` has the drift corrections, which were fitted under the role changes in `roles`.
    """

    name = "shape"
    columns: dict[str, dict[str, Any]] = field(default_factory=dict)
    learned: dict[str, Any] = field(default_factory=dict)
    levels: dict[str, Any] = field(default_factory=dict)
    roles: dict[str, Role] = field(default_factory=dict)
