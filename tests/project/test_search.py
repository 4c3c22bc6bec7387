"""Search compares cells by their type, on every backend."""

import polars as pl
import pytest

from rarefind import Project, RarefindError
from rarefind.project.live.run import StreamRunner
from rarefind.sources.spec import SourceSpec

ROWS = {
    "area": ["95", "72", "60000", None],
    "when": ["2024-03-05 00:00", "2024-03-05 17:30", "2024-03-06 01:00", "2024-03-04 23:59"],
    "town": ["Ely", None, "ely", "Rye"],
    "kg": [1.5, 2.5, 3.5, 4.5],
    "note": ["a b c", "d e f", "g h i", "word " * 90 + "needle uid=0"],
}


@pytest.fixture(scope="module", params=["local", "ignored", "cluster", "live"])
def project(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("search") / "p.rarefind"
    pl.DataFrame(ROWS).write_parquet(table := path.with_name("t.parquet"))
    if request.param == "live":
        pl.DataFrame(ROWS).write_csv(table := path.with_name("t.csv"))
        StreamRunner(
            opened := Project.create_live(path, SourceSpec(table), rate=1), print, print
        ).watch_to_end()
    else:
        spec = SourceSpec(table, ignore=("area", "when") * (request.param != "local"))
        opened = Project.create(path, spec, cluster=request.param == "cluster")
    with opened:
        yield opened


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("area>50000", "2"),
        ("area<=95.0", "01"),
        ("when=2024-03-05", "01"),
        ("when>2024-03-05", "2"),
        ("when<=2024-03-05", "013"),
        ("when>=2024-03-06T02:00+05:30", "2"),
        ("town!=ELY", "13"),
        ("area!=95 kg>2", "123"),
        ('town=""', "1"),
        ("uid=0", "3"),
    ],
)
def test_search_terms_match_expected_rows(project, text, ids):
    assert sorted(card.id for card in project.search(text)) == list(ids)
    assert project.backend.search_items(text, 1).total == len(ids)


def test_search_highlights_match_and_suggests_column_name(project):
    assert "needle" in project.search("needle")[0].summary
    assert project.search("area>100")[0].highlights[0] == ("area", "60000")
    with pytest.raises(RarefindError, match="Did you mean 'area'"):
        project.search("aera>5")
