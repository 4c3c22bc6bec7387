"""The alarms that `rarefind watch` prints and posts to a webhook."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import rarefind
from rarefind import Project, RarefindError
from rarefind.cli import app
from rarefind.project.live import webhook
from rarefind.project.live.run import StreamRunner
from rarefind.sources.spec import SourceSpec

SINGLE_PASS_OPTIONS = "--no-follow", "--no-serve"


def run_cli(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return [json.loads(line) for line in result.stdout.splitlines() if line.startswith("{")]


def make_csv_rows(n, slow_rows=(), baseline=20, first_row=0):
    rng = np.random.default_rng(first_row)
    ms = rng.normal(baseline, 2, n) + 880 * np.isin(np.arange(first_row, first_row + n), slow_rows)
    return "".join(
        f"{x:.1f},{path}\n" for x, path in zip(ms, rng.choice(["/a", "/b"], n), strict=True)
    )


def append_text(file, text):
    with file.open("a") as stream:
        stream.write(text)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.fixture
def log_path(tmp_path, monkeypatch):
    """A log of 1,000 rows whose project knows that row 700 is slow."""
    monkeypatch.chdir(tmp_path)
    (log_path := tmp_path / "log.csv").write_text("ms,path\n" + make_csv_rows(1000, [700]))
    (first,) = run_cli("watch", log_path, *SINGLE_PASS_OPTIONS)
    assert (first["id"], first["class"], first["fields"]) == ("700", "new kind", ["ms"])
    run_cli("teach", "log.rarefind", 0, "fine")
    run_cli("teach", "log.rarefind", 700, "slow")
    return log_path


def test_burst_is_one_incident_without_every_alarm_option(log_path):
    append_text(log_path, make_csv_rows(1000, [*range(1100, 1160, 2), 1900], first_row=1000))
    burst, single = run_cli("watch", log_path, *SINGLE_PASS_OPTIONS)
    assert [burst[name] for name in ("class", "count", "start", "end", "fields")] == [
        "slow",
        30,
        "1100",
        "1158",
        ["ms"],
    ]
    assert (single["count"], single["id"], float(single["item"]["ms"]) > 800) == (1, "1900", True)
    for _ in range(2):
        alarms = run_cli("watch", log_path, *SINGLE_PASS_OPTIONS, "--rewind", "--every-alarm")
        assert [int(alarm["id"]) for alarm in alarms] == [700, *range(1100, 1160, 2), 1900]
    with Project.open("log.rarefind") as project:
        assert (project.backend.progress.seen, project.backend.progress.alarms) == (2000, 32)


def test_live_incident_is_reported_at_start_and_end(log_path):
    lines = []
    with Project.open("log.rarefind") as project:
        runner = StreamRunner(project, lines.extend, print)
        (thread := threading.Thread(target=runner.watch_to_end, args=(None, True))).start()
        try:
            append_text(log_path, "900.5,/a\n")
            wait_until(lambda: lines)
            append_text(log_path, "901.5,/a\n" * 4 + make_csv_rows(30))
            wait_until(lambda: len(lines) == 2)
        finally:
            runner.stop_event.set()
            thread.join()
        assert project.backend.list_recent_alarms()[0]["count"] == 5
    assert [(line["id"], line["count"], "update" in line) for line in lines] == [
        ("1000", 1, False),
        ("1000", 5, True),
    ]


def test_false_alarm_labelled_as_new_class_suppresses_similar_alarms(log_path):
    append_text(log_path, "600.0,/a\n")
    (alarm,) = run_cli("watch", log_path, *SINGLE_PASS_OPTIONS)
    assert alarm["class"] == "slow"
    with Project.open("log.rarefind") as project:
        assert project.teach(alarm["id"], "backup").text.endswith("raises no alarm")
        project.rename("slow", "sluggish")
        assert project.backend.list_recent_alarms()[0]["predicted"] == "sluggish"
    append_text(log_path, make_csv_rows(50) + "600.0,/a\n" + make_csv_rows(50) + "905.0,/a\n")
    assert [alarm["class"] for alarm in run_cli("watch", log_path, *SINGLE_PASS_OPTIONS)] == [
        "sluggish"
    ]


def test_first_label_on_novel_item_is_not_normal_class(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (log_path := tmp_path / "log.csv").write_text(
        "ms,path\n" + make_csv_rows(1000, [700]).replace("/b", "/a")
    )
    run_cli("watch", log_path, *SINGLE_PASS_OPTIONS)
    for first, answer in (1000, (700, "slow")), (1500, (0, "fine")):
        run_cli("teach", "log.rarefind", *answer)
        append_text(log_path, make_csv_rows(500, [first + 9], first_row=first).replace("/b", "/a"))
        alarms = run_cli("watch", log_path, *SINGLE_PASS_OPTIONS)
        assert [(a["id"], a["class"], a["count"]) for a in alarms] == [(str(first + 9), "slow", 1)]


def test_repeated_id_cell_gets_unique_item_id(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = [f"A,{line}\n" for line in make_csv_rows(900, [300, 800]).splitlines()]
    (log_path := tmp_path / "log.csv").write_text("host,ms,path\n" + "".join(lines[:500]))
    (first,) = run_cli("watch", log_path, "--id", "host", *SINGLE_PASS_OPTIONS)
    run_cli("teach", "log.rarefind", "A", "fine")
    run_cli("teach", "log.rarefind", first["id"], "slow")
    append_text(log_path, "".join(lines[500:]))
    (second,) = run_cli("watch", log_path, *SINGLE_PASS_OPTIONS)
    with Project.open("log.rarefind") as project:
        for alarm in first, second:
            assert project.backend.get_buffered_item(alarm["id"]).cells == alarm["item"]


def test_watch_decodes_cp1252_after_ascii_prefix(log_path):
    with log_path.open("ab") as stream:
        stream.write("900.5,/café-crème-brûlée\n".encode("cp1252"))
    assert (
        run_cli("watch", log_path, *SINGLE_PASS_OPTIONS)[0]["item"]["path"] == "/café-crème-brûlée"
    )


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_sigint_neither_repeats_nor_loses_alarms(log_path):
    append_text(log_path, make_csv_rows(50_000, range(1005, 51_000, 10), first_row=1000))
    command = [
        sys.executable,
        "-m",
        "rarefind",
        "watch",
        log_path,
        "--every-alarm",
        *SINGLE_PASS_OPTIONS,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        lines = [child.stdout.readline() for _ in range(100)]
        child.send_signal(signal.SIGINT)
        lines += child.stdout.readlines()
    alarms = [
        *map(json.loads, lines),
        *run_cli("watch", log_path, "--every-alarm", *SINGLE_PASS_OPTIONS),
    ]
    assert [int(a["id"]) for a in alarms if a["class"] == "slow"] == list(range(1005, 51_000, 10))


def test_drift_correction_persists_across_runs_and_in_saved_classifier(log_path):
    for first in range(1000, 4000, 500):
        append_text(log_path, make_csv_rows(500, [first + 77], baseline=900, first_row=first))
        alarms = run_cli("watch", log_path, *SINGLE_PASS_OPTIONS, "--every-alarm")
        with Project.open("log.rarefind") as project:
            for item in project.backend.list_open_questions()[-3:]:
                project.teach(item.id, "slow" if int(item.id) % 500 == 77 else "fine")
    assert [alarm["id"] for alarm in alarms] == ["3577"]
    run_cli("save", "log.rarefind", "-o", "m")
    assert rarefind.load("m").predict(
        pl.DataFrame({"ms": [901.0, 1779], "path": "/a"})
    ).tolist() == ["fine", "slow"]


def test_watch_from_project_with_same_name_matches_predict(parcels_csv, monkeypatch):
    monkeypatch.chdir(parcels_csv.parent)
    truth = pl.read_csv(parcels_csv)["kind"]
    with Project.create("parcels.rarefind", SourceSpec(parcels_csv, ignore="kind")) as project:
        for _ in range(20):
            project.teach(id := project.ask().id, truth[int(id)])
        project.mark("box", False)
        predicted = project.predict(parcels_csv)["rarefind_predicted"].to_list()
    alarms = run_cli(
        "watch", parcels_csv, "--from", "parcels.rarefind", "--every-alarm", *SINGLE_PASS_OPTIONS
    )
    assert {int(a["id"]): a["class"] for a in alarms} == {
        n: c for n, c in enumerate(predicted) if c in ("tube", "anvil")
    }
    assert run_cli("watch", parcels_csv, "--from", "parcels.rarefind", *SINGLE_PASS_OPTIONS) == []
    run_cli("teach", "parcels.rarefind", 399, "other")
    with pytest.raises(RarefindError, match="began with another"):
        run_cli("watch", parcels_csv, "--from", "parcels.rarefind", *SINGLE_PASS_OPTIONS)


@pytest.fixture
def webhook_server():
    """A server that gives each of its `responses` in order, and then status 200."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            response = server.responses.pop(0) if server.responses else 200
            if response == "hang":
                server.released.wait(30)
                return
            server.received += [(self.path, self.headers["Authorization"], body)] * (
                response == 200
            )
            self.send_response(response)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.responses, server.received, server.released = [], [], threading.Event()
        server.url = f"http://bot:hunter2@127.0.0.1:{server.server_port}/hooks/s3cret?key=t0ken"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.released.set()
        server.shutdown()


