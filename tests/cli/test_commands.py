"""The commands, run as a user would run them."""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from PIL import Image

from rarefind.__main__ import main

PROJECT = "parcels.rarefind"


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Run a command in `tmp_path`. Return its output, or its error message if `expect_error`."""
    monkeypatch.chdir(tmp_path)

    def invoke_main(*arguments, input_lines=(), expect_error=False):
        lines = iter(input_lines)
        monkeypatch.setattr(sys, "argv", ["rarefind", *map(str, arguments)])
        monkeypatch.setattr("builtins.input", lambda prompt: print(prompt) or next(lines, "/q"))
        with pytest.raises(SystemExit) as exit_info:
            main()
        output = capsys.readouterr().out
        if expect_error:
            assert exit_info.value.code.startswith("rarefind: ")
            assert "\n" not in exit_info.value.code
            return exit_info.value.code
        assert exit_info.value.code == 0
        return json.loads(output) if "--json" in arguments else output

    return invoke_main


@pytest.fixture
def labelled_project(run_command, parcels_csv):
    run_command("init", parcels_csv, "--ignore", "kind")
    for _ in range(12):
        (question,) = run_command("ask", PROJECT, "--json")
        run_command("teach", PROJECT, question["id"], question["cells"]["kind"])


def test_ask_collect_returns_items_of_target_class(run_command, labelled_project):
    questions = run_command("ask", PROJECT, "-n", 5, "--collect", "Tube", "--json")
    assert [question["cells"]["kind"] for question in questions] == ["tube"] * 5
    assert run_command("teach", PROJECT, questions[0]["id"], "tube", "--json")["origin"] == "chosen"
    assert "needs a name" in run_command("ask", PROJECT, "--collect", " ", expect_error=True)


def test_labelling_commands_update_status_and_export(run_command, labelled_project):
    status = run_command("status", PROJECT, "--json")
    assert (status["labelled"], status["items"]) == (12, 400)
    assert status["classes_found"] == len(status["classes"]) >= 3
    assert {action["origin"] for action in run_command("history", PROJECT, "--json")} == {
        "question"
    }
    ids = [line.split("\t")[0] for line in run_command("ask", PROJECT, "-n", 4).splitlines()]
    run_command("skip", PROJECT, ids[0])
    run_command("junk", PROJECT, ids[1])
    assert run_command("teach", PROJECT, ids[2], "-1", "--also", ids[3], "--json")["count"] == 2
    assert run_command("rename", PROJECT, "--", "-1", "odd") == "Renamed -1 to odd (2 labels).\n"
    assert run_command("merge", PROJECT, "odd", "box", "--json")["count"] == 2
    for _ in range(3):
        run_command("undo", PROJECT)
    run_command("revisit", PROJECT)
    final_status = run_command("status", PROJECT, "--json")
    assert (final_status["classes"], final_status["skipped"], final_status["junk"]) == (
        status["classes"],
        0,
        1,
    )
    assert run_command("export", PROJECT, "-o", "out.csv.gz") == "Wrote 400 rows to out.csv.gz.\n"
    assert pl.read_csv("out.csv.gz")["rarefind_label"].count() == 12


@pytest.mark.parametrize(
    "command",
    ["status", "history", "classes", "show 5", "doubts", "more tube", "search box", "audit"],
)
def test_review_command_prints_text_and_json(run_command, labelled_project, command):
    name, *arguments = command.split()
    assert run_command(name, PROJECT, *arguments).strip()
    assert isinstance(run_command(name, PROJECT, *arguments, "--json"), list | dict)


def test_audit_is_served_by_ask_and_reported_by_status(run_command, labelled_project):
    run_command("audit", PROJECT, "--size", 8)
    for question in run_command("ask", PROJECT, "-n", 8, "--json"):
        run_command("teach", PROJECT, question["id"], question["cells"]["kind"])
    assert "Audit: 8 of 8 items answered" in run_command("status", PROJECT)


def test_init_prints_roles_and_accepts_overrides(run_command, parcels_csv):
    assert "| category | depot, kind" in run_command("init", parcels_csv, "-p", "a")
    summary = run_command(
        "init", parcels_csv, "-p", "b", "--role", "Length=category", "--labels", "kind", "--json"
    )
    assert (summary["roles"]["length"], summary["labelled"]) == ("category", 400)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("init absent.csv", "no file or folder"),
        ("init empty.csv", "empty.csv"),
        ("init parcels.csv -p other --ignore knd", "Did you mean 'kind'"),
        ("init parcels.csv -p other --role kind", "COLUMN=ROLE"),
        ("init parcels.csv -p other --method best", "no method 'best'"),
        ("init parcels.csv", "already exists"),
        ("init parcels.csv -p parcels.csv", "already exists"),
        ("init parcels.csv -p no/folder", "no folder"),
        ("status parcels.csv", "not a rarefind project"),
        ("label absent.rarefind", "no project"),
        ("label parcels.csv --ignore depot", "another setting for column 'depot'"),
        ("label parcels.csv --seed 4", "another setting for --seed"),
        ("label empty.csv -p parcels.rarefind", "is a project on"),
        ("label parcels.csv --host 0.0.0.0", "--allow-remote"),
        ("teach parcels.rarefind 400 a", "no item '400'"),
        ("undo parcels.rarefind", "nothing to undo"),
        ("audit parcels.rarefind", "needs some items with labels"),
        ("search parcels.rarefind weight>heavy", "is a number"),
        ("export parcels.rarefind -o parcels.csv", "would change the source"),
        ("report parcels.rarefind -o parcels.rarefind", "is a project"),
        ("simulate parcels.csv", "--truth"),
        ("simulate parcels.csv --truth knd", "Did you mean 'kind'"),
    ],
)
def test_invalid_command_prints_one_line_error_and_modifies_no_file(
    run_command, parcels_csv, command, message
):
    def snapshot_files():
        return {path: path.is_file() and path.read_bytes() for path in Path().iterdir()}

    Path("empty.csv").touch()
    run_command("init", parcels_csv)
    initial_files = snapshot_files()
    assert message in run_command(*command.split(), expect_error=True)
    assert snapshot_files() == initial_files


def test_terminal_labelling_saves_answers_and_resumes(run_command, parcels_csv):
    command = "label", parcels_csv, "--ignore", "Kind", "--terminal"
    run_command(
        *command, input_lines=["", "first", "/s", "/j", "/a", "second", "/u", "7", "1", "", "=7"]
    )
    status = run_command("status", PROJECT, "--json")
    assert (status["classes"], status["skipped"], status["junk"]) == ({"first": 3, "7": 1}, 1, 1)
    assert run_command(*command, input_lines=["1"]).startswith(
        f"Resuming {PROJECT}: 4 labelled in 2 classes"
    )
    assert run_command("status", PROJECT, "--json")["classes"]["1"] == 1


def test_output_escapes_control_characters_in_cells_and_names(run_command):
    payload = "\x1b[2J[bold]\x07"
    pl.DataFrame({f"a{payload}": [f"b{payload}", "c", "c"], "n": [1.5, 2, 3]}).write_csv("t.csv")
    output = run_command("label", "t.csv", "--terminal", input_lines=[f"d{payload}", ""])
    for command in "status", "history", "classes", "show 0", "search b", "ask":
        output += run_command(*command.split()[:1], "t.rarefind", *command.split()[1:])
    assert not {"\x1b", "\x07"} & set(output)
    assert all(rf"{prefix}\x1b[2J[bold]" in output for prefix in "abd")


def test_simulate_accepts_truth_column_or_file(run_command, parcels_csv):
    table = pl.read_csv(parcels_csv)
    table.drop("kind").write_csv("bare.csv")
    table.select("kind").write_csv("headed.csv")
    table.select("kind").write_csv("plain.txt", include_header=False)
    table.select("kind").with_row_index("id").reverse().write_csv("by-id.csv")
    result = run_command("simulate", parcels_csv, "--truth", "kind", "--budget", 30, "--json")
    assert (result["classes_found"], result["classes_total"]) == (4, 4)
    assert 50 < result["accuracy_area"] <= result["discovery_area"] <= 100
    assert result["final_accuracy"] > 90
    for file in "headed.csv", "plain.txt", "by-id.csv":
        assert (
            run_command("simulate", "bare.csv", "--truth", file, "--budget", 30, "--json") == result
        )
    table[:300].select("kind").write_csv("short.csv")
    assert "300 labels for 400" in run_command(
        "simulate", "bare.csv", "--truth", "short.csv", expect_error=True
    )


def test_simulate_does_not_leak_truth_column(run_command, parcels_csv):
    noise = np.random.default_rng(0).choice(["a", "b"], 400)
    pl.read_csv(parcels_csv).with_columns(kind=noise).write_csv(parcels_csv)
    result = run_command("simulate", parcels_csv, "--truth", "kind", "--budget", 10, "--json")
    assert result["final_accuracy"] < 65


def write_source(kind):
    """Write 48 items of two separable classes. Return the source and `--truth` arguments."""
    rng, classes = np.random.default_rng(0), np.array(["dim"] * 36 + ["bright"] * 12)
    images = rng.integers(60, size=(48, 12, 12), dtype=np.uint8)
    images[36:, :6] += 180
    words = {"dim": ["dusk", "shade", "night", "gloom"], "bright": ["sun", "glare", "noon", "lamp"]}
    texts = [" ".join(rng.choice(words[name], 8)) for name in classes]
    pl.DataFrame({"label": classes}).write_csv("truth.csv")
    for n, name in enumerate(classes):
        for directory in "images", "texts":
            Path(directory, name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(images[n]).save(f"images/{name}/{n}.png")
        Path(f"texts/{name}/{n}.txt").write_text(texts[n])
    np.save("pictures.npy", images)
    np.save("vectors.npy", images.reshape(48, -1).astype(np.float32))
    files = [f"{name}/{n}.png" for n, name in enumerate(classes)]
    pl.DataFrame({"photo": files, "size": rng.random(48)}).write_csv(Path("images", "list.csv"))
    pl.DataFrame({"note": texts}).write_ndjson("notes.jsonl")
    return kind.split(), [] if kind in ("images", "texts") else ["--truth", "truth.csv"]


@pytest.mark.parametrize(
    "kind",
    [
        "images",
        "images/list.csv",
        "texts",
        "pictures.npy",
        "vectors.npy",
        "notes.jsonl",
        "notes.jsonl --embeddings vectors.npy",
    ],
)
def test_commands_support_each_input_kind(run_command, kind):
    source, truth = write_source(kind)
    assert run_command("simulate", *source, *truth, "--budget", 6, "--json")["classes_found"] == 2
    run_command("label", *source, "-p", "p", "--terminal", input_lines=["a", "b", ""])
    run_command("export", "p", "-o", "all.csv")
    run_command("export", "p", "-o", "few.jsonl", "--labelled")
    run_command("predict", "p", *source, "-o", "new.parquet")
    exported_rows, predicted_rows = pl.read_csv("all.csv"), pl.read_parquet("new.parquet")
    assert len(pl.read_ndjson("few.jsonl")) == exported_rows["rarefind_label"].count() == 3
    assert exported_rows["rarefind_predicted"].equals(predicted_rows["rarefind_predicted"])
    assert exported_rows["rarefind_id"].equals(predicted_rows["rarefind_id"])
    has_picture = run_command("show", "p", exported_rows["rarefind_id"][0], "--json")["has_picture"]
    assert has_picture == kind.startswith(("images", "pictures"))


def test_demo_outperforms_random_sampling_and_starts_labelling(run_command):
    output = run_command("demo", "--terminal", input_lines=["0"])
    rows = [line.split("|") for line in output.splitlines()]
    classes_found = {row[1].strip(): float(row[2]) for row in rows[4:6]}
    assert classes_found["rarefind"] > classes_found["random"] + 1
    assert "1 labelled in 1 class" in output
