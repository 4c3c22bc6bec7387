"""Stateless encoders, for rows that are encoded as they arrive.

A word is hashed to a fixed pseudo-random vector, and a text is the mean of its words' vectors. Any
number of values therefore fits in a few columns, a new value is distant from the known ones, and
the output is the same after a restart. Each encoder also has `encode_value`, which returns the
float32 bytes of one value.
"""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from hashlib import shake_128
from math import log1p, nan
from struct import pack
from typing import Any, ClassVar
from zlib import crc32

import numpy as np
import polars as pl

from rarefind.features.encoders.categories import normalise_category
from rarefind.features.encoders.encoder import BlockSpec
from rarefind.features.encoders.log_templates import embed_templates
from rarefind.features.log_tokens import NUMBER, WORD, tokenize_messages
from rarefind.sources.columns.column import Column
from rarefind.sources.columns.missing import MISSING_MARKERS
from rarefind.sources.value_reader import ColumnValues
from rarefind.utils.arrays import Floats
from rarefind.utils.column_names import normalise_name

_WORD_WIDTH, _N_NUMBER_SLOTS = 12, 4
_UNSPACED_SCRIPTS = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # Tokenised by character.
_WORD_PATTERN = re.compile(
    rf"[{_UNSPACED_SCRIPTS}]|(?<![^\W{_UNSPACED_SCRIPTS}])[^\W\d_{_UNSPACED_SCRIPTS}]+(?![^\W{_UNSPACED_SCRIPTS}])"
)
_KEYED_NUMBER_PATTERN = re.compile(
    r"([^\W\d_]+)\W{1,3}([0-9]{1,6}(?:\.[0-9]+)?)(?![0-9]|[:./-]\w|[a-z]*[0-9])"
)


@dataclass
class RawNumberEncoder:
    """Passes a number through unchanged. A missing value is NaN."""

    name: str
    column: Column
    width: ClassVar[int] = 1

    @property
    def block_specs(self) -> list[BlockSpec]:
        return [BlockSpec(self.name, "number", 1)]

    def encode(self, batch: ColumnValues) -> Floats:
        numbers: Floats = (
            self.column.parse_stream_cells(batch[self.name]).cast(pl.Float32).to_numpy()
        )
        return numbers[:, None]

    def encode_value(self, value: Any) -> bytes:
        try:
            number = _parse_number(value, self.column) if isinstance(value, str) else float(value)
        except TypeError, ValueError, OverflowError:
            number = nan
        return pack("=f", number if abs(number) < 3e38 else nan)


@dataclass
class HashedCategoryEncoder:
    name: str
    column: Column
    width: ClassVar[int] = 4

    @property
    def block_specs(self) -> list[BlockSpec]:
        return [BlockSpec(self.name, "category", self.width)]

    def encode(self, batch: ColumnValues) -> Floats:
        """Call `encode_value` once per distinct string."""
        if (cells := batch[self.name]).dtype == pl.String:
            values = (cells := cells.fill_null("")).unique()
            inverse = cells.cast(pl.Enum(values)).to_physical().to_numpy()
        else:
            values, inverse = cells, np.arange(len(cells))
        buffer = b"".join(map(self.encode_value, values.to_list()))
        rows: Floats = (
            np.frombuffer(buffer, np.float32).reshape(-1, self.width).take(inverse, axis=0)
        )
        return rows

    def encode_value(self, value: Any) -> bytes:
        try:
            return _encode_category(value)
        except TypeError:  # An unhashable value, such as a list.
            return _encode_category(str(value))


class HashedTextEncoder(HashedCategoryEncoder):
    """Hashes a text's words, omitting those with digits, so that log lines group by template.

    The logarithm of a standalone number is added to a column selected by the hash of the preceding
    word, so "status 500" differs from "status 200". Times and addresses are ignored.
    """

    width = _WORD_WIDTH + _N_NUMBER_SLOTS

    @property
    def block_specs(self) -> list[BlockSpec]:
        return [
            BlockSpec(self.name, "embedding", _WORD_WIDTH),
            *[BlockSpec(self.name, "number", 1)] * _N_NUMBER_SLOTS,
        ]

    def encode_value(self, value: Any) -> bytes:
        text, slots = normalise_name(_to_text(value)[:2000]), [0.0] * _N_NUMBER_SLOTS
        for word, number in _KEYED_NUMBER_PATTERN.findall(text):
            slots[crc32(word.encode()) % _N_NUMBER_SLOTS] += log1p(float(number))
        return _encode_template(tuple(_WORD_PATTERN.findall(text))) + pack(
            f"={_N_NUMBER_SLOTS}f", *slots
        )


class HashedMessageEncoder(HashedCategoryEncoder):
    """Hashes a log message's template, with numbers quantised to powers of 100."""

    width = 2 * _WORD_WIDTH

    @property
    def block_specs(self) -> list[BlockSpec]:
        return [BlockSpec(self.name, "embedding", self.width, is_log_template=True)]

    def encode(self, batch: ColumnValues) -> Floats:
        tokens = tokenize_messages(texts := batch[self.name].cast(pl.String))
        magnitudes = np.log10(np.nan_to_num(tokens.value).clip(1)).astype(np.uint64) // np.uint64(2)
        is_large_number = (
            (tokens.kind == NUMBER) & (magnitudes > 1) & (np.roll(tokens.kind, 1) == WORD)
        )
        is_large_number &= np.diff(tokens.entry, prepend=-1) == 0
        tokens.hash[is_large_number] = (np.roll(tokens.hash, 1) + magnitudes)[is_large_number]
        return embed_templates(
            tokens.filter_tokens((tokens.kind == WORD) | is_large_number), len(texts), self.width
        )

    def encode_value(self, value: Any) -> bytes:
        return self.encode({self.name: pl.Series([_to_text(value)])}).tobytes()


def _parse_number(cell: str, column: Column) -> float:
    if column.decimal == "." and re.fullmatch(r"-?[0-9.]+", cell):
        return float(cell)
    return _parse_formatted_number(cell, column)


@lru_cache(maxsize=4096)
def _parse_formatted_number(cell: str, column: Column) -> float:
    return float(column.parse_stream_cells(pl.Series([cell])).fill_null(nan)[0])


def _to_text(value: Any) -> str:
    """Return `value` as a string, or "" for any library's missing-value marker."""
    text = "" if value is None else str(value)
    return "" if not isinstance(value, str) and text.lower() in MISSING_MARKERS else text


def _hash_to_vector(word: str, width: int) -> Floats:
    digest = shake_128(word.encode(errors="replace")).digest(2 * width)
    return np.frombuffer(digest, "<u2").astype(np.float32) / 2**16


@lru_cache(maxsize=4096, typed=True)
def _encode_category(value: Hashable) -> bytes:
    return _hash_to_vector(
        normalise_category(_to_text(value), keep_case=False), HashedCategoryEncoder.width
    ).tobytes()


@lru_cache(maxsize=4096)
def _encode_template(words: tuple[str, ...]) -> bytes:
    vectors = [_hash_to_vector(word, _WORD_WIDTH) for word in words or [""]]
    return np.mean(vectors, axis=0, dtype=np.float32).tobytes()
