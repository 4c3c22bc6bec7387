"""A source's vectors, written batch by batch to a cache and memory-mapped from there."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from rarefind.errors import RarefindError
from rarefind.features.embedding_cache import compute_model_key
from rarefind.features.encoding import TableEncoding, resolve_encoders
from rarefind.features.in_memory import InMemoryEncoding
from rarefind.features.precomputed import get_embedding_arrays, iter_validated_embeddings
from rarefind.features.vectors import Block, Vectors
from rarefind.sources.columns.unreadable import PARSED_ROLES, UnreadableCells
from rarefind.sources.source import Source
from rarefind.sources.spec import NON_FEATURE_ROLES, resolve_encoder_names
from rarefind.sources.value_reader import ValueReader
from rarefind.storage import archive
from rarefind.storage.caching import (
    build_entry,
    compute_cache_key,
    compute_file_signature,
    evict_stale_entries,
    is_valid_entry,
    read_json,
    write_json,
)
from rarefind.utils.arrays import Floats
from rarefind.utils.progress import track_progress

_CHECKPOINT_SECONDS = 10


@dataclass(frozen=True)
class PreparedFeatures:
    """A pool's `vectors`, and the `encoding` that vectorises other data in the same way."""

    vectors: Vectors
    encoding: InMemoryEncoding


def prepare(
    source: Source, cache: Path | None = None, shared_cache: Path | None = None
) -> PreparedFeatures:
    """Fit an encoding on a source and encode its rows, or memory-map the cached result.

    An interrupted call resumes from its last checkpoint.

    Parameters
    ----------
    source : Source
        The items to encode.
    cache : Path, optional
        Directory for the encoding and the vectors. Defaults to the source's temporary directory.
    shared_cache : Path, optional
        Directory for the embeddings of texts and images. Defaults to `cache`.

    Returns
    -------
    PreparedFeatures
        The `vectors` of `source`, and the fitted `encoding`.
    """
    cache_directory = cache or source.scratch_directory.path
    if source.tables[0].embeddings is not None:
        return _prepare_embeddings(source, cache_directory)
    return _prepare_columns(
        source, cache_directory, (shared_cache or cache_directory) / "descriptions.sqlite"
    )


def write_rows(
    entry: Path, shape: tuple[int, int], iter_batches: Callable[[int], Iterable[Floats]]
) -> Floats:
    """Memory-map the float32 matrix in `entry`, after appending its missing rows.

    `iter_batches(start)` yields the rows from index `start` onwards.
    """
    values_path, progress_path = entry / "values.f32", entry / "progress.json"
    entry.mkdir(parents=True, exist_ok=True)
    if not values_path.exists() or read_json(progress_path) != [
        shape[0],
        compute_file_signature(values_path),
    ]:
        from filelock import FileLock  # A slow import, which a complete cache does not need.

        with FileLock(entry / "values.lock"):
            values_path.open("ab").close()
            _append_rows(values_path, progress_path, shape, iter_batches)
    return np.asarray(np.memmap(values_path, np.float32, "r", shape=shape))


def _append_rows(
    values_path: Path,
    progress_path: Path,
    shape: tuple[int, int],
    iter_batches: Callable[[int], Iterable[Floats]],
) -> None:
    row_bytes = 4 * shape[1]
    n_written, recorded_state = read_json(progress_path) or (0, None)
    if n_written * row_bytes > values_path.stat().st_size or (
        n_written == shape[0] and recorded_state != compute_file_signature(values_path)
    ):
        n_written = 0
    if n_written < shape[0]:
        with values_path.open("r+b") as output:
            output.truncate(shape[0] * row_bytes)
            output.seek(n_written * row_bytes)
            checkpoint_time = time.monotonic()
            for batch in iter_batches(n_written):
                output.write(np.ascontiguousarray(batch, np.float32).data)
                n_written += len(batch)
                if (
                    n_written == shape[0]
                    or time.monotonic() > checkpoint_time + _CHECKPOINT_SECONDS
                ):
                    output.flush()
                    os.fsync(output.fileno())
                    write_json(progress_path, [n_written, compute_file_signature(values_path)])
                    checkpoint_time = time.monotonic()


def resolve_source_encoders(source: Source) -> str | None:
    return resolve_encoders(get_feature_reader(source), source.spec.encoder)


