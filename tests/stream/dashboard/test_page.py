"""Browser tests of the page, with a worker that has scored a day of synthetic events."""

import re

import pytest
from playwright.sync_api import expect

from fraudline.stream.dashboard.threshold_source import HISTOGRAM_BIN_COUNT, THRESHOLD_SNAPSHOT_NAME
from fraudline.stream.operations.threshold_preview import ThresholdPreviewer
from fraudline.stream.redis.client import RedisClient
from fraudline.stream.redis.thresholds import ThresholdStore
from tests.stream.dashboard.outages import KAFKA_CARDS, expect_stale_cards, suspend_process
from tests.support.browser import LAPTOP, PHONE
from tests.support.waiting import wait_until

MARKUP = "<img src=x onerror=alert(1)><script>alert(2)</script>"
FRAUD_FEATURES = {"V4": 8.0, "V10": -10.0, "V12": -12.0, "V14": -20.0, "V17": -15.0}


def get_threshold_snapshot(dashboard):
    return dashboard.get_state()["parts"][THRESHOLD_SNAPSHOT_NAME]["value"]


def locate_alert_row(page, text):
    return page.locator("#alert-list li", has_text=text)


@pytest.fixture(scope="module")
def dashboard(namespace, dashboard_factory, synthetic_model, synthetic_events):
    dashboard = dashboard_factory(namespace)
    namespace.start_worker(synthetic_model, "--carry", "card", "--shadow", synthetic_model)
    drifted_events = [
        event | {"Time": 48 * 3600 - 1, "Amount": 100 * event["Amount"]} for event in synthetic_events[:900]
    ]
    namespace.send_records([*synthetic_events[900:], *drifted_events, "not JSON"])
    namespace.wait_until_processed(len(synthetic_events) + 1)
    return dashboard


@pytest.fixture
def threshold_store(namespace, dashboard):
    """Removes the override after the test, and waits for the dashboard so that the next test starts without it."""
    threshold_store = ThresholdStore(RedisClient(namespace.settings))
    yield threshold_store
    threshold_store.set_override(None, "test teardown")

    def is_snapshot_current():
        return get_threshold_snapshot(dashboard)["threshold"]["changed_at"] == threshold_store.get_state().changed_at

    wait_until(is_snapshot_current, "the dashboard to read the reset threshold")


@pytest.fixture(scope="module")
def browser_tab(browser):
    with browser.new_page() as browser_tab:
        yield browser_tab


@pytest.fixture
def page(browser_tab, dashboard):
    """The reloaded dashboard. Tests share one tab, because opening a tab takes longer than most of them."""
    browser_tab.set_viewport_size(LAPTOP)
    browser_tab.mouse.move(0, 0)
    browser_tab.goto(dashboard.printed_url)
    expect(browser_tab.locator("#liveness")).to_have_text("Live")
    yield browser_tab
    assert not browser_tab.page_errors()


@pytest.fixture
def fraud_sender(namespace, synthetic_events):
    """A function that sends one fraudulent event to partition 0 for each dict of field overrides."""

    def send_frauds(*overrides):
        namespace.send_records([synthetic_events[-1] | FRAUD_FEATURES | fields for fields in overrides], partition=0)

    return send_frauds


def test_page_matches_the_status_and_loads_only_same_origin_resources(page, namespace, dashboard, synthetic_events):
    requested_urls, console_messages = [], []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.on("console", lambda message: console_messages.append(message.text))
    page.reload()
    status = namespace.read_status()
    expect(page.locator("#throughput")).to_contain_text(f"0 per second, {status.scored:,} in total")
    expect(page.locator("#lag b")).to_have_text("0")
    expect(page.locator("#alert-count")).to_contain_text(f"{status.alerts:,} in total")
    expect(page.locator("#histogram .marker")).to_have_text(f"θ {status.threshold}")
    expect(page.locator("#dead-letters")).to_contain_text(f"{next(iter(status.dead_letter_causes))} 1")
    expect(page.locator("#workers")).to_contain_text(f"{status.workers[0].name} ready")
    expect(page.locator("#notices")).to_contain_text("Drift in Amount")
    expect(page.locator("#drift .series:not(.muted)").first).to_contain_text("Amount drifting")
    expect(page.locator("#drift .series:not(.muted)")).to_have_count(len(status.drift.series))
    expect(page.locator("#workers")).to_contain_text(f"Both alert on {status.shadows[0].both},")
    expect(page.locator("#histogram .all-bins i")).to_have_count(HISTOGRAM_BIN_COUNT)

    namespace.send_records(synthetic_events[:300])
    expect(page.locator("#throughput b")).to_have_text(re.compile(r"[1-9]"))
    assert requested_urls
    assert all(url.startswith(f"{dashboard.url}/") for url in requested_urls)
    assert console_messages == []
    namespace.wait_until_processed(status.scored + status.dead_letters + 300)


