"""Fitting an encoding on distributed rows, with the same result as on one machine."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from rarefind.features.encoders.categories import CategoryEncoder
from rarefind.features.encoders.dates import DateEncoder, to_days
from rarefind.features.encoders.encoder import ColumnEncoder
from rarefind.features.encoders.numbers import MEDIAN_SAMPLE_SIZE, NumberEncoder
from rarefind.project.cluster.dataset import POSITION_COLUMN, DistributedDataset, parse_columns
from rarefind.sources.columns.column import Column
from rarefind.sources.value_reader import ColumnValues
from rarefind.utils.arrays import Floats, Ints, sample_rows

MAX_CATEGORY_VALUES = 200_000
"""Beyond this many distinct values in a column, the rarest are undercounted."""
DATE_SAMPLE_SIZE = 250_000

ColumnsByName = Mapping[str, Column]


class DistributedColumnFitter:
    """Supplies row samples and fitted column encoders for fitting a `TableEncoding`."""

    def __init__(self, dataset: DistributedDataset, columns: dict[str, Column]) -> None:
        self.dataset, self.columns = dataset, columns

    def __len__(self) -> int:
        return len(self.dataset)

    def take(self, rows: ArrayLike, names: Sequence[str]) -> ColumnValues:
        return parse_columns({name: self.columns[name] for name in names}, self.dataset.take(rows))

    def fit_columns(
        self, names: list[str], max_columns: int, as_embedding: bool
    ) -> dict[str, ColumnEncoder]:
        categories = [name for name in names if self.columns[name].role == "category"]
        numeric_columns = {name: self.columns[name] for name in names if name not in categories}
        finite_counts, offsets = np.zeros(len(numeric_columns), np.int64), {}
        value_counts: dict[str, list[pl.DataFrame]] = defaultdict(list)
        for start, batch_counts, batch_value_counts in self.dataset.map_batches(
            "Counting", _count_batch, numeric_columns, categories
        ):
            offsets[start], finite_counts = finite_counts, finite_counts + batch_counts
            for name, counts in batch_value_counts.items():
                value_counts[name] = [_merge_value_counts(pl.concat([*value_counts[name], counts]))]
        fitted: dict[str, ColumnEncoder] = {
            name: CategoryEncoder.from_value_counts(name, counts, len(self), max_columns)
            for name, (counts,) in value_counts.items()
        }
        totals = finite_counts.tolist()
        ranks = [
            sample_rows(n, DATE_SAMPLE_SIZE if column.role == "date" else MEDIAN_SAMPLE_SIZE)
            for n, column in zip(totals, numeric_columns.values(), strict=True)
        ]
        samples = zip(
            *self.dataset.map_batches("Sampling", _take_by_rank, numeric_columns, ranks, offsets),
            strict=True,
        )
        for name, n, sample in zip(
            numeric_columns, totals, map(np.concatenate, samples), strict=True
        ):
            if numeric_columns[name].role == "date":
                fitted[name] = self._fit_date_encoder(name, sample, n)
            else:
                with_missing = sample if n == len(self) else np.append(sample, np.nan)
                fitted[name] = NumberEncoder.fit([name], with_missing[:, None], as_embedding)
        return fitted

    def _fit_date_encoder(self, name: str, sample: Floats, finite_count: int) -> DateEncoder:
        """Fit with the exact median, found within a confidence interval from `sample`."""
        if not finite_count:
            return DateEncoder.from_days(name, np.zeros(1), 0.0, True)
        margin = min(3 / np.sqrt(len(sample)), 0.5)  # six standard errors
        low, high = np.quantile(sample, [0.5 - margin, 0.5 + margin])
        results = self.dataset.map_batches(
            "Ordering dates", _summarise_dates, name, self.columns[name], low, high
        )
        extremes, below_counts, days, counts = map(np.concatenate, zip(*results, strict=True))
        order = np.argsort(days)
        cumulative_counts = below_counts.sum() + counts[order].cumsum()
        median_indices = np.searchsorted(
            cumulative_counts, [(finite_count - 1) // 2, finite_count // 2], "right"
        )
        median = float(days[order].take(median_indices, mode="clip").mean())
        return DateEncoder.from_days(name, extremes, median, finite_count < len(self))


def _read_finite_values(column: Column, cells: pl.Series) -> Floats:
    parsed = column.parse_cells(cells).drop_nulls()
    numbers = to_days(parsed) if column.role == "date" else parsed.to_numpy()
    return numbers[np.isfinite(numbers)]


def _count_batch(
    numeric_columns: ColumnsByName, categories: list[str], batch: pl.DataFrame
) -> tuple[int, Ints, dict[str, pl.DataFrame]]:
    finite_counts = [
        len(_read_finite_values(column, batch[name])) for name, column in numeric_columns.items()
    ]
    texts = parse_columns(dict.fromkeys(categories, Column("category")), batch)
    value_counts = {
        name: _merge_value_counts(CategoryEncoder.count_values(cells))
        for name, cells in texts.items()
    }
    return batch[POSITION_COLUMN][0], np.array(finite_counts, np.int64), value_counts


def _merge_value_counts(value_counts: pl.DataFrame) -> pl.DataFrame:
    summed = value_counts.group_by("value").agg(pl.col("count").cast(pl.Int64).sum())
    return summed.top_k(MAX_CATEGORY_VALUES, by=["count", "value"])


def _take_by_rank(
    numeric_columns: ColumnsByName, ranks: list[Ints], offsets: dict[int, Ints], batch: pl.DataFrame
) -> list[Floats]:
    """Return each column's values at `ranks`, which index its finite values in row order."""
    samples = []
    for name, column_ranks, offset in zip(
        numeric_columns, ranks, offsets[batch[POSITION_COLUMN][0]], strict=True
    ):
        finite_values = _read_finite_values(numeric_columns[name], batch[name])
        samples.append(
            finite_values[
                column_ranks[
                    (column_ranks >= offset) & (column_ranks < offset + len(finite_values))
                ]
                - offset
            ]
        )
    return samples


def _summarise_dates(
    name: str, column: Column, low: float, high: float, batch: pl.DataFrame
) -> tuple[Floats, Ints, Floats, Ints]:
    """Return the extreme days, the count below `low`, and value counts from `low` to `high`."""
    days = _read_finite_values(column, batch[name])
    extremes = days[[days.argmin(), days.argmax(), (days % 1).argmax()]] if len(days) else days
    days_in_range, counts = np.unique(days[(days >= low) & (days <= high)], return_counts=True)
    return extremes, np.array([(days < low).sum()]), days_in_range, counts
