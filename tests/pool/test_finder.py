import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rarefind import Finder, RarefindError
from rarefind.bench.synthetic import make_extreme_imbalance
from rarefind.pool.default import acquisition, calibration, scan
from rarefind.pool.default.settings import DEFAULT_SETTINGS

rng = np.random.default_rng(0)
TRUTH = np.repeat([0, 1, 2], [400, 30, 30])
DATA = rng.normal(size=(460, 2)) + np.array([[0, 0], [9, 0], [0, 9]])[TRUTH]


def make_labelled_finder(rows):
    finder = Finder(DATA)
    finder.restore({row: TRUTH[row] for row in rows})
    return finder


def answer_queries(finder, truth, n):
    for _ in range(n):
        finder.teach(row := finder.ask(), truth[row])
    return finder


@pytest.mark.parametrize(
    ("row", "label"),
    [(-1, "a"), (460, "a"), (1.0, "a"), (1, None), (1, " "), (1, float("nan")), (0, ["a"])],
)
def test_teach_rejects_invalid_answer_without_side_effects(row, label):
    finder = make_labelled_finder([0, 400])
    with pytest.raises(RarefindError):
        finder.teach(row, label)
    assert finder.labels == {0: 0, 400: 1}


def test_class_names_are_case_folded_and_relabelling_removes_empty_class():
    finder = Finder(DATA)
    finder.restore({0: "Port scan", 1: " port SCAN ", 2: "typo", 3: 7})
    finder.teach(2, "PORT scan")
    assert finder.classes_.tolist() == [7, "Port scan"]


def test_class_names_are_unicode_normalised():
    finder = Finder(DATA)
    finder.restore({0: "caf\u00e9", 1: "cafe\u0301"})
    assert finder.classes_.tolist() == ["caf\u00e9"]


def test_questions_include_reasons():
    finder = Finder(DATA)
    assert finder.questions()[0].reason == "a typical item"
    reasons = {answer_queries(finder, TRUTH, 1).questions()[0].reason for _ in range(15)}
    assert "unlike anything labelled" in reasons
    assert any(reason.startswith("between ") for reason in reasons)


def test_junk_penalises_similar_rows_and_skip_does_not():
    finder = make_labelled_finder([0])
    first_row = finder.ask()
    finder.skip(first_row)
    assert TRUTH[finder.ask()] == TRUTH[first_row] != 0
    finder.junk(first_row)
    assert TRUTH[finder.ask()] == 3 - TRUTH[first_row]


def test_ask_batch_covers_each_distant_cluster():
    assert set(TRUTH[make_labelled_finder([0]).ask_batch(3)]) >= {1, 2}


def test_more_like_returns_class_members_without_near_duplicates():
    finder = Finder(np.vstack([DATA, DATA + 1e-4]))
    finder.restore({0: "a", 1: "a", 400: "b", 430: "c"})
    rows = np.array(finder.more_like("B", 10)) % 460
    assert set(TRUTH[rows]) == {1}
    assert len(set(rows)) == 10


def test_doubts_returns_only_mislabelled_row():
    finder = make_labelled_finder([*range(12), *range(400, 412), 430])
    finder.teach(415, 0)
    assert [suspect[:3] for suspect in finder.doubts()] == [(415, 0, 1)]
    assert set(TRUTH[finder.nearest_labelled(420)]) == {1}


def test_classify_flags_undiscovered_class_with_lower_confidence():
    result = make_labelled_finder([*range(20), *range(400, 406)]).classify()
    assert result.unfamiliar[TRUTH == 2].mean() > 0.9
    assert result.unfamiliar[TRUTH < 2].mean() < 0.05
    assert result.confidence[TRUTH == 2].mean() < result.confidence[TRUTH < 2].mean() - 0.2


@given(seed=st.integers(0, 999), n_classes=st.integers(1, 6))
def test_adjust_to_confidence_preserves_top_class(seed, n_classes):
    rng = np.random.default_rng(seed)
    posterior, confidence = rng.dirichlet(np.ones(n_classes), 20).T, rng.random(20)
    adjusted = calibration.adjust_to_confidence(posterior, confidence)
    assert adjusted.argmax(axis=0).tolist() == posterior.argmax(axis=0).tolist()
    assert adjusted.max(axis=0) == pytest.approx(np.maximum(confidence, 1 / n_classes), abs=0.01)


