"""Resampling of a table with a time column to uniformly spaced samples."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import polars as pl

from rarefind.errors import RarefindError
from rarefind.sources.columns.column import Column, cast_to_text
from rarefind.sources.columns.roles import infer_schema
from rarefind.sources.signals.samples import SampleStore, SampleWriter
from rarefind.sources.signals.settings import SETTINGS
from rarefind.sources.spec import Roles
from rarefind.sources.table import Table
from rarefind.utils.arrays import Floats
from rarefind.utils.limits import Limit
from rarefind.utils.progress import track_progress

CHANNEL_LIMIT = Limit(64, "channels", "Leave some out with --ignore.")
_HEAD_ROWS = 200_000
TIME_COLUMN, SERIES_COLUMN = "\x1etime", "\x1eseries"


class TimeSeriesTable:
    """Identifies and reads the time, series and channel columns of `table`."""

    def __init__(self, table: Table) -> None:
        self.table, spec = table, table.spec
        self.time_column = table.resolve_name(str(spec.signal))
        head = table.cells.read_rows(range(min(len(table.cells), _HEAD_ROWS)), table.names)
        self.columns = _infer_signal_schema(table, head, self.time_column)
        if self.columns[self.time_column].role not in ("number", "date"):
            raise RarefindError(
                f"--signal needs a column of times, and {self.time_column!r} holds none."
            )
        self.series_column: str | None = None
        self.is_sorted = not spec.series and self._has_increasing_times()
        if not self.is_sorted:
            self.series_column = (
                table.resolve_name(spec.series) if spec.series else self._infer_series_column()
            )
        value_columns = (
            name for name in table.names if name not in (self.time_column, self.series_column)
        )
        self.channels = [name for name in value_columns if self.columns[name].role == "number"]
        if not self.channels:
            raise RarefindError(
                f"{table.display_name} has no column of numbers beside {self.time_column!r}."
            )
        CHANNEL_LIMIT.check_size(len(self.channels), table.display_name)

    def iter_batches(self, names: list[str]) -> Iterator[pl.DataFrame]:
        """Yield `TIME_COLUMN` (seconds), `SERIES_COLUMN` and `names` for rows with a time."""
        required_names = list(
            dict.fromkeys([self.time_column, *filter(None, [self.series_column]), *names])
        )
        for batch in self.table.cells.iter_batches(required_names):
            series = (
                cast_to_text(batch[self.series_column]).fill_null("")
                if self.series_column
                else pl.lit("")
            )
            values = {name: self.columns[name].parse_cells(batch[name]) for name in names}
            frame = pl.DataFrame(
                {
                    TIME_COLUMN: parse_seconds(
                        self.columns[self.time_column], batch[self.time_column]
                    ),
                    **values,
                }
            )
            yield frame.with_columns(series.alias(SERIES_COLUMN)).filter(
                pl.col(TIME_COLUMN).is_finite()
            )

    def write_samples(self, samples: SampleStore, notes: list[str]) -> None:
        samples.channels, samples.series = self.channels, self.series_column
        samples.dated = self.columns[self.time_column].role == "date"
        with samples.open_writer() as writer:
            if self.is_sorted:
                _write_resampled(
                    writer,
                    "",
                    track_progress(self.iter_batches(self.channels), "Reading"),
                    self.channels,
                )
                return
            rows = pl.concat(self.iter_batches(self.channels))
            means = (
                rows.group_by(SERIES_COLUMN, TIME_COLUMN).mean().sort(SERIES_COLUMN, TIME_COLUMN)
            )
            if duplicate_count := len(rows) - len(means):
                notes.append(f"Rows that repeat a time were averaged: {duplicate_count:,}.")
            for (name,), series_rows in means.group_by(SERIES_COLUMN, maintain_order=True):
                _write_resampled(writer, str(name), [series_rows], self.channels)

    def _has_increasing_times(self) -> bool:
        last_time = -np.inf
        for times in (
            frame[TIME_COLUMN].to_numpy() for frame in self.iter_batches([]) if len(frame)
        ):
            if times[0] <= last_time or (np.diff(times) <= 0).any():
                return False
            last_time = times[-1]
        return True

    def _infer_series_column(self) -> str | None:
        """Return the column that distinguishes rows with equal times, if times often repeat."""
        rows = pl.concat(self.table.cells.iter_batches(self.table.names))
        if rows[self.time_column].n_unique() > 0.8 * len(rows):
            return None
        candidates = (
            name
            for name in rows.columns
            if name != self.time_column and self.columns[name].role != "ignored"
        )
        low_cardinality_columns = [
            name for name in candidates if 1 < rows[name].n_unique() <= len(rows) / 32
        ]
        key_columns = [
            name
            for name in low_cardinality_columns
            if not rows[name].dtype.is_float()
            and rows.n_unique([name, self.time_column]) > 0.99 * len(rows)
        ]
        return min(key_columns, key=lambda name: rows[name].n_unique(), default=None)


def parse_seconds(column: Column, cells: pl.Series) -> pl.Series:
    values = column.parse_cells(cells)
    return values.cast(pl.Datetime("us")).dt.epoch("us") / 1e6 if column.role == "date" else values


def _infer_signal_schema(table: Table, head: pl.DataFrame, time_column: str) -> dict[str, Column]:
    """Infer the schema from `head`. A numeric dtype is a measurement, never an identifier."""
    explicit_roles, spec = table.get_explicit_roles(), table.spec
    roles: Roles = {cells.name: "number" for cells in head if cells.dtype.is_numeric()}
    roles = {
        **roles,
        **{
            name: role
            for name, role in explicit_roles.items()
            if role != "message" and name != time_column
        },
    }
    if spec.id:
        roles = {**roles, table.resolve_name(spec.id): "ignored"}
    options = spec.decimal, spec.date_format, table.doubtful_marks
    columns = infer_schema(head, roles, *options)
    if columns[time_column].role not in ("number", "date"):
        with suppress(RarefindError):
            columns |= infer_schema([head[time_column]], {time_column: "number"}, *options)
    return {name: columns.get(name, Column("ignored")) for name in table.names}


def _write_resampled(
    writer: SampleWriter, series: str, frames: Iterable[pl.DataFrame], names: list[str]
) -> None:
    """Interpolate sorted `frames` to a uniform step. A long interval starts a new segment."""
    step, previous_rows = 0.0, np.zeros((0, 1 + len(names)))
    for frame in frames:
        rows = np.vstack([previous_rows, frame.select(TIME_COLUMN, *names).to_numpy()])
        rows = rows[np.isfinite(rows[:, 1:]).any(axis=1)]
        if len(rows) < 2:
            previous_rows = rows
            continue
        is_first_batch, step = not step, step or _estimate_step(rows[:, 0])
        for index, part in enumerate(
            np.split(
                rows,
                1 + np.flatnonzero(np.diff(rows[:, 0]) > SETTINGS.max_interpolated_steps * step),
            )
        ):
            if index or is_first_batch:
                writer.start_segment(series, float(part[0, 0]), step)
            segment = writer.segments[-1]
            grid = segment.start + step * np.arange(
                segment.length, int((part[-1, 0] - segment.start) / step + 1.01)
            )
            writer.append_samples(
                np.column_stack(
                    [_interpolate_channel(grid, part[:, 0], channel) for channel in part[:, 1:].T]
                )
            )
        previous_rows = rows[-1:]


def _estimate_step(times: Floats) -> float:
    """Return the mean of the steps that are near the median, to average out rounding."""
    steps = np.diff(times[:_HEAD_ROWS])
    median_step = np.quantile(steps, 0.5, method="higher")
    return float(f"{steps[steps < SETTINGS.max_step_ratio * median_step].mean():.9g}")


def _interpolate_channel(grid: Floats, times: Floats, values: Floats) -> Floats:
    is_valid = np.abs(values) < 1e18
    return (
        np.interp(grid, times[is_valid], values[is_valid])
        if is_valid.any()
        else np.zeros(len(grid))
    )
