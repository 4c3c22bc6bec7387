"""The entries of a project's log, and their actors. docs/format.md lists their fields."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

type AnswerOrigin = Literal["question", "audit", "chosen", "import", "model", "migration", ""]
"""The origin of an answer: selected by the query strategy, sampled for an audit, chosen by the
user, imported, or given by a model."""
type ActorRole = Literal["owner", "guest", "model"]


class Actor(NamedTuple):
    """An owner opens the project file, and a guest holds a link. An owner's `name` may be empty."""

    name: str = ""
    role: ActorRole = "owner"


UNNAMED_OWNER = Actor()


class ActionEntry(NamedTuple):
    number: int
    time: str
    kind: str
    origin: str
    key: str | None
    data: dict[str, Any]
    author: str = ""

    @property
    def actor(self) -> Actor:
        if self.origin == "model":
            return Actor(self.author, "model")
        return Actor(self.author, "guest" if "guest" in self.data else "owner")

    @property
    def class_ids(self) -> dict[str, str]:
        """The identity of the class that each name in `data` meant when it was written."""
        class_ids: dict[str, str] = self.data.get("class_ids", {})
        return class_ids

    @property
    def item_ids(self) -> list[str]:
        return [*self.data.get("items", ()), *self.data.get("junk", ())]

    @property
    def is_automatic(self) -> bool:
        """Whether the entry is a side effect. Of imports, only a user's has the field `passed`."""
        is_source_import = self.origin == "import" and "passed" not in self.data
        return is_source_import or self.origin == "migration" or self.kind in _BOOKKEEPING_KINDS

    @property
    def is_reversible(self) -> bool:
        """Whether it can be undone, provided that no later action prevents it."""
        is_import = (self.kind, self.origin) == ("label", "import")
        return is_import or not (self.is_automatic or self.kind in ("relink", "invite", "guess"))


_BOOKKEEPING_KINDS = "ask", "show", "move"


def list_class_names(kind: str, data: Mapping[str, Any]) -> list[str]:
    """Return the names in `data` that refer to a class. A rename's new name refers to none."""
    names: Iterable[str | None]
    match kind:
        case "label" | "guess":
            names = data["items"].values()
        case "rename":
            names = [data["old"]]
        case "merge":
            names = [data["old"], data["new"]]
        case "describe":
            names = [data["name"]]
        case "audit":
            names = (name for name, _ in data["strata"])
        case _:
            names = ()
    unique_names = dict.fromkeys([*names, *data.get("classes", ()), *data.get("keys", ())])
    return list(filter(None, unique_names))


def find_undone_numbers(entries: Iterable[ActionEntry]) -> set[int]:
    """Return the numbers of the undone entries. An undo that is itself undone has no effect."""
    undone_numbers: set[int] = set()
    for entry in reversed(list(entries)):
        if entry.kind == "undo" and entry.number not in undone_numbers:
            undone_numbers.add(entry.data["number"])
    return undone_numbers
