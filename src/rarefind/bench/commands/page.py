"""`rarefind bench page`."""

from typing import Annotated

import typer

from rarefind.bench.commands.options import DataOption
from rarefind.cli.output import JsonOption, print_tables

app = typer.Typer()


@app.command()
def page(
    table: Annotated[str, typer.Option(help="Which of the benchmark's tables.")] = "shuttle",
    budget: Annotated[int, typer.Option(min=1, help="Labels to give.")] = 150,
    data: DataOption = None,
    as_json: JsonOption = False,
) -> None:
    """Time the labelling page in Chromium, from a key press to the next item."""
    from rarefind.bench.page import benchmark_page_latency

    print_tables([benchmark_page_latency(table, data, budget)], as_json)
