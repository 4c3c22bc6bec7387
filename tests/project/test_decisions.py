"""Column roles, unusual flags, keyboard shortcuts and authors are recorded in the log."""

import numpy as np
import polars as pl
import pytest

from rarefind import Project, RarefindError
from rarefind.project.live.run import StreamRunner
from rarefind.project.store.annotation_store import AnnotationStore
from rarefind.project.store.database import ProjectDatabase
from rarefind.sources.spec import SourceSpec


@pytest.fixture
def annotation_store(tmp_path):
    with AnnotationStore(ProjectDatabase.create(tmp_path / "p.rarefind", [])) as annotation_store:
        yield annotation_store


def record_labels(annotation_store, *names):
    return [
        annotation_store.record_answers("label", {str(annotation_store.state.version): name}).number
        for name in names
    ]


@pytest.mark.parametrize("cluster", [False, True])
def test_set_role_matches_project_created_with_that_role(parcels_csv, tmp_path, cluster):
    pl.read_csv(parcels_csv).write_parquet(file := tmp_path / "parcels.parquet")
    kinds = pl.read_csv(parcels_csv)["kind"]
    with (
        Project.create(tmp_path / "a.rarefind", file, cluster=cluster) as project,
        Project.create(tmp_path / "b.rarefind", SourceSpec(file, ignore="kind")) as reference,
        Project.open(project.path) as other_project,
    ):
        for labelled_project in project, reference:
            for row in range(15):
                labelled_project.teach(row, kinds[row])
            labelled_project.skip(20), labelled_project.junk(21)
        before = project.get_cards(range(30))
        assert (
            other_project.set_role("KIND", "ignored").text == "Changed the role of kind to ignored"
        )
        assert project.get_roles() == reference.get_roles()
        assert project.get_cards(range(30)) == reference.get_cards(range(30)) != before
        project.undo()
        assert project.get_cards(range(30)) == before


def test_labels_match_rows_after_role_change_and_reorder(parcels_csv, tmp_path):
    with Project.create(tmp_path / "p.rarefind", parcels_csv) as project:
        project.teach(3, "mine")
        weight = project.source.take([3])["weight"][0]
        project.set_role("weight", "category")
        project.set_role("length", "ignored")
    pl.read_csv(parcels_csv, infer_schema=False).reverse().write_csv(parcels_csv)
    with Project.open(project.path) as project:
        project.export(tmp_path / "out.csv")
        assert project.status().unmatched == []
    rows = pl.read_csv(tmp_path / "out.csv", infer_schema=False).filter(rarefind_label="mine")
    assert rows.select("rarefind_id", "weight").rows() == [("3", weight)]


def test_set_role_ignores_only_text_column_and_adds_new_column(tmp_path):
    table = pl.DataFrame(
        {"x": np.arange(40) / 3, "note": [f"a note on {n} things" for n in range(40)]}
    )
    table.write_csv(file := tmp_path / "t.csv")
    Project.create(tmp_path / "p.rarefind", file).close()
    table.with_columns(y=-pl.col("x")).write_csv(file)
    with Project.open(tmp_path / "p.rarefind") as project:
        project.set_role("note", "ignored")
        project.set_role("y", "number")
        assert project.source.feature_roles == {"x": "number", "y": "number"}
        assert project.ask()


@pytest.mark.parametrize(
    ("column", "role", "message"),
    [
        ("wieght", "number", "Did you mean 'weight'"),
        ("weight", "colour", "is not a role"),
        ("weight", "number", "already"),
        ("weight", "ignored", "no column would be left"),
        ("weight", "image", "so it stays"),
        ("depot", "number", "should hold numbers"),
        ("depot", "embedding", "no embedding"),
        ("kind", "category", "holds labels"),
    ],
)
def test_invalid_role_is_rejected_and_not_logged(parcels_csv, tmp_path, column, role, message):
    spec = SourceSpec(parcels_csv, labels="kind", ignore=("length", "depot"))
    with Project.create(tmp_path / "p.rarefind", spec) as project:
        with pytest.raises(RarefindError, match=message):
            project.set_role(column, role)
        assert [action.kind for action in project.history()] == ["label"]


