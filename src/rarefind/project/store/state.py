"""The annotation state that results from replaying a project's log."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from rarefind.classes import NORMAL_CLASS_NAMES, normalise_label
from rarefind.project.results import LabelStatus
from rarefind.project.store.classes import (
    ClassRegistry,
    LabelClass,
    assign_shortcuts,
    classify_unusual_classes,
)
from rarefind.project.store.entries import ActionEntry, Actor, find_undone_numbers
from rarefind.project.store.votes import AnnotatorVotes, ModelLabel, rekey_items
from rarefind.reasons import Reason
from rarefind.sources.spec import Role

_TRAINING_KINDS = frozenset(
    {"label", "skip", "junk", "clear", "rename", "merge", "move", "guess", "withdraw"}
    | {"undo", "append", "relink"}
)
"""The entries that can change a classifier's training set."""


class EntryEffect(NamedTuple):
    """The number of items that an entry affected, and whether it created a class."""

    item_count: int = 0
    new_class: bool = False


@dataclass
class AuditSample:
    """An audit's sample in query order, with the strata and labelled ids at sampling time."""

    strata: list[tuple[str, int]]
    items: dict[str, int]
    labelled_ids: list[str]
    is_running: bool = True
    time: str = ""


class AnnotationState:
    """The result of replaying `entries`. Each dictionary is in order of first answer.

    `skipped` and `junk` give the actor who marked each item. `training_entries` lists the entries
    that can change the training set. `shown_digests` has the content digest that each actor last
    saw for an id. `first_label` is the first labelled item and its class, which a stream treats as
    normal.
    """

    def __init__(self, entries: Iterable[ActionEntry] = ()) -> None:
        self.version = 0
        self.labels: dict[str, str] = {}
        self.skipped: dict[str, Actor] = {}
        self.junk: dict[str, Actor] = {}
        self.origins: dict[str, str] = {}
        self.label_counts: Counter[str] = Counter()
        self.training_entries: list[ActionEntry] = []
        self.query_reasons: dict[str, Reason] = {}
        self.shown_digests: dict[tuple[Actor, str], str] = {}
        self.audit_samples: list[AuditSample] = []
        self.effects: dict[int, EntryEffect] = {}
        self.roles: dict[str, Role] = {}
        self.classes = ClassRegistry()
        self.votes = AnnotatorVotes()
        self.first_label: tuple[str, LabelClass] | None = None
        self.last_withdrawal = 0
        """The number of the latest entry that withdrew a model's answers."""
        self._item_classes: dict[str, LabelClass] = {}
        self._imported_ids: dict[str, None] = {}
        self._former_names: dict[str, LabelClass] = {}
        self.undone_numbers = find_undone_numbers(entries := list(entries))
        for entry in entries:
            self.apply_entry(entry)
        self._rebuild_names()

    @property
    def latest_audit_sample(self) -> AuditSample | None:
        """The sample of the latest audit, or None."""
        return self.audit_samples[-1] if self.audit_samples else None

    @property
    def former_names(self) -> dict[str, str]:
        renamed_classes = self._former_names.items()
        return {
            name: label_class.current.name
            for name, label_class in renamed_classes
            if not self.get_canonical_name(name)
        }

    def find_class(self, name: str) -> LabelClass | None:
        """Return the class that `name` means, if it has a label."""
        label_class = self.classes.find_by_name(name)
        return label_class if label_class and label_class.label_count else None

    def get_class_id(self, name: str) -> str | None:
        return label_class.identity if (label_class := self.find_class(name)) else None

    def get_canonical_name(self, name: str) -> str | None:
        """Return the canonical form of `name`, or None if that class has no label."""
        return label_class.name if (label_class := self.find_class(name)) else None

    def get_current_name(self, name: str) -> str:
        """Return the name of the class `name` after all renames and merges."""
        label_class = self.find_class(name) or self._former_names.get(name)
        return label_class.current.name if label_class else name

    def get_label_status(self, item: str) -> LabelStatus:
        if item in self.labels:
            return "labelled"
        if item in self.junk:
            return "junk"
        return "skipped" if item in self.skipped else "unlabelled"

    def get_origin(self, item: str) -> Literal["answer", "decision", "import"]:
        """Return how an answered item got its present label or mark."""
        if item in self.votes.decisions:
            return "decision"
        return "import" if item in self._imported_ids else "answer"

    def list_answered_ids(self) -> list[str]:
        return [*self.labels, *self.junk, *self.skipped]

    def compute_shortcuts(self, extra_labels: Iterable[str] = ()) -> dict[str, str]:
        """Return each class's keyboard shortcut, as it would be after adding `extra_labels`."""
        counts = self.label_counts + Counter(extra_labels)
        return assign_shortcuts(counts, self.get_label_classes(counts))

    def compute_unusual_flags(self, sizes: Mapping[str, float] | None = None) -> dict[str, bool]:
        """Return whether each class is unusual. For a pool, pass the class `sizes`."""
        if sizes is None:
            first_class = self.first_label and self.first_label[1].current
            sizes = {name: self.find_class(name) is first_class for name in self.label_counts}
        return classify_unusual_classes(sizes, self.get_label_classes(sizes))

    def get_label_classes(self, names: Iterable[str]) -> dict[str, LabelClass]:
        return {name: self.classes.find_by_name(name) or LabelClass(name) for name in names}

    def apply_entry(self, entry: ActionEntry) -> None:
        """Apply the next entry. An undo requires a full replay in a new `AnnotationState`."""
        if entry.number in self.undone_numbers:
            if entry.kind == "label":
                self._apply_undone_label(entry)
            return
        self.version, actor, class_count = entry.number, entry.actor, len(self.label_counts)
        data, votes, item_count = entry.data, self.votes, len(entry.data.get("items", ()))
        votes.register_actor(actor)
        votes.is_shared |= bool(actor.name and actor.role != "model") or entry.kind == "invite"
        match entry.kind:
            case "label":
                self._apply_labels(entry)
            case "skip" | "junk" | "clear":
                self._mark_items(data["items"], entry.kind, actor)
            case "rename" | "merge":
                item_count = self._apply_rename(entry)
            case "describe":
                self.classes.resolve_name(data["name"], entry).description = data["text"]
            case "pass":
                votes.declined_overlaps.update((item, actor) for item in data["items"])
            case "guess":
                self._apply_model_labels(entry)
            case "withdraw":
                item_count, votes.model_labels, votes.spot_checks = len(votes.model_labels), {}, {}
                self.last_withdrawal, votes.has_inherited_trust = entry.number, False
            case "invite":
                links = votes.guest_names.items()
                votes.guest_names = {digest: name for digest, name in links if name != data["name"]}
                votes.guest_names |= {data["digest"]: data["name"]} if data["digest"] else {}
            case "overlap":
                votes.overlap = data["share"]
            case "role":
                self.roles[data["column"]] = data["role"]
            case "ask":
                self.query_reasons |= {
                    item: Reason(data["codes"][item], text) for item, text in data["items"].items()
                }
            case "move":
                self._move_items(data["items"])
            case "audit":
                self._start_audit(entry)
            case "end_audit" if self.latest_audit_sample:
                self.latest_audit_sample.is_running = False
        for item, digest in data.get("digests", {}).items():
            self.shown_digests[actor, item] = digest
        for name, is_unusual in data.get("classes", {}).items():
            self.classes.resolve_name(name, entry).unusual_flag = is_unusual
        for name, digit in data.get("keys", {}).items():
            label_class = self.classes.resolve_name(name, entry)
            (
                label_class.shortcut,
                label_class.shortcut_entry_number,
                label_class.is_shortcut_pinned,
            ) = digit, entry.number, entry.kind == "key"
        if entry.kind in _TRAINING_KINDS:
            self.training_entries.append(entry)
        self.effects[entry.number] = EntryEffect(item_count, len(self.label_counts) > class_count)

    def _apply_labels(self, entry: ActionEntry) -> None:
        data, actor = entry.data, entry.actor
        decisions = set(data.get("decisions", ()))
        for item in data.get("reopens", ()):
            self.votes.decisions.pop(item, None)
        for item, name in data["items"].items():
            voted_class = self.classes.resolve_name(name, entry)
            if not voted_class.label_count and normalise_label(name) == normalise_label(
                voted_class.name
            ):
                voted_class.name = name
            if item not in self.labels:
                self._clear_item(item)
                self.origins[item] = entry.origin
            self._set_class(item, self.votes.add_vote(item, voted_class, actor, item in decisions))
            if self._item_classes[item] is voted_class:
                self._imported_ids.pop(item, None)
            self.shown_digests.pop((actor, item), None)
            if data.get("checks"):
                self.votes.spot_checks[item] = None
        self._mark_items(data.get("junk", ()), "junk", actor)
        if entry.origin == "import":
            self._imported_ids |= dict.fromkeys(entry.item_ids)
        if data.get("first"):
            self.first_label = (item := next(iter(data["items"]))), self._item_classes[item]

    def _apply_undone_label(self, entry: ActionEntry) -> None:
        """Preserve the shortcut and the normal class that an undone label assigned."""
        labels = entry.data["items"]
        classes = {name: self.classes.resolve_name(name, entry) for name in labels.values()}
        for name, digit in entry.data.get("keys", {}).items():
            label_class = self.classes.resolve_name(name, entry)
            label_class.shortcut = label_class.shortcut or digit
        if entry.data.get("first") and (item := next(iter(labels))) not in self.labels:
            self.first_label = item, classes[labels[item]]

    def _apply_model_labels(self, entry: ActionEntry) -> None:
        self.votes.has_inherited_trust |= "trusted" in entry.data
        for item, name in entry.data["items"].items():
            label_class = self.classes.find_in_entry(name, entry)
            model = entry.data.get("model", entry.author)
            self.votes.model_labels[item] = ModelLabel(
                label_class.name if label_class else name, model, label_class
            )
        for item in entry.data.get("unsent", ()):
            self.votes.model_labels.pop(item, None)

    def _apply_rename(self, entry: ActionEntry) -> int:
        """Rename or merge a class, and return its number of labels."""
        new_name, source = entry.data["new"], self.classes.resolve_name(entry.data["old"], entry)
        label_count, old_name = source.label_count, source.name
        self._former_names[old_name] = source
        if entry.kind == "merge":
            self._merge_classes(source, self.classes.resolve_name(new_name, entry))
        else:
            source.name = new_name
            source.normal_alias = (
                old_name if normalise_label(old_name) in NORMAL_CLASS_NAMES else source.normal_alias
            )
            self._replace_class(source, old_name, source)
            if same_name_class := self.classes.find_in_entry(new_name, entry):
                self._merge_classes(same_name_class, source)
        self._rebuild_names()
        return label_count

    def _merge_classes(self, source: LabelClass, target: LabelClass) -> None:
        if source is not target:
            target.label_count += source.label_count
            source.label_count, source.merged_into = 0, target
            self._item_classes = {
                item: label_class.current for item, label_class in self._item_classes.items()
            }
            self._replace_class(source, source.name, target)

    def _replace_class(self, old: LabelClass, old_name: str, new: LabelClass) -> None:
        self.votes.replace_class(old, old_name, new)
        for sample in self.audit_samples:
            sample.strata = [(new.name if n == old_name else n, size) for n, size in sample.strata]

    def _rebuild_names(self) -> None:
        """Two classes may share a name partway through the log, so derive names from identities."""
        self.labels = {item: label_class.name for item, label_class in self._item_classes.items()}
        self.label_counts = Counter(self.labels.values())
        self.classes.rebuild_index(self.votes.collect_classes())

    def _set_class(self, item: str, label_class: LabelClass) -> None:
        label_class.label_count += 1
        self.label_counts[label_class.name] += 1
        if item in self.labels:
            self._decrement_count(item)
        self._item_classes[item], self.labels[item] = label_class, label_class.name

    def _mark_items(self, items: Iterable[str], kind: str, actor: Actor) -> None:
        for item in items:
            self._clear_item(item)
            self.shown_digests.pop((actor, item), None)
            if kind != "clear":
                (self.junk if kind == "junk" else self.skipped)[item] = actor

    def _clear_item(self, item: str) -> None:
        self.skipped.pop(item, None)
        self.junk.pop(item, None)
        self._imported_ids.pop(item, None)
        self.votes.clear_item(item)
        if item in self.labels:
            self._decrement_count(item)
            del self.labels[item], self._item_classes[item]

    def _decrement_count(self, item: str) -> None:
        self._item_classes[item].label_count -= 1
        self.label_counts[name := self.labels[item]] -= 1
        if not self.label_counts[name]:
            del self.label_counts[name]

    def _start_audit(self, entry: ActionEntry) -> None:
        strata = [
            (
                label_class.name
                if (label_class := self.classes.find_in_entry(name, entry))
                else name,
                size,
            )
            for name, size in entry.data["strata"]
        ]
        if self.latest_audit_sample:
            self.latest_audit_sample.is_running = False
        items = dict(entry.data["items"])
        self.audit_samples.append(AuditSample(strata, items, list(self.labels), time=entry.time))

    def _move_items(self, moves: Mapping[str, str]) -> None:
        self.origins = rekey_items({item: self.origins[item] for item in self.labels}, moves)
        self.labels = rekey_items(self.labels, moves)
        self._item_classes = rekey_items(self._item_classes, moves)
        self.junk, self.skipped = rekey_items(self.junk, moves), rekey_items(self.skipped, moves)
        self._imported_ids = rekey_items(self._imported_ids, moves)
        self.votes.move_items(moves)
        for sample in self.audit_samples:
            sample.items = rekey_items(sample.items, moves)
            sample.labelled_ids = [moves.get(item, item) for item in sample.labelled_ids]
