import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from rarefind import PoolExhausted, Project, RarefindError
from rarefind.sources.spec import SourceSpec


@pytest.fixture
def project(parcels_csv, tmp_path):
    with Project.create(
        tmp_path / "p.rarefind", SourceSpec(parcels_csv, ignore=["kind"])
    ) as project:
        yield project


@pytest.fixture
def true_labels(parcels_csv):
    return dict(enumerate(pl.read_csv(parcels_csv)["kind"]))


@pytest.fixture
def labelled_project(project, true_labels):
    for kind in sorted(set(true_labels.values())):
        project.teach(get_class_rows(true_labels, kind)[-1], kind)
    answer_questions(project, true_labels, 11)
    return project


def answer_questions(project, true_labels, n):
    for _ in range(n):
        item = project.ask().id
        project.teach(item, true_labels[int(item)])


def get_class_rows(true_labels, kind):
    return [row for row in true_labels if true_labels[row] == kind]


def test_reopened_project_selects_same_questions(project, true_labels, tmp_path):
    def get_questions_from_copy():
        shutil.rmtree(tmp_path / "copy.rarefind-cache", ignore_errors=True)
        with Project.open(shutil.copy(project.path, tmp_path / "copy.rarefind")) as copy:
            return copy.questions(3)

    steps = [
        lambda: answer_questions(project, true_labels, 8),
        lambda: (project.skip(project.ask().id), project.junk(project.ask().id)),
        lambda: project.teach(next(iter(project.labels)), "odd"),
        lambda: (project.merge("odd", "letter"), project.ask(), project.undo()),
        lambda: (
            project.rename("odd", "a"),
            project.revisit(),
            answer_questions(project, true_labels, 2),
        ),
    ]
    for step in steps:
        step()
        assert get_questions_from_copy() == project.questions(3)


def test_origin_distinguishes_queried_from_user_chosen_items(project):
    questions = project.questions(2, record=True)
    other_id = next(str(row) for row in range(3) if str(row) not in [q.id for q in questions])
    with Project.open(project.path) as reopened:
        queried_action, chosen_action = (
            reopened.teach(questions[1].id, "a"),
            reopened.teach(other_id, "a"),
        )
    assert (queried_action.origin, queried_action.reason) == ("question", questions[1].reason)
    assert (chosen_action.origin, chosen_action.reason) == ("chosen", "")


def test_label_from_other_connection_updates_model(labelled_project):
    question = labelled_project.ask()
    with Project.open(labelled_project.path) as other:
        other.teach(question.id, "from elsewhere")
    assert labelled_project.ask().id != question.id
    assert labelled_project.item(question.id).label == "from elsewhere"


def test_concurrent_reads_and_writes_are_thread_safe(labelled_project, true_labels):
    rows = [row for row in true_labels if str(row) not in labelled_project.labels][:12]
    with ThreadPoolExecutor(4) as threads:
        jobs = [
            threads.submit(labelled_project.teach, row, true_labels[row], f"key {row}")
            for row in rows * 2
        ]
        jobs += [
            threads.submit(read_method)
            for read_method in (
                labelled_project.ask,
                labelled_project.status,
                labelled_project.classes,
            )
            * 3
        ]
    for job in jobs:
        job.result()
    assert len(labelled_project.history(None)) == labelled_project.status().labelled == 27


@pytest.mark.parametrize("item", ["400", "-1", "007", "1.0", "x", "\udc80"])
def test_teach_many_rejects_unknown_id(project, item):
    with pytest.raises(RarefindError, match="has no item"):
        project.teach_many([0, item], "a")
    assert not project.labels


def test_item_has_anomalous_cell_first_and_labelled_neighbours(labelled_project, true_labels):
    item = labelled_project.item(get_class_rows(true_labels, "anvil")[0])
    first_cell = item.cells[0]
    assert (first_cell.column, first_cell.note[:14]) == ("weight", "higher than 99")
    assert first_cell.bar == len(first_cell.histogram) - 1
    assert sum(first_cell.histogram) == pytest.approx(1, abs=1e-3)
    assert item.cells[-1].role == "ignored"
    assert all(
        neighbour.label == labelled_project.labels[neighbour.id] for neighbour in item.neighbours
    )
    assert item.predicted == "anvil"
    json.dumps(asdict(item), allow_nan=False)


def test_views_work_without_labels(project, tmp_path):
    assert project.ask().suggested is None
    assert project.item(0).predicted is None
    assert project.classes() == project.doubts() == project.marked("junk") == []
    assert {point.predicted for point in project.map()} == {None}
    project.export(tmp_path / "out.parquet")
    assert pl.read_parquet(tmp_path / "out.parquet")["rarefind_predicted"].null_count() == 400
    with pytest.raises(RarefindError, match="Label at least one"):
        project.predict(project.status().source, tmp_path / "new.csv")


