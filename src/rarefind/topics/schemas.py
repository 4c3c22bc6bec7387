"""The stored form of a topic model."""

from collections.abc import Iterator

from rarefind.storage.objects import Schema

TOPIC_MODEL_FORMAT = 2


def iterate_topic_schemas(model_type: type) -> Iterator[Schema]:
    yield Schema(
        "topic_model",
        model_type,
        {
            "shared_topic_count": "n_topics",
            "typical_class": "typical",
            "seed": "seed",
            "false_alarm_rate": "false_alarm_rate",
            "class_topic_count": "n_own_topics",
            "sweep_count": "n_sweeps",
            "sample_count": "n_samples",
            "max_tokens": "max_tokens",
            "vocabulary_size": "n_features_in_",
            "feature_names": "feature_names_in_",
            "classes": "classes_",
            "typical_index": "typical_index_",
            "class_topic_mask": "allowed_",
            "alpha": "alpha_",
            "beta": "beta_",
            "topic_sizes": "topic_sizes_",
            "components": "components_",
            "observed_word_mask": "observed_word_mask_",
            "median_document_length": "median_document_length_",
            "inference_seed": "inference_seed_",
            "typical_scores": "typical_scores_",
        },
        transient=("_metadata_request",),
        optional=("feature_names",),
    )
