"""`classify` flags out-of-distribution rows, and few in-distribution ones."""

import numpy as np
import polars as pl
import pytest

from rarefind import Finder

rng = np.random.default_rng(0)
N_ROWS = 2000
NORMAL_ROW = {"heat": 0.1, "errors": 0.0, "state": "ok", "town": "t3"} | {
    f"x{i}": 0.2 for i in range(30)
}


def generate_rows(n):
    columns = {"heat": rng.normal(size=n) + 8 * (np.arange(n) < n // 30), "errors": np.zeros(n)}
    columns |= {"state": ["ok"] * n, "town": [f"t{i}" for i in rng.integers(100, size=n)]}
    return pl.DataFrame(columns | {f"x{i}": rng.normal(size=n) for i in range(30)})


def make_labelled_finder(pool):
    finder = Finder(pool)
    for _ in range(30):
        finder.teach(row := finder.ask(), "hot" if row < N_ROWS // 30 else "usual")
    return finder


@pytest.fixture(scope="module")
def finder():
    return make_labelled_finder(generate_rows(N_ROWS))


@pytest.mark.parametrize(
    "change", [{"errors": 1.0}, {"errors": -1e6}, {"state": "FAULT"}, {"town": "Oz"}, {"x7": 9.0}]
)
def test_classify_flags_row_with_one_anomalous_cell(finder, change):
    _, confidence, unfamiliar = finder.classify([NORMAL_ROW, NORMAL_ROW | change])
    assert unfamiliar.tolist() == [False, True]
    assert confidence[1] <= 0.25 < 0.8 < confidence[0]


def test_classify_flags_few_rows_of_known_classes(finder):
    assert finder.classify(generate_rows(5000)).unfamiliar.mean() < 0.03


def test_classify_accepts_extreme_value_near_labelled_one():
    pool = generate_rows(N_ROWS).with_columns(
        x7=pl.when(pl.int_range(N_ROWS) >= N_ROWS - 9).then(12.0).otherwise("x7")
    )
    finder, new_rows = Finder(pool), [NORMAL_ROW | {"x7": 12.3}, NORMAL_ROW | {"x7": 40.0}]
    finder.restore(dict.fromkeys(range(100, 130), "usual"))
    assert finder.classify(new_rows).unfamiliar.tolist() == [True, True]
    finder.restore({**finder.labels, **dict.fromkeys(range(N_ROWS - 3, N_ROWS), "spike")})
    assert finder.classify(new_rows).unfamiliar.tolist() == [False, True]


def test_classify_ignores_unseen_values_in_high_cardinality_column():
    def generate_names(n):
        return pl.DataFrame({"name": [f"n{v}" for v in rng.zipf(1.2, n)], "x": rng.normal(size=n)})

    assert (
        make_labelled_finder(generate_names(N_ROWS))
        .classify(generate_names(N_ROWS))
        .unfamiliar.mean()
        < 0.05
    )


@pytest.mark.parametrize(
    "text", ["the quick brown fox", "内核恐慌", "disk controller firmware melted"]
)
def test_classify_flags_out_of_distribution_text(text):
    templates = "session opened for the user {} on port {}", "wrote {} blocks to the disk in {} ms"

    def generate_lines(n):
        return [templates[i % 2].format(*rng.integers(10_000, size=2)) for i in range(n)]

    finder = make_labelled_finder(pl.DataFrame({"line": generate_lines(N_ROWS)}))
    unfamiliar = finder.classify(pl.DataFrame({"line": [text, *generate_lines(500)]})).unfamiliar
    assert unfamiliar[0]
    assert unfamiliar[1:].mean() < 0.03
