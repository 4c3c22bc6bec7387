"""Evaluation of a method on a source with ground-truth labels, using a simulated labeller."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rarefind import kinds
from rarefind.classes import normalise_label
from rarefind.errors import RarefindError
from rarefind.features.vectors import Vectors
from rarefind.pool.finder import Finder
from rarefind.simulation import protocol
from rarefind.simulation.result import SimulationResult, TrueClass, summarise_run
from rarefind.simulation.task import split_task
from rarefind.sources.columns.column import cast_to_text, parse_labels
from rarefind.sources.label_table import LabelTable
from rarefind.sources.source import Source
from rarefind.sources.spec import SourceSpec
from rarefind.utils.arrays import Ints
from rarefind.utils.column_names import normalise_name
from rarefind.utils.limits import CLASSES


def simulate_source(
    spec: SourceSpec, truth: str, budget: int, method: str = "auto", seed: int = 0
) -> dict[str, Any]:
    """Run the benchmark protocol on `spec`. `truth` is a column name or the path of a file."""
    if kinds.detect_file_kind(spec).name == "video":  # Adjacent clips would leak across a split.
        from rarefind.simulation.video import VideoDataset, simulate_video

        return asdict(
            simulate_video(VideoDataset(Path(spec.path), Path(truth)), budget, method, seed)
        )
    if Path(truth).is_file():
        source = kinds.open_items(spec)
        kind_labels = kinds.detect_kind(source).read_ground_truth(source, Path(truth))
        names = _read_ground_truth(truth, source, spec.id) if kind_labels is None else kind_labels
    else:
        source = kinds.open_items(replace(spec, labels=truth))
        names = source.column(truth)
    classes, labels = _encode_labels(names)
    vectors = kinds.detect_kind(source).encode(source, None).vectors
    return asdict(simulate_vectors(vectors, classes, labels, budget, method, seed))


def simulate_vectors(
    vectors: Vectors, classes: list[str], labels: Ints, budget: int, method: str, seed: int
) -> SimulationResult:
    """Run the protocol. `labels` are indices into `classes`; items labelled -1 are excluded."""
    labelled_rows = np.flatnonzero(labels >= 0)
    task = split_task(
        "simulation", labelled_rows, labels[labelled_rows], np.random.default_rng(seed)
    )
    if not len(task.test):
        raise RarefindError("No class in the truth has two items, so none can be held out to test.")
    pool, test = (Vectors(vectors.values[rows], vectors.blocks) for rows in (task.pool, task.test))
    finders: list[Finder] = []
    task = replace(task, pool=pool, test=test)
    curves = protocol.run_protocol(task, method, seed, budget, callback=finders.append)
    sizes = np.bincount(labels[labelled_rows])
    true_classes = [
        TrueClass(index, classes[index], int(sizes[index]))
        for index in np.argsort(-sizes, kind="stable").tolist()
    ]
    result = summarise_run(
        finders[-1], task, curves, true_classes, method, seed, n_initial_labels=1
    )
    return replace(result, items=len(labels), without_truth=len(labels) - len(labelled_rows))


def _encode_labels(cells: pl.Series) -> tuple[list[str], Ints]:
    """Return the class names, and each item's index into them, or -1 if it has no label."""
    names = parse_labels(cells)
    unique_names = names.drop_nulls().unique().sort().to_list()
    if not unique_names:
        raise RarefindError("The truth gives no item a class. Check the column, or the file's ids.")
    canonical_names = {normalise_label(name): name for name in reversed(unique_names)}
    CLASSES.check_size(len(canonical_names), "The truth")
    index_by_key = {key: index for index, key in enumerate(sorted(canonical_names, key=str))}
    class_indices = [index_by_key[normalise_label(name)] for name in unique_names]
    labels = names.replace_strict(unique_names, class_indices, default=-1, return_dtype=pl.Int64)
    return [canonical_names[key] for key in index_by_key], labels.to_numpy()


def _read_ground_truth(path: str, source: Source, id_column: str | None) -> pl.Series:
    """Read one label per item: by id if the file has an id column, and otherwise by row order."""
    table = LabelTable(SourceSpec(path, log=False), [id_column])
    if (
        len(table.columns) == 1 and abs(len(table) - len(source)) == 1
    ):  # The header was misdetected.
        table = LabelTable(SourceSpec(path, header=len(table) > len(source)))
    label_column = table.label_column or table.columns[-1]
    first_column = table.columns[0] if len(table.columns) == 2 else None
    key_column = next(
        (name for name in (table.id_column, first_column) if name not in (None, label_column)), None
    )
    if key_column is None:
        if len(table) != len(source):
            raise RarefindError(
                f"{path} has {len(table):,} labels for {len(source):,} items. "
                "Give one label per item, in order, or add a column of ids."
            )
        return table.read_text(label_column)
    ids = table.read_text(key_column)
    source_key_column = (
        key_column
        if id_column is None and normalise_name(key_column) in map(normalise_name, source.names)
        else None
    )
    source_ids = (
        cast_to_text(source.column(source_key_column)) if source_key_column else source.read_ids()
    )
    if source_ids is None:
        source_ids = pl.int_range(len(source), eager=True).cast(pl.String)
    if ids.is_duplicated().any():
        raise RarefindError(
            f"Column {key_column!r} of {path} repeats an id. Give each item one line."
        )
    return source_ids.replace_strict(ids, table.read_text(label_column), default=None)
