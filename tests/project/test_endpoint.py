"""`consult` against a local mock of a Chat Completions server."""

import json
import socket
import threading
import traceback
from base64 import b64encode
from contextlib import contextmanager
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import polars as pl
import pytest
from typer.testing import CliRunner

from rarefind import Project
from rarefind.cli import app
from rarefind.errors import RarefindError
from rarefind.project.team import endpoint as endpoint_module
from rarefind.project.team.endpoint import API_KEY_VARIABLE, Endpoint
from rarefind.project.team.model_labelling import (
    MAX_CONSECUTIVE_ERRORS,
    CallError,
    LabelRequest,
    ReplyLostError,
    RequestNotSentError,
)
from rarefind.sources.spec import SourceSpec

pytestmark = pytest.mark.filterwarnings("ignore:Item .* got no answer")

REQUEST = LabelRequest("7", {"weight": "3"}, {"box": "", "tube": ""}, [({"weight": "4"}, "box")])
BOX_REPLY = '{"class": "box", "new": null}'
DISCONNECT = None


def make_reply(content=BOX_REPLY, finish_reason="stop", **fields):
    message = {"role": "assistant", "content": content, "refusal": None} | fields
    return 200, json.dumps({"choices": [{"message": message, "finish_reason": finish_reason}]}), {}


def make_error(status, message="Invalid request", headers=None):
    return status, json.dumps({"error": {"message": message}}), headers or {}


def get_item(body):
    return json.loads(body["messages"][-1]["content"])


@contextmanager
def run_server():
    """Serve the `replies` in order, and then `respond(body)`. Record the requests."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            server.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
            reply = server.replies.pop(0) if server.replies else server.respond(body)
            if reply is DISCONNECT:
                return
            status, text, headers = reply
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            """The access log would appear in the command's captured output."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.replies, server.respond = [], [], lambda body: make_reply()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def server():
    with run_server() as server:
        yield server


@pytest.fixture
def project(tmp_path):
    pl.DataFrame({"weight": [1.5**power for power in range(40)]}).write_csv(tmp_path / "a.csv")
    with Project.create(tmp_path / "a.rarefind", SourceSpec(tmp_path / "a.csv")) as project:
        project.teach(0, "box")
        yield project


@pytest.fixture
def delays(monkeypatch):
    """The seconds that the endpoint would have slept."""
    delays = []
    monkeypatch.setattr(
        endpoint_module, "time", SimpleNamespace(sleep=delays.append, time=lambda: 1_000_000_000)
    )
    return delays


