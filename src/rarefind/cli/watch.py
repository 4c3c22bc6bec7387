"""`rarefind watch`: label a stream as it arrives, and emit alarms."""

import json
import re
import signal
import sys
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rarefind.cli import display
from rarefind.cli.label import (
    HELP_PANEL,
    BrowserOption,
    MethodOption,
    PortOption,
    ProjectOption,
    SeedOption,
)
from rarefind.cli.output import JsonOption
from rarefind.cli.source_options import SourceOptions, add_source_options
from rarefind.errors import RarefindError
from rarefind.project.paths import PROJECT_SUFFIX, get_default_project_path, is_project_argument
from rarefind.project.project import Project
from rarefind.project.store.database import is_path_unused, read_format_version
from rarefind.sources.spec import SourceSpec

if TYPE_CHECKING:
    from rarefind.pool.classifier import Classifier
    from rarefind.project.live.run import StreamRunner

app = typer.Typer()


@app.command(rich_help_panel=HELP_PANEL)
@add_source_options(exclude=("labels", "encoder", "sheet", "query", "date_format"))
def watch(
    source: Annotated[
        str,
        typer.Argument(
            help="A log, a CSV or JSON Lines file, - for standard input, video, a folder of it, "
            "a camera's address; or a project."
        ),
    ],
    reading: SourceOptions,
    project: ProjectOption = None,
    start: Annotated[
        Path | None,
        typer.Option("--from", metavar="PROJECT|MODEL", help="Start from what was labelled there."),
    ] = None,
    every_alarm: Annotated[
        bool, typer.Option("--every-alarm", help="A line an item, and not one an incident.")
    ] = False,
    webhook: Annotated[
        str | None,
        typer.Option(
            metavar="URL", envvar="RAREFIND_WEBHOOK", help="Post each alarm here, as JSON."
        ),
    ] = None,
    method: MethodOption = None,
    rate: Annotated[
        float | None, typer.Option(help="The share of items to ask about. Default: 0.02.")
    ] = None,
    seed: SeedOption = None,
    threshold: Annotated[
        float, typer.Option(min=0, max=1, help="The p(unusual) above which an alarm goes out.")
    ] = 0.5,
    follow: Annotated[
        bool | None,
        typer.Option(help="Wait for more at the end. Default: yes, except on standard input."),
    ] = None,
    regions: Annotated[
        str | None,
        typer.Option(
            metavar="ROWSxCOLUMNS|IMAGE", help="A published method's regions of the scene."
        ),
    ] = None,
    rewind: Annotated[
        bool,
        typer.Option("--rewind", help="Read the source again from its start, with the labels."),
    ] = False,
    serve: Annotated[bool, typer.Option(help="Serve the labelling page.")] = True,
    port: PortOption = 8765,
    browser: BrowserOption = True,
    as_json: JsonOption = False,
) -> None:
    """Watch a stream. Alarms go out as JSON lines, and questions wait on the labelling page."""
    from rarefind.project.live.run import StreamRunner
    from rarefind.project.live.webhook import Webhook
    from rarefind.sources.media.video import is_live
    from rarefind.sources.transports.standard_input import STDIN

    is_project_path = is_project_argument(source)
    options = {"method": method, "rate": rate, "seed": seed}
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        webhook_client = (
            stack.enter_context(Webhook(webhook, display.print_warning)) if webhook else None
        )

        def emit_alarms(alarms: list[dict[str, Any]]) -> None:
            if webhook_client:
                webhook_client.enqueue_alarms(alarms)
            _print_alarms(alarms)

        active_project = stack.enter_context(
            _open_stream_project(source, is_project_path, project, start, reading, options)
        )
        run = StreamRunner(
            active_project, emit_alarms, display.print_warning, threshold, grouped=not every_alarm
        )
        _install_stop_handlers(run)
        stack.enter_context(run.lock_exclusively())
        if not is_project_path:
            run.switch_source(source, allow_change=project is not None)
        stack.enter_context(run.discard_on_startup_error())
        run.configure_reader(regions, rewind)
        follow = source != STDIN if follow is None else follow
        with suppress(KeyboardInterrupt):
            if serve:
                from rarefind.web.host import serve_in_background
                from rarefind.web.server import create_routers, get_template_name

                open_browser = browser and follow
                url = stack.enter_context(
                    serve_in_background(
                        create_routers(active_project),
                        get_template_name(active_project),
                        port=port,
                        open_browser=open_browser,
                    )
                )
                print(f"The page is at {url}\nPress Ctrl+C to stop.", file=sys.stderr, flush=True)
            source_path = active_project.source_metadata.path
            if is_project_path and (
                is_live(source_path) or (source_path == STDIN and sys.stdin.isatty())
            ):
                run.report_status(
                    "Only answering. To watch as well, give the source and --project."
                )
            else:
                run.watch_to_end(None if is_project_path else source, follow)
            while serve and follow and not run.stop_event.is_set():
                run.stop_event.wait(60)
        counts = asdict(run.get_counts())
    if as_json:
        unreadable = {name: count._asdict() for name, count in run.unreadable.columns.items()}
        summary = counts | {"unreadable": unreadable, "project": str(active_project.path)}
        print(json.dumps(summary), file=sys.stderr)
    else:
        if note := run.unreadable.format_note():
            display.print_warning(note)
        display.print_warning(
            "So far: {seen:,} items, {alarms:,} alarms, {malformed:,} malformed lines. "
            "Questions waiting: {waiting}. ".format(**counts)
            + f"To answer them: rarefind watch {active_project.path}"
        )


