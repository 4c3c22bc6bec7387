"""Parsing formatted dates and times. An ambiguous order of day and month is an error."""

from datetime import date

import polars as pl

from rarefind.errors import RarefindError

ISO_FORMAT = "%Y-%m-%d"
_DAY_FORMATS = (
    *(ISO_FORMAT, "%d-%m-%Y", "%m-%d-%Y", "%d-%m-%y", "%m-%d-%y"),
    *("%d-%B-%Y", "%B-%d-%Y", "%d-%B-%y", "%Y-%B-%d"),
)
_TIME_PATTERN = (
    r"(?i)(?:^|[T\s:,]+)(?<hour>\d\d?):(?<minute>\d\d)(?::(?<second>\d\d(?:[.,]\d+)?))?"
    r"\s*(?<half>[ap]m)?\s*(?:Z|UTC|GMT)?(?:(?<sign>[-+])(?<hours>\d\d):?(?<minutes>\d\d)?)?$"
)
_DATE_PATTERN = (
    r"(?i)^(\p{L}{3,9},? )?(\d{1,4}|\p{L}{3,9})[-/., ]+(\d\d?|\p{L}{3,9})[-/., ]+\d|^\d\d?:\d\d"
    r"|^((19|20)\d\d-\d\d|\p{L}{3,9}[- ]\d{4})$"
)
EPOCH_FORMATS = {
    "serial": (20_000, 70_000, 25_569, 86_400),
    "seconds": (5e8, 4e9, 0, 1),
    "milliseconds": (5e11, 4e12, 0, 1e-3),
}
"""Numeric date formats: (minimum, maximum, value on 1 January 1970, seconds per unit)."""


def parse_dates(cells: pl.Series, day_format: str = ISO_FORMAT) -> pl.Series:
    """Return datetimes, with null for each cell that does not parse. Time zones become UTC.

    >>> str(parse_dates(pl.Series(["31/01/2024 2:30 pm"]), "%d-%m-%Y")[0])
    '2024-01-31 14:30:00'
    """
    if cells.dtype == pl.Time:
        return cells.cast(pl.Duration("us")).cast(pl.Int64).cast(pl.Datetime("us"))
    if isinstance(cells.dtype, pl.Datetime):
        return cells.dt.convert_time_zone("UTC").dt.replace_time_zone(None).dt.cast_time_unit("us")
    if cells.dtype == pl.Date:
        return cells.cast(pl.Datetime("us"))
    cells = cells.cast(pl.String)
    if day_format in EPOCH_FORMATS:
        _, _, origin, unit = EPOCH_FORMATS[day_format]
        milliseconds = ((cells.cast(pl.Float64, strict=False) - origin) * (1e3 * unit)).round()
        return (1e3 * milliseconds).cast(pl.Int64, strict=False).cast(pl.Datetime("us"))
    if day_format not in _DAY_FORMATS:
        return parse_dates(_parse_with_pattern(cells, day_format))
    if (
        day_format == ISO_FORMAT
        and (first_cell := cells.drop_nulls().head(1)).str.contains(r"^\d{4}-").any()
    ):
        time_format = f"{first_cell[0][10]}%H:%M:%S%.f" if len(first_cell[0]) > 10 else ""
        iso_values = cells.str.to_datetime(
            ISO_FORMAT + time_format.replace("%%", " %"), time_unit="us", strict=False
        )
        if iso_values.null_count() == cells.null_count():
            return iso_values
    return (
        cells.to_frame()
        .select(_build_datetime_expression(pl.first(), day_format).alias(cells.name))
        .to_series()
    )


def infer_day_formats(cells: pl.Series) -> list[str]:
    """Return the formats that parse the most `cells`, or an empty list if they are not dates."""
    if 2 * cells.str.contains(_DATE_PATTERN).sum() <= len(cells):
        return []
    if not parse_dates(cells).has_nulls():
        return [ISO_FORMAT]
    null_counts = {
        day_format: parse_dates(cells, day_format).null_count() for day_format in _DAY_FORMATS
    }
    min_null_count = min(null_counts.values())
    return [
        day_format
        for day_format in _DAY_FORMATS
        if null_counts[day_format] == min_null_count < len(cells)
    ]


def infer_numeric_format(values: pl.Series) -> str:
    """Return the numeric date format whose range contains all `values`, or an empty string."""
    if values.is_between(19_000_101, 21_001_231).all():
        return "%Y%m%d"
    matching_formats = (
        name
        for name, (low, high, *_) in EPOCH_FORMATS.items()
        if values.is_between(low, high).all()
    )
    return next(matching_formats, "")


def resolve_day_format(cells: pl.Series, formats: list[str]) -> str:
    """Return the first of the tied `formats`. Raise if they parse `cells` differently."""
    if cells.str.contains(r"^\d+\.\d+\.\d").all():
        return formats[0]  # Dot-separated dates are day-first.
    first_values, last_values = parse_dates(cells, formats[0]), parse_dates(cells, formats[-1])
    ambiguous_cells = cells.filter(first_values.ne_missing(last_values))
    if len(ambiguous_cells):
        raise RarefindError(
            f"In column {cells.name!r}, {ambiguous_cells[0]!r} could have the day or the "
            f"month first. "
            "Say which: --date-format day-first or --date-format month-first"
        )
    return formats[0]


def _parse_with_pattern(cells: pl.Series, pattern: str) -> pl.Series:
    try:
        return cells.str.to_datetime(pattern, time_unit="us", strict=False)
    except pl.exceptions.PolarsError:
        raise RarefindError(
            f"--date-format is day-first, month-first or a pattern such as %Y%m%d, not {pattern!r}."
        ) from None


def _build_datetime_expression(cell: pl.Expr, day_format: str) -> pl.Expr:
    cell = cell.str.strip_chars()
    text = cell.str.replace(_TIME_PATTERN, "").str.replace(
        r"(?i)^(mon|tue|wed|thu|fri|sat|sun)\w*,? ", ""
    )
    text = text.str.replace_all(r"[-/., ]+", "-")
    text = text.str.replace(r"^(\d{4}-\d\d)$", "${1}-01").str.replace(r"^(\p{L}+-\d{4})$", "1-${1}")
    full_year_pattern = r"^\d{4}-" if day_format.startswith("%Y") else r"-\d{4}$"
    day = text.str.to_date(day_format, strict=False)
    if "%Y" in day_format:
        day = pl.when(text.str.contains(full_year_pattern)).then(day)
    day = pl.when((text == "") & (cell != "")).then(date(1970, 1, 1)).otherwise(day)
    time_fields = cell.str.extract_groups(_TIME_PATTERN).struct

    def parse_field(name: str) -> pl.Expr:
        return time_fields[name].str.replace(",", ".").cast(pl.Float64, strict=False).fill_null(0)

    meridiem = time_fields["half"].str.to_lowercase()
    hour = pl.when(meridiem.is_null()).then(parse_field("hour"))
    hours = hour.otherwise(parse_field("hour") % 12 + 12 * (meridiem == "pm"))
    offset_minutes = (60 * parse_field("hours") + parse_field("minutes")) * pl.when(
        time_fields["sign"] == "-"
    ).then(-1).otherwise(1)
    seconds = 3600 * hours + 60 * (parse_field("minute") - offset_minutes) + parse_field("second")
    return day.cast(pl.Datetime("us")) + (seconds * 1e6).round().cast(pl.Duration("us"))
