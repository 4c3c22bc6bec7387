"""An unreadable value is flagged and counted alike in every path."""

import json
import re
import warnings
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
from typer.testing import CliRunner

import rarefind
from rarefind import Finder, Project, StreamFinder
from rarefind.cli import app
from rarefind.stream.unreadable import MAX_BURSTS

ROW_COUNT, ROW = 600, 450
LABELS = {row: "slow" if row % 50 == 7 else "normal" for row in range(4, 160)}
ABSENT = object()


def make_records(cells=None, column="ms", row_count=ROW_COUNT):
    """Return requests, of which one in 50 is slow, with `cells` by row in `column`."""
    records = [
        {
            "ms": str(900 if row % 50 == 7 else 20 + row % 5),
            "size": str(row // 5 % 3),
            "day": str(date(2024, 1, 1) + timedelta(row % 2)),
        }
        for row in range(row_count)
    ]
    for row, cell in (cells or {}).items():
        records[row][column] = cell
        if cell is ABSENT:
            del records[row][column]
    return records


def make_frame(records):
    return pl.DataFrame(records, dict.fromkeys(["ms", "size", "day"], pl.String))


def write_csv(records, name="new.csv"):
    make_frame(records).write_csv(name)
    return name


def run_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def fit_finder(records, labels=LABELS):
    (finder := Finder(make_frame(records))).restore(labels)
    return finder


def create_project(path, source, labels=LABELS, **options):
    project = Project.create(path, source, **options)
    project.annotation_store.record_answers(
        "label", {str(row): name for row, name in labels.items()}
    )
    return project


def fit_stream():
    stream, records = StreamFinder(), make_records()
    stream.watch(records)
    stream.restore((records[row], name) for row, name in LABELS.items())
    return stream


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A project on readable values, and its saved classifier."""
    directory = tmp_path_factory.mktemp("readable")
    source = write_csv(make_records(), directory / "pool.csv")
    with create_project(directory / "pool.rarefind", source) as project:
        project.save(directory / "pool.model")
    return directory


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class ClassificationOutcome(NamedTuple):
    """The flagged rows, the confidence for `ROW` if the path gives one, and the messages."""

    flagged: list[int]
    confidence: float | None
    note: str


def read_output(output, note):
    flagged = output["rarefind_unfamiliar"].arg_true().to_list()
    return ClassificationOutcome(flagged, output["rarefind_confidence"][ROW], note)


def capture_warnings(function, *arguments):
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = function(*arguments)
    return result, " ".join(str(warning.message) for warning in caught)


def classify_data(model, data):
    _, confidence, unfamiliar = model.classify(data)
    note = capture_warnings(model.predict, data)[1]
    proba, proba_note = capture_warnings(model.predict_proba, data)
    assert proba_note == note and (proba[unfamiliar].max(axis=1) < 0.55).all()
    return ClassificationOutcome(np.flatnonzero(unfamiliar).tolist(), confidence[ROW], note)


def classify_via_predict_command(records, directory):
    result = run_cli("predict", directory / "pool.model", write_csv(records), "-o", "out.csv")
    return read_output(pl.read_csv("out.csv", infer_schema_length=None), result.stderr)


def classify_via_project_predict(records, directory):
    with Project.open(directory / "pool.rarefind") as project:
        return read_output(*capture_warnings(project.predict, make_frame(records)))


def classify_via_export(records, directory):
    with create_project("new.rarefind", write_csv(records)) as project:
        note = project.export("out.parquet").note
    return read_output(pl.read_parquet("out.parquet"), note)


def classify_via_finder_pool(records, directory):
    return classify_data(fit_finder(records), None)


def classify_via_finder_frame(records, directory):
    return classify_data(fit_finder(make_records()), make_frame(records))


def classify_via_model_file(records, directory):
    return classify_data(rarefind.load(directory / "pool.model"), write_csv(records))


def classify_via_model_pandas(records, directory):
    return classify_data(rarefind.load(directory / "pool.model"), pd.DataFrame(records))


def classify_via_model_records(records, directory):
    return classify_data(rarefind.load(directory / "pool.model"), records)


def classify_via_model_dict(records, directory):
    model = rarefind.load(directory / "pool.model")
    _, (confidence,), (unfamiliar,) = model.classify(records[ROW])
    note = capture_warnings(model.predict, records[ROW])[1]
    return ClassificationOutcome([ROW] * bool(unfamiliar), confidence, note)


def watch_stream(stream, records):
    posterior, note = capture_warnings(stream.predict_proba, records)
    single, single_note = capture_warnings(stream.predict_proba_one, records[ROW])
    assert single_note == note and max(single.values()) == pytest.approx(posterior[ROW].max())
    flagged = [alarm.position for alarm in stream.alarms(records) if alarm.label == "new kind"]
    assert [
        detection.position for detection in stream.watch(records)[1] if detection.new
    ] == flagged
    assert stream.unreadable.counts.format_note() in note
    return ClassificationOutcome(flagged, posterior[ROW].max(), note)


def classify_via_stream_finder(records, directory):
    return watch_stream(fit_stream(), records)


def classify_via_stream_from_model(records, directory):
    return watch_stream(StreamFinder.from_model(rarefind.load(directory / "pool.model")), records)


def watch_file(source, *options):
    """Return the alarms and standard error."""
    result = run_cli("watch", source, "--no-follow", "--no-serve", "--every-alarm", *options)
    return list(map(json.loads, result.stdout.splitlines())), result.stderr


def classify_via_watch_command(records, directory, *options):
    alarms, note = watch_file(write_csv(records), *options)
    return ClassificationOutcome(
        [int(line["id"]) for line in alarms if line["class"] == "new kind"], None, note
    )


def classify_via_watch_from(records, directory):
    return classify_via_watch_command(records, directory, "--from", directory / "pool.model")


def classify_via_watch_directory(records, directory):
    Path("incoming").mkdir()
    make_frame(records).write_parquet("incoming/new.parquet")
    alarms, note = watch_file("incoming", "--from", directory / "pool.model")
    return ClassificationOutcome(
        [int(line["id"]) for line in alarms if line["class"] == "new kind"], None, note
    )


DICT_PATHS = [
    classify_via_model_records,
    classify_via_model_dict,
    classify_via_stream_finder,
    classify_via_stream_from_model,
]
PATHS = [
    *DICT_PATHS,
    *(
        classify_via_predict_command,
        classify_via_project_predict,
        classify_via_export,
        classify_via_finder_pool,
        classify_via_finder_frame,
    ),
    *(
        classify_via_model_file,
        classify_via_model_pandas,
        classify_via_watch_command,
        classify_via_watch_from,
        classify_via_watch_directory,
    ),
]
IGNORE_DATES = classify_via_stream_finder, classify_via_watch_command
CASES = [
    *((path, "ms", cell) for path in PATHS for cell in (">900", "TIMEOUT", "inf")),
    *((path, "day", "2024-13-45") for path in PATHS if path not in IGNORE_DATES),
    *((path, "ms", cell) for path in DICT_PATHS for cell in (ABSENT, -np.inf)),
]


def name_parameter(value):
    return "absent" if value is ABSENT else None


def check_outcome(outcome, column, cell):
    example = "an absent key" if cell is ABSENT else repr(str(cell))
    assert outcome.flagged == [ROW]
    assert outcome.confidence is None or outcome.confidence < 0.55
    assert f"Unreadable values: 1 in column {column!r}, such as {example}." in outcome.note


@pytest.mark.parametrize(("path", "column", "cell"), CASES, ids=name_parameter)
def test_unreadable_value_is_flagged_and_counted(path, column, cell, directory):
    check_outcome(path(make_records({ROW: cell}, column), directory), column, cell)


@pytest.mark.parametrize(
    "path", [p for p in PATHS if p not in (classify_via_export, classify_via_finder_pool)]
)
def test_missing_value_is_neither_flagged_nor_counted(path, directory):
    outcome = path(make_records({ROW: None, ROW + 1: "n/a"}), directory)
    assert outcome.flagged == [] and "Unreadable" not in outcome.note


def test_cluster_flags_and_counts_unreadable_value():
    distributed = pytest.importorskip("distributed")
    for name, cells in ("pool", {ROW: "TIMEOUT"}), ("new", {ROW: ">900"}):
        Path(name).mkdir()
        make_frame(make_records(cells)).write_parquet(f"{name}/part.parquet")
    with (
        distributed.LocalCluster(n_workers=1, processes=False, dashboard_address=None) as cluster,
        create_project("pool.rarefind", "pool", scheduler=cluster.scheduler_address) as project,
    ):
        notes = project.export("exported").note, project.predict("new", "predicted").note
    for name, note, cell in zip(["exported", "predicted"], notes, ["TIMEOUT", ">900"], strict=True):
        check_outcome(read_output(pl.read_parquet(f"{name}/*.parquet"), note), "ms", cell)


def test_array_with_infinity_is_flagged():
    (finder := Finder(np.arange(40.0).reshape(-1, 2) % 7)).restore({0: "normal"})
    assert finder.classify(np.array([[0, 1], [0, np.inf]])).unfamiliar.tolist() == [False, True]


def test_batch_with_only_unreadable_values_is_flagged(directory):
    records = make_records(dict.fromkeys(range(5), "TIMEOUT"), row_count=5)
    assert rarefind.load(directory / "pool.model").classify(records).unfamiliar.all()


def test_format_1_classifier_flags_unreadable_value():
    fixtures = Path(__file__).parent / "classifier-1"
    model = rarefind.load(fixtures / "tickets.model")
    records = json.loads((fixtures / "expected.json").read_text())[0]
    column = next(name for name, role in model.vectorizer_.roles_.items() if role == "number")
    assert not model.classify(records).unfamiliar.all()
    assert model.classify([record | {column: "TIMEOUT"} for record in records]).unfamiliar.all()


def make_censored_records(row_count=ROW_COUNT):
    """Return requests of which 3% have `<0.5` for their size."""
    rows = np.flatnonzero(np.random.default_rng(0).random(row_count) < 0.03).tolist()
    rows = [3, *(row for row in rows if row % 50 != 7)]
    return make_records(dict.fromkeys(rows, "<0.5"), "size", row_count)


def test_labelled_unreadable_value_is_familiar_in_saved_classifier():
    records = make_censored_records()
    fit_finder(records, LABELS | {3: "normal"}).save("censored.model")
    new = [records[3] | {"size": cell} for cell in ("<0.5", "<0.25", "TIMEOUT")]
    labels, _, unfamiliar = rarefind.load("censored.model").classify(new)
    assert labels.tolist() == ["normal"] * 3 and unfamiliar.tolist() == [False, False, True]
    assert b"<0.5" not in Path("censored.model").read_bytes()


def test_unreadable_value_is_unfamiliar_if_predicted_class_differs_from_its_label():
    records = make_records({3: "TIMEOUT"} | dict.fromkeys(range(10, 40, 3)))
    labels = LABELS | {3: "timeout"} | dict.fromkeys(range(10, 40, 3), "normal")
    (label,), _, (unfamiliar,) = fit_finder(records, labels).classify(records[3])
    assert label == "timeout" or unfamiliar


def test_watch_from_pool_with_labelled_unreadable_values_raises_no_alarm_for_them():
    fit_finder(make_censored_records(), LABELS | {3: "normal"}).save("censored.model")
    alarms, note = watch_file(write_csv(make_censored_records(3000)), "--from", "censored.model")
    assert {line["item"]["ms"] for line in alarms} == {"900"}
    assert re.search(r"\d\d in column 'size', such as '<0.5'", note)


def test_common_unreadable_value_raises_few_alarms_and_does_not_hide_another():
    records = make_censored_records(10_000)
    records[9000]["size"] = "TIMEOUT"
    alarms = [alarm for alarm in StreamFinder().watch(records)[1] if alarm.fields == ["size"]]
    assert sum(alarm.begins for alarm in alarms) == MAX_BURSTS + 1
    assert alarms[-1].position == 9000 and alarms[-2].position < 1000


@pytest.mark.parametrize("inherits", [False, True])
def test_watch_learns_label_of_unreadable_value_without_false_alarms(inherits, directory):
    options = ["--from", directory / "pool.model"] if inherits else []
    watch_file(write_csv(make_records({ROW: "TIMEOUT"})), *options)
    with Project.open("new.rarefind") as project:
        if not inherits:
            for _ in range(10):
                (question,) = project.questions(1)
                if (row := int(question.id)) != ROW:
                    project.teach(question.id, "slow" if row % 50 == 7 else "normal")
        project.teach(str(ROW), "timeout")
    with Path("new.csv").open("a") as file:
        make_frame(make_records({100: "TIMEOUT"})).write_csv(file, include_header=False)
    alarms, summary = watch_file("new.csv", "--json")
    value_classes = [(line["item"]["ms"], line["class"]) for line in alarms]
    assert [pair for pair in value_classes if pair[0] != "900"] == [("TIMEOUT", "timeout")]
    counts = json.loads(summary.splitlines()[-1])["unreadable"]
    assert counts == {"ms": {"cell_count": 1, "example": "TIMEOUT"}}
