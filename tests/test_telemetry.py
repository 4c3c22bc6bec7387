"""No dependency opens a connection or writes a device id."""

import ipaddress
import os
import re
import shutil
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from unittest.mock import MagicMock

import pytest
from fastapi.testclient import TestClient
from huggingface_hub import constants
from opentelemetry import trace

from rarefind.features.networks.hub import get_model_directory
from rarefind.web.guard import RequestGuard
from rarefind.web.host import create_app

UNSHARE = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
ENABLE_LOOPBACK = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
STRACE = ["strace", "-fqq", "--seccomp-bpf", "--trace=connect,sendto,sendmsg,sendmmsg", "-o"]
SOCKET_ADDRESS = re.compile(r'port=htons\((\d+)\),[^"]*"([^"]+)"')
# Dask finds its own address by calling connect() on a UDP socket, which sends no packet.
DASK_ROUTE_LOOKUP = ("8.8.8.8", 80)

NOTES = [f"the {word} is late again today" for word in ("bus", "train", "tram", "ferry", "taxi")]
PROGRAMS = {
    "text": f"""
import polars as pl, rarefind
pl.DataFrame({{"note": {NOTES}}}).write_csv("notes.csv")
from rarefind.sources.spec import SourceSpec
spec = SourceSpec("notes.csv", roles={{"note": "text"}}, encoder="minilm")
with rarefind.Project.create("notes.rarefind", spec) as project:
    project.teach(project.ask().id, "delay")
    project.export("output.csv")
""",
    "cluster": f"""
import os
from rarefind.project.cluster.workers import WorkerPool, start_local_cluster

def embed_texts(texts):
    from rarefind.features.vectorizer import Vectorizer
    import polars as pl
    vectorizer = Vectorizer(roles={{"note": "text"}}, encoder="minilm")
    return len(vectorizer.fit_transform(pl.DataFrame({{"note": texts}})))

# A worker on another machine inherits no environment from the client.
for name in [name for name in os.environ if "TELEMETRY" in name]:
    del os.environ[name]
with start_local_cluster(1, use_tls=False) as cluster:
    workers = WorkerPool(cluster.scheduler_address)
    assert list(workers.map(embed_texts, [{NOTES}], "Embedding")) == [{len(NOTES)}]
    workers.close()
""",
    "databases": """
import deltalake, duckdb, polars as pl, pytest, rarefind
from rarefind.sources.spec import SourceSpec
deltalake.write_deltalake("delta", pl.DataFrame({"x": [0.5, 1.5, 2.5]}))
rarefind.Project.create("delta.rarefind", "delta").close()
duckdb.connect("shop.duckdb").execute("CREATE TABLE t AS SELECT 1.5 AS x").close()
with pytest.raises(rarefind.RarefindError, match="inet"):
    spec = SourceSpec("shop.duckdb", query="SELECT '127.0.0.1'::INET")
    rarefind.Project.create("shop.rarefind", spec)
""",
    "pretrained": """
import transformers
from PIL import Image
from rarefind.features.networks.external import embed_images
config = transformers.ViTConfig(hidden_size=12, num_hidden_layers=1, intermediate_size=8)
transformers.ViTModel(config).save_pretrained("vit")
assert embed_images("vit", [Image.new("RGB", (32, 32))], 32).shape == (1, 24)
""",
}


@pytest.fixture
def environment(tmp_path):
    """A new user's environment: an empty home directory, and no opt-out or CI variable."""
    (home := tmp_path / "home").mkdir()
    return {"PATH": os.environ["PATH"] + ":/usr/sbin:/sbin", "HOME": str(home)}


@pytest.fixture
def run_isolated(tmp_path, environment):
    """Run Python in a namespace with only loopback. Return its external peers and home files."""
    if "RAREFIND_NEEDS_SERVICES" not in os.environ and (
        not all(
            shutil.which(name, path=environment["PATH"]) for name in ("unshare", "ip", "strace")
        )
        or subprocess.run([*UNSHARE, "true"]).returncode
    ):
        pytest.skip("needs strace, iproute2 and permission to create a network namespace")
    get_model_directory("minilm")
    environment["HF_HUB_CACHE"] = constants.HF_HUB_CACHE

    def run_python(*arguments):
        log, home = tmp_path / "strace.log", tmp_path / "home"
        command = [*UNSHARE, *ENABLE_LOOPBACK, *STRACE, log, sys.executable, *arguments]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True, timeout=600)
        peers = {(host, int(port)) for port, host in SOCKET_ADDRESS.findall(log.read_text())}
        external_peers = {
            (host, port)
            for host, port in peers - {DASK_ROUTE_LOOKUP}
            if port == 53 or not ipaddress.ip_address(host).is_loopback
        }
        return external_peers, [path.name for path in home.rglob("*") if path.is_file()]

    return run_python


def test_isolated_run_detects_connections_and_home_files(run_isolated):
    program = (
        "import pathlib, socket; (pathlib.Path.home() / 'id').touch();"
        "socket.socket().connect_ex(('127.0.0.53', 53))"
    )
    assert run_isolated("-c", program) == ({("127.0.0.53", 53)}, ["id"])


@pytest.mark.parametrize("name", PROGRAMS)
def test_library_opens_no_connection_and_writes_no_device_id(run_isolated, name):
    assert run_isolated("-c", PROGRAMS[name]) == (set(), [])


def test_command_line_opens_no_connection_and_writes_no_device_id(run_isolated, tmp_path):
    (tmp_path / "notes.csv").write_text("\n".join(["note", *NOTES]))
    for command in "init notes.csv --role note=text --encoder minilm", "ask notes.rarefind":
        assert run_isolated("-m", "rarefind", *command.split()) == (set(), [])


@pytest.mark.parametrize("first_import", ["rarefind", "huggingface_hub.constants"])
def test_model_download_sends_no_telemetry(environment, first_import):
    requests = []

    class MockHub(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append((self.path, self.headers["User-Agent"]))
            self.send_error(404)

        do_HEAD = do_GET

    program = (
        f"import {first_import}, rarefind.features.networks.hub as hub;"
        "hub.get_model_directory('minilm')"
    )
    with HTTPServer(("127.0.0.1", 0), MockHub) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        environment["HF_ENDPOINT"] = f"http://127.0.0.1:{server.server_port}"
        subprocess.run([sys.executable, "-c", program], env=environment, timeout=600)
        server.shutdown()
    assert requests
    for path, user_agent in requests:
        assert "/resolve/" in path and not re.search("torch/|agent/", user_agent)


def test_server_exports_no_spans_to_global_tracer_provider(monkeypatch):
    provider = MagicMock()
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    client = TestClient(
        create_app([], "label.html", RequestGuard(token="secret")), "http://127.0.0.1"
    )
    assert client.get("/?token=secret").status_code == 200
    assert provider.mock_calls == []
