from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import estimator_checks

from rarefind.errors import RarefindError
from rarefind.features.encoding import TableEncoding
from rarefind.features.scaling import Scaler
from rarefind.features.vectorizer import Vectorizer
from rarefind.features.vectors import Block, Vectors
from rarefind.storage import archive

rng = np.random.default_rng(0)
WORDS = ["card", "late", "lost", "refund", "please", "my", "broken", "why", "fee"]
RECORDS = [
    {
        "size": None if n == 3 else float(rng.normal()),
        "count": int(rng.integers(5)),
        "pet": None if n == 5 else str(rng.choice(["cat", "dog", "NA"])),
        "tame": bool(n % 2),
        "seen": None if n == 7 else datetime(2024, 1, 1) + timedelta(hours=int(rng.integers(900))),
        "note": " ".join(rng.choice(WORDS, 6)),
        "vector": rng.normal(size=3).tolist(),
    }
    for n in range(150)
]
FRAME = pl.DataFrame(RECORDS)


@pytest.fixture(scope="module")
def fitted_vectorizer():
    return Vectorizer().fit(FRAME)


@pytest.mark.parametrize(
    "data",
    [
        pd.DataFrame(RECORDS),
        pd.DataFrame(RECORDS).convert_dtypes(),
        pd.DataFrame(RECORDS).astype({"pet": "category", "size": object}),
        pd.DataFrame(RECORDS).assign(seen=lambda frame: frame.seen.dt.tz_localize("UTC")),
        FRAME.lazy(),
        FRAME.to_dict(as_series=False),
        RECORDS,
    ],
    ids=["pandas", "nullable", "objects", "time zone", "lazy", "columns", "records"],
)
def test_vectors_are_independent_of_container_type(data, fitted_vectorizer):
    np.testing.assert_array_equal(
        Vectorizer().fit_transform(data), fitted_vectorizer.transform(FRAME)
    )


def test_transform_of_one_record_matches_batch_row(fitted_vectorizer):
    rows = np.vstack([fitted_vectorizer.transform(record) for record in RECORDS[:9]])
    np.testing.assert_allclose(rows, fitted_vectorizer.transform(FRAME)[:9], atol=1e-6)


def test_columns_are_matched_by_name(fitted_vectorizer):
    other = FRAME[::, ::-1].rename(str.upper).with_columns(more=1)
    np.testing.assert_array_equal(
        fitted_vectorizer.transform(other), fitted_vectorizer.transform(FRAME)
    )
    with pytest.raises(RarefindError, match="no column 'pet'"):
        fitted_vectorizer.transform(FRAME.drop("pet"))
    with pytest.raises(RarefindError, match="The record has no column"):
        fitted_vectorizer.transform({"colour": "red"})


def test_encoding_round_trips_through_archive(fitted_vectorizer, tmp_path):
    archive.write(tmp_path / "saved", fitted_vectorizer.encoding_.to_archive())
    loaded = TableEncoding.from_archive(archive.read(tmp_path / "saved"))
    batch = {name: column.parse_cells(FRAME[name]) for name, column in loaded.columns.items()}
    np.testing.assert_array_equal(loaded.encode(batch), fitted_vectorizer.transform(FRAME))


def test_vectorizer_works_in_pipeline(fitted_vectorizer):
    model = make_pipeline(clone(fitted_vectorizer), DecisionTreeClassifier()).fit(
        FRAME, FRAME["tame"]
    )
    assert model.score(FRAME, FRAME["tame"]) == 1


@estimator_checks.parametrize_with_checks([Vectorizer()])
def test_vectorizer_passes_estimator_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_global_set_output_transform_polars,
    ],
)
def test_vectorizer_passes_output_check(check):
    check("Vectorizer", Vectorizer())


def test_feature_names_are_distinct_and_name_their_source_columns(fitted_vectorizer):
    names = fitted_vectorizer.get_feature_names_out().tolist()
    assert len(set(names)) == fitted_vectorizer.transform(FRAME).shape[1]
    assert names[:3] == ["size", "count", "size is missing"]
    assert fitted_vectorizer.feature_names_in_.tolist() == FRAME.columns


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_vectorizer_returns_named_columns_in_column_transformer(library):
    frame = library.DataFrame({"kg": [1.5, 4.0, 2.0], "pet": ["cat", "dog", "cat"], "n": [7, 8, 9]})
    steps = ColumnTransformer([("rare", Vectorizer(), ["kg", "pet"])], remainder="passthrough")
    output = steps.set_output(transform=library.__name__).fit_transform(frame)
    assert list(output.columns) == [
        "rare__kg",
        "rare__pet is cat",
        "rare__pet is dog",
        "remainder__n",
    ]
    assert output.to_numpy().tolist() == [[1.5, 1, 0, 7], [4, 0, 1, 8], [2, 1, 0, 9]]


def test_clean_floats_and_vectors_are_not_copied():
    values = rng.random((50, 3), np.float32)
    assert Vectorizer().fit_transform(values) is values
    assert Vectorizer().fit_transform(Vectors(values, (Block("x", "number", 0, 3),))) is values
    assert Vectorizer(embedding=True).fit(values).blocks_[0][1:4] == ("embedding", 0, 3)
    np.testing.assert_array_equal(Vectorizer().fit_transform(sparse.csr_array(values)), values)


