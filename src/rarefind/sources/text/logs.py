"""Log parsers for files and streams. They accept every line, so none is malformed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import polars as pl

from rarefind.sources.text.decoding import DECOMPRESSORS, MalformedLine

LINE_COLUMN, ENTRY_COLUMN = "line", "entry"
MAX_ENTRY_LENGTH = 200_000
"""In characters. Further continuation lines begin another entry, and a longer line is truncated."""
MAX_ENTRY_LINES = 1_000

LogFormat = Literal["entries", "json", "logfmt", "zeek"]

_MONTH_PATTERN = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
TIMESTAMP_PATTERN = (
    rf"(?:{_MONTH_PATTERN} +[0-9]+ |[0-9]+[-/.](?:[0-9]+|{_MONTH_PATTERN})(?:[-/.][0-9]+)?[ "
    rf"T:_-]|[0-9]{{8}}[ T-])?"
    r"[0-9]{1,2}:[0-9]{1,2}:[0-9]{1,2}|[0-9]{4}[-/.][0-9]{2}[-/.][0-9]{2}(?:[ T][0-9]+:[0-9]+)?"
)
_TIMESTAMPED_LINE_PATTERN = (
    rf"^\S.{{0,80}}?(?:{TIMESTAMP_PATTERN})|^(?:{TIMESTAMP_PATTERN})|^\[? *[0-9]+\.[0-9]{{3}}|"
    rf"^[12][0-9]{{9}}"
)
_CONTINUATION_PATTERN = (
    r"^(?:\s|$|[)\]}]|Traceback \(|Caused by|During handling|The above exception)"
)
_ANSI_COLOUR_PATTERN = r"\x1b\[[0-9;]*[mK]"
_EXCEPTION_PATTERN = r"^[\w.$]*(?:Error|Exception|Interrupt|Exit)\b"
_KEY_VALUE_PATTERN = r'([\w.@/-]+)=("(?:[^"\\]|\\.)*"|\S*)'
_ROTATION_PATTERN = re.compile(
    r"(?i)[._-](?:(\d{1,3})|\d{4}-?\d\d-?\d\d[\dT_-]*|old)(?=(?:\.log)?$)"
)


@dataclass
class LogEntrySplitter:
    """Joins each log line with its continuation lines, such as a traceback.

    If `stamped`, an entry extends to the next timestamp. `waiting` buffers the last entry, which
    may continue in the next chunk, and `line` counts the lines before it.
    """

    stamped: bool
    waiting: str = ""
    line: int = 0

    def parse_chunk(
        self, text: str, is_last: bool = False
    ) -> tuple[pl.DataFrame, list[MalformedLine]]:
        lines = _split_lines(self.waiting + text)
        if self.stamped:
            is_entry_start = lines.str.contains(_TIMESTAMPED_LINE_PATTERN)
        else:
            follows_indented_line = lines.str.contains(r"^\s").shift(fill_value=False)
            is_entry_start = ~(
                lines.str.contains(_CONTINUATION_PATTERN)
                | (follows_indented_line & lines.str.contains(_EXCEPTION_PATTERN))
            )
        rows = pl.DataFrame(
            {ENTRY_COLUMN: lines.str.head(MAX_ENTRY_LENGTH), "begins": is_entry_start}
        )
        rows = rows.with_row_index(LINE_COLUMN).with_columns(
            pl.col(LINE_COLUMN).cast(pl.Int64) + self.line
        )
        if not is_entry_start.all():
            entry_index, size = pl.col("begins").cum_sum(), pl.col(ENTRY_COLUMN).str.len_bytes() + 1
            part_index = (size.cum_sum() - size).over(entry_index) // MAX_ENTRY_LENGTH
            part_index += pl.int_range(pl.len()).over(entry_index) // MAX_ENTRY_LINES
            rows = rows.group_by(
                entry_index.alias("run"), part_index.alias("part"), maintain_order=True
            ).agg(pl.col(LINE_COLUMN).first(), pl.col(ENTRY_COLUMN).str.join("\n"))
        self.waiting, self.line = "", self.line + len(lines)
        if not is_last and len(rows):
            self.waiting, self.line, rows = (
                rows[ENTRY_COLUMN][-1] + "\n",
                rows[LINE_COLUMN][-1],
                rows.head(-1),
            )
        entries = rows.select(LINE_COLUMN, pl.col(ENTRY_COLUMN).str.strip_chars_end())
        return entries.filter(pl.col(ENTRY_COLUMN) != ""), []


@dataclass
class LogfmtSplitter:
    """Parses logfmt, such as `level=info msg=started`. Other text is appended to the message."""

    def parse_chunk(
        self, text: str, is_last: bool = False
    ) -> tuple[pl.DataFrame, list[MalformedLine]]:
        lines = _split_lines(text).str.head(MAX_ENTRY_LENGTH)
        rows = pl.DataFrame({"text": lines.filter(lines.str.contains(r"\S"))}).with_row_index("row")
        if rows.is_empty():
            return pl.DataFrame(), []
        pairs = rows.select("row", pair=pl.col("text").str.extract_all(_KEY_VALUE_PATTERN))
        parts = pl.col("pair").str.splitn("=", 2).struct.rename_fields(["key", "value"])
        pairs = pairs.explode("pair", empty_as_null=False).with_columns(parts).unnest("pair")
        value, common_keys = (
            pl.col("value"),
            pairs["key"].value_counts().top_k(500, by="count")["key"],
        )
        unquoted = value.str.replace('^"(.*)"$', "${1}").str.replace_all(r'\\(["\\])', "${1}")
        message_key = "message" if "message" in common_keys and "msg" not in common_keys else "msg"
        # A repeated key, or one outside the 500 most common, stays in the message.
        is_column_pair = (
            pl.col("key").is_in(common_keys.implode()) & pl.struct("row", "key").is_first_distinct()
        )
        extra_pairs = (
            pairs.filter(~is_column_pair)
            .group_by("row")
            .agg(extra=(pl.col("key") + "=" + value).str.join(" "))
        )
        table = _pivot_pairs(
            pairs.filter(is_column_pair).with_columns(unquoted.replace("", None)), len(rows)
        )
        free_text = (
            pl.col("text")
            .str.replace_all(_KEY_VALUE_PATTERN, "")
            .str.strip_chars()
            .replace("", None)
        )
        remainder = rows.join(extra_pairs, "row", "left", maintain_order="left").select(
            free_text, "extra"
        )
        message = (
            remainder.select(
                pl.concat_str(
                    table.get(message_key, pl.lit(None)),
                    "text",
                    "extra",
                    separator=" ",
                    ignore_nulls=True,
                )
            )
            .to_series()
            .replace("", None)
        )
        return pl.DataFrame(table | ({message_key: message} if message.count() else {})), []


def _pivot_pairs(pairs: pl.DataFrame, n_rows: int) -> dict[str, pl.Series]:
    null_column = pl.Series([None], dtype=pl.String).new_from_index(0, n_rows)
    return {
        str(key): null_column.clone().scatter(key_pairs["row"], key_pairs["value"])
        for (key,), key_pairs in pairs.group_by("key", maintain_order=True)
    }


@dataclass
class ZeekSplitter:
    """Parses Zeek logs, whose `#fields` line names the columns. Extra fields join the last."""

    names: list[str]

    def parse_chunk(
        self, text: str, is_last: bool = False
    ) -> tuple[pl.DataFrame, list[MalformedLine]]:
        parts = []
        for part in re.split(r"(?m)^(?=#fields\t)", text):
            if part.startswith("#fields\t"):
                self.names = part.partition("\n")[0].split("\t")[1:]
            lines = _split_lines(part)
            lines = lines.filter(lines.str.contains("^[^#]"))
            names = self.names or [ENTRY_COLUMN]
            if len(lines):
                cells = lines.str.splitn("\t", len(names)).struct.rename_fields(names)
                parts.append(cells.struct.unnest().select(pl.all().replace(["-", "(empty)"], None)))
        return (pl.concat(parts, how="diagonal") if parts else pl.DataFrame()), []


def detect_log_format(head: Sequence[str], name: str, assume_log: bool = False) -> LogFormat | None:
    """Detect the log format from the lines in `head`. It is never None if `assume_log`."""
    lines = [
        re.sub(_ANSI_COLOUR_PATTERN, "", line).rstrip() for line in head[:1000] if line.strip()
    ][:500]
    if not lines:
        return "entries" if assume_log else None
    if lines[0].startswith("#separator") or any(line.startswith("#fields\t") for line in lines[:8]):
        return "zeek"
    start_lines = [line for line in lines if not re.match(_CONTINUATION_PATTERN, line)] or lines
    if _compute_match_fraction(lines, r'^\{ ?".*\}$') >= 0.5:
        return "json"
    if (
        _compute_match_fraction(start_lines, rf"^{_KEY_VALUE_PATTERN}(?: +{_KEY_VALUE_PATTERN})+$")
        >= 0.6
    ):
        return "logfmt"
    if assume_log:
        return "entries"
    has_words = (
        _compute_match_fraction(start_lines, r"[^\W\d]{2}\W* +\W*\w|[\u3040-\u9fff]{4}") >= 0.5
    )
    has_header = not re.search(rf"{_TIMESTAMPED_LINE_PATTERN}|\d\d", lines[0]) and _is_delimited(
        lines
    )
    if is_log_filename(name):
        return None if has_header or (not has_words and _is_delimited(lines, ",;\t")) else "entries"
    return (
        "entries" if has_words and has_timestamps(lines, 0.6) and not _is_delimited(lines) else None
    )


def has_timestamps(head: Sequence[str], min_fraction: float = 0.3) -> bool:
    start_lines = [
        line for line in head[:500] if line.strip() and not re.match(_CONTINUATION_PATTERN, line)
    ]
    return _compute_match_fraction(start_lines, _TIMESTAMPED_LINE_PATTERN) >= min_fraction


def is_log_filename(name: str) -> bool:
    return re.search(r"(?i)[._-]log(?:$|[._-]\d|\.(?:gz|bz2|xz|old)$)|syslog", name) is not None


def parse_rotated_name(file: Path) -> tuple[str, tuple[int, int, str]]:
    """Return the name of `file` before rotation, and a sort key that puts the oldest first.

    >>> names = ["app.log", "app.log.1", "app.log.10.gz"]
    >>> [file.name for file in sorted(map(Path, names), key=parse_rotated_name)]
    ['app.log.10.gz', 'app.log.1', 'app.log']
    """
    name = file.stem if file.suffix.lower() in DECOMPRESSORS else file.name
    match = _ROTATION_PATTERN.search(name)
    if not match or (match[1] and match[0][0] != "."):
        return name, (1, 0, "")
    return _ROTATION_PATTERN.sub("", name, 1), (0, -int(match[1] or 0), match[0])


def _is_delimited(lines: Sequence[str], separators: str = ",;\t|") -> bool:
    """Whether 90% of `lines` have the same field count, ignoring commas in timestamps."""
    unquoted_lines = [re.sub(r'"[^"]*"|(?<=:\d\d),\d{3}(?= )', "", line) for line in lines[:200]]
    for separator in separators:
        counts = [line.count(separator) for line in unquoted_lines]
        if (median_count := sorted(counts)[len(counts) // 2]) and counts.count(
            median_count
        ) >= 0.9 * len(unquoted_lines):
            return True
    return False


def _compute_match_fraction(lines: Sequence[str], pattern: str) -> float:
    return int(pl.Series(lines, dtype=pl.String).str.contains(pattern).sum()) / max(len(lines), 1)


def _split_lines(text: str) -> pl.Series:
    lines = (
        pl.Series([text])
        .str.replace_all(_ANSI_COLOUR_PATTERN, "")
        .str.split("\n")
        .explode(empty_as_null=False)
    )
    return lines.head(-1) if text[-1:] in "\n" else lines
