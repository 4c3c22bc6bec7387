from collections.abc import Iterator
from typing import Annotated

import typer

from rarefind.bench.commands.options import (
    DEFAULT_RESULTS_DIRECTORY,
    DataOption,
    JobsOption,
    ResultsOption,
    SeedsOption,
)
from rarefind.cli.output import JsonOption, print_tables
from rarefind.errors import RarefindError
from rarefind.utils.result_table import ResultTable

app = typer.Typer()
PARTS = ("exact", "bars", "adfa", "ped1", "ped2", "umn", "speed")


@app.command()
def topics(
    parts: Annotated[
        list[str] | None, typer.Argument(help=f"Any of: {', '.join(PARTS)}. Default: all.")
    ] = None,
    data: DataOption = None,
    seeds: SeedsOption = 8,
    jobs: JobsOption = -1,
    results: ResultsOption = DEFAULT_RESULTS_DIRECTORY,
    as_json: JsonOption = False,
) -> None:
    """Benchmark the topic model: exact checks, one-shot accuracy against baselines, and speed."""
    from rarefind.bench.topics import comparison, exact, speed

    selected_parts = parts or PARTS
    for part in set(selected_parts) - set(PARTS):
        raise RarefindError(f"{part!r} is not a valid part. Choose from: {', '.join(PARTS)}.")

    def iter_tables() -> Iterator[ResultTable]:
        if "exact" in selected_parts:
            yield exact.compare_with_enumeration()
        task_names = [name for name in comparison.TITLES if name in selected_parts]
        yield from comparison.compare_methods(task_names, seeds, data, results / "topics", jobs)
        if "speed" in selected_parts:
            yield speed.benchmark_sampler(data)
            yield speed.benchmark_scanning(data)

    print_tables(iter_tables(), as_json)
