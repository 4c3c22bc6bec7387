"""Streaming of signal windows from a growing file or a polled directory."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
import polars as pl

from rarefind.errors import RarefindError
from rarefind.features.in_memory import InMemoryEncoding
from rarefind.features.signal_features import SignalFeatureExtractor
from rarefind.features.signal_windows import (
    extract_window_features,
    fit_signal_extractor,
    load_segment_windows,
)
from rarefind.kinds.signal.rendering import SignalWindowView
from rarefind.kinds.stream_reader import ReaderBatch, ReaderPosition, StreamReader
from rarefind.pool.classifier import Classifier
from rarefind.sources.columns.column import Column
from rarefind.sources.directories import list_files
from rarefind.sources.signals.samples import SampleStore
from rarefind.sources.signals.windows import SIGNAL_FORMAT, WINDOW_ID_COLUMN, find_signal_files
from rarefind.sources.source import Source
from rarefind.sources.spec import SEGMENTATION_OPTIONS, SourceSpec
from rarefind.sources.transports import StatusCallback
from rarefind.sources.transports.directory_checkpoints import TimestampCheckpoint
from rarefind.sources.transports.directory_poller import DirectoryPoller
from rarefind.storage.caching import ScratchDirectory

_LOCATION_COLUMNS = ("file", "folder", "series", "start", "end", WINDOW_ID_COLUMN)
_MIN_WINDOWS = 30  # Required of a growing file before its segmentation is fixed.


class SignalStreamReader(StreamReader):
    """Parses the new windows of each polled file.

    Without a classifier, the segmentation and the feature extractor are fitted to the first file.
    """

    has_pictures = has_fixed_roles = True
    incident_interval = 2

    def __init__(
        self, spec: SourceSpec, state: Mapping[str, Any], classifier: Classifier | None = None
    ) -> None:
        super().__init__(replace(spec, ignore=(), roles={}, id=None), "auto", state)
        self.classifier, self.segmentation_spec = (
            classifier,
            replace(spec, **state.get("cutting", {})),
        )
        arrays = {name: np.array(values) for name, values in state.get("waves", {}).items()}
        self.feature_extractor = (
            SignalFeatureExtractor(**arrays | state["plain"]) if arrays else None
        )

    def infer_column(self, cells: pl.Series) -> Column:
        return Column("ignored" if cells.name in _LOCATION_COLUMNS else "number")

    def get_state(self) -> dict[str, Any]:
        if self.feature_extractor is None:
            return {}
        options = {
            name: getattr(self.feature_extractor, name) for name in ("channels", "aligned", "beats")
        }
        arrays = {
            name: values.tolist()
            for name, values in vars(self.feature_extractor).items()
            if name not in options
        }
        segmentation = {
            "window": self.segmentation_spec.window,
            "beats": self.segmentation_spec.beats,
        }
        return {"waves": arrays, "plain": options, "cutting": segmentation}

    def get_read_options(self) -> dict[str, Any]:
        return {
            "cutting": {
                name: getattr(self.segmentation_spec, name) for name in SEGMENTATION_OPTIONS
            }
        }

    def select_alarm_fields(self, cells: pl.DataFrame) -> pl.DataFrame:
        return cells.select(name for name in _LOCATION_COLUMNS if name in cells.columns)

    def format_location(self, cells: Mapping[str, Any]) -> str:
        return str(cells[WINDOW_ID_COLUMN])

    def build_encoding(self, fitted_encoding: Any) -> Any:
        return InMemoryEncoding.from_table_encoding(
            fitted_encoding.encoding_, signal_extractor=self.feature_extractor
        )

    def read_batches(
        self,
        address: str,
        start: ReaderPosition,
        follow: bool,
        stop: Event,
        report_status: StatusCallback,
    ) -> Iterator[ReaderBatch]:
        checkpoint = TimestampCheckpoint(start.place)
        poller = DirectoryPoller(
            address,
            self._list_signal_files,
            checkpoint,
            follow,
            stop,
            report_status,
            includes_growing=True,
            min_unmodified_seconds=10,
            idle_ratio=4,  # Each poll reads whole files.
        )
        for file in poller.iter_files():
            last_times, batch = checkpoint.get_timestamps(file), ReaderBatch(pl.DataFrame(), start)
            with poller.skip_unreadable(file.name):
                try:
                    batch = self._read_new_windows(
                        file.root, file.path, last_times, file.is_growing
                    )
                except RarefindError:
                    if file.is_growing:
                        continue
                    raise
            checkpoint.record_timestamps(file, last_times)
            yield batch._replace(position=ReaderPosition(checkpoint.to_json()))

    def _list_signal_files(self, address: str) -> tuple[Path, list[Path]]:
        root, files = list_files(address)
        return root, find_signal_files(self.segmentation_spec, files)

    def _read_new_windows(
        self, root: Path, file: Path, last_times: dict[str, float], is_growing: bool
    ) -> ReaderBatch:
        """Return the windows after `last_times`, and update `last_times` in place.

        If `is_growing`, the last two windows of each series are deferred.
        """
        table = SIGNAL_FORMAT.open(
            self.segmentation_spec, root, [file], (scratch := ScratchDirectory()).path
        )
        table.format = SIGNAL_FORMAT.name
        segments = load_segment_windows(source := Source(table.spec, [table], scratch))
        if not (self.classifier or self.feature_extractor):
            if is_growing and len(source) < _MIN_WINDOWS:
                raise RarefindError("The file has too few windows to fit a segmentation.")
            samples: SampleStore = segments[0].samples
            self.segmentation_spec = replace(
                self.segmentation_spec, window=samples.window, beats=samples.beats
            )
            self.feature_extractor = fit_signal_extractor(segments)
        rows, offset = [], 0
        for segment in segments:
            centres = segment.segment.start + segment.segment.step * segment.centres
            tolerance, series = (segment.samples.window or 0) / 4, segment.segment.series
            new_indices = np.flatnonzero(centres > last_times.get(series, -np.inf) + tolerance)
            if is_growing and segment is next(
                other for other in reversed(segments) if other.segment.series == series
            ):
                new_indices = new_indices[new_indices < len(centres) - 2]
            if len(new_indices):
                last_times[series] = float(centres[new_indices[-1]])
            rows += (offset + new_indices).tolist()
            offset += len(centres)
        if not rows:
            return ReaderBatch(pl.DataFrame(), ReaderPosition({}))
        cells = source.take(rows).with_columns(pl.col(pl.Datetime).dt.to_string("%FT%T%.f"))
        batch = ReaderBatch(
            cells, ReaderPosition({}), render_media=partial(_render_picture, source, rows)
        )
        if self.classifier:
            return batch._replace(
                vectors=next(self.classifier.vectorizer_.vectorize_source(source)).take_rows(rows)
            )
        assert self.feature_extractor
        return batch._replace(
            cells=cells.hstack(extract_window_features(self.feature_extractor, segments)[rows])
        )


def _render_picture(source: Source, rows: list[int], index: int) -> bytes:
    return SignalWindowView(source, rows[index]).render_picture(640)
