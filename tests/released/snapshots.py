"""Read a fixture through the public interface, as JSON values.

`generate.py` records these values with commit 178d8c1, and the tests recompute them. Each function
takes paths relative to the working directory, which is a copy of the fixture's directory.
"""

import json
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest

import rarefind
from rarefind import Finder, Project, RareTopicModel, StreamFinder
from rarefind.project.events.model import EventModel
from rarefind.project.events.scan import scan

DATA_DIRECTORY = Path(__file__).parent / "data"
COMMAND = [sys.executable, "-m", "rarefind"]
GUEST_TOKENS = ["example-token-of-guest-a", "example-token-of-guest-b"]
ACTION_FIELDS = "number time kind ids label count origin new_class undone author"
STATUS_FIELDS = "kind method seed items labelled skipped junk classes_found classes unmatched"
ADDED_COLUMNS = "^(rarefind_.*|file|start|end|clip|stretch|class|score)$"
EVENT_SOURCES = {
    "things": "video",
    "things-without-objects": "video",
    "motion": "video",
    "place": "video",
    "tokens": "tokens",
    "log": "log",
    "text": "text",
}
QUESTION_COUNT = 12
INITIAL_LABELS = "normal", "box"  # With one class, uncertainty and committees select nothing.
POOL_VARIANTS = {
    "auto-cold-start": {"method": "auto", "cold_start": True},
    "auto-embedding": {"method": "auto", "embedding": True},
    "auto-collect": {"method": "auto", "collect": "box"},
    "auto-batch": {"method": "auto", "batch_size": 4},
}


def load_expected(name):
    return json.loads((DATA_DIRECTORY / name / "expected.json").read_text(encoding="utf-8"))


def copy_fixture(name, directory):
    return shutil.copytree(DATA_DIRECTORY / name, directory, dirs_exist_ok=True)


def select_fields(record, field_names):
    """Return the space-separated `field_names` of `record`, so that it may gain other fields."""
    values = record if isinstance(record, dict) else asdict(record)
    return {name: values[name] for name in field_names.split()}


