"""Build the fixtures in `data` with the released code, commit 178d8c1.

Run this from the repository's root, in an environment with that commit's dependencies:

    mkdir /tmp/release && git archive 178d8c1 | tar -x -C /tmp/release
    make -C /tmp/release .venv/.dev
    /tmp/release/.venv/bin/python -m tests.released.generate [NAME]...

Without a NAME it rebuilds every fixture. Projects store absolute paths beside relative ones, so
they are built in /tmp/fixtures, which is removed afterwards. Never rebuild a fixture with later
code to make a test pass: users have files like these.
"""

import json
import re
import shutil
import sys
from contextlib import chdir
from functools import partial
from pathlib import Path

import rarefind
from rarefind.disk import archive
from rarefind.pool.methods import all_methods
from rarefind.project.saved import _MODULES
from rarefind.stream.methods import METHODS

from . import generate_data as data
from . import generate_fixtures as fixtures
from . import snapshots
from .generate_team import build_team_project

BUILD_DIRECTORY = Path("/tmp/fixtures")
PROJECTS = {
    "table": (
        data.write_table,
        {"item_count": 200, "id": "ticket", "ignore": "comment", "encoder": "tfidf"},
    ),
    "log": (data.write_log, {"item_count": 120}),
    "text-tfidf": (data.write_texts, {"encoder": "tfidf"}),
    "text-minilm": (data.write_texts, {}),
    "images-gradients": (data.write_images, {}),
    "images-pixels": (data.write_images, {"encoder": "pixels"}),
    "images-dinov2": (partial(data.write_images, side=96), {"item_count": 20}),
    "embeddings": (data.write_embeddings, {"item_count": 120, "as_embedding": True}),
    "embedding-column": (data.write_embedding_column, {}),
    "sequences": (data.write_sequences, {"encoder": "tfidf"}),
    "trace": (data.write_trace, {"signal": "seconds", "window": 1}),
    "sound": (data.write_sound, {"window": 0.25}),
    "series": (data.write_series, {}),
    "video": (data.write_video, {}),
    "cluster": (data.write_parquet, {"item_count": 200, "cluster": True}),
}
PREDICT_COMMAND_FIXTURES = "trace", "video"  # Their classifiers store state for added columns.


def snapshot_sections(*names):
    return {name: getattr(snapshots, f"snapshot_{name}")() for name in names}


def snapshot_event_models():
    detections = {name: snapshots.snapshot_detections(name) for name in snapshots.EVENT_SOURCES}
    return {"detections": detections, "topic_model": snapshots.snapshot_topic_model()}


def snapshot_questions():
    variants = {name: {"method": name} for name in all_methods()} | snapshots.POOL_VARIANTS
    return {
        "pool": {name: snapshots.snapshot_pool_method(**variants[name]) for name in variants},
        "stream": {name: snapshots.snapshot_stream_method(name) for name in METHODS},
    }


def list_fixtures():
    """Yield each fixture's name, the function that builds it and the one that reads it."""
    yield "team", build_team_project, snapshots.snapshot_team_project
    for name, (write_source, options) in PROJECTS.items():
        sections = ["labels", "export", "classifier"]
        sections += ["predict_command"] if name in PREDICT_COMMAND_FIXTURES else []
        build_project = partial(fixtures.build_project, write_source, **options)
        yield name, build_project, partial(snapshot_sections, *sections)
    yield "array", fixtures.build_array_classifier, partial(snapshot_sections, "classifier")
    snapshot_stream = partial(snapshot_sections, "labels", "classifier", "alarms")
    yield "stream", fixtures.build_stream, snapshot_stream
    yield "stream-from", partial(fixtures.build_stream, warm_start=True), snapshot_stream
    yield (
        "stream-video",
        fixtures.build_video_stream,
        partial(snapshot_sections, "labels", "alarms"),
    )
    yield "events", fixtures.build_event_models, snapshot_event_models
    yield "questions", fixtures.build_question_data, snapshot_questions


def format_json(value, indent=""):
    """Return `value` as JSON with one line for each record or column, for readable diffs."""
    text, inner = json.dumps(value), f"{indent} "
    if isinstance(value, dict) and len(text) > 200:
        lines = [f"{inner}{json.dumps(k)}: {format_json(v, inner)}" for k, v in value.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list) and len(text) > 200 and isinstance(value[0], list | dict):
        return "[\n" + ",\n".join(inner + json.dumps(row) for row in value) + f"\n{indent}]"
    return text


def check_class_coverage():
    """Assert that the saved classifiers hold every class that format 1 may store."""
    paths = snapshots.DATA_DIRECTORY.glob("*/classifier.model")
    trees = json.dumps([archive.read(path)["parts"]["tree"] for path in paths])
    stored = set(re.findall(r'"class": "(\w+)"', trees))
    expected = set(" ".join(_MODULES.values()).split())
    assert stored == expected, f"No saved classifier holds {expected - stored}."
    print(f"The saved classifiers cover all {len(expected)} stored classes.")


def generate_fixture(name, build_fixture, take_snapshot):
    print(f"Building {name} with {rarefind.__file__}", flush=True)
    output_directory = snapshots.DATA_DIRECTORY / name
    shutil.rmtree(output_directory, ignore_errors=True)
    (directory := BUILD_DIRECTORY / name).mkdir(parents=True)
    with chdir(directory):
        build_fixture()
    shutil.copytree(directory, output_directory, ignore=shutil.ignore_patterns("*.rarefind-cache"))
    shutil.rmtree(directory)
    # The snapshot is of a relocated copy with no cache, as in the tests.
    with chdir(directory := snapshots.copy_fixture(name, BUILD_DIRECTORY / f"{name}-copy")):
        (output_directory / "expected.json").write_text(format_json(take_snapshot()) + "\n")
    shutil.rmtree(directory)


if __name__ == "__main__":
    if Path(rarefind.__file__).is_relative_to(Path(__file__).parents[2]):
        sys.exit(f"rarefind is {rarefind.__file__}. Use the code of commit 178d8c1.")
    shutil.rmtree(BUILD_DIRECTORY, ignore_errors=True)
    for fixture in list_fixtures():
        if fixture[0] in sys.argv[1:] or not sys.argv[1:]:
            generate_fixture(*fixture)
    BUILD_DIRECTORY.rmdir()
    check_class_coverage()
