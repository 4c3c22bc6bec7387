"""Robust standardisation of features with arbitrary units."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from rarefind.features.vectors import MAX_MAGNITUDE, Block, get_column_indices
from rarefind.utils.arrays import Floats, Mask, jit_compile, sample_rows

FIT_SAMPLE_SIZE = 50_000
EMBEDDING_COLUMNS = 3
"""Total variance of an embedding in a table with other columns, where each number has 1."""
_SQRT_HALF_BITS = np.float32(0.5**0.5).view(np.int32)
_LOG_2, _THIRD, _FIFTH, _SEVENTH, _NINTH = np.array([np.log(2), 1 / 3, 0.2, 1 / 7, 1 / 9], "f4")


class Scaler:
    """Standardise columns. With `compress`, apply an asinh transform to their tails first.

    The transform is asinh((x - median) / s), where s is `asinh_scale` times the median non-zero
    absolute deviation. An embedding is centred and scaled as a whole; with `compress`, each row's
    norm is replaced by its square root. Standardisation inflates a rare category's indicator, so
    `indicator_shrinkage`, from 0 to 1, shrinks its variance towards the 0.25 of a Bernoulli(0.5)
    variable. Without `blocks`, every column is a number.

    >>> Scaler().fit_transform(np.array([[1.0], [2.0], [3.0], [1e6]])).round(1).ravel()
    array([-0.7, -0.6, -0.4,  1.7], dtype=float32)
    """

    def __init__(
        self,
        blocks: Sequence[Block] = (),
        compress: bool = True,
        indicator_shrinkage: float = 0,
        asinh_scale: float = 1,
    ) -> None:
        self.blocks = blocks
        self.compress = compress
        self.indicator_shrinkage = indicator_shrinkage
        self.asinh_scale = asinh_scale

    def fit(self, values: Floats) -> Self:
        sample = np.asarray(values[sample_rows(len(values), FIT_SAMPLE_SIZE)], dtype=np.float32)
        return self.fit_sample(sample, values)

    def fit_transform(self, values: Floats) -> Floats:
        return self.fit(values).transform(values)

    def fit_sample(self, sample: Floats, values: Floats) -> Self:
        """Fit on `sample`. Only each column's minimum and maximum are used from `values`."""
        self.embedding_slices_ = [
            slice(b.start, b.stop) for b in self.blocks if b.kind == "embedding"
        ]
        sample = sample.clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
        self.median_ = np.median(sample, axis=0)
        self.scale_ = compute_nonzero_mad(sample, self.median_)
        # A column that is constant in `sample` may still vary in a few rows of `values`.
        if (constant_columns := np.flatnonzero(self.scale_ == 0)).size:
            for start in range(0, len(values), FIT_SAMPLE_SIZE):
                chunk = values[start : start + FIT_SAMPLE_SIZE, constant_columns].clip(
                    -MAX_MAGNITUDE, MAX_MAGNITUDE
                )
                deviation = np.abs(chunk - self.median_[constant_columns])
                self.scale_[constant_columns] = np.maximum(
                    self.scale_[constant_columns], deviation.max(axis=0)
                )
        self.scale_ *= self.asinh_scale
        is_varying = self.scale_ > 0
        self.scale_[~is_varying] = 1
        is_varying[flag_columns := get_column_indices(self.blocks, "flag")] = False
        for columns in self.embedding_slices_:
            self.median_[columns] = sample[:, columns].mean(axis=0, dtype=np.float64)
            self.scale_[columns] = self.scale_[columns].max()

        compressed = self._centre_and_compress(sample)
        self.mean_ = compressed.mean(axis=0, dtype=np.float64).astype(np.float32)
        variance = compressed.var(axis=0, dtype=np.float64)
        for columns in self.embedding_slices_:
            width = columns.stop - columns.start
            total_variance = (
                width
                if width + len(flag_columns) == values.shape[1]
                else min(width, EMBEDDING_COLUMNS)
            )
            variance[columns] = variance[columns].sum() / total_variance
        variance = np.where(variance > np.finfo(np.float32).tiny, variance, 1 / len(sample))
        for block in self.blocks:
            if block.kind == "category":
                variance[block.start : block.stop] **= 1 - self.indicator_shrinkage
                variance[block.start : block.stop] *= 0.25**self.indicator_shrinkage
        self.inverse_std_ = (is_varying / np.sqrt(variance)).astype(np.float32)
        return self

    def transform(self, values: Floats) -> Floats:
        """Return float32 values of the same shape. A constant column becomes 0."""
        scaled = self._centre_and_compress(np.asarray(values, dtype=np.float32))
        scaled -= self.mean_
        scaled *= self.inverse_std_
        return scaled

    def _centre_and_compress(self, values: Floats) -> Floats:
        is_compressed = np.full(len(self.scale_), self.compress)
        for columns in self.embedding_slices_:
            is_compressed[columns] = False
        rows = np.require(values, np.float32, ["C", "W", "E"])
        compressed = compute_scaled_deviations(rows, self.median_, self.scale_, is_compressed)
        for columns in self.embedding_slices_ if self.compress else ():
            norms = np.linalg.norm(compressed[:, columns], axis=1, keepdims=True)
            compressed[:, columns] /= np.sqrt(np.maximum(norms, 1e-12))
        return compressed


@jit_compile
def compute_scaled_deviations(
    rows: Floats, centre: Floats, scale: Floats, is_compressed: Mask
) -> Floats:
    """Return (rows - centre) / scale, with asinh where `is_compressed`. Non-finite values give 0.

    NumPy's asinh does not vectorise on most processors, so the logarithm is computed inline, from
    the binary exponent and the artanh series of a mantissa between 0.71 and 1.41.
    """
    one, out = np.float32(1), np.empty(rows.shape, np.float32)
    for i in range(len(rows)):
        for j in range(rows.shape[1]):
            z = (rows[i, j] - centre[j]) / scale[j] if abs(rows[i, j]) < np.inf else np.float32(0)
            magnitude = min(abs(z), np.float32(1e12))  # Its square must fit in float32.
            bits = (
                np.float32(magnitude + np.sqrt(magnitude * magnitude + one)).view(np.int32)
                - _SQRT_HALF_BITS
            )
            mantissa = np.int32((bits & 0x7FFFFF) + _SQRT_HALF_BITS).view(np.float32)
            t = (mantissa - one) / (mantissa + one)
            q = t * t
            series = one + q * (_THIRD + q * (_FIFTH + q * (_SEVENTH + q * _NINTH)))
            log = np.float32(np.int32(bits >> 23)) * _LOG_2 + (t + t) * series
            magnitude = log if is_compressed[j] and magnitude > np.float32(1e-3) else magnitude
            out[i, j] = magnitude if z >= 0 else -magnitude
    return out


def compute_nonzero_mad(sample: Floats, median: Floats) -> Floats:
    """Return each column's median non-zero absolute deviation; 0 if it is constant."""
    absolute_deviations = np.abs(sample - median).T
    return np.array(
        [np.median(d[d > 0]) if d.any() else 0 for d in absolute_deviations], np.float32
    )