@contextmanager
def serve_project(path):
    """Run `rarefind label` on a free loopback port, and yield its URL and the owner's token."""
    arguments = [*COMMAND, "label", path, "--no-browser", "--port", "0"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            matches = (re.search(r"(http://\S+)/\?token=(\S+)", line) for line in server.stdout)
            yield next(filter(None, matches)).groups()
        finally:
            server.kill()


def fetch_status(url, token):
    """Return the labelling page's status, or None if the server rejects `token`."""
    try:
        with urlopen(f"{url}/api/status?token={token}", timeout=60) as response:
            return json.load(response)
    except HTTPError as error:
        with error:
            if error.code != 403:
                raise


def snapshot_team_project():
    with Project.open("team.rarefind") as project:
        history = project.history(None)[::-1]
        project.export("labelled.parquet", labelled_only=True)
        project.export("all.parquet")
        snapshot = {
            "labels": list(project.labels.items()),
            "junk": sorted(card.id for card in project.marked("junk")),
            "skipped": sorted(card.id for card in project.marked("skipped")),
            "status": select_fields(project.status(), STATUS_FIELDS),
            "disagreements": project.disagreements(),
            "agreement": select_fields(
                project.agreement(), "labels pairs disagreements guesses checked confirmed trusted"
            ),
            "model_labels": project.guesses(),
            "roles": dict(project.get_roles()),
            "audit": select_fields(project.audit(), "size answered running new_classes labels"),
            "discovery": [select_fields(step, "labels name id") for step in project.discovery()],
            "history": [select_fields(action, ACTION_FIELDS) for action in history],
            "history_text": [select_fields(action, "number text reason") for action in history],
            "retried_action_number": project.teach(1, "box", key="request-1").number,
        }
    columns = ["rarefind_id", "weight", "rarefind_label", "rarefind_junk", "rarefind_author"]
    snapshot["labelled_export"] = pl.read_parquet("labelled.parquet", columns=columns).rows()
    columns.append("rarefind_model_label")
    snapshot["export"] = pl.read_parquet("all.parquet", columns=columns).rows()
    # Only the labelling page shows the keys, marks and descriptions of classes.
    with serve_project("team.rarefind") as (url, owner_token):
        snapshot["classes"] = [
            select_fields(summary, "name count key unusual description colour")
            for summary in fetch_status(url, owner_token)["classes"]
        ]
        statuses = [fetch_status(url, token) for token in GUEST_TOKENS]
        snapshot["guests"] = [status and status["author"] for status in statuses]
    return json.loads(json.dumps(snapshot))


def apply_tolerance(expected, tolerance):
    """Return `expected` with each float, at any depth, compared within `tolerance`."""
    if isinstance(expected, dict):
        return {key: apply_tolerance(value, tolerance) for key, value in expected.items()}
    if isinstance(expected, list):
        return [apply_tolerance(value, tolerance) for value in expected]
    return pytest.approx(expected, abs=tolerance) if isinstance(expected, float) else expected


def run_command(*arguments):
    """Run a `rarefind` command, and return its standard output."""
    result = subprocess.run([*COMMAND, *arguments], capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    return result.stdout


def find_path(stem):
    """Return the one file or directory named `stem`, whatever its suffix."""
    (path,) = (path for path in Path().iterdir() if path.stem == stem)
    return str(path)


def read_predictions(path):
    """Return the added columns of the Parquet output at `path`, by name."""
    frame = pl.read_parquet(path).select(cs.matches(ADDED_COLUMNS))
    return frame.with_columns(cs.float().round(4)).to_dict(as_series=False)


def snapshot_labels():
    with Project.open("project.rarefind") as project:
        return {
            "labels": [list(pair) for pair in project.labels.items()],
            "status": select_fields(project.status(), STATUS_FIELDS),
        }


def snapshot_export():
    with Project.open("project.rarefind") as project:
        is_cluster = Path("source/part-0.parquet").exists()
        project.export(path := "export" if is_cluster else "export.parquet")
    return read_predictions(f"{path}/*.parquet" if is_cluster else path)


def snapshot_classifier():
    classifier, path = rarefind.load("classifier.model"), find_path("new")
    labels, confidence, unfamiliar = classifier.classify(path)
    return {
        "classes": classifier.classes_.tolist(),
        "labels": labels.tolist(),
        "confidence": confidence.astype(float).round(4).tolist(),
        "unfamiliar": unfamiliar.tolist(),
        "probabilities": classifier.predict_proba(path).astype(float).round(4).tolist(),
    }


def snapshot_predict_command():
    run_command("predict", "classifier.model", find_path("new"), "-o", "predicted.parquet")
    return read_predictions("predicted.parquet")


def watch_source(source, *options):
    """Run `rarefind watch` to the end of `source`, and return its alarms."""
    options = ["--project", "project.rarefind", "--no-follow", "--no-serve", *options]
    output = run_command("watch", source, "--every-alarm", *options)
    return [json.loads(line) for line in output.splitlines()]


def snapshot_alarms():
    alarms = watch_source(find_path("new"))
    return [select_fields(alarm, "id class p_unusual") for alarm in alarms]


def snapshot_detections(vocabulary):
    """Return the strongest detection of the event model of `vocabulary` in its new recording."""
    source = find_path(f"new-{EVENT_SOURCES[vocabulary]}")
    return scan(EventModel.load(f"{vocabulary}.npz"), source).rows()[0]


def snapshot_topic_model():
    model, counts = RareTopicModel.load("counts.npz"), np.load("new-counts.npy")
    return {
        "labels": model.predict(counts).tolist(),
        "probabilities": model.predict_proba(counts).round(4).tolist(),
        "attributions": model.locate(counts).round(4).tolist(),
    }


def snapshot_pool_method(method, embedding=False, collect=None, batch_size=1, cold_start=False):
    """Answer the seeded questions of `method`, and return them with the resulting predictions."""
    pool = pl.read_csv("pool.csv")
    finder = Finder(pool.drop("label").to_numpy(), method=method, seed=3, embedding=embedding)
    for label in () if cold_start else INITIAL_LABELS:
        finder.teach(pool["label"].index_of(label), label)
    for _ in range(QUESTION_COUNT // batch_size):
        for row in finder.ask_batch(batch_size, collect=collect):
            finder.teach(row, pool["label"][row])
    probes = pool.unique("label", keep="last", maintain_order=True).drop("label").to_numpy()
    return {
        "questions": list(finder.labels)[-QUESTION_COUNT:],
        "labels": finder.predict(probes).tolist(),
        "probabilities": finder.predict_proba(probes).astype(float).round(4).tolist(),
    }


def snapshot_stream_method(method):
    """Answer the seeded questions of `method`, and return them with the resulting predictions."""
    items = pl.read_csv("stream.csv")
    rate = 0.05 if method in ("auto", "random") else 1  # Published methods set their own rate.
    finder, questions = StreamFinder(method=method, rate=rate, seed=3), []
    for label in INITIAL_LABELS:
        finder.teach(items.filter(label=label).drop("label").row(-1, named=True), label)
    for index, item in enumerate(items.iter_rows(named=True)):
        label = item.pop("label")
        if finder.wants(item):
            finder.teach(item, label)
            questions.append(index)
        if len(questions) == QUESTION_COUNT:
            break
    probes = items.unique("label", keep="last", maintain_order=True).drop("label")
    return {
        "questions": questions,
        "p_unusual": finder.p_unusual(probes).astype(float).round(4).tolist(),
    }
