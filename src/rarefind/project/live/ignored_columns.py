"""The columns of a stream that the user ignored. No alarm holds them.

A log's times and addresses also have the role `ignored`, but by inference, and stay in alarms.
"""

from collections.abc import Iterable

import polars as pl

from rarefind.kinds.stream_reader import StreamReader
from rarefind.pool.classifier import Classifier
from rarefind.project.store.annotation_store import AnnotationStore
from rarefind.sources.spec import update_ignored_columns
from rarefind.utils.column_names import normalise_name


def list_ignored_columns(
    annotation_store: AnnotationStore, initial_classifier: Classifier | None
) -> tuple[str, ...]:
    """Return the classifier's ignored columns, updated by options and role changes."""
    saved_columns = (
        initial_classifier.metadata_.get("reading", {}).get("ignored", ())
        if initial_classifier
        else ()
    )
    explicit_columns = update_ignored_columns(
        saved_columns, annotation_store.database.settings.spec.explicit_roles
    )
    return update_ignored_columns(explicit_columns, annotation_store.changed_roles)


def record_ignored_columns(
    classifier: Classifier, annotation_store: AnnotationStore, reader: StreamReader
) -> Classifier:
    """Add the stream's ignored columns to `classifier`, for a later stream that starts from it."""
    ignored = list(list_ignored_columns(annotation_store, classifier))
    read_options = classifier.metadata_.get("reading", reader.get_read_options())
    classifier.metadata_["reading"] = read_options | {"ignored": ignored}
    return classifier


def drop_columns(cells: pl.DataFrame, names: Iterable[str]) -> pl.DataFrame:
    """Drop the columns `names`, in any letter case, and their nested fields, `name.field`."""
    prefixes = tuple(f"{normalise_name(name)}." for name in names)
    return cells.drop(
        name for name in cells.columns if f"{normalise_name(name)}.".startswith(prefixes)
    )
