"""Converting a log of format 1 or 2, which refers to classes by name, to the present format.

Each entry gains the fields that make it have the effect that it had in its own release.
"""

from collections.abc import Hashable, Iterator
from typing import Any

from rarefind.classes import normalise_label
from rarefind.project.store.annotation_store import add_class_ids
from rarefind.project.store.entries import ActionEntry, find_undone_numbers, list_class_names
from rarefind.project.store.state import AnnotationState
from rarefind.project.upgrade.name_replay import NameReplay
from rarefind.utils.column_names import normalise_name


def convert_log(entries: list[ActionEntry]) -> list[ActionEntry]:
    """Return `entries` with their classes' identities, their decisions and their guests."""
    state, replay, guests = AnnotationState(), NameReplay(entries), _find_guests(entries)
    state.undone_numbers, converted_entries = find_undone_numbers(entries), list[ActionEntry]()
    for entry in entries:
        data = {name: value for name, value in entry.data.items() if name not in _DROPPED_FIELDS}
        if entry.author in guests and entry.origin != "model":
            data["guest"] = True
        names = {n: replay.resolve_alias(n, entry) for n in list_class_names(entry.kind, data)}
        if class_ids := _identify_classes(entry, names, state):
            data["class_ids"] = class_ids
        if entry.kind == "label":
            data |= _find_decisions(entry._replace(data=data), "decides" in entry.data, state)
        elif entry.kind == "ask":
            data["codes"] = {item: _infer_reason_code(text) for item, text in data["items"].items()}
        converted_entries.append(entry._replace(data=data))
        state.apply_entry(converted_entries[-1])
        replay.apply_entry(entry)
    state = AnnotationState(converted_entries)
    for kind, data in _list_corrections(state, replay):
        entry = ActionEntry(
            converted_entries[-1].number + 1,
            converted_entries[-1].time,
            kind,
            "migration",
            None,
            data,
        )
        converted_entries.append(entry._replace(data=add_class_ids(entry, state)))
        state.apply_entry(converted_entries[-1])
    return converted_entries


def _list_corrections(
    state: AnnotationState, replay: NameReplay
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the kind and data of entries that give `state` the results of `replay`.

    They differ only where the earlier release mishandled a reused or recased name. The caller
    applies each entry to `state` before the next is computed.
    """
    expected = replay.labels.items()
    if labels := {
        i: name for i, name in expected if normalise_name(state.labels[i]) != normalise_name(name)
    }:
        yield "label", {"items": labels, "decisions": list(labels)}
    for name, label_class in replay.classes.items():
        if (canonical_name := state.get_canonical_name(name)) != name:
            yield "rename", {"old": canonical_name, "new": name}
        if state.get_label_classes([name])[name].description != label_class.description:
            yield "describe", {"name": name, "text": label_class.description}
    if state.compute_unusual_flags() != (unusual_flags := replay.compute_unusual_flags()):
        yield "mark", {"classes": unusual_flags}
    if state.compute_shortcuts() != (keys := replay.compute_shortcuts()):
        yield "key", {"keys": keys}
    for item, model_label in list(state.votes.model_labels.items()):
        if normalise_name(model_label.label or "") != normalise_name(
            replay.model_labels[item] or ""
        ):
            yield "guess", {"items": {item: replay.model_labels[item]}, "model": model_label.model}


_DROPPED_FIELDS = "carries", "decides"


def _identify_classes(
    entry: ActionEntry, names: dict[str, str], state: AnnotationState
) -> dict[str, str]:
    """Return the identity for each of `names`, which maps logged names to resolved names."""
    if entry.kind in ("guess", "audit"):
        names = {
            name: resolved_name
            for name, resolved_name in names.items()
            if state.find_class(resolved_name)
        }
    new_ids: dict[Hashable, str] = {}
    class_ids = {
        name: new_ids.setdefault(
            normalise_label(resolved_name), state.classes.get_identity(resolved_name, entry.number)
        )
        for name, resolved_name in names.items()
    }
    if entry.kind in ("rename", "merge") and entry.number not in state.undone_numbers:
        old, new = entry.data["old"], entry.data["new"]
        if not state.find_class(names[old]):  # It had no effect, so it refers to no class.
            class_ids = {old: f"{entry.number}:{old}", new: f"{entry.number}:{old}"}
        elif entry.kind == "rename" and (same_name_class := state.classes.find_by_name(new)):
            class_ids[new] = same_name_class.identity
    return class_ids


def _find_decisions(
    entry: ActionEntry, is_decision: bool, state: AnnotationState
) -> dict[str, Any]:
    """In old formats, a decision required another annotator's vote, and a later label ended it."""
    votes, items = state.votes, entry.data["items"]
    decisions = [
        i for i in items if is_decision and votes.by_item.get(i, {}).keys() - {entry.actor}
    ]
    reopened_ids = [item for item in items if item in votes.decisions and item not in decisions]
    return {name: ids for name, ids in (("decisions", decisions), ("reopens", reopened_ids)) if ids}


def _infer_reason_code(text: str) -> str:
    prefixes = {
        "a second opinion": "overlap",
        "the likeliest to be": "collect",
        "the model": "model",
    }
    return next((code for prefix, code in prefixes.items() if text.startswith(prefix)), "method")


def _find_guests(entries: list[ActionEntry]) -> set[str]:
    """Return the names that have only ever acted on the page, after they were invited."""
    invited_names, owners = set[str](), set[str]()
    for entry in entries:
        if entry.kind == "invite":
            invited_names.add(entry.data["name"])
        if entry.author not in invited_names or not (entry.key or "").startswith("page-"):
            owners.add(entry.author)
    return invited_names - owners
