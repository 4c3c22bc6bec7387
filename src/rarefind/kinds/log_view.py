"""Display data for a log entry: its highlights, its template's frequency and its context."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from rarefind.features.encoders.log_templates import LogTemplateEncoder, assign_template_ids
from rarefind.features.log_tokens import (
    TRUNCATION_LENGTH,
    LogTokens,
    tokenize_messages,
    truncate_messages,
)
from rarefind.features.prepare import PreparedFeatures
from rarefind.sources.columns.roles import TIME_NAME_PATTERN
from rarefind.sources.source import Source
from rarefind.sources.text.logs import TIMESTAMP_PATTERN
from rarefind.utils.arrays import Ints

CONTEXT_ENTRIES, MAX_HISTOGRAM_BINS = 3, 60
_HIGHLIGHT_BY_TOKEN_KIND = None, "variable", "variable", "odd"


@dataclass(frozen=True)
class PreparedLog(PreparedFeatures):
    @cached_property
    def encoder(self) -> LogTemplateEncoder:
        assert self.encoding.encoding_
        return next(
            encoder
            for encoder in self.encoding.encoding_.encoders
            if isinstance(encoder, LogTemplateEncoder)
        )

    @cached_property
    def template_ids(self) -> Ints:
        block = next(block for block in self.vectors.blocks if block.is_log_template)
        return assign_template_ids(self.vectors.values, block)


def build_entry_details(source: Source, log: PreparedLog, row: int) -> dict[str, Any]:
    """Return the view data of `row`. "bars" is a histogram of its template's rows."""
    column_name, template_rows = (
        log.encoder.name,
        np.flatnonzero(log.template_ids == log.template_ids[row]),
    )
    n_bins, context_rows = (
        min(MAX_HISTOGRAM_BINS, len(source)),
        range(max(row - CONTEXT_ENTRIES, 0), min(row + CONTEXT_ENTRIES + 1, len(source))),
    )
    cells = source.take([*context_rows, template_rows[0], template_rows[-1], 0, len(source) - 1])
    texts = cells[column_name].cast(pl.String).fill_null("")
    time_column = next(
        (cells[value] for value in cells.columns if TIME_NAME_PATTERN.search(value)), None
    )
    times = (
        texts.str.head(200).str.extract(f"({TIMESTAMP_PATTERN})")
        if time_column is None
        else time_column.cast(pl.String)
    )
    value = texts[row - context_rows.start]
    return {
        "parts": split_highlights(value, log.encoder.parse_messages(pl.Series([value]))[0]),
        "alike": len(template_rows),
        "bars": np.bincount(template_rows * n_bins // len(source), minlength=n_bins).tolist(),
        "bar": row * n_bins // len(source),
        "times": dict(zip(("first", "last", "start", "end"), times[-4:], strict=True)),
        "around": [
            {"text": re.sub(r"(?s)\n.*", " …", text[:400]), "here": context_row == row}
            for context_row, text in zip(context_rows, texts, strict=False)
        ],
    }


def split_highlights(text: str, tokens: LogTokens | None = None) -> list[tuple[str, str | None]]:
    """Split `text` into (segment, highlight) pairs. A highlight is "variable", "odd" or None.

    >>> split_highlights("took 5 ms")
    [('took ', None), ('5', 'variable'), (' ms', None)]
    """
    tokens = tokens or tokenize_messages(pl.Series([text]))
    data, segments, offset = (
        (truncated_text := truncate_messages(pl.Series([text]))[0]).encode(),
        [],
        0,
    )
    head_length = len(data) if truncated_text == text else len(text[:TRUNCATION_LENGTH].encode())
    for start, stop, kind in zip(tokens.start, tokens.stop, tokens.kind.tolist(), strict=True):
        if kind and stop <= head_length:
            segments += [
                (data[offset:start].decode(), None),
                (data[start:stop].decode(), _HIGHLIGHT_BY_TOKEN_KIND[kind]),
            ]
            offset = stop
    return [
        segment for segment in [*segments, (text.encode()[offset:].decode(), None)] if segment[0]
    ]
