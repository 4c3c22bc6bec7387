"""A language model behind an OpenAI-compatible endpoint, as a labeller."""

import os
import re
import time
from base64 import b64encode
from collections import Counter
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

import httpx2

from rarefind.errors import RarefindError
from rarefind.project.team.chat import (
    build_messages,
    build_response_format,
    load_json,
    parse_completion,
)
from rarefind.project.team.model_labelling import (
    CallError,
    LabelRequest,
    ReplyLostError,
    RequestNotSentError,
    RequestRejectedError,
)

API_KEY_VARIABLE = "RAREFIND_API_KEY"
_MAX_ATTEMPTS, _MAX_RETRY_SECONDS, _CONNECT_SECONDS, _MAX_MESSAGE_LENGTH = 6, 60, 10, 300
_OPTIONAL_PARAMETERS = "temperature", "response_format"
_RETRY_STATUSES = 429, 503
_REMEDY_BY_STATUS = {
    401: f"Check the key in {API_KEY_VARIABLE}.",
    402: "Check the account's balance.",
    **dict.fromkeys((404, 405), "Check the model's name and the URL, which usually ends in /v1."),
    **dict.fromkeys(_RETRY_STATUSES, "Try again later."),
    **dict.fromkeys(range(300, 400), "Redirects are not followed, so give the final URL."),
}
"""The statuses that do not depend on the item."""


class Endpoint:
    """A labeller that calls an OpenAI-compatible server, with the key in RAREFIND_API_KEY, if any.

    `outcome_counts` has the number of items that were "answered", "unsure", "rejected" and
    "failed".

    Parameters
    ----------
    url
        The base URL. Requests are posted to `url`/chat/completions.
    model
        The model's name on the server.
    timeout
        The timeout of each request, in seconds.
    """

    def __init__(self, url: str, model: str, timeout: float = 300) -> None:
        self.name = model
        self.outcome_counts = Counter[str]()
        self._timeout = httpx2.Timeout(timeout, connect=_CONNECT_SECONDS)
        self._unsupported_parameters: set[str] = set()
        base_url, key = _parse_url(url), _read_api_key()
        path = base_url.raw_path.decode().partition("?")[0].rstrip("/") + "/chat/completions"
        self._url = base_url.copy_with(userinfo=b"", path=path)
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        login = b64encode(f"{base_url.username}:{base_url.password}".encode()).decode()
        if base_url.userinfo:
            self._headers["Authorization"] = f"Basic {login}"
        secrets = {key, login, base_url.username, base_url.password, base_url.query.decode(), path}
        secrets.update(value for _, value in base_url.params.multi_items())
        self._secrets = sorted(filter(None, secrets), key=len, reverse=True)

    def __call__(self, request: LabelRequest) -> str | None:
        try:
            completion = self._fetch_completion(self.build_body(request))
            answer = parse_completion(completion, request.classes)
        except CallError as error:
            self.outcome_counts[error.outcome] += 1
            raise
        self.outcome_counts["answered" if answer else "unsure"] += 1
        return answer

    def build_body(self, request: LabelRequest) -> dict[str, Any]:
        """Return the JSON body that is sent for `request`.

        It sets no token limit. Reasoning counts towards one, OpenAI's reasoning models reject
        `max_tokens`, Ollama ignores `max_completion_tokens`, and vLLM rejects a limit that does
        not fit in its context.
        """
        body = {
            "model": self.name,
            "messages": build_messages(request),
            "temperature": 0,
            "response_format": build_response_format(request.classes),
        }
        return _omit_keys(body, self._unsupported_parameters)

    def _fetch_completion(self, body: dict[str, Any]) -> Any:
        """Return the reply's JSON. An optional parameter that the server rejects is omitted."""
        response = self._post_with_retries(body)
        status = response.status_code
        if response.is_success:
            return load_json(response.content)
        message = f"The endpoint answered {status}: {self._format_error(response)}"
        if status in _REMEDY_BY_STATUS:
            raise RequestNotSentError(f"{message} {_REMEDY_BY_STATUS[status]}")
        if not response.is_client_error:
            raise CallError(message)
        rejected_parameters = {
            name for name in _OPTIONAL_PARAMETERS if name in body and name in response.text
        }
        if not rejected_parameters:
            raise RequestRejectedError(message)
        completion = self._fetch_completion(_omit_keys(body, rejected_parameters))
        # Only now is the parameter known to be the cause: an error may just quote the request.
        self._unsupported_parameters |= rejected_parameters
        return completion

    def _post_with_retries(self, body: dict[str, Any]) -> httpx2.Response:
        """Post `body`, and repeat it while the server is rate-limited or unavailable."""
        for attempt in range(_MAX_ATTEMPTS - 1):
            response = self._post_body(body)
            if response.status_code not in _RETRY_STATUSES:
                return response
            delay = _parse_retry_after(response.headers.get("retry-after", ""), 2**attempt)
            if delay > _MAX_RETRY_SECONDS:
                raise RequestNotSentError(
                    f"The endpoint answered {response.status_code}: "
                    f"{self._format_error(response)} Try again in {delay:,.0f} seconds."
                )
            time.sleep(delay)
        return self._post_body(body)

    def _post_body(self, body: dict[str, Any]) -> httpx2.Response:
        try:
            return httpx2.post(
                self._url,
                json=body,
                headers=self._headers,
                timeout=self._timeout,
                follow_redirects=False,
                # A proxy only tunnels HTTPS, but it could read the key and the items in HTTP.
                trust_env=self._url.scheme == "https",
            )
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            raise RequestNotSentError(
                f"The endpoint cannot be reached: {self._sanitise_text(str(error))} "
                "Check the URL, and that the server is running."
            ) from None
        except httpx2.RequestError as error:
            raise ReplyLostError(f"No complete reply arrived ({type(error).__name__}).") from None

    def _format_error(self, response: httpx2.Response) -> str:
        match load_json(response.content):
            case {"error": {"message": text}} | {"error": text} | {"message": text}:
                pass
            case _:
                is_html = response.text.lstrip().startswith("<")
                text = "" if is_html else response.text
        return self._sanitise_text(str(text or response.reason_phrase))

    def _sanitise_text(self, text: str) -> str:
        """Return `text` as one short line without credentials, which some servers echo."""
        text = re.sub("|".join(map(re.escape, self._secrets)), "***", text)
        return " ".join(text.split())[:_MAX_MESSAGE_LENGTH].rstrip(".") + "."


