"""Inference of each column's role and format from its cells."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from rarefind.errors import RarefindError
from rarefind.sources.columns import dates, numbers
from rarefind.sources.columns.column import Column, cast_to_text
from rarefind.sources.columns.missing import drop_missing
from rarefind.sources.spec import IMAGE_SUFFIXES, Role, Roles
from rarefind.utils.arrays import Floats, sample_rows
from rarefind.utils.column_names import find_column

_SAMPLE_SIZE = 2_000
_MIN_ROWS = 20
_KEY_NAME_PATTERN = re.compile(r"(?i:[\W_]id)$|[a-z]I[dD]$")
_HASH_NAME_PATTERN = r"(?i:(^|[\W_])(hash|checksum|crc(32)?|digest|fingerprint)$)"
_ID_NAME_PATTERN = re.compile(
    rf"{_KEY_NAME_PATTERN.pattern}|{_HASH_NAME_PATTERN}|(?i:^(id|uu?id|guid|key|index|idx|"
    rf"row|unnamed: 0)$)"
)
_CODE_NAME_PATTERN = re.compile(
    r"(?i)(^|[\W_])(no|nr|num|number|code|ref|key|serial|seq|account|phone|mobile|sku|ean|isbn"
    r"|order|invoice|ticket|customer|user)$"
)
_SERIAL_DATE_RANGE = 36_526, 51_136  # Spreadsheet serial dates from 2000 to 2039.
_DATE_NAME_PATTERN = re.compile(
    r"(?i)(^|[\W_])(date|datum|fecha|datetime|timestamp|when)([\W_]|$)|_at$"
)
TIME_NAME_PATTERN = re.compile(
    r"(?i)(^|[\W_])(ts|timestamp|datetime|date)$|^_?(t|time|asctime|created)$"
)
_VOLATILE_NAME_PATTERN = re.compile(
    r"(?i:(^|[\W_])(ip|addr|address|orig_h|resp_h|orig_p|src_port|[ptu]?id|uuid|thread)$)|[a-z]I[dDpP]$"
)
_LEVEL_NAME_PATTERN = re.compile(r"(?i)(^|[\W_])((log_?)?level(name)?|lvl|logger(_name)?)$")
MESSAGE_NAMES = ("message", "msg", "log", "@message", "fields.message", "event", "body")
_IMAGE_PATH_PATTERN = rf"(?i)({'|'.join(map(re.escape, IMAGE_SUFFIXES))})$"
_VECTOR_PATTERN = r"^\[\s*(-?[\d.]+(e[-+]?\d+)?[,\s]+){7}"
_WORD_BREAK_PATTERN = r"\s+|[\p{Han}\p{Hiragana}]|\p{Thai}{4}"


def infer_schema(
    columns: Iterable[pl.Series],
    roles: Roles,
    decimal: str | None = None,
    date_format: str | None = None,
    ambiguous_marks: str = "",
    reference_schema: Mapping[str, Column] | None = None,
) -> dict[str, Column]:
    """Infer each column's format, and its role unless `roles` sets one.

    A cell such as 1,234 is parsed with the decimal mark of the other columns, or else with the
    column's mark in `reference_schema`, the schema of an earlier file. The default is a point, but
    a cell that then contains one of `ambiguous_marks` raises an error.

    >>> frame = pl.DataFrame({"size": ["1,5", "n/a", "2"], "country": ["NA", "DE", "NA"]})
    >>> [(column.role, column.decimal) for column in infer_schema(frame, {}).values()]
    [('number', ','), ('category', '.')]
    """
    schema, ambiguous_columns, observed_marks = {}, {}, set()
    for cells in columns:
        name, role, reference_column = (
            cells.name,
            roles.get(cells.name),
            (reference_schema or {}).get(cells.name),
        )
        role = role or ("identifier" if name.startswith("__index_level_") else None)
        if role not in (None, "number", "date"):
            schema[name] = Column(role)
            continue
        cells = cells.drop_nulls()
        if role and cells.dtype in (pl.Categorical, pl.Enum):
            cells = cast_to_text(cells)
        sample = cells.gather(sample_rows(len(cells), _SAMPLE_SIZE))
        if cells.dtype != pl.String:
            schema[name] = _infer_typed_column(cells, sample, role, date_format)
            continue
        values = drop_missing(sample)
        if values.is_empty():
            values = drop_missing(cells).head(_SAMPLE_SIZE)
        if role != "number" and (
            day_format := _infer_day_format(cells, values, role, date_format, reference_column)
        ):
            schema[name] = Column("date", day_format=day_format)
            continue
        unit = numbers.infer_unit(values) or (reference_column.unit if reference_column else "")
        marks = {decimal} if decimal else numbers.infer_decimal_marks(values, unit)
        column = Column("number", max(marks), unit)
        schema[name] = _infer_string_column(cells, values, role, column)
        if schema[name].role != "number":
            continue
        if len(marks) == 2:  # The only cells with a mark may be outside the sample.
            values = cells.filter(cells.str.contains("[.,]")).unique(maintain_order=True)
            marks = numbers.infer_decimal_marks(values, unit)
        if len(marks) == 2:
            ambiguous_columns[name] = values.head(_SAMPLE_SIZE)
        else:
            schema[name] = replace(column, decimal=max(marks))
            observed_marks |= marks
    for name, values in ambiguous_columns.items():
        resolved_marks = observed_marks if len(observed_marks) == 1 else set()
        if not resolved_marks and reference_schema and reference_schema[name].decimal == ",":
            resolved_marks = {","}
        if not resolved_marks and ambiguous_marks:
            ambiguous_cells = values.filter(values.str.contains(f"[{ambiguous_marks}]"))
            numbers.check_decimal_mark(ambiguous_cells, schema[name].unit)
        schema[name] = replace(schema[name], decimal=max(resolved_marks, default="."))
    return schema


def iter_identifier_notes(
    columns: Mapping[str, Column], explicit_roles: Roles, numeric_names: Iterable[str]
) -> Iterator[str]:
    """Yield a note for each of `numeric_names` inferred as an identifier from values alone."""
    for name in numeric_names:
        is_inferred = (
            name not in explicit_roles
            and not _ID_NAME_PATTERN.search(name)
            and "__index" not in name
        )
        if is_inferred and name in columns and columns[name].role == "identifier":
            yield (
                f"Column {name!r} looks like row numbers or codes, so the model does not use it. "
                "If it is a measurement, give it the role number."
            )


def infer_log_roles(
    names: Sequence[str], string_columns: Sequence[str], is_log: bool = False
) -> dict[str, Role]:
    """Return a log's roles: "message", and "ignored" for timestamps, addresses and ids.

    The ignored columns vary without making an entry novel. A table with message, time and level
    columns is a log even if `is_log` is false.

    >>> infer_log_roles(["time", "level", "msg", "took"], ["msg"])
    {'time': 'ignored', 'msg': 'message'}
    """
    message = find_column(MESSAGE_NAMES, string_columns)
    time_columns = [name for name in names if TIME_NAME_PATTERN.search(name)]
    if not (is_log or (message and time_columns and any(map(_LEVEL_NAME_PATTERN.search, names)))):
        return {}
    volatile_columns = [*time_columns, *filter(_VOLATILE_NAME_PATTERN.search, names)]
    roles: dict[str, Role] = dict.fromkeys(
        volatile_columns if len(volatile_columns) < len(names) else (), "ignored"
    )
    return roles | ({message: "message"} if message else {})


def infer_stream_column(
    cells: pl.Series,
    role: Role | None = None,
    decimal: str | None = None,
    default_decimal: str = ".",
) -> Column | None:
    """Infer a stream column's schema from its first `cells`, or None if all are missing."""
    if not len(cells := drop_missing(cells)):
        return None
    roles, reference_schema = (
        {cells.name: role} if role else {},
        {cells.name: Column("number", default_decimal)},
    )
    try:
        column = infer_schema([cells], roles, decimal, reference_schema=reference_schema)[
            cells.name
        ]
    except RarefindError:  # The day-month order is ambiguous, but streams do not use dates.
        return Column("date")
    # The first rows are too few to detect an identifier. The learner checks again later.
    if column.role == "identifier" and not role:
        return Column("category" if cells.cast(pl.Float64, strict=False).has_nulls() else "number")
    return column


