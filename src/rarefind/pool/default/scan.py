"""A rolling scan of a large pool, which scores one slice per label."""

import numpy as np

from rarefind.models.ensemble import CHUNK_SIZE, ForestKernelEnsemble
from rarefind.pool.default import acquisition
from rarefind.pool.default.candidates import compute_log_uncertainty
from rarefind.pool.default.model import PoolModel
from rarefind.pool.default.settings import Settings
from rarefind.utils.arrays import Floats, Ints
from rarefind.utils.parallel import map_chunks

RUN_LENGTH = 64
"""Slices interleave runs of this many rows: representative of a sorted file, and quick to read."""
MIN_SLICE_ROWS, MAX_SLICES = 2048, 256
TOP_ROWS_PER_SLICE = 16


def get_slice_rows(n_rows: int, step: int) -> Ints:
    """Return the rows to score after `step` labels. Any 256 consecutive steps cover the pool."""
    n_slices = min(MAX_SLICES, -(-n_rows // MIN_SLICE_ROWS))
    starts = np.arange(step % n_slices * RUN_LENGTH, n_rows, n_slices * RUN_LENGTH)
    rows = (starts[:, None] + np.arange(RUN_LENGTH)).ravel()
    return rows[rows < n_rows]


def scan_slice(model: PoolModel) -> Ints:
    """Return the rows of this step's slice with the highest approximate scores."""
    geometry = model.geometry
    rows = get_slice_rows(len(geometry.pool), len(model.history))
    rows = np.setdiff1d(rows, geometry.landmarks.rows, assume_unique=True)

    def score_chunk(chunk: slice) -> Floats:
        return compute_approximate_scores(
            model.ensemble, geometry.settings, geometry.scale_rows(rows[chunk])
        )

    chunk_scores = map_chunks(
        score_chunk, len(rows), CHUNK_SIZE if len(rows) > CHUNK_SIZE else CHUNK_SIZE // 2
    )
    return rows[
        select_top_indices(np.hstack([np.empty((2, 0)), *chunk_scores]), TOP_ROWS_PER_SLICE)
    ]


def compute_approximate_scores(
    ensemble: ForestKernelEnsemble, settings: Settings, points: Floats
) -> Floats:
    """Return exploration and exploitation scores, shape (2, n_points), without graph features."""
    prediction = ensemble.score_chunk(points)
    log_distance = np.log(prediction.nearest_distance + 1e-12)
    features = {
        "distance": log_distance,
        "group_distance": log_distance,
        "uncertainty": compute_log_uncertainty(prediction.posterior.max(axis=0)),
    }
    acquisitions = settings.group, settings.exploit
    return np.array(
        [
            acquisition.sum_weighted_features(weights, lambda name: features.get(name, 0))
            for weights in acquisitions
        ]
    )


def select_top_indices(score_matrix: Floats, n: int) -> Ints:
    """Return the indices of the `n` highest distinct scores in each row of `score_matrix`."""
    top_indices = [np.unique(-row_scores, return_index=True)[1][:n] for row_scores in score_matrix]
    return np.unique(np.concatenate(top_indices))
