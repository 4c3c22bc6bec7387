"""Synthetic pools with an obviously anomalous rare class, and the queries to discover it."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.random import Generator

from rarefind.bench.runner import TrialKey, run_trials
from rarefind.pool.finder import Finder
from rarefind.project.project import Project
from rarefind.utils.arrays import Floats, Ints
from rarefind.utils.result_table import ResultTable

QUERY_BUDGET, INITIAL_LABELS, N_NORMAL_CLASSES = 20, 30, 3
CONDITIONS = ("as it is", "glitches", "a million rows", "a million, glitches")
INTERFACES = ("finder", "project", "cluster")


class PlantedPool(NamedTuple):
    """Classes from `N_NORMAL_CLASSES` up are planted. The last `n_appended` rows arrive later."""

    frame: pl.DataFrame
    classes: Ints
    n_appended: int = 0


class PoolBuilder:
    """Normal rows in which rare classes are planted.

    The columns are Gaussian, uniform or skewed, with standard deviation 1. In half of the pools
    the last column separates two further classes, which compete for the learner's queries.
    """

    def __init__(
        self, rng: Generator, n_rows: int, column_counts: Sequence[int], corruption_rate: float
    ) -> None:
        self.rng, self.n_rows, self.corruption_rate = rng, n_rows, corruption_rate
        self.n_columns = int(rng.choice([w for w in column_counts if w * n_rows <= 2.5e7]))
        self.values = rng.standard_normal((n_rows, self.n_columns), np.float32)
        self.values[:, 3::4] = rng.uniform(-1.73, 1.73, self.values[:, 3::4].shape)
        self.values[:, 4::8] = rng.gamma(9, 1 / 3, self.values[:, 4::8].shape) - 3
        self.classes, self.categorical_columns = np.zeros(n_rows, np.int8), dict[str, Any]()
        if rng.random() < 0.5:
            self.classes[:] = rng.choice(N_NORMAL_CLASSES, n_rows, p=[0.8, 0.15, 0.05])
            self.values[:, -1] += np.array([0, 4, -4])[self.classes]

    def plant_class(self, min_size: int, max_size: int, row_range: slice = slice(None)) -> Ints:
        """Assign `min_size` to `max_size` rows to a new rare class, and return their indices."""
        size = round(np.exp(self.rng.uniform(np.log(min_size), np.log(max_size))))
        rows: Ints = self.rng.choice(
            np.arange(self.n_rows)[row_range][self.classes[row_range] == 0], size, False
        )
        self.classes[rows] = max(N_NORMAL_CLASSES, int(self.classes.max()) + 1)
        return rows

    def plant_extreme_class(
        self, column: int, max_size: int, row_range: slice = slice(None)
    ) -> None:
        """Plant a class that is extreme in `column` and outnumbers the corrupt values near it."""
        expected_corrupt_count = self.corruption_rate * self.n_rows / (2 * self.n_columns) * 4 / 90
        min_size = 1 if not self.corruption_rate else int(4 + 4 * expected_corrupt_count)
        rows = self.plant_class(min_size, max(max_size, 2 * min_size), row_range)
        self.values[rows, column] += self.rng.choice([-1, 1]) * self.rng.uniform(9, 12)

    def build_pool(self, n_appended: int = 0) -> PlantedPool:
        rng, values = self.rng, self.values
        rows = rng.choice(
            np.flatnonzero(self.classes == 0), int(self.corruption_rate * self.n_rows), False
        )
        columns = rng.integers(self.n_columns, size=len(rows))
        shift = rng.uniform(10, 100, len(rows)) * rng.choice([-1, 1], len(rows))
        values[rows, columns] += shift * values[:20_000].std(axis=0)[columns]
        values *= 10 ** rng.uniform(-1, 2, self.n_columns)
        frame = pl.DataFrame(values, [f"x{index}" for index in range(self.n_columns)], orient="row")
        return PlantedPool(frame.with_columns(**self.categorical_columns), self.classes, n_appended)


BuilderFactory = Callable[[Sequence[int]], PoolBuilder]


def make_extreme_value_pool(make_builder: BuilderFactory) -> PlantedPool:
    """Plant up to 15 rows at 9 to 12 standard deviations in one column."""
    builder = make_builder([6, 20, 50, 120])
    builder.plant_extreme_class(int(builder.rng.integers(builder.n_columns - 1)), 15)
    return builder.build_pool()


def _make_violation_pool(
    make_builder: BuilderFactory, relations: Sequence[Callable[[Floats], Floats]]
) -> PlantedPool:
    builder = make_builder([5, 12, 40])
    rng, values, rows = builder.rng, builder.values, builder.plant_class(5, 20)
    expected = relations[int(rng.integers(len(relations)))](values.T)
    values[:, 2] = expected + 0.05 * expected.std() * rng.standard_normal(len(expected))
    direction = np.sign(np.median(expected) - expected[rows])
    values[rows, 2] += direction * expected.std() * rng.uniform(0.6, 1.5, len(rows))
    return builder.build_pool()


def make_linear_violation_pool(make_builder: BuilderFactory) -> PlantedPool:
    """Plant 5 to 20 rows that violate a linear relation but have typical marginal values."""
    return _make_violation_pool(
        make_builder, [lambda x: 2 * x[0], lambda x: x[0] - x[1], lambda x: x[0] + x[1] + x[3]]
    )


def make_nonlinear_violation_pool(make_builder: BuilderFactory) -> PlantedPool:
    """Plant 5 to 20 rows that violate a quadratic, sine, product or exponential relation."""
    curves = lambda x: x[0] ** 2, lambda x: np.sin(2 * x[0]), lambda x: x[0] * x[1]
    return _make_violation_pool(make_builder, [*curves, lambda x: np.exp(x[3])])


def make_category_pair_pool(make_builder: BuilderFactory) -> PlantedPool:
    """Plant 3 to 20 rows with two frequent categories that otherwise never co-occur."""
    builder = make_builder([3, 10])
    rng, rows = builder.rng, builder.plant_class(3, 20)
    codes = [
        rng.integers(rng.integers(3, 7), size=builder.n_rows) for _ in range(rng.integers(2, 9))
    ]
    codes[1][(codes[0] == 0) & (codes[1] == 0)] = 1
    codes[0][rows] = codes[1][rows] = 0
    names = pl.Series(["north", "east", "south", "west", "up", "down"])
    builder.categorical_columns = {
        f"c{index}": names.gather(column_codes) for index, column_codes in enumerate(codes)
    }
    return builder.build_pool()


def make_distant_cluster_pool(make_builder: BuilderFactory) -> PlantedPool:
    """Plant five classes of up to 150 rows at 9 to 12 standard deviations, on or off the axes."""
    builder = make_builder([8, 20])
    for column in range(5):
        if builder.rng.random() < 0.5:
            builder.plant_extreme_class(column, 150)
        else:
            direction = builder.rng.choice([-1, 1], builder.n_columns - 1) / np.sqrt(
                builder.n_columns - 1
            )
            builder.values[builder.plant_class(3, 150), :-1] += (
                builder.rng.uniform(9, 12) * direction
            )
    return builder.build_pool()


def make_dense_cluster_pool(make_builder: BuilderFactory) -> PlantedPool:
    """Plant 25 to 80 rows with a standard deviation 20 to 50 times below the majority's."""
    builder = make_builder([6, 10, 30])
    rng, rows = builder.rng, builder.plant_class(25, 80)
    noise = rng.uniform(0.02, 0.05) * rng.standard_normal((len(rows), builder.n_columns))
    builder.values[rows] = 0.8 * builder.values[rows[0]] + noise
    return builder.build_pool()


