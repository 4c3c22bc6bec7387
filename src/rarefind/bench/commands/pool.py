"""`rarefind bench` itself: label efficiency of the pool methods."""

from enum import StrEnum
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

app = typer.Typer()


class BenchmarkInterface(StrEnum):
    finder, project, cluster = "finder", "project", "cluster"


class FitTarget(StrEnum):
    chances, questions, collecting = "chances", "questions", "collecting"


@app.callback(invoke_without_command=True)
def bench(
    context: typer.Context,
    task: Annotated[
        list[str] | None,
        typer.Option(
            help="A task, or a suite: eight (default), glitches, design, kept-out, wide and more."
        ),
    ] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(help="A method or baseline; repeatable. Default: auto, random and margin."),
    ] = None,
    seeds: SeedsOption = 4,
    budget: Annotated[int, typer.Option(min=1, help="Questions in a run.")] = 150,
    batch: Annotated[int, typer.Option(min=1, help="Questions asked at a time.")] = 1,
    data: DataOption = None,
    results: ResultsOption = DEFAULT_RESULTS_DIRECTORY,
    jobs: JobsOption = -1,
    as_json: JsonOption = False,
) -> None:
    """Run the benchmarks. With no command: label efficiency on eight public data sets."""
    if context.invoked_subcommand is None:
        from rarefind.bench.pool import efficiency, suites

        names = suites.expand_suites(task or ["eight"])
        methods = method or ["auto", "random", "margin"]
        tables = efficiency.compare_methods(
            methods, names, seeds, data, results, jobs, budget, batch
        )
        print_tables(tables, as_json)


@app.command()
def speed(data: DataOption = None, as_json: JsonOption = False) -> None:
    """Time a query and a prediction, against scikit-activeml and scikit-learn."""
    from rarefind.bench.pool.speed import benchmark_latency

    print_tables([benchmark_latency(data)], as_json)


@app.command()
def scale(
    rows: Annotated[int, typer.Option(min=1000, help="Rows in the pool.")] = 10_000_000,
    seeds: SeedsOption = 3,
    as_json: JsonOption = False,
) -> None:
    """Measure discovery of five planted classes of 100 rows in a very large Parquet file."""
    from rarefind.bench.pool.speed import benchmark_large_pool

    print_tables([benchmark_large_pool(rows, seeds)], as_json)


@app.command()
def honesty(
    task: Annotated[list[str] | None, typer.Option(help="Default: the kept-out suite.")] = None,
    seeds: SeedsOption = 4,
    data: DataOption = None,
    results: ResultsOption = DEFAULT_RESULTS_DIRECTORY,
    jobs: JobsOption = -1,
    as_json: JsonOption = False,
) -> None:
    """Evaluate calibration, the unfamiliar flag, the discovery forecast and the stopping advice."""
    from rarefind.bench.pool import calibration, suites

    names = suites.expand_suites(task or ["kept-out"])
    print_tables(calibration.benchmark_calibration(names, seeds, data, results, jobs), as_json)


@app.command()
def plain(
    through: Annotated[
        BenchmarkInterface, typer.Option(help="The interface to query.")
    ] = BenchmarkInterface.finder,
    seeds: SeedsOption = 10,
    large: Annotated[int, typer.Option(min=0, help="Seeds at a million rows.")] = 3,
    first_seed: Annotated[int, typer.Option(min=0, help="Lower seeds were used in design.")] = 100,
    results: ResultsOption = DEFAULT_RESULTS_DIRECTORY,
    jobs: JobsOption = -1,
    as_json: JsonOption = False,
) -> None:
    """Count the planted anomaly classes found within 20 questions in synthetic pools."""
    from rarefind.bench.pool.planted_anomalies import benchmark_planted_anomalies

    seed_range, large_seed_range = (range(first_seed, first_seed + n) for n in (seeds, large))
    print_tables(
        [benchmark_planted_anomalies(through, seed_range, large_seed_range, results, jobs)], as_json
    )


@app.command()
def collect(
    seeds: SeedsOption = 6,
    data: DataOption = None,
    results: ResultsOption = DEFAULT_RESULTS_DIRECTORY,
    jobs: JobsOption = -1,
    as_json: JsonOption = False,
) -> None:
    """Measure active search over 100 labels, against PineForest, AAD and an isolation forest."""
    from rarefind.bench.pool.active_search import benchmark_active_search

    print_tables([benchmark_active_search(seeds, data, results, jobs)], as_json)


@app.command()
def fit(
    part: Annotated[FitTarget, typer.Argument(help="Which of the default's settings.")],
    seeds: Annotated[int, typer.Option(min=1, help="Runs on each task; or rounds.")] = 4,
    data: DataOption = None,
    results: ResultsOption = DEFAULT_RESULTS_DIRECTORY,
    jobs: JobsOption = -1,
    as_json: JsonOption = False,
) -> None:
    """Fit the default's parameters on the design tasks, and print them with the current values."""
    from rarefind.bench.pool import fitting

    if part == FitTarget.chances:
        print_tables(fitting.fit_probability_models(seeds, data, results, jobs), as_json)
    else:
        fit_settings = (
            fitting.fit_query_settings
            if part == FitTarget.questions
            else fitting.fit_search_settings
        )
        print_tables([fit_settings(seeds, data, jobs)], as_json)


@app.command()
def ablate(
    seeds: SeedsOption = 20,
    data: DataOption = None,
    results: ResultsOption = DEFAULT_RESULTS_DIRECTORY,
    jobs: JobsOption = -1,
    as_json: JsonOption = False,
) -> None:
    """Measure the effect of each component of the default method on the design tasks."""
    from rarefind.bench.pool import ablations, fitting

    seed_range = range(fitting.FIRST_SEED, fitting.FIRST_SEED + seeds)
    print_tables(
        [ablations.screen_components(fitting.TASKS, seed_range, data, results, jobs)], as_json
    )
