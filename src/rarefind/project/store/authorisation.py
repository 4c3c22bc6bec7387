"""Authorisation of log entries. Every action passes through `authorise_entry`.

An owner may do anything, except discard another owner's decision without a new decision. A guest
adds answers, and replaces or removes only their own. A model only adds its own answers.
"""

from collections.abc import Mapping

from rarefind.errors import RarefindError
from rarefind.project.store.entries import UNNAMED_OWNER, ActionEntry, Actor
from rarefind.project.store.state import AnnotationState

_PERMITTED_KINDS = {
    "guest": {"label", "skip", "junk", "clear", "pass", "undo", "ask", "show"},
    "model": {"guess"},
}


def authorise_entry(
    actor: Actor, entry: ActionEntry, state: AnnotationState, log: Mapping[int, ActionEntry]
) -> None:
    """Raise `RarefindError` unless `actor` may add `entry` to `log`, whose result is `state`."""
    is_privileged = "decisions" in entry.data or entry.origin == "import"
    if actor.role != "owner" and (is_privileged or entry.kind not in _PERMITTED_KINDS[actor.role]):
        raise RarefindError(f"A {actor.role} cannot do that. Ask the project's owner.")
    if entry.kind == "undo":
        if actor.role != "owner" and log[entry.data["number"]].actor != actor:
            raise RarefindError("A guest can undo only their own actions.")
        subject, is_undo = resolve_undo(entry, log)
        if not is_undo:  # A redo needs the same permissions as the original action.
            authorise_entry(actor, subject, state, log)
    elif entry.kind in ("label", "skip", "junk", "clear"):
        for item in entry.item_ids:
            authorise_answer(actor, entry.kind, item, state)


def can_change_decision(actor: Actor, item: str, state: AnnotationState) -> bool:
    """Return whether an ordinary answer by `actor` replaces the decision on `item`."""
    return actor in (UNNAMED_OWNER, state.votes.decisions[item].actor)


def resolve_undo(entry: ActionEntry, log: Mapping[int, ActionEntry]) -> tuple[ActionEntry, bool]:
    """Return the action at the end of a chain of undos, and whether `entry` leaves it undone."""
    is_undo = False
    while entry.kind == "undo":
        entry, is_undo = log[entry.data["number"]], not is_undo
    return entry, is_undo


def authorise_answer(actor: Actor, kind: str, item: str, state: AnnotationState) -> None:
    """Raise `RarefindError` if `actor` may not overwrite the answers on `item` with `kind`."""
    removes_labels = kind != "label"
    decision = state.votes.decisions.get(item)
    if removes_labels and decision and not can_change_decision(actor, item, state):
        raise RarefindError(
            f"Item {item} was decided by {decision.actor.name or 'the owner'}, and that stands "
            "until it is decided again."
        )
    if actor.role != "guest":
        return
    if removes_labels and state.votes.list_other_annotators(item, actor):
        raise RarefindError(f"Someone else has labelled item {item}, and a guest cannot remove it.")
    if state.junk.get(item, actor) != actor:
        raise RarefindError(
            f"Someone else marked item {item} as junk, and a guest cannot change it."
        )
    if kind == "clear" and state.skipped.get(item, actor) != actor:
        raise RarefindError(f"Someone else skipped item {item}, and a guest cannot change that.")
