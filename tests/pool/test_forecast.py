import pytest
from hypothesis import given
from hypothesis import strategies as st

from rarefind import Project
from rarefind.pool.default.forecast import predict_new_class_probability

answer_sequences = st.lists(st.integers(0, 8), min_size=10, max_size=80)


def predict_probability(answers, imported=()):
    is_queried = [False] * len(imported) + [True] * len(answers)
    return predict_new_class_probability([*imported, *answers], is_queried)


@given(answer_sequences)
def test_forecast_rises_after_discovery_and_falls_after_repeat(answers):
    assert (
        predict_probability([*answers, answers[0]])
        < predict_probability(answers)
        < predict_probability([*answers, "new"])
    )


@given(answer_sequences)
def test_forecast_ignores_imported_label_count(answers):
    assert predict_probability(answers, [0, 1]) == predict_probability(answers, [0] * 500 + [1] * 3)
    assert predict_probability(answers, ["never met"] * 500) == predict_probability(answers)
    assert predict_probability(answers[:9], answers * 9) is None


def test_forecast_discounts_discoveries_of_imported_classes():
    assert predict_probability("abcdabcdabcd", "abcd") < predict_probability("abcdabcdabcd") / 3


def test_project_forecast_counts_only_queried_labels(tmp_path):
    (tmp_path / "x.csv").write_text("x\n" + "\n".join(str(i**1.5) for i in range(300)))
    with Project.create(tmp_path / "x.rarefind", tmp_path / "x.csv") as project:
        project.teach_many(range(50), "usual")
        assert project.status().chance_of_new_class is None
        for _ in range(12):
            project.teach(project.ask().id, "usual")
        status = project.status()
    assert status.chance_of_new_class == pytest.approx(
        predict_probability(["usual"] * 12, ["usual"])
    )
    assert status.advice.startswith("Go on")