def test_more_like_results_are_labelled_and_undone_as_one_action(labelled_project, true_labels):
    before = labelled_project.labels
    cards = labelled_project.more_like("TUBE", 5)
    ids = [card.id for card in cards]
    assert {card.highlights[0][0] for card in cards} == {"length"}
    assert [true_labels[int(item)] for item in ids] == ["tube"] * 5
    assert labelled_project.teach_many(ids, "tube").count == 5
    assert [card.id for card in labelled_project.marked("labelled", 5, "tube")] == ids[::-1]
    labelled_project.undo()
    assert labelled_project.labels == before


def test_small_map_includes_and_separates_rare_classes(labelled_project):
    points = labelled_project.map(90)
    assert len(points) <= 90
    assert {p.predicted for p in points if p.label is None} == set(
        labelled_project.status().classes
    )
    coordinates, names = (
        np.array([(p.x, p.y) for p in points]),
        np.array([p.predicted for p in points]),
    )
    assert 0 <= coordinates.min() < coordinates.max() <= 1
    nearest = np.linalg.norm(coordinates - coordinates[:, None], axis=2).argsort()[:, 1]
    assert np.mean(names[nearest] == names) > 0.85


def test_map_coordinates_are_stable_after_new_label(labelled_project):
    before = {point.id: (point.x, point.y) for point in labelled_project.map(60)}
    unsampled_id = next(str(row) for row in range(400) if str(row) not in before)
    labelled_project.teach(unsampled_id, "late")
    after = {point.id: (point.x, point.y) for point in labelled_project.map(60)}
    assert after.pop(unsampled_id) in before.values()
    assert after == before


def test_predicted_counts_sum_to_pool_size(labelled_project):
    classes = labelled_project.classes()
    assert sum(c.predicted for c in classes) == 400
    assert [c.name for c in classes] == [step.name for step in labelled_project.discovery()]
    assert all(card.label == c.name for c in classes for card in c.examples)


@pytest.mark.parametrize(
    ("text", "predicate"),
    [
        ("ANVIL", pl.col("kind") == "anvil"),
        ("weight > 1000", pl.col("weight") > 1000),
        ('tube Depot="north" length>=90', (pl.col("length") >= 90) & (pl.col("depot") == "north")),
        ("(.*", pl.lit(False)),
        ("", pl.lit(False)),
    ],
)
def test_search_matches_polars_filter(project, parcels_csv, text, predicate):
    rows = pl.read_csv(parcels_csv).with_row_index().filter(predicate)["index"]
    assert [card.id for card in project.search(text)] == list(map(str, rows))


def test_search_ranks_id_match_first(project):
    assert project.search("123")[0].id == "123"


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.jsonl"])
def test_export_includes_all_rows_with_labels_and_predictions(
    labelled_project, parcels_csv, true_labels, tmp_path, monkeypatch, name
):
    monkeypatch.setattr("rarefind.project.local.model.PREDICTION_CHUNK_ROWS", 150)
    junk = labelled_project.junk(labelled_project.ask().id).ids
    assert labelled_project.export(tmp_path / name).rows == 400
    readers = {"out.csv": pl.read_csv, "out.parquet": pl.read_parquet, "out.jsonl": pl.read_ndjson}
    rows, source = readers[name](tmp_path / name), pl.read_csv(parcels_csv)
    assert rows.select(source.columns).equals(source)
    assert rows["rarefind_id"].to_list() == list(range(400))
    assert rows["rarefind_label"].to_list() == [
        labelled_project.labels.get(str(row)) for row in true_labels
    ]
    assert rows["rarefind_junk"].arg_true().to_list() == [int(junk[0])]
    assert (rows["rarefind_predicted"] == rows["kind"]).mean() > 0.95
    assert rows["rarefind_confidence"].is_between(0, 1).all()


def test_predict_matches_columns_by_name_and_agrees_with_export(
    labelled_project, parcels_csv, tmp_path
):
    new = pl.read_csv(parcels_csv).drop("kind").reverse()
    new.select(new.columns[::-1]).rename(str.upper).write_csv(tmp_path / "new.csv", separator=";")
    labelled_project.predict(tmp_path / "new.csv", tmp_path / "new.parquet")
    labelled_project.export(tmp_path / "all.parquet")
    exported_frame, predicted_frame = (
        pl.read_parquet(tmp_path / name) for name in ("all.parquet", "new.parquet")
    )
    assert exported_frame["rarefind_predicted"].equals(
        predicted_frame["rarefind_predicted"].reverse()
    )


def test_predict_uses_source_options_and_preserves_ids(tmp_path):
    rows = [f"{n}a;{'Łódź' if n % 2 else 'Plzeň'}" for n in range(20)]
    for name, lines in ("old.csv", rows), ("new.csv", rows[3:5]):
        (tmp_path / name).write_text("\n".join(["code;town", *lines]), encoding="cp1250")
    spec = SourceSpec(tmp_path / "old.csv", id="code", encoding="cp1250")
    with Project.create(tmp_path / "p.rarefind", spec) as project:
        project.teach("0a", "Czech"), project.teach("1a", "Polish")
        project.predict(tmp_path / "new.csv", tmp_path / "out.csv")
    written = pl.read_csv(tmp_path / "out.csv").select("town", "rarefind_id", "rarefind_predicted")
    assert written.rows() == [("Łódź", "3a", "Polish"), ("Plzeň", "4a", "Czech")]