def _infer_string_column(
    cells: pl.Series, values: pl.Series, role: Role | None, number_column: Column
) -> Column:
    """Infer the schema of string `cells`. `values` is a sample of the non-missing cells."""
    parsed = number_column.parse_cells(values)
    if role and len(values) >= 4 and not parsed.count():
        raise RarefindError(
            f"Column {cells.name!r} should hold numbers, but has cells such as {values[0]!r}. "
            "Check the file, --decimal and --role."
        )
    if role:
        return number_column
    is_measurement = parsed.count() > len(parsed) / 2 and parsed.n_unique() > _MIN_ROWS
    has_few_words = values.filter(parsed.is_null()).n_unique() <= 5  # such as "<0.5" or "refused"
    if not (_is_mostly_parsed(parsed) or (is_measurement and has_few_words)):
        return Column(_infer_non_numeric_role(cells, values))
    if _compute_match_fraction(values, r"^0\d\d+$") > 0.02:  # Leading zeros indicate a code.
        return Column("identifier" if _is_mostly_unique(cells, values) else "category")
    return _refine_number_role(cells, parsed.drop_nulls(), number_column)


def _infer_typed_column(
    cells: pl.Series, sample: pl.Series, role: Role | None, date_format: str | None
) -> Column:
    dtype = cells.dtype
    if role == "date" and dtype.is_numeric():
        return Column(
            role, day_format=_infer_day_format(cells, cast_to_text(sample), role, date_format, None)
        )
    if role or cells.is_empty():
        return Column(role or "ignored")
    if dtype.is_numeric():
        return _refine_number_role(cells, sample.cast(pl.Float64), Column("number"))
    if dtype.is_temporal():
        return Column("number" if isinstance(dtype, pl.Duration) else "date")
    if isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_numeric():
        lengths = sample.cast(pl.List(dtype.inner)).list.len()
        if lengths.n_unique() == 1 and lengths[0] > 1:
            return Column("embedding")
    if dtype == pl.Binary:
        return Column("ignored")
    return Column("text" if dtype.is_nested() else "category")


