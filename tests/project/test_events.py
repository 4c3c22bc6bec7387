import json
import tracemalloc

import numpy as np
import polars as pl
import pytest

from rarefind import Project, RarefindError
from rarefind.project.events.model import EventModel
from rarefind.project.events.scan import scan
from rarefind.sources.spec import SourceSpec

TOPICS = np.random.default_rng(0).dirichlet(np.full(30, 0.3), 3)
CRASH_TOKENS = ["oom", "kill", "restart"] * 4


def generate_tokens(length, seed, crash_offsets=()):
    rng = np.random.default_rng(seed)
    distributions = rng.dirichlet([0.5] * 3, length // 20) @ TOPICS
    tokens = [f"E{v}" for distribution in distributions for v in rng.choice(30, 20, p=distribution)]
    for offset in crash_offsets:
        tokens[offset : offset + len(CRASH_TOKENS)] = CRASH_TOKENS
    return tokens


def write_runs(path, runs):
    lines = [{"id": f"run-{n}", "tokens": t, "label": label} for n, (t, label) in enumerate(runs)]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def list_spans(result):
    return sorted((d.start, d.end) for d in result.detections)


@pytest.fixture(scope="module")
def training_runs():
    return [(generate_tokens(40, seed), "normal") for seed in range(100)] + [
        (generate_tokens(40, 100, [20]), "crash")
    ]


@pytest.fixture(scope="module")
def model(training_runs, tmp_path_factory):
    table = write_runs(tmp_path_factory.mktemp("runs") / "runs.jsonl", training_runs)
    return EventModel.fit(table, ngrams=2, false_alarm_rate=0.001)


@pytest.fixture
def notes_directory(tmp_path):
    """A directory of nine texts: eight typical, and one about a fire."""
    (directory := tmp_path / "notes").mkdir()
    for n in range(8):
        (directory / f"day-{n}.txt").write_text(f"The pump ran for {n} hours. All is well.")
    (directory / "night.txt").write_text("The pump ran hot: smoke, then FIRE and more smoke.")
    return directory


def test_scan_reports_each_event_once_with_span_and_line(model, tmp_path):
    (file := tmp_path / "server.out").write_text("\n".join(generate_tokens(4000, 200, [395, 2500])))
    result = scan(model, file)
    assert np.array(list_spans(result)) == pytest.approx(
        np.array([[395, 407], [2500, 2512]]), abs=2
    )
    top_detection = result.rows()[0]
    assert (top_detection["class"], top_detection["line"]) == ("crash", top_detection["peak"] + 1)
    assert set(top_detection["words"].split()[:3]) == set(CRASH_TOKENS)
    assert (result.length, result.n_recordings) == (4000, 1)


def test_scan_returns_top_detections_and_counts_all(model, tmp_path):
    table = write_runs(
        tmp_path / "new.jsonl",
        [(generate_tokens(40, s) + CRASH_TOKENS[: 6 + 3 * s], "") for s in range(3)],
    )
    result = scan(model, table, top=2)
    assert [row["id"] for row in result.rows()] == ["run-2", "run-1"]
    assert result.class_counts == {"crash": 3}


def test_scan_memory_is_independent_of_log_length(model, tmp_path, monkeypatch):
    monkeypatch.setattr("rarefind.sources.text.passages._CHUNK_SIZE", 1000)
    monkeypatch.setattr("rarefind.project.events.scan.BATCH_SIZE", 8)

    def measure_peak_memory(n_copies):
        (file := tmp_path / "long.log").write_text(
            (" ".join(generate_tokens(1000, 1)) + " ") * n_copies
        )
        tracemalloc.start()
        scan(model, SourceSpec(str(file), encoding="utf-8"))
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak_bytes

    assert measure_peak_memory(16) < 1.3 * measure_peak_memory(2)


def test_fit_learns_short_event_from_long_example(tmp_path):
    table = write_runs(
        tmp_path / "a.jsonl",
        [(generate_tokens(6000, 1), "ok"), (generate_tokens(20_000, 2, [9000]), "crash")],
    )
    terms = EventModel.fit(table, window=60).build_summary()["classes"][1]["words"]
    assert set(terms.split(", ")[:3]) == set(CRASH_TOKENS)


def test_scan_ignores_empty_documents_and_unseen_tokens(model, tmp_path):
    result = scan(
        model, write_runs(tmp_path / "new.jsonl", [([], ""), (["new"] * 90, ""), (None, "")])
    )
    assert (result.n_recordings, result.detections) == (3, [])
    assert result.notes == [
        "100% of the tokens never occurred in training. They count for no class."
    ]
    result.write(tmp_path / "none.csv")
    assert (tmp_path / "none.csv").read_text().startswith("rank,class,score,id,start,end")


def test_loaded_model_gives_identical_detections(model, tmp_path):
    table = write_runs(tmp_path / "new.jsonl", [(generate_tokens(200, 7, [50]), "")])
    model.save(tmp_path / "model.npz")
    rows = scan(EventModel.load(tmp_path / "model.npz"), table).rows()
    assert len(rows) == 1
    assert rows == scan(model, table).rows()


def test_fit_uses_directory_names_as_case_insensitive_labels(notes_directory):
    for n, file in enumerate(sorted(notes_directory.iterdir())):
        directory = notes_directory / (
            "fire/2026" if file.stem == "night" else ["Quiet", "quiet "][n % 2]
        )
        directory.mkdir(parents=True, exist_ok=True)
        file.rename(directory / file.name)
    model = EventModel.fit(notes_directory)
    assert (model.typical, model.examples, model.vocabulary_name) == (
        "Quiet",
        {"Quiet": 8, "fire": 1},
        "text",
    )


@pytest.mark.parametrize(
    ("head", "row", "encoding"),
    [
        ("file,label\n", "{}.txt,{}\n", "utf-8"),
        ("", "{}.txt,{}\n", "utf-8"),
        ("report,verdict\n", "{},{}\n\n", "utf-8-sig"),
        ("Shift notes\n\nClass;By;File\n", "{1} ;me;C:\\Notes\\{0}.TXT\r\n", "utf-16"),
    ],
)
def test_fit_reads_label_table_in_varied_layouts_and_encodings(
    notes_directory, head, row, encoding
):
    rows = [row.format("night", "fire")] + [row.format(f"day-{n}", "normal") for n in range(8)]
    (table := notes_directory / "labels.csv").write_text(head + "".join(rows), encoding)
    model = EventModel.fit(SourceSpec(str(notes_directory), labels=str(table)))
    assert model.examples == {"normal": 8, "fire": 1}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("gone,flood\nday-0,normal\nnight,fire", "'flood' has no example"),
        ("day-0,normal\nnight,fire\nnight,flood", "night.txt has two labels"),
        ("day-0,normal\nday-1,normal", "only the label normal"),
        ("day-0,calm\nnight,fire", "Name it with --typical"),
        ("day-0,normal\nblank,fire", "Every example of 'fire' is empty"),
    ],
)
def test_fit_rejects_invalid_labels(notes_directory, tmp_path, rows, message):
    (notes_directory / "blank.txt").write_text(" ... ")
    (table := tmp_path / "labels.csv").write_text(f"file,label\n{rows}\n")
    with pytest.raises(RarefindError, match=message):
        EventModel.fit(SourceSpec(str(notes_directory), labels=str(table)))


