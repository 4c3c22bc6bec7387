"""Time and peak memory to read and prepare a wide CSV file of mixed columns."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from rarefind.bench.measurement import get_peak_memory_gb, run_in_subprocess, time_call
from rarefind.utils.result_table import ResultTable

_CARDINALITIES = (2, 2, 3, 5, 8, 12, 30, 200, 5_000, 100_000)
_CHUNK_ROWS = 50_000


def write_mixed_table(file: Path, n_rows: int) -> None:
    """Write 50 columns: an id, 36 numeric (6 with nulls), 10 categorical, 2 dates and a text."""
    rng = np.random.default_rng(0)
    vocabulary = pl.Series(["".join(rng.choice(list("aeioustnrldkm"), 6)) for _ in range(20_000)])
    with file.open("wb") as output:
        for start in range(0, n_rows, _CHUNK_ROWS):
            chunk_size = min(_CHUNK_ROWS, n_rows - start)
            columns: dict[str, Any] = {"id": np.arange(start, start + chunk_size)}
            for index in range(36):
                values = (
                    rng.poisson(index, chunk_size)
                    if index % 3 == 2
                    else rng.lognormal(index % 5, 1, chunk_size).round(3)
                )
                missing_rows = np.flatnonzero(rng.random(chunk_size) < 0.02 * (index < 6))
                columns[f"number_{index}"] = pl.Series(values).scatter(missing_rows, None)
            for index, cardinality in enumerate(_CARDINALITIES):
                columns[f"category_{index}"] = "kind-" + pl.Series(
                    rng.integers(cardinality, size=chunk_size)
                ).cast(str)
            timestamps = np.datetime64("2020", "ms") + 1000 * rng.integers(
                10**8, size=(2, chunk_size)
            )
            columns |= {"date_0": timestamps[0], "date_1": timestamps[1].astype("datetime64[D]")}
            tokens = pl.DataFrame(
                {
                    str(index): vocabulary.gather(rng.zipf(1.3, chunk_size) % len(vocabulary))
                    for index in range(10)
                }
            )
            columns["text"] = tokens.select(pl.concat_str(pl.all(), separator=" ")).to_series()
            pl.DataFrame(columns).write_csv(output, include_header=not start, null_value="n/a")


def benchmark_reading(sizes: Sequence[int]) -> ResultTable:
    rows: list[dict[str, Any]] = []
    for n_rows in sizes:
        with tempfile.TemporaryDirectory() as directory:
            file = Path(directory, "mixed.csv")
            run_in_subprocess(write_mixed_table, file, n_rows)
            result, baseline_result = (
                run_in_subprocess(_measure_pipeline, loader, file)
                for loader in (_load_rarefind_pipeline, _load_baseline_pipeline)
            )
            rows.append(
                {
                    "rows": f"{n_rows:,}",
                    "file MB": file.stat().st_size / 1e6,
                    "seconds": result[0],
                    "peak GB": result[1],
                    "peer seconds": baseline_result[0],
                    "peer peak GB": baseline_result[1],
                    "times faster": baseline_result[0] / result[0],
                }
            )
    return ResultTable(
        "Reading and preparing 50 mixed columns",
        rows,
        "The peer is Polars' reader and a scikit-learn ColumnTransformer, told each column's role. "
        "Both read the text with TF-IDF.",
    )


def _load_rarefind_pipeline() -> Callable[[Path], object]:
    import scipy.sparse.linalg  # noqa: F401

    from rarefind.features.prepare import prepare
    from rarefind.sources.open import open_source
    from rarefind.sources.spec import SourceSpec

    return lambda file: prepare(open_source(SourceSpec(str(file), encoder="tfidf")))


def _load_baseline_pipeline() -> Callable[[Path], object]:
    from sklearn.compose import make_column_transformer
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.impute import SimpleImputer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder

    def prepare_table(file: Path) -> object:
        frame = pl.read_csv(file, null_values="n/a", try_parse_dates=True)
        frame = frame.with_columns(pl.selectors.temporal().dt.epoch("s"))
        numeric_columns = [name for name in frame.columns if name.startswith(("number", "date"))]
        categorical_columns = [name for name in frame.columns if name.startswith("category")]
        return make_column_transformer(
            (SimpleImputer(strategy="median", add_indicator=True), numeric_columns),
            (OneHotEncoder(max_categories=16, dtype=np.float32), categorical_columns),
            (make_pipeline(TfidfVectorizer(dtype=np.float32), TruncatedSVD(24)), "text"),
        ).fit_transform(frame)

    return prepare_table


def _measure_pipeline(
    load_pipeline: Callable[[], Callable[[Path], object]], file: Path
) -> tuple[float, float]:
    """Return the pipeline's seconds, excluding imports, and the process's peak memory in GB."""
    return time_call(partial(load_pipeline(), file)), get_peak_memory_gb()
