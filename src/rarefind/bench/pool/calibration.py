"""Calibration of the confidence, out-of-distribution flag, forecast and stopping advice."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from rarefind.bench.pool import suites
from rarefind.bench.pool.baselines import BASELINES
from rarefind.bench.runner import TrialKey, run_trials
from rarefind.errors import PoolExhausted
from rarefind.pool.default import forecast
from rarefind.pool.finder import Finder
from rarefind.project.review.stopping import PoolRemainder, compute_stopping_advice
from rarefind.project.store.entries import ActionEntry
from rarefind.project.store.state import AnnotationState
from rarefind.simulation import protocol
from rarefind.simulation.metrics import compute_pool_weights
from rarefind.simulation.task import SimulationTask
from rarefind.utils.arrays import Floats, Mask
from rarefind.utils.result_table import ResultTable

IMPORTED_LABELS = 100
CONFIDENCE_THRESHOLD = 0.8
EARLY_STEP, FINAL_STEP = 75, 200

Trial = Callable[[str, int, Path | None], Any]


def run_trial_grid(
    trial_name: str,
    trial: Trial,
    names: Sequence[str],
    seeds: range,
    data_directory: Path | None,
    results_directory: Path,
    n_jobs: int,
) -> list[Any]:
    """Run `trial` for every task and seed, caching the results under `trial_name`."""
    trials: dict[TrialKey, Any] = {
        (trial_name, name, seed): partial(trial, name, seed, data_directory)
        for name in names
        for seed in seeds
    }
    return list(run_trials(trials, results_directory / "honesty", n_jobs).values())


def benchmark_calibration(
    names: Sequence[str],
    n_seeds: int,
    data_directory: Path | None,
    results_directory: Path,
    n_jobs: int,
) -> Iterator[ResultTable]:
    trials: dict[str, Trial] = {
        "held_out": evaluate_held_out_class,
        "trace": trace_forecasts,
        "trace_after_import": trace_forecasts_after_import,
    }
    held_out, traces, import_traces = (
        run_trial_grid(
            trial_name, trial, names, range(n_seeds), data_directory, results_directory, n_jobs
        )
        for trial_name, trial in trials.items()
    )
    yield ResultTable(
        f"With one class held out of the pool; percent, mean of {len(held_out)} runs",
        [
            {
                "scores": model,
                **{m: float(np.mean([r[model][m] for r in held_out])) for m in held_out[0][model]},
            }
            for model in held_out[0]
        ],
        f"Misfiled: a confidence above {CONFIDENCE_THRESHOLD}, and no flag. Both learn from "
        f"the same labels.",
    )
    yield ResultTable(
        f"The chance of a new class in the next {forecast.HORIZON_QUESTIONS} questions",
        [
            _compute_brier_score("no labels", traces),
            _compute_brier_score(f"{IMPORTED_LABELS} imported labels", import_traces),
        ],
        "Lower Brier scores are better. The constant is the best one in hindsight.",
    )
    yield _evaluate_stopping_advice(traces)


def hold_out_class(
    name: str, seed: int, data_directory: Path | None
) -> tuple[SimulationTask, Mask]:
    """Return a task whose pool lacks one class, and the mask of that class's test rows."""
    task = suites.load_task(name, seed, data_directory)
    classes, counts = np.unique(task.pool_labels, return_counts=True)
    candidates = np.intersect1d(np.delete(classes, counts.argmax()), task.test_labels)
    held_out_class = np.random.default_rng(seed).choice(candidates)
    rows = np.flatnonzero(task.pool_labels != held_out_class)
    answers = None if task.answers is None else task.answers[rows]
    task = replace(task, pool=task.pool[rows], pool_labels=task.pool_labels[rows], answers=answers)
    return task, task.test_labels == held_out_class


def iter_labelling_steps(finder: Finder, task: SimulationTask, budget: int) -> Iterator[int]:
    """Answer up to `budget` questions, yielding the answer count after each."""
    answers = task.pool_labels if task.answers is None else task.answers
    for step in range(1, budget + 1):
        try:
            finder.teach(row := finder.ask(), answers[row])
        except PoolExhausted:
            return
        yield step


