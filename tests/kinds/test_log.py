"""Parsing, queries and alarms for raw and structured logs."""

import gzip
import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import rarefind
from rarefind import Project
from rarefind.cli import app
from rarefind.features.log_tokens import WORD, hash_word, tokenize_messages
from rarefind.kinds import detect_kind, open_items
from rarefind.kinds.log_view import split_highlights
from rarefind.project.live.run import StreamRunner
from rarefind.sources.spec import SourceSpec
from rarefind.sources.text.logs import LogEntrySplitter

TRACEBACK = """ERROR failed to save, giving up
Traceback (most recent call last):
  File "app.py", line 7, in save
    write(row, "a,b")
OSError: [Errno 28] No space left on device"""


def generate_messages(n=600, seed=0):
    rng = np.random.default_rng(seed)
    templates = [
        "INFO GET /orders/{id} status 200 took {ms} ms from 10.1.{a}.{b}",
        "INFO user u{id} logged in, session {id:x}-{a}f",
        'INFO 10.0.{a}.{b} "PUT /cart" 200 {size}',
    ]
    draws = rng.integers([10**6, 15, 1, 1, 900], [10**8, 40, 250, 250, 2000], (n, 5)).tolist()
    fields = [dict(zip(["id", "ms", "a", "b", "size"], row, strict=True)) for row in draws]
    return [templates[index % 3].format(**values) for index, values in enumerate(fields)]