def get_feature_reader(source: Source) -> ValueReader:
    return source.create_reader(
        {n: c for n, c in source.columns.items() if c.role not in NON_FEATURE_ROLES}
    )


def is_prepared(source: Source, cache: Path) -> bool:
    """Whether `cache` holds every row of `source`, whose spec must name its encoders."""
    progress = read_json(_get_cache_entry(source, source.spec.encoder, cache) / "progress.json")
    return bool(progress and progress[0] == len(source))


def _get_cache_entry(source: Source, encoder: str | None, cache: Path) -> Path:
    models = [
        compute_model_key(name) for name in resolve_encoder_names(encoder, source.roles).values()
    ]
    columns = list(get_feature_reader(source).columns.items())
    return cache / (
        f"vectors-"
        f"{compute_cache_key([], source.cache_key, columns, models, source.spec.as_embedding)}"
    )


def _prepare_columns(source: Source, cache: Path, embedding_cache_path: Path) -> PreparedFeatures:
    spec, reader, encoder = source.spec, get_feature_reader(source), resolve_source_encoders(source)
    entry = _get_cache_entry(source, encoder, cache)
    evict_stale_entries(cache, "vectors", [entry])
    if not is_valid_entry(entry):
        with build_entry(entry) as temporary_path:
            fitted_encoding = TableEncoding.fit(
                reader, encoder, spec.as_embedding, embedding_cache_path
            )
            archive.write(
                temporary_path / "encoding.npz", fitted_encoding.to_archive(), compress=False
            )
            _find_unreadable(source).table.write_parquet(temporary_path / "unreadable.parquet")
    encoding = TableEncoding.from_archive(
        archive.read(entry / "encoding.npz"), embedding_cache_path
    )

    def iter_batches(start: int) -> Iterable[Floats]:
        n_batches = sum(table.cells.n_parts for table in source.tables)
        encoded = encoding.encode_batches(reader.iter_batches(start))
        return (
            track_progress(encoded, "Preparing features", n_batches) if n_batches > 1 else encoded
        )

    values = write_rows(entry, (len(source), encoding.blocks[-1].stop), iter_batches)
    unreadable = UnreadableCells(pl.read_parquet((entry / "unreadable.parquet").read_bytes()))
    vectors = Vectors(values, encoding.blocks, unreadable)
    return PreparedFeatures(
        vectors, InMemoryEncoding.from_table_encoding(encoding, source.tables[0].levels)
    )


def _find_unreadable(source: Source) -> UnreadableCells:
    columns = {
        name: column for name, column in source.columns.items() if column.role in PARSED_ROLES
    }
    unreadable, start = [], 0
    for values, cells in source.create_reader(columns).iter_checked_batches() if columns else ():
        unreadable.append(cells.shift_rows(start))
        start += len(next(iter(values.values())))
    return UnreadableCells.concat(unreadable)


def _prepare_embeddings(source: Source, cache: Path) -> PreparedFeatures:
    """Memory-map the source's array if it is contiguous float32, and otherwise a converted copy."""
    if source.spec.encoder:
        raise RarefindError("Embeddings need no --encoder. Leave out one or the other.")
    first_array = get_embedding_arrays(source)[0]
    blocks = (Block("embedding", "embedding", 0, first_array.shape[1]),)
    entry = cache / f"vectors-{compute_cache_key([], source.cache_key, 'embeddings')}"
    evict_stale_entries(cache, "vectors", [entry])

    def iter_batches(start: int) -> Iterator[Floats]:
        for values in iter_validated_embeddings(source, first_array.shape[1]):
            yield values[max(start, 0) :]
            start -= len(values)

    if (
        len(first_array) == len(source)
        and first_array.dtype == np.float32
        and first_array.flags.c_contiguous
    ):
        if not entry.exists():
            with build_entry(entry):  # An empty entry records that the file was validated.
                sum(map(len, iter_batches(0)))
        vectors = Vectors(np.asarray(first_array), blocks)
    else:
        vectors = Vectors(
            write_rows(entry, (len(source), first_array.shape[1]), iter_batches), blocks
        )
    return PreparedFeatures(vectors, InMemoryEncoding(embedding=True).fit(vectors))