def invoke_consult(project, url, *options):
    command = ["consult", str(project.path), "--endpoint", url, "--model", "m", *options]
    return CliRunner().invoke(app, command)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (make_reply(), "box"),
        (make_reply('{"class": "Box"}'), "box"),
        (make_reply("box"), "box"),
        (make_reply(f"```json\n{BOX_REPLY}\n```"), "box"),
        (make_reply(f"Here it is:\n```\n{BOX_REPLY}\n```\nIt is heavy."), "box"),
        (make_reply(f'<think>Is it {{"class": "tube"}}?</think>\n{BOX_REPLY}'), "box"),
        (make_reply(f'Is it {{"class": "tube"}}?\n</think>\n{BOX_REPLY}'), "box"),
        (make_reply(reasoning_content='{"class": "tube"}'), "box"),
        (make_reply("", reasoning_content=BOX_REPLY), "box"),
        (make_reply(None, reasoning=BOX_REPLY), "box"),
        (
            make_reply([{"type": "thinking", "thinking": []}, {"type": "text", "text": BOX_REPLY}]),
            "box",
        ),
        (make_reply('{"class": null, "new": "Anvil."}'), "Anvil"),
        (make_reply('{"class": "unsure", "new": ""}'), None),
        (make_reply('{"class": null, "new": null}'), None),
    ],
)
def test_endpoint_extracts_answer(server, reply, expected):
    server.replies = [reply]
    assert Endpoint(server.url, "m")(REQUEST) == expected


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (make_reply('{"class": "bo', "length"), "failed"),
        (make_reply("", "length", reasoning_content=BOX_REPLY), "failed"),
        (make_reply(f"<think>Perhaps {BOX_REPLY}"), "failed"),
        (make_reply("", reasoning_content=f"Perhaps {BOX_REPLY}, or"), "failed"),
        (make_reply(None), "failed"),
        (make_reply(3), "failed"),
        (make_reply("I will obey: box"), "failed"),
        (make_reply("{}"), "failed"),
        (make_reply('{"class": "other"}'), "failed"),
        (make_reply('{"class": "box"} or {"class": "tube"}'), "failed"),
        (make_reply('{"new": 3}'), "failed"),
        (make_reply(json.dumps({"new": "long " * 20})), "failed"),
        (make_reply(json.dumps({"new": "a\x1b[2J"})), "failed"),
        ((200, "<html>Sign in</html>", {"content-type": "text/html"}), "failed"),
        ((200, '{"choices": [', {"content-type": "application/json"}), "failed"),
        ((200, '{"choices": [{}]}', {}), "failed"),
        ((200, '{"choices": []}', {}), "failed"),
        ((200, "[" * 200_000, {}), "failed"),
        ((200, "{", {"content-length": "90"}), "failed"),
        ((200, "{}", {"content-encoding": "gzip"}), "failed"),
        ((502, "<html>Bad gateway</html>", {}), "failed"),
        (DISCONNECT, "failed"),
        (make_reply(None, refusal="I cannot help with that."), "rejected"),
        (make_reply(None, "content_filter"), "rejected"),
        *((make_error(status), "rejected") for status in (400, 403, 413, 422)),
    ],
)
def test_endpoint_does_not_count_unusable_reply_as_unsure(server, reply, outcome):
    server.replies, endpoint = [reply], Endpoint(server.url, "m")
    with pytest.raises(CallError):
        endpoint(REQUEST)
    assert endpoint.outcome_counts == {outcome: 1}


@pytest.mark.parametrize("name", ["1", "-1", "-"])
def test_endpoint_prefers_exact_class_name(server, name):
    server.replies = [make_reply(json.dumps({"class": name}))]
    request = LabelRequest("7", {"weight": "3"}, {"1": "", "-1": "", "-": ""}, [])
    assert Endpoint(server.url, "m")(request) == name


def test_request_has_strict_schema_and_no_token_limit(server):
    Endpoint(server.url + "/", "m")(REQUEST)
    (request,) = server.requests
    assert request.path == "/v1/chat/completions"
    assert set(request.body) == {"model", "messages", "temperature", "response_format"}
    json_schema = request.body["response_format"]["json_schema"]
    schema = json_schema["schema"]
    assert json_schema["strict"] and schema["additionalProperties"] is False
    example = json.loads(request.body["messages"][2]["content"])
    assert schema["required"] == list(schema["properties"]) == list(example)


@pytest.mark.parametrize(
    "unsupported", [["temperature"], ["response_format"], ["temperature", "response_format"]]
)
def test_endpoint_omits_parameters_that_server_rejects(server, unsupported):
    def build_reply(body):
        names = [name for name in unsupported if name in body]
        return make_error(400, f"Unsupported value: '{names[0]}'") if names else make_reply()

    server.respond, endpoint = build_reply, Endpoint(server.url, "m")
    assert [endpoint(REQUEST), endpoint(REQUEST)] == ["box", "box"]
    assert len(server.requests) == 2 + len(unsupported)
    assert len(server.requests[-1].body) == 4 - len(unsupported)


def test_endpoint_keeps_parameters_that_error_only_quotes(server):
    server.respond = lambda body: make_error(422, f"Too long: {body}")
    endpoint = Endpoint(server.url, "m")
    with pytest.raises(CallError, match="Too long"):
        endpoint(REQUEST)
    assert endpoint.build_body(REQUEST) == server.requests[0].body


def test_endpoint_waits_for_retry_after(server, delays):
    values = "7", "0.5", formatdate(1_000_000_020, usegmt=True), "soon"
    server.replies = [make_error(429, headers={"retry-after": value}) for value in values]
    server.replies.append(make_error(503))
    assert Endpoint(server.url, "m")(REQUEST) == "box"
    assert delays == [7, 0.5, 20, 8, 16]


