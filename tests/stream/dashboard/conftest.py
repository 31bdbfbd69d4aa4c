"""Fixtures that run `fraudline dashboard` as a process."""

import http.client
import json
import uuid
from urllib.parse import parse_qsl, urlsplit

import pytest
from playwright.sync_api import expect

from fraudline.stream.settings import Settings
from tests.support.live import LiveNamespace

expect.set_options(timeout=60_000)


class Dashboard:
    """Starts a dashboard in the namespace `live` with the extra `arguments`, and sends requests to it."""

    def __init__(self, live, *arguments):
        self.process = live.start_command("dashboard", "--port", 0, *arguments)
        self.printed_url = self.process.wait_for_output(r"The dashboard is at (http://\S+)")[1]
        url_parts = urlsplit(self.printed_url)
        self.port, self.generated_token = url_parts.port, dict(parse_qsl(url_parts.query)).get("token")
        self.url = f"http://127.0.0.1:{self.port}"

    def send_request(self, path, body=None, headers=None):
        """Send a GET request, or a POST request if there is a `body`. Return the response, with its body in `text`.

        The request has the generated token, if there is one, unless `headers` overrides Authorization.
        """
        default_headers = {"Content-Type": "application/json"}
        if self.generated_token:
            default_headers["Authorization"] = f"Bearer {self.generated_token}"
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        method = "GET" if body is None else "POST"
        content = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, content, default_headers | (headers or {}))
        response = connection.getresponse()
        response.text = response.read().decode()
        connection.close()
        return response

    def get_state(self):
        """Return the decoded response of /api/state."""
        return json.loads(self.send_request("/api/state").text)


@pytest.fixture(scope="session")
def dashboard_factory():
    return Dashboard


@pytest.fixture(scope="module")
def namespace(kafka, redis_server, cli, tmp_path_factory):
    """A module-scoped equivalent of the `live` fixture."""
    settings = Settings(kafka.address, redis=redis_server.url, namespace=f"test-{uuid.uuid4().hex[:8]}", partitions=3)
    with LiveNamespace(settings, cli, tmp_path_factory.mktemp("dashboard")) as live:
        yield live
