"""Conversion of labelled recordings into training documents for the topic model."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from rarefind.errors import RarefindError
from rarefind.features.vocabularies import TokenWindow, Vocabulary, concatenate_windows, count_words
from rarefind.kinds.recording_adapter import Recording
from rarefind.project.events.inputs import RecordingSource
from rarefind.project.events.labels import apply_labels, match_label_rows, read_label_rows
from rarefind.sources.spec import SourceSpec
from rarefind.topics.model import RareTopicModel
from rarefind.topics.segment_scores import mask_high_scores, score_segments
from rarefind.utils.column_names import normalise_name
from rarefind.utils.limits import CLASSES, Limit

MAX_TYPICAL_TOKENS = 1_500_000  # Above this count, typical windows are sampled.
MAX_TYPICAL_WINDOWS = 20_000
EXAMPLE_TOKENS = Limit(20_000_000, "tokens", "Trim them to the spans around the events.")
MAX_UNTRIMMED_SEGMENTS = 4  # An example with more half-window segments is trimmed.
MAX_SELECTED_SEGMENTS = 8

TrainingDocument = tuple[Recording, TokenWindow]
RareExample = tuple[Recording, list[TokenWindow]]


def read_segments(
    vocabulary_type: type[Vocabulary], notes: list[str], length: float, recording: Recording
) -> Iterator[TokenWindow]:
    """Yield `recording` in segments of `length`. On a read error, stop and append to `notes`."""
    try:
        yield from vocabulary_type.read_windows(recording, length)
    except (RarefindError, OSError) as error:
        if isinstance(error.__context__, ImportError):
            raise
        notes.append(f"Left out {recording.id}: {error}")


def open_labelled_recordings(
    spec: SourceSpec, column: str | None
) -> tuple[RecordingSource, Callable[[], Iterable[Recording]]]:
    """Return the source of recordings, and a function that iterates over them with labels."""
    labels_path = Path(spec.labels or "")
    if not labels_path.is_file():
        if labels_path.suffix.lower() in (".csv", ".tsv", ".xlsx", ".xls", ".txt", ".jsonl"):
            raise RarefindError(f"There is no file of labels at {labels_path}.")
        recordings = RecordingSource(spec, column)
        return recordings, lambda: recordings
    recordings = RecordingSource(replace(spec, labels=None), column, excluded_file=labels_path)
    entries = read_label_rows(replace(spec, path=str(labels_path)), recordings.notes)
    entries_by_id = match_label_rows(
        entries, (recording.id for recording in recordings), recordings.notes
    )
    return recordings, lambda: apply_labels(recordings.adapter, recordings, entries_by_id)


def count_classes(
    recordings: Iterable[Recording], notes: list[str]
) -> tuple[dict[str, str], Counter[str], list[Recording]]:
    """Return each class's canonical name, the class counts, and up to 50 examples per class."""
    canonical_names: dict[str, str] = {}
    class_counts: Counter[str] = Counter()
    sample, n_unlabelled = [], 0
    for recording in recordings:
        if recording.label is None:
            n_unlabelled += 1
            continue
        name = canonical_names.setdefault(normalise_name(recording.label), recording.label.strip())
        class_counts[name] += 1
        CLASSES.check_size(len(class_counts), "The list of labels")
        if class_counts[name] <= 50:
            sample.append(recording)
    if n_unlabelled:
        notes.append(f"Recordings left out of training for having no label: {n_unlabelled:,}.")
    return canonical_names, class_counts, sample


def sample_training_data(
    recordings: Iterable[Recording],
    read_recording: Callable[[float, Recording], Iterator[TokenWindow]],
    window: float,
    model: RareTopicModel,
) -> tuple[list[TrainingDocument], list[RareExample]]:
    """Return a bounded random sample of typical windows, and rare examples in half windows."""
    rng = np.random.default_rng(model.seed)
    heap: list[tuple[float, TrainingDocument]] = []
    rare_examples: list[RareExample] = []
    n_typical_tokens = n_rare_tokens = 0
    for recording in recordings:
        is_typical, segments = recording.label == model.typical, []
        for segment in read_recording(window if is_typical else window / 2, recording):
            if not (size := len(segment.tokens)):
                continue
            if is_typical:
                heapq.heappush(heap, (rng.random(), (recording, segment)))
                n_typical_tokens += size
            else:
                segments.append(segment)
                n_rare_tokens += size
                EXAMPLE_TOKENS.check_size(n_rare_tokens, "The set of rare examples")
            while len(heap) > MAX_TYPICAL_WINDOWS or (
                n_typical_tokens > MAX_TYPICAL_TOKENS and len(heap) > 200
            ):
                n_typical_tokens -= len(heapq.heappop(heap)[1][1].tokens)
        if segments:
            rare_examples.append((recording, segments))
    return [document for _, document in sorted(heap, key=lambda entry: entry[0])], rare_examples


def trim_examples(
    examples: list[RareExample], vocabulary: Vocabulary, typical_counts: Any, model: RareTopicModel
) -> list[TrainingDocument]:
    """Return one document per example, keeping only the anomalous segments of a long one.

    Otherwise the rest of a recording would dominate the topic of a short event.
    """
    encoded_segments = [
        vocabulary.encode(segment.tokens)
        for _, segments in examples
        if len(segments) > MAX_UNTRIMMED_SEGMENTS
        for segment in segments
    ]
    scores = iter(
        score_segments(typical_counts, count_words(encoded_segments, vocabulary.size), model)
        if encoded_segments
        else ()
    )
    documents = []
    for recording, segments in examples:
        if len(segments) > MAX_UNTRIMMED_SEGMENTS:
            segment_scores = np.fromiter(scores, float, len(segments))
            top_indices = np.argsort(-segment_scores)[
                : min(MAX_SELECTED_SEGMENTS, mask_high_scores(segment_scores).sum())
            ]
            segments = [segments[index] for index in sorted(top_indices)]
        documents.append((recording, concatenate_windows(segments)))
    return documents
