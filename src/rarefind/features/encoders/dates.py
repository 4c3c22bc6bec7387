"""Encoding of dates as a timestamp and its periodic components."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl

from rarefind.features.encoders.encoder import BlockSpec, make_missing_indicator
from rarefind.sources.value_reader import ColumnValues
from rarefind.utils.arrays import Floats


@dataclass
class DateEncoder:
    """Encodes the timestamp, weekday, time of day and time of year, as indexed by `components`."""

    name: str
    median: float
    components: list[int]
    has_missing_indicator: bool

    @classmethod
    def fit(cls, values: pl.Series) -> Self:
        days = to_days(values.drop_nulls()) if values.count() else np.zeros(1)
        return cls.from_days(values.name, days, float(np.median(days)), values.has_nulls())

    @classmethod
    def from_days(cls, name: str, days: Floats, median: float, has_missing_indicator: bool) -> Self:
        """Fit on `days`, which needs only the extremes and one value with a time of day, if any."""
        span, has_times = np.ptp(days), bool((days % 1).any())
        is_varying = [True, span >= 7, has_times and span >= 1, span >= 2 * 365]
        components = [index for index, varies in enumerate(is_varying) if varies]
        return cls(name, median, components, has_missing_indicator)

    @property
    def block_specs(self) -> list[BlockSpec]:
        name_templates = (
            "{}",
            "the weekday of {}",
            "the time of day of {}",
            "the time of year of {}",
        )
        feature_names = tuple(name_templates[index].format(self.name) for index in self.components)
        return [
            BlockSpec(self.name, "number", len(feature_names), feature_names),
            *[make_missing_indicator(self.name)] * self.has_missing_indicator,
        ]

    def encode(self, batch: ColumnValues) -> Floats:
        days = to_days(batch[self.name])
        is_missing = np.isnan(days)
        days = np.where(is_missing, self.median, days)
        weekday = (np.floor(days) + 3) % 7  # day 0 was a Thursday
        components = [days - self.median, weekday, days % 1 * 24, days % 365.2425]
        columns = [components[index] for index in self.components] + [
            is_missing
        ] * self.has_missing_indicator
        return np.stack(columns, axis=1, dtype=np.float32)


def to_days(timestamps: Any) -> Floats:
    days: Floats = timestamps.dt.epoch("us").cast(pl.Float64).to_numpy() / 86_400e6
    return days
