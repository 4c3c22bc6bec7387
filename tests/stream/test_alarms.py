"""Novelty detection, learning from few labels, and drift correction."""

import json
from base64 import b64encode

import numpy as np
import polars as pl
import pytest

from rarefind import Finder, StreamFinder
from rarefind.bench.streams import drift


def make_requests(n, seed=0, noise=0):
    rng = np.random.default_rng(seed)
    columns = {"ms": rng.normal(20, 5, n), "path": rng.choice(["/a", "/b", "/c"], n)}
    return pl.DataFrame(columns | {f"x{index}": rng.normal(size=n) for index in range(noise)})


def detect_novel_items(finder, items):
    return [alarm for alarm in finder.watch(items)[1] if alarm.new]


@pytest.mark.parametrize("noise", [0, 5])
@pytest.mark.parametrize("seed", range(3))
def test_one_label_per_class_suffices_when_one_column_separates_classes(seed, noise):
    is_slow = np.arange(5000) % 500 == 250
    items = make_requests(5000, seed, noise).with_columns(pl.col("ms") + 900 * is_slow)
    slow_row = next(
        int(index)
        for index in np.flatnonzero(is_slow)
        if items["path"][int(index)] != items["path"][0]
    )
    stream, pool = StreamFinder(), Finder(items)
    stream.wants_many(items)
    for row, label in (0, "normal"), (slow_row, "slow"):
        stream.teach(items.row(row, named=True), label)
        pool.teach(row, label)
    assert [alarm.position for alarm in stream.alarms(items)] == np.flatnonzero(is_slow).tolist()
    assert np.array_equal(pool.predict() == "slow", is_slow)


def test_one_label_per_class_suffices_in_small_pool_with_dates():
    is_slow, days = (
        np.arange(160) % 40 == 33,
        np.random.default_rng(0).integers(19_000, 19_200, 160),
    )
    items = make_requests(160).with_columns(
        pl.col("ms") + 900 * is_slow, day=pl.Series(days).cast(pl.Date)
    )
    (pool := Finder(items)).restore({0: "normal", 33: "slow"})
    assert np.array_equal(pool.predict() == "slow", is_slow)


STATIONARY_STREAMS = {
    "normal": lambda rng, n: rng.normal(size=(n, 12)),
    "heavy tails": lambda rng, n: np.hstack(
        [rng.lognormal(0, 2, (n, 4)), rng.standard_cauchy((n, 4))]
    ),
    "sparse counts": lambda rng, n: rng.poisson(np.geomspace(1e-4, 3, 30), (n, 30)),
    "many names": lambda rng, n: pl.DataFrame(
        {"user": [f"u{k}" for k in rng.zipf(2.5, n)], "x": rng.random(n)}
    ),
}


@pytest.mark.parametrize("name", STATIONARY_STREAMS)
def test_novelty_detector_respects_false_alarm_rate(name):
    alarms = detect_novel_items(
        StreamFinder(), STATIONARY_STREAMS[name](np.random.default_rng(0), 30_000)
    )
    assert (
        len(alarms)
        <= StreamFinder.settings.initial_alarm_budget
        + StreamFinder.settings.false_alarm_rate * 30_000
    )


@pytest.mark.parametrize(
    ("field", "value"),
    [("ms", 90.0), ("ms", "TIMEOUT"), ("path", "/admin"), ("note", "kernel panic not syncing")],
)
def test_novel_burst_raises_alarms_and_one_query_without_labels(field, value):
    notes = [
        f"user {name} logged in from {n % 9}.0.0.1" for n, name in enumerate(["ann", "bo"] * 1500)
    ]
    items = make_requests(3000).with_columns(note=pl.Series(notes)).to_dicts()
    for item in items[2000:2030]:
        item[field] = value
    questions, alarms = StreamFinder().watch(items)
    assert [alarm.position for alarm in alarms if alarm.position > 300] == list(range(2000, 2030))
    assert alarms[-1].fields == [field] and alarms[-1].new
    assert [q.position for q in questions if q.criterion == "new kind" and q.position > 300] == [
        2000
    ]


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        ("GET /home status 200 ok", "GET /home status 500 ok"),
        ("用户登录成功了", "磁盘空间严重不足"),
    ],
)
def test_predict_separates_texts_by_status_code_or_without_spaces(usual, odd):
    finder = StreamFinder()
    finder.wants_many([{"line": usual}] * 200)
    finder.teach({"line": usual}, "normal")
    finder.teach({"line": odd}, "odd")
    assert finder.predict([{"line": usual}, {"line": odd}, {"line": odd + "了"}]).tolist() == [
        "normal",
        "odd",
        "odd",
    ]


@pytest.mark.parametrize("move", drift.DRIFTS)
def test_alarms_recover_after_baseline_drift(move):
    items, unusual = drift.make_drifting_stream(*drift.DRIFTS[move], seed=0)
    before, after, _, false_alarms = drift.compute_alarm_metrics(
        drift.run_stream_finder(items, unusual, 0), unusual, drift.DRIFTS[move][1]
    )
    assert after >= 0.9 * before >= 85 and false_alarms <= 3


def test_stationary_stream_has_no_drift_corrections():
    rng, finder = np.random.default_rng(0), StreamFinder()
    modes = rng.choice([0, 230, 1032], (20_000, 10), p=[0.25, 0.2, 0.55])
    for items in np.split(np.hstack([rng.poisson(np.arange(1, 21), (20_000, 20)), modes]), 100):
        for question in finder.questions(items):
            finder.teach(items[question.position], "normal")
    assert finder.drift_tracker.corrections == []


def test_sustained_alarms_do_not_shift_baseline():
    rng, finder = np.random.default_rng(0), StreamFinder()
    for label, mean in ("normal", 0), ("attack", 8):
        for items in np.split(rng.normal(size=(4000, 3)) + np.array([mean, 0, 0]), 40):
            for question in finder.questions(items):
                finder.teach(items[question.position], label)
    assert finder.predict([[8, 0, 0], [0, 0, 0]]).tolist() == ["attack", "normal"]


def test_drift_correction_persists_through_restore_and_resume():
    items, unusual = drift.make_drifting_stream(-8, 1, seed=1)
    finder, examples = StreamFinder(), []
    for start in range(0, 12_000, 100):
        for index in start + np.flatnonzero(finder.wants_many(items[start : start + 100])):
            examples.append((items[index], "bad" if unusual[index] else "normal", int(index)))
            finder.teach(*examples[-1][:2])
    finder.restore([example[:2] for example in examples[:-1]])
    (resumed := StreamFinder()).resume(json.loads(json.dumps(finder.snapshot())))
    resumed.restore(examples)
    for instance in finder, resumed:
        assert np.array_equal(instance.predict(items[12_000:]) == "bad", unusual[12_000:])


def test_unsupervised_method_has_low_false_alarm_rate():
    finder, items = StreamFinder("unsupervised"), make_requests(3000, noise=3)
    finder.wants_many(items)
    assert len(finder.alarms(items)) < 45


def test_resume_accepts_format_1_snapshot():
    sample = np.ones((4, 13), "<f4")

    encoder = {
        "names": ["t", "x", "at"],
        "named": True,
        "kinds": [["t", "text"], ["x", "number"], ["at", "time"]],
    }
    (finder := StreamFinder()).resume(
        {"encoder": encoder, "sample": b64encode(sample.tobytes()).decode()}
    )
    assert finder.memory.sample[:, [0, 11, 16]].tolist() == [[1, 1, 1]] * 4
