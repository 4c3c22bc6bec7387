"""Exporting items with their labels and predictions, one batch at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

import polars as pl

from rarefind.project.live.item_buffer import VECTOR_CELL, drop_hidden_cells
from rarefind.project.local.model import ProjectModel
from rarefind.project.prediction import append_columns, iter_row_batches
from rarefind.project.results import Written
from rarefind.project.store.annotation_store import AnnotationStore
from rarefind.project.table_writer import get_decimal_marks, write_table
from rarefind.sources.frames import to_frame


def export_pool(annotation_store: AnnotationStore, model: ProjectModel, path: Path) -> Written:
    """Write every row of the source with its id, its label and its prediction."""
    source, ids = model.items.source, model.items.id_column
    answers = join_model_labels(
        build_answer_frame(annotation_store), annotation_store, "full"
    ).cast({"rarefind_id": ids.dtype})

    def generate_frames() -> Iterator[pl.DataFrame]:
        predictions, kind_columns = (
            model.predict_all(),
            model.items.kind.exported(model.build_export()),
        )
        for rows, cells in iter_row_batches(source):
            batch_answers = (
                ids[rows].to_frame().join(answers, "rarefind_id", "left", maintain_order="left")
            )
            junk = batch_answers.select(pl.col("rarefind_junk").fill_null(False))
            batch_answers = batch_answers.drop("rarefind_junk")
            yield append_columns(
                cells, kind_columns[rows], batch_answers, predictions.to_frame(rows), junk
            )

    write_table(generate_frames(), path, get_decimal_marks(source), [annotation_store.path])
    note = model.vectors.unreadable.count_by_column().format_note()
    return Written(
        str(path), len(source), f"{format_unmatched_note(annotation_store)} {note}".strip()
    )


def format_unmatched_note(annotation_store: AnnotationStore) -> str:
    unmatched_count = len(annotation_store.build_status().unmatched)
    note = (
        f"Labels that match no row are left out ({unmatched_count:,}); `export --labelled` "
        f"writes them."
    )
    return note if unmatched_count else ""


PredictFunction = Callable[[Sequence[str]], Mapping[str, tuple[str | None, float | None]]]


def export_answered_items(
    annotation_store: AnnotationStore,
    path: Path,
    note: str = "",
    predict_items: PredictFunction | None = None,
) -> Written:
    """Write the answered items from the project file, with the cells stored at answer time.

    If `predict_items` is given, its predictions are included.
    """
    answers = join_model_labels(build_answer_frame(annotation_store), annotation_store, "left")
    cells_by_id = annotation_store.get_stored_cells(answers["rarefind_id"])
    answers = answers.filter(
        [[*cells_by_id.get(item, {})] != [VECTOR_CELL] for item in answers["rarefind_id"]]
    )
    cells = to_frame(
        [drop_hidden_cells(cells_by_id.get(item, {})) for item in answers["rarefind_id"]]
    )
    if predict_items:
        predictions = predict_items(answers["rarefind_id"].to_list())
        schema = {"rarefind_predicted": pl.String, "rarefind_confidence": pl.Float64}
        rows = [predictions.get(item, (None, None)) for item in answers["rarefind_id"]]
        answers = answers.hstack(
            pl.DataFrame(rows, schema, orient="row").with_columns(pl.col(pl.Float64).round(4))
        )
    decimal_marks = dict(annotation_store.database.source_metadata.numbers)
    if annotation_store.database.source_metadata.in_order is not None:
        decimal_marks["rarefind_id"] = "."
    write_table([append_columns(cells, answers)], path, decimal_marks, [annotation_store.path])
    return Written(str(path), len(answers), note)


def build_answer_frame(annotation_store: AnnotationStore) -> pl.DataFrame:
    """Return the labels and junk marks. Authors and origins are included where they differ."""
    with annotation_store.database.lock:
        state, votes = annotation_store.state, annotation_store.state.votes
        ids = [*state.labels, *state.junk]
        actors = [votes.list_authors(item, name) for item, name in state.labels.items()]
        actors += [[actor] for actor in state.junk.values()]
        columns = {
            "rarefind_id": pl.Series(ids, dtype=pl.String),
            "rarefind_label": pl.Series(list(map(state.labels.get, ids)), dtype=pl.String),
            "rarefind_junk": pl.Series([item in state.junk for item in ids], dtype=pl.Boolean),
        }
        if any(actor.name for group in actors for actor in group):
            names = ([votes.format_actor(actor) or "owner" for actor in group] for group in actors)
            columns["rarefind_author"] = pl.Series([", ".join(group) for group in names])
        if set(origins := list(map(state.get_origin, ids))) - {"answer"}:
            columns["rarefind_origin"] = pl.Series(origins)
    return pl.DataFrame(columns)


def join_model_labels(
    answers: pl.DataFrame, annotation_store: AnnotationStore, how: Literal["left", "full"]
) -> pl.DataFrame:
    """Join the model labels to `answers`, as the column `rarefind_model_label`."""
    with annotation_store.database.lock:
        model_labels = [
            (item, model_label.label)
            for item, model_label in annotation_store.state.votes.model_labels.items()
        ]
    if not model_labels:
        return answers
    schema = dict.fromkeys(["rarefind_id", "rarefind_model_label"], pl.String)
    model_label_frame = pl.DataFrame(model_labels, schema, orient="row")
    return answers.join(model_label_frame, "rarefind_id", how, coalesce=True, maintain_order="left")
