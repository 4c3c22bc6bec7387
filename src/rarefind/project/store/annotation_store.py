"""A project's labels and their history, which need neither the source nor the model."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from copy import copy
from difflib import get_close_matches
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

from rarefind.classes import NORMAL_CLASS_NAMES, normalise_label
from rarefind.errors import RarefindError
from rarefind.project.results import Action, AuditReport, Discovery, Status
from rarefind.project.review import stopping
from rarefind.project.store.authorisation import authorise_entry, can_change_decision
from rarefind.project.store.classes import DIGITS
from rarefind.project.store.database import ProjectDatabase, StoredItem
from rarefind.project.store.entries import (
    UNNAMED_OWNER,
    ActionEntry,
    Actor,
    AnswerOrigin,
    list_class_names,
)
from rarefind.project.store.history import build_action, is_shown_in_history
from rarefind.project.store.replay import LogReplay
from rarefind.project.store.state import AnnotationState
from rarefind.project.store.undo import check_undo, find_latest_action
from rarefind.reasons import NO_REASON, Reason
from rarefind.sources.spec import Role
from rarefind.utils.limits import CLASSES, Limit
from rarefind.utils.redaction import redact_secrets

PathArgument = str | PathLike[str]

CLASS_NAME_LIMIT = Limit(200, "characters", "Shorten it.")


class AnnotationStore:
    """Durable labels, committed before they are acknowledged and shared between processes.

    Each action accepts an idempotency `key`, and is logged under the name `author`.

    >>> from tempfile import mkdtemp
    >>> store = AnnotationStore(ProjectDatabase.create(Path(mkdtemp()) / "birds.rarefind", []))
    >>> store.record_answers("label", {"7": "Wren", "9": " wren "}).text
    'Labelled 2 items as Wren'
    >>> store.rename("wren", "robin").count, store.labels
    (2, {'7': 'robin', '9': 'robin'})
    >>> store.undo().text
    'Undid: Renamed Wren to robin (2 labels)'
    """

    def __init__(self, database: ProjectDatabase, author: str = "") -> None:
        self.database, self.path = database, database.path
        self._replay = LogReplay(database)
        self._actor = Actor(" ".join(author.split()))
        self._precondition: Callable[[AnnotationState], None] | None = None

    def with_actor(self, actor: Actor) -> Self:
        """Return a view of this store whose actions have the name and permissions of `actor`."""
        view = copy(self)
        view._actor = actor
        return view

    def with_precondition(self, precondition: Callable[[AnnotationState], None]) -> Self:
        """Return a view that calls `precondition` in each action's transaction, to reject it."""
        view = copy(self)
        view._precondition = precondition
        return view

    @property
    def actor(self) -> Actor:
        """The current actor, with the name as it first appeared in the log."""
        with self.database.lock:
            actor = self._actor
            return self.state.votes.normalise_actor(actor) if actor.name else actor

    @property
    def author(self) -> str:
        return self.actor.name

    @property
    def is_guest(self) -> bool:
        return self.actor.role == "guest"

    @classmethod
    def open(cls, path: PathArgument) -> Self:
        return cls(ProjectDatabase.open(Path(path)))

    def close(self) -> None:
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def state(self) -> AnnotationState:
        """The state, including other processes' entries. Hold `database.lock` to read it."""
        with self.database.lock:
            self._replay.read_new_entries()
            return self._replay.state

    @property
    def log(self) -> Mapping[int, ActionEntry]:
        """Every entry by its number. Hold `database.lock` while reading it."""
        with self.database.lock:
            self._replay.read_new_entries()
            return self._replay.entries

    @property
    def labels(self) -> dict[str, str]:
        """The class of each labelled id, oldest first."""
        with self.database.lock:
            return dict(self.state.labels)

    @property
    def changed_roles(self) -> dict[str, Role]:
        with self.database.lock:
            return dict(self.state.roles)

    def resolve_class(self, label: str) -> str:
        with self.database.lock:
            return resolve_known_class(label, self.state)

    def get_stored_cells(self, ids: Iterable[str]) -> dict[str, dict[str, Any]]:
        """Return the cells that answered items had when they were answered."""
        return {
            item: stored_item.cells for item, stored_item in self.database.read_items(ids).items()
        }

    def record_answers(
        self,
        kind: Literal["label", "skip", "junk"],
        items: Mapping[str, object],
        stored_items: Mapping[str, StoredItem] | None = None,
        origin: AnswerOrigin = "question",
        reason: Reason = NO_REASON,
        key: str | None = None,
        unusual: bool | None = None,
        is_decision: bool = False,
        title: str = "",
    ) -> Action:
        """Save answers as one action. `items` maps ids to class names, or to None for no class.

        `unusual` is the flag for any class that this creates, unless its name implies that it is
        normal. Other annotators' votes are retained, and `is_decision` overrides them. `title` is
        the display name of a single item in the history.
        """

        def build_data(state: AnnotationState) -> dict[str, Any]:
            for item in filter(state.labels.__contains__, items if kind == "skip" else ()):
                raise RarefindError(
                    f"Item {item} is labelled {state.labels[item]}, and a skip leaves that as it "
                    "is. To take the label away, return the item to the pool."
                )
            self.database.save_items(stored_items or {})
            data: dict[str, Any] = (
                _build_label_data(canonicalise_labels(items, state), state)
                if kind == "label"
                else {"items": [*items]}
            )
            if unusual is not None and kind == "label":
                new_names = set(data["items"].values()) - set(state.label_counts)
                unusual_flags = {
                    name: unusual
                    for name in new_names
                    if normalise_label(name) not in NORMAL_CLASS_NAMES
                }
                data |= {"classes": unusual_flags} if unusual_flags else {}
            if kind == "label":
                data |= self._compare_with_other_votes(
                    data["items"], state, is_decision, origin, reason
                )
            return data | {"reason": reason.text} | ({"title": title} if title else {})

        if not items:
            raise RarefindError("No items were given. Choose at least one.")
        return self.commit_action(kind, build_data, key, origin)

    def clear(self, ids: Iterable[str | int], key: str | None = None) -> Action:
        """Remove the label, skip or junk mark of items, so that they can be queried again."""
        items = list(map(str, ids))

        def build_data(state: AnnotationState) -> dict[str, Any]:
            for item in items:
                if state.get_label_status(item) == "unlabelled":
                    raise RarefindError(f"Item {item} has no label or mark to take away.")
            return {"items": items}

        return self.commit_action("clear", build_data, key)

    def revisit(self, key: str | None = None) -> Action:
        """Return every skipped item to the pool."""

        def build_data(state: AnnotationState) -> dict[str, Any]:
            if not state.skipped:
                raise RarefindError("No items have been skipped.")
            return {"items": list(state.skipped)}

        return self.commit_action("clear", build_data, key)

    def rename(self, old: str, new: str, key: str | None = None) -> Action:
        """Rename a class."""

        def build_data(state: AnnotationState) -> dict[str, Any]:
            name, existing_name = resolve_known_class(old, state), state.get_canonical_name(new)
            if existing_name not in (None, name):
                raise RarefindError(
                    f"There is already a class {existing_name!r}. Merge them instead."
                )
            data: dict[str, Any] = {"old": name, "new": validate_class_name(new)}
            same_name_class = state.classes.find_by_name(new)
            if not existing_name and same_name_class in state.votes.collect_classes():
                # Outvoted answers have this name, and now agree with the renamed class.
                data["class_ids"] = {data["new"]: same_name_class and same_name_class.identity}
            return data

        return self.commit_action("rename", build_data, key)

    def merge(self, old: str, into: str, key: str | None = None) -> Action:
        """Move all labels of one class to another class."""

        def build_data(state: AnnotationState) -> dict[str, Any]:
            if normalise_label(old) == normalise_label(into):
                raise RarefindError(f"{old!r} and {into!r} are one class already.")
            return {"old": resolve_known_class(old, state), "new": resolve_known_class(into, state)}

        return self.commit_action("merge", build_data, key)

    def mark(self, label: str, unusual: bool, key: str | None = None) -> Action:
        """Set whether the class `label` is unusual, and so raises alarms in a stream."""
        return self.commit_action(
            "mark", lambda state: {"classes": {resolve_known_class(label, state): unusual}}, key
        )

    def assign_shortcut(self, label: str, digit: str | int, key: str | None = None) -> Action:
        """Make `digit` the keyboard shortcut of `label`. If another class has it, they swap."""

        def build_data(state: AnnotationState) -> dict[str, Any]:
            name, shortcuts, shortcut = (
                resolve_known_class(label, state),
                state.compute_shortcuts(),
                str(digit),
            )
            if shortcut not in list(DIGITS):
                raise RarefindError(f"A key is one digit, not {digit!r}.")
            if numeric_names := [
                n for n in state.label_counts if n[0] == shortcut or (n == name and n[0] in DIGITS)
            ]:
                raise RarefindError(
                    f"{numeric_names[0][0]} is needed to type the name {numeric_names[0]!r}."
                )
            swapped_shortcuts = {
                n: shortcuts.get(name) for n in shortcuts if shortcuts[n] == shortcut and n != name
            }
            return {"keys": {name: shortcut} | swapped_shortcuts}

        return self.commit_action("key", build_data, key)

    def undo(self, number: int | None = None, key: str | None = None) -> Action:
        """Undo action `number`, by default the actor's latest. Undoing an undo redoes it."""

        return self.commit_action(
            "undo", lambda _: {"number": self.find_undo_target(number).number}, key
        )

    def check_undo(self, number: int) -> None:
        """Raise `RarefindError` with the reason if entry `number` cannot be undone now."""
        with self.database.lock:
            entry = ActionEntry(self.state.version + 1, "", "undo", "", None, {"number": number})
            authorise_entry(self.actor, entry, self._replay.state, self._replay.entries)
            check_undo(entry, self._replay.state, self._replay.entries)

    def can_undo(self) -> bool:
        """Return whether the actor has a latest action, and it is reversible."""
        with self.database.lock:
            latest = self._find_latest_action(self.state)
            return bool(latest and latest.is_reversible)

    def find_undo_target(self, number: int | None) -> ActionEntry:
        """Return entry `number`, or without a number the actor's latest action."""
        with self.database.lock:
            latest = self._find_latest_action(self.state) if number is None else None
            if entry := latest or self.log.get(number or 0):
                return entry
        if number is None:
            raise RarefindError("There is nothing to undo.")
        raise RarefindError(f"There is no action {number} that can be undone.")

    def history(self, n: int | None = 50, before: int | None = None) -> list[Action]:
        """List the logged actions."""
        with self.database.lock:
            state, entries = (
                self.state,
                filter(is_shown_in_history, reversed(self._replay.entries.values())),
            )
            selected_entries = (
                entry for entry in entries if before is None or entry.number < before
            )
            return [
                build_action(entry, state, self._replay.entries)
                for entry in islice(selected_entries, n)
            ]

    def find_action(self, key: str) -> Action | None:
        """Return the action that was saved under the idempotency `key`, if there is one."""
        number = self.database.find_entry_number(key)
        return self.history(1, number + 1)[0] if number else None

    def find_latest_by_key_prefix(self, prefix: str) -> tuple[Action | None, Action | None]:
        """Return the actor's latest action, and latest undo target, with the key `prefix`."""
        with self.database.lock:
            state, actor = self.state, self.actor
            entries = (
                entry
                for entry in reversed(self._replay.entries.values())
                if (entry.key or "").startswith(prefix) and entry.actor == actor
            )
            if (last := next(entries, None)) is None:
                return None, None
            target = find_latest_action(actor, chain([last], entries), state, self._replay.entries)
            undoable = target and build_action(target, state, self._replay.entries)
            return build_action(last, state, self._replay.entries), undoable

    def discovery(self) -> list[Discovery]:
        """Return the class discovery curve."""
        discoveries: dict[str, Discovery] = {}
        for position, (item, name) in enumerate(self.labels.items(), 1):
            if name not in discoveries:
                discoveries[name] = Discovery(position, len(discoveries) + 1, name, item)
        return list(discoveries.values())

    def audit(self) -> AuditReport | None:
        """Report on the latest audit."""
        with self.database.lock:
            return stopping.build_current_audit_report(self.state)

    def audits(self) -> list[AuditReport]:
        """Report on every audit that has answers."""
        with self.database.lock:
            reports = (
                stopping.build_audit_report(sample, self.state)
                for sample in reversed(self.state.audit_samples)
            )
            return [report for report in reports if report.answered]

    def end_audit(self, key: str | None = None) -> Action:
        """End the running audit early. Its results so far remain valid."""

        def build_data(state: AnnotationState) -> dict[str, Any]:
            if not stopping.list_pending_audit_ids(state):
                raise RarefindError("No audit is under way.")
            return {}

        return self.commit_action("end_audit", build_data, key)

    def build_status(self, pool: stopping.PoolRemainder | None = None) -> Status:
        """Return the status from the log, and from the summary of the remaining `pool` if given."""
        with self.database.lock:
            state, settings, metadata = (
                self.state,
                self.database.settings,
                self.database.source_metadata,
            )
            item_count, unmatched = (
                metadata.items,
                [i for i in metadata.unmatched if i in state.labels],
            )
            remaining_count = (
                item_count + len(unmatched) - len(state.labels) - len(state.junk)
                if item_count
                else None
            )
            advice = stopping.compute_stopping_advice(state, remaining_count, pool)
            return Status(
                project=str(self.path),
                source=redact_secrets(metadata.path),
                kind="stream" if settings.backend == "live" else metadata.kind,
                method=settings.method,
                seed=settings.seed,
                version=state.version,
                items=item_count,
                labelled=len(state.labels),
                skipped=len(state.skipped),
                junk=len(state.junk),
                classes_found=len(state.label_counts),
                classes=dict(sorted(state.label_counts.items(), key=lambda c: (-c[1], c[0]))),
                unmatched=unmatched,
                can_undo=self.can_undo(),
                chance_of_new_class=advice.probability,
                advice=advice.text,
                advice_code=advice.code,
                audit=stopping.build_current_audit_report(state),
            )

    def commit_action(
        self,
        kind: str,
        build_data: Callable[[AnnotationState], Mapping[str, Any]],
        key: str | None = None,
        origin: AnswerOrigin = "",
    ) -> Action:
        """Call `build_data` on the latest state and append the entry, in one transaction."""
        with self.database.lock:
            with self.database.transaction():
                number = self.database.find_entry_number(key)
                if number is None:
                    if self._precondition:
                        self._precondition(self.state)
                    number = self.append_entry(
                        kind, build_data(self.state), origin, key, self.actor
                    )
            return build_action(self.log[number], self.state, self._replay.entries)

    def append_entry(
        self,
        kind: str,
        data: Mapping[str, Any],
        origin: AnswerOrigin = "",
        key: str | None = None,
        actor: Actor = UNNAMED_OWNER,
    ) -> int:
        """Authorise `actor`, append an entry with its class ids, and return its number."""
        with self.database.transaction():
            state = self.state
            data = {**data, **({"guest": True} if actor.role == "guest" else {})}
            data = add_class_ids(ActionEntry(state.version + 1, "", kind, origin, key, data), state)
            entry = ActionEntry(state.version + 1, "", kind, origin, key, data, actor.name)
            authorise_entry(actor, entry, state, self._replay.entries)
            next_state = check_undo(entry, state, self._replay.entries) if kind == "undo" else None
            number = self.database.append(kind, data, origin, key, actor.name)
            if next_state:  # Replaying the log once more would double the time of an undo.
                next_state.effects = state.effects | next_state.effects
                (self._replay.entries[number],), self._replay.state = (
                    self.database.read_entries(number - 1),
                    next_state,
                )
            return number

    def _compare_with_other_votes(
        self,
        labels: Mapping[str, str],
        state: AnnotationState,
        is_explicit_decision: bool,
        origin: AnswerOrigin,
        reason: Reason,
    ) -> dict[str, Any]:
        """Return the entry fields that relate `labels` to other annotators' votes.

        A label is also a decision if the unnamed owner corrects another annotator's label, or if
        the actor relabels an item whose decision they may change.
        """
        votes, actor = state.votes, self.actor
        is_correction = actor == UNNAMED_OWNER and origin == "chosen" and reason.code != "overlap"

        def is_decision(item: str) -> bool:
            if item in votes.decisions:
                return is_explicit_decision or can_change_decision(actor, item, state)
            return is_explicit_decision or (
                is_correction and bool(votes.list_other_annotators(item, actor))
            )

        conflicting_ids = [
            item
            for item, name in labels.items()
            if votes.list_other_annotators(item, actor)
            and not is_decision(item)
            and state.labels[item] != name
        ]
        fields = {
            "decisions": list(filter(is_decision, labels)),
            "differs": any(item not in votes.decisions for item in conflicting_ids),
            "overruled": any(item in votes.decisions for item in conflicting_ids),
            "checks": origin in ("question", "audit")
            and reason.code != "model"
            and next(iter(labels)) in votes.model_labels,
        }
        return {name: value for name, value in fields.items() if value}

    def _find_latest_action(self, state: AnnotationState) -> ActionEntry | None:
        entries = reversed(self._replay.entries.values())
        return find_latest_action(self.actor, entries, state, self._replay.entries)


