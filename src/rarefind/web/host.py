"""The HTTP server: application setup, error handling and the listening socket."""

import errno
import mimetypes
import socket
import sys
import threading
import time
import webbrowser
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import APIRouter, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.types import ASGIApp

from rarefind.errors import RarefindError, SaveError
from rarefind.utils.redaction import redact_secrets
from rarefind.web.guard import RequestGuard, wrap_with_guard
from rarefind.web.pages import STATIC_DIRECTORY, render_page
from rarefind.web.tls import (
    WILDCARD_ADDRESSES,
    get_subject_names,
    load_certificate,
    matches_subject_name,
)

# The page offers a retry after a 5xx status, and treats a 4xx status as a permanent rejection.
STATUS_CODE_BY_ERROR = {
    SaveError: 507,
    OSError: 507,
    RarefindError: 400,
    RequestValidationError: 422,
}


def create_app(routers: Iterable[APIRouter], template_name: str, guard: RequestGuard) -> ASGIApp:
    """Return an app that serves `template_name` at `/`, the static files and `routers`."""
    # FastAPI would export each request to any OpenTelemetry provider of the process.
    app = FastAPI(openapi_url=None, telemetry={"tracing": False, "metrics": False, "logs": False})
    for router in routers:
        app.include_router(router)
    mimetypes.add_type("text/javascript", ".js")  # Windows may map .js to text/plain.
    app.mount("/static", StaticFiles(directory=STATIC_DIRECTORY))

    @app.get("/")
    async def get_index_page() -> HTMLResponse:
        return HTMLResponse(render_page(template_name))

    async def handle_error(request: Request, error: Exception) -> JSONResponse:
        status_code = next(
            code
            for error_type, code in STATUS_CODE_BY_ERROR.items()
            if isinstance(error, error_type)
        )
        return JSONResponse({"error": _format_error(error)}, status_code)

    for error_type in STATUS_CODE_BY_ERROR:
        app.add_exception_handler(error_type, handle_error)
    return wrap_with_guard(app, guard)


def _format_error(error: Exception) -> str:
    """Return the page's message for `error`. That of an `OSError` omits its temporary paths."""
    if isinstance(error, RequestValidationError):
        return "The request is malformed."
    if isinstance(error, OSError) and error.strerror:
        return (
            f"The server could not read or write a file: {error.strerror}. "
            "Check the disk's space and the directory's permissions, then try again."
        )
    return redact_secrets(str(error))


@contextmanager
def serve_in_background(
    routers: Iterable[APIRouter],
    template_name: str,
    host: str = "127.0.0.1",
    port: int = 0,
    open_browser: bool = False,
    resolve_guest: Callable[[str], str | None] | None = None,
    certificate: Path | None = None,
) -> Iterator[str]:
    """Run the server in a background thread, and yield its URL, including the token."""
    certificate_names = get_subject_names(load_certificate(certificate)) if certificate else []
    guard = RequestGuard(host, resolve_guest=resolve_guest, certificate_names=certificate_names)
    config = uvicorn.Config(
        create_app(routers, template_name, guard),
        lifespan="off",
        ws="none",
        log_level="error",
        timeout_graceful_shutdown=2,
        ssl_certfile=certificate,
    )
    server = uvicorn.Server(config)
    with _create_listener(host, port) as listener:
        scheme = "https" if certificate else "http"
        base_url = f"{scheme}://{_format_authority(listener, host, certificate_names)}/"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        if open_browser:
            ticket_url = f"{base_url}?ticket={guard.ticket}"
            threading.Thread(target=webbrowser.open, args=(ticket_url,), daemon=True).start()
        try:
            yield f"{base_url}?token={guard.token}"
        finally:
            server.should_exit = True
            thread.join()


def serve_until_interrupted(
    routers: Iterable[APIRouter], template_name: str, *server_arguments: Any
) -> None:
    """Print the URL and serve until Ctrl+C. `server_arguments` go to `serve_in_background`."""
    with (
        suppress(KeyboardInterrupt),
        serve_in_background(routers, template_name, *server_arguments) as url,
    ):
        print(f"The page is at {url}\nPress Ctrl+C to stop.", flush=True)
        while True:
            time.sleep(60)


def _create_listener(host: str, port: int) -> socket.socket:
    """Return a socket listening on `port`, or on a free port if `port` is in use."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        if port and getattr(error, "errno", None) == errno.EADDRINUSE:
            print(f"Port {port} is busy, so the page is on another.", file=sys.stderr)
            return _create_listener(host, 0)
        raise RarefindError(
            f"Cannot listen on {host}, port {port}: {error}. Check --host and --port."
        ) from None
    # Nagle's algorithm would delay each small response by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _format_authority(listener: socket.socket, host: str, certificate_names: list[str]) -> str:
    """Return the `host:port` of the server's URL, with a name in its certificate if possible."""
    address, port = listener.getsockname()[:2]
    if address in WILDCARD_ADDRESSES:
        candidates = [socket.gethostname(), *(n for n in certificate_names if "*" not in n)]
    else:
        candidates = [address, host]
    matches = (name for name in candidates if matches_subject_name(name, certificate_names))
    name = next(matches, candidates[0])
    return f"[{name}]:{port}" if ":" in name else f"{name}:{port}"
