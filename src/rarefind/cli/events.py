"""`rarefind events`: learn rare events from whole-clip labels, and detect them in new data."""

from pathlib import Path
from typing import Annotated

import typer

from rarefind.cli.display import format_count, print_warning
from rarefind.cli.output import JsonOption, escape_controls, print_json, print_tables
from rarefind.cli.source_options import SOURCE_OPTIONS, SourceOptions, add_source_options
from rarefind.sources.spec import SourceSpec
from rarefind.storage.atomic import write_bytes
from rarefind.utils.result_table import ResultTable

app = typer.Typer(
    help="Learn a rare event from one example, and find it in footage, logs or text.",
    no_args_is_help=True,
)
SUPPORTED_SOURCE_OPTIONS = ("id", "encoding", "separator", "header", "skip_rows", "sheet")
add_recording_options = add_source_options(
    exclude=tuple(name for name in SOURCE_OPTIONS if name not in SUPPORTED_SOURCE_OPTIONS)
)
MAX_PRINTED_DETECTIONS = 10

ColumnOption = Annotated[str | None, typer.Option(help="A table's column of tokens or text.")]
FALSE_ALARM_RATE_HELP = "The share of typical windows that may raise an alarm."


@app.command()
@add_recording_options
def fit(
    source: Annotated[
        str, typer.Argument(help="A folder of clips or texts, a table of sequences, or a project.")
    ],
    reading: SourceOptions,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model.")] = Path("events.npz"),
    labels: Annotated[
        str | None,
        typer.Option(
            metavar="FILE|COLUMN", help="Default: folder names, or the column called label."
        ),
    ] = None,
    typical: Annotated[
        str | None, typer.Option(help="The ordinary class. Default: normal, or the commonest.")
    ] = None,
    false_alarm_rate: Annotated[float, typer.Option(help=FALSE_ALARM_RATE_HELP)] = 0.02,
    words: Annotated[
        str | None,
        typer.Option(help="For video: things, motion or place. Otherwise: tokens, text or log."),
    ] = None,
    ngrams: Annotated[
        int, typer.Option(min=1, max=6, help="Also use runs of this many tokens.")
    ] = 1,
    window: Annotated[
        float | None, typer.Option(min=0.5, help="Seconds or tokens to judge at a time.")
    ] = None,
    topics: Annotated[
        int | None, typer.Option(min=1, max=500, help="Typical topics. Default: 8 or 20.")
    ] = None,
    column: ColumnOption = None,
    seed: Annotated[int, typer.Option(min=0, help="Fixes every random choice.")] = 0,
    as_json: JsonOption = False,
) -> None:
    """Learn events from recordings that have one label each."""
    from rarefind.project.events.model import EventModel
    from rarefind.project.events.outputs import check_model_path

    check_model_path(output)
    model = EventModel.fit(
        SourceSpec(source, labels=labels, **reading),
        typical=typical,
        words=words,
        column=column,
        ngrams=ngrams,
        window=window,
        n_topics=topics,
        false_alarm_rate=false_alarm_rate,
        seed=seed,
    )
    model.save(output)
    if as_json:
        print_json({"path": output} | model.build_summary())
        return
    print_tables([ResultTable("Classes", model.build_summary()["classes"])])
    for note in model.notes:
        print_warning(note)
    print(
        escape_controls(
            f"Wrote {output}. Next: rarefind events scan {output} NEW --report report.html"
        )
    )


@app.command()
@add_recording_options
def scan(
    model: Annotated[Path, typer.Argument(help="What `events fit` wrote.")],
    source: Annotated[str, typer.Argument(help="Footage, sequences or text, of any length.")],
    reading: SourceOptions,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Detections: .csv, .jsonl or .parquet.")
    ] = None,
    report: Annotated[Path | None, typer.Option(help="A self-contained HTML report.")] = None,
    false_alarm_rate: Annotated[
        float | None, typer.Option(help=f"{FALSE_ALARM_RATE_HELP} Default: as fitted.")
    ] = None,
    top: Annotated[int, typer.Option(min=1, help="Keep this many of the strongest.")] = 1000,
    column: ColumnOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find a model's events, and say what, when and where."""
    from rarefind.project.events import outputs
    from rarefind.project.events import scan as scanning
    from rarefind.project.events.model import EventModel

    if output:
        outputs.check_table_path(output, source, model)
    if report:
        outputs.check_report_path(report, source, model)
    event_model = EventModel.load(model)
    if false_alarm_rate is not None:
        event_model.topic_model.set_params(false_alarm_rate=false_alarm_rate)
    result = scanning.scan(event_model, SourceSpec(source, **reading), top=top, column=column)
    if output:
        result.write(output)
    if report:
        from rarefind.web.events.report import render_scan_report

        write_bytes(
            report, render_scan_report(result).encode(errors="replace"), result.source_files
        )
    if as_json:
        print_json(result.build_summary())
        return
    rows, detection_count = result.rows(), result.class_counts.total()
    title = (
        f"{format_count(detection_count, 'detection')} in "
        f"{format_count(result.n_recordings, 'recording')}"
    )
    truncation_note = f"These are the strongest {MAX_PRINTED_DETECTIONS}." + (
        "" if output else " Save all with -o FILE."
    )
    print_tables(
        [
            ResultTable(
                title,
                rows[:MAX_PRINTED_DETECTIONS],
                truncation_note if len(rows) > MAX_PRINTED_DETECTIONS else "",
            )
        ]
    )
    for note in result.notes:
        print_warning(note)
    for path in filter(None, (output, report)):
        print(f"Wrote {escape_controls(path)}.")
