"""A JSON Lines parser for files and streams. Nested fields become `outer.inner` columns."""

import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from rarefind.errors import RarefindError
from rarefind.sources.frames import flatten_structs, to_frame
from rarefind.sources.text.decoding import MalformedLine
from rarefind.sources.text.logs import MAX_ENTRY_LENGTH
from rarefind.utils import limits

_MAX_COMMON_KEYS, _BLOCK_SIZE = 200, 1 << 19
# Polars has no recursion limit, so it parses only lines with fewer opening brackets than this.
_MAX_BRACKETS = limits.NESTING_DEPTH.maximum


@dataclass
class RecordSplitter:
    """Parses JSON Lines in chunks. A malformed line does not affect other lines.

    For a log, `message` names the message field, and a malformed line becomes a message. `line`
    counts the lines parsed, and `growing` is true for a stream.
    """

    message: str = ""
    line: int = 0
    growing: bool = False
    _schema: pl.Schema | None = None

    def parse_chunk(
        self, text: str, is_last: bool = False
    ) -> tuple[pl.DataFrame, list[MalformedLine]]:
        if self._schema and (rows := self._parse_with_cached_schema(text.encode())) is not None:
            self.line += len(rows)
            return rows, []
        self._schema = None
        lines = pl.Series([text.removesuffix("\n")]).str.split("\n").explode(empty_as_null=False)
        first_line_number, self.line = self.line + 1, self.line + len(lines)
        has_sparse_keys = (
            n_keys := count_sparse_keys(lines, len(lines))
        ) > limits.SPARSE_KEYS.maximum
        if not (self.growing or self.message):
            limits.SPARSE_KEYS.check_size(n_keys, "The JSON")
        is_nonblank, is_shallow = (
            lines.str.contains(r"\S"),
            lines.str.count_matches(r"[{\[]") < _MAX_BRACKETS,
        )
        nesting_depths = np.zeros(len(lines), int)
        nesting_depths[(~is_shallow).to_numpy()] = compute_nesting_depths(lines.filter(~is_shallow))
        if (
            not has_sparse_keys
            and is_nonblank.any()
            and (~is_nonblank | (lines.str.contains(r"^\s*\{") & is_shallow)).all()
        ):
            # Polars fails on NaN, for example, or on a list where other rows have a string.
            with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
                rows = pl.read_ndjson(text.encode(), infer_schema_length=None)
                if len(rows) == is_nonblank.sum():
                    is_flat = not any(kind.is_nested() for kind in rows.dtypes)
                    if is_flat and not any(rows.null_count().row(0)):
                        self._schema = rows.schema
                    return flatten_structs(rows), []
        records, malformed = [], []
        for index in is_nonblank.arg_true():
            try:
                limits.NESTING_DEPTH.check_size(nesting_depths[index], "")
                records.append(_parse_record(lines[index], is_shallow[index]))
            except ValueError as error:
                if self.message:
                    records.append({self.message: lines[index][:MAX_ENTRY_LENGTH]})
                    continue
                problem = "is not a JSON object. Each line should hold one record."
                problem = str(error).strip() if isinstance(error, RarefindError) else problem
                malformed.append(MalformedLine(first_line_number + index, lines[index], problem))
        if (
            has_sparse_keys
        ):  # A stream or a log must not raise, so only its most common keys are kept.
            common_keys = dict(Counter(chain.from_iterable(records)).most_common(_MAX_COMMON_KEYS))
            records = [
                {key: record[key] for key in record if key in common_keys} for record in records
            ]
        return to_frame(records), malformed

    def _parse_with_cached_schema(self, data: bytes) -> pl.DataFrame | None:
        """Parse `data` with the previous chunk's schema, which is faster than inferring one.

        Returns None unless every key gives a non-null cell.
        """
        line_count, bracket_count, key_count = _count_delimiters(data)
        if bracket_count - line_count < _MAX_BRACKETS:
            with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
                rows = pl.read_ndjson(data, schema=self._schema)
                if key_count == line_count * rows.width == sum(rows.count().row(0)):
                    return rows
        return None


def _count_delimiters(data: bytes) -> list[int]:
    """Count newlines, opening brackets and keys, in blocks that fit in the CPU cache."""
    codes, counts = np.frombuffer(data, np.uint8), np.zeros(3, int)
    for start in range(0, len(codes), _BLOCK_SIZE):
        block, next_codes = (
            codes[start : start + _BLOCK_SIZE],
            codes[start + 1 : start + 1 + _BLOCK_SIZE],
        )
        is_key_end = (next_codes == ord(":")) & (block[: len(next_codes)] <= ord('"'))
        counts += [
            np.count_nonzero(mask) for mask in (block == 10, block | 32 == ord("{"), is_key_end)
        ]
    return list(counts)


def compute_nesting_depths(texts: pl.Series) -> list[int]:
    """Return the maximum bracket nesting depth of each of `texts`."""
    brackets = texts.str.replace_all(r'"(?:[^"\\]|\\.)*"|[^"\[\]{}]+', "")
    steps = (
        np.where(np.frombuffer(sequence.encode(), np.uint8) & 2, 1, -1) for sequence in brackets
    )
    return [int(np.cumsum(sequence).max(initial=0)) for sequence in steps]


def count_sparse_keys(texts: pl.Series, n_records: int) -> int:
    """Return the number of distinct keys if their columns would be under 5% filled, or else 0."""
    keys = texts.str.extract_all(r'"[^"\n]*" *:').explode(empty_as_null=False)
    return n_keys if (n_keys := keys.n_unique()) * n_records > 20 * len(keys) else 0


def _parse_record(line: str, is_shallow: bool) -> dict[str, Any]:
    """Parse `line` as a flat record. The keys of a JSON list are its indices."""
    record = json.loads(line)
    record = dict(enumerate(record)) if isinstance(record, list) else record
    if not isinstance(record, dict):
        raise ValueError
    fields = dict(_flatten_fields(record, "", is_shallow))
    json.dumps(fields, ensure_ascii=False).encode()  # Raises on an unpaired surrogate.
    return fields


def _flatten_fields(
    record: dict[Any, Any], prefix: str, is_shallow: bool
) -> Iterator[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flatten_fields(value, f"{prefix}{name}.", is_shallow)
        elif isinstance(value, list) and not is_shallow and {dict, list} & set(map(type, value)):
            yield f"{prefix}{name}", json.dumps(value, ensure_ascii=False, separators=(",", ":"))
        else:
            yield f"{prefix}{name}", value
