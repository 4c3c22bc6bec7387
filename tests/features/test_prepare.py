import numpy as np
import polars as pl
import pytest

from rarefind.errors import RarefindError
from rarefind.features import embedding_cache
from rarefind.features import prepare as preparing
from rarefind.features.encoding import TableEncoding
from rarefind.features.prepare import prepare
from rarefind.features.vectorizer import Vectorizer
from rarefind.sources import cells
from rarefind.sources.open import open_source
from rarefind.sources.spec import SourceSpec
from rarefind.utils.prefetch import PREFETCH_WORKERS

rng = np.random.default_rng(0)
TABLE = pl.DataFrame({"x": rng.random(3_500), "kind": rng.choice(["a", "b"], 3_500)})


@pytest.fixture
def prepare_file(tmp_path, monkeypatch):
    monkeypatch.setattr(cells, "PART_CELLS", 1)
    TABLE.write_parquet(tmp_path / "table.parquet")

    def run(name="table.parquet", **options):
        source = open_source(SourceSpec(tmp_path / name, **options), tmp_path / "cache")
        return prepare(source, tmp_path / "cache")

    return run


def interrupt_call(monkeypatch, owner, name, call_number):
    """Raise KeyboardInterrupt on call `call_number`. Return a list of each call's last argument."""
    calls, original = [], getattr(owner, name)

    def record_call(*arguments):
        calls.append(arguments[-1])
        if len(calls) == call_number:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(owner, name, record_call)
    return calls


def test_prepare_in_batches_matches_vectorizer(prepare_file):
    np.testing.assert_array_equal(prepare_file().vectors.values, Vectorizer().fit_transform(TABLE))


def test_prepare_resumes_without_repeating_completed_batches(prepare_file, monkeypatch):
    monkeypatch.setattr(preparing, "_CHECKPOINT_SECONDS", -1)
    batches = interrupt_call(monkeypatch, TableEncoding, "encode", call_number=3)
    with pytest.raises(KeyboardInterrupt):
        prepare_file()
    monkeypatch.setattr(TableEncoding, "fit", None)
    prepare_file()
    values = prepare_file().vectors.values
    assert 4 + 1 <= len(batches) <= 4 + PREFETCH_WORKERS  # In-flight batches are repeated.
    np.testing.assert_array_equal(values[:, 0], TABLE["x"].cast(pl.Float32))


def test_prepare_resumes_interrupted_image_embedding(prepare_file, tmp_path, monkeypatch):
    np.save(tmp_path / "stack.npy", stack := rng.integers(256, size=(150, 8, 8), dtype=np.uint8))
    batches = interrupt_call(monkeypatch, embedding_cache, "_run_model", call_number=2)
    with pytest.raises(KeyboardInterrupt):
        prepare_file("stack.npy")
    values = prepare_file("stack.npy").vectors.values
    assert list(map(len, batches)) == [32, 32, 32, 32, 32, 22]
    np.testing.assert_array_equal(values, Vectorizer().fit_transform(stack))


def test_changed_options_replace_cached_vectors(prepare_file, tmp_path):
    assert prepare_file().vectors.values.shape[1] == 3
    assert prepare_file(ignore=["kind"]).vectors.values.shape[1] == 1
    assert len(list((tmp_path / "cache").glob("vectors-*/"))) == 1


def test_vectorize_source_uses_fitted_roles_and_new_file_format(prepare_file, tmp_path):
    prepared, new_path = prepare_file(), tmp_path / "new.csv"
    new_path.write_text("more;KIND;X\nu;7;0,25\nv;A;0,5\n")
    (batch,) = prepared.encoding.vectorize_source(open_source(SourceSpec(new_path)))
    expected_indicators = prepared.vectors.values[(TABLE["kind"] == "a").arg_max(), 1:]
    assert batch.values.tolist() == [[0.25, 0, 0], [0.5, *expected_indicators]]
    new_path.write_text("x,other\n1,2\n")
    with pytest.raises(RarefindError, match=r"new\.csv has no column 'kind'"):
        next(prepared.encoding.vectorize_source(open_source(SourceSpec(new_path))))
