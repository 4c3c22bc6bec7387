"""The labelling page of a project."""

import sys
import threading
from contextlib import suppress
from pathlib import Path

from fastapi import APIRouter

from rarefind.errors import RarefindError
from rarefind.project.project import Project
from rarefind.web import actions, downloads, queries
from rarefind.web import host as hosts
from rarefind.web.dependencies import create_project_router
from rarefind.web.guard import is_loopback
from rarefind.web.tls import compute_fingerprint, ensure_certificate, load_certificate


def create_routers(project: Project) -> list[APIRouter]:
    router = create_project_router(project)
    for routes in queries.router, actions.router, downloads.router:
        router.include_router(routes)
    return [router]


def get_template_name(project: Project) -> str:
    return "watch.html" if project.is_stream else "label.html"


def serve_project(
    project: Project,
    host: str = "127.0.0.1",
    port: int = 8765,
    open_browser: bool = True,
    certificate: Path | None = None,
) -> None:
    """Serve the page until Ctrl+C. The model loads in a background thread."""
    threading.Thread(target=_preload_backend, args=(project,), daemon=True).start()
    if certificate or not is_loopback(host):
        certificate = certificate or ensure_certificate(project.cache_directory, host)
        fingerprint = compute_fingerprint(load_certificate(certificate))
        print(f"The certificate's SHA-256 fingerprint is {fingerprint}", file=sys.stderr)
    server_arguments = host, port, open_browser, project.find_guest_by_token, certificate
    hosts.serve_until_interrupted(
        create_routers(project), get_template_name(project), *server_arguments
    )


def _preload_backend(project: Project) -> None:
    with suppress(RarefindError, OSError):  # The page's requests report the same error.
        project.load_model()
