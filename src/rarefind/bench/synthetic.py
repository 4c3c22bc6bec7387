"""Synthetic data sets, each isolating one difficulty. The generators return (items, classes)."""

from typing import Any

import numpy as np
import polars as pl
from numpy.random import Generator
from PIL import Image, ImageDraw

from rarefind.utils.arrays import Floats, Ints


def _make_long_tail_labels(max_size: int, min_size: int, n_classes: int) -> Ints:
    return np.repeat(np.arange(n_classes), np.geomspace(max_size, min_size, n_classes).astype(int))


def _make_blobs(
    classes: Ints, n_columns: int, centre_scale: float, rng: Generator, n_modes: int = 1
) -> Floats:
    """Sample each class from `n_modes` correlated Gaussians, with centres at `centre_scale`."""
    components = classes * n_modes + rng.integers(n_modes, size=len(classes))
    centres = centre_scale * rng.normal(size=(components.max() + 1, n_columns))
    transforms = rng.normal(size=(len(centres), n_columns, n_columns)) / np.sqrt(n_columns)
    noise = rng.normal(size=(len(classes), n_columns))
    values: Floats = centres[components] + np.einsum("nij,nj->ni", transforms[components], noise)
    return values


def make_categorical_classes(rng: Generator) -> tuple[Any, Ints]:
    """Return 12 classes, each redrawing 4 of 16 shared categorical values; 5% of cells missing."""
    classes = _make_long_tail_labels(3000, 20, 12)
    patterns = np.tile(rng.integers(5, size=16), (12, 1))
    for pattern in patterns:
        pattern[rng.choice(16, 4, replace=False)] = rng.integers(5, size=4)
    shape = len(classes), 16
    codes = np.where(rng.random(shape) < 0.2, rng.integers(5, size=shape), patterns[classes])
    letters = np.where(rng.random(shape) < 0.05, None, np.array(list("abcde"), object)[codes])  # type: ignore[call-overload]
    return pl.DataFrame({f"q{i}": list(column) for i, column in enumerate(letters.T)}), classes


def make_overlapping_classes(rng: Generator) -> tuple[Any, Ints]:
    """Return 25 overlapping Gaussian classes."""
    classes = _make_long_tail_labels(1500, 20, 25)
    return _make_blobs(classes, 10, 1.0, rng), classes


def make_nested_classes(rng: Generator) -> tuple[Any, Ints]:
    """Return five low-variance rare classes nested in one high-variance majority class."""
    classes = np.repeat(np.arange(6), [8000, 200, 120, 80, 50, 30])
    values = rng.normal(size=(len(classes), 6))
    is_rare = classes > 0
    values[is_rare] = 0.8 * rng.normal(size=(6, 6))[classes[is_rare]] + 0.15 * values[is_rare]
    return values, classes


def make_irrelevant_features(rng: Generator) -> tuple[Any, Ints]:
    """Return eight classes in 5 informative columns and 25 noise columns, 8 of them log-normal."""
    classes = _make_long_tail_labels(4000, 24, 8)
    noise = rng.normal(size=(len(classes), 25))
    noise[:, :8] = np.exp(noise[:, :8])
    return np.hstack([_make_blobs(classes, 5, 2.5, rng), noise]), classes


def make_extreme_imbalance(
    rng: Generator, n_items: int = 1_000_000, n_rare: int = 10
) -> tuple[Any, Ints]:
    """Return 60 majority clusters in 20 columns, and five separable classes of `n_rare` rows."""
    classes = np.zeros(n_items, np.int8)
    classes[rng.choice(n_items, 5 * n_rare, replace=False)] = np.repeat(np.arange(1, 6), n_rare)
    centres = 4 * rng.standard_normal((65, 20), np.float32)
    cluster_weights = rng.dirichlet(np.ones(60))
    values = rng.standard_normal((n_items, 20), np.float32)
    values += centres[
        np.where(classes > 0, 59 + classes, rng.choice(60, n_items, p=cluster_weights))
    ]
    return values, classes


def make_multimodal_classes(rng: Generator) -> tuple[Any, Ints]:
    """Return ten classes of three clusters each, for use with label noise."""
    classes = _make_long_tail_labels(4000, 30, 10)
    return _make_blobs(classes, 12, 1.6, rng, n_modes=3), classes


def make_panel_image(defect_type: int, seed: int) -> tuple[Image.Image, Floats]:
    """Return an image of a woven panel, and a position (x, y) as fractions of its size.

    `defect_type` 1, 2 or 3 draws a dark spot, a bright scratch or a rust stain at that position;
    0 draws no defect.
    """
    rng, size = np.random.default_rng(seed), (2000, 1500)
    illumination = Image.fromarray(rng.normal(130, 12, (3, 4)).astype(np.float32)).resize(size, 3)
    x_wave, y_wave = (np.sin(np.arange(n, dtype=np.float32) / 4 + rng.uniform(0, 7)) for n in size)
    noise = 6 * rng.standard_normal(size[::-1], np.float32)
    intensity = np.asarray(illumination) + 10 * np.outer(y_wave, x_wave) + noise
    image, position = (
        Image.fromarray(intensity.astype(np.uint8)).convert("RGB"),
        rng.uniform(0.1, 0.9, 2),
    )
    canvas, (x, y) = ImageDraw.Draw(image), position * size
    canvas.rectangle((60, 60, 1940, 1440), outline=(60, 60, 60), width=12)
    if defect_type == 2:
        canvas.line((x - 20, y - 12, x + 20, y + 12), (210, 210, 210), 4)
    elif defect_type:
        canvas.circle((x, y), 10, (60, 60, 60) if defect_type == 1 else (160, 110, 70))
    return image, position
