"""Encoding of photographs as a global embedding and the embeddings of their anomalous patches."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rarefind.features.embedding_cache import embed_items
from rarefind.features.encoders.projected import ProjectedEmbeddingEncoder
from rarefind.features.encoders.projection import normalise_rows
from rarefind.features.networks.patches import N_PATCHES, dequantise_patches
from rarefind.sources.media.images import LazyImage, compute_median_side
from rarefind.utils.arrays import Floats
from rarefind.utils.parallel import limit_blas_threads

_IMAGE_SIZE, _THUMBNAIL_IMAGE_SIZE, _MAX_THUMBNAIL_SIZE = 182, 126, 64
_N_PATCH_CENTROIDS, _N_CROP_CENTROIDS, _FIT_SAMPLE_SIZE = 128, 8, 1024
_DISTANCE_EXPONENT = 4
_GROUP_WEIGHTS = 1, 1.5, 1.5
_HIGHLIGHTED_FRACTION = 0.25


@dataclass
class PhotographEncoder(ProjectedEmbeddingEncoder):
    """Scores patches by their distance to `centroids`, as PatchCore (Roth et al. 2022) does.

    Unlike PatchCore, it fits the centroids without labels. `weights` scale three feature groups:
    the global embedding, the anomalous patches and the anomalous crops. A region is highlighted if
    its distance exceeds `region_thresholds`, which has one value for patches and one for crops.
    """

    centroids: Floats = field(default_factory=lambda: np.zeros(0))
    weights: Floats = field(default_factory=lambda: np.ones(3))
    region_thresholds: Floats = field(default_factory=lambda: np.zeros(2))

    def find_anomalous_region(self, picture: LazyImage) -> list[float] | None:
        """Return (left, top, right, bottom) as fractions of the image, or None if none is found."""
        if self.image_size != _IMAGE_SIZE:
            return None
        descriptors = embed_items(self.model, self.image_size, [picture], self.cache_path)
        (distances,), boxes = (
            self._compute_centroid_distances(descriptors),
            descriptors["boxes"][0].astype(np.float32),
        )
        distances = distances / np.where(
            np.arange(len(distances)) < N_PATCHES, *self.region_thresholds
        )
        if distances.max() <= 1:
            return None
        top_box = boxes[distances.argmax()]
        overlaps = (boxes[:, :2] < top_box[2:] + 0.01) & (boxes[:, 2:] > top_box[:2] - 0.01)
        merged_boxes = boxes[overlaps.all(axis=1) & (distances > max(1, 0.8 * distances.max()))]
        return [
            round(float(edge), 3)
            for edge in (*merged_boxes[:, :2].min(0), *merged_boxes[:, 2:].max(0))
        ]

    def _fit_embedder(self, items: list[Any]) -> None:
        is_small = (
            compute_median_side(items) <= _MAX_THUMBNAIL_SIZE
        )  # A thumbnail has no fine detail.
        self.image_size = _THUMBNAIL_IMAGE_SIZE if is_small else _IMAGE_SIZE
        descriptors = embed_items(self.model, self.image_size, items, self.cache_path)
        sample = descriptors[:: -(-len(items) // _FIT_SAMPLE_SIZE)]
        vectors = dequantise_patches(sample)
        groups = (
            (vectors[:, :N_PATCHES], _N_PATCH_CENTROIDS),
            (vectors[:, N_PATCHES:], _N_CROP_CENTROIDS),
        )
        self.centroids = np.vstack(
            [_fit_centroids(patches, max_centroids) for patches, max_centroids in groups]
        )
        distances = np.split(self._compute_centroid_distances(sample), [N_PATCHES], axis=1)
        self.region_thresholds = np.array(
            [
                np.quantile(group_distances.max(axis=1), 1 - _HIGHLIGHTED_FRACTION) + 1e-3
                for group_distances in distances
            ]
        )
        spreads = np.sqrt(
            [group.var(axis=0).sum() for group in self._compute_feature_groups(sample)]
        )
        target_spreads = (spreads > 1e-6) * np.array([1, 0, 0] if is_small else _GROUP_WEIGHTS)
        self.weights = (target_spreads / np.maximum(spreads, 1e-6)).astype(np.float32)

    def _fit_components(self, centred: Floats, width: int) -> Floats:
        """Whiten partially, so that pose and lighting do not dominate the other components."""
        components = super()._fit_components(centred, width * 3 // 2)
        return np.asarray(components / ((centred @ components).std(axis=0) + 1e-6) ** 0.3)

    def _embed_items(self, items: list[Any]) -> Floats:
        groups = self._compute_feature_groups(
            embed_items(self.model, self.image_size, items, self.cache_path)
        )
        return np.hstack(
            [weight * group for weight, group in zip(self.weights, groups, strict=True)]
        )

    def _compute_feature_groups(self, descriptors: NDArray[Any]) -> list[Floats]:
        vectors, raw_weights = (
            dequantise_patches(descriptors),
            self._compute_centroid_distances(descriptors) ** _DISTANCE_EXPONENT,
        )
        groups = [descriptors["whole"].astype(np.float32)]
        for patch_range in (slice(N_PATCHES), slice(N_PATCHES, None)):
            # The weights have a larger sum in a more anomalous image.
            weights = (
                raw_weights[:, patch_range]
                / (raw_weights[:, patch_range].sum(axis=1, keepdims=True) + 1e-30) ** 0.7
            )
            groups.append(np.einsum("np,npd->nd", weights, vectors[:, patch_range]))
        return groups

    def _compute_centroid_distances(self, descriptors: NDArray[Any]) -> Floats:
        """Return each patch's cosine distance to the nearest centroid, or 0 if it is unused."""
        with limit_blas_threads():
            max_similarity = (dequantise_patches(descriptors) @ self.centroids.T).max(axis=2)
        return np.where(descriptors["parts"].any(axis=2), np.maximum(1 - max_similarity, 1e-3), 0)


def _fit_centroids(patches: Floats, max_centroids: int) -> Floats:
    """Return k-means centroids, few enough that a rare defect does not form a cluster."""
    from scipy.cluster.vq import kmeans

    n_centroids = min(max_centroids, max(len(patches) * patches.shape[1] // 100, 1))
    patches = patches[patches.any(axis=2)]
    if len(patches) < n_centroids:
        return patches
    with limit_blas_threads():
        initial_centroids = patches[
            np.random.default_rng(0).choice(len(patches), n_centroids, replace=False)
        ]
        return normalise_rows(kmeans(patches, initial_centroids, thresh=1e-3)[0])
