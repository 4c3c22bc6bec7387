"""Labels follow their items when the source changes, and are never attached to another."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

from rarefind import Project, RarefindError
from rarefind.sources.spec import SourceSpec

LABELS = {"3": "a", "50": "b", "399": "c"}


@pytest.fixture
def table(parcels_csv):
    return pl.read_csv(parcels_csv)


def create_labelled_project(source, answers=LABELS, **options):
    path = source.parent / "p.rarefind"
    with Project.create(path, SourceSpec(source, **options)) as project:
        for item, name in answers.items():
            project.teach(item, name)
    return path


def export_project(path):
    with Project.open(path) as project:
        project.export(path.parent / "out.parquet")
        return pl.read_parquet(path.parent / "out.parquet"), project.status().unmatched


def get_labels(rows):
    return dict(rows.select(pl.col("rarefind_id").cast(str), "rarefind_label").drop_nulls().rows())


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.sort("weight"),
        lambda t: t[2:].reverse().select(t.columns[::-1]).rename(str.title),
        lambda t: t.sort("length").with_columns(note=pl.int_range(400) % 7, kind=pl.lit("edited")),
        lambda t: t.reverse().drop("kind"),
    ],
    ids=["sorted", "cut and respelled", "unused columns edited", "unused column dropped"],
)
def test_ids_and_labels_survive_source_rewrite(parcels_csv, table, change):
    path = create_labelled_project(parcels_csv, ignore=["kind"])
    change(table).write_csv(parcels_csv, separator=";", decimal_comma=True)
    shutil.rmtree(parcels_csv.parent / "p.rarefind-cache")
    for _ in range(2):
        rows, unmatched = export_project(path)
        assert (get_labels(rows), unmatched) == (LABELS, [])
        assert rows.rename(str.lower)["weight"].equals(table["weight"][rows["rarefind_id"]])
    with Project.open(path) as project:
        assert project.get_roles().get("note", "ignored") == "ignored"


def test_new_rows_get_stable_ids(parcels_csv, table):
    path = create_labelled_project(parcels_csv)
    new = table[:2].with_columns(weight=pl.Series([1.5, 2.5]))
    for rows, ids in ([new, table], [400, 401]), ([new.reverse(), table[3:]], [401, 400]):
        pl.concat(rows).write_csv(parcels_csv)
        found, _ = export_project(path)
        assert (found["rarefind_id"][:2].to_list(), get_labels(found)) == (ids, LABELS)


def test_label_of_edited_row_is_unmatched_until_row_is_restored(parcels_csv, table):
    path = create_labelled_project(parcels_csv)
    table.with_columns(table["weight"].clone().scatter(50, 1.25)).write_csv(parcels_csv)
    rows, unmatched = export_project(path)
    assert (get_labels(rows), unmatched) == ({"3": "a", "399": "c"}, ["50"])
    with Project.open(path) as project:
        assert project.ask().id not in LABELS
        project.export(path.parent / "kept.parquet", labelled_only=True)
    labelled_rows = pl.read_parquet(path.parent / "kept.parquet")
    assert labelled_rows.select(table.columns).equals(table[[3, 50, 399]])
    table.write_csv(parcels_csv)
    assert get_labels(export_project(path)[0]) == LABELS


def test_rows_differing_in_unused_column_keep_separate_labels(parcels_csv, table):
    near_duplicates = pl.concat([table, table[3].with_columns(kind=pl.lit("twin"))])
    near_duplicates.write_csv(parcels_csv)
    path = create_labelled_project(parcels_csv, {"400": "x"}, ignore=["kind"])
    near_duplicates.reverse().write_csv(parcels_csv)
    assert export_project(path)[0].drop_nulls("rarefind_label")["kind"].to_list() == ["twin"]
    table.write_csv(parcels_csv)
    rows, unmatched = export_project(path)
    assert (get_labels(rows), unmatched) == ({}, ["400"])


def test_label_survives_deduplication(parcels_csv, table):
    pl.concat([table, table[7]]).write_csv(parcels_csv)
    path = create_labelled_project(parcels_csv, {"400": "x"})
    table.write_csv(parcels_csv)
    assert get_labels(export_project(path)[0]) == {"7": "x"}


def test_id_column_preserves_labels_through_edits(parcels_csv, table):
    table = table.with_columns(code=pl.int_range(400).cast(str).str.zfill(4))
    table.write_csv(parcels_csv)
    path = create_labelled_project(parcels_csv, {"0003": "a", "0050": "b"}, id="code")
    table[10:].reverse().with_columns(pl.col("weight") + 1).write_csv(parcels_csv)
    rows, unmatched = export_project(path)
    assert rows.drop_nulls("rarefind_label").select("code", "rarefind_id").rows() == [("0050",) * 2]
    assert unmatched == ["0003"]


def test_open_project_detects_reordered_source(parcels_csv, table):
    with Project.open(create_labelled_project(parcels_csv)) as project:
        weight = project.item(9).cells
        table.reverse().write_csv(parcels_csv)
        export_project(project.path)
        assert {c.column: c.value for c in project.item(9).cells} == {
            c.column: c.value for c in weight
        }
        table.sort("weight").write_csv(parcels_csv)
        project.export(parcels_csv.parent / "now.csv")
    rows = pl.read_csv(parcels_csv.parent / "now.csv")
    assert rows["weight"].is_sorted()
    assert get_labels(rows) == LABELS


def test_project_opens_after_move_with_or_without_source(parcels_csv, tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    path = create_labelled_project(parcels_csv).rename(tmp_path / "a/p.rarefind")
    assert get_labels(export_project(path)[0]) == LABELS
    parcels_csv.rename(tmp_path / "a/b/parcels.csv")
    assert get_labels(export_project(path.rename(tmp_path / "a/b/p.rarefind"))[0]) == LABELS


def test_project_with_missing_source_exports_labels_and_relinks(parcels_csv, table):
    path = create_labelled_project(parcels_csv)
    parcels_csv.unlink()
    shutil.rmtree(parcels_csv.parent / "p.rarefind-cache")
    rows, _ = export_project(path)
    assert (get_labels(rows), rows["weight"].to_list()) == (
        LABELS,
        list(table["weight"][[3, 50, 399]]),
    )
    table.reverse().write_parquet(parcels_csv.parent / "moved.parquet")
    with Project.open(path) as project:
        with pytest.raises(RarefindError, match="relink"):
            project.ask()
        project.relink(parcels_csv.parent / "moved.parquet")
    rows, _ = export_project(path)
    assert (get_labels(rows), rows["rarefind_id"][0]) == (LABELS, 399)


def test_append_assigns_next_ids_and_imports_labels(parcels_csv, table, tmp_path):
    given = pl.when(pl.int_range(400).is_in([1, 2, 350])).then(pl.col("kind"))
    table = table.with_columns(kind=given)
    table[:300].write_csv(parcels_csv)
    table[300:].write_parquet(tmp_path / "more.parquet")
    table[300:].drop("length").write_csv(tmp_path / "short.csv")
    with Project.open(
        create_labelled_project(parcels_csv, {"2": "changed"}, labels="kind")
    ) as project:
        with pytest.raises(RarefindError, match="no column 'length'"):
            project.append(tmp_path / "short.csv")
        assert project.append(tmp_path / "more.parquet").text.endswith("(100 items)")
        with pytest.raises(RarefindError, match="already"):
            project.append(tmp_path / "more.parquet")
        assert project.labels == {"1": table["kind"][1], "2": "changed", "350": table["kind"][350]}
        assert project.annotation_store.state.origins["350"] == "import"
        assert project.item(399).id == "399"
    assert export_project(project.path)[0]["rarefind_id"].to_list() == list(range(400))


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["1.0", "", "2.0"], {"0": "1", "2": "2"}),
        (["a", "NA", "?"], {"0": "a"}),
        (["EU", "NA", ""], {"0": "EU", "1": "NA"}),
        (["None", " none", "n/a"], {"0": "None", "1": "None"}),
    ],
)
def test_missing_values_in_label_column_create_no_class(tmp_path, cells, labels):
    rows = "".join(f"{n}.5,{cell}\n" for n, cell in enumerate(cells))
    (tmp_path / "t.csv").write_text(f"size,given\n{rows}")
    with Project.open(create_labelled_project(tmp_path / "t.csv", {}, labels="given")) as project:
        assert project.labels == labels


def test_open_project_survives_cache_deletion(parcels_csv):
    with Project.open(create_labelled_project(parcels_csv)) as project:
        question = project.ask()
        shutil.rmtree(parcels_csv.parent / "p.rarefind-cache")
        assert project.ask() == question
        assert project.export(parcels_csv.parent / "out.csv").rows == 400


def test_labels_survive_renamed_or_swapped_images(tmp_path):
    directory, rng = tmp_path / "pictures", np.random.default_rng(0)
    (directory / "sub").mkdir(parents=True)
    for name in "abcdef":
        Image.fromarray(rng.integers(256, size=(8, 8), dtype=np.uint8)).save(
            directory / f"{name}.png"
        )
    path = create_labelled_project(directory, {f"{name}.png": name for name in "abcd"})
    for old, new in ("a", "sub/z"), ("b", "t"), ("c", "b"), ("t", "c"):
        (directory / f"{old}.png").rename(directory / f"{new}.png")
    (directory / "d.png").unlink()
    rows, unmatched = export_project(path)
    assert get_labels(rows) == {"sub/z.png": "a", "c.png": "b", "b.png": "c"}
    assert unmatched == ["d.png"]


def test_format_1_project_keeps_labels(tmp_path):
    saved = Path(__file__).parent / "format-1"
    path = Path(shutil.copy(saved / "project.sqlite", tmp_path))
    pl.read_csv(saved / "parcels.csv", infer_schema=False).reverse().write_csv(
        tmp_path / "parcels.csv"
    )
    rows, unmatched = export_project(path)
    assert get_labels(rows) == {"0": "letter", "1": "letter", "2": "Päckchen", "5": "tube"}
    assert rows.filter("rarefind_junk")["rarefind_id"].to_list() == [4]
    assert (rows["rarefind_id"].to_list(), unmatched) == ([7, 6, 5, 4, 3, 2, 1, 0], [])
