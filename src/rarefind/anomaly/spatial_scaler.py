"""The feature space of the isolated-cluster and dense-cluster detectors."""

from collections.abc import Sequence

import numpy as np

from rarefind.anomaly.tail_thresholds import TailThresholds
from rarefind.features.scaling import compute_nonzero_mad
from rarefind.features.vectors import Block, get_column_indices
from rarefind.utils.arrays import Floats, Ints

HEAVY_TAIL_GROWTH = 1.2
EMBEDDING_COLUMNS = 8


class SpatialScaler:
    """Standardises the embeddings and the numeric columns other than `discrete_columns`.

    Only heavy-tailed columns are compressed, since compression hides how distant a group is.
    """

    def __init__(
        self,
        sample: Floats,
        blocks: Sequence[Block],
        thresholds: TailThresholds,
        discrete_columns: Ints,
    ):
        continuous_columns = np.setdiff1d(thresholds.columns, discrete_columns)
        self.columns = np.union1d(continuous_columns, get_column_indices(blocks, "embedding"))
        growth = thresholds.tails.growth.reshape(2, -1).max(axis=0)
        self.heavy_tailed_indices = np.flatnonzero(
            np.isin(self.columns, thresholds.columns[growth > HEAVY_TAIL_GROWTH])
        )
        self.centre = np.median(sample[:, self.columns], axis=0)
        units = compute_nonzero_mad(
            sample[:, self.columns[self.heavy_tailed_indices]],
            self.centre[self.heavy_tailed_indices],
        )
        self.units = np.where(units > 0, units, 1)
        deviations = self._centre_and_compress(sample).std(axis=0, dtype=np.float64)
        for block in blocks:
            if block.kind == "embedding":
                in_block = (self.columns >= block.start) & (self.columns < block.stop)
                deviations[in_block] = np.sqrt(
                    np.sum(deviations[in_block] ** 2) / min(int(in_block.sum()), EMBEDDING_COLUMNS)
                )
        self.gain = ((deviations > 0) / np.maximum(deviations, 1e-30)).astype(np.float32)

    def __call__(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            points: Floats = self._centre_and_compress(values) * self.gain
        return points.clip(-1e12, 1e12, out=points)  # Their squares must fit in float32.

    def _centre_and_compress(self, values: Floats) -> Floats:
        points: Floats = np.take(values, self.columns, axis=1) - self.centre
        points[:, self.heavy_tailed_indices] = np.arcsinh(
            points[:, self.heavy_tailed_indices].astype(np.float64) / self.units
        )
        return points