def test_predict_rejects_output_that_is_source_or_project(labelled_project, parcels_csv, tmp_path):
    (tmp_path / "link.csv").symlink_to(parcels_csv)
    new = Path(shutil.copy(parcels_csv, tmp_path / "new.csv"))
    project_copy = Path(shutil.copy(labelled_project.path, tmp_path / "project.csv"))
    for output in (parcels_csv, tmp_path / "link.csv", new, project_copy):
        before = output.read_bytes()
        with pytest.raises(RarefindError, match="another name"):
            labelled_project.predict(new, output)
        assert output.read_bytes() == before


def test_audit_hides_and_freezes_predictions_and_intervals_cover_true_counts(
    labelled_project, true_labels
):
    labelled_project.start_audit(60)
    initial_counts = {c.name: c.predicted for c in labelled_project.audit().classes}
    assert (labelled_project.ask().criterion, labelled_project.ask().suggested) == ("audit", None)
    answer_questions(labelled_project, true_labels, 60)
    labelled_project.rename("tube", "roll")
    report = labelled_project.audit()
    assert (report.answered, report.running, labelled_project.history()[1].origin) == (
        60,
        False,
        "audit",
    )
    for class_audit in report.classes:
        name = class_audit.name.replace("roll", "tube")
        assert class_audit.predicted == initial_counts[name]
        assert (
            class_audit.count.low
            <= len(get_class_rows(true_labels, name))
            <= class_audit.count.high
        )
    assert 0 < report.unfound_share < 0.15
    assert labelled_project.ask().criterion != "audit"


def test_audit_ignores_items_labelled_out_of_order(labelled_project):
    labelled_project.start_audit(30)
    labelled_project.teach(labelled_project.questions(30)[-1].id, "sought")
    assert labelled_project.audit().answered == 0
    labelled_project.end_audit()
    assert labelled_project.ask().criterion != "audit"


def test_exhausted_pool_raises_and_advises_stopping(tmp_path):
    (tmp_path / "few.csv").write_text("size\n1.5\n2.5\n2.5\n")
    with Project.create(tmp_path / "few.rarefind", tmp_path / "few.csv") as project:
        project.teach_many([0, 1], "a")
        with pytest.raises(PoolExhausted):
            project.ask()
        project.teach(2, "a")
        assert project.status().advice.startswith("Stop")


@pytest.mark.parametrize("options", [{"id": "depot"}, {"labels": "nope"}, {"path": "absent.csv"}])
def test_failed_create_leaves_no_files(parcels_csv, tmp_path, options):
    with pytest.raises(RarefindError):
        Project.create(tmp_path / "p.rarefind", SourceSpec(**{"path": parcels_csv} | options))
    assert list(tmp_path.iterdir()) == [parcels_csv]


def test_status_command_imports_no_slow_modules(labelled_project):
    labelled_project.start_audit(10)
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "rarefind",
        "status",
        labelled_project.path,
    ]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert not {"numpy", "polars", "sklearn", "numba", "fastapi"} & set(imported)


def test_all_dtypes_support_display_search_storage_and_export(tmp_path):
    n = pl.int_range(30)
    table = pl.select(
        (n * 1.5).replace([0.0, 1.5, 3.0], [float("nan"), float("inf"), None]).alias("size"),
        (n % 2 == 0).alias("flag"),
        price=(n / 4).cast(pl.Decimal(10, 2)),
        at=pl.from_epoch(n * 10**6).dt.replace_time_zone("Europe/Oslo"),
        day=(n * 40).cast(pl.Date),
        hour=(n * 10**12).cast(pl.Time),
        took=pl.duration(seconds=n**2),
        tags=pl.concat_list(pl.lit("a"), (n % 3).cast(str)),
        vector=pl.concat_list(n * 0.5, n * 2.0),
        raw=pl.lit(b"\xff\x00"),
        nothing=pl.lit(None),
        sort=(n % 3).cast(str).cast(pl.Categorical),
    )
    table.write_parquet(tmp_path / "t.parquet")
    with Project.create(tmp_path / "p.rarefind", tmp_path / "t.parquet") as project:
        project.teach_many([0, 1, 2], "a")
        project.teach(29, "b")
        for row in range(4):
            item = project.item(row)
            assert sorted(cell.position for cell in item.cells) == list(range(12))
            json.dumps(asdict(item), allow_nan=False)
        assert [card.id for card in project.search("day>1973-02-01 price>7")] == ["29"]
        assert project.search("absent") == []
        for name in "out.csv", "out.jsonl", "out.parquet":
            assert project.export(tmp_path / name, labelled_only=True).rows == 4
            assert project.export(tmp_path / name).rows == 30
    assert pl.read_parquet(tmp_path / "out.parquet")[table.columns].equals(table)
