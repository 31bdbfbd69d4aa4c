"""Another producer's records on the alerts, labels and dead-letter topics stop no command."""

import json

import pytest

from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.kafka.topics import CORE_TOPICS, ensure_topics
from tests.support.raw_headers import send_with_raw_header

ALERT = {
    "id": "genuine",
    "time": 1,
    "amount": 12.5,
    "probability": 0.9,
    "threshold": 0.5,
    "priority": "high",
    "second_opinion": {"score": 1.0, "percentile": 99.0, "agrees": True},
    "reasons": [{"field": "Amount", "value": 12.5, "typical": 3.0, "effect": 0.5}],
    "model": "0123abcd",
    "scored_at": "2026-01-01T00:00:00.000Z",
    "replayed": False,
    "context": {},
    "source": {"topic": "transactions", "partition": 0, "offset": 0},
}
JUNK = [
    *(None, b"", b"hello", b"\xff\xfe\x00\x1b[2J", b"null", b"[]", b"{}", b"1e999"),
    b"[" * 200_000,
    b'{"id":"deep","other":' + b"[" * 200_000 + b"]" * 200_000 + b"}",
    b'{"id":"\\ud800","fraud":true,"probability":1}',
    b'{"id":"\xff","fraud":true,"probability":1}',
    b'{"id":' + b"9" * 5000 + b',"fraud":true,"probability":1}',
    b'{"id":"infinite","fraud":1e999,"probability":1e999}',
    *({"id": value, "fraud": True} for value in (None, [], "", " ")),
]


@pytest.fixture
def send_junk(live):
    def send(topic):
        ensure_topics(KafkaCluster(live.settings), *CORE_TOPICS)
        live.send_records(JUNK, topic, key=b"\xff", partition=0, headers=[("cause", None), ("field", b"\xff\x1b")])
        send_with_raw_header(live.settings.kafka, live.settings.get_topic_name(topic), b"raw", b"\xff")

    return send


def test_status_counts_only_genuine_alerts_and_labels(live, send_junk):
    send_junk("alerts")
    send_junk("labels")
    live.send_records([ALERT], "alerts", key=ALERT["id"])
    live.send_records([{"id": ALERT["id"], "fraud": True}], "labels")
    expected = {"frauds_caught": 1, "frauds_without_alert": 0, "unlabelled_alerts": 0}
    outcomes = json.loads(live.run_command("status", "--json").stdout)["labels"]
    assert outcomes.items() >= (expected | {"unreadable_labels": len(JUNK) + 1}).items()


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_alerts_marks_each_foreign_record_and_continues(live, send_junk, options):
    send_junk("alerts")
    wrong_reasons = [[1], [None], [{}], [{"field": "x"}], [{"field": "x", "value": {}}]]
    extreme_alert = ALERT | {"id": "extreme", "amount": 1e308, "reasons": [{"field": "\x1b", "value": -1e308}]}
    # A context field is copied verbatim, so it can hold JSON that has no Python value.
    last_alert = json.dumps(ALERT | {"context": {"size": "SIZE"}}).replace('"SIZE"', "1e999")
    records = [*(ALERT | {"reasons": reasons} for reasons in wrong_reasons), extreme_alert, last_alert]
    live.send_records(records, "alerts", partition=0)

    command = live.start_command("alerts", "--from-start", *options)
    command.wait_for_output(r'(?m)^(high +genuine|\{"id": "genuine".*1e999)')
    assert command.stop() == 0
    _, *lines = command.output.splitlines()
    assert len([line for line in lines if not line.startswith("not an alert: ")]) == 2
    assert "\x1b" not in command.output


def test_export_skips_foreign_records_and_can_be_read_back(live, send_junk, tmp_path):
    send_junk("labels")
    unusual_ids = ["x" * 100_000, 'a,"b"\r\nc', "nul\x00", 10**30, "NA", "null"]
    live.send_records([{"id": transaction_id, "fraud": True} for transaction_id in unusual_ids], "labels")
    assert f"Wrote {len(unusual_ids)} labels" in live.run_command("labels", "--export", tmp_path / "all.csv").stdout
    assert f"Sent {len(unusual_ids)} labels" in live.run_command("labels", tmp_path / "all.csv").stdout


def test_dead_letters_lists_and_resends_foreign_records(live, send_junk):
    send_junk("dead-letters")
    groups = json.loads(live.run_command("dead-letters", "--json", "--examples", 100).stdout)
    assert sum(group["letters"] for group in groups) == len(JUNK) + 1
    assert "\x1b" not in live.run_command("dead-letters", "--examples", 100).stdout
    assert f"Sent {len(JUNK) + 1} dead letters" in live.run_command("dead-letters", "--resend").stdout
