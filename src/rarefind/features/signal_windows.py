"""Feature extraction for the windows of a signal source, and for in-memory series."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from rarefind.errors import RarefindError
from rarefind.features.signal_features import SignalFeatureExtractor, extract_interval_features
from rarefind.sources.binary.array_files import (
    Array,
    fill_nonfinite,
    make_channel_names,
    view_as_series,
)
from rarefind.sources.signals.samples import SampleStore, SignalSegment
from rarefind.sources.signals.segmentation import get_window_length
from rarefind.sources.signals.settings import SETTINGS
from rarefind.sources.signals.windows import SIGNAL_FORMAT, WINDOW_INDEX_COLUMNS
from rarefind.sources.source import Source
from rarefind.utils.arrays import Floats, Ints
from rarefind.utils.column_names import match_columns
from rarefind.utils.progress import track_progress

_BATCH_SAMPLES = 1 << 20  # Samples in memory at a time.


@dataclass
class SegmentWindows:
    """The windows of one contiguous `segment` of a signal, given by their `centres`."""

    samples: SampleStore
    segment: SignalSegment
    centres: Ints

    def iter_batches(self, stride: int = 1) -> Iterator[Floats]:
        length = get_window_length(self.samples, self.segment)
        starts = self.centres[::stride] - length // 2
        batch_size = max(_BATCH_SAMPLES // (length * stride * len(self.samples.channels)), 1)
        for offset in range(0, len(starts), batch_size):
            yield self.samples.read_windows(
                self.segment, starts[offset : offset + batch_size], length
            )


def load_segment_windows(source: Source) -> list[SegmentWindows]:
    if any(table.format != SIGNAL_FORMAT.name for table in source.tables):
        raise RarefindError("This pool is made of signals. Pass a trace or an audio file.")
    segments = []
    for table in source.tables:
        samples = SampleStore.load(table.entry)
        segment_ids, centres = (
            pl.concat(table.cells.iter_batches(WINDOW_INDEX_COLUMNS[:2])).to_numpy().T
        )
        centre_groups = np.split(centres, 1 + np.flatnonzero(np.diff(segment_ids)))
        segments += [
            SegmentWindows(samples, *pair) for pair in zip(samples.runs, centre_groups, strict=True)
        ]
    return segments


def fit_signal_extractor(segments: list[SegmentWindows]) -> SignalFeatureExtractor:
    samples, stride = (
        segments[0].samples,
        1 + sum(len(segment.centres) for segment in segments) // SETTINGS.fit_window_count,
    )
    segments = [segment for segment in segments if segment.samples is samples]
    sampled_segments, stride = (segments[::stride], 1) if samples.whole else (segments, stride)
    memory_stride = max(
        1, sum(segment.segment.length for segment in sampled_segments) // (8 * _BATCH_SAMPLES)
    )
    sampled_segments, stride = (
        (sampled_segments[::memory_stride], 1)
        if samples.whole
        else (sampled_segments, max(stride, memory_stride))
    )
    batches = [
        (windows, segment.segment.step)
        for segment in sampled_segments
        for windows in segment.iter_batches(stride)
    ]
    return SignalFeatureExtractor.fit(
        samples.channels, batches, samples.beats or samples.whole, samples.beats
    )


def extract_window_features(
    extractor: SignalFeatureExtractor, segments: list[SegmentWindows]
) -> pl.DataFrame:
    """Return one row of features per window of `segments`."""
    columns: dict[str, list[Floats]] = {}
    for entry in track_progress(segments, "Describing stretches", len(segments)):
        names = match_columns(extractor.channels, entry.samples.channels, "The signal")
        order = [entry.samples.channels.index(names[name]) for name in extractor.channels]
        batch_features = [
            extractor.extract_features(batch[:, order], entry.segment.step)
            for batch in track_progress(entry.iter_batches(), "Describing stretches")
        ]
        for features in [
            *batch_features,
            extract_interval_features(entry.centres * entry.segment.step)
            if entry.samples.beats
            else {},
        ]:
            for name, values in features.items():
                columns.setdefault(name, []).append(values)
    return pl.DataFrame(
        {name: np.concatenate(entry).astype(float) for name, entry in columns.items()}
    )


def fit_series_extractor(stack: Array) -> SignalFeatureExtractor:
    stride = max(1 + len(stack) // SETTINGS.fit_window_count, stack.size // (8 * _BATCH_SAMPLES))
    windows = _to_windows(stack[::stride])
    return SignalFeatureExtractor.fit(
        make_channel_names(windows.shape[1]), [(windows, 1.0)], aligned=True, beats=False
    )


def extract_series_features(extractor: SignalFeatureExtractor, stack: Array) -> pl.DataFrame:
    """Return one row of features per series of `stack`."""
    n_channels = view_as_series(stack, "The data").shape[2]
    if (
        extractor.beats
        or not extractor.aligned
        or extractor.channels != make_channel_names(len(extractor.channels))
    ):
        raise RarefindError("This classifier splits recordings into windows. Pass it a file.")
    if n_channels != len(extractor.channels):
        raise RarefindError(
            f"The series have {n_channels:,} channels, but the model takes "
            f"{len(extractor.channels):,}."
        )
    batch_size = max(_BATCH_SAMPLES // stack[0].size, 1)
    starts = track_progress(range(0, len(stack), batch_size), "Describing series")
    batch_features = (
        extractor.extract_features(_to_windows(stack[start : start + batch_size]), 1.0)
        for start in starts
    )
    return pl.concat(map(pl.DataFrame, batch_features)).cast(pl.Float64)


def _to_windows(stack: Array) -> Floats:
    return fill_nonfinite(view_as_series(stack, "The data").swapaxes(1, 2))