def _open_stream_project(
    source: str,
    is_project_path: bool,
    project_path: Path | None,
    warm_start_path: Path | None,
    source_options: SourceOptions,
    options: SourceOptions,
) -> Project:
    from rarefind.sources.media.video import is_live, redact_address
    from rarefind.sources.transports.standard_input import STDIN

    spec = SourceSpec(source, **source_options)
    if is_project_path:
        path = Path(source)
    elif source == STDIN or is_live(source):
        name = re.sub(r"\W+", "-", redact_address(source).partition("://")[2]).strip("-")
        path = project_path or Path(f"{name or 'stream'}{PROJECT_SUFFIX}")
    else:
        path = project_path or get_default_project_path(source)
    if (
        warm_start_path
        and not (is_project_path or project_path)
        and not is_path_unused(path)
        and not _is_stream_project(path)
    ):
        path = path.with_name(
            f"{path.stem}-watch{PROJECT_SUFFIX}"
        )  # A pool project uses the default path.
    if not is_project_path and is_path_unused(path):
        if spec.embeddings and not warm_start_path:
            raise RarefindError("--embeddings suits a stream only with --from.")
        explicit_options = {name: value for name, value in options.items() if value is not None}
        explicit_options |= (
            {"start": _load_classifier(warm_start_path), "start_files": [warm_start_path]}
            if warm_start_path
            else {}
        )
        return Project.create_live(path, spec, **explicit_options)
    project = Project.open(path)
    if warm_start_path and _is_stream_project(path):
        if not project.settings.inherited:
            raise RarefindError(f"{path} began without --from. Name a new one with --project.")
        if warm_start_path.exists() and not project.was_warm_started_from(
            _load_classifier(warm_start_path)
        ):
            raise RarefindError(
                f"{path} began with another classifier. Leave out --from to go on with it, "
                "or name a new --project."
            )
    saved_settings = vars(project.settings) | vars(project.settings.spec)
    for name, value in ({name: getattr(spec, name) for name in source_options} | options).items():
        if project.is_stream and value not in (None, saved_settings[name]):
            raise RarefindError(
                f"{path} was created with {name} {saved_settings[name]!r}, not {value!r}. "
                "Leave that out, or start another --project."
            )
    display.print_warning(f"Resuming {path}: {project.build_status().labelled:,} labelled.")
    return project


def _is_stream_project(path: Path) -> bool:
    with Project.open(path) as project:
        return project.is_stream


def _load_classifier(path: Path) -> Classifier:
    from rarefind.project.saved import load

    if read_format_version(path) is None:
        return load(path)
    with Project.open(path) as project:
        return project.build_classifier()


def _print_alarms(alarms: list[dict[str, Any]]) -> None:
    """Print `alarms` as JSON Lines. ASCII encoding escapes terminal control characters."""
    sys.stdout.writelines(json.dumps(alarm, separators=(",", ":")) + "\n" for alarm in alarms)
    sys.stdout.flush()


def _install_stop_handlers(run: StreamRunner) -> None:
    """Stop `run` after the current batch on SIGINT or SIGTERM, or immediately on a second one."""

    def handle_signal(*_: object) -> None:
        if not run.is_busy or run.stop_event.is_set():
            raise KeyboardInterrupt
        run.stop_event.set()

    for signal_number in signal.SIGINT, signal.SIGTERM:
        signal.signal(signal_number, handle_signal)
