import logging

import pytest

from fraudline.stream.kafka.clients import KafkaUnavailableError
from fraudline.stream.redis.client import RedisUnavailableError
from fraudline.stream.worker import health as health_module
from fraudline.stream.worker.batches import BatchResults


def record_commit(health, results, error=None):
    if error:
        with pytest.raises(KafkaUnavailableError), health.track_commit(results):
            raise error
        health.report_commit_failure(results, error, is_after_rebalance=False)
        health.report_producer_ready()
    else:
        with health.track_commit(results):
            pass


def test_readiness_needs_kafka_an_epoch_and_a_producer_but_not_redis(health, assignment):
    assert health.not_ready_reason == "no partitions are assigned"
    health.report_outage(RedisUnavailableError())
    assert health.not_ready_reason == "waiting for Redis"
    assignment.begin_epoch("topic-id")
    assert health.not_ready_reason == "no transaction can be started"
    health.report_producer_ready()
    assert health.not_ready_reason is None
    health.report_outage(KafkaUnavailableError())
    assert health.not_ready_reason == "waiting for Kafka"


def test_spare_worker_is_ready_only_while_it_is_a_group_member(health, assignment):
    health.report_producer_ready()
    assignment.assign_partitions([], "generation-2")
    assert health.not_ready_reason is None
    assignment.revoke_partitions()
    assert health.not_ready_reason == "no partitions are assigned"


@pytest.mark.parametrize(
    ("partitions", "topic_id", "offsets"),
    [([0, 1], "topic-id", {0: 9}), ([1], "topic-id", {1: 3}), ([0, 1], "recreated-topic-id", {0: 0, 1: 0})],
    ids=["offset-reached", "partition-moved", "topic-recreated"],
)
def test_commit_failure_is_logged_once_and_lasts_until_its_offsets_are_resolved(
    health, assignment, monkeypatch, caplog, partitions, topic_id, offsets
):
    caplog.set_level(logging.INFO, "fraudline")
    monkeypatch.setattr(health_module, "MAX_COMMIT_SECONDS", -1)
    for _ in range(3):
        epoch = assignment.begin_epoch("topic-id")
        record_commit(health, BatchResults(epoch, {0: 9}), KafkaUnavailableError("Unknown topic."))
        record_commit(health, BatchResults(epoch, {0: 5, 1: 3}))
        assert health.not_ready_reason == "commits are not going through"
    assignment.assign_partitions(partitions, "generation-2")
    record_commit(health, BatchResults(assignment.begin_epoch(topic_id), offsets))
    assert health.not_ready_reason is None
    assert [record.levelname for record in caplog.records] == ["WARNING", "INFO"]