def test_exploration_share_follows_discovery_rate():
    few_discoveries, many_discoveries = np.arange(60) % 2, np.arange(60) // 2
    assert (
        acquisition.schedule_acquisitions(few_discoveries, 1000, 100, DEFAULT_SETTINGS, 0.5).count(
            "exploit"
        )
        > 85
    )
    assert (
        acquisition.schedule_acquisitions(many_discoveries, 1000, 100, DEFAULT_SETTINGS, 0.5).count(
            "exploit"
        )
        < 60
    )


@given(n_rows=st.integers(1, 700_000), first_step=st.integers(0, 999))
def test_scan_slices_cover_every_row(n_rows, first_step):
    is_covered = np.zeros(n_rows, bool)
    for step in range(first_step, first_step + scan.MAX_SLICES):
        is_covered[scan.get_slice_rows(n_rows, step)] = True
    assert is_covered.all()


def test_rare_classes_are_discovered_in_large_pool():
    values, truth = make_extreme_imbalance(np.random.default_rng(0), 200_000, 20)
    assert len(answer_queries(Finder(values), truth, 150).classes_) == 6


@pytest.mark.parametrize("embedding", [False, True])
def test_restore_reproduces_queries_in_large_pool(embedding):
    values, truth = make_extreme_imbalance(np.random.default_rng(0), 20_000, 200)
    finder = answer_queries(Finder(values, embedding=embedding), truth, 30)
    resumed = Finder(values, embedding=embedding)
    resumed.restore(finder.labels)
    assert resumed.ask_batch(5) == finder.ask_batch(5)


def test_results_do_not_depend_on_thread_count():
    script = """
import numpy as np, rarefind
data = np.random.default_rng(0).normal(size=(30_000, 5))
finder = rarefind.Finder(data)
for _ in range(30):
    finder.teach(row := finder.ask(), int(data[row, :3].argmax()))
print(list(finder.labels), finder.predict_proba().sum(axis=0).tolist())
"""
    single_threaded, multi_threaded = (
        subprocess.check_output(
            [sys.executable, "-c", script],
            env=os.environ | {"NUMBA_NUM_THREADS": n, "OPENBLAS_NUM_THREADS": n},
        )
        for n in "13"
    )
    assert single_threaded == multi_threaded


def test_estimator_fit_rejects_mismatched_label_count():
    with pytest.raises(RarefindError, match="460 rows, but 459 labels"):
        make_labelled_finder([0, 400]).to_estimator().fit(DATA, TRUTH[:-1])


def test_batched_refits_depend_only_on_answers():
    rng = np.random.default_rng(0)
    classes = rng.integers(3, size=3000)
    data = rng.normal(size=(3000, 4)) + 6 * classes[:, None]
    finder, restored = Finder(data), Finder(data)
    finder.restore(dict(enumerate(classes[:1100].tolist())))
    for _ in range(20):
        finder.teach(row := finder.ask(), int(classes[row]))
    restored.restore(finder.labels)
    assert finder.ask() == restored.ask()
    assert finder.estimate_class_sizes() == pytest.approx(
        dict(enumerate(np.bincount(classes))), rel=0.05
    )
    finder.teach(finder.ask(), 7)
    assert finder._build_history().truncate_to_batch().n_classes == 4


def test_corrupt_values_in_embedding_do_not_dominate_queries():
    rng = np.random.default_rng(0)
    classes = np.repeat([0, 1, 2], [2900, 70, 30])
    values = (
        rng.normal(size=(3000, 25))
        + 1.2 * rng.normal(size=(3, 25))[classes] * (classes > 0)[:, None]
    )
    values[np.arange(60), rng.integers(25, size=60)] += rng.uniform(20, 100, 60) * rng.choice(
        [-1, 1], 60
    )
    finder = Finder(values, embedding=True)
    for _ in range(25):
        finder.teach(row := finder.ask(), classes[row])
    assert len(finder.classes_) == 3 and sum(row < 60 for row in finder.labels) <= 10
