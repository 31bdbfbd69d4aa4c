"""A running worker whose alerts topic is deleted, on real Kafka and Redis."""

from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.kafka.topics import describe_topic
from tests.support.waiting import wait_until


def test_worker_names_a_deleted_alerts_topic_and_creates_it_again(live, synthetic_model, synthetic_events):
    cluster, topic = KafkaCluster(live.settings), live.settings.get_topic_name("alerts")
    live.redis.set(live.keys.threshold, "0")
    worker = live.start_worker(synthetic_model)
    live.send_records([synthetic_events[0] | {"id": "before"}])
    live.wait_until_processed(1)

    with cluster.admin() as admin:
        admin.delete_topics([topic])[topic].result()
    wait_until(lambda: describe_topic(cluster, "alerts") is None, "the deletion")
    live.send_records([synthetic_events[1] | {"id": "after"}])
    worker.wait_for_output(f"Created {topic} again")
    live.wait_until_processed(2)

    assert [alert["id"] for alert in live.read_json("alerts")] == ["after"]
    assert "fraudline services" not in worker.output
