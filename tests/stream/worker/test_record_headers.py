"""Other producers' headers neither mark an alert as replayed nor stop a worker."""

import json

from fraudline.stream.kafka.replay_marker import build_replay_headers
from tests.support.raw_headers import send_with_raw_header

HEADERS_AND_IS_REPLAYED = [
    ([("replay", "false")], False),
    ([("replay", None)], False),
    ([("replay", "true")], False),
    ([("replay", "1"), ("trace", "abc")], False),
    ([("replay", "1"), ("fraudline-replay-run", "not:a run")], False),
    ([("replay", "1")], True),  # the marker of release 0.1.0
    ([*build_replay_headers("run"), ("trace", "abc")], True),
]


def test_only_our_marker_means_replayed_and_any_header_name_is_tolerated(live, synthetic_model, synthetic_events):
    live.redis.set(live.keys.threshold, "0")
    worker = live.start_worker(synthetic_model)
    expected = {}
    for event, (headers, is_replayed) in zip(synthetic_events, HEADERS_AND_IS_REPLAYED, strict=False):
        live.send_records([event], headers=headers)
        expected[event["id"]] = is_replayed
    for topic, value in (
        ("transactions", json.dumps(synthetic_events[-1])),
        ("transactions", "x"),
        ("dead-letters", "x"),
    ):
        send_with_raw_header(live.settings.kafka, live.settings.get_topic_name(topic), value.encode(), b"\xff\xfe")
    expected[synthetic_events[-1]["id"]] = False

    assert live.wait_until_processed(len(expected) + 1).dead_letters == 1
    assert {alert["id"]: alert["replayed"] for alert in live.read_json("alerts")} == expected
    groups = json.loads(live.run_command("dead-letters", "--json").stdout)
    assert sorted(group["cause"] for group in groups) == ["not-json", "unknown"]

    send_with_raw_header(live.settings.kafka, live.settings.get_topic_name("alerts"), b"hello", b"\xff\xfe")
    live.send_records([None, b'{"source": {"topic": 1}}', b"[" * 5000], topic="alerts")
    assert worker.stop() == 0
    live.start_worker(synthetic_model)
    live.send_records(synthetic_events[100:101])
    assert live.wait_until_processed(len(expected) + 2).scored == len(expected) + 1


def test_each_replay_run_alerts_again(live, synthetic_model, synthetic_csv):
    live.start_worker(synthetic_model)
    alert_ids = live.score_alerts_offline(synthetic_csv, "--model", synthetic_model, "--day", 2)
    for _ in range(2):
        live.run_command("replay", synthetic_csv, "--day", 2, "--speed", "max")
    status = live.wait_until_processed(len(records := live.read_records("transactions")))
    assert (status.alerts, status.duplicates) == (2 * len(alert_ids), 0)
    assert len({dict(record.headers())["fraudline-replay-run"] for record in records}) == 2
