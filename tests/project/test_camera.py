"""Watching a typical camera: an HTTP server with a password and an endless stream."""

import json
import shutil
import signal
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO

import pytest
from PIL import Image

from rarefind import Project
from rarefind.project.paths import get_cache_directory


@pytest.fixture(params=["mpegts", "mjpeg"])
def camera(request, write_video, tmp_path):
    """Closes connections 1 and 3 after 3 s of video, and answers the others with 503."""
    import av

    file = write_video(tmp_path / "live.ts", 3, fps=25)
    content_type, body = "video/mp2t", file.read_bytes()
    if request.param == "mjpeg":
        content_type, body = "multipart/x-mixed-replace;boundary=frame", b""
        with av.open(str(file)) as video:
            for frame in video.decode(video=0):
                frame.to_image().save(jpeg := BytesIO(), "JPEG")
                header = (
                    f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {jpeg.tell()}\r\n\r\n"
                )
                body += header.encode() + jpeg.getvalue() + b"\r\n"

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            is_authorised = self.headers["Authorization"] == "Basic Z2F0ZTpodW50ZXIy"
            server.connection_count += is_authorised
            status = 401 if not is_authorised else 200 if server.connection_count in (1, 3) else 503
            self.send_response(status)
            self.send_header("WWW-Authenticate", 'Basic realm="gate"')
            self.send_header("Content-Type", content_type)
            self.end_headers()
            self.wfile.write(body * (status == 200))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.connection_count = 0
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_watch_reconnects_redacts_password_and_stores_labelled_clips(camera, tmp_path):
    address = f"http://gate:hunter2@127.0.0.1:{camera.server_port}/live?key=t0ken"
    path = tmp_path / "gate.rarefind"
    command = [sys.executable, "-m", "rarefind", "watch", address, "-p", path, "--rate", "1"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--no-serve", "--json"], **pipes) as child:
        deadline = time.monotonic() + 120
        while camera.connection_count < 4 and child.poll() is None and time.monotonic() < deadline:
            time.sleep(0.05)
        child.send_signal(signal.SIGTERM)
        stdout, stderr = child.communicate()
    assert json.loads(stderr.splitlines()[-1])["seen"] == 6
    assert stderr.count("Reconnecting") >= 2

    with Project.open(path) as project:
        project.teach("4", "normal")
    stored_bytes = b"".join(
        f.read_bytes() for f in [path, *get_cache_directory(path).rglob("*")] if f.is_file()
    )
    assert not any(
        secret in stored_bytes + (stdout + stderr).encode() for secret in (b"hunter2", b"t0ken")
    )
    shutil.rmtree(get_cache_directory(path))
    with Project.open(path) as project:
        assert Image.open(BytesIO(project.backend.get_media("4"))).size == (160, 96 * 12)