def test_histogram_counts_match_the_recent_traffic(dashboard, namespace):
    traffic = ThresholdPreviewer(RedisClient(namespace.settings)).traffic

    def get_current_summary():
        summary = get_threshold_snapshot(dashboard)["model"]
        return summary if summary and summary["events"] == traffic.event_count else None

    summary = wait_until(get_current_summary, "the dashboard to read the latest traffic")
    assert sum(summary["counts"]) == traffic.event_count > 0
    for index, edge in enumerate(summary["edges"][1:], start=1):
        assert sum(summary["counts"][index:]) == pytest.approx(
            traffic.estimate_alerts_per_hour(edge) * traffic.duration_hours
        )


def test_dragging_previews_a_threshold_and_only_confirming_applies_it(page, namespace, threshold_store):
    initial_state = threshold_store.get_state()
    handle_box = page.locator("#histogram .marker").bounding_box()
    plot_box = page.locator("#histogram").bounding_box()
    page.mouse.move(handle_box["x"], plot_box["y"] + 50)
    page.mouse.down()
    page.mouse.move(plot_box["x"] + plot_box["width"] / 5, plot_box["y"] + 50, steps=8)
    page.mouse.up()

    preview = ThresholdPreviewer(RedisClient(namespace.settings)).build_preview(0.04)
    expected_cells = ["0.04", f"{round(preview.alerts_per_hour, 1):g}"]
    expected_cells += [f"{preview.validation.precision:.1%}", f"{preview.validation.recall:.1%}"]
    expect(page.locator("#preview tr:last-child td")).to_have_text(expected_cells)
    assert threshold_store.get_state() == initial_state

    page.get_by_role("button", name="Confirm θ = 0.04").click()
    expect(page.locator("#current-threshold")).to_have_text("θ = 0.04, manual override")
    expect(page.locator("#workers")).to_contain_text("θ 0.04, 3 partitions")
    assert namespace.redis.get(namespace.keys.threshold) == "0.04"
    assert threshold_store.get_history()[-1].origin == "dashboard, from 127.0.0.1"
    expect(page.locator("#changes li").first).to_contain_text(f"{initial_state.value} → 0.04")

    page.get_by_role("button", name="Model default").click()
    page.get_by_role("button", name=f"Confirm θ = {initial_state.value}").click()
    expect(page.locator("#current-threshold")).to_have_text(f"θ = {initial_state.value}, model default")
    assert threshold_store.get_state().source == "model"


def test_keyboard_can_preview_cancel_and_confirm(page, threshold_store):
    confirm_button = page.locator("#confirm")
    page.keyboard.press("Tab")
    page.keyboard.press("End")
    expect(confirm_button).to_have_text("Confirm θ = 1")
    page.keyboard.press("Escape")
    expect(confirm_button).to_be_disabled()

    page.keyboard.press("Tab")
    for invalid_text in ("1.5", "0,3", "abc", "-1"):
        page.locator("#threshold-input").fill(invalid_text)
        expect(page.locator("#threshold-message")).to_have_text("θ must be a number from 0 to 1.")
        expect(confirm_button).to_be_disabled()
    page.locator("#threshold-input").fill("0.125")
    expect(confirm_button).to_be_enabled()
    assert threshold_store.get_state().source == "model"
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#current-threshold")).to_have_text("θ = 0.125, manual override")
    assert threshold_store.get_state().value == "0.125"


def test_concurrent_threshold_change_requires_a_second_confirmation(page, namespace, threshold_store):
    page.locator("#threshold-input").fill("0.2")
    namespace.redis.set(namespace.keys.threshold, "0.7")
    expect(page.locator("#current-threshold")).to_contain_text("0.7")
    page.get_by_role("button", name="Confirm θ = 0.2").click()
    expect(page.locator("#threshold-message")).to_contain_text("θ was concurrently changed to 0.7")
    assert threshold_store.get_state().value == "0.7"
    page.get_by_role("button", name="Confirm θ = 0.2").click()
    expect(page.locator("#current-threshold")).to_contain_text("0.2")

    namespace.redis.set(namespace.keys.threshold, "<b>abc")
    expect(page.locator("#notices")).to_contain_text("Redis holds “<b>abc” as θ")


