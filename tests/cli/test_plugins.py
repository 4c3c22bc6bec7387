"""Kinds and methods from the entry points of a distribution on `sys.path`."""

import json
import shutil
import sys
from pathlib import Path

import polars as pl
import pytest

from rarefind import kinds, plugins
from rarefind.__main__ import main
from rarefind.pool.methods import all_methods

PLUGIN_SOURCE = """
import numpy as np

from rarefind.kinds.kind import Kind
from rarefind.pool.default.auto import AutoLearner
from rarefind.pool.learner import Choice
from rarefind.sources.openers import TABLE_FORMAT
from rarefind.stream.auto import StreamAuto


class ParcelKind(Kind):
    name = "parcels"
    formats = (TABLE_FORMAT._replace(name="parcels", suffixes=(".parcels",)),)

    def exported(self, export):
        return (export.source.column("weight").cast(float) / 1000).to_frame("kilograms")


class ShadowingKind(Kind):
    name = "table"


class LastRowLearner(AutoLearner):
    def choose(self, history, askable, n, rng):
        return [Choice(int(np.flatnonzero(askable)[-1]), "last", "the last row")]


class ReportingLearner(StreamAuto):
    def __init__(self, memory, rate, rng):
        super().__init__(memory, rate, rng)
        print("ReportingLearner was created")
"""

ENTRY_POINTS = """
[rarefind.kinds]
parcels = parcel_plugin:ParcelKind
[rarefind.pool_methods]
last-row = parcel_plugin:LastRowLearner
[rarefind.stream_methods]
reporting = parcel_plugin:ReportingLearner
"""


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Run a command, with plug-ins discovered afresh. Return its output or its error message."""
    monkeypatch.chdir(tmp_path)

    def invoke_main(command, expect_error=False):
        clear_plugin_caches()
        monkeypatch.setattr(sys, "argv", ["rarefind", *command.split()])
        with pytest.raises(SystemExit) as exit_info:
            main()
        code, output = exit_info.value.code, capsys.readouterr().out
        assert bool(code) == expect_error, code
        return code or output

    return invoke_main


@pytest.fixture(autouse=True)
def dist_info(tmp_path, monkeypatch, parcels_csv):
    """The metadata directory of an installed distribution with a kind and two methods."""
    (directory := tmp_path / "site" / "parcel_plugin-1.0.dist-info").mkdir(parents=True)
    (directory / "METADATA").write_text("Metadata-Version: 2.1\nName: parcel-plugin\nVersion: 1.0")
    (directory / "entry_points.txt").write_text(ENTRY_POINTS)
    (directory.parent / "parcel_plugin.py").write_text(PLUGIN_SOURCE)
    (directory.parent / "failing_plugin.py").write_text("raise RuntimeError('no\\nlicence')")
    shutil.copy(parcels_csv, tmp_path / "depot.parcels")
    monkeypatch.syspath_prepend(directory.parent)
    clear_plugin_caches()
    yield directory
    clear_plugin_caches()
    sys.modules.pop("parcel_plugin", None)


def clear_plugin_caches():
    plugins.find_plugins.cache_clear()
    kinds._load_plugin_kind.cache_clear()


def test_plugin_kind_reads_its_format_and_exports_its_column(run_command):
    run_command("init depot.parcels")
    run_command("teach depot.rarefind 0 letter")
    run_command("export depot.rarefind -o out.csv")
    exported = pl.read_csv("out.csv")
    assert exported["kilograms"].to_list() == pytest.approx(exported["weight"] / 1000)


def test_plugin_pool_method_selects_questions(run_command):
    run_command("init parcels.csv --method last-row")
    (question,) = json.loads(run_command("ask parcels.rarefind --json"))
    assert (question["id"], question["reason"]) == ("399", "the last row")


def test_plugin_stream_method_watches_stream(run_command):
    output = run_command("watch parcels.csv --method reporting --no-follow --no-serve")
    assert "ReportingLearner was created" in output


def test_all_methods_lists_plugin_but_keeps_builtin_of_same_name(dist_info):
    with (dist_info / "entry_points.txt").open("a") as file:
        file.write("[rarefind.pool_methods]\nauto = parcel_plugin:LastRowLearner")
    methods = all_methods()
    assert methods["last-row"].__name__ == "LastRowLearner"
    assert methods["auto"].__name__ == "AutoLearner"


@pytest.mark.parametrize(("command", "name"), [("init", "last-row"), ("watch", "reporting")])
def test_unknown_method_error_lists_plugin(run_command, command, name):
    assert name in run_command(f"{command} parcels.csv --method best", expect_error=True)


@pytest.mark.parametrize(
    ("group", "name", "target", "command", "problem"),
    [
        ("kinds", "faulty", "failing_plugin:X", "init parcels.csv", "RuntimeError"),
        ("kinds", "faulty", "builtins:dict", "init parcels.csv", "a subclass of Kind"),
        ("kinds", "faulty", "parcel_plugin:ParcelKind", "init parcels.csv", "name = 'faulty'"),
        ("kinds", "faulty", "parcel_plugin:LastRowLearner", "init parcels.csv", "TypeError"),
        ("kinds", "table", "parcel_plugin:ShadowingKind", "init parcels.csv", "a built-in kind"),
        ("pool_methods", "faulty", "absent:X", "init parcels.csv --method faulty", "'absent'"),
        ("pool_methods", "faulty", "math:pi", "init parcels.csv --method faulty", "not a class"),
        ("stream_methods", "faulty", "math:X", "watch parcels.csv --method faulty", "Attribute"),
    ],
)
def test_broken_plugin_gives_one_line_error(
    run_command, dist_info, group, name, target, command, problem
):
    (dist_info / "entry_points.txt").write_text(f"[rarefind.{group}]\n{name} = {target}")
    (message,) = run_command(command, expect_error=True).splitlines()
    assert message.startswith(f"rarefind: Cannot load the plug-in {name!r} of rarefind.{group}: ")
    assert problem in message
    assert message.endswith("the package parcel-plugin.")
    assert not Path("parcels.rarefind").exists()


def test_builtin_method_does_not_import_plugin_methods(run_command, dist_info):
    (dist_info / "entry_points.txt").write_text("[rarefind.pool_methods]\nx = failing_plugin:X")
    assert run_command("init parcels.csv --method random")


def test_project_reports_uninstalled_kind_and_keeps_labels(run_command, dist_info):
    run_command("init depot.parcels")
    run_command("teach depot.rarefind 0 letter")
    (dist_info / "entry_points.txt").write_text("")
    for command in "ask depot.rarefind", "export depot.rarefind -o out.csv":
        assert "kind 'parcels' is not installed" in run_command(command, expect_error=True)
    run_command("export depot.rarefind --labelled -o labels.csv")
    assert pl.read_csv("labels.csv")["rarefind_label"].to_list() == ["letter"]
    (dist_info / "entry_points.txt").write_text(ENTRY_POINTS)
    assert run_command("ask depot.rarefind")


def test_project_reports_uninstalled_method_and_keeps_labels(run_command, dist_info):
    run_command("init parcels.csv --method last-row")
    run_command("teach parcels.rarefind 0 letter")
    (dist_info / "entry_points.txt").write_text("")
    assert "no method 'last-row'" in run_command("ask parcels.rarefind", expect_error=True)
    run_command("export parcels.rarefind --labelled -o labels.csv")
    assert pl.read_csv("labels.csv")["rarefind_label"].to_list() == ["letter"]
