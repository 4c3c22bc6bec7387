"""Formatting and printing of a project's results for a terminal."""

import sys
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from rarefind.cli.output import escape_controls, print_json, print_tables
from rarefind.project.results import Action, AuditReport, Card, ClassSummary, Item, Status, Written
from rarefind.sources.spec import TEXT_ROLES
from rarefind.utils.result_table import ResultTable


def print_warning(text: str) -> None:
    print(escape_controls(text), file=sys.stderr)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def format_names(names: Sequence[str], limit: int = 8) -> str:
    suffix = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + suffix


def truncate_text(text: str | None, width: int) -> str:
    text = " ".join((text or "").split())
    return text if len(text) <= width else f"{text[: width - 3]}..."


def format_percent(fraction: float | None) -> str | None:
    if fraction is None:
        return None
    return f"{fraction:.0%}" if fraction >= 0.0995 else f"{100 * fraction:.2g}%"


def print_action(action: Action, as_json: bool = False) -> None:
    if as_json:
        print_json(asdict(action))
    else:
        is_new_class = action.new_class and action.origin != "import"
        print(escape_controls(action.text) + (", a new class." if is_new_class else "."))


def print_export_result(result: Written, as_json: bool) -> None:
    if as_json:
        print_json(asdict(result))
    else:
        print(f"Wrote {format_count(result.rows, 'row')} to {escape_controls(result.path)}.")
    if result.note:
        print_warning(result.note)


def print_status(status: Status) -> None:
    counts = [format_count(status.items, "item")] if status.items else []
    counts.append(f"{status.labelled:,} labelled in {format_count(status.classes_found, 'class')}")
    counts += [
        f"{n:,} {word}" for n, word in ((status.skipped, "skipped"), (status.junk, "junk")) if n
    ]
    rows: list[dict[str, Any]] = [
        {"class": name, "labels": n} for name, n in status.classes.items()
    ]
    print_tables([ResultTable(f"{status.project}: {', '.join(counts)}", rows, status.advice)])
    if status.audit:
        print_audit(status.audit)
    warn_unmatched_items(status)


def warn_unmatched_items(status: Status) -> None:
    if status.unmatched:
        print_warning(
            f"The source no longer has {format_count(len(status.unmatched), 'labelled item')}: "
            f"{format_names(status.unmatched)}. Their labels are kept, and `export "
            f"--labelled` writes them."
        )


def print_audit(report: AuditReport) -> None:
    title = f"Audit: {report.answered:,} of {format_count(report.size, 'item')} answered"
    if report.running:
        title += ". `label` and `ask` now serve the rest."
    if not report.answered:
        print(title)
        return
    rows: list[dict[str, Any]] = [
        {
            "class": c.name,
            "predicted": f"{c.predicted:,}",
            "checked": c.checked,
            "precision": c.precision
            and "{} ({} to {})".format(*map(format_percent, asdict(c.precision).values())),
            "count in the pool": "{:,.0f} ({:,.0f} to {:,.0f})".format(*asdict(c.count).values())
            if c.estimated
            else "not estimated",
        }
        for c in report.classes
    ]
    note = (
        f"It measures the model of {format_count(report.labels, 'label')}. "
        f"Intervals are 95%. At most {format_percent(report.unfound_share)} of the pool is "
        f"in classes "
        "that were unknown when the audit began."
    )
    if report.new_classes:
        note += f" It found: {format_names(report.new_classes)}."
    print_tables([ResultTable(title, rows, note)])


def print_history(actions: list[Action], as_json: bool) -> None:
    rows = [
        {
            "number": a.number,
            "time (UTC)": a.time[:19].replace("T", " "),
            "action": a.text + " (undone)" * a.undone + " (withdrawn)" * a.withdrawn,
            "asked because": a.reason,
        }
        | ({"by": _format_author(a)} if any(other.author for other in actions) else {})
        for a in actions
    ]
    _print_results("History", actions, rows, as_json)


def _format_author(action: Action) -> str:
    return action.author + ("" if action.author_role == "owner" else f" ({action.author_role})")


def print_classes(summaries: list[ClassSummary], as_json: bool) -> None:
    has_model_labels = any(summary.model_labelled for summary in summaries)
    rows = [
        {
            "class": c.name,
            "labels": c.labelled,
            "predicted": "about " * c.estimated + f"{c.predicted:,}",
            "examples": format_names([card.id for card in c.examples]),
        }
        | ({"model-labelled": c.model_labelled} if has_model_labels else {})
        for c in summaries
    ]
    _print_results("Classes", summaries, rows, as_json)


def print_cards(title: str, cards: list[Card], as_json: bool) -> None:
    rows = [
        {
            "id": card.title.removeprefix("item ") or card.id,
            "label": card.label if card.standing in ("labelled", "unlabelled") else card.standing,
            "predicted": card.predicted,
            "confidence": format_percent(card.confidence),
            "item": truncate_text(card.summary, 70),
        }
        for card in cards
    ]
    _print_results(title, cards, rows, as_json)


def format_heading(card: Card) -> str:
    """Return an item's title for the start of a line. A column's name keeps its letter case."""
    return f"Item {card.id}" if card.title in ("", f"item {card.id}") else card.title


def print_item(item: Item, title: str = "", max_columns: int | None = None) -> None:
    prediction_text = f", predicted {item.predicted}" if item.predicted else ""
    texts = [
        f"{c.column}: {truncate_text(c.value, 4000)}" for c in item.cells if c.role in TEXT_ROLES
    ]
    *paragraphs, table_title = (
        title or f"{format_heading(item)}: {item.label or item.standing}{prediction_text}",
        *texts,
    )
    for paragraph in paragraphs:
        print(escape_controls(paragraph), end="\n\n")
    cells = [cell for cell in item.cells if cell.role not in TEXT_ROLES]
    rows: list[dict[str, Any]] = [
        {
            "column": truncate_text(c.column, 30),
            "value": truncate_text(c.value, 40),
            "typical": c.typical,
        }
        | {"": c.note}
        | {
            f"{truncate_text(n.label, 20)} ({n.id})": truncate_text(n.values.get(c.column), 24)
            for n in item.neighbours[:2]
        }
        for c in cells[:max_columns]
    ]
    hidden_count = len(cells) - len(rows)
    print_tables(
        [
            ResultTable(
                table_title,
                rows,
                f"And {format_count(hidden_count, 'more column')}." if hidden_count else "",
            )
        ]
    )


def _print_results(
    title: str, results: Sequence[Any], rows: list[dict[str, Any]], as_json: bool
) -> None:
    if as_json:
        print_json([asdict(result) for result in results])
    else:
        print_tables([ResultTable(title if rows else f"{title}: none.", rows)])
