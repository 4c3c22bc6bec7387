"""Fitting the default method's `Settings`. The held-out data sets are never used here."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy.special import logit
from sklearn.linear_model import LogisticRegression

from rarefind.bench.pool import active_search, calibration, suites
from rarefind.features.vectorizer import Vectorizer
from rarefind.pool.default.auto import AutoLearner
from rarefind.pool.default.settings import DEFAULT_SETTINGS, FeatureWeights, Settings
from rarefind.simulation import protocol
from rarefind.simulation.metrics import compute_pool_weights
from rarefind.utils.arrays import Floats
from rarefind.utils.progress import track_progress
from rarefind.utils.result_table import ResultTable

TASKS = (
    *suites.DESIGN_DATASETS,
    *("ecoli", "glass", "pageblocks", "thyroid", "covertype", "shuttle", "covertype-mix"),
    *("pageblocks+glitches", "shuttle+glitches", "overlap", "irrelevant", "categories"),
)
FIRST_SEED = 100
"""Fitting seeds start here; benchmark seeds start at 0."""
MAX_OVERCONFIDENT_RATE = 0.09
"""The fraction of an unknown class's rows that may receive a confidence above 0.8."""

SettingValues = dict[str, float]
"""Setting values, keyed by "field" or, for an acquisition weight, "field.feature"."""


def override_settings(values: Mapping[str, float]) -> Settings:
    """Return the default settings, overridden by `values`."""
    fields: dict[str, Any] = {}
    for path, value in values.items():
        name, _, feature = path.partition(".")
        fields[name] = (
            {**fields.get(name, getattr(DEFAULT_SETTINGS, name)), feature: value}
            if feature
            else value
        )
    return replace(DEFAULT_SETTINGS, **fields)


def fit_probability_models(
    n_seeds: int, data_directory: Path | None, results_directory: Path, n_jobs: int
) -> Iterator[ResultTable]:
    """Fit the four logistic regressions that give the confidence and the stopping advice."""
    trial_arguments = (
        TASKS,
        range(FIRST_SEED, FIRST_SEED + n_seeds),
        data_directory,
        results_directory,
        n_jobs,
    )
    checkpoints = [
        checkpoint
        for run in calibration.run_trial_grid(
            "verdicts", compute_confidence_features, *trial_arguments
        )
        for checkpoint in run
    ]
    yield from _fit_confidence_models(checkpoints)
    traces = calibration.run_trial_grid("trace", calibration.trace_forecasts, *trial_arguments)
    steps, has_new_class = zip(*calibration.pair_with_outcomes(traces), strict=True)
    yield _tabulate_weights(
        "new_class_coefficients",
        _fit_logistic_regression(
            DEFAULT_SETTINGS.new_class_coefficients, _stack_features(steps), has_new_class
        ),
    )
    steps = tuple(step for run in traces for step in run[::5] if step["chance"] is not None)
    has_undiscovered = [step["sizeable"] for step in steps]
    yield _tabulate_weights(
        "undiscovered_coefficients",
        _fit_logistic_regression(
            DEFAULT_SETTINGS.undiscovered_coefficients, _stack_features(steps), has_undiscovered
        ),
    )


