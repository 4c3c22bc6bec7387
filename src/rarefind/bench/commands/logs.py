"""`rarefind bench logs`."""

import typer

from rarefind.bench.commands.options import DataOption
from rarefind.cli.output import JsonOption, print_tables

app = typer.Typer()


@app.command()
def logs(data: DataOption = None, lines: int = 1_000_000, as_json: JsonOption = False) -> None:
    """Measure class discovery in raw logs and preparation time for a long log, against Drain3."""
    from rarefind.bench import logs

    print_tables(logs.benchmark_logs(data, lines), as_json)