def test_webhook_delivers_each_incident_once_after_errors_and_timeouts(
    log_path, webhook_server, monkeypatch
):
    monkeypatch.setattr(webhook, "TIMEOUT_SECONDS", 0.3)
    monkeypatch.setattr(webhook, "RETRY_DELAYS_SECONDS", (0.01,) * 5)
    webhook_server.responses += [500, "hang", 429]
    append_text(log_path, make_csv_rows(500, [1100, 1101, 1400], first_row=1000))
    result = CliRunner().invoke(
        app, ["watch", str(log_path), *SINGLE_PASS_OPTIONS, "--webhook", webhook_server.url]
    )
    assert [body for *_, body in webhook_server.received] == list(
        map(json.loads, result.stdout.splitlines())
    )
    assert [got[:2] for got in webhook_server.received] == [
        ("/hooks/s3cret?key=t0ken", "Basic Ym90Omh1bnRlcjI=")
    ] * 2
    kept = b"".join(file.read_bytes() for file in log_path.parent.rglob("*") if file.is_file())
    assert "Trying again" in result.stderr
    assert not any(s in kept + result.output.encode() for s in (b"hunter2", b"s3cret", b"t0ken"))


def test_unresponsive_webhook_does_not_block_and_reports_unsent_alarms(webhook_server, monkeypatch):
    monkeypatch.setattr(webhook, "FLUSH_TIMEOUT_SECONDS", 0.2)
    webhook_server.responses += [302, "hang"]
    messages = []
    with webhook.Webhook(webhook_server.url, messages.append) as hook:
        hook.enqueue_alarms([{"n": n} for n in range(3)])
        wait_until(lambda: not webhook_server.responses)
        hook.enqueue_alarms([{"n": 3}])
        assert hook.sent_count == 0
    assert "answered 302" in messages[0] and "did not get 4 of 4" in messages[-1]


