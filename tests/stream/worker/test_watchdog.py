import json
from unittest.mock import Mock

import pytest

from fraudline.stream.worker.watchdog import IDLE_PROBE_SECONDS, MAX_BLOCKED_SECONDS, MAX_JOIN_SECONDS, ConsumerWatchdog


@pytest.fixture
def clock():
    return Mock(return_value=0.0)


@pytest.mark.parametrize("is_reachable", [True, False])
def test_idle_consumer_is_alive_only_if_the_broker_is_reachable(clock, is_reachable):
    probe = Mock(return_value=is_reachable)
    watchdog = ConsumerWatchdog(probe, clock)
    clock.return_value = IDLE_PROBE_SECONDS + 1
    watchdog.record_poll(has_messages=False)
    assert watchdog.is_consumer_alive(is_blocked=False) == is_reachable
    assert watchdog.is_consumer_alive(is_blocked=False)
    assert probe.call_count == 1


def test_consumer_that_receives_records_is_not_probed(clock):
    watchdog = ConsumerWatchdog(Mock(return_value=False), clock)
    for clock.return_value in range(10 * IDLE_PROBE_SECONDS):
        watchdog.record_poll(has_messages=True)
        assert watchdog.is_consumer_alive(is_blocked=False)


@pytest.mark.parametrize(
    ("source", "idle_microseconds", "is_alive"),
    [("learned", 1000, True), ("learned", 60_000_000, False), ("learned", -1, False), ("logical", 1000, False)],
)
def test_only_recent_bytes_from_a_broker_prevent_a_probe(clock, source, idle_microseconds, is_alive):
    watchdog = ConsumerWatchdog(Mock(return_value=False), clock)
    clock.return_value = IDLE_PROBE_SECONDS + 1
    watchdog.record_statistics(json.dumps({"brokers": {"name": {"source": source, "rxidle": idle_microseconds}}}))
    watchdog.record_poll(has_messages=False)
    assert watchdog.is_consumer_alive(is_blocked=False) == is_alive


def test_consumer_is_not_probed_while_backpressure_prevents_polls(clock):
    watchdog = ConsumerWatchdog(Mock(return_value=False), clock)
    clock.return_value = 10 * IDLE_PROBE_SECONDS
    assert watchdog.is_consumer_alive(is_blocked=False)


def test_consumer_that_cannot_begin_an_epoch_is_replaced_although_the_broker_is_reachable(clock):
    watchdog = ConsumerWatchdog(Mock(return_value=True), clock)
    clock.return_value = MAX_BLOCKED_SECONDS - 1
    assert watchdog.is_consumer_alive(is_blocked=True)
    clock.return_value = MAX_BLOCKED_SECONDS
    assert not watchdog.is_consumer_alive(is_blocked=True)


def test_consumer_that_does_not_join_is_replaced_and_its_successor_gets_a_full_timeout(clock):
    watchdog, outcomes = ConsumerWatchdog(Mock(return_value=True), clock), []
    for clock.return_value in (MAX_JOIN_SECONDS - 1, MAX_JOIN_SECONDS, 2 * MAX_JOIN_SECONDS - 1, 2 * MAX_JOIN_SECONDS):
        outcomes.append(watchdog.is_consumer_alive(is_blocked=False, is_member=False))
    assert outcomes == [True, False, True, False]
