"""Topic configuration, against a real broker."""

from dataclasses import replace

from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.kafka.topic_validation import validate_topics
from fraudline.stream.kafka.topics import CORE_TOPICS, ensure_topics


def test_existing_topic_with_a_shorter_retention_causes_one_warning(settings, caplog):
    settings = replace(settings, partitions=1)
    ensure_topics(KafkaCluster(replace(settings, retention_days=7)), "labels")
    cluster = KafkaCluster(settings)
    ensure_topics(cluster, *CORE_TOPICS)
    validate_topics(cluster)
    validate_topics(cluster)  # a worker repeats this while it waits for Redis
    (warning,) = caplog.messages
    assert warning.startswith(f"{settings.get_topic_name('labels')} keeps records for 7 days, not 120.")
