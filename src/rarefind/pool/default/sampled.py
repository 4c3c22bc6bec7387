"""Refitting the default classifier without a pool, from labels and a sample of a stream."""

import numpy as np

from rarefind.features.vectors import Vectors
from rarefind.pool.default.classifier import DefaultClassifier
from rarefind.pool.default.geometry import LandmarkSelection, PoolGeometry
from rarefind.pool.default.model import PoolModel
from rarefind.pool.default.settings import DEFAULT_SETTINGS
from rarefind.pool.learner import History
from rarefind.utils.arrays import Floats, Ints

SAMPLE_WEIGHT = 20
"""The weight of a sampled item, where that of a labelled item is 1."""


def fit_on_sample(
    labelled: Floats, classes: Ints, sample: Vectors, reference: DefaultClassifier, seed: int
) -> DefaultClassifier:
    """Fit a classifier with the scalers and bounds of `reference`, which was fitted on a pool."""
    pool = Vectors(np.concatenate([labelled, sample.values]), sample.blocks)
    weights = np.where(np.arange(len(pool)) < len(labelled), 1.0, SAMPLE_WEIGHT)
    scalers, rng = (reference.scaler, reference.calibration.scaler), np.random.default_rng(seed)
    geometry = PoolGeometry(
        pool,
        seed,
        DEFAULT_SETTINGS,
        LandmarkSelection(*scalers, np.arange(len(pool)), weights, rng),
    )
    geometry.bounds = reference.calibration.bounds
    return PoolModel(geometry, History(np.arange(len(labelled)), classes, np.arange(0))).classifier