def _infer_day_format(
    cells: pl.Series,
    values: pl.Series,
    role: Role | None,
    date_format: str | None,
    reference_column: Column | None,
) -> str:
    """Return the date format of `cells`, or an empty string if they are not dates."""
    if date_format not in (None, "day-first", "month-first") and _is_mostly_parsed(
        dates.parse_dates(values, date_format)
    ):
        return date_format
    if role and _is_mostly_parsed(parsed := values.cast(pl.Float64, strict=False)):
        return dates.infer_numeric_format(parsed) or "seconds"
    formats = dates.infer_day_formats(values)
    if role and not formats and len(values) >= 4:
        raise RarefindError(
            f"Column {cells.name!r} should hold dates, but has cells such as {values[0]!r}. "
            "Give their pattern, as in --date-format %Y%m%d, or another --role."
        )
    if not formats or not (role or _is_mostly_parsed(dates.parse_dates(values, formats[0]))):
        return dates.ISO_FORMAT if role else ""
    if len(formats) > 1:  # The only day above 12 may be outside the sample.
        values = cells.str.replace(r"[T\s]+\d\d?:.*", "").unique(maintain_order=True).head(100_000)
        formats = dates.infer_day_formats(drop_missing(values)) or formats
    prefix = {"day-first": "%d", "month-first": "%m"}.get(date_format or "")
    prefix = prefix or (reference_column.day_format if reference_column else "?")
    preferred = [day_format for day_format in formats if day_format.startswith(prefix)]
    return preferred[0] if preferred else dates.resolve_day_format(values, formats)