def test_set_role_applies_to_running_stream(tmp_path):
    (log := tmp_path / "log.csv").write_text("ms,code\n" + "20.5,200\n" * 30 + "20.5,404\n")
    alarms = []
    with Project.create_live(tmp_path / "w.rarefind", SourceSpec(log, ignore="code"), rate=1) as p:
        run = StreamRunner(p, lambda rows: alarms.extend(row["id"] for row in rows), print)
        run.watch_to_end()
        p.teach(0, "fine"), p.teach(30, "missing")
        p.set_role("code", "category")
        log.write_text(log.read_text() + "20.5,200\n20.5,404\n")
        run.watch_to_end()
    assert alarms == ["32"]


def test_normal_class_persists_through_undo_and_rename(annotation_store):
    first, _ = record_labels(annotation_store, "fine", "slow")
    annotation_store.undo(first)
    assert annotation_store.state.compute_unusual_flags() == {"slow": True}
    annotation_store.record_answers("label", {"0": "fnie"})
    assert annotation_store.state.compute_unusual_flags() == {"slow": True, "fnie": False}
    annotation_store.record_answers("label", {"0": "normal"})
    annotation_store.rename("normal", "calm")
    record_labels(annotation_store, "calm", "ok")
    annotation_store.record_answers("label", {"0": "slow"})
    assert annotation_store.state.compute_unusual_flags() == {
        "slow": True,
        "calm": False,
        "ok": False,
    }


def test_unusual_flag_persists_through_rename_and_is_undone_separately(annotation_store):
    record_labels(annotation_store, "fine", "slow")
    assert annotation_store.mark("SLOW", False).text == "Marked slow as normal"
    annotation_store.rename("slow", "batch")
    assert annotation_store.state.compute_unusual_flags() == {"fine": False, "batch": False}
    annotation_store.undo(), annotation_store.undo()
    assert (annotation_store.state.compute_unusual_flags(), len(annotation_store.labels)) == (
        {"fine": False, "slow": True},
        2,
    )


def test_shortcuts_persist_through_rename_undo_and_merge(annotation_store):
    first, *_ = record_labels(annotation_store, "a", "b", "c")
    annotation_store.rename("b", "bee")
    annotation_store.undo(first)
    assert annotation_store.state.compute_shortcuts() == {"bee": "2", "c": "3"}
    merge = annotation_store.merge("bee", "c").number
    record_labels(annotation_store, "d", "e")
    assert annotation_store.state.compute_shortcuts() == {"d": "1", "e": "2", "c": "3"}
    annotation_store.undo(merge)
    assert annotation_store.state.compute_shortcuts() == {"d": "1", "e": "2", "c": "3", "bee": "4"}


def test_assign_shortcut_swaps_pins_and_supports_undo(annotation_store):
    record_labels(annotation_store, *"abcdefghij")
    before = annotation_store.state.compute_shortcuts()
    entry_number = annotation_store.assign_shortcut("c", 1).number
    record_labels(annotation_store, *["frequent"] * 9)
    assert (
        annotation_store.state.compute_shortcuts()["c"],
        annotation_store.state.compute_shortcuts()["a"],
    ) == ("1", "3")
    annotation_store.undo(entry_number)
    assert annotation_store.state.compute_shortcuts()["c"] == before["c"]
    with pytest.raises(RarefindError, match="one digit"):
        annotation_store.assign_shortcut("c", "12")


def test_history_records_author_of_each_entry(parcels_csv, tmp_path):
    with Project.create(tmp_path / "p.rarefind", parcels_csv) as project:
        action = project.teach(0, "letter")
        with Project.open(project.path, author="night shift") as other:
            other.undo(action.number)
        assert [action.author for action in project.history()] == ["night shift", ""]


def test_create_append_and_predict_accept_frames(parcels_csv, tmp_path):
    frame = pl.read_csv(parcels_csv).drop("kind")
    with Project.create(
        tmp_path / "p.rarefind",
        pytest.importorskip("pandas").read_csv(parcels_csv).drop(columns="kind"),
    ) as project:
        project.teach(0, "letter")
        project.append(frame.head(5).with_columns(pl.col("weight") + 1))
    with Project.open(project.path) as project:
        assert project.predict(frame.head(3), tmp_path / "new.csv").rows == 3
        assert project.export(tmp_path / "all.csv").rows == 405
    with pytest.raises(RarefindError, match="no rows"):
        Project.create(tmp_path / "empty.rarefind", frame.clear())
    assert list(tmp_path.glob("empty*")) == []
