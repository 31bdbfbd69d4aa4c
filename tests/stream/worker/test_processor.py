"""The processor on in-memory records."""

import json

import pytest
from confluent_kafka import Message

from fraudline.detector.model.storage import load_model
from fraudline.stream.settings import Settings
from fraudline.stream.worker.assignment import AssignmentEpoch
from fraudline.stream.worker.batches import FetchedBatch
from fraudline.stream.worker.processor import BatchProcessor


@pytest.fixture
def process_records(synthetic_model):
    model = load_model(synthetic_model, scoring_only=True)

    def process(records, threshold, carried_names=(), payload_path=None):
        processor = BatchProcessor(Settings(payload_path=payload_path), model, carried_names, None, None, 1 << 20)
        messages = [Message(partition=2, offset=offset, value=record) for offset, record in enumerate(records, 100)]
        fetched = FetchedBatch(AssignmentEpoch(None, "topic-id"), messages, {2: 100 + len(records)}, lost_count=7)
        return processor.process_batch(processor.deserialize_batch(fetched), threshold)

    return process


def test_each_record_is_scored_or_dead_lettered_with_its_own_offset(process_records, synthetic_events):
    without_id = {name: value for name, value in synthetic_events[1].items() if name != "id"}
    records = [json.dumps(synthetic_events[0]).encode(), b"hello", json.dumps(without_id).encode()]
    results = process_records(records, threshold=0)

    first_alert, second_alert, dead_letter = results.records
    assert [(topic, key) for topic, _, key, _, _ in (first_alert, second_alert)] == [
        ("fraud.alerts", synthetic_events[0]["id"]),
        ("fraud.alerts", "fraud.transactions-2-102"),
    ]
    assert dead_letter[:2] == ("fraud.dead-letters", b"hello")
    assert dict(dead_letter[4])["source-offset"] == "101"
    totals = results.metrics.totals
    assert [totals[name] for name in ("scored", "alerts", "dead_letters", "lost")] == [2, 2, 1, 7]
    assert (results.metrics.dead_letters_by_cause, results.offsets) == ({"not-json": 1}, {2: 103})


def test_alert_copies_the_time_and_carried_fields_as_the_event_wrote_them(process_records, synthetic_events):
    event = {name: value for name, value in synthetic_events[0].items() if name not in ("Time", "Amount")}
    record = b'{"Time": 9e4, "Amount": 12.50, "Token": 12345678901234567890123, ' + json.dumps(event).encode()[1:]
    ((_, alert, *_),) = process_records([record], threshold=0, carried_names=["amount", "token", "absent"]).records
    assert b'"time":9e4,"amount":12.5,' in alert
    assert b'"context":{"amount":12.50,"token":12345678901234567890123,"absent":null}' in alert


def test_change_stream_alerts_only_on_inserts_and_counts_the_rest_as_skipped(process_records, synthetic_events):
    changes = [{"op": operation, "after": event} for operation, event in zip("ruc", synthetic_events, strict=False)]
    records = [None, *(json.dumps(change).encode() for change in changes), b'{"op": "c", "after": {}}']
    results = process_records(records, threshold=0, payload_path="after")

    alert, dead_letter = results.records
    assert (alert[2], json.loads(alert[1])["source"]["offset"]) == (synthetic_events[2]["id"], 103)
    assert dead_letter[1] == records[4]
    assert [results.metrics.totals[name] for name in ("scored", "skipped", "dead_letters")] == [1, 3, 1]
