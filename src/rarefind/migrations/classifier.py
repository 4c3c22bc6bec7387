"""Converting the archive of a saved classifier from format 1 to format 2."""

from typing import Any

import polars as pl

from rarefind.features.encoders.categories import hash_category
from rarefind.features.encoders.digests import hash_terms
from rarefind.migrations.classifier_names import CLASSES, DEFAULTS, METADATA_KEYS
from rarefind.storage.archive import ArchivePart


def migrate_classifier(parts: dict[str, ArchivePart]) -> ArchivePart:
    """Return the part `classifier` of the archive `parts`, in the current format."""
    if parts["classifier"]["format"] != 1:
        return parts["classifier"]
    part = parts["parts"] | {"format": 2}
    seed, vectorizer, estimator, class_names, metadata = _convert_node(part.pop("tree"), part)
    keys, values = metadata["dict"]
    fields = {
        "seed": seed,
        "vectorizer": vectorizer,
        "estimator": estimator,
        "class_names": class_names,
        "metadata": {"dict": [[METADATA_KEYS[key] for key in keys], values]},
    }
    return part | {"root": {"schema": "classifier", "fields": fields}}


def _convert_node(node: Any, part: ArchivePart) -> Any:
    """Return `node` in format 2, and add any new arrays to `part`."""
    match node:
        case {"class": class_name, "state": state}:
            schema_name, field_names = CLASSES[class_name]
            fields = {field_names[key]: _convert_node(child, part) for key, child in state.items()}
            _replace_text_with_digests(fields, part)
            return {"schema": schema_name, "fields": DEFAULTS.get(schema_name, {}) | fields}
        case dict():
            return {key: _convert_node(child, part) for key, child in node.items()}
        case list():
            return [_convert_node(child, part) for child in node]
    return node


def _replace_text_with_digests(fields: dict[str, Any], part: ArchivePart) -> None:
    """Hash category values, terms and codes in place. Format 1 stored them as text."""
    if "frequent_digests" in fields:
        fields["display_values"] = fields["frequent_digests"]
        fields["frequent_digests"] = list(map(hash_category, fields["display_values"]))
    for name in fields.keys() & {"term_digests", "code_digests"}:
        array_name = f"digests {len(part)}"
        part[array_name] = hash_terms(pl.Series(fields[name], dtype=pl.String))
        fields[name] = {"array": array_name}
