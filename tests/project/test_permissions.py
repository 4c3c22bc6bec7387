"""A file derived from a source is no more readable than that source."""

import os
import shutil
import stat
import subprocess
import sys

import polars as pl
import pytest

from rarefind import Project
from rarefind.project.events.model import EventModel
from rarefind.project.events.scan import scan
from rarefind.project.live.run import StreamRunner
from rarefind.sources.spec import SourceSpec

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX file modes")


@pytest.fixture(autouse=True)
def default_umask():
    previous = os.umask(0o022)
    yield
    os.umask(previous)


def get_read_bits(directory):
    """Return the group's and others' read bits of each entry of `directory`."""
    return {path.name: stat.S_IMODE(path.stat().st_mode) & 0o044 for path in directory.iterdir()}


def run_command(directory, *arguments, **options):
    command = [sys.executable, "-m", "rarefind", *arguments]
    subprocess.run(command, cwd=directory, check=True, capture_output=True, **options)


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o644])
def test_derived_files_inherit_read_permissions_of_source(parcels_csv, tmp_path, mode):
    parcels_csv.chmod(mode)
    with Project.create(tmp_path / "p.rarefind", parcels_csv) as project:
        project.teach(0, "letter")
        shutil.rmtree(tmp_path / "p.rarefind-cache")
        project.append(pl.read_csv(parcels_csv).head(3))
        project.export(tmp_path / "all.parquet")
        project.export(tmp_path / "labelled.csv", labelled_only=True)
        project.predict(parcels_csv, tmp_path / "predicted.jsonl")
        project.save(tmp_path / "p.model")
    run_command(tmp_path, "report", "p.rarefind", "-o", "report.html")
    with Project.create_live(tmp_path / "w.rarefind", SourceSpec(parcels_csv)) as stream:
        StreamRunner(stream, list, print).watch_to_end()
    assert len(bits := get_read_bits(tmp_path)) == 11
    assert bits == dict.fromkeys(bits, mode & 0o044)


def test_replaced_output_keeps_its_mode(parcels_csv, tmp_path):
    (output := tmp_path / "out.csv").touch(0o600)
    with Project.create(tmp_path / "p.rarefind", parcels_csv) as project:
        project.export(output)
    assert stat.S_IMODE(output.stat().st_mode) == 0o600


def test_source_in_private_directory_gives_private_project(parcels_csv, tmp_path):
    (directory := tmp_path / "private").mkdir(0o700)
    Project.create(tmp_path / "p.rarefind", parcels_csv.rename(directory / "parcels.csv")).close()
    assert set(get_read_bits(tmp_path).values()) == {0}


def test_project_is_restricted_when_its_source_becomes_private(parcels_csv, tmp_path):
    Project.create(tmp_path / "p.rarefind", parcels_csv).close()
    parcels_csv.chmod(0o600)
    with Project.open(tmp_path / "p.rarefind") as project:
        project.export(tmp_path / "out.csv")
    assert set(get_read_bits(tmp_path).values()) == {0}


@pytest.mark.parametrize("command", [["init"], ["watch", "--no-serve"]])
def test_standard_input_counts_as_private(parcels_csv, tmp_path, command):
    (directory := tmp_path / "work").mkdir()
    run_command(directory, *command, "-", input=parcels_csv.read_bytes())
    assert set(get_read_bits(directory).values()) == {0}


def test_event_model_and_detections_of_private_source_are_private(tmp_path):
    (source := tmp_path / "runs.csv").touch(0o600)
    source.write_text("tokens,label\n" + "a b a c,normal\n" * 9 + "a x x c,crash\n")
    (model := EventModel.fit(source)).save(tmp_path / "events.npz")
    scan(model, source).write(tmp_path / "detections.csv")
    assert set(get_read_bits(tmp_path).values()) == {0}


def test_stream_that_starts_from_private_project_is_private(parcels_csv, tmp_path):
    public_source = shutil.copy(parcels_csv, tmp_path / "today.csv")
    parcels_csv.chmod(0o600)
    with Project.create(tmp_path / "p.rarefind", parcels_csv) as project:
        project.teach(0, "letter")
    run_command(tmp_path, "watch", "today.csv", "--from", "p.rarefind", "--no-serve", "--no-follow")
    public_source.unlink()
    assert set(get_read_bits(tmp_path).values()) == {0}