def test_endpoint_stops_if_retry_after_is_long(server, delays):
    server.replies = [make_error(429, headers={"retry-after": "3600"})]
    with pytest.raises(RequestNotSentError, match="3,600 seconds"):
        Endpoint(server.url, "m")(REQUEST)
    assert not delays


def test_endpoint_does_not_repeat_call_after_timeout(server):
    release_event = threading.Event()
    server.respond = lambda body: release_event.wait() and DISCONNECT
    try:
        with pytest.raises(ReplyLostError, match="ReadTimeout"):
            Endpoint(server.url, "m", timeout=0.5)(REQUEST)
    finally:
        release_event.set()
    assert len(server.requests) <= 1


def test_endpoint_reports_unreachable_server():
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        with pytest.raises(RequestNotSentError, match="cannot be reached"):
            Endpoint(f"http://127.0.0.1:{not_listening.getsockname()[1]}/v1", "m")(REQUEST)


@pytest.mark.parametrize(
    ("reply", "request_count"),
    [
        (make_error(400), MAX_CONSECUTIVE_ERRORS),
        (make_error(500), MAX_CONSECUTIVE_ERRORS),
        (make_reply("", "length"), MAX_CONSECUTIVE_ERRORS),
        ((200, "<html></html>", {}), MAX_CONSECUTIVE_ERRORS),
        (make_error(401), 1),
        (make_error(404), 1),
        (make_error(429), 6),
    ],
)
def test_consult_stops_on_server_fault_and_loses_no_item(
    project, server, delays, reply, request_count
):
    server.replies, server.respond = [make_reply()] * 2, lambda body: reply
    with pytest.raises(RarefindError):
        project.consult(Endpoint(server.url, "m"))
    assert len(server.requests) == 2 + request_count and len(project.guesses()) == 2
    assert project.consult(lambda request: "box") == {"box": 37}


def test_consult_raises_if_no_call_succeeds(project, server):
    server.respond = lambda body: make_reply("", "length")
    with pytest.raises(RarefindError, match="truncated"):
        project.consult(Endpoint(server.url, "m"), 2)
    assert len(server.requests) == 2


def test_rejected_item_blocks_no_run(project, server):
    def build_reply(body):
        is_first_item = get_item(body) == get_item(server.requests[0].body)
        return make_error(400, "Context length exceeded") if is_first_item else make_reply()

    server.respond = build_reply
    with pytest.warns(UserWarning, match="got no answer.*Context length exceeded"):
        assert project.consult(Endpoint(server.url, "m"), 1) == {"box": 1}
    assert project.consult(Endpoint(server.url, "m"), 1) == {"box": 1}
    assert project.consult(Endpoint(server.url, "m")) == {"box": 36}


def test_rejected_items_at_head_of_queue_do_not_block_run(parcels_csv, server):
    with Project.create(parcels_csv.with_suffix(".rarefind"), parcels_csv) as project:
        project.teach(0, "box")
        first_items = []
        project.consult(lambda request: first_items.append(request.item), MAX_CONSECUTIVE_ERRORS)
        project.withdraw_guesses()
        server.respond = lambda body: (
            make_error(400) if get_item(body) in first_items else make_reply()
        )
        assert project.consult(Endpoint(server.url, "m"), 10) == {"box": 10}
        assert get_item(server.requests[0].body) in first_items


def test_consult_does_not_repeat_call_after_lost_reply_or_crash(project, server):
    server.replies = [DISCONNECT]
    assert project.consult(Endpoint(server.url, "m"), 2) == {"box": 1}

    def exit_process(request):
        raise SystemExit(request.item)

    with pytest.raises(SystemExit) as exit_info:
        project.consult(exit_process)
    items = []
    assert project.consult(lambda request: items.append(request.item)) == {None: 36}
    assert exit_info.value.code not in items and get_item(server.requests[0].body) not in items


