"""Classifiers and event models that commit 178d8c1 saved give the same predictions."""

import numpy as np
import pytest

from .snapshots import (
    EVENT_SOURCES,
    apply_tolerance,
    snapshot_classifier,
    snapshot_detections,
    snapshot_predict_command,
    snapshot_topic_model,
)

OFFLINE_CLASSIFIERS = """table log text-tfidf images-gradients images-pixels embeddings
embedding-column sequences trace sound series cluster array stream stream-from"""


@pytest.mark.parametrize("name", OFFLINE_CLASSIFIERS.split())
def test_saved_classifier_gives_released_predictions(enter_fixture, name):
    expected = enter_fixture(name)
    assert snapshot_classifier() == apply_tolerance(expected["classifier"], 0.005)


@pytest.mark.parametrize("name", ["text-minilm", "images-dinov2", "video"])
def test_saved_classifier_with_quantised_features_gives_released_predictions(enter_fixture, name):
    """Rounding varies by processor, so flags are compared only far from their threshold."""
    expected = enter_fixture(name)["classifier"]
    actual = snapshot_classifier()
    confidence = np.array(expected["confidence"])
    is_confident, is_outlier = confidence > 0.8, confidence < 0.01
    assert actual["classes"] == expected["classes"]
    for key, mask in ("labels", confidence > 0.5), ("unfamiliar", is_confident | is_outlier):
        assert np.array(actual[key])[mask].tolist() == np.array(expected[key])[mask].tolist()
    errors = np.abs(actual["confidence"] - confidence)
    # With 126 activation levels in place of 127, dinov2's values for these were 0.05 and 0.09.
    assert np.median(errors) < 0.12
    assert errors[is_confident | is_outlier].max() < 0.25


@pytest.mark.parametrize("name", ["trace", "video"])
def test_predict_command_writes_released_columns(enter_fixture, name):
    expected = enter_fixture(name)["predict_command"]
    if name == "video":  # The test above compares these, with a tolerance for rounding.
        del expected["rarefind_confidence"], expected["rarefind_unfamiliar"]
    actual = snapshot_predict_command()
    tolerance = 0.1 if name == "video" else 0.005
    assert {column: actual[column] for column in expected} == apply_tolerance(expected, tolerance)


@pytest.mark.parametrize("vocabulary", ["tokens", "log", "text"])
def test_token_event_model_gives_released_detection(enter_fixture, vocabulary):
    expected = enter_fixture("events")["detections"][vocabulary]
    assert snapshot_detections(vocabulary) == apply_tolerance(expected, 0.05)


@pytest.mark.parametrize("vocabulary", [v for v in EVENT_SOURCES if EVENT_SOURCES[v] == "video"])
def test_video_event_model_gives_released_detection(enter_fixture, vocabulary):
    """Optical flow varies by processor. A cell of the grid is 10 pixels wide."""
    expected = enter_fixture("events")["detections"][vocabulary]
    actual = snapshot_detections(vocabulary)
    assert (actual["class"], actual["id"]) == (expected["class"], expected["id"])
    assert actual["score"] == pytest.approx(expected["score"], rel=0.1)
    for keys, tolerance in (("start", "end"), 0.3), (("y", "height"), 10):
        assert [actual[k] for k in keys] == pytest.approx(
            [expected[k] for k in keys], abs=tolerance
        )


def test_topic_model_gives_released_predictions(enter_fixture):
    expected = enter_fixture("events")
    assert snapshot_topic_model() == apply_tolerance(expected["topic_model"], 0.005)