@pytest.mark.filterwarnings("ignore:Unreadable values")
@given(arrays(np.float64, st.tuples(st.integers(1, 9), st.integers(1, 3))))
def test_transform_returns_finite_values_for_any_floats(values):
    vectorizer = Vectorizer().fit(values)
    for batch in (values, np.full_like(values, np.nan), -values):
        encoded = vectorizer.transform(batch)
        assert encoded.shape == (len(values), vectorizer.blocks_[-1].stop)
        assert encoded.dtype == np.float32
        assert np.isfinite(encoded).all()


def test_missing_value_is_imputed_with_median_and_indicator():
    encoded = Vectorizer().fit_transform([[1], [np.nan], [5], [90]])
    assert encoded.tolist() == [[1, 0], [5, 1], [5, 0], [90, 0]]


def test_large_numbers_keep_small_differences():
    encoded = Vectorizer().fit_transform(1.7e9 + np.array([[0], [0.5], [3]]))
    assert np.diff(encoded.ravel()).tolist() == [0.5, 2.5]


def test_one_rare_value_in_100_000_is_encoded_distinctly():
    frame = pl.DataFrame({"kind": ["usual"] * 99_998 + ["odd", "other"], "x": [0] * 99_999 + [1]})
    assert Vectorizer().fit_transform(frame)[-3:].tolist() == [
        [0, 1, 0, 0],
        [0, 0, 1, 0],
        [1, 0, 0, 1],
    ]


def test_high_cardinality_category_has_few_columns_and_distinct_rows():
    codes = np.concatenate([np.arange(100_000), np.zeros(100_000, int)])
    vectorizer = Vectorizer().fit(pl.DataFrame({"shop": [f"s{code}" for code in codes]}))
    encoded = vectorizer.transform([{"shop": f"s{code}"} for code in range(50)])
    assert encoded.shape[1] <= 80
    assert len(np.unique(encoded, axis=0)) == 50
    assert encoded[:2, -1] == pytest.approx(np.log([100_001, 1]))


def test_category_normalisation_merges_variants_but_keeps_cased_codes():
    variants = pl.DataFrame({"x": ["New York", "new  york ", "NEW YORK.", "Paris"] * 9})
    assert Vectorizer().fit_transform(variants).shape[1] == 2
    assert Vectorizer().fit_transform(pl.DataFrame({"x": ["aa", "Aa", "AA"] * 9})).shape[1] == 3


def test_date_encodes_weekday_and_hour():
    frame = pl.DataFrame({"at": [datetime(2024, 1, 1, 6), datetime(2024, 1, 14, 18)]})
    assert Vectorizer().fit_transform(frame).tolist() == [[-6.75, 0, 6], [6.75, 6, 18]]


def test_text_column_has_bounded_fraction_of_variance():
    words = [rng.bytes(3).hex() for _ in range(500)]
    notes = pl.Series([" ".join(rng.choice(words, 8)) for _ in range(400)])
    frame = pl.DataFrame(rng.normal(size=(400, 10))).with_columns(note=notes)
    vectorizer = Vectorizer().fit(frame)
    variance = Scaler(vectorizer.blocks_).fit_transform(vectorizer.transform(frame)).var(axis=0)
    assert 0.1 < variance[10:].sum() / variance.sum() < 0.3


def test_mostly_null_text_column_is_fitted():
    notes = pl.Series("note", ["card was stolen", "app does crash"]).extend_constant(None, 300_000)
    tfidf, default = (
        Vectorizer(encoder=encoder).fit(notes.to_frame()) for encoder in ("tfidf", None)
    )
    assert len(np.unique(default.transform(notes[:3].to_frame()), axis=0)) == 3
    first, second, empty = tfidf.transform(notes[:3].to_frame())
    assert [first @ first, first @ second, empty @ empty] == pytest.approx([1, 0, 0], abs=1e-5)


def test_text_with_typos_is_nearest_to_same_topic():
    texts = ["my card was stolen", "what is the exchange rate", "the app crashes on start"]
    vectorizer = Vectorizer().fit(texts)
    new = vectorizer.transform(["STOLLEN cards!", "exchnge rates?", "it crashed", ""])
    assert (new @ vectorizer.transform(texts).T).argmax(axis=1)[:3].tolist() == [0, 1, 2]
    assert not new[3].any()


@pytest.mark.parametrize("encoder", ["pixels", "gradients"])
def test_first_component_separates_stripe_orientations(encoder):
    stripes = np.tile(np.arange(16) // 4 % 2, (16, 1))
    images = np.stack([stripes, stripes.T] * 10) + rng.normal(0, 0.2, (20, 16, 16))
    first_component = Vectorizer(encoder=encoder).fit_transform(images)[:, 0]
    assert (np.sign(first_component) * np.sign(first_component[0])).tolist() == [1, -1] * 10


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.zeros((0, 3)), "empty"),
        (pd.DataFrame(), "empty"),
        ("table.csv", "The data is a str"),
        ([[1, 2], [3]], "differ in length"),
        (pl.DataFrame({"id": ["a", "b"]}), "No column is left"),
    ],
)
def test_fit_raises_for_invalid_data(data, message):
    with pytest.raises(RarefindError, match=message):
        Vectorizer().fit(data)
