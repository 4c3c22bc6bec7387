"""The advice to stop is given only with sufficient evidence."""

import numpy as np
import polars as pl
import pytest

from rarefind import Finder, Project
from rarefind.pool.default.forecast import predict_new_class_probability
from rarefind.project.review.stopping import COULD_STOP

rng = np.random.default_rng(0)
TRUE_LABELS = ["hen"] * 900 + ["duck"] * 100 + ["hen"] * 195 + ["emu"] * 5
FEATURES = rng.normal(size=(1200, 3))
FEATURES[900:1000, 0] += 9
FEATURES[-5:, 2] += 10


def answer_questions(project, n, **options):
    for _ in range(n):
        project.teach(item := project.ask(**options).id, TRUE_LABELS[int(item)])


@pytest.fixture
def stoppable_project(tmp_path):
    """A project on hens and ducks, at the first advice to stop."""
    for name, rows in ("old", FEATURES[:1000]), ("new", FEATURES[1000:]):
        pl.DataFrame(rows, ["mass", "width", "shell"], orient="row").write_csv(
            tmp_path / f"{name}.csv"
        )
    with Project.create(tmp_path / "eggs.rarefind", tmp_path / "old.csv") as project:
        while project.status().advice != COULD_STOP:
            assert len(project.labels) < 150
            answer_questions(project, 1)
        yield project


def test_stop_advice_follows_both_classes_and_survives_reopening(stoppable_project):
    assert len(stoppable_project.labels) >= 100
    assert set(stoppable_project.labels.values()) == {"hen", "duck"}
    with Project.open(stoppable_project.path) as other:
        assert other.status(wait=False).advice_code == "unchecked"
        assert other.status().advice == COULD_STOP


def test_appended_anomalies_withdraw_stop_advice(stoppable_project, tmp_path):
    stoppable_project.append(tmp_path / "new.csv")
    advice = stoppable_project.status().advice
    assert advice.startswith("Go on")
    assert (
        f"item {stoppable_project.ask().id}: shell is far above every other row (5 such rows)"
        in advice
    )


@pytest.mark.parametrize("how", ["search", "audit", "relabel"])
def test_new_class_from_any_origin_withdraws_stop_advice_until_undone(stoppable_project, how):
    if how == "audit":
        stoppable_project.start_audit(5)
    unlabelled = next(row for row in range(1000) if str(row) not in stoppable_project.labels)
    item = {
        "search": unlabelled,
        "audit": stoppable_project.ask().id,
        "relabel": next(iter(stoppable_project.labels)),
    }[how]
    stoppable_project.teach(item, "goose")
    assert "a new class came up lately" in stoppable_project.status().advice
    stoppable_project.undo()
    assert stoppable_project.status().advice == COULD_STOP


def test_tails_of_dense_pool_leave_no_unasked_group():
    x, colour = rng.normal(size=8000), rng.choice(["red", "green", "blue", "grey"], 8000)
    finder = Finder(pl.DataFrame({"x": x, "y": x + rng.normal(0, 0.1, 8000), "colour": colour}))
    for _ in range(25):
        finder.teach(finder.ask(), "usual")
    assert finder.remainder().unasked == []


def test_rename_keeps_stop_advice(stoppable_project):
    stoppable_project.rename("hen", "chicken")
    assert stoppable_project.status().advice == COULD_STOP


def test_advice_is_unchecked_without_source(stoppable_project, tmp_path):
    (tmp_path / "old.csv").unlink()
    with Project.open(stoppable_project.path) as other:
        assert other.status().advice_code == "unchecked"


def test_forecast_counts_only_exploration_answers(stoppable_project):
    asked = list(stoppable_project.labels.values())
    stoppable_project.teach_many(
        sorted({*map(str, range(50))} - {*stoppable_project.labels}), "hen"
    )
    assert stoppable_project.status().chance_of_new_class == predict_new_class_probability(
        asked, [True] * len(asked)
    )
    before = stoppable_project.status().chance_of_new_class
    while (question := stoppable_project.ask(collect="duck")).criterion != "collect":
        answer_questions(stoppable_project, 1, collect="duck")
        before = stoppable_project.status().chance_of_new_class
    assert stoppable_project.teach(question.id, "duck").reason == "the likeliest to be duck"
    assert stoppable_project.status().chance_of_new_class == before


def test_log_with_only_normal_labels_gets_no_stop_advice(real_data_directory, tmp_path):
    lines = (real_data_directory / "logs/BGL.log").read_text().splitlines()
    pl.DataFrame({"line": lines}).write_csv(tmp_path / "log.csv")
    with Project.create(tmp_path / "log.rarefind", tmp_path / "log.csv") as project:
        for _ in range(130):
            project.teach(project.ask().id, "normal")
            assert project.status().advice.startswith("Go on")
