"""Commands that start a project and open it for labelling."""

from dataclasses import asdict
from pathlib import Path
from shlex import join, quote
from typing import Annotated

import typer

from rarefind.cli import display
from rarefind.cli.loop import AuthorOption, SchedulerOption
from rarefind.cli.output import JsonOption, escape_controls, print_json, print_tables
from rarefind.cli.pipes import STDIO_PATH, spool_stdin
from rarefind.cli.source_options import SourceOptions, add_source_options
from rarefind.errors import RarefindError
from rarefind.project.paths import (
    PROJECT_SUFFIX,
    get_default_project_path,
    is_project_argument,
    make_absolute,
)
from rarefind.project.project import Project
from rarefind.project.store.database import is_path_unused
from rarefind.sources.spec import ROLES, SourceSpec
from rarefind.utils.column_names import normalise_name
from rarefind.utils.result_table import ResultTable

app = typer.Typer()
HELP_PANEL = "Start here"
LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")

ProjectOption = Annotated[
    Path | None,
    typer.Option(
        "--project", "-p", help=f"The project file. Default: SOURCE{PROJECT_SUFFIX}, here."
    ),
]
MethodOption = Annotated[str | None, typer.Option(help="How questions are chosen. Default: auto.")]
SeedOption = Annotated[
    int | None, typer.Option(min=0, help="Fixes every random choice. Default: 0.")
]
ClusterOption = Annotated[
    bool, typer.Option("--cluster", help="Leave Parquet files to worker processes, for any size.")
]
PortOption = Annotated[int, typer.Option(min=0, max=65535, help="The page's port.")]
BrowserOption = Annotated[bool, typer.Option(help="Open the page in a browser.")]
TerminalOption = Annotated[bool, typer.Option("--terminal", help="Label here, without a browser.")]


@app.command(rich_help_panel=HELP_PANEL)
@add_source_options()
def label(
    source: Annotated[
        str, typer.Argument(help="A table, log, folder, array or video; or a project.")
    ],
    reading: SourceOptions,
    project: ProjectOption = None,
    method: MethodOption = None,
    seed: SeedOption = None,
    cluster: ClusterOption = False,
    scheduler: SchedulerOption = None,
    terminal: TerminalOption = False,
    host: Annotated[str, typer.Option(help="The address to serve on.")] = LOOPBACK_HOSTS[0],
    allow_remote: Annotated[
        bool, typer.Option("--allow-remote", help="Let --host be one that other machines reach.")
    ] = False,
    certificate: Annotated[
        Path | None, typer.Option(help="A PEM file of a TLS certificate and its key.")
    ] = None,
    port: PortOption = 8765,
    browser: BrowserOption = True,
    author: AuthorOption = "",
) -> None:
    """Create or resume a project, and open the labelling page."""
    if host not in LOOPBACK_HOSTS and not allow_remote:
        raise RarefindError(
            f"Serving on {host} sends your data over the network. Add --allow-remote "
            f"to do so with TLS, or forward the port: ssh -L {port}:127.0.0.1:{port} THIS-MACHINE"
        )
    source = _persist_stdin(source, project)
    is_project_path = is_project_argument(source)
    path = Path(source) if is_project_path else project or get_default_project_path(source)
    options = {"method": method, "seed": seed}
    if is_project_path or not is_path_unused(path):
        active_project = Project.open(path, scheduler, author)
        if cluster:
            active_project.require_cluster()
        _check_resume_options(
            active_project, None if is_project_path else source, reading | options
        )
        summary = active_project.build_status()
        class_count_text = display.format_count(summary.classes_found, "class")
        print(
            f"Resuming {escape_controls(path)}: {summary.labelled:,} labelled in "
            f"{class_count_text}."
        )
    else:
        spec = SourceSpec(source, **reading)
        active_project = Project.create(
            path, spec, method or "auto", seed or 0, cluster, scheduler, author
        )
        _print_source_summary(active_project)
    with active_project:
        run_labelling_session(active_project, terminal, host, port, browser, certificate)
        label_count_text, quoted_path = (
            display.format_count(active_project.build_status().labelled, "label"),
            escape_controls(quote(str(path))),
        )
        print(f"Saved: {label_count_text}. To go on: rarefind label {quoted_path}")
        output = "classified" if active_project.is_cluster else "classified.csv"
        print(f"To classify every row: rarefind export {quoted_path} -o {output}")


