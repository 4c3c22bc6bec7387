"""Commands that inspect a project's status, history and items."""

from dataclasses import asdict
from typing import Annotated

import typer

from rarefind.cli import display
from rarefind.cli.loop import (
    ClassNameArgument,
    CountOption,
    IdArgument,
    ProjectArgument,
    SchedulerOption,
)
from rarefind.cli.output import JsonOption, print_json
from rarefind.project.project import DEFAULT_AUDIT_SIZE, Project

app = typer.Typer()
HELP_PANEL = "Review"


@app.command(rich_help_panel=HELP_PANEL)
def status(path: ProjectArgument, as_json: JsonOption = False) -> None:
    """Show the classes found so far, and whether to go on."""
    with Project.open(path) as project:
        if as_json:
            print_json(asdict(project.status()))
        else:
            display.print_status(project.status())


@app.command(rich_help_panel=HELP_PANEL)
def history(path: ProjectArgument, n: CountOption = 20, as_json: JsonOption = False) -> None:
    """List the latest actions, newest first."""
    with Project.open(path) as project:
        display.print_history(project.history(n), as_json)


@app.command(rich_help_panel=HELP_PANEL)
def classes(path: ProjectArgument, as_json: JsonOption = False) -> None:
    """List the classes, with examples and how many items each is predicted to have."""
    with Project.open(path) as project:
        display.print_classes(project.classes(), as_json)


@app.command(rich_help_panel=HELP_PANEL)
def scan(
    path: ProjectArgument, scheduler: SchedulerOption = None, as_json: JsonOption = False
) -> None:
    """Have a cluster's workers look at every row, to find candidates and count the classes."""
    with Project.open(path, scheduler) as project:
        added_count, classes, row_count = (
            project.scan(),
            project.classes(),
            project.build_status().items,
        )
    if as_json:
        print_json(
            {
                "rows": row_count,
                "added": added_count,
                "predicted": {c.name: c.predicted for c in classes},
            }
        )
    else:
        print(
            f"Scanned {display.format_count(row_count, 'row')}, and added {added_count:,} "
            f"to the shortlist.\n"
        )
        display.print_classes(classes, as_json)


@app.command("show", rich_help_panel=HELP_PANEL)
def show_item(path: ProjectArgument, id: IdArgument, as_json: JsonOption = False) -> None:
    """Show an item, its most unusual columns first, beside the nearest labelled ones."""
    with Project.open(path) as project:
        if as_json:
            print_json(asdict(project.item(id)))
        else:
            display.print_item(project.item(id))
        project.save_shown_digests()


@app.command(rich_help_panel=HELP_PANEL)
def doubts(path: ProjectArgument, as_json: JsonOption = False) -> None:
    """List the labels that the model would give differently."""
    with Project.open(path) as project:
        display.print_cards("Labels that the model doubts", project.doubts(), as_json)
        project.save_shown_digests()


@app.command(rich_help_panel=HELP_PANEL)
def more(
    path: ProjectArgument,
    label: ClassNameArgument,
    n: CountOption = 12,
    as_json: JsonOption = False,
) -> None:
    """List likely members of a class, unlike each other. Confirm them with `teach --also`."""
    with Project.open(path) as project:
        display.print_cards(f"Likely members of {label}", project.more_like(label, n), as_json)
        project.save_shown_digests()


@app.command(rich_help_panel=HELP_PANEL)
def search(
    path: ProjectArgument,
    terms: Annotated[list[str], typer.Argument(help="Words, an id, or tests such as 'size>5'.")],
    n: CountOption = 20,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """List the items that meet every term."""
    with Project.open(path, scheduler) as project:
        display.print_cards("Items found", project.search(" ".join(terms), n), as_json)
        project.save_shown_digests()


@app.command(rich_help_panel=HELP_PANEL)
def audit(
    path: ProjectArgument,
    size: Annotated[
        int | None,
        typer.Option(
            min=1, help=f"Start a new audit of this many items. Default: {DEFAULT_AUDIT_SIZE}."
        ),
    ] = None,
    end: Annotated[bool, typer.Option("--end", help="Go back to ordinary questions.")] = False,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check the predictions on a random sample: start an audit, or show what it has found."""
    with Project.open(path, scheduler) as project:
        if end:
            project.end_audit()
        elif size or project.audit() is None:
            project.start_audit(size or DEFAULT_AUDIT_SIZE)
        if report := project.audit():
            print_json(asdict(report)) if as_json else display.print_audit(report)