def compute_confidence_features(
    name: str, seed: int, data_directory: Path | None
) -> list[dict[str, Any]]:
    """Return test rows' confidence features at 12, 40 and all labels, with one class held out."""
    task, is_held_out = calibration.hold_out_class(name, seed, data_directory)
    finder, checkpoints = protocol.initialise_finder(task, "auto", seed), []
    values = Vectorizer(task.embedding).fit(task.pool).transform(task.test)
    budget, weights = min(protocol.BUDGET, len(finder) // 2), compute_pool_weights(task)
    for step in calibration.iter_labelling_steps(finder, task, budget):
        if step in (12, 40, budget):
            labels, _, is_flagged = finder.classify(task.test)
            features = finder.to_estimator().classifier_.compute_confidence_features(values)
            checkpoints.append(
                {name: np.broadcast_to(feature, len(values)) for name, feature in features.items()}
                | {"right": labels == task.test_labels, "flagged": is_flagged}
                | {"last": np.full(len(values), step == budget)}
                | {"usual": weights / weights.sum(), "strange": is_held_out / is_held_out.sum()}
            )
    return checkpoints


def _fit_confidence_models(checkpoints: list[dict[str, Any]]) -> Iterator[ResultTable]:
    rows = {
        name: np.concatenate([checkpoint[name] for checkpoint in checkpoints])
        for name in checkpoints[0]
    }
    is_known = rows["strange"] == 0
    # Rare classes matter most, so known rows get a constant weight added to their pool weight.
    weights = rows["usual"] + 0.4 * is_known * len(checkpoints) / is_known.sum()
    yield _tabulate_weights(
        "correct_coefficients",
        correct_weights := _fit_logistic_regression(
            DEFAULT_SETTINGS.correct_coefficients, rows, rows["right"], weights
        ),
    )
    known_weights = _fit_logistic_regression(
        DEFAULT_SETTINGS.known_coefficients, rows, is_known, rows["usual"] + rows["strange"]
    )
    # The prior of unknown classes is not observable, so `MAX_OVERCONFIDENT_RATE` sets the bias.
    known_logits, correct_logits = (
        sum(w * rows[name] for name, w in coefficients.items())
        for coefficients in (known_weights, correct_weights)
    )
    known_logits = np.where(
        rows["flagged"] | (correct_logits <= logit(calibration.CONFIDENCE_THRESHOLD)),
        -99,
        known_logits,
    )
    held_out_weights = rows["strange"] * rows["last"]
    threshold = np.quantile(
        known_logits, 1 - MAX_OVERCONFIDENT_RATE, weights=held_out_weights, method="inverted_cdf"
    )
    yield _tabulate_weights(
        "known_coefficients",
        known_weights
        | {
            "constant": known_weights["constant"]
            + logit(calibration.CONFIDENCE_THRESHOLD)
            - threshold
        },
    )


def _stack_features(steps: Sequence[dict[str, Any]]) -> dict[str, Floats]:
    return {name: np.array([step["signs"][name] for step in steps]) for name in steps[0]["signs"]}


def _fit_logistic_regression(
    current_weights: FeatureWeights,
    features: Mapping[str, Floats],
    outcome: Any,
    sample_weight: Any = None,
) -> SettingValues:
    columns = np.column_stack([features[name] for name in current_weights])
    model = LogisticRegression(alpha=0.1, fit_intercept=False, max_iter=1000)
    return dict(
        zip(
            current_weights,
            model.fit(columns, outcome, sample_weight).coef_[0].tolist(),
            strict=True,
        )
    )


def _tabulate_weights(name: str, fitted_weights: SettingValues) -> ResultTable:
    current = getattr(DEFAULT_SETTINGS, name)
    return ResultTable(
        name,
        [{"sign": s, "now": current[s], "fitted": round(fitted_weights[s], 2)} for s in current],
    )


def fit_query_settings(n_rounds: int, data_directory: Path | None, n_jobs: int) -> ResultTable:
    """Fit the classifier's parameters and the acquisition weights to area, discovery and F1."""
    acquisitions = {
        acquisition: getattr(DEFAULT_SETTINGS, acquisition)
        for acquisition in ("start", "group", "edge", "exploit")
    }
    initial_values = {
        f"{acquisition}.{feature}": weight
        for acquisition, weights in acquisitions.items()
        for feature, weight in weights.items()
    }
    scalar_names = (
        "indicator_shrinkage",
        "asinh_scale",
        "ridge",
        "kernel_weight",
        "graph_weight",
        "class_prior_exponent",
        "edge_share",
        "exploration_gain",
        "discovery_rate_floor",
    )
    initial_values |= {name: getattr(DEFAULT_SETTINGS, name) for name in scalar_names}
    return _run_evolution_strategy(
        initial_values,
        partial(_score_efficiency, data_directory),
        [*TASKS, "mnist-mix"],
        n_rounds,
        n_jobs,
    )


def fit_search_settings(n_rounds: int, data_directory: Path | None, n_jobs: int) -> ResultTable:
    """Fit the active search parameters to anomaly recall."""
    initial_values = {
        name: getattr(DEFAULT_SETTINGS, name)
        for name in ("n_pseudo_negatives", "anomaly_weight", "probability_floor")
    }
    return _run_evolution_strategy(
        initial_values,
        partial(_score_active_search, data_directory),
        active_search.DATASETS,
        n_rounds,
        n_jobs,
    )


def _score_efficiency(
    data_directory: Path | None, name: str, seed: int, settings: Settings
) -> float:
    curves = protocol.run_protocol(
        suites.load_task(name, seed, data_directory), partial(AutoLearner, settings=settings), seed
    )
    return curves.area + 0.4 * curves.discovery + 0.2 * curves.f1


def _score_active_search(
    data_directory: Path | None, name: str, seed: int, settings: Settings
) -> float:
    values, is_anomaly = active_search.load_anomaly_pool(name, seed, data_directory)
    rows = active_search.run_active_search(
        values, is_anomaly, seed, partial(AutoLearner, settings=settings)
    )
    return 100 * float(is_anomaly[rows].sum() / is_anomaly.sum())


def _run_evolution_strategy(
    initial_values: SettingValues,
    objective: Callable[[str, int, Settings], float],
    names: Sequence[str],
    n_rounds: int,
    n_jobs: int,
) -> ResultTable:
    """Maximise `objective` by an evolution strategy on the logarithms of the parameters.

    Sampling is mirrored (Salimans et al. 2017). Both runs of a pair share a data split, which
    removes most of the variance.
    """
    rng, log_factors = np.random.default_rng(0), np.zeros(len(initial_values))

    def scale_values(log_factors: Floats) -> SettingValues:
        return {
            name: initial_values[name] * f
            for name, f in zip(initial_values, np.exp(log_factors).tolist(), strict=True)
        }

    with Parallel(n_jobs) as parallel:
        for iteration in track_progress(range(n_rounds), "Fitting"):
            perturbations = rng.choice([-0.5, 0.5], (len(names), len(initial_values)))
            scores = parallel(
                delayed(objective)(
                    name,
                    FIRST_SEED + iteration,
                    override_settings(scale_values(log_factors + direction * perturbation)),
                )
                for name, perturbation in zip(names, perturbations, strict=True)
                for direction in (1, -1)
            )
            gains = np.clip(np.subtract(scores[::2], scores[1::2]) / 2, -5, 5)
            log_factors += 0.2 * gains @ perturbations / len(names)
    rows: list[dict[str, Any]] = [
        {"setting": n, "now": initial_values[n], "fitted": value}
        for n, value in scale_values(log_factors).items()
    ]
    return ResultTable(f"After {n_rounds} rounds on {len(names)} tasks", rows)
