"""Variants of details that the paper leaves unspecified, run to explain differing results.

None of them is a default.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from rarefind.bench import tasks
from rarefind.bench.tasks import PAPER_DATASETS
from rarefind.features.vectorizer import Vectorizer
from rarefind.models.mixture import MixtureClassifier
from rarefind.models.svm import SupportVectorClassifier
from rarefind.pool.published import GENERATIVE_CLASSIFIERS, PAPER_CRITERIA, SVM_CLASSIFIERS
from rarefind.pool.recipes.recipe import Recipe
from rarefind.simulation import protocol
from rarefind.simulation.task import SimulationTask, split_task


class ExperimentSetup(NamedTuple):
    task: SimulationTask
    seed: int
    data_directory: Path | None
    method: Recipe = Recipe(PAPER_CRITERIA)
    budget: int = protocol.BUDGET


class ExperimentVariant(NamedTuple):
    title: str
    modify_setup: Callable[[ExperimentSetup], ExperimentSetup]
    datasets: tuple[str, ...] = PAPER_DATASETS


def _use_count_prior(setup: ExperimentSetup) -> ExperimentSetup:
    return setup._replace(
        method=Recipe(PAPER_CRITERIA, (MixtureClassifier(by_counts=True), *SVM_CLASSIFIERS))
    )


def _skip_standardisation(setup: ExperimentSetup, by_range: bool = False) -> ExperimentSetup:
    """Keep the columns' original units, or scale by range, with gamma = 1/d in those units."""
    task = setup.task
    vectorizer = Vectorizer(embedding=task.embedding).fit(task.pool)
    pool, test = vectorizer.transform(task.pool), vectorizer.transform(task.test)
    ranges = np.ptp(pool, axis=0)
    scales = ranges[ranges > 0] if by_range else 1
    pool, test = pool[:, ranges > 0] / scales, test[:, ranges > 0] / scales
    # An embedding is scaled as a whole to a mean variance of 1, so gamma compensates for it.
    svm = SupportVectorClassifier(gamma=float(pool.var(axis=0).mean()) / pool.shape[1])
    task = replace(task, pool=pool, test=test, embedding=True)
    return setup._replace(task=task, method=Recipe(PAPER_CRITERIA, (*GENERATIVE_CLASSIFIERS, svm)))


def _add_id_column(setup: ExperimentSetup) -> ExperimentSetup:
    data, labels = tasks.load_labelled_table("glass", setup.data_directory)
    data = data.with_columns(position=pl.int_range(pl.len()) + 0.5)
    return setup._replace(task=split_task("glass", data, labels, np.random.default_rng(setup.seed)))


def _use_official_split(setup: ExperimentSetup) -> ExperimentSetup:
    data, labels = tasks.load_labelled_table("shuttle", setup.data_directory)
    pool, test = slice(20_000), slice(43_500, None)
    return setup._replace(
        task=SimulationTask("shuttle", data[pool], labels[pool], data[test], labels[test])
    )


def _select_numeric_columns(setup: ExperimentSetup) -> ExperimentSetup:
    pool, test = (
        part.select(pl.selectors.numeric()) for part in (setup.task.pool, setup.task.test)
    )
    return setup._replace(task=replace(setup.task, pool=pool, test=test))


def _use_hard_margin(setup: ExperimentSetup) -> ExperimentSetup:
    return setup._replace(
        method=Recipe(PAPER_CRITERIA, (*GENERATIVE_CLASSIFIERS, SupportVectorClassifier(C=100)))
    )


EXPERIMENT_VARIANTS = {
    "probe-counts": ExperimentVariant("p(y) from label counts", _use_count_prior),
    "probe-range": ExperimentVariant(
        "Columns scaled to [0, 1]", lambda s: _skip_standardisation(s, by_range=True)
    ),
    "probe-raw": ExperimentVariant("Columns not scaled", _skip_standardisation),
    "probe-c100": ExperimentVariant("C = 100", _use_hard_margin),
    "probe-id": ExperimentVariant("With the Id column", _add_id_column, ("glass",)),
    "probe-split": ExperimentVariant(
        "20,000 rows, official test set", _use_official_split, ("shuttle",)
    ),
    "probe-split-raw": ExperimentVariant(
        "The same, not scaled",
        lambda s: _skip_standardisation(_use_official_split(s)),
        ("shuttle",),
    ),
    "probe-numbers": ExperimentVariant("Numeric columns only", _select_numeric_columns, ("kdd99",)),
    "probe-200": ExperimentVariant("200 questions", lambda s: s._replace(budget=200), ("mnist",)),
}
