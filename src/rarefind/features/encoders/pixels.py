"""Offline image embeddings: raw pixels, or histograms of oriented gradients."""

from collections.abc import Sequence

import numpy as np
import scipy
from PIL import Image

from rarefind.utils.arrays import Floats

IMAGE_SIZE = 32
_N_ORIENTATIONS = 12


def embed_pixels(images: Sequence[Image.Image]) -> Floats:
    """Return each image's luma on a 32 by 32 grid, and its chroma on an 8 by 8 grid."""
    grey, colour = _to_luma_chroma(images)
    return np.hstack([_flatten_images(grey), 4 * _flatten_images(_average_pool(colour, 4))])


def embed_gradients(images: Sequence[Image.Image]) -> Floats:
    """Return histograms of oriented gradients on two grids, with coarse brightness and colour.

    After Dalal and Triggs (2005), but with signed angles, and with one square-root normalisation
    for the whole image in place of overlapping blocks.
    """
    grey, colour = _to_luma_chroma(images)
    dy, dx = np.gradient(scipy.ndimage.gaussian_filter(grey, (0, 0.7, 0.7, 0)), axis=(1, 2))
    angle = np.arctan2(dy, dx) * np.float32(_N_ORIENTATIONS / (2 * np.pi))
    bin_distances = np.abs(
        (angle - np.arange(_N_ORIENTATIONS, dtype=np.float32) + _N_ORIENTATIONS / 2)
        % _N_ORIENTATIONS
        - _N_ORIENTATIONS / 2
    )
    votes = np.hypot(dy, dx) * np.maximum(1 - bin_distances, 0)
    histograms = scipy.ndimage.gaussian_filter(_average_pool(votes, 2), (0, 0.8, 0.8, 0))
    grids = [_flatten_images(_average_pool(histograms, step)) for step in (2, 4)]
    # The constant prevents the normalisation from amplifying noise in a nearly blank image.
    normalised_grids = [
        np.sqrt(grid / (grid.sum(axis=1, keepdims=True) + 1e-3 * grid.shape[1])) for grid in grids
    ]
    return np.hstack(
        [
            *normalised_grids,
            _flatten_images(_average_pool(grey, 8)) / 4,
            _flatten_images(_average_pool(colour, 8)),
        ]
    )


def _to_luma_chroma(images: Sequence[Image.Image]) -> tuple[Floats, Floats]:
    """Return luma (n, side, side, 1) and chroma (n, side, side, 2), in units of full scale."""
    resized = (
        image.resize((IMAGE_SIZE, IMAGE_SIZE), Image.Resampling.BILINEAR) for image in images
    )
    planes = np.array([np.asarray(image.convert("YCbCr")) for image in resized], np.float32) / 255
    return planes[..., :1], planes[..., 1:] - 128 / 255


def _average_pool(planes: Floats, step: int) -> Floats:
    n, side, _, depth = planes.shape
    cells = planes.reshape(n, side // step, step, side // step, step, depth)
    pooled: Floats = cells.sum(axis=2).sum(axis=3) / step**2
    return pooled


def _flatten_images(planes: Floats) -> Floats:
    return planes.reshape(len(planes), -1)
