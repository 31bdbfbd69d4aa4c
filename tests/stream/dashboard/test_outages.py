"""The page reports each outage, marks the affected cards as stale, and recovers automatically."""

import signal

from playwright.sync_api import expect

from fraudline.cli.local_services.ports import find_free_port
from fraudline.cli.local_services.redis import LocalRedis
from tests.stream.dashboard.outages import ALL_CARDS, REDIS_CARDS, expect_stale_cards, suspend_process
from tests.support.services import run_server


def test_page_reports_redis_and_dashboard_server_outages(page, live, dashboard_factory):
    redis = LocalRedis()
    dashboard = dashboard_factory(live, "--redis", redis.url)
    dashboard.process.wait_for_output(f"Redis at 127.0.0.1:{redis.port} does not answer")
    page.goto(dashboard.printed_url)
    notices = page.locator("#notices")
    expect(notices).to_contain_text("Redis is unavailable")
    expect(page.locator("#threshold")).to_have_attribute("data-stale", "No data yet")

    with run_server(redis):
        expect_stale_cards(page, [])
        expect(notices).to_have_text("No worker is running.")
        expect(page.locator("#drift")).to_contain_text("Not enough data")
        expect(page.locator("#threshold")).to_contain_text("no model to preview θ with")
        with suspend_process(redis.process):
            expect_stale_cards(page, REDIS_CARDS)
            expect(notices).to_contain_text("Redis is unavailable")
        expect_stale_cards(page, [])
        with suspend_process(dashboard.process):
            expect_stale_cards(page, ALL_CARDS)
        expect_stale_cards(page, [])
    expect_stale_cards(page, REDIS_CARDS)
    response = dashboard.send_request("/api/threshold", {"threshold": 0.5})
    assert response.status == 503
    assert "Redis at" in response.text
    assert dashboard.send_request("/api/preview?threshold=0.5").status == 503
    assert "Resumed reading θ" in dashboard.process.output

    assert dashboard.process.stop() == 0
    expect_stale_cards(page, ALL_CARDS)
    expect(notices).to_contain_text("The dashboard server is unavailable.")


def test_server_starts_without_kafka_and_stops_during_a_blocked_poll(live, dashboard_factory):
    port = find_free_port()
    dashboard = dashboard_factory(live, "--kafka", f"127.0.0.1:{port}")
    dashboard.process.wait_for_output(f"Kafka at 127.0.0.1:{port} does not answer")
    state = dashboard.get_state()
    assert [error["headline"] for error in state["troubles"]] == ["Kafka is unavailable."]
    assert list(state["parts"]) == ["tuning"]
    dashboard.process.send_signal(signal.SIGINT)
    assert dashboard.process.wait(60) == 0
    assert "Traceback" not in dashboard.process.output
