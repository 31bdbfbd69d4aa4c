"""The dashboard's access control and request validation."""

import functools
import http.server
import socket
import threading

import psutil
import pytest
from aiohttp import web
from aiohttp.test_utils import make_mocked_request
from playwright.sync_api import expect

from fraudline.detector.errors import InputError
from fraudline.stream.dashboard.access_control import AccessControl

TOKEN = "a token for the tests, ✓ 0123456789"
POST_BODIES_BY_PATH = {"/api/threshold": {"threshold": 0.5}, "/api/labels": {"id": "one", "fraud": True}}


@pytest.fixture(scope="module")
def dashboard(namespace, dashboard_factory):
    return dashboard_factory(namespace)


@pytest.fixture
def unchanged_state_check(namespace):
    """Fails the test if it has set the threshold or published a fraud label."""
    yield
    assert namespace.redis.get(namespace.keys.threshold) is None
    assert namespace.read_status().labels.frauds_without_alert == 0


def test_server_listens_only_on_loopback_by_default(dashboard):
    connections = psutil.Process(dashboard.process.pid).net_connections()
    listen_addresses = [connection.laddr for connection in connections if connection.status == psutil.CONN_LISTEN]
    assert listen_addresses == [("127.0.0.1", dashboard.port)]


@pytest.mark.parametrize(
    ("host", "allowed_hosts", "accepted_headers", "rejected_headers"),
    [
        (
            "127.0.0.1",
            [],
            ["localhost:9000", "LOCALHOST", "127.0.0.1:1", "[::1]:80"],
            ["", "other.test", "localhost.other.test", "127.0.0.1.other.test", "other.test@localhost", "192.0.2.1"],
        ),
        ("0.0.0.0", [], ["192.0.2.1:80", "[2001:db8::1]", "localhost"], ["other.test:80"]),
        ("127.0.0.1", ["Fraud.test"], ["fraud.test", "fraud.test:8443"], ["sub.fraud.test"]),
    ],
)
def test_host_header_must_be_allowed(host, allowed_hosts, accepted_headers, rejected_headers):
    access_control = AccessControl(host, TOKEN, allowed_hosts)
    for header in accepted_headers:
        access_control.check_origin(make_mocked_request("GET", "/", {"Host": header}))
    for header in rejected_headers:
        with pytest.raises(web.HTTPForbidden):
            access_control.check_origin(make_mocked_request("GET", "/", {"Host": header}))


@pytest.mark.parametrize(
    ("host", "token", "allowed_hosts", "expected_message"),
    [
        *((host, None, [], "requires a token") for host in ("0.0.0.0", "::", "", "0", "192.0.2.1", "fraud.test")),
        ("127.0.0.1", None, ["fraud.test"], "requires a token"),
        ("0.0.0.0", "", [], "at least 16"),
        ("0.0.0.0", " " * 20, [], "at least 16"),
        ("0.0.0.0", TOKEN, ["https://fraud.test"], "takes a host name"),
    ],
)
def test_remote_access_requires_a_valid_token_and_host_names(host, token, allowed_hosts, expected_message):
    with pytest.raises(InputError, match=expected_message):
        AccessControl(host, token, allowed_hosts)


def test_missing_token_error_names_the_environment_variable(live):
    assert "FRAUDLINE_DASHBOARD_TOKEN" in live.run_command("dashboard", "--host", "0.0.0.0", fails=True).stderr


@pytest.mark.usefixtures("unchanged_state_check")
def test_unknown_hosts_and_cross_origin_changes_are_rejected(dashboard):
    unknown_host_headers = {"Host": f"other.test:{dashboard.port}", "Origin": f"http://other.test:{dashboard.port}"}
    assert dashboard.send_request("/api/state", headers=unknown_host_headers).status == 403
    for path, body in POST_BODIES_BY_PATH.items():
        for headers in (
            unknown_host_headers,
            {"Origin": "http://other.test"},
            {"Origin": "http://127.0.0.1:1"},
            {"Origin": "null"},
            {"Sec-Fetch-Site": "cross-site"},
            {"Sec-Fetch-Site": "same-site"},
        ):
            assert dashboard.send_request(path, body, headers).status == 403, headers
        assert dashboard.send_request(path, body, {"Content-Type": "text/plain"}).status == 415


@pytest.mark.usefixtures("unchanged_state_check")
def test_another_origin_can_neither_post_nor_frame(page, dashboard, tmp_path):
    (tmp_path / "index.html").write_text(
        f"""<iframe src="{dashboard.url}"></iframe>
        <form method="post" action="{dashboard.url}/api/threshold" enctype="text/plain">
        <input name='{{"threshold": 1, "padding": "' value='"}}'><button>Submit</button></form>"""
    )
    handler_factory = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler_factory) as other_server:
        threading.Thread(target=other_server.serve_forever, daemon=True).start()
        with page.expect_console_message(lambda message: "frame-ancestors" in message.text):
            page.goto(f"http://127.0.0.1:{other_server.server_port}")
        other_server.shutdown()
    page.get_by_role("button").click()
    expect(page.locator("body")).to_have_text("Cross-origin changes are not allowed.")


@pytest.mark.usefixtures("unchanged_state_check")
def test_invalid_requests_are_rejected_without_a_traceback(dashboard):
    bodies = [f'{{"threshold": {value}}}' for value in ("1.5", "-0.1", '"0.5"', "NaN", "true", "1e999")]
    for body in [*bodies, "{}", "", b"\xff", '{"a":' + "[" * 100_000]:
        assert dashboard.send_request("/api/threshold", body).status == 400, body
    for body in ['{"id": "one"}', '{"id": null, "fraud": true}', r'{"id": "\ud800", "fraud": true}']:
        assert dashboard.send_request("/api/labels", body).status == 400, body
    for query in ("", "?threshold=nan", "?threshold=2", "?threshold=%ff"):
        assert dashboard.send_request(f"/api/preview{query}").status == 400, query
    for path in ("/absent.js", "/../server.py", "/%2e%2e%2fserver.py"):
        assert dashboard.send_request(path).status == 404, path
    assert "Traceback" not in dashboard.process.output


def test_token_protects_every_endpoint_and_is_never_logged(page, live, dashboard_factory):
    dashboard = dashboard_factory(live, "--host", "0.0.0.0", "--token", TOKEN)
    bodies_by_path = {"/": None, "/api/state": None, "/api/preview?threshold=0": None, **POST_BODIES_BY_PATH}
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer "}):
        for path, body in bodies_by_path.items():
            assert dashboard.send_request(path, body, headers).status == 401
    assert dashboard.send_request("/api/state", headers={"Authorization": f"Bearer {TOKEN}".encode()}).status == 200
    with socket.create_connection(("127.0.0.1", dashboard.port)) as client:
        client.sendall(f"GET / HTTP/1.1\r\nAuthorization Bearer {TOKEN}\r\n\r\n".encode())
        assert b" 400 " in client.recv(100)

    page.goto(dashboard.url)
    expect(page.get_by_role("alert")).to_be_hidden()
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("The token is invalid.")
    page.get_by_label("Token").fill(TOKEN)
    page.keyboard.press("Enter")
    expect(page.locator("#liveness")).to_have_text("Live")
    (cookie,) = page.context.cookies()
    assert cookie["httpOnly"]
    assert "0123456789" not in cookie["value"] + page.url + dashboard.process.output

    page.context.add_cookies([cookie | {"value": "forged"}])
    expect(page.get_by_label("Token")).to_be_visible()
