"""Signals as a table with one row per window."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from rarefind.errors import RarefindError
from rarefind.sources.binary import array_files
from rarefind.sources.openers import Format, cache_key, open_tables
from rarefind.sources.readers import READERS
from rarefind.sources.signals import audio
from rarefind.sources.signals.samples import SampleStore, SignalSegment
from rarefind.sources.signals.time_series import SERIES_COLUMN, TIME_COLUMN, TimeSeriesTable
from rarefind.sources.spec import Roles, SourceSpec
from rarefind.sources.table import DIGEST_COLUMN, Table, TableMetadata, cached_table
from rarefind.sources.text.decoding import get_format_suffix
from rarefind.storage.caching import ScratchDirectory

WINDOW_ID_COLUMN = "stretch"
WINDOW_INDEX_COLUMNS = [f"{DIGEST_COLUMN} {name}" for name in ("run", "centre", "first", "stop")]
"""Hidden columns: a window's segment index, and its centre, start and stop in that segment."""
_MIN_SEGMENT_SAMPLES = 4


def open_signals(spec: SourceSpec, root: Path, files: list[Path], cache: Path) -> Table:
    def read_batches(entry_directory: Path, facts: TableMetadata) -> Iterator[pl.DataFrame]:
        samples, events, side_columns = SampleStore(entry_directory), None, {}
        if get_format_suffix(files[0]) in audio.AUDIO_SUFFIXES:
            audio.import_audio_files(root, files, samples, facts)
        elif get_format_suffix(files[0]) in array_files.ARRAY_SUFFIXES:
            side_columns = _import_array(spec, files[0], samples)
        else:
            scratch_directory = ScratchDirectory()
            time_series = TimeSeriesTable(
                table := open_tables(spec, root, files, scratch_directory.path)
            )
            facts["notes"] += table.notes
            time_series.write_samples(samples, facts["notes"])
            events = (
                _read_label_events(time_series, table.resolve_name(spec.labels))
                if spec.labels
                else None
            )
        rows = _build_window_table(spec, samples).with_columns(**side_columns)
        samples.save()
        if events is not None:
            rows = rows.with_columns(
                assign_window_labels(rows, samples, events).alias(str(spec.labels))
            )
        roles: Roles = {
            name: "ignored" for name in rows.columns if not name.startswith(DIGEST_COLUMN)
        }
        facts |= {"id": WINDOW_ID_COLUMN, "roles": {**roles, WINDOW_ID_COLUMN: "identifier"}}
        yield from rows.iter_slices(100_000)

    options = (
        spec.signal,
        spec.series,
        spec.window,
        spec.beats,
        spec.ignore,
        spec.labels,
        spec.roles,
    )
    key = cache_key(spec, root, files, ["signals", options, spec.decimal, spec.date_format])
    window_spec = replace(spec, ignore=(), id=None, roles={})  # These refer to the input columns.
    return cached_table(cache, window_spec, root, key, read_batches)


def assign_window_labels(
    windows: pl.DataFrame, samples: SampleStore, events: pl.DataFrame
) -> pl.Series:
    """Return the rarest label in each window.

    `events` has the columns `SERIES_COLUMN`, start, end and label. An event labels each window that
    contains its midpoint or that it overlaps by more than 5%.
    """
    segment_indices, _, start_indices, stop_indices = (
        windows[label].to_numpy() for label in WINDOW_INDEX_COLUMNS
    )
    start, step = np.array([(segment.start, segment.step) for segment in samples.runs])[
        segment_indices
    ].T
    series = np.array([segment.series for segment in samples.runs])[segment_indices]
    start_times, end_times = (
        start + step * (start_indices - 0.5),
        start + step * (stop_indices - 0.5),
    )
    labels, label_counts = (
        np.full(len(windows), None, object),
        events["label"].value_counts(sort=True),
    )
    for label in label_counts.drop_nulls()["label"]:
        for (series_name,), series_events in events.filter(label=label).group_by(SERIES_COLUMN):
            rows = (
                np.flatnonzero(series == series_name)
                if series_name is not None
                else np.arange(len(series))
            )
            event_starts, event_ends = (
                series_events["start"].to_numpy(),
                series_events["end"].to_numpy(),
            )
            midpoint_windows = (
                np.searchsorted(start_times[rows], (event_starts + event_ends) / 2, "right") - 1
            )
            is_inside = midpoint_windows >= 0
            is_inside[is_inside] = (event_starts + event_ends)[is_inside] / 2 < end_times[rows][
                midpoint_windows[is_inside]
            ]
            labels[rows[midpoint_windows[is_inside]]] = label
            for event_start, event_end in zip(
                event_starts[event_ends > event_starts],
                event_ends[event_ends > event_starts],
                strict=True,
            ):
                overlap = np.minimum(event_end, end_times[rows]) - np.maximum(
                    event_start, start_times[rows]
                )
                labels[rows[overlap > (end_times - start_times)[rows] / 20]] = label
    return pl.Series(labels.tolist(), dtype=pl.String)


