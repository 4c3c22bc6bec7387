"""Every serialisation of one table gives the same roles, features and fingerprints."""

import csv
import gzip
import io
import re
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rarefind.errors import RarefindError
from rarefind.features.prepare import prepare
from rarefind.sources.open import open_source
from rarefind.sources.spec import SourceSpec
from rarefind.sources.text.delimited import Splitter

rng = np.random.default_rng(0)
ORDERS = pl.DataFrame(
    {
        "id": range(1001, 1031),
        "day": [date(2024, 1, 1) + timedelta(int(n)) for n in rng.integers(300, size=30)],
        "country": rng.choice(["NA", "DE", "FR"], 30),
        "city": rng.choice(["Zürich", "São Paulo", "Paris, TX"], 30),
        "zip": rng.choice(["01234", "00501", "90210"], 30),
        "amount": [None if n == 4 else x for n, x in enumerate(rng.lognormal(7, 1, 30).round(2))],
        "count": rng.integers(-3, 3000, 30),
        "paid": rng.random(30) < 0.5,
    }
)


def format_csv(separator=",", format_number=str, day_format="%Y-%m-%d", **options):
    def format_cell(cell):
        if isinstance(cell, date):
            return cell.strftime(day_format)
        return format_number(cell) if type(cell) in (int, float) else cell

    buffer = io.StringIO()
    writer = csv.writer(buffer, delimiter=separator, lineterminator="\n", **options)
    writer.writerow(ORDERS.columns)
    writer.writerows([row[0], *map(format_cell, row[1:])] for row in ORDERS.rows())
    return buffer.getvalue()


def format_german_number(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


REFERENCE_CSV = format_csv()
HEADER, BODY = REFERENCE_CSV.split("\n", 1)
CSV_VARIANTS = {
    "semicolons": format_csv(";"),
    "tabs": format_csv("\t"),
    "bars": format_csv("|"),
    "all quoted": format_csv(quoting=csv.QUOTE_ALL),
    "decimal commas and thousands points": format_csv(";", format_german_number),
    "quoted decimal commas": format_csv(",", format_german_number),
    "thousands commas": format_csv(format_number="{:,}".format),
    "thousands spaces": format_csv(";", lambda n: format_german_number(n).replace(".", "\u202f")),
    "currency": format_csv(format_number="${}".format),
    "day first": format_csv(day_format="%d/%m/%Y"),
    "month first": format_csv(day_format="%m/%d/%y"),
    "month name": format_csv(day_format="%d %b %Y"),
    "windows": REFERENCE_CSV.replace("\n", "\r\n"),
    "old mac": REFERENCE_CSV.replace("\n", "\r"),
    "byte-order mark": REFERENCE_CSV.encode("utf-8-sig"),
    "utf-16": REFERENCE_CSV.encode("utf-16"),
    "windows-1252": REFERENCE_CSV.encode("cp1252"),
    "title": "Orders, first half\n\n" + REFERENCE_CSV,
    "padded title": "Orders,,,,,,,\nExported,2024-01-01,,,,,,\n" + REFERENCE_CSV,
    "separator line": "sep=;\n" + format_csv(";"),
    "units": f"{HEADER}\n,,,,,EUR,pieces,\n{BODY}",
    "dashes": f"{HEADER}\n,,,,,-,-,\n{BODY}",
    "total": REFERENCE_CSV + "Total,,,,,123.5,99,\n",
    "empty rows": REFERENCE_CSV.replace("\n", "\n\n,,,,,,,\n  \n", 3),
    "spaces": format_csv(";").replace(";", " ; "),
    "spaces before quotes": REFERENCE_CSV.replace(',"', ', "'),
    "trailing separator": REFERENCE_CSV.replace("\n", ",\n"),
    "header case": f"{HEADER.upper()}\n{BODY}",
    "repeated header": REFERENCE_CSV.replace("\n1010,", f"\n{HEADER}\n1010,"),
    "no last line end": REFERENCE_CSV.rstrip(),
    **{
        f"stray {word}": REFERENCE_CSV.replace(",,", f",{word},")
        for word in ("n/a", "?", "#DIV/0!")
    },
}


@pytest.fixture
def read_source(tmp_path):
    def write_and_open(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return open_source(SourceSpec(tmp_path / name, **options))

    return write_and_open


@pytest.fixture(scope="module")
def reference_source(tmp_path_factory):
    file = tmp_path_factory.mktemp("clean") / "orders.csv"
    file.write_text(REFERENCE_CSV, encoding="utf-8")
    return open_source(SourceSpec(file))


def assert_sources_equal(source, reference_source):
    assert list(source.roles.values()) == list(reference_source.roles.values())
    np.testing.assert_array_equal(
        prepare(source).vectors.values, prepare(reference_source).vectors.values
    )
    np.testing.assert_array_equal(
        source.compute_fingerprints(), reference_source.compute_fingerprints()
    )


def test_reference_csv_has_expected_values(reference_source):
    expected = ORDERS.drop("id").cast({"day": pl.Datetime, "count": float, "paid": str})
    values = reference_source.read_values(range(30)).with_columns(pl.col("paid").str.to_lowercase())
    assert values.equals(expected)
    assert reference_source.roles["id"] == "identifier"
    assert reference_source.notes == []


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variant_equals_reference(variant, read_source, reference_source):
    assert_sources_equal(read_source(CSV_VARIANTS[variant]), reference_source)


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "json", "xlsx", "csv.gz"])
def test_file_format_equals_reference(suffix, read_source, reference_source):
    buffer = io.BytesIO()
    if suffix == "csv.gz":
        buffer.write(gzip.compress(REFERENCE_CSV.encode()))
    else:
        writer = {"jsonl": "ndjson", "xlsx": "excel"}.get(suffix, suffix)
        getattr(ORDERS, f"write_{writer}")(buffer)
    assert_sources_equal(
        read_source(buffer.getvalue(), f"orders.{suffix.upper()}"), reference_source
    )


