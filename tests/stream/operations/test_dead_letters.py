"""Writing, listing and resending dead letters, through a real worker."""

import json
import os
from collections import Counter

from confluent_kafka.admin import AdminClient, NewTopic

from tests.detector.serialization.test_json import INVALID_RECORDS

LARGE_RECORD_BYTES = 1_048_000  # just under the broker's default limit, and over it with the dead-letter headers


def test_invalid_events_are_stored_intact_with_their_cause_and_valid_events_are_scored(
    live, synthetic_model, synthetic_events
):
    worker = live.start_worker(synthetic_model)
    valid_event = synthetic_events[0]
    invalid_cases = [(record, cause) for record, cause, field in INVALID_RECORDS.values() if field is None]
    invalid_cases += [
        (json.dumps(valid_event | {"Amount": "4111 1111"}).encode(), "wrong-type"),
        (json.dumps({"id": "x", "Time": 1}).encode(), "missing-field"),
        (os.urandom(LARGE_RECORD_BYTES), "too-large"),
    ]
    records = [record for invalid_record, _ in invalid_cases for record in (invalid_record, valid_event)]
    live.send_records(records, partition=0, key="card")
    status = live.wait_until_processed(len(records))

    def parse_dead_letter(message):
        headers = dict(message.headers())
        return message.key(), message.value(), headers["cause"].decode(), int(headers["source-offset"])

    expected = [(b"card", record, cause, 2 * index) for index, (record, cause) in enumerate(invalid_cases)]
    assert [parse_dead_letter(message) for message in live.read_records("dead-letters")] == expected
    assert status.scored == len(invalid_cases)
    assert status.dead_letter_causes == Counter(cause for _, cause in invalid_cases)
    assert 'fraudline_dead_letters_total{cause="too-large"} 2' in worker.get("/metrics")[1]
    assert "High rate of dead letters" in live.run_command("status", "--check", fails=True).stdout
    assert "1 wrong-type, field Amount" in live.run_command("dead-letters").stdout
    assert worker.output.count("dead letters") == 1
    assert "4111" not in worker.output


def test_dead_letter_over_the_limit_of_an_existing_topic_is_truncated_and_never_resent(live, synthetic_model):
    admin = AdminClient({"bootstrap.servers": live.settings.kafka})
    topic = live.settings.get_topic_name("dead-letters")
    admin.create_topics([NewTopic(topic, 1, 1)])[topic].result()
    live.start_worker(synthetic_model)
    record = os.urandom(LARGE_RECORD_BYTES)
    live.send_records([record])
    live.wait_until_processed(1)
    (dead_letter,) = live.read_records("dead-letters")
    assert record.startswith(dead_letter.value())
    assert dict(dead_letter.headers())["cut-from-bytes"] == str(LARGE_RECORD_BYTES).encode()
    assert "Sent 0" in live.run_command("dead-letters", "--resend").stdout


def test_dead_letters_are_resent_once_after_their_cause_is_fixed(
    live, synthetic_csv, synthetic_model, synthetic_events, tmp_path
):
    worker = live.start_worker(synthetic_model)
    incomplete_events = [{name: event[name] for name in event if name != "V5"} for event in synthetic_events[:30]]
    live.send_records([*incomplete_events, b"not JSON"])
    live.wait_until_processed(31)
    assert worker.stop() == 0
    live.run_command("train", synthetic_csv, "--day", 1, "--ignore", "V5", "--out", tmp_path / "model")
    live.start_worker(tmp_path / "model")

    assert "Sent 30" in live.run_command("dead-letters", "--resend", "--cause", "missing-field").stdout
    assert "Sent 0" in live.run_command("dead-letters", "--resend", "--cause", "missing-field").stdout
    status = live.wait_until_processed(61)
    assert (status.scored, status.dead_letters) == (30, 31)
    groups = json.loads(live.run_command("dead-letters", "--json").stdout)
    assert [(group["cause"], group["letters"], group["resent"]) for group in groups] == [
        ("missing-field", 30, 30),
        ("not-json", 1, 0),
    ]
