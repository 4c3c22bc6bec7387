"""Commands that import files into a project or export files from it."""

from pathlib import Path
from typing import Annotated

import typer

from rarefind.cli import display
from rarefind.cli.loop import AuthorOption, ProjectArgument, SchedulerOption
from rarefind.cli.output import JsonOption, escape_controls, print_json
from rarefind.cli.pipes import redirect_stdio
from rarefind.cli.source_options import SourceOptions, add_source_options
from rarefind.project.paths import SCHEMA_OPTIONS, check_output_path
from rarefind.project.project import Project
from rarefind.project.store.database import read_format_version
from rarefind.sources.spec import SourceSpec
from rarefind.storage.atomic import write_bytes

app = typer.Typer()
HELP_PANEL = "Files in and out"

DataArgument = Annotated[
    str, typer.Argument(help="Data with the same columns as the project's source.")
]
OutputOption = Annotated[
    str,
    typer.Option(
        "--output",
        "-o",
        help="A .csv, .csv.gz, .tsv, .parquet or .jsonl file; on a cluster, a folder.",
    ),
]


@app.command(rich_help_panel=HELP_PANEL)
def export(
    path: ProjectArgument,
    output: OutputOption,
    labelled: Annotated[
        bool, typer.Option("--labelled", help="Only the answered items; needs no source.")
    ] = False,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Write every row with its id, label, predicted class and confidence."""
    with Project.open(path, scheduler) as project:
        display.print_export_result(project.export(output, labelled), as_json)


@app.command(rich_help_panel=HELP_PANEL)
@add_source_options(exclude=SCHEMA_OPTIONS[:-1])
def predict(
    path: Annotated[Path, typer.Argument(metavar="PROJECT|MODEL", help="What classifies.")],
    new: Annotated[str, typer.Argument(help="Data with the same columns; - for standard input.")],
    output: Annotated[
        str, typer.Option("--output", "-o", help="A file, as for `export`; - for standard output.")
    ],
    reading: SourceOptions,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Classify other data, with a project or a saved classifier."""
    with redirect_stdio(new, output) as (new, output_path):
        spec = SourceSpec(new, **reading)
        if read_format_version(path) is None and path.is_file():
            from rarefind.project.frames import materialise_source
            from rarefind.project.prediction import write_predictions
            from rarefind.project.saved import load

            check_output_path(output_path, [spec, SourceSpec(str(path))])
            with materialise_source(spec, None) as spec:
                export_result = write_predictions(load(path), spec, Path(output_path))
        else:
            with Project.open(path, scheduler) as project:
                export_result = project.predict(spec, output_path)
    if output_path == output:
        display.print_export_result(export_result, as_json)
    elif export_result.note:
        display.print_warning(export_result.note)


@app.command(rich_help_panel=HELP_PANEL)
def save(
    path: ProjectArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write.")],
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Save the classifier alone, for `predict`, `watch --from` and `rarefind.load`."""
    with Project.open(path, scheduler) as project:
        contents = project.save(output)
    if as_json:
        print_json({"path": str(output), "contents": contents})
    else:
        print(f"Wrote {escape_controls(output)}. Of your data it holds:")
        print(*(f"- {escape_controls(line)}" for line in contents), sep="\n")


@app.command(rich_help_panel=HELP_PANEL)
def report(
    path: ProjectArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="An .html file.")],
    as_json: JsonOption = False,
) -> None:
    """Write one self-contained HTML page for a colleague."""
    from rarefind.web.report import render_report

    with Project.open(path) as project:
        check_output_path(output, [project.locate_source()])
        write_bytes(output, render_report(project).encode(), [path])
    print_json({"path": str(output)}) if as_json else print(f"Wrote {escape_controls(output)}.")


@app.command(rich_help_panel=HELP_PANEL)
def append(
    path: ProjectArgument, new: DataArgument, author: AuthorOption = "", as_json: JsonOption = False
) -> None:
    """Add more data to a project. Earlier items keep their ids and labels."""
    with Project.open(path, author=author) as project:
        display.print_action(project.append(new), as_json)


@app.command("import", rich_help_panel=HELP_PANEL)
def import_labels(
    path: ProjectArgument,
    labels: Annotated[str, typer.Argument(help="A table of ids and labels, such as an export.")],
    author: AuthorOption = "",
    as_json: JsonOption = False,
) -> None:
    """Take labels from a table. Items that have an answer keep it."""
    with Project.open(path, author=author) as project:
        display.print_action(project.import_labels(labels), as_json)


@app.command(rich_help_panel=HELP_PANEL)
@add_source_options(exclude=SCHEMA_OPTIONS)
def relink(
    path: ProjectArgument,
    sources: Annotated[list[str], typer.Argument(help="Where the data is now, then any appended.")],
    reading: SourceOptions,
    as_json: JsonOption = False,
) -> None:
    """Point a project at data that was moved, renamed or saved another way."""
    with Project.open(path) as project:
        spec = SourceSpec(sources[0], appended=tuple(sources[1:]), **reading)
        display.print_action(project.relink(spec), as_json)
        display.warn_unmatched_items(project.build_status())
