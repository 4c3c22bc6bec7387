"""Comparing each cell of an item with its column's distribution in the pool."""

from collections.abc import Mapping
from datetime import UTC, datetime
from math import isfinite, log
from typing import Any

import numpy as np
import polars as pl

from rarefind.project.results import Cell
from rarefind.sources.spec import NON_FEATURE_ROLES, TEXT_ROLES, Roles
from rarefind.utils.arrays import Floats

BIN_COUNT = 16
CATEGORY_BIN_COUNT = 8
MAX_NOTE_TAIL_FRACTION = 0.1
"""A cell gets a note if at most this fraction of the sample is as extreme."""


class ColumnProfile:
    """The distributions of the columns in a sample of the pool."""

    def __init__(self, sample: pl.DataFrame, roles: Roles) -> None:
        self.roles = roles
        distribution_types = {
            "number": NumberDistribution,
            "date": DateDistribution,
            "category": CategoryDistribution,
        }
        self._columns = {
            series.name: distribution_types[roles[series.name]](series)
            for series in sample
            if roles[series.name] in distribution_types
        }

    def profile_cells(self, raw_cells: Mapping[str, Any], values: Mapping[str, Any]) -> list[Cell]:
        """Return free text first, then the most unusual cells, and last those the model ignores."""
        cells = [
            self._columns[name].build_cell(format_cell(cell), values[name], position)
            if name in self._columns
            else Cell(name, format_cell(cell), self.roles.get(name, "ignored"), position=position)
            for position, (name, cell) in enumerate(raw_cells.items())
        ]
        return sorted(
            cells, key=lambda c: (c.role not in TEXT_ROLES, c.role in NON_FEATURE_ROLES, -c.rarity)
        )


def format_cell(cell: object) -> str | None:
    if isinstance(cell, list) and len(cell) > 8:
        return f"{len(cell):,} values"
    return None if cell is None else str(cell)


class ColumnDistribution:
    role: str
    typical: str | None = None
    histogram: tuple[float, ...] = ()
    bars: tuple[str, ...] = ()

    def __init__(self, column: pl.Series) -> None:
        self.name, self.size, self.missing_count = column.name, len(column), column.null_count()

    def locate_value(self, value: Any) -> tuple[float, str, int | None]:
        """Return the count of sample values as extreme as `value`, a note, and its bin."""
        raise NotImplementedError

    def build_cell(self, text: str | None, value: Any, position: int) -> Cell:
        if value is None or (isinstance(value, float) and not isfinite(value)):
            tail_count, note, bar = (
                float(self.missing_count),
                f"missing, like {self.format_share(self.missing_count)}",
                None,
            )
        else:
            tail_count, note, bar = self.locate_value(value)
        rarity = log((self.size + 1) / (min(tail_count, self.size) + 0.5)) / log(2 * self.size + 2)
        note = note if tail_count <= max(MAX_NOTE_TAIL_FRACTION * self.size, 1) else ""
        histogram_fields = self.typical, self.histogram, self.bars, bar, position
        return Cell(self.name, text, self.role, round(rarity, 3), note, *histogram_fields)

    def format_share(self, count: float) -> str:
        """Format `count` as a percentage of the sample, limited to the sample's resolution."""
        percent = 100 * max(count, 1) / self.size
        percent_text = f"{percent:.0f}" if percent >= 10 else f"{percent:.2g}"
        return f"{'under ' * (count < 1)}{percent_text}% of items"


class NumberDistribution(ColumnDistribution):
    role, comparatives = "number", ("lower", "higher")

    def __init__(self, column: pl.Series) -> None:
        super().__init__(column)
        values = column.to_physical().cast(pl.Float64).to_numpy()
        self.sorted_values = np.sort(values[np.isfinite(values)])
        self.missing_count = self.size - len(self.sorted_values)
        if len(self.sorted_values):
            self.edges = _compute_bin_edges(self.sorted_values)
            counts = np.bincount(self._find_bin(self.sorted_values), minlength=len(self.edges))
            self.histogram = tuple((counts / self.size).round(5).tolist())
            self.bars = tuple(map(self.format_value, self.edges))
            self.typical = self.format_value(self.sorted_values[len(self.sorted_values) // 2])

    def format_value(self, value: float) -> str:
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"

    def locate_value(self, value: Any) -> tuple[float, str, int | None]:
        if not len(self.sorted_values):
            return 0, "usually missing", None
        at_most = int(self.sorted_values.searchsorted(value, "right"))
        at_least = len(self.sorted_values) - int(self.sorted_values.searchsorted(value))
        tail_count, comparative = min(at_most, at_least), self.comparatives[at_least < at_most]
        percent = min(100 * (1 - tail_count / len(self.sorted_values)), 99.99)
        digits = 0 if percent < 99 else 1 if percent < 99.9 else 2
        return (
            tail_count,
            f"{comparative} than {percent:.{digits}f}% of items",
            int(self._find_bin(value)),
        )

    def _find_bin(self, values: Any) -> Any:
        return self.edges[1:].searchsorted(values, "right")


class DateDistribution(NumberDistribution):
    role, comparatives = "date", ("earlier", "later")

    def __init__(self, column: pl.Series) -> None:
        super().__init__(column.dt.epoch("ms") / 1000)

    def format_value(self, value: float) -> str:
        return str(np.datetime64(int(value), "s").astype("datetime64[m]")).removesuffix("T00:00")

    def locate_value(self, value: datetime) -> tuple[float, str, int | None]:
        return super().locate_value(value.replace(tzinfo=value.tzinfo or UTC).timestamp())


class CategoryDistribution(ColumnDistribution):
    role = "category"

    def __init__(self, column: pl.Series) -> None:
        super().__init__(column)
        counts = column.drop_nulls().alias("value").value_counts()
        counts = counts.sort("count", "value", descending=[True, False])
        self.counts: dict[str, int] = dict(counts.iter_rows())
        self.top_values = list(self.counts)[:CATEGORY_BIN_COUNT]
        top_counts = [self.counts[name] for name in self.top_values]
        other_count = self.size - self.missing_count - sum(top_counts)
        self.bars = (*(name[:40] for name in self.top_values), "other")
        self.histogram = tuple(
            round(height / self.size, 5) for height in (*top_counts, other_count)
        )
        self.typical = self.bars[0] if self.top_values else None
        self._sorted_counts = np.sort(counts["count"].to_numpy())
        self._cumulative_counts = np.concatenate([[0], self._sorted_counts.cumsum()])

    def locate_value(self, value: str) -> tuple[float, str, int | None]:
        # Among a thousand equally rare values, none is unusual: count all that are as rare.
        count = self.counts.get(value, 0)
        tail_count = self._cumulative_counts[
            self._sorted_counts.searchsorted(max(count, 1), "right")
        ]
        bar = self.top_values.index(value) if value in self.top_values else len(self.top_values)
        return float(tail_count), f"in {self.format_share(count)}", bar


def _compute_bin_edges(sorted_values: Floats) -> Floats:
    """Return each bin's left edge. Bins are uniform on an asinh scale, so wider in the tails."""
    distinct = np.unique(sorted_values)
    if len(distinct) <= BIN_COUNT:
        return distinct
    median = sorted_values[len(sorted_values) // 2]
    deviations = np.abs(sorted_values - median)
    scale = 3 * np.median(deviations[deviations > 0])
    low, high = np.arcsinh((sorted_values[[0, -1]] - median) / scale)
    edges: Floats = median + scale * np.sinh(np.linspace(low, high, BIN_COUNT, endpoint=False))
    edges[0] = sorted_values[0]
    return edges
