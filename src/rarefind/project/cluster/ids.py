"""Checking that row ids are unique and not null, in bounded memory."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from rarefind.errors import RarefindError
from rarefind.project.cluster.dataset import ID_COLUMN, DistributedDataset
from rarefind.utils.arrays import Ints

ROWS_PER_BUCKET = 20_000_000


def check_ids(dataset: DistributedDataset, scratch_directory: Path) -> None:
    """Partition the ids' hashes into files, and compare the ids of duplicate hashes."""
    if dataset.schema.id is None:
        return
    n_buckets = 1 + len(dataset) // ROWS_PER_BUCKET
    with TemporaryDirectory(dir=scratch_directory) as directory:
        for hashes in dataset.map_batches("Checking ids", _hash_ids, dataset.schema.id):
            for bucket in range(n_buckets):
                with Path(directory, str(bucket)).open("ab") as file:
                    hashes[hashes % n_buckets == bucket].tofile(file)
        for bucket in range(n_buckets):
            sorted_hashes = np.sort(np.fromfile(Path(directory, str(bucket)), np.uint64))
            duplicate_hashes = np.unique(
                sorted_hashes[1:][sorted_hashes[1:] == sorted_hashes[:-1]]
            )[:100]
            if len(duplicate_hashes):  # Two different ids may share a hash.
                ids = pl.concat(
                    dataset.map_batches(
                        "Checking ids", _filter_ids_by_hash, pl.Series(duplicate_hashes)
                    )
                )
                for duplicate_id in ids.filter(ids.is_duplicated()):
                    raise _build_id_error(dataset.schema.id, f"The id {duplicate_id!r} repeats")


def _hash_ids(column: str, batch: pl.DataFrame) -> Ints:
    if batch[ID_COLUMN].has_nulls():
        raise _build_id_error(column, "A row has no id")
    return batch[ID_COLUMN].hash().to_numpy()


def _filter_ids_by_hash(hashes: pl.Series, batch: pl.DataFrame) -> pl.Series:
    return (
        batch[ID_COLUMN].filter(batch[ID_COLUMN].hash().is_in(hashes.implode())).sort().head(1000)
    )


def _build_id_error(column: str, problem: str) -> RarefindError:
    return RarefindError(
        f"{problem} in column {column!r}. Fix it, or start a project without --id."
    )
