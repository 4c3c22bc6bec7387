"""Projects and an event model saved by commit 2069932 reproduce that release's outputs."""

import json
import shutil
import sqlite3
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest

from rarefind import Project, RarefindError
from rarefind.project.events.model import EventModel
from rarefind.project.events.scan import scan
from rarefind.project.live.run import StreamRunner
from rarefind.project.store.database import (
    FORMAT_VERSION,
    ProjectDatabase,
    SaveError,
    read_format_version,
)
from rarefind.project.store.settings import ProjectSettings, SourceMetadata
from rarefind.project.upgrade import migration
from rarefind.sources.spec import SourceSpec

FIXTURE_DIRECTORY = Path(__file__).parent / "format-1"
EXPECTED = json.loads((FIXTURE_DIRECTORY / "expected.json").read_text())
PROJECT_NAMES = "pool", "video", "cluster", "stream", "camera"
CLIP_NAME = "6b86b273ff34fce19d6b.jpg"


@pytest.fixture
def copy_old_project(tmp_path):
    directory = shutil.copytree(FIXTURE_DIRECTORY, tmp_path / "old")
    (directory / "camera.rarefind-cache/clips").mkdir(parents=True)
    shutil.copy(FIXTURE_DIRECTORY / CLIP_NAME, directory / "camera.rarefind-cache/clips")
    return lambda name: (directory / f"{name}.sqlite").rename(directory / f"{name}.rarefind")


def assert_matches_expected(project, name):
    expected, state = EXPECTED[name], project.annotation_store.state
    history = [[a.number, a.time, a.text, a.origin, a.undone] for a in project.history(None)]
    assert list(project.labels.items()) == list(expected["labels"].items())
    assert (history, [*state.skipped], [*state.junk]) == (
        expected["history"],
        expected["skipped"],
        expected["junk"],
    )
    assert (
        project.annotation_store.get_stored_cells(project.labels).keys()
        == expected["labels"].keys()
    )
    if "unusual" in expected:
        assert (
            state.compute_unusual_flags()
            == project.backend.model.finder.unusual
            == expected["unusual"]
        )
        assert [item.id for item in project.backend.list_open_questions()] == expected["waiting"]
    if "audit" in expected:
        assert [project.audit().size, project.audit().answered] == expected["audit"]


@pytest.mark.parametrize("name", PROJECT_NAMES)
def test_migration_preserves_annotations_and_project_stays_usable(copy_old_project, name, tmp_path):
    pytest.importorskip("distributed" if name == "cluster" else "av")
    path = copy_old_project(name)
    for _ in range(2):
        with Project.open(path) as project:
            assert_matches_expected(project, name)
        assert read_format_version(path) == FORMAT_VERSION
    with Project.open(path) as project:
        project.teach(project.ask().id, "later")
        project.undo()
        assert project.labels == EXPECTED[name]["labels"]
        assert project.status().unmatched == []
        project.export(tmp_path / "labels.csv", labelled_only=True)
        assert pl.read_csv(tmp_path / "labels.csv")["rarefind_label"].count() == len(project.labels)
        assert project.undo().text.startswith("Undid: " + EXPECTED[name]["history"][0][2])


def test_stream_migration_removes_unanswered_items_and_resumes_at_checkpoint(copy_old_project):
    path, alarms = copy_old_project("stream"), []
    assert b"secret-288" in path.read_bytes()
    with (log := path.with_name("requests.csv")).open("a") as file:
        file.write("899.5,user-2,secret-300\n")
    with Project.open(path) as project:
        assert {n for n in range(300) if f'secret-{n}"'.encode() in path.read_bytes()} == set(
            map(int, project.annotation_store.state.list_answered_ids())
        )
        project.backend.switch_source(str(log), allow_change=True)
        StreamRunner(
            project, lambda rows: alarms.extend(row["id"] for row in rows), print
        ).watch_to_end()
    assert alarms == ["300"]


def test_migration_moves_labelled_clip_into_database(copy_old_project):
    pytest.importorskip("av")
    Project.open(path := copy_old_project("camera")).close()
    shutil.rmtree(path.with_name("camera.rarefind-cache"))
    with Project.open(path) as project:
        assert project.backend.get_media("1") == (FIXTURE_DIRECTORY / CLIP_NAME).read_bytes()


def test_old_event_model_reproduces_detections():
    assert (
        scan(
            EventModel.load(FIXTURE_DIRECTORY / "events.npz"), FIXTURE_DIRECTORY / "runs.csv"
        ).rows()
        == EXPECTED["events"]
    )


@pytest.mark.parametrize("fault", ["replace_log", "add_row_fingerprints", "save_items"])
def test_failed_verification_leaves_original_unmodified(copy_old_project, monkeypatch, fault):
    before = (path := copy_old_project("pool")).read_bytes()
    monkeypatch.setattr(ProjectDatabase, fault, lambda *_: None)
    with pytest.raises(RarefindError, match="left as it was"):
        Project.open(path)
    assert path.read_bytes() == before


def test_read_only_project_opens_from_in_memory_copy(copy_old_project, monkeypatch):
    before, connect = (path := copy_old_project("pool")).read_bytes(), sqlite3.connect

    def connect_read_only(name, *options, **keywords):  # The superuser ignores file modes.
        name = f"{path.as_uri()}?mode=ro" if name == path else name
        return connect(name, *options, **keywords | {"uri": True})

    monkeypatch.setattr(migration.sqlite3, "connect", connect_read_only)
    with Project.open(path) as project:
        assert_matches_expected(project, "pool")
        assert project.export(path.with_name("all.csv")).rows == 60
        with pytest.raises(SaveError):
            project.teach(5, "letter")
    assert path.read_bytes() == before


def test_concurrent_migrations_lose_no_label(copy_old_project):
    path = copy_old_project("pool")
    command = [sys.executable, "-m", "rarefind", "teach", str(path)]
    jobs = [subprocess.Popen([*command, str(row), "new"]) for row in range(20, 24)]
    assert [job.wait() for job in jobs] == [0] * 4
    with Project.open(path) as project:
        assert project.labels == EXPECTED["pool"]["labels"] | {str(r): "new" for r in range(20, 24)}


def test_format_1_statements_fail_on_migrated_project(copy_old_project):
    old_connection = sqlite3.connect(path := copy_old_project("pool"))
    Project.open(path).close()
    for statement in (
        "INSERT INTO log VALUES (NULL, 1, 2, 3, 4, 5)",
        "REPLACE INTO settings VALUES ('waiting', 1)",
    ):
        with pytest.raises(sqlite3.Error):
            old_connection.execute(statement)
    old_connection.close()


def test_labels_match_rows_that_format_1_decoded_incorrectly(tmp_path):
    """Format 1 decoded this UTF-8 file as Windows-1252."""
    (file := tmp_path / "t.csv").write_text(
        "kg,town\n" + "".join(f"{n}.5,Zürich €\n" for n in range(30)), encoding="utf-8"
    )
    with Project.create(tmp_path / "p.rarefind", SourceSpec(file, encoding="cp1252")) as project:
        project.teach(7, "a")
        project.annotation_store.database.update_section(
            ProjectSettings,
            spec=replace(project.annotation_store.database.settings.spec, encoding=None),
        )
        project.annotation_store.database.update_section(SourceMetadata, upgraded=True)
    with Project.open(tmp_path / "p.rarefind") as project:
        project.export(tmp_path / "out.csv")
    labelled = pl.read_csv(tmp_path / "out.csv").drop_nulls("rarefind_label")
    assert labelled.select("kg", "town").rows() == [(7.5, "Zürich €")]