def _read_label_events(time_series: TimeSeriesTable, column: str) -> pl.DataFrame:
    time_series.columns[column] = replace(time_series.columns[column], role="category")
    rows = pl.concat(frame.drop_nulls(column) for frame in time_series.iter_batches([column]))
    return rows.select(SERIES_COLUMN, start=TIME_COLUMN, end=TIME_COLUMN, label=column)


def _build_window_table(spec: SourceSpec, samples: SampleStore) -> pl.DataFrame:
    from rarefind.sources.signals import segmentation

    samples.runs = [segment for segment in samples.runs if segment.length >= _MIN_SEGMENT_SAMPLES]
    if not samples.runs:
        raise RarefindError(
            f"{spec.display_name} has no run of {_MIN_SEGMENT_SAMPLES} samples at different times."
        )
    if spec.window or spec.beats is not None:  # Set by the user or by a previous read.
        samples.whole, samples.window, samples.beats = (
            not spec.window,
            spec.window,
            bool(spec.beats),
        )
    elif not samples.whole:
        samples.window, samples.beats = segmentation.choose_segmentation(samples)
    step = max(samples.runs, key=lambda segment: segment.length).step
    if (
        spec.window
        and not segmentation.MIN_WINDOW_SAMPLES
        <= round(spec.window / step)
        <= segmentation.MAX_WINDOW_SAMPLES
    ):
        raise RarefindError(
            f"A sample comes every {step:.3g}, so --window must be from "
            f"{segmentation.MIN_WINDOW_SAMPLES * step:.3g} to "
            f"{segmentation.MAX_WINDOW_SAMPLES * step:.3g}."
        )
    segment_windows = [segmentation.compute_windows(samples, segment) for segment in samples.runs]
    segment_indices = np.repeat(
        np.arange(len(segment_windows)), [len(centres) for centres, _ in segment_windows]
    )
    window_indices = (
        segment_indices,
        *map(
            np.concatenate,
            zip(
                *((centres, edges[:-1], edges[1:]) for centres, edges in segment_windows),
                strict=True,
            ),
        ),
    )
    window_segments = pl.DataFrame(samples.runs, list(SignalSegment._fields), orient="row")[
        segment_indices
    ]
    start, end = (
        (window_segments["start"] + window_segments["step"] * values).round(6)
        for values in window_indices[2:]
    )
    if samples.dated:
        start, end = (
            (values * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us")) for values in (start, end)
        )
    series = window_segments["series"]
    start_text = (
        start.dt.to_string("%FT%T%.f")
        if samples.dated
        else start.cast(pl.String).str.replace(r"\.0$", "")
    )
    series_columns = {"file" if samples.sound else "series": series} if any(series) else {}
    if samples.sound and samples.whole:
        series_columns["folder"] = series.str.extract(r"(.*)/")
    ids = series if samples.whole else series + "@" + start_text if series_columns else start_text
    digests = window_segments["digest"].cast(pl.String) + "@" + start_text
    columns = {
        **series_columns,
        "start": start,
        "end": end,
        WINDOW_ID_COLUMN: ids,
        DIGEST_COLUMN: digests,
    }
    return pl.DataFrame(columns | dict(zip(WINDOW_INDEX_COLUMNS, window_indices, strict=True)))


def _import_array(spec: SourceSpec, file: Path, samples: SampleStore) -> dict[str, pl.Series]:
    """Write each row of the array as a series, and return its side arrays, such as labels."""
    scratch_directory = ScratchDirectory()
    side_arrays = array_files.copy_main_array(file, spec, scratch_directory.path / "array.npy")
    array = array_files.view_as_series(
        array_files.open_memory_map(scratch_directory.path / "array.npy", file.name), file.name
    )
    samples.channels = array_files.make_channel_names(array.shape[2])
    samples.whole = len(array) > 1
    with samples.open_writer() as writer:
        for row, values in enumerate(array):
            writer.start_segment(str(row) if samples.whole else "", 0.0, 1.0)
            writer.append_samples(array_files.fill_nonfinite(values))
    return {
        name: pl.Series(side_array)
        for name, side_array in side_arrays.items()
        if samples.whole and not spec.window
    }


def find_signal_files(spec: SourceSpec, files: list[Path]) -> list[Path]:
    """Return the signal files. An array stays images if `spec.roles` has an image column."""
    audio_files = [file for file in files if get_format_suffix(file) in audio.AUDIO_SUFFIXES]
    if audio_files and 3 * len(audio_files) >= len(files):
        return audio_files
    if len(files) == 1 and get_format_suffix(files[0]) in array_files.ARRAY_SUFFIXES:
        is_series = "image" not in spec.roles.values() and array_files.has_series_array(
            files[0], spec
        )
        return files if spec.signal or is_series else []
    return (
        ([file for file in files if get_format_suffix(file) in READERS] or files)
        if spec.signal
        else []
    )


SIGNAL_FORMAT = Format("signals", (), open_signals, find_files=find_signal_files)
