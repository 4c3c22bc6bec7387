import signal
import socket
import sys
from functools import partial
from io import BytesIO
from subprocess import PIPE, Popen
from urllib.parse import urlsplit

import httpx
import polars as pl
import pytest

from rarefind.errors import RarefindError, SaveError
from rarefind.web.host import serve_in_background
from rarefind.web.server import create_routers, get_template_name


def create_client(url):
    base_url, token = url.split("?token=")
    return httpx.Client(
        base_url=f"{base_url}api", params={"token": token}, trust_env=False, timeout=60
    )


@pytest.fixture
def api(project):
    with (
        serve_in_background(create_routers(project), get_template_name(project)) as url,
        create_client(url) as client,
    ):
        yield client


def test_repeated_teach_and_undo_requests_are_idempotent(api, project):
    project.teach(1, "wren")
    for _ in range(2):
        response = api.post("teach", json={"id": "130", "label": "swan", "key": "a"}).json()
    assert response["status"]["labelled"] == len(project.history()) == 2
    for _ in range(2):
        api.post("undo", json={"key": "b"})
    assert project.labels == {"1": "wren"}


def test_invalid_request_returns_4xx_and_full_disk_returns_507(api, project, monkeypatch):
    blank_response = api.post("teach", json={"id": "0", "label": " ", "key": "a"})
    assert (blank_response.status_code, "needs a name" in blank_response.json()["error"]) == (
        400,
        True,
    )
    assert api.post("teach", json={"id": "0"}).status_code == 422

    def raise_disk_full(*_):
        raise SaveError("The disk is full.")

    monkeypatch.setattr(project.annotation_store.database, "append", raise_disk_full)
    disk_full_response = api.post("teach", json={"id": "0", "label": "wren", "key": "b"})
    assert (disk_full_response.status_code, disk_full_response.json()) == (
        507,
        {"error": "The disk is full."},
    )


@pytest.mark.parametrize(
    ("format", "read"),
    [("csv", pl.read_csv), ("parquet", pl.read_parquet), ("jsonl", pl.read_ndjson)],
)
def test_export_has_prediction_for_every_row(api, labelled_project, format, read):
    rows = read(BytesIO(api.get("export", params={"format": format}).content))
    assert rows["rarefind_predicted"].to_list() == ["wren"] * 100 + ["crow"] * 30 + ["swan"] * 10


def test_server_falls_back_to_free_port(project, capsys):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        busy_port = listener.getsockname()[1]
        with (
            serve_in_background(
                create_routers(project), get_template_name(project), port=busy_port
            ) as url,
            create_client(url) as api,
        ):
            assert urlsplit(url).port != busy_port
            assert api.get("status").json()["items"] == 140
    assert f"Port {busy_port} is busy" in capsys.readouterr().err


def test_out_of_range_port_raises_error():
    with (
        pytest.raises(RarefindError, match="Check --host and --port"),
        serve_in_background([], "label.html", port=70_000),
    ):
        pass


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_label_command_binds_loopback_and_exits_cleanly_on_sigint(project):
    command = [
        sys.executable,
        "-m",
        "rarefind",
        "label",
        project.path,
        "--no-browser",
        "--port",
        "0",
    ]
    reset_sigint = partial(
        signal.signal, signal.SIGINT, signal.SIG_DFL
    )  # a background job ignores it
    with Popen(command, stdout=PIPE, stderr=PIPE, text=True, preexec_fn=reset_sigint) as process:
        try:
            url = next(line for line in process.stdout if "token=" in line).split()[-1]
            with create_client(url) as api:
                api.post("teach", json={"id": "0", "label": "wren", "key": "a"})
        finally:
            process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=60)
    assert urlsplit(url).hostname == "127.0.0.1"
    assert (process.returncode, "Traceback" in errors) == (0, False)
    assert project.labels == {"0": "wren"}
