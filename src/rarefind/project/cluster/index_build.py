"""Building a cluster's index: roles, encoding, scalers, landmarks and anomaly groups."""

from dataclasses import asdict, replace
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from rarefind.anomaly.groups import (
    MAX_ATTEMPTS,
    STRONG_EVIDENCE,
    AnomalyGroup,
)
from rarefind.anomaly.suite import MIN_DETECTION_ROWS, DetectorSuite, Summaries, merge_summaries
from rarefind.errors import RarefindError
from rarefind.features import scaling
from rarefind.features.encoding import TableEncoding
from rarefind.features.scaling import Scaler
from rarefind.models.neighbours import compute_nearest_distances
from rarefind.pool.default.geometry import (
    LandmarkSelection,
    make_scalers,
    select_farthest,
    select_landmarks,
)
from rarefind.pool.default.settings import DEFAULT_SETTINGS
from rarefind.project.cluster.column_statistics import DistributedColumnFitter
from rarefind.project.cluster.dataset import (
    POSITION_COLUMN,
    DistributedDataset,
    encode_rows,
    iter_vectors,
    map_scaled_vectors,
)
from rarefind.project.cluster.fetched_source import FetchedSource, add_fingerprints
from rarefind.project.cluster.ids import check_ids
from rarefind.sources.columns.column import Column
from rarefind.sources.spec import NON_FEATURE_ROLES, Roles, SourceSpec
from rarefind.storage import archive
from rarefind.utils.arrays import Floats, Ints, sample_rows

HEAD_ROW_COUNT = 10_000
SPARSE_EXAMPLE_COUNT = 200
ROWS_PER_STRONG_GROUP = 48


class ClusterIndex(NamedTuple):
    """The landmarks are the first cached rows, followed by some of each anomaly group.

    `anomaly_groups` identify rows by their positions in the full table.
    """

    columns: dict[str, Column]
    initial_columns: dict[str, Column]
    encoding: TableEncoding
    landmarks: LandmarkSelection
    anomaly_groups: list[AnomalyGroup]


def build_index(
    dataset: DistributedDataset, spec: SourceSpec, roles: Roles, seed: int, directory: Path
) -> None:
    """Write to `directory` the index that selects questions without the workers.

    `roles` holds the changes since the project's creation. Fingerprints use the initial roles.
    """
    check_ids(dataset, directory)
    cells = dataset.take(sample_rows(len(dataset), scaling.FIT_SAMPLE_SIZE))
    columns = initial_columns = _infer_schema(dataset, spec, cells)
    if roles:
        spec = replace(
            spec, roles={n: column.role for n, column in initial_columns.items()}
        ).with_roles(roles)
        columns = _infer_schema(dataset, spec, cells)
    fitter = DistributedColumnFitter(
        dataset,
        {n: column for n, column in columns.items() if column.role not in NON_FEATURE_ROLES},
    )
    encoding = TableEncoding.fit_with_column_fitter(
        fitter.fit_columns, fitter, spec.encoder, spec.as_embedding
    )
    sample = encode_rows(encoding, cells)
    extremes = _compute_extremes(sample)
    if (
        extremes[0] == extremes[1]
    ).any():  # a column that is constant in the sample may mark a few rows
        extremes = _compute_extremes(
            np.concatenate(
                list(dataset.map_batches("Measuring", _compute_batch_extremes, encoding))
            )
        )
    rng = np.random.default_rng(seed)
    rows, weights = _select_landmarks(
        dataset, encoding, _fit_scalers(encoding, sample, extremes)[0], rng
    )
    groups = _detect_anomaly_groups(dataset, encoding, sample, seed)
    parts = encoding.to_archive()
    parts["outline"] = {"sample": sample, "ends": extremes, "weights": weights}
    parts["survey"] = {
        "columns": [
            {name: asdict(column) for name, column in entry.items()}
            for entry in (columns, initial_columns)
        ],
        "generator": rng.bit_generator.state,
        "leads": [group._replace(rows=group.rows.tolist()) for group in groups],
    }
    archive.write(directory / "survey.npz", parts, compress=False)
    anomalous_rows = [
        entry.rows[: ROWS_PER_STRONG_GROUP if entry.evidence >= STRONG_EVIDENCE else MAX_ATTEMPTS]
        for entry in groups
    ]
    rows = np.concatenate([rows, np.setdiff1d(np.concatenate([rows[:0], *anomalous_rows]), rows)])
    add_fingerprints(initial_columns, dataset.take(rows)).write_parquet(
        directory / "landmarks.parquet"
    )


def load_index(directory: Path) -> ClusterIndex:
    parts = archive.read(directory / "survey.npz")
    saved, encoding, rng = (
        parts["survey"],
        TableEncoding.from_archive(parts),
        np.random.default_rng(),
    )
    rng.bit_generator.state = saved["generator"]
    sample, extremes, weights = map(parts["outline"].__getitem__, ("sample", "ends", "weights"))
    selection = LandmarkSelection(
        *_fit_scalers(encoding, sample, extremes), np.arange(len(weights)), weights, rng
    )
    columns, initial_columns = (
        {name: Column(**fields) for name, fields in entry.items()} for entry in saved["columns"]
    )
    groups = [
        group._replace(rows=np.array(group.rows))
        for group in map(AnomalyGroup._make, saved["leads"])
    ]
    return ClusterIndex(columns, initial_columns, encoding, selection, groups)


