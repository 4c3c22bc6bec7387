"""The replay of a log under formats 1 and 2, which identified a class by its name.

It gives the results that those releases showed, which a converted log must reproduce.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable

from rarefind.classes import NORMAL_CLASS_NAMES, normalise_label
from rarefind.project.store.classes import LabelClass, assign_shortcuts, classify_unusual_classes
from rarefind.project.store.entries import ActionEntry, find_undone_numbers
from rarefind.project.store.votes import rekey_items


class NameReplay:
    """The state of an old log. Call `apply_entry` for each of `entries`, in order."""

    def __init__(self, entries: list[ActionEntry]) -> None:
        self.labels: dict[str, str] = {}
        self.model_labels: dict[str, str | None] = {}
        self._votes: dict[str, dict[str, str]] = {}
        self._counts: Counter[Hashable] = Counter()
        self._canonical_names: dict[Hashable, str] = {}
        self._classes: dict[Hashable, LabelClass] = defaultdict(LabelClass)
        self._first_name = ""
        self._aliases: dict[Hashable, tuple[str, int]] = {}
        self._undone_numbers = find_undone_numbers(entries)
        self._rename_undo_numbers = {
            entry.data["number"]: entry.number
            for entry in entries
            if entry.data.get("carries") and entry.number not in self._undone_numbers
        }

    @property
    def classes(self) -> dict[str, LabelClass]:
        return {name: self._classes[normalise_label(name)] for name in self.labels.values()}

    def compute_shortcuts(self) -> dict[str, str]:
        return assign_shortcuts(Counter(self.labels.values()), self.classes)

    def compute_unusual_flags(self) -> dict[str, bool]:
        is_first = {
            name: normalise_label(name) == normalise_label(self._first_name)
            for name in self.classes
        }
        return classify_unusual_classes(is_first, self.classes)

    def resolve_alias(self, name: str, entry: ActionEntry) -> str:
        """Return what `name` meant in `entry`. Between a rename and its undo, it is an alias."""
        old_name, undo_number = self._aliases.get(normalise_label(name), (name, 0))
        return old_name if entry.number < undo_number else name

    def apply_entry(self, entry: ActionEntry) -> None:
        data = entry.data
        if entry.number in self._undone_numbers:
            self._apply_undone_entry(entry)
            return
        match entry.kind:
            case "label":
                for item, name in data["items"].items():
                    self._add_vote(item, self.resolve_alias(name, entry), entry)
                if data.get("first"):
                    self._first_name = self.labels[next(iter(data["items"]))]
            case "skip" | "junk" | "clear":
                for item in filter(self.labels.__contains__, data["items"]):
                    self._counts[normalise_label(self.labels.pop(item))] -= 1
                    del self._votes[item]
            case "rename" | "merge":
                new = (
                    self.resolve_alias(data["new"], entry) if entry.kind == "merge" else data["new"]
                )
                self._rename_class(normalise_label(self.resolve_alias(data["old"], entry)), new)
            case "move":
                self.labels = rekey_items(self.labels, data["items"])
                self._votes = rekey_items(self._votes, data["items"])
                self.model_labels = rekey_items(self.model_labels, data["items"])
            case "guess":
                self.model_labels |= data["items"]
                for item in data.get("unsent", ()):
                    self.model_labels.pop(item, None)
            case "withdraw":
                self.model_labels = {}
            case "describe":
                self._get_class(data["name"], entry).description = data["text"]
        for name, is_unusual in data.get("classes", {}).items():
            self._get_class(name, entry).unusual_flag = is_unusual
        for name, digit in data.get("keys", {}).items():
            label_class = self._get_class(name, entry)
            (
                label_class.shortcut,
                label_class.shortcut_entry_number,
                label_class.is_shortcut_pinned,
            ) = digit, entry.number, entry.kind == "key"

    def _apply_undone_entry(self, entry: ActionEntry) -> None:
        data = entry.data
        if entry.kind == "label":
            for name, digit in data.get("keys", {}).items():
                self._classes[normalise_label(name)].shortcut = (
                    self._classes[normalise_label(name)].shortcut or digit
                )
            if data.get("first") and (item := next(iter(data["items"]))) not in self.labels:
                self._first_name = data["items"][item]
        elif undo_number := self._rename_undo_numbers.get(entry.number):
            old_name = self.resolve_alias(data["old"], entry)
            self._aliases[normalise_label(data["new"])] = old_name, undo_number

    def _get_class(self, name: str, entry: ActionEntry) -> LabelClass:
        return self._classes[normalise_label(self.resolve_alias(name, entry))]

    def _get_canonical_name(self, name: str) -> str:
        return (
            self._canonical_names[normalise_label(name)]
            if self._counts[normalise_label(name)]
            else name
        )

    def _add_vote(self, item: str, name: str, entry: ActionEntry) -> None:
        votes, name = self._votes.setdefault(item, {}), self._get_canonical_name(name)
        if not ("decides" in entry.data and votes.keys() - {entry.author}):
            votes[entry.author] = name
            name = self._get_canonical_name(Counter(votes.values()).most_common(1)[0][0])
        self._canonical_names[normalise_label(name)] = name
        self._counts[normalise_label(name)] += 1
        if item in self.labels:
            self._counts[normalise_label(self.labels[item])] -= 1
        self.labels[item] = name

    def _rename_class(self, old_key: Hashable, new_name: str) -> None:
        if not self._counts[old_key]:
            return
        old_name, count = self._canonical_names[old_key], self._counts.pop(old_key)
        label_class, new_name = (
            self._classes.pop(old_key, LabelClass()),
            self._get_canonical_name(new_name),
        )
        if not self._counts[normalise_label(new_name)]:
            label_class.normal_alias = (
                old_name if old_key in NORMAL_CLASS_NAMES else label_class.normal_alias
            )
            self._classes[normalise_label(new_name)] = label_class
        self._canonical_names[normalise_label(new_name)] = new_name
        self._counts[normalise_label(new_name)] += count
        if normalise_label(self._first_name) == old_key:
            self._first_name = new_name
        self.model_labels |= {
            item: new_name for item, name in self.model_labels.items() if name == old_name
        }
        for table in self.labels, *self._votes.values():
            table.update({key: new_name for key, name in table.items() if name == old_name})