def add_timestamps(texts, day=2):
    line_format = "2026-01-{:02} 10:{:02}:{:02},123 {}\n"
    return "".join(
        line_format.format(day, index // 60 % 60, index % 60, text)
        for index, text in enumerate(texts)
    )


def run_cli(*arguments, text=None):
    return CliRunner().invoke(app, list(map(str, arguments)), text, catch_exceptions=False).stdout


def label_queries_normal(project, n):
    for _ in range(n):
        project.teach(id := project.ask().id, "normal")
        yield id


ANOMALIES = {
    "status": "INFO GET /orders/1234567 status 500 took 20 ms from 10.1.2.3",
    "slow": "INFO GET /orders/1234567 status 200 took 30,000 ms from 10.1.2.3",
    "bare code": 'INFO 10.0.2.3 "PUT /cart" 503 1200',
    "trace": TRACEBACK,
    "no spaces": "INFO 磁盘空间严重不足",
}


@pytest.mark.parametrize("anomaly", ANOMALIES)
def test_queries_cover_anomaly_and_templates_and_ignore_parameters(anomaly, tmp_path):
    texts = generate_messages()
    texts[400] = ANOMALIES[anomaly]
    (log := tmp_path / "app.log").write_text(add_timestamps(texts), encoding="utf-8")
    with Project.create(tmp_path / "p.rarefind", log) as project:
        assert project.status().items == 600
        queried_ids = list(label_queries_normal(project, 4))
        assert "400" in queried_ids and {int(id) % 3 for id in queried_ids if id != "400"} == {
            0,
            1,
            2,
        }
        project.teach(400, "odd")
        assert project.backend.get_details("400")["alike"] == 1
        assert project.backend.get_details("3")["alike"] in (199, 200)
        project.save(tmp_path / "model")
    texts = generate_messages(seed=1)
    texts[77] = ANOMALIES[anomaly].replace("1234567", "99").replace("30,000", "45000")
    (new_log := tmp_path / "tomorrow").write_text(add_timestamps(texts, day=3), encoding="utf-8")
    result = rarefind.load(tmp_path / "model").classify(new_log)
    assert np.flatnonzero(result.labels == "odd").tolist() == [77]
    assert not result.unfamiliar.any()


@pytest.mark.parametrize("anomaly", sorted(ANOMALIES.keys() - {"bare code"}))
def test_watch_reports_anomaly_as_new_kind_with_line_number(anomaly, tmp_path):
    texts = generate_messages()
    texts[50], texts[400] = "WARN two\n  lines", ANOMALIES[anomaly]
    command = "watch", "-", "-p", tmp_path / "w.rarefind", "--no-serve"
    (alarm,) = map(json.loads, run_cli(*command, text=add_timestamps(texts)).splitlines())
    assert (alarm["id"], alarm["class"]) == ("401", "new kind")
    assert alarm["item"]["entry"].endswith(ANOMALIES[anomaly])


def test_watch_alarms_on_new_template_after_many_new_templates(tmp_path):
    rng, texts = np.random.default_rng(0), generate_messages(3000)
    for index in range(200, 2500, 50):
        texts[index] = " ".join("".join(rng.choice(list("ghijklmn"), 5)) for _ in range(6))
    texts[2900] = "kernel panic - not syncing"
    command = "watch", "-", "-p", tmp_path / "w.rarefind", "--no-serve"
    ids = [
        int(json.loads(line)["id"])
        for line in run_cli(*command, text=add_timestamps(texts)).splitlines()
    ]
    assert ids[-1] == 2900 and set(ids[:-1]) <= set(range(200, 2500, 50))


def test_status_advice_names_unlabelled_template(tmp_path):
    (log := tmp_path / "app.log").write_text(add_timestamps([*generate_messages(), TRACEBACK]))
    with Project.create(tmp_path / "p.rarefind", log) as project:
        project.teach_many(range(150), "normal")
        project.ask()
        assert "item 600: a shape of entry" in project.status().advice


@given(st.lists(st.sampled_from(["10:00:00 a", "  b", "", "c,d", "ValueError: e"])), st.data())
def test_entry_splitter_preserves_lines_for_any_chunk_boundary(lines, data):
    for has_timestamps in False, True:
        boundary, splitter = data.draw(st.integers(0, len(lines))), LogEntrySplitter(has_timestamps)
        chunks = [
            "".join(f"{line}\n" for line in chunk_lines)
            for chunk_lines in (lines[:boundary], lines[boundary:])
        ]
        rows = (
            splitter.parse_chunk(chunks[0])[0].rows()
            + splitter.parse_chunk(chunks[1], True)[0].rows()
        )
        assert rows == LogEntrySplitter(has_timestamps).parse_chunk("".join(chunks), True)[0].rows()
        line_by_index = {
            first_line + index: t
            for first_line, entry in rows
            for index, t in enumerate(entry.split("\n"))
        }
        assert all(line_by_index[index] == line for index, line in enumerate(lines) if line)


@given(st.text(st.characters(codec="utf-8") | st.sampled_from("0123456789 ./:,=[]é磁")))
def test_highlight_segments_and_token_hashes_match_text(text):
    assert "".join(part for part, _ in split_highlights(text)) == text
    tokens, data = tokenize_messages(pl.Series([text, text])), text.encode()
    for start, stop, token_hash in zip(tokens.start, tokens.stop, tokens.hash, strict=True):
        assert token_hash == hash_word(data[start:stop].decode())


@pytest.mark.parametrize(
    "text",
    [
        "Jul  2 04:15:43",
        "2026-01-02T10:00:00.123Z",
        "10.0.0.1:8080 fe80::1a:ab ab:cd:ef:ab:cd:ef",
        "550e8400-e29b-41d4-a716-446655440000 0xdeadbeef blk_-1608999687919862906",
    ],
)
def test_tokeniser_treats_times_addresses_and_ids_as_parameters(text):
    assert WORD not in tokenize_messages(pl.Series([text])).kind


@pytest.mark.parametrize("name", ["app.log", "app.txt", "messages", "job.out", "app.log.3.gz"])
def test_log_is_detected_for_any_file_name(name, tmp_path):
    content = (
        add_timestamps([*generate_messages(50), TRACEBACK, "x" * 3_000_000]).encode() + b"\xff\n"
    )
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    source = open_items(SourceSpec(tmp_path / name, encoding="utf-8"))
    assert (detect_kind(source).name, source.read_ids()[-3:].to_list()) == (
        "log",
        ["50", "55", "56"],
    )


@pytest.mark.parametrize("name", ["table.log", "table.txt"])
def test_table_with_timestamps_is_not_detected_as_log(name, tmp_path):
    rows = "".join(f"2026-01-02 10:00:{n:02},{n % 7},pump is on\n" for n in range(60))
    (tmp_path / name).write_text("when,bar,state\n" + rows)
    assert open_items(SourceSpec(tmp_path / name)).names == ["when", "bar", "state"]


RECORDS = [
    {"time": f"2026-01-02T10:00:{n % 60:02}Z", "level": "info", "ip": f"10.0.0.{n}", "msg": text}
    for n, text in enumerate([*generate_messages(90), 'disk "b" has failed'])
]
STRUCTURED_LOGS = {
    "json": "".join(json.dumps(record) + "\n" for record in RECORDS),
    "logfmt": "".join(
        " ".join(f"{k}={json.dumps(v) if ' ' in v else v}" for k, v in record.items()) + "\n"
        for record in RECORDS
    ),
    "zeek": "#separator \\x09\n#fields\ttime\tlevel\tip\tmsg\n#types\ttime\tstring\n"
    + "".join("\t".join(record.values()) + "\n" for record in RECORDS)
    + "#close\t2026\n",
}


@pytest.mark.parametrize("style", STRUCTURED_LOGS)
def test_structured_log_opens_as_table_with_message_role(style, tmp_path):
    (log := tmp_path / "app.log").write_text(STRUCTURED_LOGS[style])
    roles = {"time": "ignored", "level": "category", "ip": "ignored", "msg": "message"}
    with Project.create(tmp_path / "p.rarefind", log) as project:
        assert (project.source.take(range(91)).to_dicts(), project.get_roles()) == (RECORDS, roles)
        assert "90" in label_queries_normal(project, 6)
    with Project.create_live(tmp_path / "w.rarefind", SourceSpec(log)) as live:
        StreamRunner(live, print, print).watch_to_end()
        assert (live.backend.progress.seen, live.get_roles()) == (91, roles)


def test_log_reader_strips_ansi_colour_codes(tmp_path):
    (log := tmp_path / "out.txt").write_text(
        add_timestamps(generate_messages(9)).replace("INFO", "\x1b[32mINFO\x1b[0m")
    )
    assert (
        open_items(SourceSpec(log)).column("entry").to_list()
        == add_timestamps(generate_messages(9)).splitlines()
    )


def test_structured_log_preserves_unstructured_line(tmp_path):
    for style in "json", "logfmt":
        (log := tmp_path / f"{style}.log").write_text(
            STRUCTURED_LOGS[style] + "panic: out of memory\n"
        )
        assert open_items(SourceSpec(log)).column("msg")[-1] == "panic: out of memory"


def test_labels_persist_across_log_rotation(tmp_path):
    (directory := tmp_path / "logs").mkdir()
    days = [add_timestamps(generate_messages(30, day), day) for day in range(1, 5)]

    def write_rotated_logs(*contents):
        (directory / "app.log.2.gz").write_bytes(gzip.compress(contents[0].encode()))
        (directory / "app.log.1").write_text(contents[1])
        (directory / "app.log").write_text(contents[2])

    write_rotated_logs(*days[:3])
    with Project.create(tmp_path / "p.rarefind", directory) as project:
        assert project.item(35).cells[0].value == days[1].splitlines()[5]
        for id in 5, 35, 65:
            project.teach(id, f"class {id}")
    write_rotated_logs(*days[1:])
    with Project.open(tmp_path / "p.rarefind") as project:
        project.export(tmp_path / "all.csv")
        assert len(project.labels) == 3 and len(project.status().unmatched) == 1
    labelled = pl.read_csv(tmp_path / "all.csv").drop_nulls("rarefind_label")
    assert labelled.select("line", "rarefind_label").rows() == [(5, "class 35"), (35, "class 65")]
    write_rotated_logs(*days[:3])
    with Project.open(tmp_path / "p.rarefind") as project:
        project.ask()
        assert project.labels == {str(id): f"class {id}" for id in (5, 35, 65)}
        (other_log := tmp_path / "other.log").write_text(days[3])
        project.append(other_log)
        assert project.item("1:0").cells[0].value == days[3].splitlines()[0]


def test_init_and_predict_accept_standard_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = add_timestamps([*generate_messages(30), TRACEBACK, "INFO the end"])
    run_cli("init", "-", "-p", "piped.rarefind", text=text)
    run_cli("teach", "piped.rarefind", 0, "fine")
    run_cli("teach", "piped.rarefind", 30, "crash")
    rows = pl.read_csv(run_cli("predict", "piped.rarefind", "-", "-o", "-", text=text).encode())
    assert rows.select("rarefind_id", "rarefind_predicted").row(30) == (30, "crash")


def test_watch_flushes_last_entry_of_open_pipe(tmp_path):
    command = [sys.executable, "-m", "rarefind", "watch", "-", "--no-serve"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as child:
        child.stdin.write(add_timestamps([*generate_messages(), TRACEBACK]))
        child.stdin.flush()
        alarm = json.loads(child.stdout.readline())
        child.terminate()
    assert alarm["item"]["entry"].endswith(TRACEBACK) and child.returncode == 0


def test_event_model_uses_log_templates_as_tokens(tmp_path):
    attack = [f"WARN bad password for root from 10.9.{n}.1" for n in range(12)]
    for n in range(12):
        (directory := tmp_path / "train" / ("normal" if n else "attack")).mkdir(0o777, True, True)
        (directory / f"{n}.log").write_text(
            add_timestamps(generate_messages(40, n) + attack * (n == 0))
        )
    (new_log := tmp_path / "new.log").write_text(
        add_timestamps([*generate_messages(300), *attack, *generate_messages(300)])
    )
    run_cli("events", "fit", tmp_path / "train", "-o", tmp_path / "m.model")
    run_cli("events", "scan", tmp_path / "m.model", new_log, "-o", tmp_path / "found.csv")
    top_detection = pl.read_csv(tmp_path / "found.csv").row(0, named=True)
    assert top_detection["class"] == "attack" and 300 < top_detection["line"] <= 312
