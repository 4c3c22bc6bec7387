"""A record whose key is misspelt is flagged, and one that only omits the key is not."""

import json

import polars as pl
import pytest

from rarefind import Project

RECORDS = [
    {"latency": 25, "size": 3, "latency_p95": 40},
    {"latncy": 900, "size": 3, "latency_p95": 40},
    {"size": 3, "latency_p95": 40},
]


@pytest.mark.parametrize("as_file", [False, True])
def test_predict_flags_misspelt_key(tmp_path, as_file):
    pool = pl.DataFrame({"latency": [20 + index * 37 % 11 for index in range(300)]})
    pool = pool.with_columns(size=pl.int_range(300) % 7)
    (path := tmp_path / "new.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in RECORDS))
    with Project.create(tmp_path / "p.rarefind", pool) as project:
        project.teach_many(range(20), "normal")
        written = project.predict(path if as_file else RECORDS, tmp_path / "out.csv")
    assert written.note == "Unreadable values: 1 in column 'latency', such as an absent key."
    predictions = pl.read_csv(tmp_path / "out.csv")
    assert predictions["rarefind_unfamiliar"][1] and predictions["rarefind_confidence"][1] <= 0.25
