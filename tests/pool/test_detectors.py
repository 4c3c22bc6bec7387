"""Clear anomalies are queried early, with a reason that describes them."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rarefind import Finder
from rarefind.anomaly.groups import AnomalyGroup
from rarefind.bench.pool import planted_anomalies
from rarefind.pool.default.anomaly_scheduler import AnomalyScheduler
from rarefind.pool.learner import History

ANOMALY_ROWS = [70, 700, 1234, 2000, 2999]


def generate_sensor_columns(n=3000):
    rng = np.random.default_rng(0)
    temperature = rng.normal(60, 10, n)
    return {
        "temperature": temperature,
        "pressure": temperature**2 / 100 + rng.normal(0, 0.3, n),
        "flow": rng.normal(5, 1, n),
        "shift": rng.choice(["day", "night"], n).astype(object),
        "line": rng.choice(["north", "south", "west"], n).astype(object),
    }


def find_first_anomaly_reason(columns):
    finder = Finder(pl.DataFrame({name: values.tolist() for name, values in columns.items()}))
    for _ in range(4):
        (question,) = finder.questions()
        if question.row in ANOMALY_ROWS:
            return question.reason
        finder.teach(question.row, "fine")
    return None


@pytest.mark.parametrize(("shift", "side"), [(10, "above"), (-10, "below")])
def test_extreme_value_reason_names_column_and_side(shift, side):
    columns = generate_sensor_columns()
    columns["flow"][ANOMALY_ROWS] = 5 + shift
    assert find_first_anomaly_reason(columns) == f"flow is far {side} every other row (5 such rows)"


def test_relation_violation_reason_names_both_columns():
    columns = generate_sensor_columns()
    columns["temperature"][ANOMALY_ROWS], columns["pressure"][ANOMALY_ROWS] = 55, 42
    assert find_first_anomaly_reason(columns).removesuffix(" (5 such rows)") in (
        "pressure is odd for its temperature",
        "temperature is odd for its pressure",
    )


def test_rare_category_reason_quotes_values():
    columns = generate_sensor_columns()
    columns["line"][(columns["shift"] == "night") & (columns["line"] == "west")] = "north"
    columns["shift"][ANOMALY_ROWS], columns["line"][ANOMALY_ROWS] = "night", "west"
    assert (
        find_first_anomaly_reason(columns)
        == "shift is night and line is west, a rare pair (5 such rows)"
    )
    columns["line"][ANOMALY_ROWS] = "yard"
    assert find_first_anomaly_reason(columns) == "line is yard, which is rare (5 such rows)"


def test_outliers_in_near_constant_column_are_queried():
    columns = generate_sensor_columns() | {"errors": np.isin(np.arange(3000), ANOMALY_ROWS) * 3.0}
    assert find_first_anomaly_reason(columns).startswith("errors ")


@pytest.mark.parametrize("setting", planted_anomalies.CONDITIONS[:2])
@pytest.mark.parametrize("kind", planted_anomalies.POOL_GENERATORS)
def test_anomalous_classes_are_discovered_within_twenty_queries(kind, setting):
    assert None not in planted_anomalies.measure_discovery_steps(
        planted_anomalies.generate_pool(kind, setting, 0)
    )


def test_anomalous_classes_are_discovered_in_million_rows_with_corrupt_values():
    assert None not in planted_anomalies.measure_discovery_steps(
        planted_anomalies.generate_pool("clump", planted_anomalies.CONDITIONS[3], 0)
    )


@pytest.mark.parametrize("route", ["project", "cluster"])
def test_anomalous_classes_are_discovered_in_appended_rows(route):
    if route == "cluster":
        pytest.importorskip("distributed")
    assert None not in planted_anomalies.measure_discovery_steps(
        planted_anomalies.generate_pool("appended", "glitches", 1), route
    )


@pytest.mark.parametrize("shape", ["normal", "uniform", "exponential", "lognormal"])
def test_remainder_is_empty_for_pool_without_anomalies(shape):
    finder = Finder(getattr(np.random.default_rng(0), shape)(size=(8000, 12)))
    for _ in range(12):
        finder.teach(finder.ask(), "usual")
    assert finder.remainder().unasked == []


def test_anomaly_group_tracks_skip_junk_and_forget():
    data = np.random.default_rng(0).normal(size=(3000, 30))
    data[ANOMALY_ROWS, 7] = 12
    finder = Finder(data)
    finder.teach(0, "usual")
    finder.skip(skipped := finder.ask())
    second_row = finder.ask()
    assert second_row in set(ANOMALY_ROWS) - {skipped}
    finder.junk(second_row)
    assert finder.remainder().unasked == []
    finder.forget(second_row)
    assert finder.ask() == second_row
    assert len(set(finder.ask_batch(6)) & set(ANOMALY_ROWS)) < 3


def test_scheduler_delays_after_misses_except_for_much_stronger_group():
    weak_groups = [AnomalyGroup("columns", np.array([row]), 9, "") for row in range(30)]
    rows, askable = np.arange(8), np.arange(100) >= 8
    history = History(np.r_[99, rows], np.zeros(9, int), np.arange(0))
    assert not any(AnomalyScheduler(weak_groups).schedule_queries(history, askable, 10))
    strong_group = AnomalyGroup("columns", np.array([50]), 30, "")
    assert (
        AnomalyScheduler([*weak_groups, strong_group]).select_next_query(
            history, askable, ignore_delay=False
        )[0]
        == 50
    )


def test_scheduler_keeps_decisive_group_strong_after_misses():
    scheduler = AnomalyScheduler(
        [AnomalyGroup("columns", np.array([row]), 99, "") for row in range(30)]
    )
    history = History(np.arange(29), np.zeros(29, int), np.arange(0))
    assert [row for row, _ in scheduler.list_strong_groups(history, np.arange(30) == 29)] == [29]


COLUMN_GENERATORS = {
    "constant": lambda rng, n: np.full(n, 7.5),
    "huge": lambda rng, n: rng.standard_cauchy(n) * 1e28,
    "tiny": lambda rng, n: rng.normal(size=n) * 1e-30,
    "mostly zero": lambda rng, n: rng.lognormal(0, 4, n) * (rng.random(n) < 0.03),
    "counts": lambda rng, n: rng.poisson(0.3, n) * 1.0,
    "gaps": lambda rng, n: np.where(rng.random(n) < 0.4, np.nan, rng.normal(size=n)),
    "ramp": lambda rng, n: np.arange(n) % 97 / 3,
    "twin": lambda rng, n: np.arange(n) % 97 / 3,
    "names": lambda rng, n: [f"n{value}" for value in rng.zipf(1.5, n) % 300],
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@given(
    names=st.lists(st.sampled_from(list(COLUMN_GENERATORS)), min_size=1, max_size=5, unique=True),
    n=st.sampled_from([2, 39, 40, 81, 150, 1100]),
    seed=st.integers(0, 99),
)
def test_degenerate_columns_give_queries_and_finite_confidences(names, n, seed):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame(
        {name: COLUMN_GENERATORS[name](rng, n) for name in names} | {"one": [1.5] * n}
    )
    finder = Finder(frame)
    for step in range(min(frame.n_unique() // 2 + 1, 7)):
        (question,) = finder.questions(collect=1 if step > 4 else None)
        finder.teach(question.row, step % 2)
    assert np.isfinite(list(finder.remainder().features.values())).all()
    confidence = finder.classify().confidence
    assert ((confidence >= 0) & (confidence <= 1)).all()
