"""Options that the benchmarks share."""

from pathlib import Path
from typing import Annotated

import typer

DataOption = Annotated[
    Path | None,
    typer.Option(envvar="RAREFIND_DATA", help="Data set directory. Default: download them."),
]
SeedsOption = Annotated[int, typer.Option(min=1, help="Runs of each method on each task.")]
JobsOption = Annotated[int, typer.Option(help="Parallel jobs; -1 means one per core.")]
ResultsOption = Annotated[
    Path, typer.Option(help="Directory for figures and cached runs, which are not repeated.")
]
DEFAULT_RESULTS_DIRECTORY = Path("rarefind-results")
