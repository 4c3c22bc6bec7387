"""`rarefind bench everything` and `rarefind bench audit`."""

from typing import Annotated

import typer

from rarefind.bench.commands.options import DataOption
from rarefind.cli.output import JsonOption, print_tables

app = typer.Typer()


@app.command()
def everything(
    only: Annotated[
        list[str] | None, typer.Option(help="A group, such as project or video; repeatable.")
    ] = None,
    large: Annotated[bool, typer.Option(help="Also use the large inputs.")] = True,
    as_json: JsonOption = False,
) -> None:
    """Time every feature through every interface, on generated inputs, with peak memory."""
    from rarefind.bench.timing.suite import benchmark_all_features

    print_tables([benchmark_all_features(only or (), large)], as_json)


@app.command()
def audit(
    labels: Annotated[int, typer.Option(min=1, help="Labels before the audit.")] = 40,
    size: Annotated[int, typer.Option(min=1, help="Items in each audit.")] = 200,
    repeats: Annotated[int, typer.Option(min=1, help="Audits of each task.")] = 200,
    data: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure the coverage of an audit's intervals on the paper's eight data sets."""
    from rarefind.bench import tasks
    from rarefind.bench.pool import audits

    paper_tasks = (tasks.load_paper_task(name, 0, data) for name in tasks.PAPER_DATASETS)
    print_tables([audits.benchmark_audit_coverage(paper_tasks, labels, size, repeats)], as_json)
