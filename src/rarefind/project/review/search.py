"""Finding rows by the words in them, or by the value of a column."""

import operator
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from difflib import get_close_matches
from math import isfinite
from typing import Any, NamedTuple

import polars as pl

from rarefind.errors import RarefindError
from rarefind.project.results import Card
from rarefind.sources.columns.column import Column, cast_to_text
from rarefind.sources.columns.roles import infer_stream_column
from rarefind.utils.column_names import find_column, normalise_name

COMPARISONS = {">=": operator.ge, "<=": operator.le, "!=": operator.ne}
COMPARISONS |= {">": operator.gt, "<": operator.lt, "=": operator.eq}
_OPERATOR = "|".join(COMPARISONS)
_PHRASE = rf'"[^"]*"|[^\s"]+?(?=$|[\s"]|{_OPERATOR})'
_TERM = re.compile(rf'({_PHRASE})(?:\s*({_OPERATOR})\s*("[^"]*"|\S+))?')
_CONTEXT_CHARACTERS = 40


class SearchTerm(NamedTuple):
    """If `column` is None, `value` is matched as a substring of any cell."""

    column: str | None
    comparison: str
    value: str


class SearchQuery:
    """Terms that must all hold: a word, a "phrase" or column>value."""

    def __init__(self, text: str, columns: Mapping[str, Column]) -> None:
        self.columns, self.terms, self._unknown_columns = (
            dict(columns),
            list[SearchTerm](),
            list[str](),
        )
        for subject, comparison, value in _TERM.findall(text):
            subject, value = subject.strip('"'), value.strip('"')
            column = find_column([normalise_name(subject)], list(columns)) if comparison else None
            self.terms.append(
                SearchTerm(column, comparison, value if column else subject + comparison + value)
            )
            self._unknown_columns += [subject] * bool(comparison and not column)

    def find_rows(self, batches: Iterable[pl.DataFrame], n: int) -> tuple[list[int], int]:
        """Return the first `n` matching rows, and the total match count."""
        matched_rows, start, total = list[int](), 0, 0
        for batch in batches if self.terms else ():
            rows = pl.int_range(start, start := start + len(batch), eager=True)
            for term in self.terms:
                is_match = self._evaluate_term(term, batch).fill_null(False)
                batch, rows = batch.filter(is_match), rows.filter(is_match)
            matched_rows, total = (
                matched_rows + rows.head(n - len(matched_rows)).to_list(),
                total + len(rows),
            )
        return matched_rows, total

    def check_column_names(self) -> None:
        """Raise if a comparison names an unknown column. Call it after an empty result."""
        for name in self._unknown_columns:
            suggestions = get_close_matches(name, self.columns, 1)
            hint = (
                f"Did you mean {suggestions[0]!r}?"
                if suggestions
                else f"There are: {', '.join([*self.columns][:12])}."
            )
            raise RarefindError(f"There is no column {name!r}, and no cell has that text. {hint}")

    def highlight_matches(self, card: Card, cells: Mapping[str, Any]) -> Card:
        """Return `card` with the matching cells, or excerpts of them, highlighted first."""
        matched: dict[str, str | None] = {}
        for column, _, value in self.terms:
            for name, cell in cells.items():
                text = None if cell is None else str(cell)
                offset = (
                    0
                    if name == column
                    else -1
                    if column
                    else (text or "").lower().find(value.lower())
                )
                if offset >= 0:
                    is_truncated = offset > _CONTEXT_CHARACTERS
                    matched.setdefault(
                        name,
                        text
                        and "…" * is_truncated
                        + text[(offset - _CONTEXT_CHARACTERS) * is_truncated :][:200],
                    )
        is_in_summary = all(
            not term.column and term.value.lower() in card.summary.lower() for term in self.terms
        )
        if not matched or is_in_summary:
            return card
        highlights = [
            *(
                matched
                | {
                    column_name: highlight
                    for column_name, highlight in card.highlights
                    if column_name not in matched
                }
            ).items()
        ][:4]
        summary = ", ".join(f"{name}={'?' if cell is None else cell}" for name, cell in highlights)
        return replace(card, highlights=highlights, summary=summary)

    def _evaluate_term(self, term: SearchTerm, batch: pl.DataFrame) -> pl.Series:
        if term.column is None:
            texts = pl.DataFrame([cast_to_text(column) for column in batch])
            pattern = f"(?i){pl.escape_regex(term.value)}"
            return texts.select(pl.any_horizontal(pl.all().str.contains(pattern))).to_series()
        if term.comparison == "!=":
            return ~self._evaluate_term(term._replace(comparison="="), batch).fill_null(False)
        cells, compare = batch[term.column], COMPARISONS[term.comparison]
        column = self.columns[term.column]
        if not term.value:
            return pl.Series(compare(_to_lowercase(cells), ""))
        if not (is_declared := column.role in ("number", "date")):  # Infer the role from the cells.
            column = infer_stream_column(cells.head(2000)) or column
        try:
            if column.role == "date":
                return _compare_dates(column.parse_cells(cells), compare, term.value)
            if column.role == "number" or (
                compare is not operator.eq and _parse_number(term.value) is not None
            ):
                return _compare_numbers(replace(column, role="number"), cells, compare, term.value)
        except ValueError:
            if is_declared and not (
                compare is operator.eq and term.value.lower() in _to_lowercase(cells)
            ):
                example = "12.5" if column.role == "number" else "2024-03-31"
                raise RarefindError(
                    f"{term.column} is a {column.role}: compare it with one like {example}."
                ) from None
        text = _to_lowercase(cells)
        return pl.Series(compare(text, term.value.lower())) & (text != "")


Comparator = Callable[[Any, Any], Any]


def _to_lowercase(cells: pl.Series) -> pl.Series:
    return cast_to_text(cells).str.to_lowercase().fill_null("")


def _parse_number(text: str) -> float | None:
    number: float | None = Column("number").parse_cells(pl.Series([text]))[0]
    return number if number is not None and isfinite(number) else None


def _compare_numbers(
    column: Column, cells: pl.Series, compare: Comparator, value: str
) -> pl.Series:
    """Compare integers of 16 to 18 digits exactly, since a float would round them."""
    integers = cast_to_text(cells).cast(pl.Int64, strict=False)
    if re.fullmatch(r"-?\d{16,18}", value) and integers.count():
        return pl.Series(compare(integers, int(value)))
    operand = column.parse_cells(pl.Series([value]))[0] if "," in value else _parse_number(value)
    if operand is None:
        raise ValueError
    values = column.parse_cells(cells).fill_nan(None)
    return pl.Series(
        compare(values.cast(pl.Float32) if cells.dtype == pl.Float32 else values, operand)
    )


def _compare_dates(timestamps: pl.Series, compare: Comparator, value: str) -> pl.Series:
    """Compare at the resolution of `value`: a day, a minute or a microsecond."""
    operand = datetime.fromisoformat(value)
    time_text = re.split("[-+Z]", value[11:])[0]
    resolution = (
        timedelta(days=1)
        if not time_text
        else timedelta(minutes=1)
        if len(time_text) <= 5
        else timedelta(microseconds=1)
    )
    if operand.tzinfo:
        operand = operand.astimezone(UTC).replace(tzinfo=None)
    ordering = (timestamps >= operand + resolution).cast(pl.Int8) - (timestamps < operand).cast(
        pl.Int8
    )
    return pl.Series(compare(ordering, 0))
