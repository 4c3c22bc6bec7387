"""The names in a saved classifier of format 1, and their equivalents in format 2.

Every name here is data in existing files, so none follows a renaming in the code.
"""

from typing import Any

CLASSES = {
    "MemoryEncoding": (
        "vectorizer",
        {
            "embedding": "is_embedding",
            "roles": "requested_roles",
            "encoder": "requested_encoder",
            "encoding_": "table_encoder",
            "blocks_": "feature_blocks",
            "roles_": "column_roles",
            "named_": "has_column_names",
            "levels_": "intensity_range",
            "waves_": "signal_features",
            "correction_": "drift_correction",
        },
    ),
    "ClipEncoding": (
        "video_vectorizer",
        {
            "embedding": "is_embedding",
            "roles": "requested_roles",
            "encoder": "requested_encoder",
            "encoding_": "table_encoder",
            "blocks_": "feature_blocks",
            "roles_": "column_roles",
            "named_": "has_column_names",
            "levels_": "intensity_range",
            "waves_": "signal_features",
            "correction_": "drift_correction",
            "scenes": "scenes",
        },
    ),
    "Encoding": ("table_encoder", {"columns": "columns", "encoders": "encoders"}),
    "Column": (
        "column",
        {
            "role": "role",
            "decimal": "decimal_separator",
            "unit": "unit",
            "day_format": "date_format",
        },
    ),
    "Block": (
        "feature_block",
        {
            "name": "name",
            "kind": "kind",
            "start": "start",
            "stop": "stop",
            "parts": "feature_names",
            "shapes": "is_log_template",
        },
    ),
    "Numbers": (
        "numeric_encoder",
        {
            "names": "columns",
            "median": "median",
            "origin": "offset",
            "flagged": "missing_indicator_columns",
            "as_embedding": "is_embedding",
            "unit": "scale",
        },
    ),
    "Category": (
        "category_encoder",
        {
            "name": "column",
            "common": "frequent_digests",
            "counts": "digest_counts",
            "keep_case": "is_case_sensitive",
            "closed": "has_unseen_indicator",
        },
    ),
    "Date": (
        "date_encoder",
        {
            "name": "column",
            "median": "median",
            "parts": "component_indices",
            "flagged": "has_missing_indicator",
        },
    ),
    "Embedding": ("embedding_encoder", {"name": "column", "mean": "mean"}),
    "Tfidf": (
        "tfidf_encoder",
        {
            "name": "column",
            "terms": "term_digests",
            "directions": "term_vectors",
            "strange": "out_of_vocabulary_threshold",
        },
    ),
    "Sentences": (
        "sentence_encoder",
        {
            "name": "column",
            "terms": "term_digests",
            "directions": "term_vectors",
            "strange": "out_of_vocabulary_threshold",
            "model": "model_name",
            "codes": "code_digests",
            "say": "tfidf_weight",
            "mean": "mean",
            "mixing": "projection",
        },
    ),
    "Shapes": (
        "log_template_encoder",
        {
            "name": "column",
            "open_places": "wildcard_slots",
            "places": "numeric_slots",
            "ranges": "slot_statistics",
            "closed": "categorical_slots",
            "usual": "frequent_slot_values",
        },
    ),
    "Described": (
        "image_encoder",
        {
            "name": "column",
            "model": "model_name",
            "side": "image_size",
            "mean": "mean",
            "directions": "projection",
        },
    ),
    "Photographs": (
        "patch_image_encoder",
        {
            "name": "column",
            "model": "model_name",
            "side": "image_size",
            "mean": "mean",
            "directions": "projection",
            "usual": "memory_bank",
            "weights": "block_weights",
            "marked": "patch_thresholds",
        },
    ),
    "Waves": (
        "signal_features",
        {
            "channels": "channels",
            "edges": "band_edges",
            "floor": "amplitude_floor",
            "aligned": "is_aligned",
            "beats": "is_peak_centred",
            "usual": "median_spectrum",
            "spread": "spectrum_scale",
            "mean_shape": "mean_waveform",
            "shapes": "waveform_components",
            "band": "baseline_range",
        },
    ),
    "Scaler": (
        "scaler",
        {
            "blocks": "feature_blocks",
            "compress": "compresses_tails",
            "level": "indicator_shrinkage",
            "knee": "asinh_scale",
            "embeddings_": "embedding_slices",
            "median_": "median",
            "unit_": "input_scale",
            "mean_": "mean",
            "gain_": "output_gain",
        },
    ),
    "DefaultClassifier": (
        "default_classifier",
        {
            "scaler": "scaler",
            "blend": "ensemble",
            "graph": "label_propagation",
            "counts": "class_counts",
            "favour": "class_weights",
            "calibration": "calibration",
            "examples": "training_set",
            "unreadable_labels": "unreadable_labels",
        },
    ),
    "Blend": (
        "ensemble",
        {
            "seed": "seed",
            "ridge": "ridge",
            "kernel_weight": "kernel_weight",
            "classes_": "classes",
            "forest_": "forest",
            "metric_": "metric",
            "correction_": "class_weights",
            "labelled_": "training_points",
            "length_": "length_scale",
            "dual_": "dual_coefficients",
        },
    ),
    "Forest": (
        "forest",
        {
            "nodes": "nodes",
            "thresholds": "thresholds",
            "importance": "feature_importances",
            "n_classes": "class_count",
            "n_trees": "tree_count",
        },
    ),
    "Metric": ("metric", {"factors": "feature_weights", "mixing": "projection"}),
    "Graph": (
        "label_propagation",
        {"points": "landmarks", "reach": "label_mass", "weight": "weight"},
    ),
    "Calibration": (
        "calibration",
        {
            "right": "correctness_coefficients",
            "known": "known_class_coefficients",
            "scaler": "scaler",
            "bounds": "feature_bounds",
            "metric": "metric",
            "labelled": "labelled_points",
            "odd_labelled": "out_of_bounds_examples",
            "references": "reference_points",
            "shares": "class_proportions",
            "usual": "typical_distance",
            "fences": "distance_thresholds",
        },
    ),
    "Bounds": (
        "feature_bounds",
        {"low": "lower", "high": "upper", "categories": "closed_category_slices"},
    ),
    "Examples": (
        "training_set",
        {"labelled": "labelled_vectors", "classes": "classes", "sample": "unlabelled_sample"},
    ),
}
"""Maps each class name to its schema's name and to the stored field for each attribute."""

_VECTORIZER_DEFAULTS = {"signal_features": None, "drift_correction": None}
DEFAULTS: dict[str, dict[str, Any]] = {
    "vectorizer": _VECTORIZER_DEFAULTS,
    "video_vectorizer": _VECTORIZER_DEFAULTS,
    "feature_block": {"is_log_template": False},
    "numeric_encoder": {"scale": None},
    "category_encoder": {"has_unseen_indicator": False},
    "default_classifier": {"unreadable_labels": {"tuple": []}},
}
"""For each schema, the nodes of the fields that a file of format 1 may lack."""

METADATA_KEYS = {
    "kind": "kind",
    "reading": "source_options",
    "remembered": "export_state",
    "unusual": "alarm_classes",
    "model_labels": "model_labels",
}
