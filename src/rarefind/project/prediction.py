"""Writing a source's rows together with a classifier's predictions."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from warnings import warn

import numpy as np
import polars as pl

from rarefind.kinds import get_classifier_kind, open_items
from rarefind.kinds.kind import ExportInputs
from rarefind.pool.classifier import Classifier
from rarefind.project.paths import list_source_files
from rarefind.project.results import Written
from rarefind.project.table_writer import get_decimal_marks, write_table
from rarefind.sources.columns.column import cast_to_text
from rarefind.sources.columns.unreadable import UnreadableCounts
from rarefind.sources.readers import READERS
from rarefind.sources.source import Source
from rarefind.sources.spec import SEGMENTATION_OPTIONS, SourceSpec
from rarefind.utils.arrays import Floats, Ints, Mask
from rarefind.utils.column_names import normalise_name
from rarefind.utils.progress import track_progress

INHERITED_OPTIONS = (
    "encoding",
    "separator",
    "decimal",
    "date_format",
    "header",
    "skip_rows",
    "log",
)


class ItemPredictions(NamedTuple):
    """Predictions for n items. `classes`, `confidence` and `unfamiliar` have shape (n,).

    `classes` holds indices into `names`, which is empty before the first label. `unfamiliar` marks
    out-of-distribution items.
    """

    names: list[Any]
    classes: Ints
    confidence: Floats
    unfamiliar: Mask

    def get_prediction(self, row: int) -> tuple[str | None, float | None]:
        if not self.names:
            return None, None
        return self.names[self.classes[row]], float(self.confidence[row])

    def to_frame(self, rows: slice | Ints = slice(None)) -> pl.DataFrame:
        """Return the columns that an export adds."""
        frame = pl.DataFrame(
            {
                "rarefind_predicted": pl.Series(self.names or [""]).gather(self.classes[rows]),
                "rarefind_confidence": self.confidence[rows].astype(np.float64).round(4),
                "rarefind_unfamiliar": self.unfamiliar[rows],
            }
        )
        return frame if self.names else frame.clear(len(frame))


def get_source_options(source: Source) -> dict[str, Any]:
    """Return the source options that a saved classifier stores. They include no path."""
    spec, has_no_builtin_id = source.spec, not source.tables[0].id
    return {
        "suffix": Path(spec.path).suffix.lower(),
        "options": {name: getattr(spec, name) for name in INHERITED_OPTIONS},
        "id": spec.id,
        "ignored": source.list_ignored_columns(),
        "log": spec.log,
        "cutting": {name: getattr(spec, name) for name in SEGMENTATION_OPTIONS},
        "as_embedding": spec.as_embedding,
        "roles": {
            name: role
            for name, role in source.roles.items()
            if role == "image" and has_no_builtin_id
        },
    }


def apply_source_options(classifier: Classifier, spec: SourceSpec) -> SourceSpec:
    """Return `spec` with the options of the training source, where they apply and are unset."""
    saved_options, suffix = classifier.metadata_.get("reading", {}), Path(spec.path).suffix.lower()
    expects_embeddings = classifier.vectorizer_.encoding_ is None and not spec.embeddings
    options = {
        "as_embedding": saved_options.get("as_embedding") or expects_embeddings,
        "roles": saved_options.get("roles", {}),
    }
    if saved_options.get("log") and suffix not in READERS and spec.log is None:
        options["log"] = True
    signal_extractor = classifier.vectorizer_.signal_extractor_
    segmentation_options = saved_options.get(
        "cutting", {"beats": signal_extractor.beats} if signal_extractor else {}
    )
    options |= {
        name: value for name, value in segmentation_options.items() if not getattr(spec, name)
    }
    if suffix == saved_options.get("suffix"):
        options |= {
            name: value
            for name, value in saved_options["options"].items()
            if getattr(spec, name) is None
        }
    return replace(spec, **options)


def open_for_classifier(classifier: Classifier, spec: SourceSpec) -> Source:
    return open_items(apply_source_options(classifier, spec))


def write_predictions(classifier: Classifier, spec: SourceSpec, path: Path) -> Written:
    """Write every row of a source with its prediction."""
    source, metadata = open_for_classifier(classifier, spec), classifier.metadata_
    kind, id_column = get_classifier_kind(classifier), metadata.get("reading", {}).get("id")
    vectorize_source, unreadable_counts = (
        classifier.vectorizer_.vectorize_source,
        UnreadableCounts(),
    )

    def predict_batches() -> Iterator[pl.DataFrame]:
        for batch in vectorize_source(source):
            unreadable_counts.add_counts(batch.unreadable.count_by_column())
            yield ItemPredictions(classifier.names_, *classifier.classify_vectors(batch)).to_frame()

    def generate_frames() -> Iterator[pl.DataFrame]:
        prediction_batches = predict_batches()
        buffered_predictions, ids = next(prediction_batches), source.read_ids()
        kind_columns = kind.exported(
            ExportInputs(
                source, lambda: vectorize_source(source), classifier, metadata.get("remembered"), {}
            )
        )
        if id_column and normalise_name(id_column) in map(normalise_name, source.names):
            ids = cast_to_text(source.column(id_column))
        for rows, cells in iter_row_batches(source):
            while len(buffered_predictions) < len(cells):  # The batch boundaries differ.
                buffered_predictions = pl.concat([buffered_predictions, next(prediction_batches)])
            batch_ids = (
                pl.int_range(rows.start, rows.stop, eager=True) if ids is None else ids[rows]
            )
            yield append_columns(
                cells,
                kind_columns[rows],
                batch_ids.to_frame("rarefind_id"),
                buffered_predictions.head(len(cells)),
            )
            buffered_predictions = buffered_predictions[len(cells) :]

    write_table(
        generate_frames(),
        path,
        get_decimal_marks(source, classifier.vectorizer_.match_source_columns(source)),
        list_source_files(spec),
    )
    unreadable_names = [name for name, _ in source.skipped_items]
    note = (
        f"Left out as unreadable: {len(unreadable_names):,}, such as {unreadable_names[0]}."
        if unreadable_names
        else ""
    )
    return Written(str(path), len(source), f"{note} {unreadable_counts.format_note()}".strip())


def predict_to_frame(classifier: Classifier, spec: SourceSpec) -> pl.DataFrame:
    with TemporaryDirectory(prefix="rarefind-") as directory:
        if note := write_predictions(
            classifier, spec, file := Path(directory, "predicted.parquet")
        ).note:
            warn(note, stacklevel=3)
        return pl.read_parquet(file.read_bytes())


def append_columns(cells: pl.DataFrame, *frames: pl.DataFrame) -> pl.DataFrame:
    """Append the columns of `frames` to `cells`, replacing any columns with the same names."""
    added_columns = {column.name: column for frame in frames for column in frame}
    return pl.DataFrame(
        [*(column for column in cells if column.name not in added_columns), *added_columns.values()]
    )


def iter_row_batches(source: Source) -> Iterator[tuple[slice, pl.DataFrame]]:
    start, n_batches = 0, sum(table.cells.n_parts for table in source.tables)
    for batch in track_progress(source.iter_batches(), "Writing", n_batches):
        yield slice(start, start := start + len(batch)), batch
