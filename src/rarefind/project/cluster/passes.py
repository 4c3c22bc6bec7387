"""Distributed passes with the latest classifier, which return only counts and selected rows."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from rarefind.pool.default import scan
from rarefind.project.cluster.dataset import (
    POSITION_COLUMN,
    DatasetPartition,
    DistributedDataset,
    map_scaled_vectors,
)
from rarefind.project.cluster.fetched_source import drop_internal_columns
from rarefind.project.cluster.model import WorkerPredictor, WorkerScorer
from rarefind.project.review.search import SearchQuery
from rarefind.utils.arrays import Floats, Ints

MAX_CANDIDATES_PER_BATCH = 64

ScoredBatch = tuple[pl.DataFrame, Floats]


class ClassCounts(NamedTuple):
    """The predicted row count of each class, and the positions of a random sample of each."""

    sizes: dict[str, int]
    members: dict[str, Ints]


def fetch_top_candidates(
    dataset: DistributedDataset,
    scorer: WorkerScorer,
    excluded: Ints,
    n: int,
    partitions: Sequence[DatasetPartition] | None = None,
) -> pl.DataFrame:
    """Fetch the top `n` rows of each acquisition function, skipping `excluded` positions."""

    def merge_batches(a: ScoredBatch, b: ScoredBatch) -> ScoredBatch:
        return _select_top_rows(pl.concat([a[0], b[0]]), np.hstack([a[1], b[1]]), n)

    rows_per_batch = min(n, MAX_CANDIDATES_PER_BATCH)
    return reduce(
        merge_batches,
        dataset.map_batches(
            "Scanning", _score_batch, scorer, excluded, rows_per_batch, partitions=partitions
        ),
    )[0]


def count_classes(
    dataset: DistributedDataset, predictor: WorkerPredictor, excluded: Ints, n: int, seed: int
) -> ClassCounts:
    """Classify the rows not in `excluded`, and sample `n` per class by smallest random key."""
    sizes, samples = np.zeros(len(predictor.class_names), np.int64), list[pl.DataFrame]()
    for counts, batch_sample in dataset.map_batches(
        "Classifying", _classify_batch, predictor, excluded, n, seed
    ):
        sizes, samples = (
            sizes + counts,
            [_select_smallest_keys(pl.concat([*samples, batch_sample]), n)],
        )
    classes, rows = samples[0]["class"].to_numpy(), samples[0][POSITION_COLUMN].to_numpy()
    members = {
        name: rows[classes == index]
        for index, name in enumerate(predictor.class_names)
        if sizes[index]
    }
    return ClassCounts(dict(zip(predictor.class_names, sizes.tolist(), strict=True)), members)


def search_rows(
    dataset: DistributedDataset, query: SearchQuery, n: int
) -> tuple[pl.DataFrame, int]:
    """Return the first `n` rows that match `query`, and the total match count."""
    matched, total = list[pl.DataFrame](), 0
    for rows, count in dataset.map_batches("Searching", _search_batch, query, n):
        matched, total = [pl.concat([*matched, rows]).head(n)], total + count
    return matched[0], total


def _score_batch(scorer: WorkerScorer, excluded: Ints, n: int, batch: pl.DataFrame) -> ScoredBatch:
    scores = map_scaled_vectors(scorer.score, scorer.encoding, scorer.scaler, batch)
    is_new = ~np.isin(batch[POSITION_COLUMN].to_numpy(), excluded)
    return _select_top_rows(batch.filter(is_new), scores[:, is_new], n)


def _select_top_rows(rows: pl.DataFrame, scores: Floats, n: int) -> ScoredBatch:
    top_indices = scan.select_top_indices(scores, n)
    return rows[top_indices], scores[:, top_indices]


def _classify_batch(
    predictor: WorkerPredictor, excluded: Ints, n: int, seed: int, batch: pl.DataFrame
) -> tuple[Ints, pl.DataFrame]:
    keys = np.random.default_rng([seed, batch[POSITION_COLUMN][0]]).random(len(batch))
    rows = pl.DataFrame(
        {
            POSITION_COLUMN: batch[POSITION_COLUMN],
            "class": predictor.predict(batch).classes,
            "key": keys,
        }
    )
    rows = rows.filter(~np.isin(rows[POSITION_COLUMN].to_numpy(), excluded))
    return np.bincount(
        rows["class"].to_numpy(), minlength=len(predictor.class_names)
    ), _select_smallest_keys(rows, n)


def _select_smallest_keys(rows: pl.DataFrame, n: int) -> pl.DataFrame:
    return rows.sort("key").filter(pl.int_range(pl.len()).over("class") < n)


def _search_batch(query: SearchQuery, n: int, batch: pl.DataFrame) -> tuple[pl.DataFrame, int]:
    rows, total = query.find_rows([drop_internal_columns(batch)], n)
    return batch[np.array(rows, np.int64)], total
