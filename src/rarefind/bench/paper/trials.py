"""The definition and execution of the reproduction's trials."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from rarefind.bench import runner, tasks
from rarefind.bench.paper.casia import make_gait_task, read_gait_sequences
from rarefind.bench.paper.trace import RecipeTracer
from rarefind.bench.paper.variants import EXPERIMENT_VARIANTS, ExperimentSetup
from rarefind.bench.pool.baselines import BASELINES
from rarefind.pool.learner import Method
from rarefind.pool.published import nndm
from rarefind.simulation import protocol
from rarefind.simulation.task import SimulationTask
from rarefind.utils.arrays import Floats, Ints

MAIN_METHODS = ("g-g", "s-s", "s-gsmix", "s-gsonline", "s-gsadapt", "adaptive")
SEQUENTIAL_METHODS = ("s-gsseq25", "s-gsseq50", "s-gsseq100", "s-gsseq150", "nndm-told")
WEIGHTED_METHODS = ("adaptive-dwl", "adaptive-dwu")
OTHER_METHODS = ("s-r", "adaptive-59", "dirichlet", "dirichlet-soft")
FOREST_METHODS = ("random", "margin", "auto")
"""Methods based on forests, which are slower to run."""

TRACED_METHODS = ("adaptive", *WEIGHTED_METHODS)
VARIANT_SEEDS = 10

TITLES = {
    "s-r": "S/R",
    "g-g": "G/G",
    "s-s": "S/S",
    "s-gsmix": "S/GSmix",
    "s-gsonline": "S/GSonline",
    "s-gsadapt": "S/GSadapt",
    "adaptive": "adaptive",
    **{f"s-gsseq{n}": f"S/GSseq{n}" for n in (25, 50, 100, 150)},
    "nndm-told": "NNDM25",
    "radar": "RADAR25",
    "adaptive-dwl": "adaptive + DWL",
    "adaptive-dwu": "adaptive + DWU",
    "adaptive-59": "adaptive, 59 trick",
    "dirichlet": "P(wrong), hard",
    "dirichlet-soft": "P(wrong), soft",
    "random": "random, default classifier",
    "margin": "scikit-activeml margin",
    "auto": "auto (the default)",
} | {name: probe.title for name, probe in EXPERIMENT_VARIANTS.items()}


@dataclass(frozen=True)
class PaperResults:
    """The runs of each (method, data set), one per seed."""

    datasets: tuple[str, ...]
    runs: dict[tuple[str, str], list[dict[str, Any]]]

    def filter_methods(self, methods: Sequence[str]) -> list[str]:
        return [method for method in methods if any(key[0] == method for key in self.runs)]

    def get_series(self, method: str, name: str, field: str) -> Floats:
        """Return a field of every run, with seeds along the first axis."""
        return np.array([run[field] for run in self.runs[method, name]])

    def compute_areas(self, method: str, name: str, field: str = "accuracy") -> Floats:
        """Return the mean of each run's `field` curve: "accuracy", or classes "found"."""
        return np.asarray(self.get_series(method, name, field).mean(axis=1))

    def compute_mean_areas(self, method: str, field: str = "accuracy") -> Floats:
        """Return the mean area on each data set."""
        return np.array([self.compute_areas(method, name, field).mean() for name in self.datasets])


def reproduce_paper(
    dataset_names: Sequence[str],
    n_seeds: int,
    n_forest_seeds: int,
    data_directory: Path | None,
    casia_directory: Path | None,
    results_directory: Path,
    n_jobs: int,
) -> PaperResults:
    """Run the trials missing from `results_directory`, in seed order, and return all results."""
    loaders: dict[str, Callable[[int], SimulationTask]] = {
        name: partial(_load_cached_task, name, data_directory) for name in dataset_names
    }
    if casia_directory:
        loaders["gait"] = partial(make_gait_task, *read_gait_sequences(casia_directory))
    seed_counts = dict.fromkeys(
        MAIN_METHODS + SEQUENTIAL_METHODS + WEIGHTED_METHODS + OTHER_METHODS, n_seeds
    )
    seed_counts |= dict.fromkeys(EXPERIMENT_VARIANTS, min(n_seeds, VARIANT_SEEDS)) | dict.fromkeys(
        FOREST_METHODS, n_forest_seeds
    )
    # `rarefind bench` shares the directory, and its runs of these methods have no trace.
    trials: dict[runner.TrialKey, Callable[[], Any]] = {
        (method + "-traced" * (method in TRACED_METHODS), name, seed): partial(
            _run_trial, method, load_task, seed, data_directory
        )
        for seed in range(max(seed_counts.values()))
        for name, load_task in loaders.items()
        for method in seed_counts
        if seed < seed_counts[method]
        and (method not in EXPERIMENT_VARIANTS or name in EXPERIMENT_VARIANTS[method].datasets)
    }
    runs: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for (method, name, _), run in runner.run_trials(trials, results_directory, n_jobs).items():
        runs.setdefault((str(method).removesuffix("-traced"), str(name)), []).append(run)
    return PaperResults(tuple(loaders), runs)


@lru_cache(maxsize=1)
def _load_cached_task(name: str, data_directory: Path | None, seed: int) -> SimulationTask:
    return tasks.load_paper_task(name, seed, data_directory)


def _run_trial(
    name: str, load_task: Callable[[int], SimulationTask], seed: int, data_directory: Path | None
) -> dict[str, Any]:
    task = load_task(seed)
    if name in EXPERIMENT_VARIANTS:
        setup = EXPERIMENT_VARIANTS[name].modify_setup(ExperimentSetup(task, seed, data_directory))
        return protocol.run_protocol(setup.task, setup.method, seed, setup.budget)._asdict()
    method: str | Method = (
        nndm(_compute_rare_priors(task.pool_labels)) if name == "nndm-told" else name
    )
    tracer = RecipeTracer(task, evaluate_classifiers=name == "adaptive")
    observer = tracer if name in TRACED_METHODS else None
    return (
        protocol.run_protocol(task, BASELINES.get(name, method), seed, callback=observer)._asdict()
        | tracer.series
    )


def _compute_rare_priors(labels: Ints) -> list[float]:
    """Return the rare classes' priors, which the paper gives to NNDM and to no other method."""
    counts = np.sort(np.unique(labels, return_counts=True)[1])[::-1]
    return [float(count / len(labels)) for count in counts[1:]]
