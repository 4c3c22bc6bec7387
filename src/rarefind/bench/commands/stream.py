"""`rarefind bench stream` and `rarefind bench video`."""

from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from rarefind.bench.commands.options import DataOption, SeedsOption
from rarefind.cli.output import JsonOption, print_tables
from rarefind.utils.result_table import ResultTable

app = typer.Typer()


class StreamBenchmarkPart(StrEnum):
    accuracy = "accuracy"
    drift = "drift"
    saved = "saved"
    speed = "speed"
    memory = "memory"


OnlyOption = Annotated[StreamBenchmarkPart | None, typer.Option(help="Run just this part.")]


@app.command()
def stream(
    data: DataOption = None,
    seeds: SeedsOption = 4,
    only: OnlyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Stream samplers against River's and scikit-activeml's: accuracy, drift, speed, memory."""
    from rarefind.bench.streams import accuracy, deployment, drift, speed

    def iter_tables() -> Iterator[ResultTable]:
        if only in (None, StreamBenchmarkPart.accuracy):
            yield accuracy.benchmark_word_stream()
            yield from accuracy.benchmark_label_efficiency(data, seeds)
        if only in (None, StreamBenchmarkPart.drift):
            yield drift.benchmark_drift(range(100, 100 + seeds))
        if only in (None, StreamBenchmarkPart.saved):
            yield from deployment.benchmark_saved_classifier(data)
        if only in (None, StreamBenchmarkPart.speed):
            yield from speed.benchmark_throughput(data)
        if only in (None, StreamBenchmarkPart.memory):
            yield speed.benchmark_memory(data)

    print_tables(iter_tables(), as_json)


@app.command()
def video(
    data: DataOption = None,
    seeds: SeedsOption = 10,
    only: OnlyOption = None,
    as_json: JsonOption = False,
) -> None:
    """Detect rare events in fixed-camera video, and compare the published query strategies."""
    from rarefind.bench.streams import video

    def iter_tables() -> Iterator[ResultTable]:
        if only in (None, StreamBenchmarkPart.accuracy):
            yield from video.benchmark_video_accuracy(data, seeds)
        if only in (None, StreamBenchmarkPart.speed):
            yield video.benchmark_video_speed(data)

    if only not in (None, StreamBenchmarkPart.accuracy, StreamBenchmarkPart.speed):
        raise typer.BadParameter("That is measured by: rarefind bench stream", param_hint="--only")
    print_tables(iter_tables(), as_json)


@app.command()
def junction(folders: list[Path], seeds: SeedsOption = 2, as_json: JsonOption = False) -> None:
    """Detect rare events in directories of traffic video, each with an events.csv."""
    from rarefind.bench.streams import video

    print_tables(video.benchmark_junction(folders, seeds), as_json)
