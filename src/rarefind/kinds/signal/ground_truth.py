"""Ground-truth labels of signal windows, from a table of events."""

from pathlib import Path

import polars as pl

from rarefind.sources.label_table import LabelTable
from rarefind.sources.signals.samples import SampleStore
from rarefind.sources.signals.time_series import SERIES_COLUMN
from rarefind.sources.signals.windows import WINDOW_INDEX_COLUMNS, assign_window_labels
from rarefind.sources.source import Source
from rarefind.sources.spec import SourceSpec


def read_window_labels(file: Path, source: Source) -> pl.Series | None:
    """Label each window from the events in `file`. A window with no event is "normal".

    Events have a `start` and an `end`, or one time. Return None if `file` has no time column.
    """
    table = LabelTable(SourceSpec(str(file), log=False), label_names=("label", "class", "kind"))
    if not (start_column := table.find_column("start", source.spec.signal, "seconds", "time")):
        return None
    samples = SampleStore.load(source.tables[0].entry)
    has_series = any(run.series for run in samples.runs)
    series_column = table.find_column("file", "series", samples.series) if has_series else None
    events = pl.DataFrame(
        {
            "start": table.read_times(start_column, samples.dated),
            "end": table.read_times(table.find_column("end") or start_column, samples.dated),
            "label": table.read_text(table.label_column or table.columns[-1]),
            SERIES_COLUMN: table.read_text(series_column),
        }
    ).drop_nulls(["start", "end"])
    windows = pl.concat(source.tables[0].cells.iter_batches(WINDOW_INDEX_COLUMNS))
    return assign_window_labels(windows, samples, events).fill_null("normal")
