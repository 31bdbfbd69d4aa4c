"""Creating and replacing clients, against a real broker."""

from dataclasses import replace

import pytest
from confluent_kafka import KafkaError, KafkaException

from fraudline.stream.kafka.checkpoints import build_checkpoint_record, read_checkpoint
from fraudline.stream.kafka.clients import KafkaCluster, KafkaUnavailableError
from fraudline.stream.kafka.producer import TransactionalProducer
from fraudline.stream.kafka.topics import CHECKPOINT_TOPIC, ensure_topics
from fraudline.stream.settings import Settings


def test_client_is_reused_until_it_fails_and_is_then_replaced(settings):
    cluster = KafkaCluster(settings)
    with cluster.admin() as first_client:
        assert first_client.list_topics(timeout=30).brokers
    with pytest.raises(KafkaUnavailableError), cluster.admin() as second_client:
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
    with cluster.admin() as third_client:
        assert third_client.list_topics(timeout=30).brokers
    assert first_client is second_client is not third_client


def test_properties_file_sets_the_default_address_and_may_have_long_timeouts(settings, tmp_path):
    path = tmp_path / "client.properties"
    path.write_text(f"bootstrap.servers={settings.kafka}\nsocket.timeout.ms=30000\ndelivery.timeout.ms=120000\n")
    cluster = KafkaCluster(replace(settings, kafka=Settings.kafka, kafka_config=path))
    assert cluster.settings.kafka == settings.kafka
    ensure_topics(cluster, CHECKPOINT_TOPIC)
    TransactionalProducer(cluster).commit_records([build_checkpoint_record(settings, "key", 7)])
    assert read_checkpoint(KafkaCluster(settings), "key", int) == 7
    assert KafkaCluster(replace(settings, kafka="explicit:1", kafka_config=path)).settings.kafka == "explicit:1"