def add_class_ids(entry: ActionEntry, state: AnnotationState) -> dict[str, Any]:
    """Return the data of `entry` with the identity of each class that it names in `state`.

    A model's answer and an audit's stratum may name a class that does not exist.
    """
    names = list_class_names(entry.kind, entry.data)
    if entry.kind in ("guess", "audit"):
        names = list(filter(state.find_class, names))
    class_ids = {name: state.classes.get_identity(name, entry.number) for name in names}
    return entry.data | ({"class_ids": class_ids | entry.class_ids} if class_ids else {})


def _build_label_data(labels: dict[str, str], state: AnnotationState) -> dict[str, Any]:
    """Return a label entry's data, with any new shortcuts and the `first` flag."""
    shortcuts, item = state.compute_shortcuts(labels.values()), next(iter(labels))
    new_shortcuts = {
        name: shortcuts[name]
        for name, label_class in state.get_label_classes(shortcuts).items()
        if label_class.shortcut != shortcuts[name]
    }
    first_item, label_count = (
        (state.first_label[0], state.first_label[1].current.label_count)
        if state.first_label
        else ("", 0)
    )
    is_only_label = label_count == (item in state.labels)
    is_first = all(
        label_class.unusual_flag
        for label_class in state.get_label_classes(state.label_counts).values()
    ) or (item == first_item and is_only_label)
    return (
        {"items": labels}
        | ({"keys": new_shortcuts} if new_shortcuts else {})
        | ({"first": True} if is_first else {})
    )


