"""An id means one item: in an import, a search, and an answer to what was shown."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from PIL import Image
from typer.testing import CliRunner

from rarefind import Project, RarefindError
from rarefind.cli import app
from rarefind.sources.spec import SourceSpec


@pytest.fixture
def people():
    """A table whose `id` is one more than its row number."""
    return pl.DataFrame({"id": range(1, 201), "kg": np.random.default_rng(0).normal(70, 9, 200)})


def create_project(tmp_path, table, name="p", cluster=False, **options):
    table.write_parquet(source := tmp_path / f"{name}.parquet")
    return Project.create(
        tmp_path / f"{name}.rarefind", SourceSpec(source, **options), cluster=cluster
    )


def export_labels(project, column):
    project.export(path := project.path.with_suffix(".jsonl"), labelled_only=True)
    return dict(pl.read_ndjson(path).select(column, "rarefind_label").rows())


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.mark.parametrize("cluster", [False, True])
def test_import_and_search_use_the_id_column(tmp_path, people, cluster):
    (labels := tmp_path / "labels.csv").write_text("ID;Label\n1;light\n2.0;heavy\n200;heavy\n")
    with create_project(tmp_path, people, cluster=cluster) as project:
        project.import_labels(labels)
        assert export_labels(project, "id") == {1: "light", 2: "heavy", 200: "heavy"}
        titles = [card.title for card in project.search("25")]
        assert titles[:2] == ["id 25 (row 24)", "id 26 (row 25)"]
        assert project.teach(9, "light").text == "Labelled id 10 (row 9) as light"


@pytest.mark.parametrize(
    ("column", "expected"), [("order_id", 5), ("row", 6), ("rarefind_id", 6), ("id", None)]
)
def test_import_rejects_an_id_that_could_be_a_key_or_a_row(tmp_path, people, column, expected):
    labels = pl.DataFrame({column: [5], "label": ["x"]})
    with create_project(tmp_path, people.rename({"id": "order_id"})) as project:
        if expected is None:
            with pytest.raises(RarefindError, match="could mean two rows, 5 and 4"):
                project.import_labels(labels)
        else:
            project.import_labels(labels)
            assert export_labels(project, "order_id") == {expected: "x"}


@pytest.mark.parametrize(("key", "message"), [(7, "could mean two rows"), (0, "no row whose id")])
def test_import_with_repeated_or_unknown_key_saves_nothing(tmp_path, people, key, message):
    with create_project(tmp_path, people.with_columns(pl.col("id").replace(8, 7))) as project:
        with pytest.raises(RarefindError, match=message):
            project.import_labels(pl.DataFrame({"id": [1, key], "label": "x"}))
        assert project.labels == {}


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".jsonl"])
@pytest.mark.parametrize("has_key", [False, True])
def test_import_of_export_restores_labels_and_junk(tmp_path, people, suffix, has_key):
    table = people if has_key else people.drop("id")
    with create_project(tmp_path, table) as first, create_project(tmp_path, table, "q") as second:
        first.teach(3, "heavy"), first.junk(4)
        first.export(export := tmp_path / f"export{suffix}")
        assert second.import_labels(export).text == "Imported 1 label and 1 junk mark"
        assert (second.labels, second.item(4).standing) == ({"3": "heavy"}, "junk")


def test_import_of_export_from_reordered_table_never_shifts_labels(tmp_path, people):
    with create_project(tmp_path, people) as project:
        project.teach(3, "heavy")
        project.export(export := tmp_path / "export.csv")
    with create_project(tmp_path, people.reverse(), "keyed") as keyed:
        keyed.import_labels(export)
        assert export_labels(keyed, "id") == {4: "heavy"}
    with (
        create_project(tmp_path, people.reverse().drop("id"), "unkeyed") as unkeyed,
        pytest.raises(RarefindError, match="its ids are not this project's"),
    ):
        unkeyed.import_labels(export)


def write_log(path, day):
    lines = (f"2026-03-0{day} 10:00:{second:02} INFO request {second} ok\n" for second in range(60))
    path.write_text("".join(lines))


@pytest.mark.parametrize("command", ["ask", "show", "search"])
def test_teach_after_rotation_is_rejected_until_the_item_is_shown_again(tmp_path, command):
    write_log(log := tmp_path / "app.log", 1)
    Project.create(path := tmp_path / "p.rarefind", log).close()
    output = run_command(command, path, *([] if command == "ask" else ["7"])).output
    item = output.split("\t")[0] if command == "ask" else "7"
    write_log(log, 2)
    shutil.rmtree(tmp_path / "p.rarefind-cache")
    assert "has other content" in str(run_command("teach", path, item, "disk error").exception)
    run_command("show", path, item)
    assert run_command("teach", path, item, "usual").exit_code == 0


def test_teach_after_image_is_replaced_is_rejected(tmp_path):
    (directory := tmp_path / "images").mkdir()
    for index, pixels in enumerate(np.random.default_rng(0).integers(256, size=(6, 8, 8))):
        Image.fromarray(pixels.astype(np.uint8)).save(directory / f"{index}.png")
    spec = SourceSpec(directory, encoder="pixels")
    with Project.create(tmp_path / "p.rarefind", spec) as project:
        item = project.ask().id
        Image.new("L", (8, 8)).save(directory / item)
        project.export(tmp_path / "out.csv")
        with pytest.raises(RarefindError, match="has other content"):
            project.teach(item, "scratch")


@pytest.mark.parametrize(
    "edit",
    [pl.col("length") * 10, pl.lit("unknown").alias("length"), None],
    ids=["scaled", "replaced by text", "dropped"],
)
def test_labels_survive_edit_of_column_that_role_ignored(parcels_csv, tmp_path, edit):
    table = pl.read_csv(parcels_csv).with_columns(weight=pl.int_range(400) + 0.5)
    table.write_csv(parcels_csv)
    with Project.create(tmp_path / "p.rarefind", parcels_csv) as project:
        project.teach(0, "light"), project.teach(7, "heavy")
        project.set_role("length", "ignored")
    (table.drop("length") if edit is None else table.with_columns(edit)).reverse().write_csv(
        parcels_csv
    )
    with Project.open(project.path) as project:
        project.export(tmp_path / "out.csv")
    rows = pl.read_csv(tmp_path / "out.csv").drop_nulls("rarefind_label")
    assert rows.select("weight", "rarefind_label").rows() == [(7.5, "heavy"), (0.5, "light")]


def test_label_returns_with_row_that_was_absent_during_role_change(parcels_csv, tmp_path):
    table = pl.read_csv(parcels_csv)
    with Project.create(tmp_path / "p.rarefind", parcels_csv) as project:
        project.teach(0, "light")
        table[1:].write_csv(parcels_csv)
        project.set_role("length", "ignored")
        assert project.build_status().unmatched == ["0"]
        table.write_csv(parcels_csv)
        project.export(tmp_path / "out.csv")
        assert project.build_status().unmatched == []


def test_relink_keeps_the_query(tmp_path):
    with closing(sqlite3.connect(source := tmp_path / "one.sqlite")) as database, database:
        database.execute("CREATE TABLE t (k INTEGER, v REAL, secret TEXT)")
        database.executemany("INSERT INTO t VALUES (?, ?, 's')", [(k, k / 7) for k in range(300)])
    spec = SourceSpec(source, id="k", query="SELECT k, v FROM t WHERE k < 100")
    with Project.create(tmp_path / "p.rarefind", spec) as project:
        assert project.relink(source.rename(tmp_path / "two.db")).text.endswith("(100 items)")
        assert project.source.names == ["k", "v"]


def test_relink_keeps_the_reading_options_of_a_moved_file(tmp_path):
    (source := tmp_path / "one.csv").write_text(
        "kg\n" + "".join(f'"{n},250"\n' for n in range(1, 40))
    )
    with Project.create(tmp_path / "p.rarefind", SourceSpec(source, decimal=",")) as project:
        project.teach(3, "heavy")
        project.relink(source.rename(tmp_path / "two.csv"))
        assert (project.build_status().unmatched, project.source.read_values([3]).item()) == (
            [],
            4.25,
        )
