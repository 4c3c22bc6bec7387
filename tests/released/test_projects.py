"""Projects and streams that commit 178d8c1 saved open with the same labels and predictions."""

import numpy as np
import pytest

from .snapshots import apply_tolerance, snapshot_alarms, snapshot_export, snapshot_labels

OFFLINE_PROJECTS = """table log text-tfidf images-gradients images-pixels embeddings
embedding-column sequences trace sound series cluster"""
QUANTISED_PROJECTS = "text-minilm images-dinov2 video"
STREAMS = "stream stream-from stream-video"


@pytest.mark.parametrize("name", f"{OFFLINE_PROJECTS} {QUANTISED_PROJECTS} {STREAMS}".split())
def test_project_opens_with_released_labels(enter_fixture, name):
    expected = enter_fixture(name)
    assert snapshot_labels() == expected["labels"]


@pytest.mark.parametrize("name", OFFLINE_PROJECTS.split())
def test_project_exports_released_predictions(enter_fixture, name):
    """A project refits its classifier, so a deliberate change of method may alter confidences."""
    expected = enter_fixture(name)["export"]
    actual = snapshot_export()
    assert {column: actual[column] for column in expected} == apply_tolerance(expected, 0.02)


@pytest.mark.parametrize("name", QUANTISED_PROJECTS.split())
def test_project_with_quantised_features_exports_released_classes(enter_fixture, name):
    """Rounding in the encoder or video decoder varies by processor, and the refit amplifies it."""
    expected = enter_fixture(name)["export"]
    actual = snapshot_export()
    for column in "rarefind_id", "rarefind_label", "rarefind_junk", "rarefind_predicted":
        assert actual[column] == expected[column]
    column = "rarefind_confidence"
    assert np.median(np.abs(np.subtract(actual[column], expected[column]))) < 0.12


@pytest.mark.parametrize("name", STREAMS.split())
def test_stream_resumes_with_released_alarms(enter_fixture, name):
    expected = enter_fixture(name)
    tolerance = 0.2 if name == "stream-video" else 0.02
    assert snapshot_alarms() == apply_tolerance(expected["alarms"], tolerance)
