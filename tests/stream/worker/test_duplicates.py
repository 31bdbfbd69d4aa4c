"""Redelivered events, on real Kafka."""

import json
from collections import Counter

from confluent_kafka import TopicPartition

from tests.support import consumers


def send_keyed(live, events):
    for event in events:
        live.send_records([event], key=event["id"])


def count_alerts_by_id(live):
    return Counter(alert["id"] for alert in live.read_json("alerts"))


def test_redelivered_event_alerts_once_across_a_restart_but_again_after_an_offset_reset(
    live, synthetic_model, synthetic_events
):
    live.redis.set(live.keys.threshold, "0")
    first, second, third = synthetic_events[:3]
    worker = live.start_worker(synthetic_model)
    send_keyed(live, [first, first, second, third])
    assert live.wait_until_processed(4).duplicates == 1
    assert worker.stop() == 0

    worker = live.start_worker(synthetic_model)
    reformatted = json.dumps(dict(reversed(second.items())), indent=1)
    live.send_records([reformatted], key=second["id"])
    send_keyed(live, [third | {"unused_field": "another value"}])
    without_id = {name: value for name, value in first.items() if name != "id"}
    live.send_records([without_id, without_id], partition=0)
    status = live.wait_until_processed(8)
    assert (status.scored, status.alerts, status.duplicates) == (8, 6, 2)
    counts = count_alerts_by_id(live)
    assert [counts[event["id"]] for event in (first, second, third)] == [1, 1, 2]
    assert "fraudline_duplicates_total 1.0" in worker.get("/metrics")[1]
    assert worker.stop() == 0

    topic = live.settings.get_topic_name("transactions")
    with consumers.create_consumer(live.settings.kafka, live.settings.group_id) as consumer:
        starts = [TopicPartition(topic, partition, 0) for partition in range(live.settings.partitions)]
        consumer.commit(offsets=starts, asynchronous=False)
    worker = live.start_worker(synthetic_model)
    assert live.wait_until_processed(16).duplicates == 4
    assert count_alerts_by_id(live) == counts + counts
    assert "moved backwards" not in worker.output


def test_redelivered_event_alerts_once_across_a_rebalance(live, synthetic_model, synthetic_events):
    live.redis.set(live.keys.threshold, "0")
    events = synthetic_events[:24]
    live.start_worker(synthetic_model)
    send_keyed(live, events)
    live.wait_until_processed(len(events))
    live.start_worker(synthetic_model)
    send_keyed(live, events)
    assert live.wait_until_processed(2 * len(events)).duplicates == len(events)
    assert count_alerts_by_id(live) == Counter(event["id"] for event in events)


def test_allow_duplicates_alerts_for_each_record(live, synthetic_model, synthetic_events):
    live.redis.set(live.keys.threshold, "0")
    live.start_worker(synthetic_model, "--allow-duplicates")
    send_keyed(live, synthetic_events[:1] * 2)
    status = live.wait_until_processed(2)
    assert (status.alerts, status.duplicates) == (2, 0)
