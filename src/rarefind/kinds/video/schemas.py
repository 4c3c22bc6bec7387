"""The stored form of the video vectorizer, which `discover_schemas` finds by this module's name."""

from collections.abc import Iterator

from rarefind.kinds.video.recordings import ClipEncoding
from rarefind.storage.objects import Schema


def iterate_schemas() -> Iterator[Schema]:
    yield Schema(
        "video_vectorizer",
        ClipEncoding,
        {
            "is_embedding": "embedding",
            "requested_roles": "roles",
            "requested_encoder": "encoder",
            "table_encoder": "encoding_",
            "feature_blocks": "blocks_",
            "column_roles": "roles_",
            "has_column_names": "has_names_",
            "intensity_range": "intensity_range_",
            "signal_features": "signal_extractor_",
            "drift_correction": "drift_correction_",
            "scenes": "scenes",
        },
    )