def _infer_schema(
    dataset: DistributedDataset, spec: SourceSpec, sample: pl.DataFrame
) -> dict[str, Column]:
    """Infer roles from `sample`, with extra rows for sparse columns and row counters."""
    sparse_names = [cells.name for cells in sample if not cells.count()]
    if sparse_names and len(sample) < len(dataset):
        results = dataset.map_batches(
            "Looking at sparse columns", _select_non_null_examples, sparse_names
        )
        examples = reduce(
            lambda a, b: _select_non_null_examples(sparse_names, pl.concat([a, b])), results
        )
        sample = pl.concat([sample, examples])
    columns = dict(FetchedSource(spec, sample).columns)
    if len(sample) < len(dataset):
        head_roles = FetchedSource(spec, dataset.take(np.arange(HEAD_ROW_COUNT))).roles
        counters = [
            n for n in columns if (columns[n].role, head_roles[n]) == ("number", "identifier")
        ]
        columns |= dict.fromkeys(counters, Column("identifier"))
    if images := [name for name, column in columns.items() if column.role == "image"]:
        raise RarefindError(
            f"A cluster does not read the images in column {images[0]!r}. "
            "Leave it out with --ignore, and save their embeddings in a column."
        )
    return columns


def _select_non_null_examples(names: list[str], cells: pl.DataFrame) -> pl.DataFrame:
    """Keep the first few rows that have a value in each of these columns."""
    is_example = pl.col(names).is_not_null() & (pl.col(names).cum_count() <= SPARSE_EXAMPLE_COUNT)
    return cells.filter(pl.any_horizontal(is_example))


def _fit_scalers(
    encoding: TableEncoding, sample: Floats, extremes: Floats
) -> tuple[Scaler, Scaler]:
    scaler, standard_scaler = make_scalers(encoding.blocks, DEFAULT_SETTINGS)
    return (
        scaler.fit_sample(sample, extremes),
        standard_scaler.fit_sample(sample, extremes),
    )


def _compute_extremes(values: Floats) -> Floats:
    return np.array([values.min(axis=0), values.max(axis=0)])


def _compute_batch_extremes(encoding: TableEncoding, batch: pl.DataFrame) -> Floats:
    return _compute_extremes(
        np.concatenate(list(map(_compute_extremes, iter_vectors(encoding, batch))))
    )


def _detect_anomaly_groups(
    dataset: DistributedDataset, encoding: TableEncoding, sample: Floats, seed: int
) -> list[AnomalyGroup]:
    if len(dataset) < MIN_DETECTION_ROWS:
        return []
    detectors = DetectorSuite(sample, encoding.blocks, len(dataset), seed)
    results = dataset.map_batches("Looking for odd rows", _summarise_batch, encoding, detectors)
    summaries = reduce(lambda a, b: merge_summaries([a, b]), results)
    return detectors.find_groups(summaries, lambda rows: encode_rows(encoding, dataset.take(rows)))


def _summarise_batch(
    encoding: TableEncoding, detectors: DetectorSuite, batch: pl.DataFrame
) -> Summaries:
    parts, first_row = [], batch[POSITION_COLUMN][0]
    for values in iter_vectors(encoding, batch):
        parts.append(detectors.summarise_rows(values, first_row))
        first_row += len(values)
    return merge_summaries(parts)


def _select_landmarks(
    dataset: DistributedDataset, encoding: TableEncoding, scaler: Scaler, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Workers are stateless, so each round measures distances to all centres so far."""
    rounds: list[tuple[Floats, Ints]] = []

    def find_farthest_rows(centres: Floats, selected_rows: Ints) -> Ints:
        rounds.append((centres, selected_rows))
        accumulated = map(np.concatenate, zip(*rounds, strict=True))
        results = dataset.map_batches(
            "Surveying the pool", _find_farthest_in_batch, encoding, scaler, *accumulated
        )
        return reduce(
            lambda a, b: _keep_farthest(np.hstack([a[0], b[0]]), np.hstack([a[1], b[1]])), results
        )[0]

    def fetch_points(rows: Ints) -> Floats:
        return scaler.transform(encode_rows(encoding, dataset.take(rows)))

    return select_landmarks(
        len(dataset), fetch_points, find_farthest_rows, rng, DEFAULT_SETTINGS.max_exhaustive_rows
    )


def _find_farthest_in_batch(
    encoding: TableEncoding,
    scaler: Scaler,
    centres: Floats,
    selected_rows: Ints,
    batch: pl.DataFrame,
) -> tuple[Ints, Floats]:
    def compute_min_distances(points: Floats) -> Floats:
        distances: Floats = compute_nearest_distances(centres, points)
        return distances

    distances = map_scaled_vectors(compute_min_distances, encoding, scaler, batch)
    rows = batch[POSITION_COLUMN].to_numpy()
    return _keep_farthest(rows, np.where(np.isin(rows, selected_rows), 0, distances))


def _keep_farthest(rows: Ints, distances: Floats) -> tuple[Ints, Floats]:
    indices = select_farthest(distances)
    return rows[indices], distances[indices]
