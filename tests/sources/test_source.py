import os

import numpy as np
import polars as pl
import pytest

from rarefind.errors import RarefindError
from rarefind.kinds import detect_kind
from rarefind.sources import cells, readers
from rarefind.sources.open import open_source
from rarefind.sources.spec import SourceSpec

CSV_TEXT = "key,size,kind,truth\n007,1.5,cat,a\n008,2.25,dog,b\n009,n/a,cat,a\n"


@pytest.fixture
def csv_file(tmp_path):
    (tmp_path / "pets.csv").write_text(CSV_TEXT)
    return tmp_path / "pets.csv"


def test_source_preserves_raw_cells_and_ids(csv_file):
    source = open_source(SourceSpec(csv_file, id="KEY", labels="Truth"))
    assert source.read_ids().to_list() == ["007", "008", "009"]
    assert source.take([2, 0, 2])["size"].to_list() == ["n/a", "1.5", "n/a"]
    assert list(source.roles.values()) == ["identifier", "number", "category", "ignored"]
    assert open_source(SourceSpec(csv_file)).read_ids() is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ignore": ["truht"]}, "no column 'truht'. Did you mean 'truth'"),
        ({"id": "kind"}, "The id 'cat' repeats"),
        ({"roles": {"kind": "colour"}}, "'colour' is not a role"),
        ({"encoding": "klingon"}, "--encoding 'klingon' is unknown"),
        ({"encoder": "pixels"}, "no column of image"),
        ({"appended": ["nowhere.csv"]}, "no file or folder at nowhere.csv"),
    ],
)
def test_invalid_option_raises_error_naming_it(csv_file, options, message):
    with pytest.raises(RarefindError, match=message):
        source = open_source(SourceSpec(csv_file, **options))
        source.read_ids(), detect_kind(source).resolve_spec(source)


def test_fingerprints_match_released_values(csv_file):
    """Existing projects store these values."""
    assert open_source(SourceSpec(csv_file)).compute_fingerprints()[:2].tolist() == [
        3727140537000805287,
        11008129404715080109,
    ]


def test_fingerprints_are_invariant_to_order_and_formatting(csv_file):
    names = ["key", "size", "kind"]
    before = open_source(SourceSpec(csv_file)).compute_fingerprints(names)
    csv_file.write_text("Kind;more;SIZE;key\ncat;x;;009\ncat;y;1,50;007\ndog;z;2,26;008\n")
    after = open_source(SourceSpec(csv_file)).compute_fingerprints(names)
    assert after[:2].tolist() == before[[2, 0]].tolist()
    assert after[2] not in before


def test_swapping_two_cells_changes_the_fingerprint(csv_file):
    csv_file.write_text("a,b\n1,2\n2,1\n1,2\n")
    first, swapped, copy = open_source(SourceSpec(csv_file)).compute_fingerprints()
    assert first == copy != swapped


def test_appended_table_is_matched_by_name_and_parsed_with_its_format(csv_file, tmp_path):
    (tmp_path / "more.csv").write_text("KIND;Size;key;seen\nemu;40,5;010;today\n")
    spec = SourceSpec(csv_file, id="key", labels="truth", appended=[tmp_path / "more.csv"])
    source = open_source(spec)
    assert source.read_values([3, 0]).rows() == [(40.5, "emu"), (1.5, "cat")]
    assert pl.concat(source.iter_batches()).row(3) == ("010", "40,5", "emu", None, "today")
    assert source.column("truth").to_list() == ["a", "b", "a", None]
    assert source.read_ids()[3] == "010"
    base_source = open_source(SourceSpec(csv_file, id="key", labels="truth"))
    assert source.compute_fingerprints()[:3].tolist() == base_source.compute_fingerprints().tolist()


def test_resolved_roles_persist_after_data_change(csv_file):
    spec = SourceSpec.from_json(open_source(SourceSpec(csv_file)).resolve_spec().to_json())
    csv_file.write_text("key,size,kind,truth\n7,1,1,a\n8,2,2,b\n")
    assert open_source(spec).roles["kind"] == "category"


def test_cache_is_reused_until_file_changes(csv_file, tmp_path, monkeypatch):
    cache = tmp_path / "cache"
    first = open_source(SourceSpec(csv_file), cache)
    with monkeypatch.context() as patch:
        patch.setitem(readers.READERS, ".csv", None)
        assert open_source(SourceSpec(csv_file), cache).cache_key == first.cache_key
    csv_file.write_text(CSV_TEXT.replace("1.5", "7.5"))
    os.utime(csv_file, ns=(1, 1))
    second = open_source(SourceSpec(csv_file), cache)
    assert second.cache_key != first.cache_key
    assert second.read_values([0])["size"][0] == 7.5
    assert len(list(cache.glob("*/"))) == 1


def test_partitioned_parquet_is_one_table(tmp_path, monkeypatch):
    monkeypatch.setattr(cells, "PART_CELLS", 1)
    table = pl.DataFrame({"x": np.random.default_rng(0).random(5_000)})
    for night, part in enumerate([table[:2_500], table[2_500:].with_columns(extra=1)]):
        part.write_parquet(tmp_path / "sky [1]" / f"night={night}" / "0.parquet", mkdir=True)
    (tmp_path / "sky [1]" / "_SUCCESS").touch()
    source, rows = open_source(SourceSpec(tmp_path / "sky [1]")), [4_999, 0, 2_499, 2_500, 1_000]
    assert source.take(rows)["x"].equals(table["x"][rows])
    assert source.take(rows)["night"].to_list() == ["1", "0", "0", "1", "0"]
    assert pl.concat(source.iter_batches())["extra"].null_count() == 2_500
    assert source.take([]).columns == source.names
    assert len(open_source(SourceSpec(tmp_path / "*" / "*=1" / "*.parquet"))) == 2_500
