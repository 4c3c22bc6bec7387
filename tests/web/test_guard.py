import pytest
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient

from rarefind.web.guard import RequestGuard
from rarefind.web.host import create_app
from rarefind.web.server import create_routers, get_template_name

BASE_URL = "http://127.0.0.1:8765"
TEACH_BODY = {"id": "0", "label": "wren", "key": "k"}


def create_client(project, guard):
    return TestClient(
        create_app(create_routers(project), get_template_name(project), guard),
        BASE_URL,
        follow_redirects=False,
    )


@pytest.fixture
def client(project):
    return create_client(project, RequestGuard(token="secret", ticket="once"))


@pytest.mark.parametrize("query", ["", "?token=", "?token=secre", "?token=é", "?token=once"])
def test_every_route_requires_token(client, project, query):
    (router,) = create_routers(project)
    routes = list(iter_route_contexts(router.routes))
    assert {"/api/status", "/api/teach", "/api/export"} <= {route.path for route in routes}
    for route in routes:
        (method,) = route.methods
        assert client.request(method, route.path + query, json=TEACH_BODY).status_code == 403
    assert "printed in the terminal" in client.get("/" + query).text
    assert project.labels == {}


def test_token_is_accepted_in_url_or_header_and_sets_no_cookie(client):
    assert client.get("/api/status", headers={"Authorization": "token secret"}).status_code == 200
    page = client.get("/?token=secret")
    assert page.status_code == 200
    assert "set-cookie" not in page.headers


def test_ticket_is_exchanged_for_token_once(client):
    assert client.get("/?ticket=once").headers["location"] == "/?token=secret"
    assert client.get("/?ticket=once").status_code == 403


@pytest.mark.parametrize(
    ("listening", "host", "status"),
    [
        ("127.0.0.1", "localhost:9000", 200),
        ("127.0.0.1", "[::1]:8765", 200),
        ("127.0.0.1", "rebound.example:8765", 403),
        ("127.0.0.1", "127.0.0.1.example", 403),
        ("127.0.0.1", "192.0.2.7:8765", 403),
        ("127.0.0.1", "", 403),
        ("0.0.0.0", "192.0.2.7:8765", 200),
        ("0.0.0.0", "rebound.example:8765", 403),
        ("lab.example", "LAB.example:8765", 200),
    ],
)
def test_host_header_must_name_the_server(project, listening, host, status):
    client = create_client(
        project, RequestGuard(listening, token="secret")
    )  # in this process: no socket
    assert client.get("/api/status?token=secret", headers={"Host": host}).status_code == status


def test_cross_origin_request_is_rejected(client, project):
    def post_label(origin):
        return client.post("/api/teach?token=secret", json=TEACH_BODY, headers={"Origin": origin})

    for origin in "http://other.example", "http://127.0.0.1:9999", "null":
        assert post_label(origin).status_code == 403
    assert project.labels == {}
    assert post_label(BASE_URL).status_code == 200


@pytest.mark.parametrize("path", ["/?token=secret", "/", "/static/main.js", "/api/status"])
def test_content_security_policy_forbids_inline_and_external_code(client, path):
    policy = client.get(path).headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


def test_files_outside_project_are_not_served(client, tmp_path):
    private_path = tmp_path / "private.txt"
    private_path.write_text("not an item")
    for route in "item", "picture":
        response = client.get(
            f"/api/{route}", params={"token": "secret", "id": private_path, "size": 64}
        )
        assert response.status_code == 400
        assert "not an item" not in response.text
    assert client.get("/static/%2e%2e/guard.py").status_code == 404
    assert client.get("/static/%2e%2e/api/status").status_code == 404
