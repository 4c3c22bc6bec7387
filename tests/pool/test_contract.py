"""The contract that every pool method must satisfy."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone, is_classifier

from rarefind import Finder, PoolExhausted, RarefindError
from rarefind.pool.methods import all_methods

rng = np.random.default_rng(0)
TRUTH = np.repeat(["common", "rare", "rarer"], [100, 14, 6])
DATA = rng.normal(size=(120, 3)) + np.repeat([[0, 0, 0], [8, 0, 0], [0, 9, 0]], [100, 14, 6], 0)
COLUMNS = {
    "size": [None if i % 17 == 5 else x for i, x in enumerate(DATA[:, 0].tolist())],
    "weight": DATA[:, 1].tolist(),
    "colour": [None if i % 19 == 3 else ["red", "green", "blue"][i % 3] for i in range(120)],
    "seen": [i % 2 == 0 for i in range(120)],
}


@pytest.fixture(params=all_methods())
def method(request):
    return request.param


def answer_queries(finder, n, truth=TRUTH):
    queried_rows = []
    for _ in range(n):
        queried_rows.append(finder.ask())
        finder.teach(queried_rows[-1], truth[queried_rows[-1]])
    return queried_rows


def make_labelled_finder(data, method):
    finder = Finder(data, method)
    finder.restore({row: TRUTH[row] for row in [0, 1, 2, 3, 4, 100, 101, 102, 114, 115, 116]})
    return finder


def test_same_seed_and_labels_give_same_queries(method):
    first, second = Finder(DATA, method, seed=3), Finder(DATA, method, seed=3)
    for row in answer_queries(first, 15):
        second.ask_batch(3)  # Querying has no side effects.
        assert second.ask() == row
        second.teach(row, TRUTH[row])
        second.predict()


def test_restore_reproduces_queries(method):
    original, restored = Finder(DATA, method), Finder(DATA, method)
    answer_queries(original, 15)
    answer_queries(restored, 4, TRUTH[::-1])
    restored.restore(original.labels)
    assert answer_queries(restored, 4) == answer_queries(original, 4)


def test_forget_repeats_last_query(method):
    finder = Finder(DATA, method)
    last_row = answer_queries(finder, 8)[-1]
    finder.ask()
    finder.forget(last_row)
    assert finder.ask() == last_row


def test_ask_returns_each_distinct_row_once_then_raises(method):
    finder = Finder(np.tile(DATA[::15], (4, 1)), method)
    queried_rows = answer_queries(finder, 8, np.tile(TRUTH[::15], 4))
    assert sorted(row % 8 for row in queried_rows) == list(range(8))
    with pytest.raises(PoolExhausted):
        finder.ask()


@pytest.mark.parametrize("n_labels", [0, 1, 9])
def test_ask_batch_excludes_duplicates(method, n_labels):
    finder = Finder(np.tile(DATA, (3, 1)), method)
    queried_rows = answer_queries(finder, n_labels, np.tile(TRUTH, 3))
    assert len({row % 120 for row in queried_rows + finder.ask_batch(10)}) == n_labels + 10
    assert len(finder.ask_batch(500)) == 120 - n_labels


def test_predict_with_one_class_returns_that_class(method):
    finder = Finder(DATA, method)
    with pytest.raises(RarefindError, match="no classifier yet"):
        finder.predict(DATA)
    answer_queries(finder, 3, ["only"] * 120)
    assert set(finder.predict(DATA)) == {"only"}
    assert finder.predict_proba(DATA) == pytest.approx(np.ones((120, 1)))


@pytest.mark.parametrize("step", [1, 2, 12])
def test_teach_accepts_new_class_at_any_step(method, step):
    finder = Finder(DATA, method)
    finder.restore(dict.fromkeys(range(step), "zebra"))
    finder.ask()
    finder.teach(119, "ant")
    assert finder.classes_.tolist() == ["ant", "zebra"]
    assert finder.ask() not in finder.labels
    proba = finder.predict_proba(DATA)
    assert proba.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert proba[119, 0] > proba[0, 0]


def test_predict_is_accurate_on_separated_classes(method):
    finder = make_labelled_finder(DATA, method)
    assert np.mean(finder.predict(DATA) == TRUTH) > 0.9
    assert finder.classify(DATA).labels.tolist() == finder.predict().tolist()
    assert finder.predict(DATA[:0]).shape == (0,)


def test_skipped_and_junk_rows_are_not_queried_and_add_no_class(method):
    finder = make_labelled_finder(DATA, method)
    before = finder.predict_proba()
    finder.skip(skipped := finder.ask())
    assert np.array_equal(finder.predict_proba(), before)
    finder.junk(junk := finder.ask())
    assert {skipped, junk}.isdisjoint(finder.ask_batch(120))
    assert len(finder.classes_) == 3


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_predict_matches_columns_by_name_and_accepts_unseen_categories(method, frame):
    finder = make_labelled_finder(frame(COLUMNS), method)
    shuffled = dict(reversed(COLUMNS.items())) | {"extra": [1] * 120}
    assert finder.predict(frame(shuffled)).tolist() == finder.predict().tolist()
    assert set(finder.predict(frame(COLUMNS | {"colour": ["mauve"] * 120}))) <= set(TRUTH)


def test_to_estimator_is_independent_of_finder(method):
    frame = pl.DataFrame(COLUMNS)
    finder = make_labelled_finder(frame, method)
    estimator, before = finder.to_estimator(), finder.predict_proba(frame)
    answer_queries(finder, 5, ["new"] * 120)
    assert is_classifier(estimator)
    assert estimator.predict_proba(frame) == pytest.approx(before)
    assert clone(estimator).fit(frame, TRUTH).score(frame, TRUTH) > 0.9


@pytest.mark.parametrize("data", [[[1.0]], [[2.0, 2.0]] * 5, [[0.0], [1e30]]])
def test_degenerate_pool_gives_finite_probabilities(method, data):
    finder = Finder(np.array(data), method)
    finder.teach(finder.ask(), "a")
    finder.teach(len(data) - 1, "b")
    assert np.isfinite(finder.predict_proba()).all()


@given(
    name=st.sampled_from(list(all_methods())),
    actions=st.lists(
        st.tuples(st.sampled_from(["a", "B", " b", "skip", "junk", "forget"]), st.integers(0, 119)),
        max_size=10,
    ),
)
def test_query_is_unanswered_after_any_answer_sequence(name, actions):
    finder, answered = Finder(DATA, name), set()
    for action, row in actions:
        if len(action) > 2:
            getattr(finder, action)(row)
        else:
            finder.teach(row, action)
        answered = answered - {row} if action == "forget" else answered | {row}
        assert finder.questions()[0].row not in answered
    assert len(finder.classes_) <= 2
