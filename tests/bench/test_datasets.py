import gzip
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import ncompress
import pytest

from rarefind import RarefindError
from rarefind.bench import datasets
from rarefind.bench.datasets import RemoteTable


@pytest.fixture
def file_server(tmp_path, monkeypatch):
    """Yield a directory served on loopback and its URL, with an empty data set cache."""
    monkeypatch.setattr(datasets, "user_cache_path", lambda _: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield tmp_path, f"http://127.0.0.1:{server.server_port}"
    server.shutdown()


def test_load_table_decompresses_concatenates_and_caches_parts(file_server, monkeypatch):
    directory, url = file_server
    (directory / "a.Z").write_bytes(ncompress.compress(b"ONE   .5  2 big \nTWO 1.5  3 small\n\n"))
    (directory / "b.gz").write_bytes(gzip.compress(b"SIX,2.5,4,big.\n"))
    monkeypatch.setitem(
        datasets.REMOTE_TABLES, "toy", RemoteTable([f"{url}/a.Z", f"{url}/b.gz"], True)
    )
    expected = {"x1": [0.5, 1.5, 2.5], "x2": [2, 3, 4], "label": ["big", "small", "big"]}
    assert datasets.load_table("toy", None).to_dict(as_series=False) == expected
    (directory / "a.Z").unlink()
    assert len(datasets.load_table("toy", None)) == 3


def test_load_table_preserves_whitespace_in_text(file_server, monkeypatch):
    directory, url = file_server
    (directory / "t.csv").write_text('text,category\n"Where is\nmy card?",card\n')
    monkeypatch.setitem(
        datasets.REMOTE_TABLES, "toy", RemoteTable([f"{url}/t.csv"], header=["text"])
    )
    assert datasets.load_table("toy", None).rows() == [("Where is\nmy card?", "card")]


def test_failed_download_suggests_data_option_and_caches_nothing(file_server, monkeypatch):
    directory, url = file_server
    monkeypatch.setattr(datasets, "MNIST_URL", f"{url}/gone.npz")
    with pytest.raises(RarefindError, match=r"404.*--data"):
        datasets.locate_dataset("images/mnist.npz", None)
    assert not (directory / "cache").exists()
