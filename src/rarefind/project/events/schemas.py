"""The stored form of an event model."""

from collections.abc import Iterator

from rarefind.features.schemas import iterate_vocabulary_schemas
from rarefind.storage.objects import Schema

EVENT_MODEL_FORMAT = 2
TOPIC_MAP_KEYS = {
    "background_jpeg": "backdrop",
    "position_counts": "places",
    "speed_counts": "speeds",
}
"""Maps each stored key of a video model's topic maps to its key in memory."""


def iterate_event_schemas(model_type: type) -> Iterator[Schema]:
    """Yield the schemas of an event model. Its topic model is a separate part of the archive."""
    yield Schema(
        "event_model",
        model_type,
        {
            "vocabulary": "vocabulary",
            "window": "window",
            "example_counts": "examples",
            "topic_maps": "topic_maps",
            "notes": "notes",
        },
        transient=("topic_model", "source_files"),
        keys={"topic_maps": TOPIC_MAP_KEYS},
    )
    yield from iterate_vocabulary_schemas()