def evaluate_held_out_class(
    name: str, seed: int, data_directory: Path | None
) -> dict[str, dict[str, float]]:
    task, is_held_out = hold_out_class(name, seed, data_directory)
    finder = protocol.initialise_finder(task, "auto", seed)
    list(iter_labelling_steps(finder, task, min(protocol.BUDGET, len(finder) // 2)))
    baseline = Finder(task.pool, BASELINES["margin"], seed, task.embedding)
    baseline.restore(finder.labels)
    true_labels, proba = task.test_labels, baseline.predict_proba(task.test)
    baseline_output = (
        baseline.classes_[proba.argmax(axis=1)],
        proba.max(axis=1),
        np.zeros(len(true_labels), bool),
    )
    weights = compute_pool_weights(task)

    def compute_metrics(labels: Any, confidence: Floats, is_flagged: Mask) -> dict[str, float]:
        is_confident = (confidence > CONFIDENCE_THRESHOLD) & ~is_flagged
        return {
            "calibration error": 100
            * compute_calibration_error(confidence, labels == true_labels, weights),
            "known rows sure": 100 * float(np.average(is_confident, weights=weights)),
            "known rows flagged": 100 * float(np.average(is_flagged, weights=weights)),
            "held-out rows flagged": 100 * float(is_flagged[is_held_out].mean()),
            "held-out misfiled": 100 * float(is_confident[is_held_out].mean()),
        }

    return {
        "rarefind": compute_metrics(*finder.classify(task.test)),
        "extra trees": compute_metrics(*baseline_output),
    }


def compute_calibration_error(confidence: Floats, is_correct: Mask, weights: Floats) -> float:
    """Return the weighted expected calibration error over ten confidence bins."""
    bins = np.minimum(confidence * 10, 9).astype(int)
    return float(
        np.abs(np.bincount(bins, weights * (confidence - is_correct))).sum() / weights.sum()
    )


def trace_forecasts(
    name: str, seed: int, data_directory: Path | None, n_imported: int = 0
) -> list[dict[str, Any]]:
    """Return the forecast, stopping advice and undiscovered classes after each question."""
    task, state, steps = suites.load_task(name, seed, data_directory), AnnotationState(), []
    finder = Finder(task.pool, "auto", seed, task.embedding)
    imported_rows = np.random.default_rng(seed).permutation(len(finder))[: len(finder) // 3]
    finder.restore({row: task.pool_labels[row] for row in imported_rows[:n_imported]})
    classes, sizes = np.unique(task.pool_labels, return_counts=True)

    def log_labels(rows: list[int], origin: str) -> None:
        items = {str(row): str(finder.labels[row]) for row in rows}
        state.apply_entry(
            ActionEntry(state.version + 1, "", "label", origin, None, {"items": items})
        )

    log_labels(list(finder.labels), "import")
    for step in iter_labelling_steps(finder, task, FINAL_STEP // 2 if n_imported else FINAL_STEP):
        log_labels(list(finder.labels)[-1:], "question")
        pending, features = finder.remainder()
        remainder = PoolRemainder([(str(row), reason) for row, reason in pending], features)
        probability, advice_code, _ = compute_stopping_advice(
            state, len(finder) - len(finder.labels), remainder
        )
        is_queried = [False] * (len(finder.labels) - step) + [True] * step
        undiscovered_sizes = sizes[~np.isin(classes, finder.classes_)]
        steps.append(
            {
                "chance": probability,
                "stop": advice_code == "could_stop",
                "signs": features
                | (
                    forecast.compute_history_features(list(finder.labels.values()), is_queried)
                    or {}
                ),
                "classes": len(finder.classes_),
                "unfound": len(undiscovered_sizes),
                "sizeable": bool((undiscovered_sizes >= forecast.MIN_CLASS_SIZE).any()),
            }
        )
    return steps


def trace_forecasts_after_import(
    name: str, seed: int, data_directory: Path | None
) -> list[dict[str, Any]]:
    return trace_forecasts(name, seed, data_directory, IMPORTED_LABELS)


def pair_with_outcomes(traces: list[Any]) -> list[tuple[dict[str, Any], bool]]:
    """Pair every fifth step with whether the next 25 questions discovered a new class."""
    return [
        (step, later_step["classes"] > step["classes"])
        for steps in traces
        for step, later_step in zip(steps, steps[forecast.HORIZON_QUESTIONS :], strict=False)
        if step["chance"] is not None
    ][::5]


def _compute_brier_score(condition: str, traces: list[Any]) -> dict[str, Any]:
    probabilities, outcomes = np.array(
        [(step["chance"], outcome) for step, outcome in pair_with_outcomes(traces)]
    ).T
    return {
        "start": condition,
        "mean forecast": float(probabilities.mean()),
        "happened": float(outcomes.mean()),
        "Brier score": float(np.mean((probabilities - outcomes) ** 2)),
        "a constant's": float(outcomes.var()),
    }


def _evaluate_stopping_advice(traces: list[Any]) -> ResultTable:
    stop_steps = [
        next((index for index, step in enumerate(t) if step["stop"]), None) for t in traces
    ]
    runs = list(zip(traces, stop_steps, strict=True))
    safe_stops = [not steps[index]["sizeable"] for steps, index in runs if index is not None]
    timely_stops = [
        index is not None for steps, index in runs if not steps[:EARLY_STEP][-1]["unfound"]
    ]
    checks = {
        f"Of the runs told to stop, no class of {forecast.MIN_CLASS_SIZE} rows was then "
        f"unfound": safe_stops,
        f"Of those that found all by label {EARLY_STEP}, told to stop by label "
        f"{FINAL_STEP}": timely_stops,
    }
    return ResultTable(
        f"The advice to stop, in {len(traces)} runs",
        [
            {"": description, "runs": f"{sum(outcomes)} of {len(outcomes)}"}
            for description, outcomes in checks.items()
        ],
    )