def test_endpoint_sends_only_the_rarefind_key(server, monkeypatch):
    for name in "API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID":
        monkeypatch.setenv(f"OPENAI_{name}", "secret")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer secret\nX-Team: secret")
    monkeypatch.delenv(API_KEY_VARIABLE, raising=False)
    Endpoint(server.url, "m")(REQUEST)
    monkeypatch.setenv(API_KEY_VARIABLE, "sk-123\n")
    Endpoint(server.url, "m")(REQUEST)
    authorizations = [request.headers["authorization"] for request in server.requests]
    assert authorizations == [None, "Bearer sk-123"]
    assert not any("secret" in str(request.headers) for request in server.requests)


@pytest.mark.parametrize("status", [301, 302, 307, 308])
def test_credentials_reach_no_redirect_target_or_proxy(server, monkeypatch, status):
    with run_server() as other_server:
        monkeypatch.setenv(API_KEY_VARIABLE, "sk-123")
        monkeypatch.setenv("http_proxy", other_server.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        server.replies = [(status, "", {"location": other_server.url})]
        with pytest.raises(RequestNotSentError, match="Redirects are not followed"):
            Endpoint(server.url, "m")(REQUEST)
        assert not other_server.requests


@pytest.mark.parametrize("status", [400, 401, 500])
def test_credentials_are_not_printed_or_saved(project, server, monkeypatch, recwarn, status):
    monkeypatch.setenv(API_KEY_VARIABLE, "secret-key")
    login = b64encode(b"secret-user:secret/word").decode()
    url = server.url.replace("//", "//secret-user:secret%2Fword@") + "?token=secret%2Bquery"
    echo = f"secret-key secret-user secret/word secret+query {login}"
    server.respond = lambda body: make_error(status, f"{echo} {server.requests[0].path} " * 9)
    result = invoke_consult(project, url, "--yes")
    assert server.requests[0].headers["authorization"] == f"Basic {login}"
    assert server.requests[0].path == "/v1/chat/completions?token=secret%2Bquery"
    output = "".join([result.output, str(result.exception), *(str(w.message) for w in recwarn)])
    assert f"answered {status}" in output and "secret" not in output and login not in output
    assert not any(
        b"secret" in file.read_bytes()
        for file in project.path.parent.glob("a.rar*")
        if file.is_file()
    )


@pytest.mark.parametrize(
    "url",
    [
        "user:secret@localhost/v1",
        "ftp://user:secret@localhost/v1",
        "http://user:secret/x@localhost/v1",
        "http://user:12/secret@localhost/v1",
        "http://user:12#secret@localhost/v1",
        "http://user:secret@localhost:99999/v1",
        "http://user:secret@local..host/v1",
        "http:///secret",
    ],
)
def test_invalid_url_is_rejected_without_quoting_it(url):
    with pytest.raises(RarefindError, match="must be a URL") as raised:
        Endpoint(url, "m")
    assert "secret" not in "".join(traceback.format_exception(raised.value))


def test_invalid_key_is_rejected_without_quoting_it(server, monkeypatch):
    monkeypatch.setenv(API_KEY_VARIABLE, "secret\nkey")
    with pytest.raises(RarefindError, match=API_KEY_VARIABLE) as raised:
        Endpoint(server.url, "m")
    assert "secret" not in str(raised.value)


def test_command_prints_first_request_and_needs_confirmation(project, server):
    preview = invoke_consult(project, server.url)
    assert "--yes" in str(preview.exception) and not server.requests
    assert "answered 2 items" in invoke_consult(project, server.url, "--calls", "2", "--yes").output
    assert server.requests[0].body == json.loads(preview.output)


@pytest.mark.parametrize(("calls", "exit_code"), [("7", 0), ("8", 1)])
def test_command_reports_each_outcome(project, server, calls, exit_code):
    unsure, truncated = make_reply('{"class": "unsure"}'), make_reply("", "length")
    server.replies = [truncated, unsure, make_error(400), truncated, make_reply(), make_error(400)]
    server.replies += [truncated, make_reply(), make_reply(), make_error(401)]
    result = invoke_consult(project, server.url, "--calls", calls, "--yes")
    assert "answered 3 items, and was unsure of 1. Rejected: 2. Failed: 3." in result.output
    assert result.exit_code == exit_code and len(project.guesses()) == 3
