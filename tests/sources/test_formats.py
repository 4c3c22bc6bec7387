"""Files written by real tools: each yields its rows, or an error that names the cause."""

import json
import uuid
from datetime import time

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy
import xlsxwriter

from rarefind import Finder, Project, RarefindError
from rarefind.kinds import open_items
from rarefind.sources.spec import SourceSpec

rng = np.random.default_rng(0)
TABLE = pl.DataFrame({"kg": rng.normal(5, 1, 60).round(2), "crop": rng.choice(["oat", "rye"], 60)})
RECORDS = TABLE.to_dicts()


def read_source(path, **options):
    source = open_items(SourceSpec(path, **options))
    return source.take(range(len(source))), source.roles, source.notes


def write_file(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def make_json_writer(document, **options):
    return lambda path: path.write_text(json.dumps(document, **options))


ARFF = "% seeds\n@relation s\n@attribute kg numeric\n@attribute crop {oat,rye}\n@data\n"
WRITERS = {
    "a.feather": TABLE.write_ipc,
    "a.arrows": TABLE.write_ipc_stream,
    "no suffix": TABLE.write_parquet,
    "a.arff": lambda path: path.write_text(ARFF + TABLE.write_csv(include_header=False)),
    "wrapped.json": make_json_writer(
        {"meta": {"n": 60}, "errors": [{"a": 1}], "data": {"rows": RECORDS}}
    ),
    "pretty.json": make_json_writer({"results": RECORDS}, indent=2),
    "columns.json": lambda path: pd.DataFrame(RECORDS).to_json(path),
    "split.json": lambda path: pd.DataFrame(RECORDS).to_json(path, orient="split"),
    "lines.txt": TABLE.write_ndjson,
    "delta": lambda path: (
        TABLE.head(9).write_delta(path),
        TABLE.write_delta(path, mode="overwrite"),
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_yields_same_records(name, tmp_path):
    WRITERS[name](tmp_path / name)
    assert read_source(tmp_path / name)[0].to_dicts() == RECORDS


def test_sparse_matrix_is_read_as_dense_table(tmp_path):
    matrix = scipy.sparse.random(50, 8, 0.2, "csc", random_state=0)
    scipy.sparse.save_npz(tmp_path / "m.npz", matrix)
    np.testing.assert_array_equal(read_source(tmp_path / "m.npz")[0].to_numpy(), matrix.toarray())


@pytest.mark.parametrize(
    ("head", "name"),
    [
        (b"CDF\x01", "NetCDF"),
        (b"RIFF\0\0\0\0WAVE", "WAV"),
        (b"\x89HDF\r\n", "HDF5"),
        (b"%PDF-1", "PDF"),
    ],
)
def test_unsupported_format_raises_error_naming_it(head, name, tmp_path):
    with pytest.raises(RarefindError, match=f"in the {name}"):
        read_source(write_file(tmp_path / "data", head + bytes(500)))


@pytest.mark.parametrize("sign", ["€", "₹", "\u2212"])
@pytest.mark.parametrize("first", [0, 700_000])
def test_utf_8_is_detected_at_any_offset_of_first_non_ascii_character(sign, first, tmp_path):
    text = "a,price\n" + "x,1.25\n" * first + f"y,{sign}2.50\n" * 30
    cells, roles, notes = read_source(write_file(tmp_path / "a.csv", text))
    assert (cells["price"][-1], roles["price"], notes) == (f"{sign}2.50", "number", [])


def test_windows_1252_fallback_adds_note(tmp_path):
    text = "miasto,kg\n" + "Łódź,1\nKraków,2\n" * 20
    assert "--encoding" in read_source(write_file(tmp_path / "a.csv", text.encode("cp1250")))[2][0]


def test_csv_handles_escapes_footnotes_and_quoted_newlines(tmp_path):
    rows = ["what,kg,n", *(f"oat,{n}.5,1" for n in range(20)), r"salt\, rye,1,2", '"a\r\nb",2,3']
    text = "\r\n".join([*rows, "", "Printed on 3 March by the stores office,,", "(e) Estimated,,"])
    cells, _, notes = read_source(write_file(tmp_path / "a.csv", text))
    assert (cells["what"][-2:].to_list(), len(notes)) == (["salt, rye", "a\r\nb"], 2)


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        ("bytes", rng.integers(2e7, 9e7, 200), "number"),
        ("amount", np.sort(rng.choice(9000, 200, replace=False)), "number"),
        ("placed", 45_000 + rng.permutation(200), "date"),
        ("account_no", rng.integers(2e7, 9e7, 200), "identifier"),
        ("row_hash", rng.integers(-(2**31), 2**31, 200), "identifier"),
        ("__index_level_0__", rng.integers(50, size=200), "identifier"),
    ],
)
def test_role_inference_distinguishes_measurements_from_codes(name, values, role, tmp_path):
    pl.DataFrame({name: values, "x": rng.random(200)}).write_csv(tmp_path / "a.csv")
    assert read_source(tmp_path / "a.csv")[1][name] == role


def test_numeric_column_inferred_as_identifier_adds_note(tmp_path):
    (frame := TABLE.with_row_index("age")).write_csv(tmp_path / "a.csv")
    assert "'age' looks like row numbers" in read_source(tmp_path / "a.csv")[2][0]
    with pytest.warns(UserWarning, match="'age' looks like row numbers"):
        Finder(frame)


@pytest.mark.parametrize("scale", ["1e30", "1e-50", "1e300", "offset"])
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_finder_discovers_outlying_class_at_any_scale(scale, seed):
    values, rare_rows = np.random.default_rng(seed).normal(size=(2000, 3)), range(100, 110)
    values[rare_rows, 0] += 50
    values[:, 0] = 1e7 + values[:, 0] / 100 if scale == "offset" else values[:, 0] * float(scale)
    values[5, 0] = 0
    finder = Finder(values)
    for _ in range(10):
        finder.teach(row := finder.ask(), row in rare_rows)
    assert finder.predict()[rare_rows].all() and finder.predict().sum() < 20


@pytest.mark.parametrize("path", ["", "*/*.parquet"])
def test_hive_keys_are_unescaped_and_temporary_directory_is_skipped(path, tmp_path):
    for directory in "town=New%20York", "town=__HIVE_DEFAULT_PARTITION__", "_temporary/0":
        (tmp_path / directory).mkdir(parents=True)
        TABLE.write_parquet(tmp_path / directory / "0.parquet")
    assert read_source(tmp_path / path)[0]["town"].to_list() == ["New York"] * 60 + [None] * 60


def test_extension_binary_and_map_dtypes_are_exported(tmp_path):
    ids = [uuid.UUID(int=n + 10**30) for n in range(60)]
    special_columns = {
        "id": [row_id.bytes for row_id in ids],
        "blobs": [[b"\xff"]] * 60,
        "month": pl.Series(range(60)).ext.to(
            pl.Extension("pandas.period", pl.Int64, '{"freq": "M"}')
        ),
        "json": pl.Series(["{}"] * 60).ext.to(pl.Extension("arrow.json", pl.String, "")),
        "map": pl.Series([{1: "a"}] * 60, dtype=pl.Map(pl.Int32, pl.String)),
    }
    (tmp_path / "t").mkdir()
    pl.DataFrame({**TABLE.to_dict(), **special_columns}).write_parquet(tmp_path / "t/1.parquet")
    pl.DataFrame({"id": ["z"], "kg": [[1, 2]]}).write_parquet(tmp_path / "t/2.parquet")
    with Project.create(tmp_path / "p.rarefind", SourceSpec(tmp_path / "t", id="id")) as project:
        project.teach(str(ids[3]), "a")
        for name in "out.csv", "out.jsonl", "out.parquet":
            assert project.export(tmp_path / name).rows == 61
    assert pl.read_csv(tmp_path / "out.csv")["month"][1].startswith("1970-02-01")


def test_workbook_cells_match_displayed_values(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        time_format, code_format = (
            workbook.add_format({"num_format": number_format})
            for number_format in ("hh:mm", "00000")
        )
        sheet.write_row(1, 1, ["depot", "opens", "zip"])
        for row in range(2, 8):
            sheet.write_datetime(row, 2, time(8), time_format)
            sheet.write_number(row, 3, 1234, code_format)
        for top, name in (2, "north"), (5, "south"):
            sheet.merge_range(top, 1, top + 2, 1, name)
    expected = [(name, "08:00:00", "01234") for name in ("north", "south") for _ in range(3)]
    assert read_source(tmp_path / "a.xlsx")[0].rows() == expected


def test_workbook_with_distant_cell_raises_error(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as workbook:
        (sheet := workbook.add_worksheet()).write_column(0, 0, ["a", 1, 2])
        sheet.write("XFD1048576", "x")
    with pytest.raises(RarefindError, match="stray cells"):
        read_source(tmp_path / "a.xlsx")


DEEPLY_NESTED_JSON = '{"a":' * 100_000 + "1" + "}" * 100_000
SPARSE_KEY_RECORDS = [json.dumps({"v": n % 7, "m": {f"user{n}": 1}}) for n in range(20_000)]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.jsonl", f"{DEEPLY_NESTED_JSON}\n{DEEPLY_NESTED_JSON}", "levels of nesting"),
        ("a.json", f"[{DEEPLY_NESTED_JSON}]", "levels of nesting"),
        ("a.jsonl", "\n".join(SPARSE_KEY_RECORDS), "keys that few records share"),
        ("a.json", f'{{"rows": [{",".join(SPARSE_KEY_RECORDS)}]}}', "keys that few records share"),
    ],
    ids=range(4),
)
def test_json_exceeding_limit_raises_error(name, text, message, tmp_path):
    with pytest.raises(RarefindError, match=message):
        read_source(write_file(tmp_path / name, text))
