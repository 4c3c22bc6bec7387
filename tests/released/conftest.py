import pytest

from .snapshots import copy_fixture, load_expected

collect_ignore_glob = ["generate*.py"]  # They import internal names of commit 178d8c1.


@pytest.fixture
def enter_fixture(tmp_path, monkeypatch):
    """Return a function that changes to a copy of a fixture and returns its expected values."""

    def change_directory(name):
        monkeypatch.chdir(copy_fixture(name, tmp_path))
        return load_expected(name)

    return change_directory
