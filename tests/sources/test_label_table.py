import pytest

from rarefind import RarefindError
from rarefind.sources.label_table import LabelTable
from rarefind.sources.spec import SourceSpec


@pytest.fixture
def open_table(tmp_path):
    def write_and_open(text, **names):
        (tmp_path / "labels.csv").write_text(text)
        return LabelTable(SourceSpec(str(tmp_path / "labels.csv")), **names)

    return write_and_open


def test_label_table_prefers_given_headers_in_any_letter_case(open_table):
    text = "File,Serial,Label,Kind\na.png,007,1,dent\n"
    assert open_table(text).require_columns() == ("File", "Label")
    table = open_table(text, id_names=[None, "SERIAL"], label_names=["kind"])
    assert table.require_columns() == ("Serial", "Kind")
    assert table.read_text("Serial").to_list() == ["007"]
    assert table.read_text(table.find_column("group")).to_list() == [None]


def test_require_columns_lists_headers_if_label_column_is_missing(open_table):
    with pytest.raises(RarefindError, match=r"labels\.csv needs .* It has: id, size\."):
        open_table("id,size\na,1\n").require_columns()


def test_read_times_parses_decimal_commas_and_dates(open_table):
    table = open_table("start;time\n0,5;1970-01-02 00:00:01\n2,25;1970-01-02 00:00:03\n")
    assert table.read_times("start").to_list() == [0.5, 2.25]
    assert table.read_times("time", is_dated=True).to_list() == [86_401, 86_403]