@app.command(rich_help_panel=HELP_PANEL)
@add_source_options()
def init(
    source: Annotated[str, typer.Argument(help="A table, a log, a folder, an array or a video.")],
    reading: SourceOptions,
    project: ProjectOption = None,
    method: MethodOption = None,
    seed: SeedOption = None,
    cluster: ClusterOption = False,
    scheduler: SchedulerOption = None,
    as_json: JsonOption = False,
) -> None:
    """Create a project without opening it."""
    source = _persist_stdin(source, project)
    path, spec = project or get_default_project_path(source), SourceSpec(source, **reading)
    with Project.create(path, spec, method or "auto", seed or 0, cluster, scheduler) as new_project:
        if as_json:
            opened_source = new_project.source
            source_info = {
                "roles": new_project.get_roles(),
                "notes": opened_source.notes,
                "left_out": dict(opened_source.skipped_items),
            }
            print_json(asdict(new_project.build_status()) | source_info)
        else:
            _print_source_summary(new_project)
            print(f"Next: rarefind label {escape_controls(quote(str(path)))}")


def _persist_stdin(source: str, project_path: Path | None) -> str:
    """Return `source`, or for `-` the path of a copy of standard input that can be reread."""
    if source != STDIO_PATH:
        return source
    if not is_path_unused(project_path := project_path or Path(f"input{PROJECT_SUFFIX}")):
        raise RarefindError(f"{project_path} exists. Name a new --project for standard input.")
    display.print_warning(
        f"Saved standard input as {(spool_path := spool_stdin(project_path.with_suffix('')))}."
    )
    return str(spool_path)


def run_labelling_session(
    project: Project,
    use_terminal: bool,
    host: str,
    port: int,
    open_browser: bool,
    certificate: Path | None = None,
) -> None:
    """Label `project` in the terminal or on the labelling page, until the user exits."""
    project.check_source()
    display.warn_unmatched_items(project.build_status())
    with project.scanning():
        if use_terminal:
            from rarefind.cli.terminal import label_in_terminal

            label_in_terminal(project)
        else:
            from rarefind.web.server import serve_project

            serve_project(project, host, port, open_browser, certificate)


def _check_resume_options(project: Project, source: str | None, options: SourceOptions) -> None:
    """Raise `RarefindError` if `source` or `options` conflict with the settings of `project`."""
    spec = project.locate_source()
    if source and SourceSpec(source).is_database_url:
        raise RarefindError(
            f"{project.path} exists. To go on with its copy of the rows, label that file; to read "
            "the database again, use rarefind relink; or name a new --project."
        )
    if source and Path(source).resolve() != Path(spec.path).resolve():
        raise RarefindError(
            f"{project.path} is a project on {spec.path}. Name another with --project."
        )
    saved_settings = vars(project.settings) | spec.to_json()
    roles = {
        (normalise_name(n), role)
        for n, role in [*spec.roles.items(), *project.changed_roles.items()]
    }
    requested_roles = options.pop("roles", {}) | dict.fromkeys(options.pop("ignore", ()), "ignored")
    for name, role in requested_roles.items():
        if (normalise_name(name), role) not in roles:
            command = join(["rarefind", "role", str(project.path), name, role])
            raise RarefindError(
                f"{project.path} was created with another setting for column {name!r}. "
                f"To change it, run: {command}"
            )
    conflicting_flags = []
    requested_spec = SourceSpec(
        "", **{k: v for k, v in options.items() if k in spec.to_json()}
    ).to_json()
    for name, value in options.items():
        canonical_values = {
            normalise_name(str(requested_spec.get(name, value))),
            normalise_name(make_absolute(str(value))),
        }
        if value is not None and not canonical_values & {normalise_name(str(saved_settings[name]))}:
            conflicting_flags.append(f"--{name.replace('_', '-')}")
    if conflicting_flags:
        raise RarefindError(
            f"{project.path} was created with another setting for {conflicting_flags[0]}. "
            "Leave it out to resume, or name a new project with --project."
        )


def _print_source_summary(project: Project) -> None:
    """Print the inferred column roles and parsing notes, so that errors are corrected early."""
    summary, roles, source = project.build_status(), project.get_roles(), project.source
    columns_by_role = {role: [name for name in roles if roles[name] == role] for role in ROLES}
    rows = [
        {"role": role, "columns": display.format_names(names)}
        for role, names in columns_by_role.items()
        if names
    ]
    title = f"Created {summary.project}: {display.format_count(summary.items, 'item')}"
    if summary.labelled:
        title += (
            f", {summary.labelled:,} labelled in "
            f"{display.format_count(summary.classes_found, 'class')}"
        )
    note = f"A wrong role? Run: rarefind role {quote(summary.project)} COLUMN ROLE"
    print_tables([ResultTable(title, rows, note)])  # type: ignore[arg-type]
    for line in filter(None, [*source.notes, project.kind.get_hint(source)]):
        print(escape_controls(line))
    for name, reason in source.skipped_items[:10]:
        display.print_warning(f"Left out {name}: {reason}")
    if len(source.skipped_items) > 10:
        display.print_warning(
            f"Left out {len(source.skipped_items) - 10:,} more; `init --json` lists them all."
        )
