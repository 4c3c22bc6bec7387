"""A user's control characters never reach a terminal, and reach a pipe or a file unchanged."""

import io
import re
import sys

import polars as pl
import pytest

from rarefind.__main__ import app
from rarefind.cli.pipes import print_file

PAYLOAD = "a\x1b]0;title\x07\x1b[2J\x9b2J\x7f\x08\u202ez"
CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")


def run_command(*arguments):
    app(list(arguments), standalone_mode=False)


@pytest.fixture
def table(tmp_path, monkeypatch, capsys):
    """Return the source of `p.rarefind`, with `PAYLOAD` in ids, cells, a header and a class."""
    monkeypatch.chdir(tmp_path)
    index = pl.int_range(60)
    table = pl.select(
        (PAYLOAD + index.cast(str)).alias("key"),
        (20.5 + index % 7 + 400 * (index == 7)).alias("weight"),
        (PAYLOAD + (index % 2).cast(str)).alias(PAYLOAD),
    )
    table.write_csv("p.csv")
    table.write_ndjson("p.jsonl")
    run_command("init", "p.csv", "--id", "key")
    run_command("teach", "p.rarefind", f"{PAYLOAD}0", "usual")
    run_command("teach", "p.rarefind", f"{PAYLOAD}7", "rare\u202e")
    return table


@pytest.mark.parametrize("source", ["p.csv", "p.jsonl"])
def test_predict_escapes_control_characters_for_terminal(table, source, capsys, monkeypatch):
    capsys.readouterr()
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    run_command("predict", "p.rarefind", source, "-o", "-")
    output = capsys.readouterr().out
    assert not CONTROL_CHARACTER.search(output)
    assert output.count("\n") == len(table) + source.endswith(".csv")
    assert r"\x9b2J" in output


@pytest.mark.parametrize(("source", "read"), [("p.csv", pl.read_csv), ("p.jsonl", pl.read_ndjson)])
def test_predict_writes_exact_cells_to_pipe(table, source, read, capsys):
    capsys.readouterr()
    run_command("predict", "p.rarefind", source, "-o", "-")
    assert read(io.StringIO(capsys.readouterr().out)).select(table.columns).equals(table)


@pytest.mark.parametrize(("is_terminal", "expected"), [(True, "é\\r\\tb\n"), (False, "é\r\tb\n")])
def test_print_file_escapes_only_for_terminal(tmp_path, capsys, monkeypatch, is_terminal, expected):
    (path := tmp_path / "output.csv").write_bytes("é\r\tb\n".encode())
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    print_file(path)
    assert capsys.readouterr().out == expected


def test_commands_print_no_control_character(table, capsys, monkeypatch):
    for name, *arguments in [
        ["status"],
        ["history"],
        ["classes"],
        ["doubts"],
        ["audit", "--size", "5"],
        ["ask"],
        ["show", f"{PAYLOAD}7"],
        ["more", "usual"],
        ["search", "weight>100"],
        ["export", "-o", f"{PAYLOAD}.csv"],
        ["save", "-o", f"{PAYLOAD}.model"],
        ["report", "-o", f"{PAYLOAD}.html"],
    ]:
        run_command(name, "p.rarefind", *arguments)
        run_command(name, "p.rarefind", *arguments, "--json")
    run_command("role", "p.rarefind", PAYLOAD, "identifier")
    monkeypatch.setattr(sys, "stdin", io.StringIO("/a\n/s\n/q\n"))
    run_command("label", "p.rarefind", "--terminal")
    run_command("watch", "p.csv", "--from", "p.rarefind", "--no-follow", "--no-serve")
    output = "".join(capsys.readouterr())
    assert r"\x1b[2J" in output and not CONTROL_CHARACTER.search(output)
