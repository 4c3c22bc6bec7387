import json
import pickle
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rarefind import RarefindError, StreamFinder
from rarefind.bench import tasks
from rarefind.bench.streams.accuracy import label_stream, make_stream
from rarefind.features.online_encoding import OnlineEncoding
from rarefind.models.forest import fit_forest
from rarefind.simulation.metrics import compute_mean_recall
from rarefind.stream import selection
from rarefind.stream.methods import METHODS

QUERYING_METHODS = [method for method in METHODS if method != "unsupervised"]


def make_blobs(n, proportions=(0.8, 0.15, 0.05), seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.choice(len(proportions), n, p=proportions)
    return rng.normal(size=(n, 6)) + 8 * np.eye(len(proportions), 3).repeat(2, axis=1)[
        labels
    ], labels


def make_log_records(n, seed=0):
    """Return records with an id, a timestamp, missing values, and a field that starts late."""
    rng, start = np.random.default_rng(seed), datetime(2026, 1, 1)
    return [
        {
            "request": f"r{rng.integers(2**40):x}",
            "at": (start + timedelta(seconds=index)).isoformat(),
            "serial": index,
            "ms": None if index % 7 == 0 else float(rng.lognormal(3)),
            "verb": str(rng.choice(["GET", "POST"])),
            "note": f"served page {index} to user",
            "retry": int(rng.integers(3)) if index > 150 else None,
        }
        for index in range(n)
    ]


@pytest.mark.parametrize("method", QUERYING_METHODS)
def test_method_starts_without_labels_and_is_deterministic(method):
    items, labels = make_blobs(400)
    first, second = (
        label_stream(StreamFinder(method, 0.1, seed=1), items, labels) for _ in range(2)
    )
    assert 0 < first.n_asked == second.n_asked <= 0.11 * 400 + 1
    assert np.array_equal(first.predict_proba(items), second.predict_proba(items))
    assert first.predict_proba(items).sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert 0 <= first.novelty(items).min() <= first.novelty(items).max() <= 1


@pytest.mark.parametrize("method", METHODS)
def test_method_learns_from_unqueried_labels(method):
    items, labels = make_blobs(300)
    finder = StreamFinder(method)
    for item, label in zip(items[:150], labels, strict=False):
        finder.learn_one(item, label)
    assert np.mean(finder.predict(items[150:]) == labels[150:]) > 0.85


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("table", [list, pl.DataFrame, pd.DataFrame])
def test_wants_many_matches_wants(method, table):
    records = make_log_records(1500 if method == "auto" else 300)
    single, batched = (StreamFinder(method, 0.05) for _ in range(2))
    for finder in single, batched:
        for index in range(1, 6):
            finder.teach(records[index], records[index]["verb"])
    expected = [single.wants(record) for record in records]
    batch = (
        pl.DataFrame(records, infer_schema_length=None) if table is pl.DataFrame else table(records)
    )
    decisions = [batched.wants_many(batch[:100]), batched.wants_many(batch[100:])]
    assert np.concatenate(decisions).tolist() == expected


def test_prediction_does_not_change_queries():
    items, labels = make_blobs(1500)
    reference, inspected = label_stream(StreamFinder(), items, labels), StreamFinder()
    for index, (item, label) in enumerate(zip(items, labels, strict=True)):
        if inspected.wants(item):
            inspected.teach(item, label)
        if index % 100 == 0:
            inspected.predict_one(item), inspected.novelty([item]), inspected.alarms([item])
    assert np.array_equal(reference.memory.rows, inspected.memory.rows)


@given(
    rate=st.sampled_from([0.005, 0.02, 0.3, 1]),
    shape=st.sampled_from(["noise", "constant", "growing", "shrinking"]),
    method=st.sampled_from(["auto", "random"]),
)
def test_query_rate_holds_without_labels(rate, shape, method):
    n = int(30 / rate)
    scales = {"noise": 1, "constant": 0, "growing": np.geomspace(1, 1e9, n)}
    items = np.random.default_rng(0).normal(size=(2, n)) * scales.get(
        shape, np.geomspace(1e9, 1, n)
    )
    assert StreamFinder(method, rate).wants_many(items.T).mean() == pytest.approx(rate, rel=0.15)


def test_late_class_is_discovered_from_previously_constant_column():
    items, labels = make_blobs(20_000)
    items = np.c_[items, np.zeros(len(items))]
    items[18_000::400, -1], labels[18_000::400] = 1, 3
    assert 3 in label_stream(StreamFinder(), items, labels).classes_


def test_new_category_is_discovered_despite_ids_and_timestamps():
    records = make_log_records(3000)
    records[2500]["verb"] = "DELETE"
    finder = label_stream(StreamFinder(), records, [r["verb"] == "DELETE" for r in records])
    assert finder.classes_.tolist() == [False, True]
    assert finder.predict_one({**records[5], "verb": " delete"}) is True


def test_unlabelled_burst_of_near_duplicates_costs_at_most_two_queries():
    items, _ = make_blobs(3000)
    finder = StreamFinder()
    finder.wants_many(items)
    assert 1 <= finder.wants_many(40 + 0.1 * items[:60]).sum() <= 2


def test_memory_is_bounded_and_retains_rare_class():
    items, labels = make_blobs(3 * StreamFinder.settings.max_labels, proportions=(0.9, 0.1))
    finder, sizes = StreamFinder(), []
    finder.teach(np.full(6, -20), 9)
    for indices in np.split(np.arange(len(items)), 3):
        finder.wants_many(np.tile(items, (3, 1)))
        for index in indices:
            finder.teach(items[index], labels[index])
        sizes.append(len(pickle.dumps((finder.memory, finder.learner))))
    assert sizes[2] < 1.05 * sizes[0]
    assert finder.predict_one(np.full(6, -20)) == 9


def test_only_unusual_classes_raise_alarms():
    finder, items = StreamFinder(), [[0.0], [10.0], [20.0]]
    for item, label in zip(items, ["bike", "Normal", "cart"], strict=True):
        finder.teach(item, label)
    assert finder.unusual == {"bike": True, "Normal": False, "cart": True}
    finder.mark(" CART", False)
    assert [(alarm.position, alarm.label) for alarm in finder.alarms(items)] == [(0, "bike")]
    assert finder.p_unusual(items) == pytest.approx(finder.predict_proba(items)[:, 1])


def test_restore_replaces_labels_and_snapshot_preserves_scaling():
    records, finder, resumed = make_log_records(500), StreamFinder(), StreamFinder()
    finder.teach(records[1], "mistake")
    finder.wants_many(records)
    resumed.resume(json.loads(json.dumps(finder.snapshot())))
    for instance in finder, resumed:
        instance.restore((record, record["verb"]) for record in records[200:220])
    assert finder.classes_.tolist() == ["GET", "POST"]
    assert resumed.predict_proba(records) == pytest.approx(finder.predict_proba(records))


def test_to_river_supports_progressive_validation():
    evaluate, metrics = (pytest.importorskip(f"river.{name}") for name in ("evaluate", "metrics"))
    items, labels = make_blobs(150)
    finder, metric = StreamFinder(), metrics.Accuracy()
    assert (finder.predict_one({"a": 1}), finder.predict_proba_one({"a": 1})) == (None, {})
    stream = [(dict(zip("abcdef", x, strict=True)), y) for x, y in zip(items, labels, strict=True)]
    assert evaluate.progressive_val_score(stream, finder.to_river(), metric).get() > 0.9


def test_encoder_uses_values_of_record_after_vectors():
    (encoder := OnlineEncoding()).encode_one([5, 6])
    assert encoder.encode_one({0: 7, 1: 8}).tolist() == [[7, 8]]


def test_encoder_normalises_equivalent_values_and_field_names():
    encoder = OnlineEncoding()
    expected = encoder.encode_one({"size": 2.5, "kind": "oak", "old": True}).copy()
    for record in (
        {"old": 1, "kind": " Oak", "size": "2.5"},
        {"SIZE": np.float32(2.5), "Kind ": "oak", "old": np.True_},
        pd.Series({"size": 2.5, "kind": "oak", "old": True}),
        [2.5, "oak", True],
    ):
        assert np.array_equal(encoder.encode_one(record), expected)
    missing_encodings = [
        encoder.encode_one({"size": 1, "kind": missing, "old": 1}).tobytes()
        for missing in (None, np.nan, pd.NA)
    ]
    assert len(set(missing_encodings)) == 1
    for missing in None, "n/a", 10**400, 1e300, [1], pd.NA:
        assert not np.isfinite(encoder.encode_one({"size": missing, "kind": "oak", "old": 1})[0, 0])


@pytest.mark.parametrize("method", ["auto", "adaptive", "pitman-yor-gaussian"])
def test_posterior_is_finite_for_non_finite_and_extreme_values(method):
    items, labels = make_blobs(300)
    items[::7, 0], items[::11, 1], items[::13, 2] = np.inf, np.nan, -3e38
    assert np.isfinite(
        label_stream(StreamFinder(method, 0.1), items, labels).predict_proba(items)
    ).all()


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda _: StreamFinder(rate=2), "at most 1"),
        (lambda _: StreamFinder("best"), "no stream method"),
        (lambda _: StreamFinder().predict([[1]]), "no classifier"),
        (lambda _: StreamFinder().wants({}), "empty"),
        (lambda finder: finder.wants([1, 2, 3]), "3 values"),
        (lambda finder: finder.wants(5), "vector or a dict"),
        (lambda finder: finder.predict([1, 2]), "table of items"),
        (lambda finder: finder.predict([{"c": 1}]), "none of the stream's fields"),
        (lambda finder: finder.teach({"a": 1, "b": 2}, float("nan")), "cannot name a class"),
    ],
)
def test_invalid_call_raises_descriptive_error(misuse, message):
    finder = StreamFinder()
    finder.teach({"a": 1, "b": 2}, "x")
    with pytest.raises(RarefindError, match=message):
        misuse(finder)