def test_fit_uses_labels_of_text_project(notes_directory, tmp_path):
    with Project.create(tmp_path / "notes.rarefind", notes_directory) as project:
        project.teach_many([f"day-{n}.txt" for n in range(6)], "quiet")
        project.teach("night.txt", "fire")
    model = EventModel.fit(tmp_path / "notes.rarefind")
    pl.DataFrame({"Body": ["All is well.", "Smoke! Fire!"]}).write_csv(tmp_path / "new.csv")
    assert [(r["id"], r["class"]) for r in scan(model, tmp_path / "new.csv").rows()] == [
        ("1", "fire")
    ]


@pytest.fixture(scope="module")
def clips_directory(write_video, tmp_path_factory):
    directory = tmp_path_factory.mktemp("clips")
    for name in ("normal", "dash"):
        (directory / name).mkdir()
    write_video(directory / "normal/a.mp4", 28)
    write_video(directory / "dash/b.mp4", 8, dash=(3, 5))
    return directory


@pytest.mark.parametrize("words", ["motion", "place"])
def test_scan_localises_video_event_from_one_example(clips_directory, write_video, tmp_path, words):
    model = EventModel.fit(clips_directory, words=words)
    top_detection = scan(model, write_video(tmp_path / "new.mp4", 12, dash=(7, 9), since=2)).rows()[
        0
    ]
    assert (top_detection["start"], top_detection["end"]) == pytest.approx((7, 9), abs=1)
    expected_centre = 40 * (top_detection["peak"] - 7) + 10, 20
    assert (
        top_detection["x"] - 10
        <= expected_centre[0]
        <= top_detection["x"] + top_detection["width"] + 10
    )
    assert (
        top_detection["y"]
        <= expected_centre[1]
        <= top_detection["y"] + top_detection["height"]
        <= 50
    )


def test_fit_accepts_video_spans_from_table_or_project(video_directory, tmp_path):
    (table := tmp_path / "labels.csv").write_text(
        "file;label;start;end\ntake-0;dash;0:04;0:06,0\n"
        + "".join(f"take-{n};normal;;3,9\n" for n in range(3))
    )
    with Project.create(path := tmp_path / "takes.rarefind", video_directory) as project:
        project.teach_many([f"take-{n}.mp4@{s}" for n in range(3) for s in range(4)], "normal")
        project.teach("take-0.mp4@5", "dash")
    for source in (SourceSpec(str(video_directory), labels=str(table)), path):
        top_detection = scan(EventModel.fit(source), video_directory / "take-3.mp4").rows()[0]
        assert 4 <= top_detection["peak"] <= 6.1


def test_scan_skips_corrupt_file_and_rejects_wrong_kind(
    clips_directory, model, write_video, tmp_path
):
    (tmp_path / "broken.mp4").write_bytes(b"no video")
    video_model = EventModel.fit(clips_directory)
    with pytest.raises(RarefindError, match="Nothing could be scanned"):
        scan(video_model, tmp_path)
    write_video(tmp_path / "fine.mp4", 3)
    assert "Left out broken.mp4" in scan(video_model, tmp_path).notes[0]
    with pytest.raises(RarefindError, match="learned from sequences or text"):
        scan(model, tmp_path)
