"""Reading token sequences and texts for event detection, and localising events in them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from math import inf
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import polars as pl
from scipy import ndimage

from rarefind.errors import RarefindError
from rarefind.features.vocabularies import (
    LogTemplateVocabulary,
    TextVocabulary,
    TokenVocabulary,
    TokenWindow,
    Vocabulary,
)
from rarefind.kinds.recording_adapter import LabelledItemCells, RecordingAdapter, parse_id_and_label
from rarefind.sources.columns.column import parse_labels
from rarefind.sources.directories import TEXT_SUFFIXES
from rarefind.sources.log_files import find_log_files
from rarefind.sources.readers import READERS, read_tables
from rarefind.sources.source import Source
from rarefind.sources.spec import SourceSpec
from rarefind.sources.text.decoding import get_format_suffix
from rarefind.sources.text.passages import Passage, find_content_column, parse_content
from rarefind.utils.arrays import Floats
from rarefind.utils.column_names import find_column, match_columns

WINDOW_TOKENS = 50, 500
EXCERPT_TOKENS = 90
ID_COLUMNS = "id", "rarefind_id"
LABEL_COLUMNS = "label", "rarefind_label", "class", "kind"


class TokenEventLocation(NamedTuple):
    """An event's span and an excerpt. `tokens` begin at `offset`, with one `saliency` each."""

    start: int
    end: int
    peak: int
    line: int
    offset: int
    tokens: list[str]
    saliency: Floats
    is_truncated: bool


class SequenceAdapter(RecordingAdapter):
    """The adapter for sequences, and for texts, whose tokens are their words."""

    subject, view = "sequences or text", "passages"
    vocabularies: ClassVar = {
        "tokens": TokenVocabulary,
        "text": TextVocabulary,
        "log": LogTemplateVocabulary,
    }
    location_columns = "line", "words"

    def read_files(
        self, spec: SourceSpec, root: Path, files: list[Path], column: str | None, notes: list[str]
    ) -> Iterator[Passage] | None:
        table_files = [file for file in files if get_format_suffix(file) in READERS]
        text_files = [
            file
            for file in files
            if get_format_suffix(file) in TEXT_SUFFIXES or file.suffix[1:].isdigit()
        ]
        if Path(spec.path).is_file() and not table_files:
            text_files = files
        if len(text_files) > len(table_files):
            return (
                Passage(*parse_id_and_label(file, root), file, spec.encoding) for file in text_files
            )
        return (
            _read_table_sequences(spec, root, table_files, column, notes) if table_files else None
        )

    def read_items(
        self,
        source: Source,
        items: Sequence[LabelledItemCells],
        column: str | None,
        notes: list[str],
    ) -> Iterator[Passage]:
        excluded_columns: list[str | None] = [
            name for name, role in source.roles.items() if role == "ignored" or name == "file"
        ]
        sample, subject = source.take(range(min(len(source), 200))), "The project's source"
        content_name = _resolve_column(column, (), sample, subject) or find_content_column(
            sample, excluded_columns, subject
        )
        for id, label, cells in items:
            yield Passage(id, label, parse_content(cells.get(content_name), content_name))

    def slice_recording(self, recording: Passage, start: float, end: float) -> Passage:
        if (start, end) != (0, inf):
            raise RarefindError("Columns start and end apply only to video. Remove them.")
        return recording

    def list_vocabularies(self, example: Passage, ngrams: int) -> list[str]:
        if isinstance(content := example.content, list):
            return ["tokens", "text"]
        spec = SourceSpec("", encoding=example.encoding)
        is_log = isinstance(content, Path) and find_log_files(spec, [content])
        return ["log", "text", "tokens"] if is_log else ["text", "tokens", "log"]

    def choose_window_length(
        self, sample: Sequence[Passage], vocabulary_type: type[Vocabulary]
    ) -> float:
        """Return twice the median token count of `sample`, clipped to `WINDOW_TOKENS`."""
        lengths = []
        for passage in sample:
            with suppress(RarefindError, OSError, StopIteration):  # Training will report it.
                lengths.append(
                    len(next(vocabulary_type.read_windows(passage, WINDOW_TOKENS[1])).tokens)
                )
        return int(np.clip(2 * np.median(lengths or [0]), *WINDOW_TOKENS))

    def locate_event(self, window: TokenWindow, saliency: Floats) -> TokenEventLocation:
        density = saliency * ndimage.gaussian_filter1d(
            saliency**2, EXCERPT_TOKENS / 8, mode="constant"
        )
        offset, peak = int(window.start), int(density.argmax())
        start, last = np.flatnonzero(density >= density[peak] / 3)[[0, -1]]
        excerpt_start = max(0, min(peak - EXCERPT_TOKENS // 2, len(saliency) - EXCERPT_TOKENS))
        excerpt_slice = slice(excerpt_start, excerpt_start + EXCERPT_TOKENS)
        return TokenEventLocation(
            start=offset + int(start),
            end=offset + int(last) + 1,
            peak=offset + peak,
            line=window.line + "".join(window.tokens[:peak]).count("\n"),
            offset=offset + excerpt_start,
            tokens=window.tokens[excerpt_slice].tolist(),
            saliency=saliency[excerpt_slice].copy(),
            is_truncated=excerpt_slice.stop < len(saliency),
        )

    def format_locations(
        self, detections: Sequence[tuple[Passage, TokenEventLocation]]
    ) -> Iterator[tuple[Any, ...]]:
        for _, excerpt in detections:
            saliency_by_token: Counter[str] = Counter()
            for token, value in zip(excerpt.tokens, excerpt.saliency, strict=True):
                saliency_by_token[token.strip()] += value
            yield (
                excerpt.line,
                " ".join(token for token, value in saliency_by_token.most_common(5) if value > 0),
            )

    def strip_content(self, recording: Passage) -> Passage:
        return recording._replace(content=[])


def _read_table_sequences(
    spec: SourceSpec, root: Path, files: list[Path], column: str | None, notes: list[str]
) -> Iterator[Passage]:
    for file in files:
        (file_id, directory_label), row_numbers, content_name = (
            parse_id_and_label(file, root),
            count(),
            column,
        )
        prefix = f"{file_id}:" if len(files) > 1 else ""
        for batch in read_tables([file], spec, notes):
            id_name = _resolve_column(spec.id, ID_COLUMNS, batch, file.name)
            label_name = _resolve_column(spec.labels, LABEL_COLUMNS, batch, file.name)
            content_name = _resolve_column(content_name, (), batch, file.name)
            content_name = content_name or find_content_column(
                batch, [id_name, label_name], file.name
            )
            ids, labels = (
                parse_labels(batch[column_name]) if column_name else [None] * len(batch)
                for column_name in (id_name, label_name)
            )
            for row_id, row_label, cell in zip(
                ids, labels, batch[content_name].to_list(), strict=True
            ):
                row_number, tokens = next(row_numbers), parse_content(cell, content_name)
                yield Passage(
                    row_id or f"{prefix}{row_number}",
                    row_label if label_name else directory_label,
                    tokens,
                )


def _resolve_column(
    name: str | None, default_names: tuple[str, ...], batch: pl.DataFrame, subject: str
) -> str | None:
    if name:
        return match_columns([name], batch.columns, subject)[name]
    return find_column(default_names, batch.columns)
