"""Non-interactive labelling commands for scripts, such as `ask`, `teach` and `undo`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, cast

import typer

from rarefind.cli import display
from rarefind.cli.output import JsonOption, escape_controls, print_json
from rarefind.project.project import Project
from rarefind.sources.spec import ROLES, Role

app = typer.Typer()
HELP_PANEL = "Label from a script"

ProjectArgument = Annotated[Path, typer.Argument(metavar="PROJECT", help="The project file.")]
IdArgument = Annotated[str, typer.Argument(help="An item's id, as `ask` prints it.")]
ClassNameArgument = Annotated[str, typer.Argument(help="A class name.")]
IdempotencyKeyOption = Annotated[
    str | None, typer.Option(help="Run again with the same key, it does nothing more.")
]
SchedulerOption = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="A Dask scheduler, for a cluster project's workers."),
]
CollectOption = Annotated[
    str | None,
    typer.Option(metavar="CLASS", help="Ask for as many of this class as can be found."),
]
AuthorOption = Annotated[str, typer.Option("--as", metavar="NAME", help="Who is answering.")]
CountOption = Annotated[int, typer.Option("-n", min=1, max=10**9, help="How many.")]


@app.command(rich_help_panel=HELP_PANEL)
def ask(
    path: ProjectArgument,
    n: CountOption = 1,
    collect: CollectOption = None,
    author: AuthorOption = "",
    as_json: JsonOption = False,
) -> None:
    """Print the next items to label, and why each was chosen."""
    with Project.open(path, author=author) as project:
        questions = project.questions(n, record=True, collect=collect)
        items = [project.item(question.id) for question in questions]
        display.warn_unmatched_items(project.build_status())
    pairs = list(zip(questions, items, strict=True))
    if as_json:
        print_json(
            [asdict(q) | {"cells": {c.column: c.value for c in item.cells}} for q, item in pairs]
        )
        return
    for question, item in pairs:
        suggestion_text = f"; perhaps {question.suggested}" if question.suggested else ""
        print(
            escape_controls(question.id),
            escape_controls(question.reason + suggestion_text),
            sep="\t",
            end="\t",
        )
        has_key = item.title not in ("", f"item {item.id}")
        print(escape_controls(f"{item.title}: {item.summary}" if has_key else item.summary))


@app.command(rich_help_panel=HELP_PANEL, context_settings={"ignore_unknown_options": True})
def teach(
    path: ProjectArgument,
    id: IdArgument,
    label: ClassNameArgument,
    also: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Another item for it; repeatable.")
    ] = None,
    key: IdempotencyKeyOption = None,
    author: AuthorOption = "",
    as_json: JsonOption = False,
) -> None:
    """Label an item, or change its label. A new name makes a new class."""
    with Project.open(path, author=author) as project:
        display.print_action(project.teach_many([id, *(also or ())], label, key), as_json)


@app.command(rich_help_panel=HELP_PANEL)
def skip(
    path: ProjectArgument,
    id: IdArgument,
    key: IdempotencyKeyOption = None,
    author: AuthorOption = "",
    as_json: JsonOption = False,
) -> None:
    """Set an item aside. It teaches nothing, and `revisit` brings it back."""
    with Project.open(path, author=author) as project:
        display.print_action(project.skip(id, key), as_json)


@app.command(rich_help_panel=HELP_PANEL)
def junk(
    path: ProjectArgument,
    id: IdArgument,
    key: IdempotencyKeyOption = None,
    author: AuthorOption = "",
    as_json: JsonOption = False,
) -> None:
    """Mark an item as junk. It makes no class, and questions steer away from its like."""
    with Project.open(path, author=author) as project:
        display.print_action(project.junk(id, key), as_json)


@app.command(rich_help_panel=HELP_PANEL)
def revisit(
    path: ProjectArgument,
    ids: Annotated[list[str] | None, typer.Argument(help="Default: all skipped items.")] = None,
    author: AuthorOption = "",
    as_json: JsonOption = False,
) -> None:
    """Return items to the pool, taking away their label, skip or junk mark."""
    with Project.open(path, author=author) as project:
        display.print_action(project.clear(ids) if ids else project.revisit(), as_json)


@app.command(rich_help_panel=HELP_PANEL)
def undo(
    path: ProjectArgument,
    number: Annotated[int | None, typer.Argument(help="An action's number in `history`.")] = None,
    key: IdempotencyKeyOption = None,
    author: AuthorOption = "",
    as_json: JsonOption = False,
) -> None:
    """Undo your own latest action, or the one with that number."""
    with Project.open(path, author=author) as project:
        display.print_action(project.undo(number, key), as_json)


@app.command(rich_help_panel=HELP_PANEL)
def rename(
    path: ProjectArgument,
    old: ClassNameArgument,
    new: ClassNameArgument,
    author: AuthorOption = "",
    as_json: JsonOption = False,
) -> None:
    """Give a class another name."""
    with Project.open(path, author=author) as project:
        display.print_action(project.rename(old, new), as_json)


@app.command(rich_help_panel=HELP_PANEL)
def merge(
    path: ProjectArgument,
    old: ClassNameArgument,
    into: ClassNameArgument,
    author: AuthorOption = "",
    as_json: JsonOption = False,
) -> None:
    """Move every label of one class into another."""
    with Project.open(path, author=author) as project:
        display.print_action(project.merge(old, into), as_json)


@app.command(rich_help_panel=HELP_PANEL)
def mark(
    path: ProjectArgument,
    label: ClassNameArgument,
    unusual: Annotated[bool, typer.Option("--unusual/--normal", help="Whether it raises alarms.")],
    author: AuthorOption = "",
    as_json: JsonOption = False,
) -> None:
    """Say whether a class is unusual, and so raises the alarm in a stream."""
    with Project.open(path, author=author) as project:
        action = project.mark(label, unusual)
    if as_json:
        print_json(asdict(action) | {"class": action.label, "unusual": unusual})
    else:
        display.print_action(action)


@app.command(rich_help_panel=HELP_PANEL)
def key(
    path: ProjectArgument,
    label: ClassNameArgument,
    digit: Annotated[str, typer.Argument(help="From 0 to 9.")],
    author: AuthorOption = "",
    as_json: JsonOption = False,
) -> None:
    """Choose the digit that gives a class on the page."""
    with Project.open(path, author=author) as project:
        display.print_action(project.assign_shortcut(label, digit), as_json)


@app.command(rich_help_panel=HELP_PANEL)
def role(
    path: ProjectArgument,
    column: Annotated[str, typer.Argument(help="A column's name.")],
    role: Annotated[str, typer.Argument(help=f"One of: {', '.join(ROLES)}.")],
    scheduler: SchedulerOption = None,
    author: AuthorOption = "",
    as_json: JsonOption = False,
) -> None:
    """Change what a column is for. Labels and history stay."""
    with Project.open(path, scheduler, author) as project:
        display.print_action(project.set_role(column, cast(Role, role.strip().lower())), as_json)
