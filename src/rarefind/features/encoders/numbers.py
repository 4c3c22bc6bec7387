"""Encoding of numbers, with median imputation and missing-value indicators."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from rarefind.features.encoders.encoder import BlockSpec, make_missing_indicator
from rarefind.features.vectors import MAX_MAGNITUDE
from rarefind.sources.value_reader import ColumnValues
from rarefind.utils.arrays import Floats, Ints, sample_rows

MEDIAN_SAMPLE_SIZE = 4_001
_QUANTILE_LEVELS = np.array([0, 0.05, 0.5, 0.95, 1])


@dataclass
class NumberEncoder:
    """Encodes all number columns. Missing values are imputed with `median`.

    Each of `indicator_columns` also gets a missing-value indicator. `offset` is subtracted from a
    column, such as a timestamp, whose precision float32 would lose. A column whose values or
    squares are out of the range of float32 is divided by its `scale`.
    """

    names: list[str]
    median: Floats
    offset: Floats
    indicator_columns: Ints
    as_embedding: bool = False
    scale: Floats | None = None

    @classmethod
    def fit(cls, names: list[str], values: Floats, as_embedding: bool = False) -> Self:
        with np.errstate(all="ignore"):
            indicator_columns = np.flatnonzero(~np.isfinite(values.sum(axis=0, dtype=np.float64)))
        sample = np.sort(values[sample_rows(len(values), MEDIAN_SAMPLE_SIZE)], axis=0).astype(
            np.float64
        )
        quantiles = sample[(_QUANTILE_LEVELS * (len(sample) - 1) + 0.5).astype(int)]
        for index in indicator_columns:
            finite = values[np.isfinite(values[:, index]), index]
            finite = (
                np.sort(finite[sample_rows(len(finite), MEDIAN_SAMPLE_SIZE)])
                if len(finite)
                else np.zeros(1)
            )
            quantiles[:, index] = finite[(_QUANTILE_LEVELS * (len(finite) - 1) + 0.5).astype(int)]
        minimum, q05, median, q95, maximum = quantiles / 2  # Halved, so no difference overflows.
        is_narrow = (abs(median) / 50 > maximum - minimum) | (
            (abs(median) / 1e4 > q95 - q05) & (q95 > q05)
        )
        offset = 2 * median * is_narrow * (abs(median) > 0.5)
        spread = np.where(q95 > q05, q95 - q05, maximum - minimum)
        is_extreme = (spread > 1e12) | ((spread < 1e-12) & (spread > 0))
        scale = np.where(is_extreme, spread.max() if as_embedding else spread, 1)
        applied_scale = (
            scale if is_extreme.all() or (is_extreme.any() and not as_embedding) else None
        )
        return cls(
            names,
            2 * median,
            offset,
            indicator_columns[:0] if as_embedding else indicator_columns,
            as_embedding,
            applied_scale,
        )

    @classmethod
    def concatenate_encoders(cls, encoders: Sequence[Self]) -> Self:
        """Combine `encoders`, each fitted on one column, into one encoder."""
        scales = np.concatenate(
            [np.ones(1) if encoder.scale is None else encoder.scale for encoder in encoders]
        )
        return cls(
            [encoder.names[0] for encoder in encoders],
            np.concatenate([encoder.median for encoder in encoders]),
            np.concatenate([encoder.offset for encoder in encoders]),
            np.flatnonzero([encoder.indicator_columns.size for encoder in encoders]),
            encoders[0].as_embedding,
            None
            if np.all(scales == 1)
            else np.full_like(scales, scales.max())
            if encoders[0].as_embedding
            else scales,
        )

    @property
    def block_specs(self) -> list[BlockSpec]:
        if self.as_embedding:
            return [BlockSpec("embedding", "embedding", len(self.names))]
        indicators = [make_missing_indicator(self.names[index]) for index in self.indicator_columns]
        return [*(BlockSpec(name, "number", 1) for name in self.names), *indicators]

    def encode(self, batch: ColumnValues) -> Floats:
        columns = [batch[name] for name in self.names]
        floats = [cells.to_numpy() if isinstance(cells, pl.Series) else cells for cells in columns]
        return self.encode_array(np.array(floats, dtype=np.float64).T)

    def encode_array(self, values: Floats) -> Floats:
        """Encode columns ordered as `names`. Float32 values that need no change are not copied."""
        values = values - self.offset if self._has_offset else values
        fill_values = self.median - self.offset
        if self.scale is not None:
            with np.errstate(over="ignore"):
                values, fill_values = values / self.scale, fill_values / self.scale
        if values.size and not -MAX_MAGNITUDE < values.min() <= values.max() < MAX_MAGNITUDE:
            is_missing = ~np.isfinite(values)
            values = np.where(is_missing, fill_values, values).clip(-MAX_MAGNITUDE, MAX_MAGNITUDE)
            indicators = is_missing[:, self.indicator_columns]
        elif self.indicator_columns.size:
            indicators = np.zeros((len(values), self.indicator_columns.size), np.bool_)
        else:
            return np.asarray(values, dtype=np.float32)
        return np.concatenate([values, indicators], axis=1, dtype=np.float32)

    @cached_property
    def _has_offset(self) -> bool:
        return bool(self.offset.any())
