"""Data and labels in formats other than CSV, uploaded through the page."""

import gzip

import polars as pl
import pytest
from playwright.sync_api import expect

WRITERS = {
    "parquet": pl.DataFrame.write_parquet,
    "xlsx": pl.DataFrame.write_excel,
    "jsonl": pl.DataFrame.write_ndjson,
    "csv.gz": lambda frame, path: path.write_bytes(gzip.compress(frame.write_csv().encode())),
    "jsonl.gz": lambda frame, path: path.write_bytes(gzip.compress(frame.write_ndjson().encode())),
}


@pytest.mark.parametrize("extension", WRITERS)
def test_upload_appends_data_and_imports_labels(labelled_project, open_page, tmp_path, extension):
    frames = {
        "More data": {"grams": [9.5, 3900.5], "span": [14.5, 160.5], "habitat": ["hedge", "bog"]},
        "Labels": {"id": [5, 141], "label": ["wren", "goose"]},
    }
    page, initial_labels = open_page(labelled_project), dict(labelled_project.labels)
    for title, columns in frames.items():
        WRITERS[extension](pl.DataFrame(columns), path := tmp_path / f"upload.{extension}")
        page.get_by_role("button", name="Add").click()
        with page.expect_response("**/api/upload/*") as response:
            page.get_by_label(title).first.set_input_files(path)
        assert response.value.ok, response.value.text()
        expect(page.get_by_role("dialog")).to_have_count(0)
        path.unlink()
    assert labelled_project.status().items == 142
    assert labelled_project.labels == initial_labels | {"5": "wren", "141": "goose"}
    values = {cell.column: cell.value for cell in labelled_project.item(141).cells}
    assert values == {"grams": "3900.5", "span": "160.5", "habitat": "bog"}