def _parse_url(url: str) -> httpx2.URL:
    """Return `url` parsed. The error does not quote it, since it may hold a credential."""
    with suppress(httpx2.InvalidURL, UnicodeError):
        parsed = httpx2.URL(url)
        # After an unescaped / ? or # in a password, the user name would be taken for the host.
        has_split_password = "@" in f"{parsed.raw_path.decode()}{parsed.fragment}"
        is_valid_host = parsed.host.encode("idna") and (parsed.port or 0) in range(2**16)
        if parsed.scheme in ("http", "https") and is_valid_host and not has_split_password:
            return parsed
    raise RarefindError(
        "The endpoint must be a URL such as http://localhost:11434/v1. "
        "Percent-encode any special character in its credentials."
    )


def _read_api_key() -> str:
    key = os.environ.get(API_KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise RarefindError(
            f"{API_KEY_VARIABLE} has a character that is not printable ASCII. Set it again."
        )
    return key


def _parse_retry_after(header: str, default: float) -> float:
    """Return the seconds to wait. `header` holds seconds or a date (RFC 9110, section 10.2.3)."""
    if re.fullmatch(r"\d+(\.\d+)?", header):
        return float(header)
    with suppress(ValueError, OverflowError):
        return max(parsedate_to_datetime(header).timestamp() - time.time(), 0)
    return default


def _omit_keys(body: dict[str, Any], keys: set[str]) -> dict[str, Any]:
    return {key: value for key, value in body.items() if key not in keys}
