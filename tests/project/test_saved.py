"""A classifier that is saved, and used without its project."""

import io
import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone, is_classifier
from sklearn.model_selection import cross_val_score

import rarefind
from rarefind import Finder, Project, RarefindError
from rarefind.pool.classifier import FORMAT
from rarefind.sources.spec import SourceSpec
from rarefind.storage import archive


@pytest.fixture
def table(parcels_csv):
    n = pl.int_range(400)
    extra = {"ticket": "secret-" + n.cast(str), "client": "client-" + (n % 150).cast(str)}
    pl.read_csv(parcels_csv).with_columns(**extra).write_csv(parcels_csv)
    return pl.read_csv(parcels_csv)


@pytest.fixture
def saved(parcels_csv, table, tmp_path):
    spec = SourceSpec(parcels_csv, id="ticket", ignore="kind")
    with Project.create(tmp_path / "p.rarefind", spec) as project:
        for _ in range(15):
            id = project.ask().id
            project.teach(id, table["kind"][int(id.removeprefix("secret-"))])
        project.save(tmp_path / "p.model")
    return tmp_path / "p.model"


def test_a_dict_a_frame_and_a_file_get_the_projects_verdicts(saved, parcels_csv, table):
    with Project.open(saved.with_suffix(".rarefind")) as project:
        expected = project.predict(table)
    model = rarefind.load(saved)
    singly = map(np.concatenate, zip(*map(model.classify, table.to_dicts()), strict=True))
    for labels, confidence, unfamiliar in [
        singly,
        *map(model.classify, (table, pd.read_csv(parcels_csv), parcels_csv)),
    ]:
        assert labels.tolist() == expected["rarefind_predicted"].to_list()
        assert (
            confidence.astype(np.float32).astype(float).round(4).tolist()
            == expected["rarefind_confidence"].to_list()
        )
        assert unfamiliar.tolist() == expected["rarefind_unfamiliar"].to_list()


def test_it_holds_no_id_path_or_rare_value_and_says_what_it_holds(saved, tmp_path):
    with zipfile.ZipFile(saved) as file:
        content = b"".join(map(file.read, file.namelist()))
    assert b"secret-" not in content and str(tmp_path).encode() not in content
    assert len(set(re.findall(rb"client-\d+", content))) <= 71 and b"client-149" not in content
    assert "15 labelled items" in " ".join(rarefind.load(saved).contents())


def test_a_finder_on_an_array_saves_and_is_a_scikit_learn_classifier(tmp_path):
    values = (
        np.random.default_rng(0).normal(size=(300, 4))
        + 6 * (truth := np.arange(300) % 10 == 0)[:, None]
    )
    (finder := Finder(values)).restore({row: int(truth[row]) for row in range(12)})
    finder.save(tmp_path / "m")
    model = rarefind.load(tmp_path / "m")
    np.testing.assert_array_equal(model.predict_proba(values), finder.predict_proba(values))
    pl.DataFrame(values, list("abcd")).write_csv(tmp_path / "named.csv")
    assert model.score(tmp_path / "named.csv", truth) == model.score(values, truth) > 0.99
    assert is_classifier(model) and not hasattr(clone(model), "classes_")
    assert cross_val_score(model, values, truth, cv=2).min() > 0.99


def test_predicting_imports_no_scikit_learn(saved):
    script = "import rarefind, sys; rarefind.load(sys.argv[1]).predict({'weight': 20})"
    script += "; assert 'sklearn' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", script, saved]).returncode == 0


def test_any_damage_is_rejected_in_one_line_or_changes_nothing(saved, table, tmp_path):
    content, expected = saved.read_bytes(), rarefind.load(saved).predict_proba(table)
    for at in np.random.default_rng(0).integers(len(content), size=60):
        for damaged in content[:at], content[:at] + bytes([content[at] ^ 64]) + content[at + 1 :]:
            (tmp_path / "damaged").write_bytes(damaged)
            try:
                np.testing.assert_array_equal(
                    rarefind.load(tmp_path / "damaged").predict_proba(table), expected
                )
            except RarefindError as error:
                assert str(error).endswith("is not a rarefind model, or is damaged.")


def test_a_newer_file_and_one_that_names_another_class_are_rejected(saved):
    parts = archive.read(saved)
    archive.write(saved, parts | {"classifier": {"format": FORMAT + 1}})
    with pytest.raises(RarefindError, match="later rarefind"):
        rarefind.load(saved)
    parts["classifier"]["root"]["fields"]["vectorizer"]["schema"] = "project"
    archive.write(saved, parts)
    with pytest.raises(RarefindError, match="damaged"):
        rarefind.load(saved)


def test_saving_replaces_only_a_classifier_and_needs_the_default_method(saved, parcels_csv, table):
    with Project.open(saved.with_suffix(".rarefind")) as project:
        project.save(saved)
        for path in parcels_csv, project.path:
            with pytest.raises(RarefindError, match="Choose another name"):
                project.save(path)
    (finder := Finder(table.select("weight"), "adaptive")).teach(0, "a")
    with pytest.raises(RarefindError, match="default method"):
        finder.save(saved)


@pytest.mark.parametrize("form", ["csv", "ndjson"])
def test_predict_is_a_filter(saved, table, form):
    command = [sys.executable, "-m", "rarefind", "predict", saved, "-", "-o", "-"]
    done = subprocess.run(
        command, input=getattr(table, f"write_{form}")().encode(), capture_output=True
    )
    rows = getattr(pl, f"read_{form}")(io.BytesIO(done.stdout))
    assert (done.stderr, rows["rarefind_id"].to_list()) == (b"", table["ticket"].to_list())
    assert (rows["rarefind_predicted"] == table["kind"]).mean() > 0.97


def test_the_service_example_answers(saved, tmp_path, monkeypatch):
    from runpy import run_path

    from fastapi.testclient import TestClient

    monkeypatch.chdir(tmp_path)
    shutil.copy(saved, "parcels.model")
    client = TestClient(run_path(str(Path(__file__).parents[2] / "examples/service.py"))["app"])
    reply = client.post("/classify", json={"weight": 410, "length": 41, "depot": "north"}).json()
    assert reply["class"] == "box" and 0 < reply["confidence"] <= 1
    assert client.post("/classify", json={"colour": "red"}).status_code == 422


def test_a_classifier_of_format_1_still_gives_its_verdicts():
    directory = Path(__file__).parent / "classifier-1"
    rows, labels, confidence = json.loads((directory / "expected.json").read_text())
    verdicts = rarefind.load(directory / "tickets.model").classify(rows)
    assert verdicts.labels.tolist() == labels
    assert verdicts.confidence == pytest.approx(confidence, abs=1e-4)
