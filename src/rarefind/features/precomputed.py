"""Precomputed embeddings that the user supplies."""

from collections.abc import Iterator

import numpy as np

from rarefind.errors import RarefindError
from rarefind.sources.binary.array_files import Array, iter_row_slices
from rarefind.sources.source import Source
from rarefind.utils.arrays import Floats


def get_embedding_arrays(source: Source) -> list[Array]:
    arrays = [table.embeddings for table in source.tables if table.embeddings is not None]
    if len(arrays) < len(source.tables):
        raise RarefindError(
            "This pool is made of embeddings. Give the new rows' with --embeddings."
        )
    return arrays


def iter_validated_embeddings(source: Source, width: int) -> Iterator[Floats]:
    """Yield float32 batches. Raise if a row is not finite or its length is not `width`."""
    for array in get_embedding_arrays(source):
        if array.shape[1] != width:
            raise RarefindError(f"The embeddings have length {array.shape[1]}, not {width}.")
        for rows in iter_row_slices(array):
            with np.errstate(over="ignore"):
                values = np.asarray(array[rows], np.float32)
            if not (is_finite := np.isfinite(values).all(axis=1)).all():
                raise RarefindError(
                    f"Row {rows.start + is_finite.argmin():,} of the embeddings, counting from 0, "
                    "contains NaN or infinity. Encode it again, or remove it and its item."
                )
            yield values