def test_headerless_table_keeps_first_row(read_source, reference_source):
    source = read_source(BODY)
    assert source.names[:2] == ["column_1", "column_2"]
    np.testing.assert_array_equal(
        prepare(source).vectors.values, prepare(reference_source).vectors.values
    )


@pytest.mark.parametrize(
    ("content", "names", "first"),
    [
        ("p,x,s\ne,x,s\ne,b,s\np,x,y\n", ["column_1", "column_2", "column_3"], ("p", "x", "s")),
        ("cap,odor\ne,x\ne,b\np,x\n", ["cap", "odor"], ("e", "x")),
        ("AB  0.4  0.2\nCD  0.1  0.5 \nEF 0.3 0.9\n", None, ("AB", "0.4", "0.2")),
        ("0,1,2\n0.5,0.1,0.7\n0.2,0.9,0.3\n", ["0", "1", "2"], ("0.5", "0.1", "0.7")),
        ("town,2019,2020\nEly,7,3\nRye,5,9\n", ["town", "2019", "2020"], ("Ely", "7", "3")),
        (",a,a\n0,5,6\n1,7,9\n", ["column_1", "a", "a_2"], ("0", "5", "6")),
        ('"a","b"\n"r1",5,6\n"r2",7,9\n', ["row", "a", "b"], ("r1", "5", "6")),
        ("a,b,c\n1\n2,3,4\n5,6,7\n", ["a", "b", "c"], ("1", None, None)),
        ('size,n\n5" nail,1\n6" nail,2\n', ["size", "n"], ('5" nail', "1")),
        ("text\nHello there, you\nIt broke\nWhere is it\n", ["text"], ("Hello there, you",)),
        ("My report\n\ntext\nIt broke again today\nWhere?\n", ["text"], ("It broke again today",)),
        ("^a.*$,*\n1,2\n3,5\n", ["^a.*$_", "*_"], ("1", "2")),
        ("Tool,XY\nUser,Ann\n\nx,y\n1,2\n3,4\n5,7\n3,3\n", ["x", "y"], ("1", "2")),
        ("title\n" + "Report 7\n" * 20, ["title"], ("Report 7",)),
        ("at\n" + "2024-01-31 12:00\n" * 20, ["at"], ("2024-01-31 12:00",)),
        ("sep=,\ntext\nIt broke again\nWhere?\n", ["text"], ("It broke again",)),
        ("age,job\n?,nurse\n31,cook\n40,cook\n", ["age", "job"], ("?", "nurse")),
        ("?,nurse\n31,cook\n40,nurse\n22,cook\n", ["column_1", "column_2"], ("?", "nurse")),
    ],
)
def test_header_and_first_row_are_detected(content, names, first, read_source):
    source = read_source(content)
    assert source.take([0]).row(0) == first
    assert source.names == (names or source.names)
    assert len(prepare(source).vectors) == len(source)