def make_appended_pool(make_builder: BuilderFactory) -> PlantedPool:
    """Plant an extreme class in the last fifth of the rows, which is appended after 30 labels."""
    builder = make_builder([4, 12, 40])
    n_appended = builder.n_rows // 5
    builder.plant_extreme_class(
        int(builder.rng.integers(builder.n_columns - 1)), 15, slice(-n_appended, None)
    )
    return builder.build_pool(n_appended)


POOL_GENERATORS = {
    "far_column": make_extreme_value_pool,
    "linear": make_linear_violation_pool,
    "curved": make_nonlinear_violation_pool,
    "pair": make_category_pair_pool,
    "islands": make_distant_cluster_pool,
    "clump": make_dense_cluster_pool,
    "appended": make_appended_pool,
}


def generate_pool(anomaly_type: str, condition: str, seed: int) -> PlantedPool:
    rng = np.random.default_rng(
        [seed, list(POOL_GENERATORS).index(anomaly_type), CONDITIONS.index(condition)]
    )
    n_rows = 1_000_000 if "million" in condition else int(rng.choice([2_000, 12_000, 60_000]))
    return POOL_GENERATORS[anomaly_type](
        partial(PoolBuilder, rng, n_rows, corruption_rate=0.01 * ("glitches" in condition))
    )