def test_labelling_an_alert_sends_its_exact_id(page, namespace, fraud_sender):
    long_id = 2**64 + 1
    fraud_sender({"id": long_id, "card": 10**20 + 1})
    row = locate_alert_row(page, str(long_id))
    expect(row).to_contain_text(f"card {10**20 + 1}")
    (alert,) = [alert for alert in namespace.read_json("alerts") if alert["id"] == str(long_id)]
    expect(row).to_contain_text(f"Second opinion {'agrees' if alert['second_opinion']['agrees'] else 'disagrees'}")
    expect(row.locator(".reasons p")).to_contain_text([f"{reason['field']} " for reason in alert["reasons"]])
    assert alert["reasons"]

    row.get_by_role("button", name="Fraud", exact=True).click()
    expect(page.locator("#precision")).to_contain_text("100.0% of 1 labelled alert")
    row.get_by_role("button", name="Not fraud").click()
    expect(page.locator("#precision")).to_contain_text("0.0% of 1 labelled alertFrauds caught 0")
    assert namespace.read_json("labels") == [{"id": str(long_id), "fraud": True}, {"id": str(long_id), "fraud": False}]
    page.reload()
    expect(row.get_by_role("button", pressed=True)).to_have_text("Not fraud")


def test_alert_list_pauses_on_hover_and_shows_the_newest_of_a_burst(page, fraud_sender):
    page.locator("#alert-list li").first.hover()
    fraud_sender({"id": "during-hover"})
    expect(page.locator("#pause-status")).to_have_text("paused: 1 newer alert")
    expect(locate_alert_row(page, "during-hover")).to_have_count(0)
    page.locator("h1").hover()
    expect(page.locator("#alert-list li").first).to_contain_text("during-hover")

    fraud_sender(*({"id": f"burst-{index}"} for index in range(500)))
    expect(page.locator("#alert-list .id bdi")).to_have_text([f"burst-{index}" for index in range(499, 449, -1)])


def test_event_text_is_escaped_and_fits_a_phone_viewport(page, namespace, fraud_sender):
    page.set_viewport_size(PHONE)
    namespace.send_records(["not an alert", {"id": "incomplete alert"}], "alerts")
    fraud_sender({"id": MARKUP, "card": "\u202eDESREVER\x1b[2J"})
    fraud_sender({"id": "W" * 5000, "card": {"deep": [MARKUP * 100]}})
    expect(locate_alert_row(page, "DESREVER").locator(".id bdi")).to_have_text(MARKUP)
    expect(locate_alert_row(page, "DESREVER")).to_contain_text(r"card \u{202e}DESREVER\u{1b}[2J")
    expect(locate_alert_row(page, "WWWW")).to_contain_text('card {"deep": ["<img')
    assert page.locator("body img, body script").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

    locate_alert_row(page, "WWWW").get_by_role("button", name="Not fraud").click()
    expected_label = {"id": "W" * 5000, "fraud": False}
    wait_until(lambda: expected_label in namespace.read_json("labels"), "a label with the untruncated id")


def test_kafka_outage_allows_threshold_changes_and_reports_failed_labels(page, kafka, threshold_store, fraud_sender):
    fraud_sender({"id": "before-the-outage"})
    row = locate_alert_row(page, "before-the-outage")
    expect(row).to_be_visible()
    with suspend_process(kafka.process):
        row.get_by_role("button", name="Not fraud").click()
        expect_stale_cards(page, KAFKA_CARDS)
        expect(page.locator("#notices")).to_contain_text("Kafka is")
        expect(page.locator("#alerts-message")).to_contain_text("was not confirmed. Kafka at")
        expect(row.get_by_role("button", pressed=True)).to_have_count(0)
        page.locator("#threshold-input").fill("0.9")
        page.get_by_role("button", name="Confirm θ = 0.9").click()
        expect(page.locator("#current-threshold")).to_contain_text("0.9")
        assert threshold_store.get_state().value == "0.9"
    expect_stale_cards(page, [])
    row.get_by_role("button", name="Not fraud").click()
    expect(row.get_by_role("button", pressed=True)).to_have_text("Not fraud")
