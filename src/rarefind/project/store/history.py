"""Log entries as the actions that front ends display."""

from collections.abc import Mapping

from rarefind.project.results import Action
from rarefind.project.store.authorisation import resolve_undo
from rarefind.project.store.entries import ActionEntry
from rarefind.project.store.state import AnnotationState, EntryEffect


def is_shown_in_history(entry: ActionEntry) -> bool:
    """Return whether the history shows `entry`."""
    is_pending_call = entry.kind == "guess" and not any(entry.data["items"].values())
    return not (is_pending_call or entry.kind in ("ask", "show") or entry.origin == "migration")


def build_action(
    entry: ActionEntry, state: AnnotationState, log: Mapping[int, ActionEntry]
) -> Action:
    subject, is_undo = resolve_undo(entry, log)
    item_count, is_new_class = _get_effect(subject, state, log)
    data = subject.data
    if subject.kind == "label":
        names = set(data["items"].values())
    else:
        names = {data.get("new") or next(iter(data.get("classes") or data.get("keys", ())), None)}
    prefix = "" if subject is entry else "Undid: " if is_undo else "Redid: "
    return Action(
        number=entry.number,
        time=entry.time,
        kind=entry.kind,
        text=prefix + format_entry(subject, item_count),
        ids=[] if subject.kind == "audit" else subject.item_ids,
        label=names.pop() if len(names) == 1 else None,
        count=item_count,
        origin=entry.origin,
        reason=entry.data.get("reason", ""),
        new_class=is_new_class and subject is entry,
        undone=entry.number in state.undone_numbers,
        author=entry.author,
        reversible=subject.is_reversible,
        author_role=entry.actor.role,
        withdrawn=entry.kind == "guess" and entry.number < state.last_withdrawal,
    )


def format_entry(entry: ActionEntry, item_count: int) -> str:
    """Return one sentence for `entry`, which affected `item_count` items."""
    data = entry.data
    items = data.get("items", ())
    subject = f"{len(items):,} items"
    if len(items) == 1:
        subject = data.get("title") or f"item {next(iter(items))}"
    labels = _format_count(item_count, "label")
    match entry.kind:
        case "label" if entry.origin == "import":
            junk_count, passed_count = len(data.get("junk", ())), data.get("passed", 0)
            return (
                f"Imported {labels}"
                + f" and {_format_count(junk_count, 'junk mark')}" * bool(junk_count)
                + f", and skipped {_format_count(passed_count, 'answered item')}"
                * bool(passed_count)
            )
        case "label":
            unusual_flags = data.get("classes", {}).values()
            return (
                f"{'Decided' if 'decisions' in data else 'Labelled'} {subject} as "
                + ", ".join(dict.fromkeys(items.values()))
                + "".join(
                    f", which raises {'the' if is_unusual else 'no'} alarm"
                    for is_unusual in unusual_flags
                )
                + ", which differs from another's answer and is kept for review"
                * ("differs" in data)
                + ", but the decision on it stands" * ("overruled" in data)
            )
        case "guess":
            return f"Answered {subject} as {', '.join(map(str, dict.fromkeys(items.values())))}"
        case "withdraw":
            return f"Withdrew the model's answers ({item_count:,})"
        case "invite":
            return (
                f"{'Gave a link to' if data['digest'] else 'Withdrew the link of'} {data['name']}"
            )
        case "overlap":
            return f"Set the overlap to {data['share']:.0%}"
        case "describe":
            return f"Described {data['name']}: {data['text']}"
        case "skip" | "pass":
            return f"Skipped {subject}"
        case "junk":
            return f"Marked {subject} as junk"
        case "clear" if entry.origin == "import":
            return f"Removed {labels} that came with appended data"
        case "clear":
            return f"Returned {subject} to the pool"
        case "rename":
            return f"Renamed {data['old']} to {data['new']} ({labels})"
        case "merge":
            return f"Merged {data['old']} into {data['new']} ({labels})"
        case "mark":
            unusual_flags = data["classes"].items()
            return "Marked " + ", ".join(
                f"{name} as {'unusual' if is_unusual else 'normal'}"
                for name, is_unusual in unusual_flags
            )
        case "key":
            return "Gave {} the key {}".format(*next(iter(data["keys"].items())))
        case "role":
            return f"Changed the role of {data['column']} to {data['role']}"
        case "move":
            pronoun = "it" if item_count == 1 else "them"
            return f"Followed {subject} to where the source now has {pronoun}"
        case "audit":
            return f"Started an audit of {subject}"
        case "end_audit":
            return "Ended the audit"
        case "append":
            return f"Appended {data['source']} ({data['rows']:,} items)"
        case "relink":
            return f"Linked to {data['source']} ({data['rows']:,} items)"
        case _:
            return entry.kind.capitalize()


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _get_effect(
    entry: ActionEntry, state: AnnotationState, log: Mapping[int, ActionEntry]
) -> EntryEffect:
    """Return what `entry` did, and replay it if it was undone before this process read it."""
    if entry.number not in state.effects:
        depends_on_past = entry.kind in ("rename", "merge", "withdraw")
        earlier_entries = (other for other in log.values() if other.number <= entry.number)
        effect = AnnotationState(earlier_entries if depends_on_past else [entry]).effects[
            entry.number
        ]
        state.effects[entry.number] = effect._replace(new_class=False)
    return state.effects[entry.number]
