"""The same data, seed and answers give the questions that they gave in commit 178d8c1."""

import pytest

from .snapshots import (
    POOL_VARIANTS,
    apply_tolerance,
    load_expected,
    snapshot_pool_method,
    snapshot_stream_method,
)

EXPECTED = load_expected("questions")


@pytest.mark.parametrize("name", EXPECTED["pool"])
def test_pool_method_asks_released_questions(enter_fixture, name):
    expected = enter_fixture("questions")["pool"][name]
    options = POOL_VARIANTS.get(name, {"method": name})
    assert snapshot_pool_method(**options) == apply_tolerance(expected, 0.02)


@pytest.mark.parametrize("method", EXPECTED["stream"])
def test_stream_method_asks_released_questions(enter_fixture, method):
    expected = enter_fixture("questions")["stream"][method]
    assert snapshot_stream_method(method) == apply_tolerance(expected, 0.02)
