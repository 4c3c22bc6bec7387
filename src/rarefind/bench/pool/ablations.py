"""Ablations of the default method, which measure the effect of each component."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rarefind.bench.pool import suites
from rarefind.bench.runner import TrialKey, run_trials
from rarefind.pool.default.auto import AutoLearner
from rarefind.pool.default.settings import DEFAULT_SETTINGS
from rarefind.pool.learner import Method
from rarefind.simulation import protocol
from rarefind.utils.result_table import ResultTable

TERMS = [
    f"{acquisition}.{feature}"
    for acquisition in ("start", "group", "edge", "exploit")
    for feature in getattr(DEFAULT_SETTINGS, acquisition)
]
DISABLED_VALUES: dict[str, Any] = {
    "detectors": frozenset(),
    "exploration_gain": 0,
    "graph_weight": 0,
    "class_prior_exponent": 0,
    "metric_steps": 0,
    "indicator_shrinkage": 0,
    "max_exhaustive_rows": sys.maxsize,
}
"""Further components, and the values that disable them."""
REQUIRED_TERMS = (
    "start.distance",
    "group.group_distance",
    "edge.standardised_distance",
    "exploit.distance",
    "exploit.uncertainty",
)
"""The acquisition functions' main terms, which `screen_components` never removes."""
UNSCREENED_FEATURES = ("sampled_share", "label_mass")
SCREENED_COMPONENTS = [
    *(
        term
        for term in TERMS
        if term not in REQUIRED_TERMS and not term.endswith(UNSCREENED_FEATURES)
    ),
    *("detectors", "class_prior_exponent", "metric_steps"),
]


def make_ablated_method(components: Iterable[str]) -> Method:
    """Return the default method without `components`, named in `TERMS` or `DISABLED_VALUES`."""
    settings = DEFAULT_SETTINGS
    for component in components:
        name, _, feature = component.partition(".")
        other_weights = feature and {
            s: weight for s, weight in getattr(settings, name).items() if s != feature
        }
        overrides: dict[str, Any] = {name: other_weights if feature else DISABLED_VALUES[name]}
        settings = replace(settings, **overrides)
    return partial(AutoLearner, settings=settings)


VARIANTS: dict[str, Method] = {
    "auto-no-scouts": make_ablated_method(["detectors"]),
    "auto-never-seek": make_ablated_method(["exploration_gain"]),
    "auto-no-graph": make_ablated_method(["graph_weight", "group.label_mass"]),
    "auto-no-crowd": make_ablated_method(term for term in TERMS if term.endswith("sampled_share")),
    "auto-no-tilt": make_ablated_method(["class_prior_exponent"]),
    "auto-no-metric": make_ablated_method(["metric_steps"]),
    "auto-no-levelling": make_ablated_method(["indicator_shrinkage"]),
    "auto-every-row": make_ablated_method(["max_exhaustive_rows"]),
}


def screen_components(
    names: Sequence[str],
    seeds: range,
    data_directory: Path | None,
    results_directory: Path,
    n_jobs: int,
) -> ResultTable:
    """Estimate all components' effects by least squares on a random fold-over design.

    The two runs of a pair share a split, and each component is enabled in exactly one of them.
    Every pair thus informs every estimate, and the other components' effects average out.
    """
    trials: dict[TrialKey, Any] = {
        (name, seed): partial(_run_paired_trial, SCREENED_COMPONENTS, name, seed, data_directory)
        for seed in seeds
        for name in names
    }
    runs = run_trials(trials, results_directory / "screen", n_jobs).values()
    design, differences = (np.array(column) for column in zip(*runs, strict=True))
    effects, residual_sums = np.linalg.lstsq(design, differences)[:2]
    variances = np.outer(
        np.diag(np.linalg.inv(design.T @ design)), residual_sums / (len(design) - len(effects))
    )
    rows: list[dict[str, Any]] = [{"part": component} for component in SCREENED_COMPONENTS]
    for index, metric in enumerate(["area", "discovery", "F1"]):
        for row, effect, variance in zip(rows, effects[:, index], variances[:, index], strict=True):
            row[metric] = f"{effect:+.2f} ± {variance**0.5:.2f}"
    return ResultTable(
        f"What each part adds, with its standard error, from {len(design)} pairs", rows
    )


def _run_paired_trial(
    components: list[str], name: str, seed: int, data_directory: Path | None
) -> tuple[Any, Any]:
    task = suites.load_task(name, seed, data_directory)
    design = np.random.default_rng([seed, *name.encode()]).choice([-1, 1], len(components))
    runs = (
        protocol.run_protocol(
            task, make_ablated_method(np.array(components)[design == level]), seed
        )
        for level in (-1, 1)
    )
    first_metrics, second_metrics = ([run.area, run.discovery, run.f1] for run in runs)
    return design, np.subtract(first_metrics, second_metrics)
