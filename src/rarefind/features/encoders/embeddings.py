"""Encoding of cells that already contain vectors."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from rarefind.errors import RarefindError
from rarefind.features.encoders.encoder import BlockSpec
from rarefind.sources.value_reader import ColumnValues
from rarefind.utils import limits
from rarefind.utils.arrays import Floats


@dataclass
class EmbeddingEncoder:
    """Encodes a column of vectors. A missing vector is imputed with `mean`."""

    name: str
    mean: Floats

    @classmethod
    def fit(cls, sample: pl.Series) -> Self:
        width = len(sample[0]) if len(sample) else 1
        limits.COLUMNS.check_size(width, f"The embedding in column {sample.name!r}")
        zero_mean_encoder = cls(sample.name, np.zeros(width, np.float32))
        vectors = zero_mean_encoder.encode({sample.name: sample})
        return cls(sample.name, vectors.mean(axis=0)) if len(vectors) else zero_mean_encoder

    @property
    def block_specs(self) -> list[BlockSpec]:
        return [BlockSpec(self.name, "embedding", len(self.mean))]

    def encode(self, batch: ColumnValues) -> Floats:
        cells, width = batch[self.name], len(self.mean)
        if (cells.list.len() != width).any():
            raise RarefindError(
                f"The vectors in column {self.name!r} must all have length {width}."
            )
        vectors = np.full((len(cells), width), np.nan, np.float32)
        non_null = cells.drop_nulls().explode(empty_as_null=False).to_numpy()
        vectors[cells.is_not_null().to_numpy()] = non_null.reshape(-1, width)
        return np.where(np.isfinite(vectors), vectors, self.mean)
