"""`rarefind bench inputs` and `rarefind bench reading`."""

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

app = typer.Typer()


@app.command()
def inputs(
    data: DataOption = None,
    sets: Annotated[list[str] | None, typer.Option("--set", help="Default: all.")] = None,
    methods: Annotated[list[str] | None, typer.Option("--method", help="Default: all.")] = None,
    seeds: SeedsOption = 3,
    first_seed: Annotated[int, typer.Option(help="The default was tuned on seeds below 10.")] = 10,
    timed: Annotated[bool, typer.Option("--speed", help="Time the encoders instead.")] = False,
    jobs: JobsOption = -1,
    results: ResultsOption = DEFAULT_RESULTS_DIRECTORY,
    as_json: JsonOption = False,
) -> None:
    """Measure label efficiency on text and images, against margin sampling and TypiClust."""
    from rarefind.bench.inputs import DATASETS, METHODS, benchmark_encoding, compare_methods

    dataset_names, seed_range = sets or list(DATASETS), range(first_seed, first_seed + seeds)
    if unknown_names := set(dataset_names).difference(DATASETS):
        raise RarefindError(
            f"There is no set {unknown_names.pop()!r}. Choose from: {', '.join(DATASETS)}."
        )
    method_names = methods or list(METHODS)
    tables = (
        [benchmark_encoding(data, dataset_names)]
        if timed
        else compare_methods(data, results, dataset_names, method_names, seed_range, jobs)
    )
    print_tables(tables, as_json)


@app.command()
def reading(
    rows: Annotated[int, typer.Option(min=1_000, help="Also runs a tenth of this.")] = 1_000_000,
    as_json: JsonOption = False,
) -> None:
    """Time and peak memory to read and prepare 50 mixed columns."""
    from rarefind.bench.reading_speed import benchmark_reading

    print_tables([benchmark_reading([rows // 10, rows])], as_json)


@app.command()
def signals(
    data: DataOption = None,
    seeds: SeedsOption = 3,
    peer: Annotated[bool, typer.Option(help="Run STUMPY on the first recording.")] = True,
    as_json: JsonOption = False,
) -> None:
    """Benchmark on ECG recordings and on synthetic vibration, telemetry and audio."""
    from rarefind.bench.signals import benchmark_ecg, benchmark_fault_discovery

    print_tables(
        [*benchmark_ecg(data, seeds, peer), benchmark_fault_discovery(range(10, 10 + seeds))],
        as_json,
    )


@app.command()
def team(
    data: DataOption = None,
    seeds: SeedsOption = 2,
    results: ResultsOption = DEFAULT_RESULTS_DIRECTORY,
    as_json: JsonOption = False,
) -> None:
    """Benchmark a simulated model as a labeller, and the latency for ten concurrent users."""
    from rarefind.bench.team import benchmark_concurrent_latency, benchmark_model_labeller

    print_tables(
        [
            benchmark_model_labeller(data, results / "encoded", range(10, 10 + seeds)),
            benchmark_concurrent_latency(),
        ],
        as_json,
    )
