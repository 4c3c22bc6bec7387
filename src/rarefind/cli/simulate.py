"""Commands with a simulated labeller: `simulate` and `demo`."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

from rarefind.cli import display
from rarefind.cli.label import (
    HELP_PANEL,
    BrowserOption,
    MethodOption,
    PortOption,
    SeedOption,
    TerminalOption,
    run_labelling_session,
)
from rarefind.cli.output import JsonOption, print_json, print_tables
from rarefind.cli.source_options import SourceOptions, add_source_options
from rarefind.errors import RarefindError
from rarefind.project.project import Project
from rarefind.sources.spec import SourceSpec
from rarefind.utils.result_table import ResultTable

app = typer.Typer()


@app.command(rich_help_panel=HELP_PANEL)
def demo(
    serve: Annotated[bool, typer.Option(help="Open the labelling page afterwards.")] = True,
    port: PortOption = 8765,
    browser: BrowserOption = True,
    terminal: TerminalOption = False,
    as_json: JsonOption = False,
) -> None:
    """Try it on handwritten digits, some of them rare. It needs no file and no network."""
    from rarefind.simulation import demo

    print_tables([demo.compare_with_random()], as_json)
    if serve:
        display.print_warning("Your turn: can you find all ten? The demo's labels are not kept.")
        with TemporaryDirectory(prefix="rarefind-") as name:
            directory = Path(name)
            with Project.create(directory / "demo.rarefind", demo.save_pool(directory)) as project:
                run_labelling_session(project, terminal, "127.0.0.1", port, browser)


@app.command(rich_help_panel=HELP_PANEL)
@add_source_options(exclude=("labels",))
def simulate(
    source: Annotated[str, typer.Argument(help="Data whose true classes are known.")],
    reading: SourceOptions,
    truth: Annotated[
        str | None,
        typer.Option(metavar="COLUMN|FILE", help="The true classes. Default: the folder names."),
    ] = None,
    budget: Annotated[int, typer.Option(min=1, help="Questions to answer.")] = 150,
    method: MethodOption = None,
    seed: SeedOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure how soon a method finds the classes of data that is already labelled."""
    from rarefind.project.frames import materialise_source
    from rarefind.simulation.sources import simulate_source

    if truth is None and not Path(source).is_dir():
        raise RarefindError("Name the column or the file of true classes with --truth.")
    with materialise_source(SourceSpec(source, **reading), None) as spec:
        result = simulate_source(spec, truth or "folder", budget, method or "auto", seed or 0)
    print_json(result) if as_json else print_tables([_build_result_table(result)])


def _build_result_table(result: dict[str, Any]) -> ResultTable:
    rows = [
        {
            "class": c["name"],
            "items": f"{c['items']:,}",
            "found at question": {None: "not found", 0: "given"}.get(c["found_at"], c["found_at"]),
            "labels": c["labels"],
            "recall, %": c["recall"],
        }
        for c in result.get("classes", ())
    ]
    note = (
        "Accuracy on held-out items, each class counting equally: {final_accuracy:.1f}%. "
        "Areas under the curves: accuracy {accuracy_area:.1f}, discovery {discovery_area:.1f}."
    ).format(**result)
    if "auroc" in result:
        note += f" AUROC: {result['auroc']:.3f}."
    if excluded_count := result.get("without_truth"):
        note += f" Left out, having no true class: {display.format_count(excluded_count, 'item')}."
    return ResultTable(
        "Found {classes_found} of {classes_total} classes".format(**result), rows, note
    )
