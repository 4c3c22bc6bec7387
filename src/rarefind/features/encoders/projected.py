"""Embeddings of images, and of texts by a hub model, reduced by PCA."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from rarefind.features.embedding_cache import OFFLINE_EMBEDDERS, embed_items
from rarefind.features.encoders import pixels
from rarefind.features.encoders.encoder import BlockSpec
from rarefind.features.encoders.projection import compute_svd_components
from rarefind.features.networks import external
from rarefind.sources.media.images import compute_median_side
from rarefind.sources.value_reader import ColumnValues
from rarefind.utils.arrays import Floats

_BATCH_SIZE = 4_096


@dataclass
class ProjectedEmbeddingEncoder:
    """Projects the embeddings of `model` on their principal `components`.

    `image_size` is the model's input size in pixels. `cache_path` is the embedding cache file.
    """

    name: str
    model: str
    image_size: int
    mean: Floats
    components: Floats
    cache_path: Path | None = field(default=None, metadata={"saved": False})

    @classmethod
    def fit(
        cls, name: str, sample: Sequence[Any], model: str, width: int, cache_path: Path | None
    ) -> Self:
        encoder = cls(name, model, 0, np.zeros(0), np.zeros((0, 1)), cache_path)
        if items := [item for item in sample if item]:
            encoder._fit_embedder(items)
            vectors = encoder._embed_items(items)
            encoder.mean = vectors.mean(axis=0)
            encoder.components = encoder._fit_components(vectors - encoder.mean, width)
        return encoder

    @property
    def block_specs(self) -> list[BlockSpec]:
        return [BlockSpec(self.name, "embedding", self.components.shape[1])]

    def encode(self, batch: ColumnValues) -> Floats:
        items = list(batch[self.name])
        rows = [row for row, item in enumerate(items) if item and self.mean.size]
        encoded = np.zeros((len(items), self.components.shape[1]), np.float32)
        for start in range(0, len(rows), _BATCH_SIZE):
            batch_rows = rows[start : start + _BATCH_SIZE]
            vectors = self._embed_items([items[row] for row in batch_rows])
            encoded[batch_rows] = (vectors - self.mean).astype(np.float64) @ self.components
        return encoded

    def _fit_embedder(self, items: list[Any]) -> None:
        """Set `image_size`. Upsampling small images further costs time and adds no detail."""
        if self.model in OFFLINE_EMBEDDERS:
            self.image_size = pixels.IMAGE_SIZE
        elif not isinstance(items[0], str):
            is_small = compute_median_side(items) <= 64
            self.image_size = external.MIN_IMAGE_SIZE if is_small else external.MAX_IMAGE_SIZE

    def _fit_components(self, centred: Floats, width: int) -> Floats:
        return compute_svd_components(centred, width)

    def _embed_items(self, items: list[Any]) -> Floats:
        return embed_items(self.model, self.image_size, items, self.cache_path)