@pytest.mark.parametrize("url", ["file:///etc/s3cret", "http://", "http://host:x/s3cret", "s3cret"])
def test_invalid_webhook_url_raises_without_quoting_url(url):
    with pytest.raises(RarefindError, match="takes an address such as https://example") as raised:
        webhook.Webhook(url, print)
    assert "s3cret" not in str(raised.value)


def test_watched_directory_handles_added_removed_and_replaced_files(write_video, tmp_path):
    (directory := tmp_path / "camera").mkdir()
    with Project.create_live(tmp_path / "w.rarefind", SourceSpec(directory)) as project:

        def watch_and_count():
            StreamRunner(project, print, print).watch_to_end()
            return project.backend.progress.seen

        assert watch_and_count() == 0
        file = write_video(directory / "1.mp4", 3)
        assert watch_and_count() == 3
        file.rename(tmp_path / "away")
        write_video(directory / "2.mp4", 2)
        assert watch_and_count() == 5
        (tmp_path / "away").rename(file)
        assert watch_and_count() == 5
        write_video(file, 3, view=1)
        assert watch_and_count() == 8


def test_watch_skips_recording_deleted_during_run(write_video, tmp_path):
    (directory := tmp_path / "camera").mkdir()
    (
        write_video(directory / "1.mp4", 2),
        write_video(directory / "2.mp4", 2),
        write_video(directory / "3.mp4", 2),
    )
    with Project.create_live(tmp_path / "w.rarefind", SourceSpec(directory)) as project:
        runner = StreamRunner(project, print, print)
        runner._process_batch = lambda batch, take=runner._process_batch: (
            (directory / "2.mp4").unlink(True),
            take(batch),
        )
        runner.watch_to_end()
        assert project.backend.progress.seen == 4
