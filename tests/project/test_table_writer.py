import csv
import json
from datetime import date

import polars as pl
import pytest

from rarefind import RarefindError
from rarefind.project.table_writer import write_table

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "  =1", "-1+cmd|' /C calc'!A0", "-inf"]
NON_FORMULAS = [
    "-3.5",
    "+7",
    "-1e-5",
    "-1.234,5",
    "-.5",
    "-12%",
    "-",
    "007",
    "a=b",
    'say "hi",\nthere',
]


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_csv_escapes_formulas_and_preserves_numbers(tmp_path):
    write_table([pl.DataFrame({"=head": FORMULAS + NON_FORMULAS, "n": -1.5})], tmp_path / "out.csv")
    rows = read_csv(tmp_path / "out.csv")
    assert [row[0] for row in rows] == ["'=head", *(f"'{cell}" for cell in FORMULAS), *NON_FORMULAS]
    assert rows[1][1] == "-1.5"


def test_csv_supports_all_dtypes_and_regex_column_names(tmp_path):
    frame = pl.DataFrame({"*": [[1, 2]], "^a.*$": [date(2020, 1, 2)], "kind": ["=x"], "b": [True]})
    write_table([frame.cast({"kind": pl.Categorical})] * 2, tmp_path / "out.csv")
    row = ["[1,2]", "2020-01-02", "'=x", "true"]
    assert read_csv(tmp_path / "out.csv") == [frame.columns, row, row]


def test_typed_formats_cast_to_numbers_only_if_lossless(tmp_path):
    names = ["whole", "decimal", "zip", "stray", "long"]
    rows = [["1", "2", "10115", "3", "1"], [None, "-2,5", "01067", "n/a", "1" * 25]]
    frames = [pl.DataFrame([row], dict.fromkeys(names, pl.String), orient="row") for row in rows]
    write_table(frames, tmp_path / "out.parquet", dict.fromkeys(names, ","))
    write_table(frames, tmp_path / "out.jsonl", dict.fromkeys(names, ","))
    expected = [(1, 2.0, "10115", "3", "1"), (None, -2.5, "01067", "n/a", "1" * 25)]
    assert pl.read_parquet(tmp_path / "out.parquet").rows() == expected
    lines = (tmp_path / "out.jsonl").read_text().splitlines()
    assert [tuple(json.loads(line).values()) for line in lines] == expected


def test_failed_write_preserves_existing_file(tmp_path):
    def generate_frames():
        yield pl.DataFrame({"a": [1]})
        raise OSError("No space left on device")

    (tmp_path / "out.csv").write_text("earlier")
    with pytest.raises(OSError, match="No space"):
        write_table(generate_frames(), tmp_path / "out.csv")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_unknown_suffix_error_lists_supported_formats(tmp_path):
    with pytest.raises(RarefindError, match=r"\.parquet"):
        write_table([], tmp_path / "out.xlsx")
