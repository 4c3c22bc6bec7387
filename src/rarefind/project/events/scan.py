"""Sliding-window event detection over recordings of any length, in bounded memory."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from rarefind.errors import RarefindError
from rarefind.features.vocabularies import (
    NO_WORD,
    TokenWindow,
    count_words,
    iter_overlapping_windows,
)
from rarefind.kinds.recording_adapter import EventLocation, Recording
from rarefind.project import table_writer
from rarefind.project.events.examples import read_segments
from rarefind.project.events.inputs import RecordingSource
from rarefind.project.events.model import EventModel
from rarefind.project.paths import list_source_files
from rarefind.sources.spec import SourceSpec, to_source_spec
from rarefind.topics.attribution import compute_saliency
from rarefind.utils.progress import track_progress

BATCH_SIZE = 64  # Windows per batch.


class DetectionCandidate(NamedTuple):
    """Overlapping windows of one recording that exceed the threshold for one class."""

    recording: Recording
    label: str
    score: float
    first: TokenWindow
    best: TokenWindow
    last: TokenWindow


class Detection(NamedTuple):
    """An event from `start` to `end`, in seconds or tokens. `location` is in its best window."""

    recording: Recording
    label: str
    score: float
    start: float
    end: float
    location: EventLocation


@dataclass
class ScanResult:
    """The top detections by descending score, from `length` seconds or tokens of recordings."""

    model: EventModel
    source: str
    detections: list[Detection] = field(default_factory=list)
    class_counts: Counter[str] = field(default_factory=Counter)
    n_recordings: int = 0
    n_windows: int = 0
    length: float = 0
    notes: list[str] = field(default_factory=list)

    @property
    def source_files(self) -> list[Path]:
        return list_source_files(to_source_spec(self.source))

    def rows(self) -> list[dict[str, Any]]:
        """Return the detections as JSON-serialisable rows.

        Returns
        -------
        list of dict
            One row per detection, with `rank`, `class`, `score`, `id`, `start`, `end`, `peak`
            and the location columns of the kind of recording.
        """
        adapter, rows = self.model.adapter, []
        locations = adapter.format_locations(
            [(detection.recording, detection.location) for detection in self.detections]
        )
        for rank, (recording, label, score, start, end, location) in enumerate(self.detections, 1):
            row = {"rank": rank, "class": label, "score": round(score, 2), "id": recording.id}
            row |= {"start": round(start, 2), "end": round(end, 2), "peak": round(location.peak, 2)}
            rows.append(row | dict(zip(adapter.location_columns, next(locations), strict=True)))
        return rows

    def build_summary(self) -> dict[str, Any]:
        """Return the counts, threshold, detections and notes as JSON-serialisable values."""
        sizes = {"recordings": self.n_recordings, "windows": self.n_windows, "length": self.length}
        alarms = {"threshold": self.model.topic_model.threshold_, "found": dict(self.class_counts)}
        return sizes | alarms | {"detections": self.rows(), "notes": self.notes}

    def write(self, path: str | Path) -> None:
        """Write the detections as CSV, JSON Lines or Parquet, by the extension of `path`."""
        location_columns = self.model.adapter.location_columns
        columns = ["rank", "class", "score", "id", "start", "end", "peak", *location_columns]
        table_writer.write_table(
            [pl.DataFrame(self.rows(), columns, infer_schema_length=None)],
            Path(path),
            sources=self.source_files,
        )


def scan(
    model: EventModel,
    source: str | Path | SourceSpec,
    *,
    top: int = 1000,
    column: str | None = None,
) -> ScanResult:
    """Detect a model's events in new recordings.

    Parameters
    ----------
    model : EventModel
        The fitted model.
    source : str, Path or SourceSpec
        A file or directory of the same kind as the training recordings.
    top : int, default=1000
        The maximum number of detections to return. All detections are counted.
    column : str, optional
        The table column that holds the tokens or text.

    Returns
    -------
    ScanResult
        The detections, by descending score.
    """
    recordings = RecordingSource(to_source_spec(source), column)
    if recordings.is_project:
        raise RarefindError(f"{recordings.spec.path} is a project. Scan the files of its source.")
    if (subject := model.adapter.subject) != recordings.adapter.subject:
        raise RarefindError(
            f"The model learned from {subject}, which {recordings.spec.path} is not."
        )
    result = ScanResult(model, recordings.spec.path, notes=recordings.notes)

    def count_candidates(candidates: Iterable[DetectionCandidate]) -> Iterator[DetectionCandidate]:
        for candidate in candidates:
            result.class_counts[candidate.label] += 1
            yield candidate

    candidates = _merge_candidates(
        _score_windows(track_progress(_iter_windows(recordings, result), "Scanning"), result)
    )
    strongest = heapq.nlargest(
        top, count_candidates(candidates), key=lambda candidate: candidate.score
    )
    if not result.n_windows and result.notes:
        raise RarefindError(f"Nothing could be scanned. {result.notes[-1]}")
    result.detections = [
        _locate_detection(model, candidate) for candidate in track_progress(strongest, "Locating")
    ]
    if result.class_counts.total() > top:
        result.notes.append(f"Kept the strongest {top:,} detections. For more, raise --top.")
    result.notes = list(dict.fromkeys(result.notes))
    return result


def _iter_windows(
    recordings: RecordingSource, result: ScanResult
) -> Iterator[tuple[Recording, TokenWindow]]:
    model = result.model
    read_half_windows = partial(
        read_segments, type(model.vocabulary), result.notes, model.window / 2
    )
    for recording in recordings:
        # Candidates outlive the recording, so they must not reference its tokens.
        stripped_recording = model.adapter.strip_content(recording)
        end, n_notes = 0.0, len(result.notes)
        for window in iter_overlapping_windows(read_half_windows(recording)):
            end = window.end
            yield stripped_recording, window
        # An unreadable recording adds a note and is not counted.
        result.n_recordings += end > 0 or len(result.notes) == n_notes
        result.length += end


def _score_windows(
    windows: Iterator[tuple[Recording, TokenWindow]], result: ScanResult
) -> Iterator[DetectionCandidate]:
    topic_model, vocabulary = result.model.topic_model, result.model.vocabulary
    threshold, n_known_tokens, n_tokens, adapter = (
        topic_model.threshold_,
        0,
        0,
        result.model.adapter,
    )
    while batch := list(islice(windows, BATCH_SIZE)):
        encoded_windows = [vocabulary.encode(window.tokens) for _, window in batch]
        result.n_windows += len(batch)
        n_known_tokens += sum(
            int(np.sum(topic_model.observed_word_mask_[word_ids[0]] & (word_ids[0] >= 0)))
            for word_ids in encoded_windows
        )
        n_tokens += sum(int(np.sum(word_ids[0] != NO_WORD)) for word_ids in encoded_windows)
        warnings = (
            adapter.get_mismatch_warning(window, result.model.topic_maps) for _, window in batch
        )
        result.notes += {*filter(None, warnings)}.difference(result.notes)
        scores = topic_model.event_scores(count_words(encoded_windows, vocabulary.size))
        for row in np.flatnonzero(scores.max(axis=1) > threshold):
            (recording, window), class_index = batch[row], scores[row].argmax()
            label = str(topic_model.classes_[class_index])
            yield DetectionCandidate(
                recording, label, float(scores[row, class_index]), window, window, window
            )
    if n_known_tokens < 0.8 * n_tokens:
        result.notes.append(
            f"{1 - n_known_tokens / n_tokens:.0%} of the tokens never occurred in training. "
            f"They count for "
            "no class."
        )


def _merge_candidates(candidates: Iterable[DetectionCandidate]) -> Iterator[DetectionCandidate]:
    current = None
    for candidate in candidates:
        if (
            current
            and current.recording is candidate.recording
            and current.label == candidate.label
            and candidate.first.start <= current.last.end
        ):
            stronger = max(current, candidate, key=lambda other: other.score)
            current = stronger._replace(first=current.first, last=candidate.last)
        else:
            yield from filter(None, [current])
            current = candidate
    yield from filter(None, [current])


def _locate_detection(model: EventModel, candidate: DetectionCandidate) -> Detection:
    windows_by_start = {
        window.start: window for window in (candidate.first, candidate.best, candidate.last)
    }
    locations = {
        start: model.adapter.locate_event(
            window,
            compute_saliency(model.topic_model, model.vocabulary, window.tokens, candidate.label),
        )
        for start, window in windows_by_start.items()
    }
    start, end = (
        min(location.start for location in locations.values()),
        max(location.end for location in locations.values()),
    )
    return Detection(
        candidate.recording,
        candidate.label,
        candidate.score,
        start,
        end,
        locations[candidate.best.start],
    )
