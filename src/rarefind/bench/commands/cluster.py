"""The benchmark of a cluster."""

from typing import Annotated

import typer

from rarefind.cli.output import JsonOption, print_tables

app = typer.Typer()


@app.command()
def cluster(
    rows: Annotated[int, typer.Option(min=10_000, help="Rows to generate.")] = 10_000_000,
    labels: Annotated[int, typer.Option(min=1, help="Labels to give.")] = 150,
    as_json: JsonOption = False,
) -> None:
    """Time each pass on local workers, and project its cost to a billion rows."""
    from rarefind.bench.cluster import benchmark_cluster

    print_tables(benchmark_cluster(rows, labels), as_json)