def validate_class_name(label: object) -> str:
    name = "" if label is None else str(label).strip()
    if not name:
        raise RarefindError("A class needs a name. Type one, or skip the item.")
    CLASS_NAME_LIMIT.check_size(len(name), "The class name")
    return name.encode(errors="replace").decode()  # Terminal input can have lone surrogates.


def resolve_known_class(name: str, state: AnnotationState) -> str:
    """Return the canonical form of `name`, or raise `RarefindError` with the closest match."""
    if (canonical_name := state.get_canonical_name(name)) is None:
        close_matches = get_close_matches(name, state.label_counts, n=1)
        hint = (
            f"Did you mean {close_matches[0]!r}?"
            if close_matches
            else "`rarefind status` lists them."
        )
        raise RarefindError(f"There is no class {name!r}. {hint}")
    return canonical_name


def canonicalise_labels(labels: Mapping[str, object], state: AnnotationState) -> dict[str, str]:
    """Return `labels` with each class name in its canonical form, which is its first form."""
    new_names: dict[Hashable, str] = {}
    canonical_labels = {
        item: state.get_canonical_name(name) or new_names.setdefault(normalise_label(name), name)
        for item, name in zip(labels, map(validate_class_name, labels.values()), strict=True)
    }
    CLASSES.check_size(len(state.label_counts) + len(new_names), "With these labels the project")
    return canonical_labels
