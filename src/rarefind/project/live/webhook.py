"""Posting alarms to a URL from a thread, so that the stream never blocks on it."""

import json
from base64 import b64encode
from collections import deque
from collections.abc import Iterable
from http.client import HTTPException
from threading import Event, Thread
from typing import Any, Self
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit
from urllib.request import HTTPRedirectHandler, Request, build_opener

from rarefind.errors import RarefindError
from rarefind.sources.transports import StatusCallback

TIMEOUT_SECONDS = 10.0
RETRY_DELAYS_SECONDS = (0.5, 1, 2, 4, 8, 16, 30, 60)
"""The delay before each retry."""
FLUSH_TIMEOUT_SECONDS = 10.0
"""The time allowed on exit for sending the queued alarms."""
MAX_QUEUE_LENGTH = 10_000


class NoRedirectHandler(HTTPRedirectHandler):
    """Rejects redirects, which would drop the body and could leak the password to another host."""

    def redirect_request(self, *_: Any) -> None:
        return None


class Webhook:
    """Any part of `url` after its host may be a secret, so messages name only the host."""

    def __init__(self, url: str, report_status: StatusCallback) -> None:
        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid or not (url.isascii() and url.isprintable()) or " " in url:
            raise RarefindError("--webhook takes an address such as https://example.org/alarms.")
        self._url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self._headers = {"Content-Type": "application/json"}
        if parts.username:
            credentials = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            self._headers["Authorization"] = f"Basic {b64encode(credentials.encode()).decode()}"
        self._name, self._report_status = f"The webhook at {parts.hostname}", report_status
        self._queue: deque[bytes] = deque(maxlen=MAX_QUEUE_LENGTH)
        self._wake_event, self._close_event, self._abort_event = Event(), Event(), Event()
        self._thread = Thread(target=self._process_queue, daemon=True)
        self.queued_count = self.sent_count = 0

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._close_event.set()
        self._wake_event.set()
        self._thread.join(FLUSH_TIMEOUT_SECONDS)
        self._abort_event.set()
        if unsent_count := self.queued_count - self.sent_count:
            self._report_status(
                f"{self._name} did not get {unsent_count:,} of {self.queued_count:,} alarms."
            )

    def enqueue_alarms(self, records: Iterable[dict[str, Any]]) -> None:
        """Queue each record. Beyond `MAX_QUEUE_LENGTH`, the oldest are dropped."""
        for record in records:
            self._queue.append(json.dumps(record).encode())
            self.queued_count += 1
        self._wake_event.set()

    def _process_queue(self) -> None:
        while not self._abort_event.is_set() and (self._queue or not self._close_event.is_set()):
            if self._queue:
                self._post_with_retries(self._queue.popleft())
            elif self._wake_event.wait(1):
                self._wake_event.clear()

    def _post_with_retries(self, body: bytes) -> None:
        for attempt, delay in enumerate([*RETRY_DELAYS_SECONDS, None]):
            try:
                request = Request(self._url, body, self._headers)
                build_opener(NoRedirectHandler).open(request, timeout=TIMEOUT_SECONDS).close()
            except HTTPError as error:
                error.close()
                failure, is_permanent = (
                    f"answered {error.code}",
                    error.code < 500 and error.code not in (408, 429),
                )
            except OSError, HTTPException:  # Their messages may quote the address.
                failure, is_permanent = "did not answer", False
            else:
                self.sent_count += 1
                return
            if is_permanent or delay is None:
                self._report_status(f"{self._name} {failure}. That alarm was not delivered.")
                return
            if not attempt:
                self._report_status(f"{self._name} {failure}. Trying again.")
            if self._abort_event.wait(delay):
                return
