"""Which action an undo applies to, and whether it can be undone exactly."""

from collections.abc import Hashable, Iterable, Mapping

from rarefind.errors import RarefindError
from rarefind.project.store.authorisation import resolve_undo
from rarefind.project.store.classes import find_duplicate_name
from rarefind.project.store.entries import ActionEntry, Actor
from rarefind.project.store.history import format_entry
from rarefind.project.store.state import AnnotationState
from rarefind.project.store.votes import rekey_items

_ANSWER_KINDS = "label", "skip", "junk", "clear"
_REMEDIES = {
    "relink": "Link the project to the earlier source with `rarefind relink`.",
    "invite": "Withdraw the link, or give a new one, with `rarefind invite`.",
    "guess": "Withdraw the model's answers with `rarefind consult --withdraw`.",
}


def find_latest_action(
    actor: Actor,
    candidates: Iterable[ActionEntry],
    state: AnnotationState,
    log: Mapping[int, ActionEntry],
) -> ActionEntry | None:
    """Return the first action of `actor` in effect among `candidates`, which are newest first."""
    for candidate in candidates:
        entry, _ = resolve_undo(candidate, log)  # A redone action is the latest again.
        if (
            entry.actor == actor
            and not entry.is_automatic
            and entry.number not in state.undone_numbers
        ):
            return entry
    return None


def check_undo(
    undo: ActionEntry, state: AnnotationState, log: Mapping[int, ActionEntry]
) -> AnnotationState:
    """Return the state after `undo`, or raise `RarefindError` if it is invalid or conflicts."""
    if (number := undo.data["number"]) in state.undone_numbers:
        raise RarefindError(f"Action {number} has been undone already.")
    subject, is_undo = resolve_undo(undo, log)
    next_state = AnnotationState([*log.values(), undo])
    if (subject.number in state.undone_numbers) == (subject.number in next_state.undone_numbers):
        raise RarefindError(
            f"Action {subject.number} is {'undone' if is_undo else 'in effect'} already."
        )
    if reason := _find_undo_conflict(subject, next_state, log):
        effect = state.effects.get(subject.number) or next_state.effects[subject.number]
        raise RarefindError(
            f"Action {subject.number} ({format_entry(subject, effect.item_count)}) cannot be "
            f"{'undone' if is_undo else 'redone'}. {reason}"
        )
    return next_state


def _find_undo_conflict(
    subject: ActionEntry, next_state: AnnotationState, log: Mapping[int, ActionEntry]
) -> str | None:
    if not subject.is_reversible:
        return _REMEDIES.get(subject.kind, "It follows from a change in the source.")
    later_entries = (
        entry
        for entry in log.values()
        if entry.number > subject.number and entry.number not in next_state.undone_numbers
    )
    find_replacement = _find_later_answer if subject.kind in _ANSWER_KINDS else _find_later_setting
    if replacement := find_replacement(subject, later_entries):
        text = format_entry(replacement, next_state.effects[replacement.number].item_count)
        return f"Action {replacement.number} ({text}) came after it, so undo that first."
    if name := find_duplicate_name(next_state.votes.collect_classes()):
        return f"Two classes would be called {name!r}, so rename the present one first."
    return None


def _find_later_answer(
    subject: ActionEntry, later_entries: Iterable[ActionEntry]
) -> ActionEntry | None:
    """Return the entry that replaced the last of the answers in `subject`, if all are replaced."""
    slots: dict[str, Hashable] = dict.fromkeys(subject.item_ids, "mark")
    if subject.kind == "label":
        slots |= dict.fromkeys(subject.data["items"], subject.actor)
        slots |= dict.fromkeys(subject.data.get("decisions", ()), "decision")
    for entry in later_entries:
        if entry.kind == "move":
            slots = rekey_items(slots, entry.data["items"])
        elif entry.kind in _ANSWER_KINDS:
            decisions = set(entry.data.get("decisions", ()))
            for item in slots.keys() & entry.item_ids:
                written_slots = "mark", entry.actor, "decision" if item in decisions else None
                if entry.kind != "label" or slots[item] in written_slots:
                    del slots[item]
            if not slots:
                return entry
    return None


def _find_later_setting(
    subject: ActionEntry, later_entries: Iterable[ActionEntry]
) -> ActionEntry | None:
    """Return an entry that overwrote the setting in `subject`. A merge is never overwritten."""
    settings = _list_settings(subject) if subject.kind not in ("merge", "audit") else set()
    return next((e for e in later_entries if settings and settings <= _list_settings(e)), None)


def _list_settings(entry: ActionEntry) -> set[Hashable]:
    """Return a key for each setting that `entry` writes."""
    match entry.kind:
        case "rename" | "mark" | "key" | "describe":
            return {(entry.kind, identity) for identity in entry.class_ids.values()}
        case "merge":
            identity = entry.class_ids[entry.data["old"]]
            return {(kind, identity) for kind in ("rename", "mark", "key", "describe")}
        case "role":
            return {("role", entry.data["column"])}
        case "append" | "relink":
            return {"source"}
        case "audit" | "end_audit":
            return {"audit"}
        case "overlap" | "withdraw":
            return {entry.kind}
    return set()
