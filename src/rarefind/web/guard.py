"""Access control: each request needs a valid token, an allowed host and the same origin."""

import ipaddress
import secrets
import socket
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from threading import Lock

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rarefind.web.pages import render_page
from rarefind.web.tls import matches_subject_name

SECURITY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "media-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_TICKET_LOCK = Lock()
_GUEST_ALLOWED_ACTIONS = ("teach", "teach-many", "skip", "junk", "clear", "undo")
_GUEST_DENIED_QUERIES = ("export", "report")


def _generate_token() -> str:
    return secrets.token_urlsafe(24)


@dataclass
class RequestGuard:
    """The checks on each request to a server listening on `host`.

    `token` is never stored in a cookie, which a browser would send to every port of this host.
    `ticket` is a single-use code that is exchanged for `token`. It replaces `token` on the
    browser's command line, which other users of the machine can read.
    """

    host: str = "127.0.0.1"
    token: str = field(default_factory=_generate_token)
    ticket: str = field(default_factory=_generate_token)
    resolve_guest: Callable[[str], str | None] | None = None
    """Maps a token to its guest's name, or to None if the token is invalid."""
    certificate_names: Sequence[str] = ()
    """The subject names of the server's TLS certificate, which are accepted as `Host` headers."""

    def authorize_request(self, request: Request) -> Response | str | None:
        """Return a final response to `request`, a guest's name, or None for full access."""
        host = request.headers.get("host", "")
        if not self._is_allowed_host(host):
            return _build_forbidden_response(
                request, "The Host header is not a name of this server."
            )
        if request.headers.get("origin") not in (None, f"http://{host}", f"https://{host}"):
            return _build_forbidden_response(request, "This server rejects cross-origin requests.")
        with _TICKET_LOCK:
            if _contains_secret(self.ticket, request.query_params.getlist("ticket")):
                self.ticket = _generate_token()
                return RedirectResponse(f"/?token={self.token}", 303)
        tokens = request.query_params.getlist("token")
        tokens.append(request.headers.get("authorization", "").removeprefix("token "))
        if request.scope["path"].startswith("/static/") or _contains_secret(self.token, tokens):
            return None
        guest_names = (
            map(self.resolve_guest, filter(None, tokens[:2])) if self.resolve_guest else ()
        )
        if guest_name := next(filter(None, guest_names), None):
            path = request.scope["path"].removeprefix("/api/")
            is_allowed = (
                path not in _GUEST_DENIED_QUERIES
                if request.method == "GET"
                else path in _GUEST_ALLOWED_ACTIONS
            )
            return (
                guest_name
                if is_allowed
                else JSONResponse({"error": "A guest cannot do that."}, 400)
            )
        return _build_forbidden_response(
            request,
            "This link no longer works, or its token is missing. A guest needs a new link from "
            "the owner. The owner needs the whole address that rarefind printed in the terminal.",
        )

    def _is_allowed_host(self, host_header: str) -> bool:
        """Validate `host_header` against DNS rebinding. Any port is allowed, for SSH tunnels."""
        hostname = host_header.lower()
        hostname = (
            hostname[1:].partition("]")[0]
            if hostname.startswith("[")
            else hostname.partition(":")[0]
        )
        if is_loopback(hostname) or matches_subject_name(hostname, self.certificate_names):
            return True
        if is_loopback(self.host):
            return False
        return _parse_ip_address(hostname) is not None or hostname in (
            self.host.lower(),
            socket.gethostname().lower(),
        )


def wrap_with_guard(app: ASGIApp, guard: RequestGuard) -> ASGIApp:
    """Wrap `app` so that `guard` checks each request and each response has `SECURITY_HEADERS`."""

    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        if scope["type"] == "http":
            request = Request(scope)
            authorization = await run_in_threadpool(guard.authorize_request, request)
            if isinstance(authorization, Response):
                await authorization(scope, receive, send_with_headers)
            else:
                request.state.guest_name = authorization
                await app(scope, receive, send_with_headers)

    return handle_request


def is_loopback(host: str) -> bool:
    address = _parse_ip_address(host)
    return host == "localhost" if address is None else address.is_loopback


def _parse_ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def _contains_secret(secret: str, candidates: Iterable[str]) -> bool:
    return any(
        secrets.compare_digest(secret.encode(), candidate.encode()) for candidate in candidates
    )


def _build_forbidden_response(request: Request, message: str) -> Response:
    if request.scope["path"] == "/":
        return Response(render_page("refused.html", message=message), 403, media_type="text/html")
    return JSONResponse({"error": message}, 403)
