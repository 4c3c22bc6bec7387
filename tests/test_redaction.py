"""No message or output file contains the credentials of a URL."""

import pickle
import socket
import subprocess
import sys

import pytest

from rarefind import Project, RarefindError
from rarefind.project.cluster.workers import WorkerPool
from rarefind.sources.media.video import redact_address
from rarefind.utils.redaction import redact_secrets


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("at rtsp://ann:hunter2@cam:554/one.", "at rtsp://***@cam:554/one."),
        ("rtsp://ann:h@u/n?t#e:r@cam/one", "rtsp://***@cam/one"),
        ("rtsp://ann:two words@cam/one", "rtsp://***@cam/one"),
        ("rtsp://ann:1234@cam/one", "rtsp://***@cam/one"),
        ("rtsp://ann@corp:hunter2@cam/one", "rtsp://***@cam/one"),
        ("redis://:hunter2@[::1]:6379", "redis://***@[::1]:6379"),
        ("https://t0ken@host/a.csv", "https://***@host/a.csv"),
        ("'/data/postgresql:/ann:hunter2@db/shop'", "'/data/postgresql:/***@db/shop'"),
        ("at ann:hunter2@scheduler:8786", "at ***@scheduler:8786"),
        ("zip://a::s3://id:k/ey@bucket/a.zip", "zip://***@bucket/a.zip"),
        ("s3://b/a?X-Amz-Signature=f0&Expires=9 is", "s3://b/a?X-Amz-Signature=***&Expires=*** is"),
        ("http://cam:80/one?token=a@b", "http://cam:80/one?token=***"),
        ("http://ann:hunter2@cam/one?token=a@b", "http://***@cam/one?token=***"),
        ("rtsp://cam/user=ann&password=hunter2&n=1", "rtsp://cam/user=ann&password=***&n=***"),
        ("host=db password='two words' user=ann", "host=db password=*** user=ann"),
    ],
)
def test_redact_secrets_masks_credentials_and_is_idempotent(text, expected):
    assert redact_secrets(text) == redact_secrets(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        "No scheduler answers at tcp://host:8786. Ask ann@example.org.",
        "s3://bucket/logo@2x/part-?.parquet",
        "https://example.org/a.parquet?download=true",
        r"C:\data\logo@2x.png and C:/data/logo@2x.png",
        "--encoder org/model@v2 failed: is x=1?",
    ],
)
def test_redact_secrets_preserves_text_without_credentials(text):
    assert redact_secrets(text) == text


def test_rarefind_error_masks_credentials_in_repr_and_pickle():
    error = RarefindError("Cannot open rtsp://ann:hunter2@cam/one.")
    assert b"hunter2" not in repr(error).encode() + pickle.dumps(error)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("rtsp://cam/one?password=hunt@er2", "rtsp://cam/one"),
        ("rtsp://cam/user=ann_password=hunter2", "rtsp://cam/user=ann_password=***"),
    ],
)
def test_public_name_omits_password_outside_userinfo(url, expected):
    assert redact_address(url) == expected


@pytest.fixture
def closed_port():
    """A loopback port that this test holds, and on which nothing listens."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield bound_socket.getsockname()[1]


@pytest.fixture
def project_directory(parcels_csv, monkeypatch):
    monkeypatch.chdir(parcels_csv.parent)
    with Project.create("p.rarefind", parcels_csv) as project:
        project.teach(0, "letter")
        project.teach(1, "box")
        project.save("p.model")
    return parcels_csv.parent


COMMANDS = [
    "init URL",
    "init URL --project new.rarefind",
    "init parcels.csv --embeddings URL --project new.rarefind",
    "init parcels.csv --scheduler URL --project new.rarefind",
    "init parcels.csv --project URL",
    "label URL --project p.rarefind",
    "simulate URL --truth kind",
    "watch URL --no-serve --no-follow",
    "watch URL --from p.model --no-serve --no-follow",
    "watch parcels.csv --from URL --project new.rarefind --no-serve --no-follow",
    "predict p.model URL -o output.csv",
    "predict p.rarefind URL -o output.csv",
    "predict URL parcels.csv -o output.csv",
    "append p.rarefind URL",
    "relink p.rarefind URL",
    "export p.rarefind -o URL",
    "consult p.rarefind --endpoint URL --model mock --calls 1 --yes",
    "events fit URL -o events.model",
    "status URL",
    "status p.rarefind URL",
    "init parcels.csv --seed URL",
    "URL",
]
RUN_COMMANDS = """
import sys
from rarefind.__main__ import main
for command in sys.argv[1:]:
    sys.argv[1:] = command.split()
    try:
        main()
    except SystemExit as error:
        print("Exit status:", error.code)
"""


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://ann:hunter2@127.0.0.1:{port}/shop",
        "postgresql://127.0.0.1:{port}/shop?user=ann&password=hunter2",
        "rtsp://ann:hunter2@127.0.0.1:{port}",
        "http://127.0.0.1:{port}/a.parquet?X-Amz-Signature=hunter2",
    ],
)
def test_no_command_prints_or_saves_credentials(url, closed_port, project_directory):
    commands = [command.replace("URL", url.format(port=closed_port)) for command in COMMANDS]
    output = subprocess.run(
        [sys.executable, "-c", RUN_COMMANDS, *commands], capture_output=True, text=True, timeout=600
    )
    assert output.stdout.count("Exit status:") == len(COMMANDS)
    assert "hunter2" not in output.stdout + output.stderr
    assert "Traceback" not in output.stdout + output.stderr
    for path in project_directory.rglob("*"):
        assert "hunter2" not in path.name
        assert path.is_dir() or b"hunter2" not in path.read_bytes()


def test_traceback_of_unexpected_error_masks_credentials():
    program = "import sys, rarefind.__main__ as m; m.app = lambda **_: {}[sys.argv[1]]; m.main()"
    command = [sys.executable, "-c", program, "rtsp://ann:hunter2@cam/one"]
    stderr = subprocess.run(command, capture_output=True, text=True).stderr
    assert "Traceback" in stderr and "KeyError: 'rtsp://***@cam/one'" in stderr


@pytest.mark.parametrize(
    "url", ["memory://a.parquet?sig=hunter2", "simplecache::memory://id:hunter2@a.parquet"]
)
def test_cluster_source_with_credentials_is_rejected(url, tmp_path):
    with pytest.raises(RarefindError, match="would keep the password, token or signature"):
        Project.create(tmp_path / "p.rarefind", url)
    assert list(tmp_path.iterdir()) == []


def test_scheduler_address_with_credentials_is_rejected(closed_port):
    with pytest.raises(RarefindError, match=r"tcp://\*\*\*@127.0.0.1:\d+ cannot contain"):
        _ = WorkerPool(f"tcp://ann:hunter2@127.0.0.1:{closed_port}").client