def test_compiled_selection_matches_forest_votes_and_numpy_distances():
    items, labels = make_blobs(200)
    items, rng = items.astype(np.float32), np.random.default_rng(0)
    forest = fit_forest(items[:50], labels[:50], np.ones(3), rng, 24)
    weights, metric = np.ones(3, np.float32), rng.random(6, np.float32)
    votes = [
        selection.predict_row_votes(x, forest.nodes, forest.thresholds, weights)[:3] for x in items
    ]
    assert np.array(votes) == pytest.approx(forest.predict_votes(items).T, abs=1e-6)
    actual = [selection.compute_nearest_distance(x, metric, items.T.copy(), 50) for x in items]
    expected = np.sqrt((items[:, None] - items[:50]) ** 2 @ metric).min(axis=1)
    assert actual == pytest.approx(expected, abs=1e-5)


def test_auto_exceeds_random_recall_by_ten_points_on_shuttle(real_data_directory):
    task = tasks.load_paper_task("shuttle", 0, real_data_directory)
    stream = make_stream(task, np.arange(len(task.pool_labels)))
    auto, random = (
        compute_mean_recall(
            task.test_labels, label_stream(StreamFinder(method), *stream).predict(task.test)
        )
        for method in ("auto", "random")
    )
    assert auto > random + 10
