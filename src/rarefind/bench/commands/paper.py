"""The experiments of Hospedales, Gong and Xiang (2013)."""

import io
from contextlib import redirect_stdout
from pathlib import Path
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
from rarefind.errors import import_optional
from rarefind.utils.result_table import ResultTable

app = typer.Typer()

QUICK_DATASETS = ("ecoli", "glass", "pageblocks")
QUICK_SEEDS = 3

PageOption = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="Also refresh the tables marked in this page."),
]


@app.command()
def paper(
    quick: Annotated[
        bool, typer.Option("--quick", help="Three small sets, 3 seeds, 1 baseline seed.")
    ] = False,
    seeds: SeedsOption = 50,
    peer_seeds: Annotated[
        int, typer.Option(min=0, help="Runs of auto, random and scikit-activeml, which is slow.")
    ] = 4,
    casia: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="Your CASIA-B silhouettes, for gait."),
    ] = None,
    data: DataOption = None,
    results: ResultsOption = DEFAULT_RESULTS_DIRECTORY,
    figures: Annotated[
        Path | None, typer.Option(help="Directory for the figures. Default: --results.")
    ] = None,
    page: PageOption = None,
    jobs: JobsOption = -1,
    as_json: JsonOption = False,
) -> None:
    """Reproduce the tables and figures of "Finding Rare Classes"."""
    from rarefind.bench.paper import tables, trials
    from rarefind.bench.paper.figures import save_figures
    from rarefind.bench.tasks import PAPER_DATASETS

    if quick:
        seeds, peer_seeds = min(seeds, QUICK_SEEDS), min(peer_seeds, 1)
    if peer_seeds:
        import_optional("skactiveml", "bench")
    dataset_names = QUICK_DATASETS if quick else PAPER_DATASETS
    runs = trials.reproduce_paper(dataset_names, seeds, peer_seeds, data, casia, results, jobs)
    _report_tables(
        [*tables.build_paper_tables(runs), *[tables.build_numeric_table(runs)] * as_json],
        page,
        as_json,
    )
    save_figures(runs, figures or results)
    typer.echo(f"The figures are in {figures or results}.", err=True)


@app.command()
def paper_speed(
    data: DataOption = None, page: PageOption = None, as_json: JsonOption = False
) -> None:
    """Time adaptive and dirichlet on the shuttle pool, and on up to ten times its size."""
    from rarefind.bench.paper.speed import benchmark_published_methods

    _report_tables([benchmark_published_methods(data)], page, as_json)


def _report_tables(tables: list[ResultTable], page: Path | None, as_json: bool) -> None:
    """Print `tables`, and write each between <!-- its title --> and <!-- end --> in `page`."""
    print_tables(tables, as_json)
    if page is None:
        return
    text = page.read_text(encoding="utf-8")
    for table in tables:
        prefix, start_marker, remainder = text.partition(f"<!-- {table.title} -->")
        _, end_marker, suffix = remainder.partition("<!-- end -->")
        if end_marker:
            with redirect_stdout(io.StringIO()) as markdown:
                print_tables([table._replace(title="")])
            text = (
                f"{prefix}{start_marker}\n\n{markdown.getvalue().strip()}\n\n{end_marker}{suffix}"
            )
    page.write_text(text, encoding="utf-8")
