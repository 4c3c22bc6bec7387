"""Classifiers, event models and topic models are stored under the names of their schemas."""

import json
import re
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rarefind
from rarefind import RarefindError, RareTopicModel
from rarefind.project.events.model import EventModel
from rarefind.project.events.scan import scan
from rarefind.project.events.schemas import iterate_event_schemas
from rarefind.project.saved import iterate_classifier_schemas
from rarefind.storage import archive
from rarefind.storage.objects import Schema, deserialize, serialize
from rarefind.topics.schemas import iterate_topic_schemas

RELEASED_DIRECTORY = Path(__file__).parents[1] / "released" / "data"
EVENTS_DIRECTORY = RELEASED_DIRECTORY / "events"
LOADERS = {
    "classifier": rarefind.load,
    "event_model": EventModel.load,
    "topic_model": RareTopicModel.load,
}
EXAMPLE_PATHS = {
    "classifier": RELEASED_DIRECTORY / "table" / "classifier.model",
    "event_model": EVENTS_DIRECTORY / "tokens.npz",
    "topic_model": EVENTS_DIRECTORY / "counts.npz",
}


@dataclass
class ExampleRecord:
    value: object
    cache_path: object = None

    @cached_property
    def value_text(self):
        return str(self.value)


EXAMPLE_SCHEMA = Schema("example", ExampleRecord, {"payload": "value"}, transient=("cache_path",))


def list_schemas():
    return [
        *chain(
            iterate_classifier_schemas(),
            iterate_event_schemas(EventModel),
            iterate_topic_schemas(RareTopicModel),
        )
    ]


def save_in_current_format(part_name, released_path, output_path):
    LOADERS[part_name](released_path).save(output_path)
    return output_path


def test_stored_names_match_format_2():
    """A difference needs a new format number and a migration, not an edit of the JSON file."""
    schemas = list_schemas()
    actual = {schema.name: sorted(schema.fields) for schema in schemas}
    assert len(actual) == len(schemas)
    for schema in schemas:
        actual |= {f"{schema.name}.{name}": sorted(keys) for name, keys in schema.keys.items()}
    assert actual == json.loads(Path(__file__).with_name("saved_format_2.json").read_text())


def test_round_trip_preserves_every_schema(tmp_path):
    cases = [("classifier", path) for path in RELEASED_DIRECTORY.glob("*/classifier.model")]
    for path in EVENTS_DIRECTORY.glob("*.npz"):
        cases.append(("topic_model" if path.stem == "counts" else "event_model", path))
    schema_names = set()
    for index, (part_name, path) in enumerate(cases):
        first_path = save_in_current_format(part_name, path, tmp_path / f"first-{index}")
        second_path = save_in_current_format(part_name, first_path, tmp_path / f"second-{index}")
        np.testing.assert_equal(archive.read(second_path), parts := archive.read(first_path))
        trees = json.dumps([part["root"] for part in parts.values()])
        schema_names.update(re.findall(r'"schema": "(\w+)"', trees))
    assert schema_names == {schema.name for schema in list_schemas()}


@pytest.mark.parametrize("name", ["table", "log", "images-gradients", "embeddings", "trace"])
def test_round_trip_preserves_classifier_predictions(tmp_path, name):
    (source,) = (RELEASED_DIRECTORY / name).glob("new*")
    original = rarefind.load(RELEASED_DIRECTORY / name / "classifier.model")
    original.save(tmp_path / "model")
    actual = rarefind.load(tmp_path / "model").classify(source)
    np.testing.assert_equal(tuple(actual), tuple(original.classify(source)))


def test_round_trip_preserves_event_detections_and_topic_model(tmp_path):
    released_path, source = EXAMPLE_PATHS["event_model"], EVENTS_DIRECTORY / "new-tokens.txt"
    path = save_in_current_format("event_model", released_path, tmp_path / "model")
    expected = scan(EventModel.load(released_path), source).rows()
    assert expected and scan(EventModel.load(path), source).rows() == expected
    np.testing.assert_equal(
        vars(RareTopicModel.load(path)), vars(RareTopicModel.load(released_path))
    )


def test_round_trip_preserves_topic_model_feature_names(tmp_path):
    counts = pd.DataFrame({"x": [5, 6, 4], "y": [0, 0, 9]})
    model = RareTopicModel(1).fit(counts, pd.Series(["a", "a", "b"]))
    model.save(tmp_path / "model")
    np.testing.assert_equal(vars(RareTopicModel.load(tmp_path / "model")), vars(model))


def test_serialize_omits_transient_attributes_and_python_names():
    record = ExampleRecord({1: (slice(2, 3), None)}, cache_path=Path("cache"))
    assert record.value_text
    part = serialize(record, [EXAMPLE_SCHEMA], 1)
    assert not re.search("ExampleRecord|value|cache", json.dumps(part))
    assert deserialize(part, [EXAMPLE_SCHEMA], ExampleRecord) == ExampleRecord(record.value)


def test_serialize_rejects_class_without_schema():
    with pytest.raises(TypeError, match="no schema"):
        serialize(ExampleRecord({1}), [EXAMPLE_SCHEMA], 1)


@pytest.mark.parametrize("part_name", ["event_model", "topic_model"])
def test_save_rejects_undeclared_attribute(tmp_path, part_name):
    model = LOADERS[part_name](EXAMPLE_PATHS[part_name])
    model.undeclared = 1
    with pytest.raises(TypeError, match="neither stores the attribute 'undeclared'"):
        model.save(tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_save_rejects_undeclared_metadata_key(tmp_path):
    model = rarefind.load(EXAMPLE_PATHS["classifier"])
    model.metadata_["undeclared"] = 1
    with pytest.raises(TypeError, match="undeclared"):
        model.save(tmp_path / "model")


@pytest.mark.parametrize("part_name", LOADERS)
@pytest.mark.parametrize(
    ("modify_part", "message"),
    [
        (lambda part: part["root"]["fields"].popitem(), "damaged"),
        (lambda part: part["root"]["fields"].update(unknown=1), "damaged"),
        (lambda part: part["root"].update(schema="unknown"), "damaged"),
        (lambda part: part.update(root=[]), "damaged"),
        (lambda part: part.update(format=part["format"] + 1), "later rarefind"),
    ],
    ids=["missing field", "unknown field", "unknown schema", "wrong root", "later format"],
)
def test_load_rejects_invalid_part(tmp_path, part_name, modify_part, message):
    path = save_in_current_format(part_name, EXAMPLE_PATHS[part_name], tmp_path / "model")
    parts = archive.read(path)
    modify_part(parts[part_name])
    archive.write(path, parts)
    with pytest.raises(RarefindError, match=message):
        LOADERS[part_name](path)


def test_load_table_classifier_imports_no_video_or_signal_code():
    script = "import rarefind, sys; rarefind.load(sys.argv[1]); print(*sys.modules)"
    command = [sys.executable, "-c", script, EXAMPLE_PATHS["classifier"]]
    modules = subprocess.check_output(command, text=True).split()
    assert not {"rarefind.kinds", "scipy.fft", "sklearn"}.intersection(modules)
