import json
from unittest.mock import Mock

import pytest

from fraudline.detector.decisions.alert import AlertSource
from fraudline.stream.worker import alert_history
from fraudline.stream.worker.alert_history import FINGERPRINT_HEADER, WINDOW_MS, AlertHistory

NOW_MS = 10 * WINDOW_MS


def make_source(offset):
    return AlertSource("transactions", 0, offset, "topic-id")


def make_alert(offset, timestamp_ms=NOW_MS, fingerprint=b"a"):
    source = {"topic": "transactions", "partition": 0, "offset": offset, "topic_id": "topic-id"}
    message = Mock(**{"value.return_value": json.dumps({"source": source}).encode()})
    message.timestamp.return_value, message.headers.return_value = (
        (1, timestamp_ms),
        [(FINGERPRINT_HEADER, fingerprint)],
    )
    return message


@pytest.fixture
def clock():
    return Mock(return_value=NOW_MS / 1000)


@pytest.fixture
def history(clock, monkeypatch):
    monkeypatch.setattr(alert_history, "list_headers", lambda message: message.headers())
    return AlertHistory(clock)


def test_only_another_source_with_the_same_fingerprint_is_a_duplicate(history):
    history.load_published([make_alert(5)])
    attempts = [(b"a", 9), (b"b", 10), (b"b", 11), (b"a", 5)]
    outcomes = [history.register_alert(fingerprint, make_source(offset)) for fingerprint, offset in attempts]
    assert outcomes == [False, True, False, True]


def test_alert_stops_counting_after_24_hours(history, clock):
    history.load_published([make_alert(5)])
    clock.return_value += WINDOW_MS / 1000
    assert not history.register_alert(b"a", make_source(6))
    clock.return_value += 1
    assert history.register_alert(b"a", make_source(7))


def test_pending_alerts_are_discarded_with_their_epoch(history):
    assert history.register_alert(b"a", make_source(5))
    history.load_published([])
    assert history.register_alert(b"a", make_source(6))


def test_oldest_alerts_are_evicted_past_the_limit(history, monkeypatch):
    monkeypatch.setattr(alert_history, "MAX_ALERTS", 2)
    history.load_published([make_alert(offset, fingerprint=b"%d" % offset) for offset in range(3)])
    assert [history.register_alert(b"%d" % number, make_source(9)) for number in (2, 1, 0)] == [False, False, True]


def test_alerts_from_before_an_offset_reset_are_no_evidence_of_a_lost_commit(history):
    history.load_published([make_alert(7, NOW_MS), make_alert(90, NOW_MS - 5000), make_alert(3, NOW_MS)])
    since_values = (NOW_MS - 5000, NOW_MS - 1000, NOW_MS + 1)
    assert [history.find_last_alerted_offset("topic-id", 0, since) for since in since_values] == [90, 7, None]
