"""A saved classifier holds no category value, word, character n-gram or log token as text."""

import re
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import rarefind
from rarefind import Project
from rarefind.features.vectors import get_feature_names
from rarefind.project.live.run import StreamRunner
from rarefind.sources.spec import SourceSpec
from rarefind.storage import archive

SECRET = "zqxjvkwpf"
ROW_COUNT, SECRET_INDEX = 300, 150


def read_archive_bytes(path):
    with zipfile.ZipFile(path) as file:
        return b"".join(map(file.read, file.namelist()))


def assert_secret_absent(path):
    """Search all bytes for 5-grams. Shorter n-grams occur in arrays by chance, but not in JSON."""
    content = read_archive_bytes(path).lower()
    for start in range(len(SECRET) - 4):
        for encoding in "utf-8", "utf-32-le":
            assert SECRET[start : start + 5].encode(encoding) not in content
    with np.load(path) as arrays:
        header = arrays["rarefind"].tobytes().decode().lower()
    assert not any(SECRET[start : start + 3] in header for start in range(len(SECRET) - 2))


def write_table(path, cell_format, distinct_count):
    cells = [cell_format.format(index % distinct_count) for index in range(ROW_COUNT)]
    cells[SECRET_INDEX] = cell_format.format(SECRET)
    weights = [20.5 + index * 37 % 11 for index in range(ROW_COUNT)]
    pl.DataFrame({"weight": weights, "cell": cells}).write_csv(path)
    return path


def save_labelled(project, path, ids):
    for item_id, label in zip(ids, ["normal", "rare"], strict=True):
        project.teach(str(item_id), label)
    project.save(path)
    return path


@pytest.mark.parametrize(
    ("role", "encoder", "cell_format", "distinct_count"),
    [
        ("category", None, "{}", 2),
        ("category", None, "{}", 120),
        ("text", "tfidf", "the printer {} is slow", 20),
        ("text", "minilm", "the printer {} is slow", 20),
        ("text", "minilm", f"order {SECRET}7 of batch {{}}", 20),
        ("message", None, "session closed for {}", 20),
        ("identifier", None, "{}", ROW_COUNT),
        ("ignored", None, "{}", 2),
    ],
)
def test_saved_classifier_omits_text_and_matches_project(
    tmp_path, role, encoder, cell_format, distinct_count
):
    source = write_table(tmp_path / f"{SECRET}.csv", cell_format, distinct_count)
    spec = SourceSpec(source, roles={"cell": role}, encoder=encoder)
    with Project.create(tmp_path / "p.rarefind", spec) as project:
        path = save_labelled(project, tmp_path / "p.model", [0, SECRET_INDEX])
        project.export(tmp_path / "export.csv")
    assert_secret_absent(path)
    expected = pl.read_csv(tmp_path / "export.csv", infer_schema_length=None)
    labels, confidence, unfamiliar = rarefind.load(path).classify(source)
    assert labels.tolist() == expected["rarefind_predicted"].to_list()
    assert confidence == pytest.approx(expected["rarefind_confidence"].to_numpy(), abs=1e-4)
    assert unfamiliar.tolist() == expected["rarefind_unfamiliar"].to_list()


def test_classifier_saved_from_log_omits_tokens(tmp_path):
    lines = [f"2026-03-01 10:00:00 INFO served page in {index} ms" for index in range(ROW_COUNT)]
    lines[SECRET_INDEX] = f"2026-03-01 10:00:00 ERROR login refused for {SECRET}"
    (source := tmp_path / "app.log").write_text("\n".join(lines) + "\n")
    with Project.create(tmp_path / "p.rarefind", source) as project:
        assert_secret_absent(save_labelled(project, tmp_path / "p.model", [1, SECRET_INDEX + 1]))


@pytest.mark.parametrize("role", ["category", "text", "message"])
def test_classifier_saved_from_stream_omits_text(tmp_path, role):
    source = write_table(tmp_path / "stream.csv", "session closed for {}", 2)
    table = pl.read_csv(source)
    table[SECRET_INDEX, "weight"] = 9000
    table.write_csv(source)
    spec = SourceSpec(source, roles={"cell": role})
    with Project.create_live(tmp_path / "p.rarefind", spec) as project:
        StreamRunner(project, print, print).watch_to_end()
        assert_secret_absent(save_labelled(project, tmp_path / "p.model", [0, SECRET_INDEX]))


def test_saving_keeps_category_values_for_reasons(tmp_path):
    source = write_table(tmp_path / "p.csv", "type {}", 2)
    with Project.create(
        tmp_path / "p.rarefind", SourceSpec(source, roles={"cell": "category"})
    ) as p:
        save_labelled(p, tmp_path / "p.model", [0, 1])
        assert f"cell is type {SECRET}" in get_feature_names(
            p.backend.build_classifier().vectorizer_.blocks_
        )


def test_format_1_classifier_is_saved_again_without_text(tmp_path):
    original = Path(__file__).parent / "classifier-1" / "tickets.model"
    pattern = rb'" [a-z]+ "|"\w+ is (?!missing|a known value)\w'
    assert re.search(pattern, read_archive_bytes(original))
    rarefind.load(original).save(path := tmp_path / "p.model")
    assert not re.search(pattern, read_archive_bytes(path))
    contents = " ".join(archive.read(path)["classifier"]["contents"])
    assert "can confirm it from its digest" in contents
