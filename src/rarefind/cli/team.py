"""Commands for several labellers, and for a model as one of them."""

import json
import sys
from dataclasses import asdict
from typing import Annotated

import typer

from rarefind.cli import display
from rarefind.cli.loop import AuthorOption, ClassNameArgument, IdArgument, ProjectArgument
from rarefind.cli.output import JsonOption, escape_controls, print_json, print_tables
from rarefind.errors import RarefindError
from rarefind.project.project import Project
from rarefind.utils.result_table import ResultTable

app = typer.Typer()
HELP_PANEL = "Label together"


@app.command(rich_help_panel=HELP_PANEL)
def invite(
    path: ProjectArgument,
    name: Annotated[str, typer.Argument(help="The guest's name.")],
    withdraw: Annotated[bool, typer.Option("--withdraw", help="End their link.")] = False,
    address: Annotated[
        str, typer.Option(help="Where they reach the page, as `label` prints it.")
    ] = "http://127.0.0.1:8765",
) -> None:
    """Print a link with which one person can label. It lasts until it is withdrawn."""
    with Project.open(path) as project:
        if withdraw:
            display.print_action(project.uninvite(name))
        else:
            print(f"{address.partition('?')[0].rstrip('/')}/?token={project.invite(name)}")


@app.command(rich_help_panel=HELP_PANEL)
def describe(
    path: ProjectArgument,
    label: ClassNameArgument,
    text: Annotated[str, typer.Argument(help="What belongs in the class.")],
    author: AuthorOption = "",
    as_json: JsonOption = False,
) -> None:
    """Give a class a description of one line, which every labeller sees."""
    with Project.open(path, author=author) as project:
        display.print_action(project.describe(label, text), as_json)


@app.command(rich_help_panel=HELP_PANEL)
def agreement(
    path: ProjectArgument,
    overlap: Annotated[
        float | None, typer.Option(help="Set the share of questions that two people answer.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show who has answered, how far they agree, and where they do not."""
    with Project.open(path) as project:
        if overlap is not None:
            project.set_overlap(overlap)
        statistics, disagreements = project.agreement(), project.disagreements()
    if as_json:
        print_json(asdict(statistics) | {"disagreements": disagreements})
        return
    for name, n in statistics.labels.items():
        print(f"{escape_controls(name or 'The owner')}: {display.format_count(n, 'label')}")
    if statistics.agree is not None:
        print(
            f"Two people agreed in {statistics.agree:.0%} of "
            f"{display.format_count(statistics.pairs, 'overlap')}."
        )
    if statistics.guesses:
        print(
            f"A model gave {statistics.guesses:,} answers. People agreed with "
            f"{statistics.confirmed} of the "
            f"{statistics.checked} that they checked, so they are "
            f"{'' if statistics.trusted else 'not '}used."
        )
    answer_texts = {
        id: "; ".join(f"{n or 'the owner'}: {c}" for n, c in answers.items())
        for id, answers in disagreements.items()
    }
    if answer_texts:
        rows = [{"item": id, "answers": text} for id, text in answer_texts.items()]
        print_tables([ResultTable("Disagreements", rows, "Settle one with: rarefind decide")])  # type: ignore[arg-type]


@app.command(rich_help_panel=HELP_PANEL)
def decide(
    path: ProjectArgument,
    id: IdArgument,
    label: ClassNameArgument,
    author: AuthorOption = "",
    as_json: JsonOption = False,
) -> None:
    """Settle an item's class, whatever others have answered."""
    with Project.open(path, author=author) as project:
        display.print_action(project.decide(id, label), as_json)


@app.command(rich_help_panel=HELP_PANEL)
def consult(
    path: ProjectArgument,
    endpoint: Annotated[
        str | None, typer.Option(metavar="URL", help="An OpenAI-compatible endpoint.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="The model's name there.")] = None,
    calls: Annotated[int, typer.Option(min=1, help="The most calls to make.")] = 300,
    yes: Annotated[bool, typer.Option("--yes", help="Send without asking first.")] = False,
    withdraw: Annotated[
        bool, typer.Option("--withdraw", help="Take back all its answers.")
    ] = False,
) -> None:
    """Have a language model answer questions. Its answers never outrank a person's."""
    from rarefind.project.team.endpoint import Endpoint

    with Project.open(path) as project:
        if withdraw:
            display.print_action(project.withdraw_guesses())
            return
        if not (endpoint and model):
            raise RarefindError("Name the --endpoint and the --model. Nothing has been sent.")
        labeller = Endpoint(endpoint, model)
        if (first_request := project.build_first_request()) is None:
            raise RarefindError("Every item has an answer already.")
        print(json.dumps(labeller.build_body(first_request), indent=1))
        prompt = f"That is the first request. Send up to {calls:,} like it?"
        if not (yes or (sys.stdin.isatty() and typer.confirm(prompt))):
            raise RarefindError("Nothing has been sent. To send without being asked, add --yes.")
        counts = labeller.outcome_counts
        try:
            project.consult(labeller, calls)
        finally:
            print(
                f"The model answered {display.format_count(counts['answered'], 'item')}, "
                f"and was unsure of "
                f"{counts['unsure']:,}. Rejected: {counts['rejected']:,}. "
                f"Failed: {counts['failed']:,}."
            )
        print("Go on labelling: its answers are used once people have agreed with enough of them.")
