import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.preprocessing import scale

from rarefind.features import scaling
from rarefind.features.scaling import Scaler, compute_scaled_deviations
from rarefind.features.vectors import Block

rng = np.random.default_rng(0)
VALUES = rng.lognormal(size=(201, 4))


def test_scaler_matches_asinh_formula():
    deviations = VALUES - np.median(VALUES, axis=0)
    scales = [np.median(np.abs(column[column != 0])) for column in deviations.T]
    expected = scale(np.arcsinh(deviations / scales))
    assert Scaler().fit_transform(VALUES) == pytest.approx(expected, abs=1e-4)
    assert Scaler(compress=False).fit_transform(VALUES) == pytest.approx(scale(VALUES), abs=1e-4)


@given(power=st.integers(-20, 20), shift=st.floats(-10, 10))
def test_scaler_is_invariant_to_shift_and_scale(power, shift):
    transformed = (VALUES + shift) * 10.0**power
    assert Scaler().fit_transform(transformed) == pytest.approx(
        Scaler().fit_transform(VALUES), abs=1e-3
    )


@given(
    arrays(
        np.float32,
        (6, 2),
        elements=st.sampled_from(list(np.float32([0, 1e-45, 1, -3.4e38, 3.4e38]))),
    ),
    st.booleans(),
    st.sampled_from(["number", "embedding"]),
)
def test_scaler_gives_finite_distances_for_finite_values(values, compress, kind):
    scaled = Scaler([Block("x", kind, 0, 2)], compress).fit(values[:4]).transform(values)
    assert np.isfinite(np.square(scaled).sum())


def test_scaler_zeroes_constant_column_and_keeps_unsampled_outlier(monkeypatch):
    monkeypatch.setattr(scaling, "FIT_SAMPLE_SIZE", 20)
    values = np.full((5000, 2), 7.0)
    values[1234, 1] = 7.5
    scaled = Scaler().fit_transform(values)
    assert np.flatnonzero(scaled).tolist() == [2 * 1234 + 1]
    assert scaled.max() > 3


def test_scaler_limits_total_variance_of_wide_embedding():
    values = np.hstack([VALUES, 50 * rng.normal(size=(201, 300))])
    blocks = [*(Block("n", "number", i, i + 1) for i in range(4)), Block("t", "embedding", 4, 304)]
    variance = Scaler(blocks).fit_transform(values).var(axis=0)
    assert [variance[:4].sum(), variance[4:].sum()] == pytest.approx([4, 3], rel=1e-3)


def test_compiled_asinh_matches_numpy():
    magnitudes = np.r_[0, np.geomspace(1e-30, 1e11, 5000)]
    values = np.array([magnitudes, -magnitudes], np.float32)
    zeros, ones = np.zeros(len(magnitudes), np.float32), np.ones(len(magnitudes), np.float32)
    compressed = compute_scaled_deviations(values, zeros, ones, ones > 0)
    np.testing.assert_allclose(compressed, np.arcsinh(values.astype(float)), rtol=1e-6, atol=2e-7)
    np.testing.assert_array_equal(compute_scaled_deviations(values, zeros, ones, ones < 0), values)