@pytest.mark.parametrize(
    ("content", "message", "options", "value"),
    [
        ("a;b\n1.234;x\n5.678;y\n", "'1.234'.*--decimal", {"decimal": ","}, 1234),
        ("a;b\n1,234;x\n5,678;y\n", "'1,234'.*--decimal", {"decimal": ","}, 1.234),
        ("a\tb\n1,234\tx\n5,678\ty\n", "'1,234'.*--decimal", {"decimal": "."}, 1234),
        ("amount\n1,5\n2,25\n3,5\n", "--separator", {"separator": ";"}, 1.5),
        ("a,b\n01/02/2024,x\n03/04/2024,y\n", "--date-format", {"date_format": "day-first"}, 2),
        ("a,b\n1,Привет\n".encode("utf-16-le"), "--encoding", {"encoding": "utf-16-le"}, 1),
    ],
)
def test_ambiguous_input_error_names_resolving_option(
    content, message, options, value, read_source
):
    with pytest.raises(RarefindError, match=message):
        assert read_source(content * (5 if "encoding" in options else 1)).roles
    first = read_source(content, **options).read_values([0]).item(0, 0)
    assert getattr(first, "month", first) == value


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "a.csv is empty"),
        ("x,y\n", "a.csv", "no rows"),
        ("x,y\n" + "1,2\n" * 300 + "1,2,3\n", "a.csv", "Line 302 of a.csv has 3 fields"),
        ('x,y\n1,a\n5,c\n7,d\n2,"b\n3,c\n', "a.csv", "Line 5 of a.csv opens a quote"),
        ('{"x": 1}\n{"x": \n', "a.jsonl", "Line 2 of a.jsonl"),
        (gzip.compress(REFERENCE_CSV.encode())[:-30], "a.csv.gz", "damaged or cut short"),
        ("x,y\n1,2\n", "a.parquet", "cannot be read as .parquet"),
        ("x,y\n1,2\n", "a.xlsx", "cannot be read as .xlsx"),
        ("x,y\n1,2\n", "a.npy", "not a plain NumPy array"),
        ("x,y\n1,2\n", "a.npz", "not an archive"),
    ],
)
def test_corrupt_file_raises_one_line_error(content, name, message, read_source):
    with pytest.raises(RarefindError, match=re.escape(message)) as raised:
        read_source(content, name)
    assert "\n" not in str(raised.value)


def test_skipped_rows_and_unreadable_cells_are_reported(read_source):
    notes = " ".join(
        read_source("Orders\n" + REFERENCE_CSV.replace(",,", ",about 5,") + "Sum,,,,,1,2,\n").notes
    )
    assert all(part in notes for part in ("'Orders'", "'about 5'", "'Sum 1 2'"))


def test_text_file_has_one_item_per_line(read_source):
    lines = ['"Hello, he said', "the card is lost, help me", "why is it so", "where is my money"]
    assert (
        read_source("\n".join(lines), "tickets.txt").take(range(4)).to_series().to_list() == lines
    )


def test_json_lines_support_nesting_and_mixed_types(read_source):
    source = read_source(
        '{"a": {"b": 1}, "c": 2}\n{"a": {"b": NaN}, "c": "n/a"}\n{"c": 2.5}\n', "a.jsonl"
    )
    assert source.sample_values(9).to_dict(as_series=False) == {
        "a.b": [1, None, None],
        "c": [2, None, 2.5],
    }


def test_workbook_keeps_precision_and_skips_notes_sheet(read_source):
    import xlsxwriter

    buffer, table = io.BytesIO(), pl.DataFrame({"x": rng.random(40) * 1e-11, "y": rng.random(40)})
    with xlsxwriter.Workbook(buffer) as workbook:
        workbook.add_worksheet("Read me").write(0, 0, "Measured in May")
        table.write_excel(workbook, "Data", position="C4")
    np.testing.assert_allclose(
        read_source(buffer.getvalue(), "a.xlsx").sample_values(99), table, rtol=1e-14
    )
    with pytest.raises(RarefindError, match=r"Read me, Data\. Name one with --sheet"):
        read_source(buffer.getvalue(), "a.xlsx", sheet="Results")


@given(st.lists(st.lists(st.text('ab ,"\n', max_size=5), min_size=2, max_size=2), min_size=1))
def test_both_splitter_parsers_match_csv_module(rows):
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(rows)
    expected = [tuple(cell.strip() or None for cell in row) for row in rows]
    splitter = Splitter(",", ["x", "y"])
    assert splitter._parse_with_polars(buffer.getvalue()).rows() == expected
    fallback_rows = splitter._parse_with_csv_module(
        io.StringIO(buffer.getvalue()).readlines(), True, []
    )
    assert [tuple(cell.strip() or None for cell in row) for row in fallback_rows] == expected


def test_multiline_cell_spans_chunks(read_source, monkeypatch):
    monkeypatch.setattr("rarefind.sources.text.file_reader.CHUNK_SIZE", 50_001)
    table = pl.DataFrame({"n": map(str, range(9_000)), "text": ["a line\n" * 20 + "end"] * 9_000})
    assert pl.concat(read_source(table.write_csv()).iter_batches()).equals(table)
