"""A model's answers stay marked as such in every output, and never count as people's labels."""

import polars as pl
import pytest

import rarefind
from rarefind import Project
from rarefind.project.live.run import StreamRunner
from rarefind.sources.spec import SourceSpec
from rarefind.web.overview import build_overview
from rarefind.web.report import render_report


@pytest.fixture
def project(parcels_csv):
    """People have confirmed a model on letters and boxes. Only the model has named the tubes."""
    truth = pl.read_csv(parcels_csv)["kind"].replace({"tube": "invented", "anvil": "box"})
    spec = SourceSpec(parcels_csv, ignore=["kind"])
    with Project.create(parcels_csv.with_suffix(".rarefind"), spec) as project:
        project.consult(lambda request: truth[int(request.id)], 60, "tiny")
        for name, label_count in ("letter", 8), ("box", 4):
            for item in [i for i, label in project.guesses().items() if label == name][
                :label_count
            ]:
                project.annotation_store.record_answers("label", {item: name})
        assert project.agreement().trusted and "invented" in project.guesses().values()
        yield project


def test_proposed_class_is_listed_with_its_origin(project):
    summary = project.classes()[-1]
    assert (summary.name, summary.labelled) == ("invented", 0)
    assert summary.model_labelled > 0 and summary.predicted >= 15 and summary.examples
    assert [proposed_class.name for proposed_class in build_overview(project).proposed_classes] == [
        "invented"
    ]
    assert "proposed by the model" in (report := render_report(project))
    assert "A model gave 60 further answers" in report


def test_history_flags_withdrawn_model_labels(project):
    def list_flags():
        return {a.withdrawn for a in project.history(None) if a.author_role == "model"}

    assert list_flags() == {False}
    project.withdraw_guesses()
    assert list_flags() == {True}
    project.undo()
    assert list_flags() == {False}


def test_saved_classifier_reports_model_label_count(project, tmp_path):
    contents = " ".join(project.save(tmp_path / "parcels.model"))
    assert "people labelled 12, and the model tiny labelled" in contents
    classifier = rarefind.load(tmp_path / "parcels.model")
    assert (
        classifier.proposed_classes == ["invented"]
        and not classifier.is_unusual_by_class["invented"]
    )


def test_stream_stores_model_labels_separately_and_can_withdraw_them(
    project, parcels_csv, tmp_path
):
    table, alarms = pl.read_csv(parcels_csv), []
    is_tube = pl.col("kind") == "tube"
    pl.concat([table.filter(~is_tube), table.filter(is_tube)]).write_csv(
        new := tmp_path / "new.csv"
    )
    start = project.backend.build_classifier()
    with Project.create_live(tmp_path / "w.rarefind", SourceSpec(new), start=start) as stream:
        StreamRunner(stream, alarms.extend, print, grouped=False).watch_to_end()
        assert stream.build_status().classes == {"letter": 8, "box": 4}
        assert set(stream.guesses().values()) == {"letter", "box"}
        assert "invented" not in {alarm["class"] for alarm in alarms}
        assert any(int(alarm["id"]) >= 380 for alarm in alarms), "the tubes raised no alarm"
        assert len(stream.backend.build_classifier().model_labels) == len(stream.guesses())
        stream.withdraw_guesses()
        classifier = stream.backend.build_classifier()
        assert (len(classifier.classifier_.examples.classes), classifier.model_labels) == (12, {})


def test_export_includes_origin_of_each_label(project, tmp_path):
    unanswered = [str(row) for row in range(400) if str(row) not in project.guesses()]
    project.import_labels(pl.DataFrame({"id": unanswered[:1], "label": "box"}))
    project.decide(unanswered[1], "box")
    project.export(tmp_path / "out.csv")
    counts = pl.read_csv(tmp_path / "out.csv")["rarefind_origin"].drop_nulls().value_counts()
    assert dict(counts.rows()) == {"answer": 12, "import": 1, "decision": 1}
