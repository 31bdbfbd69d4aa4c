"""When an outage is logged: with a fake clock, and by a worker on real Kafka and Redis."""

import logging
import re
from unittest.mock import Mock

import pytest
import redis
from confluent_kafka.admin import AdminClient

from fraudline.cli.local_services.redis import LocalRedis
from fraudline.stream.worker.outage_log import OutageLog
from tests.support.live import LiveNamespace
from tests.support.services import create_settings, run_server


@pytest.fixture
def clock():
    return Mock(return_value=0.0)


@pytest.fixture
def outage(clock, caplog):
    caplog.set_level(logging.INFO, "fraudline")
    return OutageLog("Redis", "Waiting.", recovery_seconds=5, clock=clock)


def test_alternating_failures_and_successes_are_one_outage(outage, clock, caplog):
    for clock.return_value in range(100):
        outage.record_failure(OSError(f"Timed out after {clock.return_value} ms."))
        outage.record_failure(OSError("Disconnected."))
        outage.record_success()
        assert outage.is_active
    clock.return_value += 5
    outage.record_success()
    assert not outage.is_active
    outage.record_failure(OSError("Disconnected."))
    assert caplog.messages == [
        "Waiting. Timed out after 0 ms.",
        "Redis is available again: no request has failed for 5 s.",
        "Waiting. Disconnected.",
    ]


def test_cause_that_replaces_the_first_is_logged_once(outage, clock, caplog):
    for clock.return_value in range(100):
        outage.record_failure(OSError("Read-only." if clock.return_value // 10 % 2 else "Refused."))
    assert caplog.messages == ["Waiting. Refused.", "Redis still fails, with another error. Read-only."]


def count_rejected_writes(client):
    return sum(entry["count"] for entry in client.info("errorstats").values())


def test_worker_logs_once_that_redis_rejects_writes(kafka, cli, synthetic_model, tmp_path):
    with (
        run_server(LocalRedis()) as server,
        redis.from_url(server.url) as client,
        LiveNamespace(create_settings(kafka, server), cli, tmp_path) as live,
    ):
        worker = live.start_worker(synthetic_model)
        expected_count = count_rejected_writes(client) + 30
        client.config_set("maxmemory", 1)
        worker.wait_for(lambda: count_rejected_writes(client) >= expected_count, "retrying its writes")
        assert worker.output.count("Scoring continues") == 1
        assert "available again" not in worker.output
        client.config_set("maxmemory", 0)
        worker.wait_for_output("Redis is available again")
        assert worker.output.count("Scoring continues") == worker.output.count("available again") == 1


def test_worker_logs_one_commit_failure_for_a_deleted_alerts_topic(live, synthetic_model, synthetic_events):
    live.redis.set(live.keys.threshold, "0")
    worker = live.start_worker(synthetic_model)
    admin, topic = AdminClient({"bootstrap.servers": live.settings.kafka}), live.settings.get_topic_name("alerts")
    admin.delete_topics([topic])[topic].result()
    live.send_records(synthetic_events[:10])
    assert live.wait_until_processed(10).alerts == 10
    worker.wait_for_output("Commits succeed again")
    assert re.findall("A commit failed|Commits succeed again", worker.output) == [
        "A commit failed",
        "Commits succeed again",
    ]
