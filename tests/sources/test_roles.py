from datetime import datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rarefind.errors import RarefindError
from rarefind.sources.columns.numbers import parse_numbers
from rarefind.sources.columns.roles import infer_schema

rng = np.random.default_rng(0)
ROW_COUNT = 200
WORDS = ["card", "late", "lost", "refund", "please", "my", "broken", "why", "fee"]


def infer_and_parse(cells, name="x", role=None, **options):
    series = pl.Series(name, cells)
    column = infer_schema([series], {name: role} if role else {}, **options)[name]
    return column.role, column.parse_cells(series).to_list()


@pytest.mark.parametrize(
    ("name", "cells", "role"),
    [
        ("x", np.arange(ROW_COUNT), "identifier"),
        ("x", rng.permutation(ROW_COUNT) + 5000, "identifier"),
        ("order", np.cumsum(rng.integers(1, 9, ROW_COUNT)), "identifier"),
        ("phone", rng.integers(10**9, 10**10, ROW_COUNT), "identifier"),
        ("orderId", rng.choice(10**5, ROW_COUNT, replace=False), "identifier"),
        ("x", [rng.bytes(8).hex() for _ in range(ROW_COUNT)], "identifier"),
        ("store_id", rng.integers(9, size=ROW_COUNT), "category"),
        ("price", rng.choice(10**6, ROW_COUNT, replace=False), "number"),
        ("price", np.unique(rng.lognormal(10, 1, ROW_COUNT).astype(int)), "number"),
        ("refractive index", rng.choice(10**6, ROW_COUNT, replace=False), "number"),
        ("age", rng.integers(18, 90, ROW_COUNT), "number"),
        ("x", np.sort(rng.random(ROW_COUNT)), "number"),
        ("x", ["1.5", "2", "n/a", "?", "#DIV/0!", "-", "7"], "number"),
        ("x", [f"{x:.2f}" if x > 0.3 else "<0.3" for x in rng.random(ROW_COUNT)], "number"),
        ("x", ["2024-01", "2023-12"], "date"),
        ("x", ["Jan 2024", "March 2023"], "date"),
        ("x", ["NA", "DE", "NA", "FR"], "category"),
        ("x", ["01234", "90210", "01234", "10001"], "category"),
        ("x", rng.choice(["1", "2", "3", "5more"], ROW_COUNT), "category"),
        ("x", rng.choice(["Married with no children", "Never was married"], ROW_COUNT), "category"),
        ("x", [" ".join(rng.choice(WORDS, 6)) for _ in range(ROW_COUNT)], "text"),
        (
            "x",
            ["".join(rng.choice(list("银行卡丢失退款请问"), 9)) for _ in range(ROW_COUNT)],
            "text",
        ),
        ("x", [f"10.0.{n % 3}.1" for n in range(ROW_COUNT)], "category"),
        ("x", [f"1.{n % 3}.{n % 5}" for n in range(ROW_COUNT)], "category"),
        ("x", [f"photos/{n}.JPG" for n in range(ROW_COUNT)], "image"),
        ("x", [str(row.tolist()) for row in rng.normal(size=(ROW_COUNT, 8))], "embedding"),
        ("created_at", 1_700_000_000 + rng.integers(10**7, size=ROW_COUNT), "date"),
        ("x", [None] * 50_000 + [1.5, 2.5], "number"),
        ("x", [None, None], "ignored"),
    ],
)
def test_inferred_role_is_same_for_typed_and_string_cells(name, cells, role):
    assert infer_and_parse(cells, name)[0] == role
    assert infer_and_parse(pl.Series(cells).cast(pl.String), name)[0] == role


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234", "12"], [1234, 12]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["-$5", "(40)", "\u22123", "1e3"], [-5, -40, -3, 1000]),
        (["7 kg", "8.5kg", "9"], [7, 8.5, 9]),
        (["12%", "0.5 %"], [12, 0.5]),
        (["1", "2", "3", "4.5", "1,2,3"], [1, 2, 3, 4.5, None]),
    ],
)
def test_formatted_numbers_are_parsed(cells, values):
    assert infer_and_parse(cells) == ("number", values)


def test_numbers_with_mixed_units_are_categorical():
    assert infer_and_parse(["7 kg", "300 g", "2 kg", "40 g"])[0] == "category"


def test_format_is_inferred_from_single_cell_outside_sample():
    assert infer_and_parse(["12"] * 50_000 + ["0,5"])[1][-1] == 0.5
    assert infer_and_parse(["01/02/2024"] * 50_000 + ["01/13/2024"])[1][0] == datetime(2024, 1, 2)


@given(st.floats(-1e12, 1e12), st.sampled_from([",.", ".,", " ,", "'."]))
def test_parse_numbers_round_trips_with_any_separators(number, marks):
    text = f"{number:,.3f}".translate(str.maketrans(",.", marks))
    assert parse_numbers(pl.Series([text]), marks[1])[0] == float(f"{number:.3f}")


@pytest.mark.parametrize(
    "cell",
    [
        "2024-01-31 14:05:00",
        "2024-01-31T14:05",
        "2024-01-31T14:05:00.000Z",
        "2024-01-31T16:05:00+02:00",
        "2024/1/31 14:05",
        "31.01.2024 14:05",
        "1/31/2024 2:05 PM",
        "Jan 31, 2024 2:05pm",
        "Wed, 31 Jan 2024 09:05:00 -0500",
        "31/Jan/2024:14:05:00 +0000",
        "31 January 2024 14:05",
    ],
)
def test_formatted_datetimes_are_parsed(cell):
    assert infer_and_parse([cell, "n/a", cell]) == (
        "date",
        [(expected := datetime(2024, 1, 31, 14, 5)), None, expected],
    )


def test_role_incompatible_with_cells_raises_error():
    for role in ("number", "date", "embedding"):
        with pytest.raises(RarefindError, match="Column 'x'"):
            infer_and_parse(["red", "green", "blue", "red"], role=role)


def test_date_format_pattern_parses_custom_dates():
    assert infer_and_parse(["2024|031"], date_format="%Y|%j") == ("date", [datetime(2024, 1, 31)])
