"""A project of format 2, with every kind of log entry, opens as it did in commit 178d8c1.

The expected values differ from that release in the history's wording of decisions and imports, its
count for an undone withdrawal, and an export's name for the unnamed owner.
"""

import sqlite3
from contextlib import chdir, closing

import pytest

from .snapshots import DATA_DIRECTORY, copy_fixture, load_expected, snapshot_team_project

EXPECTED = load_expected("team")
ENTRY_KINDS = """label skip junk clear rename merge mark key role describe invite overlap pass guess
withdraw undo ask move audit end_audit append relink"""


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    with chdir(copy_fixture("team", tmp_path_factory.mktemp("team"))):
        return snapshot_team_project()


@pytest.mark.parametrize("section", EXPECTED)
def test_team_project_opens_with_released_state(snapshot, section):
    assert snapshot[section] == EXPECTED[section]


def test_team_fixture_has_every_entry_kind_of_format_2():
    uri = (DATA_DIRECTORY / "team" / "team.rarefind").as_uri()
    with closing(sqlite3.connect(f"{uri}?mode=ro", uri=True)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (2,)
        kinds = {kind for (kind,) in database.execute("SELECT kind FROM log")}
    assert kinds == set(ENTRY_KINDS.split())
