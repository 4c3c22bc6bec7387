"""`export` and `predict`: each worker writes its rows to a directory of Parquet files."""

from dataclasses import replace
from fnmatch import fnmatch
from functools import partial
from pathlib import Path, PurePosixPath
from uuid import uuid4

import polars as pl

from rarefind.errors import RarefindError
from rarefind.project.cluster.dataset import ID_COLUMN, POSITION_COLUMN, DistributedDataset
from rarefind.project.cluster.fetched_source import FetchedSource, drop_internal_columns
from rarefind.project.cluster.files import open_filesystem
from rarefind.project.cluster.model import WorkerPredictor
from rarefind.project.paths import list_source_files
from rarefind.project.prediction import append_columns
from rarefind.sources.columns.unreadable import UnreadableCounts, find_unreadable_in_frame
from rarefind.sources.spec import SourceSpec
from rarefind.storage.permissions import restrict_to_readers
from rarefind.utils.arrays import sample_rows
from rarefind.utils.column_names import match_columns

FILE_SUFFIXES = (".csv", ".gz", ".tsv", ".parquet", ".jsonl")


def check_output_path(directory: str) -> None:
    if directory.lower().endswith(FILE_SUFFIXES):
        raise RarefindError(
            "A cluster project writes all its rows as a folder of Parquet files, not as one file. "
            "Name a folder, as in: rarefind export PROJECT -o classified"
        )


def write_predictions(
    dataset: DistributedDataset,
    predictor: WorkerPredictor,
    answers: pl.DataFrame | None,
    directory: str,
    sources: list[str],
) -> str:
    """Write a file for each batch, then `_SUCCESS`. Return a note on any unreadable cells."""
    list(dataset.workers.map(partial(_create_output_directory, sources), [directory], "Writing"))
    if Path(directory).is_dir():
        restrict_to_readers(Path(directory), list_source_files(SourceSpec(dataset.url)))
    total = UnreadableCounts()
    for counts in dataset.map_batches("Writing", _write_batch, predictor, answers, directory):
        total.add_counts(counts)
    list(dataset.workers.map(_finalise_output, [directory], "Writing"))
    return total.format_note()


def adapt_predictor(
    predictor: WorkerPredictor, dataset: DistributedDataset, spec: SourceSpec
) -> WorkerPredictor:
    """Return `predictor` adapted to the number and date formats of another source."""
    sample = FetchedSource(spec, dataset.take(sample_rows(len(dataset), 10_000)))
    (columns,) = sample.create_reader(predictor.encoding.columns).table_schemas
    return predictor._replace(encoding=replace(predictor.encoding, columns=columns))


def _create_output_directory(sources: list[str], url: str) -> None:
    filesystem, directory = open_filesystem(url)
    for source in sources:
        source_filesystem, root = open_filesystem(source)
        is_inside = PurePosixPath(directory).is_relative_to(root) or fnmatch(
            _format_part_path(directory, 0), root
        )
        if is_inside and source_filesystem.protocol == filesystem.protocol:
            raise RarefindError(f"{url} would change the source {source}. Choose another name.")
    if filesystem.exists(directory) and (filesystem.isfile(directory) or filesystem.ls(directory)):
        raise RarefindError(f"{url} is not empty, and is left as it is. Choose a new folder.")
    filesystem.makedirs(directory, exist_ok=True)


def _write_batch(
    predictor: WorkerPredictor, answers: pl.DataFrame | None, url: str, batch: pl.DataFrame
) -> UnreadableCounts:
    names = match_columns(predictor.encoding.columns, batch.columns, "The data")
    cells = pl.DataFrame({name: batch[source_part] for name, source_part in names.items()})
    predictions = predictor.predict(cells)
    added_frames = [batch[ID_COLUMN].to_frame("rarefind_id"), predictions.to_frame()]
    if answers is not None:
        source_part = batch.select(POSITION_COLUMN).join(
            answers, POSITION_COLUMN, "left", maintain_order="left"
        )
        added_frames.insert(1, source_part.drop(POSITION_COLUMN, "rarefind_id", "rarefind_junk"))
        added_frames.append(source_part.select(pl.col("rarefind_junk").fill_null(False)))
    filesystem, directory = open_filesystem(url)
    with filesystem.open(temporary_path := f"{directory}/.draft-{uuid4().hex}", "wb") as file:
        append_columns(drop_internal_columns(batch), *added_frames).write_parquet(file)
    filesystem.mv(temporary_path, _format_part_path(directory, batch[POSITION_COLUMN][0]))
    return find_unreadable_in_frame(predictor.encoding.columns, cells).count_by_column()


def _finalise_output(url: str) -> None:
    filesystem, directory = open_filesystem(url)
    for path in filesystem.ls(directory, detail=False):
        if PurePosixPath(path).name.startswith(".draft-"):  # A temporary file of a failed worker.
            filesystem.rm_file(path)
    filesystem.touch(f"{directory}/_SUCCESS")


def _format_part_path(directory: str, first_row: int) -> str:
    return f"{directory}/part-{first_row:013d}.parquet"
