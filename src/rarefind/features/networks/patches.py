"""Image descriptors: a global embedding, and patch embeddings that preserve small defects."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rarefind.features.networks.transformer import HIDDEN_SIZE
from rarefind.features.networks.vision import PATCH_SIZE, load_vision_model
from rarefind.utils.arrays import Floats

N_PATCHES, N_CROPS = 24, 2
SEARCH_IMAGE_SIZE = 768
"""Size in pixels at which an image much larger than the model's input is searched for crops."""
_CELL_PIXELS, _CROP_CELLS, _CROP_GRID_SIZE = 8, 4, 3
_QUANTISATION_SCALE = 256

DESCRIPTOR_DTYPE = np.dtype(
    [
        ("whole", "f2", HIDDEN_SIZE),
        ("parts", "i1", (N_PATCHES + N_CROPS, HIDDEN_SIZE)),
        ("boxes", "f2", (N_PATCHES + N_CROPS, 4)),
    ]
)
"""A box is (left, top, right, bottom) as fractions of the image. An unused patch is all zeros."""


def compute_descriptor(model: str, image: Image.Image, image_size: int) -> NDArray[Any]:
    """Embed `image` at `image_size` pixels and, if it is large, its most anomalous crops."""
    network, grid_size = load_vision_model(model), image_size // PATCH_SIZE
    global_vector, patches = network.embed_image(image, grid_size)
    selected = np.array(_select_diverse_patches(patches))
    corners = np.column_stack([selected % grid_size, selected // grid_size]) / grid_size
    vectors, boxes = [*patches[selected]], [*np.hstack([corners, corners + 1 / grid_size])]
    for box in _find_anomalous_crops(image) if max(image.size) > 3 * image_size else ():
        crop = image.crop(tuple(box * np.tile(image.size, 2)))
        vectors.append(network.embed_image(crop, _CROP_GRID_SIZE)[1][_CROP_GRID_SIZE**2 // 2])
        boxes.append(box.clip(0, 1))
    descriptor = np.zeros((), DESCRIPTOR_DTYPE)
    descriptor["whole"] = global_vector
    descriptor["parts"][: len(vectors)] = np.rint(_QUANTISATION_SCALE * np.array(vectors)).clip(
        -127, 127
    )
    descriptor["boxes"][: len(boxes)] = boxes
    return descriptor


def dequantise_patches(descriptors: NDArray[Any]) -> Floats:
    """Return patch vectors of about unit norm, shape (n_images, n_patches, HIDDEN_SIZE)."""
    return np.asarray(descriptors["parts"], np.float32) / _QUANTISATION_SCALE


def _select_diverse_patches(patches: Floats) -> list[int]:
    """Return `N_PATCHES` indices by farthest-point sampling from the most typical patch."""
    selected = [int(np.einsum("pd,d->p", patches, patches.sum(axis=0)).argmax())]
    max_similarity = np.full(len(patches), -np.inf)
    while len(selected) < N_PATCHES:
        max_similarity = np.maximum(
            max_similarity, np.einsum("pd,d->p", patches, patches[selected[-1]])
        )
        selected.append(int(max_similarity.argmin()))
    return selected


def _find_anomalous_crops(image: Image.Image) -> list[Floats]:
    """Return boxes around the cells that are least similar to the other cells of `image`.

    Cells are whitened, as in Reed and Yu (1990), which separates a faint defect from its texture.
    The outlying cells are then ranked by distance to the nearest non-adjacent one, so that edges
    rank low.
    """
    n_columns, n_rows = (max(length // _CELL_PIXELS, 1) for length in image.size)
    pixels = np.asarray(image.resize((4 * n_columns, 4 * n_rows), Image.Resampling.BOX), np.float32)
    cells = pixels.reshape(n_rows, 4, n_columns, 12).swapaxes(1, 2).reshape(n_rows * n_columns, -1)
    cells -= cells.mean(axis=0)
    variances, axes = np.linalg.eigh(cells.T @ cells / len(cells))
    cells = cells @ (axes / np.sqrt(variances + 4))
    squared_norms = np.einsum("nd,nd->n", cells, cells)
    indices = np.argsort(-squared_norms, kind="stable")[:384]
    cells, squared_norms = cells[indices], squared_norms[indices]
    coordinates = np.column_stack([indices % n_columns, indices // n_columns])
    is_adjacent = np.abs(coordinates[:, None] - coordinates).max(axis=2) <= _CROP_CELLS
    squared_distances = squared_norms[:, None] + squared_norms - 2 * cells @ cells.T
    isolation = np.minimum(
        np.where(is_adjacent, np.inf, squared_distances).min(axis=1), squared_norms
    )
    boxes = []
    for _ in range(N_CROPS):
        best = isolation.argmax()
        size = np.array([n_columns, n_rows])
        corner = (coordinates[best] + 0.5 - _CROP_CELLS / 2).clip(
            0, np.maximum(size - _CROP_CELLS, 0)
        )
        boxes.append(np.r_[corner / size, (corner + _CROP_CELLS) / size])
        isolation[is_adjacent[best]] = -np.inf
    return boxes
