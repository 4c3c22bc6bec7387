"""Converting the archive of a topic model or an event model from format 1 to format 2.

Format 1 stored flat attributes, with no format number. Every name here is data in existing files.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rarefind.storage.archive import ArchivePart

_TOPIC_MODEL_FIELDS = {
    "n_topics": "shared_topic_count",
    "typical": "typical_class",
    "seed": "seed",
    "false_alarm_rate": "false_alarm_rate",
    "n_own_topics": "class_topic_count",
    "n_sweeps": "sweep_count",
    "n_samples": "sample_count",
    "max_tokens": "max_tokens",
    "n_features_in_": "vocabulary_size",
    "feature_names_in_": "feature_names",
    "classes_": "classes",
    "typical_index_": "typical_index",
    "allowed_": "class_topic_mask",
    "alpha_": "alpha",
    "beta_": "beta",
    "topic_sizes_": "topic_sizes",
    "components_": "components",
    "seen_": "observed_word_mask",
    "usual_length_": "median_document_length",
    "entropy_": "inference_seed",
    "typical_scores_": "typical_scores",
}
_VOCABULARY_SCHEMAS = {
    "tokens": "token_vocabulary",
    "text": "text_vocabulary",
    "log": "log_vocabulary",
    "motion": "motion_vocabulary",
    "place": "position_vocabulary",
    "things": "tracked_object_vocabulary",
}
_VOCABULARY_FIELDS = {
    "terms": "terms",
    "ngrams": "max_ngram_length",
    "usual": "typical_log_speed",
    "traffic": "object_statistics",
    "cells": "uses_cell_words",
}
_EVENT_MODEL_FIELDS = {"window": "window", "examples": "example_counts", "notes": "notes"}
_TOPIC_MAP_KEYS = {
    "backdrop": "background_jpeg",
    "places": "position_counts",
    "speeds": "speed_counts",
}


def migrate_event_model(parts: dict[str, ArchivePart]) -> dict[str, ArchivePart]:
    """Return the archive `parts` in the current format. A topic model has no event part."""
    if "model" not in parts:
        return parts
    migrated = {"topic_model": _convert_topic_model(parts["model"])}
    if "events" in parts:
        migrated["event_model"] = _convert_event_model(parts)
    return migrated


def _convert_topic_model(attributes: ArchivePart) -> ArchivePart:
    part: ArchivePart = {"format": 2}
    fields = _convert_values(attributes, _TOPIC_MODEL_FIELDS, part)
    # Format 1 stored an array of dtype object as a list.
    fields |= {name: {"object_array": node} for name, node in fields.items() if type(node) is list}
    return part | {"root": {"schema": "topic_model", "fields": fields}}


def _convert_event_model(parts: dict[str, ArchivePart]) -> ArchivePart:
    part: ArchivePart = {"format": 2}
    attributes = dict(parts["events"])
    vocabulary = {
        "schema": _VOCABULARY_SCHEMAS[attributes.pop("kind")],
        "fields": _convert_values(parts["words"], _VOCABULARY_FIELDS, part),
    }
    fields = _convert_values(attributes, _EVENT_MODEL_FIELDS, part)
    fields["vocabulary"] = vocabulary
    fields["example_counts"] = _encode_dict(fields["example_counts"])
    fields["topic_maps"] = _encode_dict(_convert_values(parts["portraits"], _TOPIC_MAP_KEYS, part))
    return part | {"root": {"schema": "event_model", "fields": fields}}


def _convert_values(
    values: ArchivePart, names: Mapping[str, str], part: ArchivePart
) -> dict[str, Any]:
    """Return `values` with keys translated by `names`, and move their arrays into `part`."""
    nodes = {names[key]: value for key, value in values.items()}
    arrays = {name: value for name, value in nodes.items() if isinstance(value, np.ndarray)}
    part.update(arrays)
    return nodes | {name: {"array": name} for name in arrays}


def _encode_dict(nodes: dict[str, Any]) -> dict[str, Any]:
    return {"dict": [list(nodes), list(nodes.values())]}
