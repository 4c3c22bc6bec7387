"""Alarms hold no column that the user ignored, and keep a log's times and addresses."""

import json
from dataclasses import replace

import polars as pl
import pytest
from typer.testing import CliRunner

from rarefind.cli import app
from rarefind.project.live.ignored_columns import drop_columns
from rarefind.sources.open import open_source
from rarefind.sources.spec import SourceSpec

COLUMNS = {"time", "level", "msg", "ms", "client_ip", "email"}
SLOW_INDEX = 250


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def collect_alarm_columns(*options, project="stream.rarefind"):
    output = run_command(
        "watch", "app.jsonl", "--project", project, "--no-follow", "--no-serve", *options
    )
    (columns,) = {frozenset(json.loads(line)["item"]) for line in output.splitlines()}
    return columns


def label_project(path):
    run_command("teach", path, 0, "fine")
    run_command("teach", path, SLOW_INDEX, "slow")


@pytest.fixture(autouse=True)
def log_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    records = [
        {
            "time": f"2026-03-01T10:{index // 60:02}:{index % 60:02}Z",
            "level": "info",
            "msg": "disk failure on volume" if index == SLOW_INDEX else "request served",
            "ms": 9000.5 if index == SLOW_INDEX else 20.5 + index * 37 % 11,
            "client_ip": f"192.0.2.{index % 7}",
            "email": f"user{index % 3}@example.com",
        }
        for index in range(300)
    ]
    pl.DataFrame(records).write_ndjson("app.jsonl")


@pytest.mark.parametrize(
    ("options", "ignored"),
    [
        ((), set()),
        (("--ignore", "EMAIL"), {"email"}),
        (("--role", "client_ip=ignored"), {"client_ip"}),
    ],
)
def test_alarm_omits_only_columns_ignored_by_options(options, ignored):
    assert collect_alarm_columns(*options) == COLUMNS - ignored


def test_alarm_follows_changes_of_role():
    collect_alarm_columns("--ignore", "email")
    run_command("role", "stream.rarefind", "level", "ignored")
    assert collect_alarm_columns("--rewind") == COLUMNS - {"email", "level"}
    run_command("role", "stream.rarefind", "email", "category")
    assert collect_alarm_columns("--rewind") == COLUMNS - {"level"}


@pytest.mark.parametrize("start", ["app.rarefind", "app.model"])
def test_alarm_omits_columns_ignored_in_starting_classifier(start):
    run_command("init", "app.jsonl", "--ignore", "client_ip")
    run_command("role", "app.rarefind", "email", "ignored")
    label_project("app.rarefind")
    run_command("save", "app.rarefind", "-o", "app.model")
    assert collect_alarm_columns("--from", start) == COLUMNS - {"email", "client_ip"}


def test_classifier_saved_from_stream_records_ignored_columns():
    collect_alarm_columns("--ignore", "email")
    label_project("stream.rarefind")
    options = "--from", "stream.rarefind", "--role", "client_ip=ignored"
    assert collect_alarm_columns(*options, project="2.rarefind") == COLUMNS - {"email", "client_ip"}
    run_command("save", "2.rarefind", "-o", "2.model")
    columns = collect_alarm_columns("--from", "2.model", project="3.rarefind")
    assert columns == COLUMNS - {"email", "client_ip"}


def test_ignored_columns_are_inferred_for_project_of_earlier_release():
    spec = open_source(SourceSpec("app.jsonl", ignore="email")).resolve_spec()
    source = open_source(replace(spec, ignore=(), user_ignored=()))
    assert source.list_ignored_columns() == ["email"]


def test_drop_columns_drops_nested_fields():
    cells = pl.DataFrame({"User": [1], "user.email": [2], "username": [3]})
    assert drop_columns(cells, ["user"]).columns == ["username"]
