"""The stored forms of encoders, scalers and vocabularies. Imports are lazy, for fast loading."""

from collections.abc import Iterator

from rarefind.storage.objects import Schema


def iterate_schemas() -> Iterator[Schema]:
    """Yield the schemas of the feature classes in a saved classifier."""
    from rarefind.features.encoders.categories import CategoryEncoder
    from rarefind.features.encoders.dates import DateEncoder
    from rarefind.features.encoders.embeddings import EmbeddingEncoder
    from rarefind.features.encoders.log_templates import LogTemplateEncoder
    from rarefind.features.encoders.numbers import NumberEncoder
    from rarefind.features.encoders.photographs import PhotographEncoder
    from rarefind.features.encoders.projected import ProjectedEmbeddingEncoder
    from rarefind.features.encoders.sentences import SentenceEncoder
    from rarefind.features.encoders.tfidf import TfidfEncoder
    from rarefind.features.encoding import TableEncoding
    from rarefind.features.in_memory import InMemoryEncoding
    from rarefind.features.scaling import Scaler
    from rarefind.features.vectors import Block
    from rarefind.sources.columns.column import Column

    yield Schema(
        "vectorizer",
        InMemoryEncoding,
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
        },
    )
    yield Schema("table_encoder", TableEncoding, {"columns": "columns", "encoders": "encoders"})
    yield Schema(
        "column",
        Column,
        {
            "role": "role",
            "decimal_separator": "decimal",
            "unit": "unit",
            "date_format": "day_format",
        },
    )
    yield Schema(
        "feature_block",
        Block,
        {
            "name": "name",
            "kind": "kind",
            "start": "start",
            "stop": "stop",
            "feature_names": "feature_names",
            "is_log_template": "is_log_template",
        },
        redact=Block.redact,
    )
    yield Schema(
        "scaler",
        Scaler,
        {
            "feature_blocks": "blocks",
            "compresses_tails": "compress",
            "indicator_shrinkage": "indicator_shrinkage",
            "asinh_scale": "asinh_scale",
            "embedding_slices": "embedding_slices_",
            "median": "median_",
            "input_scale": "scale_",
            "mean": "mean_",
            "output_gain": "inverse_std_",
        },
    )
    yield Schema(
        "numeric_encoder",
        NumberEncoder,
        {
            "columns": "names",
            "median": "median",
            "offset": "offset",
            "missing_indicator_columns": "indicator_columns",
            "is_embedding": "as_embedding",
            "scale": "scale",
        },
    )
    yield Schema(
        "category_encoder",
        CategoryEncoder,
        {
            "column": "name",
            "frequent_digests": "frequent_digests",
            "display_values": "display_values",
            "digest_counts": "counts",
            "is_case_sensitive": "keep_case",
            "has_unseen_indicator": "is_closed_set",
        },
        redact=CategoryEncoder.redact,
    )
    yield Schema(
        "date_encoder",
        DateEncoder,
        {
            "column": "name",
            "median": "median",
            "component_indices": "components",
            "has_missing_indicator": "has_missing_indicator",
        },
    )
    yield Schema("embedding_encoder", EmbeddingEncoder, {"column": "name", "mean": "mean"})
    yield Schema(
        "tfidf_encoder",
        TfidfEncoder,
        {
            "column": "name",
            "term_digests": "term_digests",
            "term_vectors": "components",
            "out_of_vocabulary_threshold": "oov_threshold",
        },
    )
    yield Schema(
        "sentence_encoder",
        SentenceEncoder,
        {
            "column": "name",
            "term_digests": "term_digests",
            "term_vectors": "components",
            "out_of_vocabulary_threshold": "oov_threshold",
            "model_name": "model",
            "code_digests": "code_digests",
            "tfidf_weight": "tfidf_weight",
            "mean": "mean",
            "projection": "joint_components",
        },
        transient=("cache_path",),
    )
    yield Schema(
        "log_template_encoder",
        LogTemplateEncoder,
        {
            "column": "name",
            "wildcard_slots": "variable_slots",
            "numeric_slots": "number_slots",
            "slot_statistics": "ranges",
            "categorical_slots": "categorical_slots",
            "frequent_slot_values": "frequent_values",
        },
    )
    yield Schema(
        "image_encoder",
        ProjectedEmbeddingEncoder,
        {
            "column": "name",
            "model_name": "model",
            "image_size": "image_size",
            "mean": "mean",
            "projection": "components",
        },
        transient=("cache_path",),
    )
    yield Schema(
        "patch_image_encoder",
        PhotographEncoder,
        {
            "column": "name",
            "model_name": "model",
            "image_size": "image_size",
            "mean": "mean",
            "projection": "components",
            "memory_bank": "centroids",
            "block_weights": "weights",
            "patch_thresholds": "region_thresholds",
        },
        transient=("cache_path",),
    )

    # Last, because it imports scipy.fft, which only a classifier of signals needs.
    from rarefind.features.signal_features import SignalFeatureExtractor

    yield Schema(
        "signal_features",
        SignalFeatureExtractor,
        {
            "channels": "channels",
            "band_edges": "edges",
            "amplitude_floor": "floor",
            "is_aligned": "aligned",
            "is_peak_centred": "beats",
            "median_spectrum": "usual",
            "spectrum_scale": "spread",
            "mean_waveform": "mean_shape",
            "waveform_components": "shapes",
            "baseline_range": "band",
        },
    )


def iterate_vocabulary_schemas() -> Iterator[Schema]:
    """Yield the schemas of the vocabularies in a saved event model."""
    from rarefind.features.vocabularies import (
        LogTemplateVocabulary,
        TextVocabulary,
        TokenVocabulary,
    )

    yield Schema(
        "token_vocabulary", TokenVocabulary, {"terms": "terms", "max_ngram_length": "ngrams"}
    )
    yield Schema(
        "text_vocabulary", TextVocabulary, {"terms": "terms", "max_ngram_length": "ngrams"}
    )
    yield Schema(
        "log_vocabulary", LogTemplateVocabulary, {"terms": "terms", "max_ngram_length": "ngrams"}
    )

    from rarefind.features.motion.object_vocabulary import ObjectVocabulary
    from rarefind.features.motion.vocabularies import MotionVocabulary, PositionVocabulary

    yield Schema("motion_vocabulary", MotionVocabulary, {"typical_log_speed": "mean_log_speed"})
    yield Schema("position_vocabulary", PositionVocabulary, {"typical_log_speed": "mean_log_speed"})
    yield Schema(
        "tracked_object_vocabulary",
        ObjectVocabulary,
        {
            "typical_log_speed": "mean_log_speed",
            "object_statistics": "traffic_history",
            "uses_cell_words": "uses_cell_words",
        },
    )
