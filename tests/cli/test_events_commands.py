import json

import polars as pl
import pytest
from typer.testing import CliRunner

from rarefind import RarefindError
from rarefind.cli import app

INJECTION_TEXT = "=<script>alert(1)</script>"


def run_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def fit_summary(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    texts = [f"Where is my card number {n}?" for n in range(20)] + [
        f"My card {INJECTION_TEXT} melted"
    ]
    table = pl.DataFrame({"Ticket": texts, "Verdict": ["fine"] * 20 + [INJECTION_TEXT]})
    table.write_csv("tickets.csv")
    return json.loads(run_cli("events", "fit", "tickets.csv", "--labels", "verdict", "--json"))


def test_scan_escapes_user_text_in_csv_and_report(fit_summary, tmp_path):
    assert [c["role"] for c in fit_summary["classes"]] == ["typical", "event"]
    outputs = "-o", "found.csv", "--report", "found.html"
    result = json.loads(run_cli("events", "scan", "events.npz", "tickets.csv", *outputs, "--json"))
    assert [(d["id"], d["class"]) for d in result["detections"]] == [("20", INJECTION_TEXT)]
    assert pl.read_csv("found.csv")["class"].to_list() == ["'" + INJECTION_TEXT]
    page = (tmp_path / "found.html").read_text()
    assert "<script" not in page
    assert "melted</mark>" in page


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit tickets.csv -o tickets.csv", "would change the source|is not a model"),
        ("fit tickets.csv --labels gone.csv", "no file of labels"),
        ("fit tickets.csv --labels verdict --words place", "--words is text or tokens"),
        ("scan events.npz tickets.csv -o tickets.csv", "would change the source"),
        ("scan events.npz tickets.csv -o found.doc", "names no format"),
        ("scan events.npz tickets.csv --report tickets.csv", "End its name with .html"),
        ("scan events.npz tickets.csv --false-alarm-rate 5", "between 0 and 1"),
        ("scan tickets.csv tickets.csv", "not a rarefind model"),
    ],
)
def test_invalid_arguments_raise_and_leave_files_unchanged(
    fit_summary, tmp_path, arguments, message
):
    original_contents = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(RarefindError, match=message):
        run_cli("events", *arguments.split())
    assert original_contents == {file: file.read_bytes() for file in tmp_path.iterdir()}


@pytest.mark.parametrize("arguments", [(), ("--words", "motion")])
def test_video_report_embeds_frames_and_nonempty_topics(video_directory, tmp_path, arguments):
    labels, model, report = (tmp_path / name for name in ("labels.csv", "m.npz", "r.html"))
    labels.write_text("file,label,start,end\ntake-0,dash,4,6\ntake-1,ok,0,4\ntake-2,ok,0,4\n")
    run_cli(
        "events", "fit", video_directory, "--labels", labels, "--topics", 2, *arguments, "-o", model
    )
    assert "dash" in run_cli(
        "events", "scan", model, video_directory / "take-3.mp4", "--report", report
    )
    page = report.read_text()
    assert page.count('class="topic"') == (3 if arguments else 2)  # Typical objects share one word.
    assert "anywhere in the picture" in page
    assert page.count('alt="The frame at 0:0') >= 3
    assert page.count("<img") == page.count('src="data:image/jpeg')


def test_bench_topics_exact_prints_reference_value():
    assert "-5.875939" in run_cli("bench", "topics", "exact")
