"""Active search: anomaly recall within 100 labels, against dedicated baselines."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.ensemble import IsolationForest

from rarefind.bench import datasets
from rarefind.bench.runner import TrialKey, run_trials
from rarefind.errors import import_optional
from rarefind.pool.default.auto import AutoLearner
from rarefind.pool.finder import Finder
from rarefind.pool.learner import Method
from rarefind.utils.arrays import Floats, Mask
from rarefind.utils.result_table import ResultTable

DATASETS = ("aloi", "campaign", "internetads", "mammography", "vowels", "wilt")
LABEL_BUDGET, MAX_NORMAL_ROWS, MIN_ANOMALIES = 100, 10_000, 10

SearchMethod = Callable[[Floats, Mask, int], Sequence[int]]
"""Takes (values, is_anomaly, seed) and returns the queried row indices."""


def load_anomaly_pool(name: str, seed: int, data_directory: Path | None) -> tuple[Floats, Mask]:
    """Return deduplicated rows and an anomaly mask: up to 10,000 normal rows, 1% anomalies."""
    file = datasets.locate_dataset(f"anomalies/{name}.csv.gz", data_directory)
    table = pl.read_csv(file, infer_schema_length=None).unique(maintain_order=True)
    is_anomaly, rng = (table["label"] == "anomaly").to_numpy(), np.random.default_rng(seed)
    normal_rows = rng.permutation(np.flatnonzero(~is_anomaly))[:MAX_NORMAL_ROWS]
    anomaly_rows = rng.permutation(np.flatnonzero(is_anomaly))[
        : max(len(normal_rows) // 100, MIN_ANOMALIES)
    ]
    rows = rng.permutation(np.concatenate([normal_rows, anomaly_rows]))
    return table.drop("label")[rows].to_numpy().astype(np.float64), is_anomaly[rows]


def _run_finder(
    select_query: Callable[[Finder], int],
    values: Floats,
    is_anomaly: Mask,
    seed: int,
    method: Method = AutoLearner,
) -> list[int]:
    finder = Finder(values, method, seed)
    for _ in range(LABEL_BUDGET):
        finder.teach(row := select_query(finder), "anomaly" if is_anomaly[row] else "normal")
    return list(finder.labels)


def _select_similar(finder: Finder) -> int:
    return finder.more_like("anomaly", 1)[0] if "anomaly" in finder.classes_ else finder.ask()


def _run_coniferest(
    module: str, name: str, values: Floats, is_anomaly: Mask, seed: int
) -> list[int]:
    session = import_optional("coniferest.session.oracle", "bench").create_oracle_session(
        values,
        np.where(is_anomaly, -1, 1),
        model=getattr(import_optional(f"coniferest.{module}", "bench"), name)(
            random_seed=seed, n_jobs=1
        ),
        max_iterations=LABEL_BUDGET,
    )
    return list(session.run().known_labels)[:LABEL_BUDGET]


def _run_isolation_forest(values: Floats, is_anomaly: Mask, seed: int) -> list[int]:
    normality = IsolationForest(random_state=seed).fit(values).score_samples(values)
    return list(np.argsort(normality)[:LABEL_BUDGET])


run_active_search = partial(_run_finder, partial(Finder.ask, collect="anomaly"))

SEARCH_METHODS: dict[str, SearchMethod] = {
    "collect": run_active_search,
    "ask, then more_like": partial(_run_finder, _select_similar),
    "ask": partial(_run_finder, Finder.ask),
    "PineForest": partial(_run_coniferest, "pineforest", "PineForest"),
    "AAD": partial(_run_coniferest, "aadforest", "AADForest"),
    "isolation forest": _run_isolation_forest,
}


def _run_trial(method: str, name: str, seed: int, data_directory: Path | None) -> float:
    values, is_anomaly = load_anomaly_pool(name, seed, data_directory)
    return float(
        is_anomaly[list(SEARCH_METHODS[method](values, is_anomaly, seed))].sum() / is_anomaly.sum()
    )


def benchmark_active_search(
    n_seeds: int, data_directory: Path | None, results_directory: Path, n_jobs: int
) -> ResultTable:
    trials: dict[TrialKey, Any] = {
        (method, name, seed): partial(_run_trial, method, name, seed, data_directory)
        for method in SEARCH_METHODS
        for name in DATASETS
        for seed in range(n_seeds)
    }
    runs = run_trials(trials, results_directory / "collecting", n_jobs)
    recalls = np.reshape(list(runs.values()), (len(SEARCH_METHODS), len(DATASETS), n_seeds))
    return ResultTable(
        f"The share of the anomalies among the first {LABEL_BUDGET} questions; mean of "
        f"{n_seeds} seeds",
        [
            {"method": method}
            | dict(zip(DATASETS, method_recalls.mean(axis=1).tolist(), strict=True))
            | {
                "mean": float(method_recalls.mean()),
                "worst seed": float(method_recalls.mean(axis=0).min()),
            }
            for method, method_recalls in zip(SEARCH_METHODS, recalls, strict=True)
        ],
    )