def _refine_number_role(cells: pl.Series, sample: pl.Series, column: Column) -> Column:
    """Distinguish measurements from numeric dates, row numbers and ids."""
    if _DATE_NAME_PATTERN.search(cells.name) and (day_format := dates.infer_numeric_format(sample)):
        return Column("date", day_format=day_format)
    if not (sample == sample.round()).all():
        return column
    if _ID_NAME_PATTERN.search(cells.name) and _is_mostly_unique(cells, sample):
        return Column("identifier")
    if _KEY_NAME_PATTERN.search(cells.name):
        return Column("category")
    if len(cells) < _MIN_ROWS or not _is_mostly_unique(cells, sample, 0.98):
        return column
    values = column.parse_cells(cells).drop_nulls().to_numpy()
    if not _is_counter_or_code(values, bool(_CODE_NAME_PATTERN.search(cells.name))):
        return column
    is_serial_date = _SERIAL_DATE_RANGE[0] <= values.min() <= values.max() <= _SERIAL_DATE_RANGE[1]
    return (
        Column("date", day_format="serial")
        if is_serial_date and not _CODE_NAME_PATTERN.search(cells.name)
        else Column("identifier")
    )


def _is_counter_or_code(values: Floats, has_code_name: bool) -> bool:
    """Whether distinct integer `values` fill a range, increase evenly, or are long codes.

    Sorted amounts also increase, and sizes can be long, so those cases need `has_code_name`.
    """
    steps, minimum = np.diff(values), values.min()
    fills_range = np.ptp(values) < 1.1 * len(values)
    is_increasing = steps.min() > 0 and steps.max() <= 30 * np.median(steps) <= 3_000
    has_even_steps = np.mean(steps == steps.min()) > 0.7
    is_long_code = minimum >= 1e7 and int(np.log10(minimum)) == int(np.log10(values.max()))
    return bool(
        fills_range
        or (is_increasing and (has_even_steps or has_code_name))
        or (is_long_code and (has_code_name or minimum >= 1e11))
    )


def _infer_non_numeric_role(cells: pl.Series, values: pl.Series) -> Role:
    if values.is_empty():
        return "category" if len(cells) else "ignored"
    if _compute_match_fraction(values, _IMAGE_PATH_PATTERN) > 0.9 and not _compute_match_fraction(
        values, "://"
    ):
        return "image"
    if _compute_match_fraction(values, _VECTOR_PATTERN) == 1:
        return "embedding"
    mean_word_count = 1 + values.str.count_matches(_WORD_BREAK_PATTERN).to_numpy().mean()
    if mean_word_count >= 2.5 and values.n_unique() > min(100, len(values) / 2):
        return "text"
    if _is_mostly_unique(cells, values) and (
        len(cells) >= _MIN_ROWS or _ID_NAME_PATTERN.search(cells.name)
    ):
        return (
            "text" if mean_word_count >= 1.5 and "name" not in cells.name.lower() else "identifier"
        )
    return "category"


def _is_mostly_parsed(parsed: pl.Series) -> bool:
    """Whether at most 10% of `parsed` is null, or one value out of four or more."""
    return len(parsed) > 0 and parsed.null_count() <= max(0.1 * len(parsed), len(parsed) >= 4)


def _compute_match_fraction(values: pl.Series, pattern: str) -> float:
    return float(values.str.contains(pattern).to_numpy().mean())


def _is_mostly_unique(cells: pl.Series, sample: pl.Series, min_fraction: float = 0.9) -> bool:
    return sample.n_unique() >= min_fraction * len(
        sample
    ) and cells.n_unique() >= min_fraction * len(cells)
