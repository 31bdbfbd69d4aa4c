"""The token that the dashboard generates if none is configured."""

import pytest
from playwright.sync_api import expect

from fraudline.stream.dashboard.access_control import MAX_SESSION_COOKIES, MIN_TOKEN_LENGTH, AccessControl


@pytest.fixture(scope="module")
def dashboard(namespace, dashboard_factory):
    return dashboard_factory(namespace)


def test_local_client_without_the_token_cannot_read_or_change_anything(dashboard, namespace):
    requests = {
        "/": None,
        "/api/state": None,
        "/api/state?token=": None,
        "/api/threshold": {"threshold": 1},
        "/api/labels": {"id": "one", "fraud": True},
    }
    for authorization in ("", "Bearer ", "Bearer None"):
        for path, body in requests.items():
            assert dashboard.send_request(path, body, {"Authorization": authorization}).status == 401, path
    assert namespace.redis.get(namespace.keys.threshold) is None
    assert dashboard.send_request("/api/threshold", {"threshold": 1}).status == 200
    assert namespace.redis.get(namespace.keys.threshold) == "1"


def test_printed_url_signs_in_and_leaves_no_token_in_the_address_bar(page, dashboard):
    page.goto(f"{dashboard.url}/?token=wrong")
    expect(page.get_by_role("alert")).to_have_text("The token is invalid.")
    assert page.context.cookies() == []

    page.goto(dashboard.printed_url)
    expect(page.locator("#liveness")).to_have_text("Live")
    assert page.url == f"{dashboard.url}/"
    page.reload()
    expect(page.locator("#liveness")).to_have_text("Live")
    assert dashboard.process.output.count(dashboard.generated_token) == 1


def test_sign_in_deletes_the_oldest_cookies_of_earlier_starts(page, dashboard):
    names = ["unrelated", *(f"fraudline-{index:08x}" for index in range(3 * MAX_SESSION_COOKIES))]
    for name in names:
        page.context.add_cookies([{"name": name, "value": "0" * 64, "url": dashboard.url}])
    page.goto(dashboard.printed_url)
    remaining_names = {cookie["name"] for cookie in page.context.cookies()}
    assert remaining_names > {"unrelated", *names[1 - MAX_SESSION_COOKIES :]}
    assert len(remaining_names) == MAX_SESSION_COOKIES + 1


def test_each_start_generates_another_token_unless_one_is_configured():
    first_token, second_token = (AccessControl("127.0.0.1", None, ()).generated_token for _ in range(2))
    assert first_token != second_token
    assert len(first_token) >= MIN_TOKEN_LENGTH
    assert AccessControl("127.0.0.1", first_token, ()).generated_token is None
