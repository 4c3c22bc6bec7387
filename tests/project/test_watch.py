import gzip
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from rarefind import Project, RarefindError
from rarefind.cli import app
from rarefind.project.live.item_buffer import QUEUE_CAPACITY
from rarefind.project.live.run import StreamRunner
from rarefind.sources.spec import SourceSpec
from rarefind.sources.text.records import RecordSplitter

rng = np.random.default_rng(0)
LOG_FRAME = pl.DataFrame(
    {"ms": rng.normal(20, 2, 600).round(1), "town": rng.choice(["Åre", "Orléans"], 600)}
)
LOG_FRAME[[100, 300, 500], "ms"] = 900.5
LOG_CSV = LOG_FRAME.write_csv()
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=3,
)


class RunRecorder:
    """A runner that records its alarms and status messages."""

    def __init__(self, project):
        self.project, self.alarms, self.messages = project, [], []
        self.runner = StreamRunner(project, self.alarms.extend, self.messages.append, grouped=False)

    @property
    def counts(self):
        return vars(self.project.get_activity().counts)

    def wait_until(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            assert time.monotonic() < deadline, (self.counts, self.messages)
            time.sleep(0.02)

    def wait_for_item_count(self, n):
        self.wait_until(lambda: self.counts["seen"] >= n)
        assert self.counts["seen"] == n


def create_live_project(tmp_path, source, **options):
    return Project.create_live(tmp_path / "w.rarefind", SourceSpec(str(source)), **options)


def watch_once(project, address=None):
    (recorder := RunRecorder(project)).runner.watch_to_end(address)
    return recorder


@contextmanager
def watch_in_background(project, address=None):
    recorder = RunRecorder(project)
    thread = threading.Thread(
        target=recorder.runner.watch_to_end, args=(address, True), daemon=True
    )
    thread.start()
    try:
        yield recorder
    finally:
        recorder.runner.stop_event.set()
        thread.join(30)


def append_text(file, text):
    with file.open("a", encoding="utf-8") as stream:
        stream.write(text)


@pytest.fixture
def log_path(tmp_path):
    (tmp_path / "log.csv").write_text(LOG_CSV, encoding="utf-8")
    return tmp_path / "log.csv"


@pytest.fixture
def labelled_project(tmp_path, log_path):
    with create_live_project(tmp_path, log_path) as project:
        watch_once(project)
        for _ in range(6):
            item = project.questions(1)[0].id
            project.teach(item, "slow" if LOG_FRAME["ms"][int(item)] > 100 else "fine")
    with Project.open(tmp_path / "w.rarefind") as reopened:
        yield reopened


LOG_FILE_CONTENTS = {
    "plain.csv": LOG_CSV.encode(),
    "titled.csv": ("Response times\n\n" + LOG_CSV.replace("\n", "\n\n", 5))
    .replace("\n", "\r\n")
    .encode(),
    "european.csv": LOG_FRAME.write_csv(separator=";", decimal_comma=True).encode("cp1252"),
    "excel.txt": LOG_FRAME.write_csv(separator="\t").encode("utf-16"),
    "quoted.csv": LOG_FRAME.write_csv(quote_style="always").encode("utf-8-sig").rstrip(),
    "spaced.csv": LOG_CSV.replace(",", ", ").replace("\n", ",\n").encode(),
    "packed.csv.gz": gzip.compress(LOG_CSV.encode()),
    "log.jsonl": LOG_FRAME.write_ndjson().encode(),
    "nested.log": LOG_FRAME.select(pl.struct("ms", "town").alias("hit")).write_ndjson().encode(),
}


@pytest.mark.parametrize("name", LOG_FILE_CONTENTS)
def test_questions_are_independent_of_file_format(tmp_path, name):
    from rarefind import StreamFinder

    (file := tmp_path / name).write_bytes(LOG_FILE_CONTENTS[name])
    with create_live_project(tmp_path, file) as project:
        assert watch_once(project).messages == []
        asked = project.backend.list_open_questions()
    assert [int(entry.id) for entry in asked] == [
        q.position for q in StreamFinder().watch(LOG_FRAME)[0]
    ]
    assert list(asked[0].cells.values())[1] == LOG_FRAME["town"][0]


def test_restart_keeps_labels_and_reads_only_new_rows(labelled_project, log_path):
    append_text(log_path, "21.0,Åre\n950.0,Åre\n")
    recorder = watch_once(labelled_project)
    assert recorder.counts["seen"] == 602
    (alarm,) = recorder.alarms
    assert (alarm["id"], alarm["class"], alarm["item"]) == (
        "601",
        "slow",
        {"ms": "950.0", "town": "Åre"},
    )


def test_running_watch_applies_external_mark_undo_and_rename(labelled_project, log_path):
    with (
        watch_in_background(labelled_project) as recorder,
        Project.open(labelled_project.path) as other,
    ):
        other.mark("SLOW", False)
        other.rename("slow", "batch job")
        append_text(log_path, "950.0,Åre\n")
        recorder.wait_for_item_count(601)
        assert recorder.alarms == []
        other.undo()
        other.mark("slow", True)
        append_text(log_path, "951.0,Åre\n")
        recorder.wait_for_item_count(602)
        assert [alarm["class"] for alarm in recorder.alarms] == ["slow"]


def test_uncertain_alarm_becomes_question(labelled_project, log_path):
    append_text(log_path, "".join(f"{ms},Åre\n" for ms in range(30, 400, 10)))
    alarms = {alarm["id"]: alarm["p_unusual"] for alarm in watch_once(labelled_project).alarms}
    labelled_project.teach("0", "fine")
    probabilities = []
    for _ in range(3):
        probabilities.append(alarms.get(id := labelled_project.questions(1)[0].id, 0))
        labelled_project.skip(id)
    assert 0.5 < probabilities[(2 - len(labelled_project.labels)) % 3] < 0.85


def test_corrected_false_alarm_does_not_recur(labelled_project, log_path):
    append_text(log_path, "400.0,Åre\n")
    (alarm,) = watch_once(labelled_project).alarms
    labelled_project.teach(alarm["id"], "fine")
    append_text(log_path, "400.0,Åre\n")
    assert watch_once(labelled_project).alarms == []


@pytest.mark.parametrize(
    "bad", ["1,2,3", "lonely", '"open,1', "\0\x1b[2J", "x" * 3_000_000 + ",y"], ids=range(5)
)
@pytest.mark.parametrize("line", [2, 300])
def test_malformed_line_is_skipped_without_losing_other_rows(tmp_path, log_path, bad, line):
    lines = LOG_CSV.splitlines()
    log_path.write_text(
        "\n".join([*lines[:line], bad, *lines[line:], '20.0,"two\nlines"']), encoding="utf-8"
    )
    with create_live_project(tmp_path, log_path) as project:
        counts = watch_once(project).counts
    assert (counts["seen"], counts["malformed"]) == (601, 1)


def test_watch_handles_malformed_json_and_changing_fields(tmp_path):
    irregular_lines = [
        '{"ms": 1',
        "7",
        "[" * 100_000,
        '{"ms": "\\ud800"}',
        '{"ms": "n/a", "tags": ["a"]}',
        '{"new": 1e999}',
    ]
    (file := tmp_path / "log.jsonl").write_text(
        LOG_FRAME.write_ndjson() + "\n".join(irregular_lines), encoding="utf-8"
    )
    with create_live_project(tmp_path, file) as project:
        counts = watch_once(project).counts
    assert (counts["seen"], counts["malformed"]) == (602, 4)


def test_watch_handles_partial_lines_rotation_truncation_and_missing_file(tmp_path):
    (log := tmp_path / "log.csv").touch()
    with (
        create_live_project(tmp_path, log, rate=1) as project,
        watch_in_background(project) as recorder,
    ):
        append_text(log, "ms,town\n1,a\n2")
        recorder.wait_for_item_count(1)
        append_text(log, "2,b\n")
        recorder.wait_for_item_count(2)
        append_text(log.rename(tmp_path / "log.old"), "3,c\n")
        recorder.wait_until(lambda: any("Waiting" in line for line in recorder.messages))
        append_text(log, "TOWN,ms\nd,4\ne,5\n")
        recorder.wait_for_item_count(5)
        log.write_text("f,6\ng,7\n")
        recorder.wait_for_item_count(7)
        values = [entry.cells["ms"] for entry in project.backend.list_open_questions()]
        assert project.backend.model.finder.encoder.width == 5
    assert values == ["1", "22", "3", "4", "5", "6", "7"]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_named_pipe_is_reopened_for_next_writer(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with create_live_project(tmp_path, pipe) as project, watch_in_background(project) as recorder:
        for total in 600, 1200:
            pipe.write_text(LOG_CSV, encoding="utf-8")
            recorder.wait_for_item_count(total)
        recorder.runner.stop_event.set()
        os.close(os.open(pipe, os.O_RDWR))  # Wakes the reader if it is waiting for a writer.


def test_queue_is_bounded_and_retains_most_anomalous_item(tmp_path):
    values = rng.normal(size=(20_000, 2))
    values[3000] = 50
    pl.DataFrame(values).write_csv(tmp_path / "long.csv")
    with create_live_project(tmp_path, tmp_path / "long.csv") as project:
        watch_once(project)
        assert len(project.backend.list_open_questions()) <= 2 * QUEUE_CAPACITY
        project.teach(project.questions(1)[0].id, "normal")
        assert project.questions(1)[0].id == "3000"


def test_commands_work_on_live_project(tmp_path):
    def run_cli(*arguments, text=None):
        result = CliRunner().invoke(app, list(map(str, arguments)), text, catch_exceptions=False)
        return result.stdout

    path = tmp_path / "w.rarefind"
    for line in run_cli("watch", "-", "-p", path, "--no-serve", text=LOG_CSV).splitlines():
        assert json.loads(line)["class"] == "new kind"
    for _ in range(4):
        (question,) = json.loads(run_cli("ask", path, "--json"))
        run_cli(
            "teach", path, question["id"], "slow" if question["cells"]["ms"] == "900.5" else "fine"
        )
    run_cli("undo", path)
    alarms = run_cli("watch", "-", "-p", path, "--no-serve", text="ms,town\n20,Åre\n900,\x9b2J\n")
    assert alarms.isascii()
    assert [json.loads(line)["item"]["town"] for line in alarms.splitlines()] == ["\x9b2J"]
    run_cli("mark", path, "slow", "--normal")
    assert run_cli("watch", "-", "-p", path, "--no-serve", text="ms,town\n900,Åre\n901,Åre\n") == ""
    assert json.loads(run_cli("status", path, "--json"))["classes"] == {"slow": 2, "fine": 1}
    run_cli("export", path, "-o", tmp_path / "labels.csv")
    slow = pl.read_csv(tmp_path / "labels.csv").filter(rarefind_label="slow")
    assert slow["ms"].to_list() == [900.5, 900.5]


def test_watch_is_exclusive_and_labels_survive_kill(labelled_project, log_path):
    command = [sys.executable, "-m", "rarefind", "watch", str(labelled_project.path), "--no-serve"]
    append_text(log_path, "950.0,Åre\n")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        try:
            assert json.loads(child.stdout.readline())["id"] == "600"
            with (
                pytest.raises(RarefindError, match="watched already"),
                RunRecorder(labelled_project).runner.lock_exclusively(),
            ):
                pass
        finally:
            child.kill()
    append_text(log_path, "960.0,Åre\n")
    with RunRecorder(labelled_project).runner.lock_exclusively():
        assert watch_once(labelled_project).alarms[-1]["id"] == "601"
    assert len(labelled_project.labels) == 6


def test_switch_source_raises_without_allow_change(labelled_project, tmp_path):
    (other := tmp_path / "other.csv").write_text(LOG_CSV, encoding="utf-8")
    with pytest.raises(RarefindError, match="--project"):
        labelled_project.backend.switch_source(str(other), allow_change=False)


def test_startup_error_deletes_project(tmp_path, log_path):
    arguments = [
        "watch",
        str(log_path),
        "-p",
        str(tmp_path / "w.rarefind"),
        "--no-serve",
        "--no-follow",
    ]
    assert "town" in str(CliRunner().invoke(app, [*arguments, "--ignore", "twon"]).exception)
    assert list(tmp_path.iterdir()) == [log_path]


@given(
    st.lists(
        st.dictionaries(st.sampled_from("abA"), JSON_VALUES, min_size=1), min_size=1, max_size=40
    )
)
def test_arbitrary_json_supports_display_labels_and_alarms(tmp_path_factory, records):
    lines = [json.dumps(record) for record in [{"x": 1}, {"x": 2}, *records]]
    (file := tmp_path_factory.mktemp("any") / "log.jsonl").write_text("\n".join(lines))
    with create_live_project(file.parent, file, rate=1) as project:
        assert sum(map(watch_once(project).counts.get, ("seen", "malformed"))) == len(lines)
        for label in "ab":
            project.teach(project.item(project.questions(1)[0].id).id, label)
        project.backend.rewind()
        StreamRunner(project, json.dumps, print, threshold=0).watch_to_end()
        assert project.backend.list_recent_alarms()


@pytest.mark.parametrize("method", ["auto", "adaptive"])
def test_video_alarms_include_time_and_bounding_box(write_video, tmp_path, method):
    (directory := tmp_path / "camera").mkdir()
    write_video(directory / "1.mp4", 8, dash=(4, 6))
    with create_live_project(tmp_path, directory, method=method, rate=1) as project:
        watch_once(project)
        for entry in project.backend.list_open_questions():
            project.teach(entry.id, "dash" if 4 <= entry.cells["start"] < 6 else "normal")
        assert project.backend.get_media("4").startswith(b"\xff\xd8")
    write_video(directory / "2.mp4", 8, dash=(4, 6))
    (directory / "3.mp4").write_bytes(b"noise")
    with Project.open(project.path) as project:
        recorder = watch_once(project)
        assert recorder.counts["seen"] == 16
    assert {(a["file"], a["start"], a["end"]) for a in recorder.alarms} >= {
        ("2.mp4", 4, 5),
        ("2.mp4", 5, 6),
    }
    assert all(3 <= alarm["start"] <= 6 and len(alarm["box"]) == 4 for alarm in recorder.alarms)
    assert "3.mp4" in recorder.messages[0]


def test_camera_reconnects_and_password_is_not_stored(write_video, tmp_path):
    video = write_video(tmp_path / "live.ts", 3).read_bytes()
    with socket.create_server(("127.0.0.1", 0)) as camera:
        address = f"tcp://user:hunter2@127.0.0.1:{camera.getsockname()[1]}"
        camera.settimeout(60)
        with (
            create_live_project(tmp_path, address, rate=1) as project,
            watch_in_background(project, address) as recorder,
        ):
            for total in 3, 6:
                with camera.accept()[0] as connection:
                    connection.sendall(video)
                recorder.wait_for_item_count(total)
            assert (clip := project.backend.get_media("4")).startswith(b"\xff\xd8")
            project.teach("4", "normal")
            recorder.runner.stop_event.set()
            camera.close()
    shutil.rmtree(project.backend.cache_directory)
    with Project.open(project.path) as reopened:
        reopened.teach("4", "relabelled")
        assert reopened.backend.get_media("4") == clip
    assert "Reconnecting" in recorder.messages[0]
    assert b"hunter2" not in project.path.read_bytes() + "".join(recorder.messages).encode()


def test_recorded_video_exports_and_predicts_class_and_score(
    video_directory, write_video, tmp_path
):
    with Project.create(tmp_path / "p.rarefind", video_directory) as project:
        for _ in range(8):
            item = project.ask().id
            project.teach(item, "dash" if item[-1] in "45" else "normal")
        project.export(tmp_path / "clips.csv")
        project.predict(write_video(tmp_path / "new.mp4", 5, dash=(1, 3)), tmp_path / "new.csv")
    clips, new = pl.read_csv(tmp_path / "clips.csv"), pl.read_csv(tmp_path / "new.csv")
    assert {"file", "start", "end", "class", "score"} <= {*clips.columns} & {*new.columns}
    assert set(clips.sort("score").tail(8)["start"]) == {4, 5}
    assert new["class"].to_list() == ["normal", "dash", "dash", "normal", "normal"]


@pytest.mark.parametrize(
    "later",
    [
        '{"a":1.5,"b":"x"}',
        '{"a":1,"c":"x"}',
        '{"a":1,"b":"x","c" :2}',
        '{"a":1,"b":{"c":2}}',
        '{"a":null,"b":"x"}',
        '{"a":1,"b":"x"}\n[',
    ],
)
def test_json_parsing_is_independent_of_earlier_types(later):
    (splitter := RecordSplitter()).parse_chunk('{"a":1,"b":"x"}\n')
    (rows, malformed), (expected_rows, expected_malformed) = (
        s.parse_chunk(f"{later}\n") for s in (splitter, RecordSplitter())
    )
    assert (rows.to_dicts(), len(malformed)) == (expected_rows.to_dicts(), len(expected_malformed))
