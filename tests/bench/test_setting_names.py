"""The benchmarks refer to settings by string, which no type checker verifies."""

from dataclasses import fields

from rarefind.bench.pool import ablations, fitting
from rarefind.pool.default.settings import DEFAULT_SETTINGS


def test_ablations_name_existing_settings():
    features = {term.partition(".")[2] for term in ablations.TERMS}
    assert set(ablations.UNSCREENED_FEATURES) <= features
    assert set(ablations.REQUIRED_TERMS) <= set(ablations.TERMS)
    assert set(ablations.DISABLED_VALUES) <= {field.name for field in fields(DEFAULT_SETTINGS)}


def test_fitting_zero_rounds_returns_current_settings():
    for fit_settings in fitting.fit_query_settings, fitting.fit_search_settings:
        values = {row["setting"]: row["fitted"] for row in fit_settings(0, None, 1).rows}
        assert fitting.override_settings(values) == DEFAULT_SETTINGS
