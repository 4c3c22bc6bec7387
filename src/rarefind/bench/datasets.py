"""The benchmarks' public data sets: read from a directory, or downloaded once and cached.

The tables come from the UCI Machine Learning Repository (CC BY 4.0) and PolyAI (Banking77,
CC BY 4.0); MNIST is by LeCun, Cortes and Burges.
"""

import gzip
import io
import os
from pathlib import Path
from typing import NamedTuple
from urllib.request import urlopen

import polars as pl
from platformdirs import user_cache_path

from rarefind.errors import RarefindError, import_optional

UCI_URL = "https://archive.ics.uci.edu/ml/machine-learning-databases"
POLYAI_URL = (
    "https://raw.githubusercontent.com/PolyAI-LDN/task-specific-datasets/master/banking_data"
)
MNIST_URL = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/mnist.npz"


class RemoteTable(NamedTuple):
    """The `urls` whose rows, concatenated, form a table with the class in the last column."""

    urls: list[str]
    has_id: bool = False
    header: list[str] | None = None


REMOTE_TABLES = {
    "ecoli": RemoteTable([f"{UCI_URL}/ecoli/ecoli.data"], has_id=True),
    "glass": RemoteTable([f"{UCI_URL}/glass/glass.data"], has_id=True),
    "pageblocks": RemoteTable([f"{UCI_URL}/page-blocks/page-blocks.data.Z"]),
    "thyroid": RemoteTable(
        [f"{UCI_URL}/thyroid-disease/ann-{part}.data" for part in ("train", "test")]
    ),
    "shuttle": RemoteTable(
        [f"{UCI_URL}/statlog/shuttle/shuttle.{part}" for part in ("trn.Z", "tst")]
    ),
    "covertype": RemoteTable([f"{UCI_URL}/covtype/covtype.data.gz"]),
    "kdd99": RemoteTable([f"{UCI_URL}/kddcup99-mld/kddcup.data_10_percent.gz"]),
    "banking77": RemoteTable(
        [f"{POLYAI_URL}/{part}.csv" for part in ("train", "test")], header=["text"]
    ),
}


def locate_dataset(name: str, data_directory: Path | None) -> Path:
    """Return the path of the data set `name`, such as "tables/glass.csv.gz" or "video/umn"."""
    path = (data_directory or user_cache_path("rarefind") / "data") / name
    if path.exists():
        return path
    remote = REMOTE_TABLES.get(name.removeprefix("tables/").removesuffix(".csv.gz"))
    if data_directory or not (remote or name == "images/mnist.npz"):
        raise RarefindError(
            f"{path} does not exist. Set --data to the directory that contains {name}."
        )
    content = (
        gzip.compress(_download_table(remote).write_csv().encode(), 1)
        if remote
        else _download_file(MNIST_URL)
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_suffix(f".{os.getpid()}.part")
    temporary_path.write_bytes(content)
    return temporary_path.replace(path)


def load_table(name: str, data_directory: Path | None) -> pl.DataFrame:
    """Return a table's feature columns, followed by its `label` column."""
    return pl.read_csv(
        locate_dataset(f"tables/{name}.csv.gz", data_directory), infer_schema_length=None
    )


def _download_file(url: str) -> bytes:
    try:
        with urlopen(url, timeout=60) as response:
            content: bytes = response.read()
    except OSError as error:
        raise RarefindError(
            f"Could not download {url} ({error}). Set --data to a data set directory."
        ) from None
    if url.endswith(".Z"):
        content = import_optional("ncompress", "bench").decompress(content)
    return gzip.decompress(content) if url.endswith(".gz") else content


def _download_table(remote: RemoteTable) -> pl.DataFrame:
    parts = []
    for content in map(_download_file, remote.urls):
        if not remote.header:  # UCI pads some files with spaces instead of commas.
            content = b"\n".join(b",".join(line.split()) for line in content.strip().splitlines())
        part = pl.read_csv(io.BytesIO(content), has_header=bool(remote.header), infer_schema=False)
        parts.append(part[:, int(remote.has_id) :])
    frame = pl.concat(parts)
    frame.columns = [*(remote.header or (f"x{i}" for i in range(1, frame.width))), "label"]
    return frame.with_columns(pl.col("label").str.strip_suffix("."))
