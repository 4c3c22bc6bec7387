"""Parsing formatted numbers: `1,234.5`, `1.234,5`, `1 234,5`, `$12`, `(40)`, `7 kg`."""

import polars as pl

from rarefind.errors import RarefindError

_UNIT_PATTERN = r"[\p{L}%°\p{Sc}][\p{L}/°23]{0,5}$"
_DECIMAL_POINT_PATTERN = (
    r"^-?(\d*\.(\d{1,2}|\d{4,})|0\.\d+)$"  # This point cannot be a thousands mark.
)
_NUMBER_PATTERNS = {
    ".": r"^[-+]?(\d+|[1-9]\d{0,2}([, ']\d{3})+|[1-9]\d?(,\d\d)+,\d{3})?(\.\d*)?([eE][-+]?\d+)?$",
    ",": r"^[-+]?(\d+|[1-9]\d{0,2}([. ']\d{3})+)?(,\d*)?([eE][-+]?\d+)?$",
}


def parse_numbers(cells: pl.Series, decimal: str = ".", unit: str = "") -> pl.Series:
    """Return floats, with null for each cell that is not a number.

    >>> parse_numbers(pl.Series(["1.234,5", "(7)", "12 €", "n/a"]), decimal=",").to_list()
    [1234.5, -7.0, 12.0, None]
    """
    normalised = cells if decimal == "." else cells.str.replace_many([".", ","], ["_", "."])
    numbers = normalised.cast(pl.Float64, strict=False)
    if numbers.null_count() == cells.null_count():
        return numbers
    formatted_indices = (numbers.is_null() & cells.is_not_null()).arg_true()
    text = (
        cells.gather(formatted_indices)
        .str.normalize("NFKC")
        .str.strip_chars()
        .str.strip_suffix(unit)
        .str.replace_all(r"\s*\p{Sc}\s*|\s+$", "")
        .str.replace_many(["\u2212", "\u2019"], ["-", "'"])
        .str.replace(r"^\((.+)\)$", "-${1}")
    )
    digits = text.str.replace_all(rf"[^\deE+\-{decimal}]", "").str.replace(",", ".", literal=True)
    values = digits.cast(pl.Float64, strict=False).set(
        ~text.str.contains(_NUMBER_PATTERNS[decimal]), None
    )
    return numbers.scatter(formatted_indices, values)


def infer_unit(cells: pl.Series) -> str:
    """Return the unit suffix if most `cells` have one and it is always the same, or else ''."""
    if not cells.str.contains(r"[^\d.,]$|m[23]$").any():
        return ""
    units = (
        cells.str.normalize("NFKC")
        .str.extract(rf"^[-+(]?[\d.,' ]*\d ?({_UNIT_PATTERN})")
        .drop_nulls()
    )
    return str(units[0]) if 2 * len(units) > len(cells) and units.n_unique() == 1 else ""


def infer_decimal_marks(cells: pl.Series, unit: str) -> set[str]:
    """Return the decimal marks that parse the most `cells`: both, if there is a tie."""
    if (
        not cells.str.contains(",", literal=True).any()
        and cells.str.contains(_DECIMAL_POINT_PATTERN).any()
    ):
        return {"."}
    if not cells.str.contains("[.,]").any():
        return {".", ","}
    null_counts = {mark: parse_numbers(cells, mark, unit).null_count() for mark in ".,"}
    return {mark for mark in null_counts if null_counts[mark] == min(null_counts.values())}


def check_decimal_mark(cells: pl.Series, unit: str) -> None:
    """Raise if the value of any of `cells` depends on the choice of decimal mark."""
    ambiguous_cells = cells.filter(
        parse_numbers(cells, ".", unit) != parse_numbers(cells, ",", unit)
    )
    if len(ambiguous_cells):
        raise RarefindError(
            f"In column {cells.name!r}, {ambiguous_cells[0]!r} could have a decimal mark or "
            f"a thousands "
            "mark. Name the decimal mark: --decimal . or --decimal ,"
        )
