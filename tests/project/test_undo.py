"""An action is undone exactly, or the undo is rejected with its reason."""

import polars as pl
import pytest

from rarefind import Project, RarefindError
from rarefind.sources.spec import SourceSpec


@pytest.fixture
def table(parcels_csv):
    return pl.read_csv(parcels_csv)


@pytest.fixture
def project(parcels_csv):
    with Project.create(parcels_csv.with_suffix(".rarefind"), parcels_csv) as project:
        for item, label in enumerate(["strain", "power", "wear"]):
            project.teach(item, label)
        yield project


@pytest.fixture
def extra_file(table, tmp_path):
    table.head(5).with_columns(pl.col("weight") + 1).write_csv(path := tmp_path / "extra.csv")
    return path


@pytest.mark.parametrize("method", ["merge", "rename"])
def test_undo_after_name_reuse_keeps_classes_distinct(project, method):
    action = getattr(project, method)("strain", "power" if method == "merge" else "load")
    project.teach(3, "strain")
    with pytest.raises(RarefindError, match="Two classes would be called 'strain'"):
        project.undo(action.number)
    project.rename("strain", "heat")
    project.undo(action.number)
    assert project.labels == {"0": "strain", "1": "power", "2": "wear", "3": "heat"}


def test_undo_rename_preserves_later_labels_and_description(project):
    action = project.rename("wear", "abrasion")
    project.teach(3, "abrasion"), project.describe("abrasion", "worn tool")
    project.undo(action.number)
    assert project.labels["3"] == "wear"
    assert (
        project.annotation_store.state.get_label_classes(["wear"])["wear"].description
        == "worn tool"
    )


@pytest.mark.parametrize(
    "steps",
    [
        [("teach", 5, "wear"), ("teach", 5, "power")],
        [("teach", 5, "wear"), ("junk", 5)],
        [("junk", 5), ("teach", 5, "wear")],
        [("rename", "wear", "x"), ("rename", "x", "y")],
        [("mark", "wear", True), ("mark", "wear", False)],
        [("set_role", "depot", "ignored"), ("set_role", "depot", "category")],
    ],
    ids=lambda steps: f"{steps[0][0]}-{steps[1][0]}",
)
def test_undo_of_replaced_action_names_the_replacement(project, steps):
    first, second = (getattr(project, method)(*arguments) for method, *arguments in steps)
    with pytest.raises(RarefindError, match=f"Action {second.number} .* came after it"):
        project.undo(first.number)
    project.undo(second.number), project.undo(first.number)
    assert project.labels == {"0": "strain", "1": "power", "2": "wear"}


def test_undo_import_removes_imported_labels(project):
    before = project.labels
    project.import_labels(pl.DataFrame({"id": [7, 8], "label": ["wear", "heat"]}))
    assert project.undo().text == "Undid: Imported 2 labels"
    assert project.labels == before


def test_undo_after_append_removes_its_rows_and_redo_restores_them(project, extra_file):
    project.append(extra_file)
    cells = project.item(402).cells
    undo = project.undo()
    assert (undo.text, len(project.labels)) == ("Undid: Appended extra.csv (5 items)", 3)
    with Project.open(project.path) as reopened:
        assert len(reopened.source) == reopened.build_status().items == 400
        reopened.undo(undo.number)
    assert project.item(402).cells == cells


def test_undo_append_is_rejected_while_its_items_have_answers(project, extra_file, table):
    append = project.append(extra_file)
    answer = project.teach(401, "heat")
    with pytest.raises(RarefindError, match=f"action {answer.number} answered its item 401"):
        project.undo(append.number)
    project.undo()
    later_append = project.append(table.tail(3).with_columns(pl.col("weight") + 2))
    with pytest.raises(RarefindError, match=f"Action {later_append.number} .* came after it"):
        project.undo(append.number)
    assert project.build_status().items == 408


def test_undo_append_removes_the_labels_in_its_column(parcels_csv, extra_file, tmp_path):
    with Project.create(tmp_path / "p.rarefind", SourceSpec(parcels_csv, labels="kind")) as project:
        for _ in range(2):
            project.append(extra_file)
            assert len(project.labels) == 405
            project.undo()
            assert (len(project.labels), project.build_status().unmatched) == (400, [])


def test_undo_append_with_repeated_key_acts_once(project, extra_file):
    project.append(extra_file)
    assert project.undo(key="press").number == project.undo(key="press").number
    assert (project.build_status().items, len(project.labels)) == (400, 3)


@pytest.mark.parametrize("method", ["relink", "invite"])
def test_undo_after_irreversible_action_gives_the_remedy(project, parcels_csv, method):
    if method == "relink":
        project.relink(parcels_csv)
    else:
        project.invite("cy")
    with pytest.raises(RarefindError, match=f"cannot be undone.*rarefind {method}"):
        project.undo()
    assert len(project.labels) == 3 and not project.build_status().can_undo


@pytest.mark.parametrize("copy_name", ["copy.csv", "sorted.parquet", "export.csv"])
def test_append_rejects_a_copy_of_the_source(project, table, tmp_path, copy_name):
    table.write_csv(tmp_path / "copy.csv")
    table.sort("weight").write_parquet(tmp_path / "sorted.parquet")
    project.export(tmp_path / "export.csv")
    with pytest.raises(RarefindError, match="in the project already"):
        project.append(tmp_path / copy_name)
    assert project.build_status().items == 400