def measure_discovery_steps(
    pool: PlantedPool, interface: str = "finder", seed: int = 0
) -> list[int | None]:
    """Return the query number that discovered each planted class, or None if over the budget."""
    with tempfile.TemporaryDirectory() as directory:
        iter_queries = (
            _iter_finder_queries
            if interface == "finder"
            else partial(_iter_project_queries, Path(directory), interface)
        )
        queried_rows = list(iter_queries(pool, seed))[-QUERY_BUDGET:]
    answers = pool.classes[queried_rows].tolist()
    planted_classes = range(N_NORMAL_CLASSES, pool.classes.max() + 1)
    return [answers.index(c) + 1 if c in answers else None for c in planted_classes]


def _iter_finder_queries(pool: PlantedPool, seed: int) -> Iterator[int]:
    labels: Any = {}
    stages = [(pool.frame[: -pool.n_appended], INITIAL_LABELS)] if pool.n_appended else []
    for frame, budget in [*stages, (pool.frame, QUERY_BUDGET)]:
        finder = Finder(frame, seed=seed)
        finder.restore(labels)
        for _ in range(budget):
            yield (row := finder.ask())
            finder.teach(row, pool.classes[row])
        labels = finder.labels


def _iter_project_queries(
    directory: Path, interface: str, pool: PlantedPool, seed: int
) -> Iterator[int]:
    use_cluster, n_initial = interface == "cluster", len(pool.frame) - pool.n_appended
    (directory / "rows").mkdir()
    pool.frame[:n_initial].write_parquet(directory / "rows" / "0.parquet")
    with Project.create(
        directory / "p.rarefind", directory / "rows", seed=seed, cluster=use_cluster
    ) as project:
        for step in range(-INITIAL_LABELS if pool.n_appended else 0, QUERY_BUDGET):
            if pool.n_appended and step == 0:
                pool.frame[n_initial:].write_parquet(
                    appended_path := directory / ("rows" * use_cluster) / "1.parquet"
                )
                project.backend.check_source() if use_cluster else project.append(appended_path)
            yield (row := int(project.ask().id))
            project.teach(row, str(pool.classes[row]))


def _run_trial(anomaly_type: str, condition: str, interface: str, seed: int) -> list[int | None]:
    return measure_discovery_steps(generate_pool(anomaly_type, condition, seed), interface, seed)


def benchmark_planted_anomalies(
    interface: str, seeds: range, large_seeds: range, results_directory: Path, n_jobs: int
) -> ResultTable:
    trials: dict[TrialKey, Any] = {
        (interface, anomaly_type, condition, seed): partial(
            _run_trial, anomaly_type, condition, interface, seed
        )
        for condition in CONDITIONS
        for anomaly_type in POOL_GENERATORS
        for seed in (large_seeds if "million" in condition else seeds)
    }
    runs = run_trials(trials, results_directory / "plain", 1 if interface == "cluster" else n_jobs)

    def format_count(*key_parts: str) -> str:
        steps = [n for key, run in runs.items() if {*key_parts} <= {*key} for n in run]
        return f"{sum(n is not None for n in steps)} of {len(steps)}"

    discovery_steps = [n for run in runs.values() for n in run if n]
    return ResultTable(
        f"Plain classes found within {QUERY_BUDGET} questions, through a {interface}",
        [
            {"pool": anomaly_type, **{s: format_count(anomaly_type, s) for s in CONDITIONS}}
            for anomaly_type in POOL_GENERATORS
        ],
        f"In all: {format_count()}. Half of those came by question "
        f"{np.median(discovery_steps):.0f}.",
    )
