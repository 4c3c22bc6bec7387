"""The reproduction's results as tables, with the published values."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.stats import ttest_ind_from_stats

from rarefind.bench.paper.claims import evaluate_claims
from rarefind.bench.paper.published_areas import PUBLISHED_AREAS
from rarefind.bench.paper.trials import (
    FOREST_METHODS,
    MAIN_METHODS,
    OTHER_METHODS,
    SEQUENTIAL_METHODS,
    TITLES,
    WEIGHTED_METHODS,
    PaperResults,
)
from rarefind.bench.paper.variants import EXPERIMENT_VARIANTS
from rarefind.utils.arrays import Floats
from rarefind.utils.result_table import ResultTable

Row = dict[str, str | int | float | None]

_LEGEND = (
    "Mean ± deviation over runs, and in brackets the published figures. * marks a method below "
    "adaptive and ^ one above it, at p < 0.05 in Welch's two-sided t-test; doubled, at p < 0.01."
)


def build_paper_tables(results: PaperResults) -> Iterator[ResultTable]:
    methods = results.filter_methods(MAIN_METHODS + OTHER_METHODS + FOREST_METHODS)
    gait_note = " Gait was not run: it needs --casia." * ("gait" not in results.datasets)
    yield ResultTable(
        "Tables 2 and 4: area under the accuracy curve",
        _build_rows(results, methods),
        _LEGEND + gait_note,
    )
    yield ResultTable(
        "Discovery: mean share of classes found", _build_rows(results, methods, "found")
    )
    yield ResultTable(
        "Table 5: discovery first, then uncertainty",
        _build_rows(results, [*SEQUENTIAL_METHODS, "radar", "adaptive"]),
        "NNDM is told the rare classes' shares, as in the paper. RADAR is quoted, not run.",
    )
    yield ResultTable(
        "Figure 11: density weighting", _build_rows(results, ["adaptive", *WEIGHTED_METHODS])
    )
    yield ResultTable(
        "Other readings of the paper",
        _build_rows(results, ["adaptive", *results.filter_methods([*EXPERIMENT_VARIANTS])]),
    )
    yield evaluate_claims(results)


def build_numeric_table(results: PaperResults) -> ResultTable:
    """Return the unformatted results, one row per method and data set."""
    rows: list[Row] = []
    for method, name in results.runs:
        areas = results.compute_areas(method, name)
        published = PUBLISHED_AREAS.get((method, name), (None, None))
        rows.append(
            {
                "method": method,
                "set": name,
                "runs": len(areas),
                "area": float(areas.mean()),
                "deviation": _compute_std(areas),
                "p": compute_p_value(areas, results.compute_areas("adaptive", name)),
                "discovery": float(results.compute_areas(method, name, "found").mean()),
                "published": published[0],
                "published_deviation": published[1],
            }
        )
    return ResultTable("Every figure", rows)


def compute_p_value(sample: Floats, reference: Floats) -> float | None:
    """Return Welch's two-sided p-value, or None for a single run or if both are constant."""
    if min(len(sample), len(reference)) < 2 or np.ptp(sample) + np.ptp(reference) == 0:
        return None
    summaries = [
        x for runs in (sample, reference) for x in (runs.mean(), _compute_std(runs), len(runs))
    ]
    return float(ttest_ind_from_stats(*summaries, equal_var=False).pvalue)


def _compute_std(runs: Floats) -> float:
    return float(runs.std(ddof=1)) if len(runs) > 1 else 0.0


def _build_rows(
    results: PaperResults, methods: Sequence[str], field: str = "accuracy"
) -> list[Row]:
    rows: list[Row] = []
    for method in methods:
        run_counts = [len(results.runs.get((method, name), ())) for name in results.datasets]
        published_areas = [
            PUBLISHED_AREAS.get((method, name)) if field == "accuracy" else None
            for name in results.datasets
        ]
        row: Row = {"method": TITLES[method], "runs": max(run_counts)}
        for name, n_runs, published in zip(
            results.datasets, run_counts, published_areas, strict=True
        ):
            cell = _format_cell(results, method, name, field) if n_runs else ""
            row[name] = cell + (" ({:g} ± {:g})".format(*published) if published else "")
        cell = f"{results.compute_mean_areas(method, field).mean():.1f}" if all(run_counts) else ""
        means = [published[0] for published in published_areas if published]
        rows.append(row | {"mean": cell + (f" ({np.mean(means):.1f})" if means else "")})
    return rows


def _format_cell(results: PaperResults, method: str, name: str, field: str) -> str:
    areas, adaptive_areas = (results.compute_areas(m, name, field) for m in (method, "adaptive"))
    p = compute_p_value(areas, adaptive_areas)
    n_markers = 0 if p is None else (p < 0.05) + (p < 0.01)
    marker = "*" if areas.mean() < adaptive_areas.mean() else "^"
    return f"{areas.mean():.1f} ± {_compute_std(areas):.1f}{marker * n_markers}"
