"""Records that other producers write to the alerts and labels topics."""

import itertools
import json

from playwright.sync_api import expect

from fraudline.stream.dashboard.recent_alerts import MAX_DISPLAYED_ALERTS, MAX_DISPLAYED_FIELDS
from tests.stream.dashboard.test_page import FRAUD_FEATURES

INVALID_VALUES = [None, b"", b"hello", b"\xff\xfe\x00", b"null", b"[]", b"{}", b'{"id": []}', b"[" * 100_000]
INVALID_LABELS = [
    b'{"id": "a", "fraud": "perhaps"}',
    b'{"id": "\\ud800", "fraud": true}',
    b'{"id": %b, "fraud": true}' % (b"9" * 5000),
]
EXTREME_JSON_VALUES = [
    *(b"null", b"true", b"[]", b"{}", b"-1e308", b"1e999", b"NaN", b"9" * 30, b"9" * 5000),
    *(b'""', b'"\xff"', b'"\\ud800"', b'"\\x"', b'"\x01"', b'"+275760-09-13T00:00:00Z"', b"[" * 5000 + b"]" * 5000),
]


def replace_json_value(document, name, encoded_value):
    return json.dumps(document | {name: "PLACEHOLDER"}).encode().replace(b'"PLACEHOLDER"', encoded_value)


def test_foreign_records_break_neither_the_page_nor_its_poller(
    page, live, dashboard_factory, synthetic_model, synthetic_events
):
    def send_fraud_and_expect_it_first(event_id):
        live.send_records([synthetic_events[-1] | FRAUD_FEATURES | {"id": event_id}])
        expect(page.locator("#alert-list li").first).to_contain_text(event_id)

    def send_alerts_and_expect_the_last(values, last_id):
        live.send_records(values, "alerts", partition=0)
        expect(page.locator("#alert-list")).to_contain_text(last_id)

    live.start_worker(synthetic_model)
    dashboard = dashboard_factory(live)
    page.goto(dashboard.printed_url)
    send_fraud_and_expect_it_first("first-real-alert")
    (alert,) = live.read_json("alerts")

    for topic in ("alerts", "labels"):
        live.send_records([*INVALID_VALUES, *INVALID_LABELS], topic, key=b"\xff", partition=0)
    expect(page.locator("#precision")).to_contain_text(f"Invalid labels {len(INVALID_VALUES + INVALID_LABELS)}")

    # Each group fits in the tail that a poll reads, and its time sorts it above the earlier groups.
    future_alert = alert | {"scored_at": "9999-01-01T00:00:00.000Z"}
    for index, group in enumerate(itertools.batched(EXTREME_JSON_VALUES, 3, strict=False)):
        variants = [replace_json_value(future_alert, name, value) for name in alert for value in group]
        send_alerts_and_expect_the_last([*variants, future_alert | {"id": f"group-{index}."}], f"group-{index}.")

    reason = {"field": "", "value": 0, "typical": 0, "effect": 0}
    oversized_fields = {"reasons": [reason] * 5000, "context": dict.fromkeys(map(str, range(50_000)), 0)}
    send_alerts_and_expect_the_last([future_alert | oversized_fields | {"id": "oversized"}], "oversized")
    expect(page.locator("#alert-list li", has_text="oversized").locator(".reasons p")).to_have_count(
        MAX_DISPLAYED_FIELDS
    )

    send_alerts_and_expect_the_last([future_alert | {"id": "future"}] * MAX_DISPLAYED_ALERTS, "future")
    send_fraud_and_expect_it_first("second-real-alert")
    expect(page.locator("#liveness")).to_have_text("Live")
    assert "Cannot read" not in dashboard.process.output
