"""The input topic is recreated, or its committed offsets move backwards, under a running worker."""

import json
from collections import Counter

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.kafka.topics import describe_topic, ensure_topics
from tests.support import consumers
from tests.support.waiting import wait_until


def send_round_robin(live, events):
    for partition in range(partition_count := live.settings.partitions):
        live.send_records(events[partition::partition_count], partition=partition)


def fetch_commits(live):
    with consumers.create_consumer(live.settings.kafka, live.settings.group_id) as consumer:
        return consumer.committed(consumers.list_partitions(consumer, live.settings.get_topic_name("transactions")), 30)


def overwrite_commits(live, commits):
    """Kafka accepts a transactional commit without a member id, even for a group that has members."""
    producer = Producer(
        {"bootstrap.servers": live.settings.kafka, "transactional.id": f"{live.settings.namespace}.test"}
    )
    with consumers.create_consumer(live.settings.kafka, live.settings.group_id) as consumer:
        producer.init_transactions(30)
        producer.begin_transaction()
        producer.send_offsets_to_transaction(commits, consumer.consumer_group_metadata(), 30)
        producer.commit_transaction(30)


def count_outputs(live):
    return {topic: len(live.read_records(topic)) for topic in ("alerts", "anomalies", "dead-letters")}


@pytest.mark.parametrize("new_event_count", [6000, 2400], ids=["longer", "equally long"])
def test_recreated_topic_is_scored_from_its_start(live, synthetic_model, synthetic_events, new_event_count):
    live.redis.set(live.keys.threshold, "0.001")
    cluster, topic = KafkaCluster(live.settings), live.settings.get_topic_name("transactions")
    worker = live.start_worker(synthetic_model)
    send_round_robin(live, synthetic_events[:2400])
    live.wait_until_processed(2400)
    topic_ids = {describe_topic(cluster, "transactions").id}

    worker.suspend_at(None)
    admin = AdminClient({"bootstrap.servers": live.settings.kafka})
    admin.delete_topics([topic])[topic].result()
    wait_until(lambda: describe_topic(cluster, "transactions") is None, "the topic to be deleted")
    ensure_topics(cluster, "transactions")
    send_round_robin(live, synthetic_events[2400 : 2400 + new_event_count])
    worker.resume()

    assert live.wait_until_processed(2400 + new_event_count).scored == 2400 + new_event_count
    assert "was deleted and recreated" in worker.output
    alerts = live.read_json("alerts")
    assert (
        len({json.dumps(alert["source"]) for alert in alerts}) == len({alert["id"] for alert in alerts}) == len(alerts)
    )
    assert {alert["source"]["topic_id"] for alert in alerts} == topic_ids | {describe_topic(cluster, "transactions").id}


@pytest.mark.parametrize("is_worker_running", [True, False], ids=["running worker", "next owner"])
def test_offsets_that_move_backwards_repeat_no_output_and_no_count(
    live, synthetic_model, synthetic_events, is_worker_running
):
    live.redis.set(live.keys.threshold, "0.001")
    worker = live.start_worker(synthetic_model)
    send_round_robin(live, synthetic_events[:1200])
    live.wait_until_processed(1200)
    earlier_commits = fetch_commits(live)
    send_round_robin(live, [*synthetic_events[1200:6000], b"not json"])
    expected_status, expected_outputs = live.wait_until_processed(6001), count_outputs(live)

    if is_worker_running:
        overwrite_commits(live, [TopicPartition(item.topic, item.partition, item.offset) for item in earlier_commits])
    else:
        assert worker.stop() == 0
        overwrite_commits(live, earlier_commits)
        worker = live.start_worker(synthetic_model)
    worker.wait_for_output("ERROR The committed offsets .* moved backwards")
    status = live.wait_until_processed(6001)
    assert count_outputs(live) == expected_outputs
    assert (status.scored, status.alerts, status.dead_letters) == (6000, expected_status.alerts, 1)


def test_alert_that_a_lost_commit_dropped_is_published_by_the_recovery(live, synthetic_model, synthetic_events):
    """A threshold of 1 stands in for a commit that reached the ledger but not the alerts topic."""
    live.redis.set(live.keys.threshold, "0")
    worker = live.start_worker(synthetic_model)
    live.wait_until_processed(0)
    start_commits = fetch_commits(live)
    live.send_records(synthetic_events[:5], partition=0)
    live.wait_until_processed(5)
    live.redis.set(live.keys.threshold, "1")
    worker.wait_for_output("θ is 1,")
    live.send_records(synthetic_events[5:10], partition=0)
    live.wait_until_processed(10)
    assert worker.stop() == 0

    live.redis.set(live.keys.threshold, "0")
    overwrite_commits(live, start_commits)
    live.start_worker(synthetic_model).wait_for_output("moved backwards")
    assert live.wait_until_processed(10).scored == 10
    alert_counts = Counter(alert["id"] for alert in live.read_json("alerts"))
    assert all(alert_counts[event["id"]] == 1 for event in synthetic_events[:5])
    anomaly_ids = {anomaly["id"] for anomaly in live.read_json("anomalies")}
    assert all(alert_counts[event["id"]] == (event["id"] not in anomaly_ids) for event in synthetic_events[5:10])
