"""A project's classes. Each has a permanent identity, and its name is one of its attributes."""

from collections import Counter
from collections.abc import Hashable, Mapping, Set
from dataclasses import dataclass

from rarefind.classes import NORMAL_CLASS_NAMES, find_normal_classes, normalise_label
from rarefind.project.store.entries import ActionEntry

DIGITS = "1234567890"


@dataclass(eq=False)
class LabelClass:
    """A class. `identity` is immutable, and `ordinal` is its index in order of creation.

    `shortcut` is its digit key, assigned by entry `shortcut_entry_number`, and pinned if the user
    chose it. `normal_alias` is a former name such as "normal". `unusual_flag` is whether the user
    declared it unusual, or None if unset.
    """

    name: str = ""
    identity: str = ""
    ordinal: int = 0
    label_count: int = 0
    merged_into: LabelClass | None = None
    description: str = ""
    shortcut: str | None = None
    shortcut_entry_number: int = 0
    is_shortcut_pinned: bool = False
    normal_alias: str = ""
    unusual_flag: bool | None = None

    @property
    def current(self) -> LabelClass:
        """The class that holds this one's labels after all merges."""
        return self.merged_into.current if self.merged_into else self


class ClassRegistry:
    """Every class that the log has named, including those that have no label at present."""

    def __init__(self) -> None:
        self._by_identity: dict[str, LabelClass] = {}
        self._by_name: dict[Hashable, LabelClass] = {}

    def find_by_name(self, name: str) -> LabelClass | None:
        return self._by_name.get(normalise_label(name))

    def find_in_entry(self, name: str, entry: ActionEntry) -> LabelClass | None:
        """Return the class whose identity `entry` records for `name`, if it exists."""
        label_class = self._by_identity.get(entry.class_ids.get(name, ""))
        return label_class and label_class.current

    def resolve_name(self, name: str, entry: ActionEntry) -> LabelClass:
        """Return the class that `name` means in `entry`, and create it on first use."""
        identity = entry.class_ids.get(name) or self.get_identity(name, entry.number)
        if identity not in self._by_identity:
            label_class = LabelClass(name, identity, ordinal=len(self._by_identity))
            self._by_identity[identity] = label_class
            self._by_name.setdefault(normalise_label(name), label_class)
        return self._by_identity[identity].current

    def get_identity(self, name: str, entry_number: int) -> str:
        """Return the identity of the class called `name`, or the one that a new class gets."""
        label_class = self.find_by_name(name)
        return label_class.identity if label_class else f"{entry_number}:{name}"

    def rebuild_index(self, in_use: Set[LabelClass]) -> None:
        """Index the classes by name. Among classes of one name, one that is `in_use` wins."""
        unmerged = (
            label_class for label_class in self._by_identity.values() if not label_class.merged_into
        )
        ranked = sorted(
            unmerged, key=lambda label_class: (label_class in in_use, label_class.label_count)
        )
        self._by_name = {normalise_label(label_class.name): label_class for label_class in ranked}


def find_duplicate_name(classes: Set[LabelClass]) -> str | None:
    """Return a name that two of `classes` share, if there is one."""
    counts = Counter(normalise_label(label_class.name) for label_class in classes)
    return min(
        (
            label_class.name
            for label_class in classes
            if counts[normalise_label(label_class.name)] > 1
        ),
        default=None,
    )


def assign_shortcuts(
    counts: Mapping[str, int], classes: Mapping[str, LabelClass]
) -> dict[str, str]:
    """Return the digit shortcut of each class that has one. Existing shortcuts are preferred.

    >>> classes = {"wren": LabelClass(shortcut="1"), "owl": LabelClass(), "2": LabelClass()}
    >>> assign_shortcuts({"wren": 1, "owl": 5, "2": 1}, classes)
    {'2': '2', 'wren': '1', 'owl': '3'}
    """
    # A digit that starts a name is reserved for typing; a one-digit name gets that digit or none.
    initials = [name[0] for name in counts]
    name_by_digit = {name: name for name in DIGITS if name in counts and initials.count(name) == 1}
    available_digits = [digit for digit in DIGITS if digit not in initials]
    non_numeric_names = [name for name in counts if name[0] not in DIGITS]
    for name in sorted(non_numeric_names, key=lambda name: -classes[name].shortcut_entry_number):
        if (digit := classes[name].shortcut) in available_digits:
            name_by_digit.setdefault(digit, name)

    def get_retention_priority(digit: str) -> float:
        if digit not in name_by_digit:
            return -1
        return (
            float("inf")
            if classes[name_by_digit[digit]].is_shortcut_pinned
            else counts[name_by_digit[digit]]
        )

    unassigned_names = [name for name in non_numeric_names if name not in name_by_digit.values()]
    for name in sorted(unassigned_names, key=lambda name: -counts[name])[: len(available_digits)]:
        # Only a class that is far more frequent may take over a digit.
        if (
            counts[name]
            >= 3
            * get_retention_priority(digit := min(available_digits, key=get_retention_priority))
            + 2
        ):
            name_by_digit[digit] = name
    return {name: digit for digit, name in name_by_digit.items()}


def classify_unusual_classes(
    sizes: Mapping[str, float], classes: Mapping[str, LabelClass]
) -> dict[str, bool]:
    """Return whether each class is unusual: from its flag, or else from its names and size."""
    effective_names = {
        name: name
        if normalise_label(name) in NORMAL_CLASS_NAMES
        else classes[name].normal_alias or name
        for name in sizes
    }
    normal_names = find_normal_classes(
        {effective_names[name]: size for name, size in sizes.items()}
    )
    flags = {name: classes[name].unusual_flag for name in sizes}
    return {
        name: effective_names[name] not in normal_names if flag is None else flag
        for name, flag in flags.items()
    }
