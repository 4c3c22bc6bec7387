"""Intensity scaling of high-bit-depth images to 8 bits."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

_SAMPLE_SIZE = 1_000_000
_OUTLIER_RANGE_FACTOR = 3


def estimate_intensity_range(
    sample: NDArray[Any], parts: Iterable[NDArray[Any]]
) -> tuple[float, float]:
    """Return min(0, minimum) and the maximum of `parts`, excluding outliers.

    Cameras store 10, 12 or 14 bits in a 16-bit file, which would be black on the full scale.
    Outliers are hot pixels and no-data values. Their thresholds come from the distinct values of
    `sample`, since a no-data value may cover most of an image.

    >>> ramp = np.r_[np.arange(1000.0), 65535, np.full(5000, -9999)]
    >>> estimate_intensity_range(ramp, [ramp])
    (0.0, 999.0)
    """
    subsample = sample.reshape(-1)[:: 1 + 2 * (sample.size // (2 * _SAMPLE_SIZE))]
    distinct = np.unique(subsample[np.isfinite(subsample)]).astype(np.float64)
    low, high = -np.finfo(np.float64).max, np.finfo(np.float64).max
    if len(distinct) > 3:
        trimmed = distinct[1 + len(distinct) // 20 : -1 - len(distinct) // 20]
        margin = _OUTLIER_RANGE_FACTOR * (max(trimmed[-1], 0) - min(trimmed[0], 0))
        low, high = trimmed[0] - margin, trimmed[-1] + margin
    extrema = [
        (float(inliers.min()), float(inliers.max()))
        for part in parts
        if (inliers := part[(part >= low) & (part <= high)]).size
    ]
    minima, maxima = zip(*extrema or [(0.0, 0.0)], strict=True)
    return min(0.0, *minima), max(maxima)


def convert_to_uint8(
    pixels: NDArray[Any], intensity_range: tuple[float, float] | None
) -> NDArray[np.uint8]:
    """Scale `intensity_range` to 0-255. If it is None, it is estimated from `pixels`."""
    if pixels.dtype == np.uint8 and intensity_range is None:
        return np.ascontiguousarray(pixels)
    black, white = intensity_range or estimate_intensity_range(pixels, [pixels])
    values = np.nan_to_num(pixels.astype(np.float32), posinf=0, neginf=0).clip(black, white)
    return np.asarray(((values - black) * (255 / ((white - black) or 1))).round(), np.uint8)
