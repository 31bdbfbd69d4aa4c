"""The lifetime of the transactional producer's thread, with a mock librdkafka producer."""

import gc
import threading
from unittest.mock import Mock, patch

import pytest
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from fraudline.stream.kafka.clients import KafkaCluster, KafkaUnavailableError
from fraudline.stream.kafka.inspection import ClusterInspector, ClusterState
from fraudline.stream.kafka.producer import ANY_PARTITION, TransactionalProducer
from fraudline.stream.settings import Settings
from tests.support.waiting import wait_until

RECORDS = [("alerts", b"{}", "id", ANY_PARTITION, None)]
OFFSETS = [TopicPartition("transactions", 0, 1)]
EXIT_TIMEOUT_SECONDS = 30


@pytest.fixture
def client():
    return Mock()


@pytest.fixture
def cluster(client, monkeypatch):
    monkeypatch.setattr(ClusterInspector, "inspect_cluster", lambda _: ClusterState({}))  # it would open sockets
    cluster = KafkaCluster(Settings())
    monkeypatch.setattr(cluster, "create_producer", lambda *_: client)
    return cluster


@pytest.fixture
def started_threads():
    """Every thread that is started during the test."""
    threads, original_start = [], threading.Thread.start

    def start_thread(thread):
        threads.append(thread)
        original_start(thread)

    with patch.object(threading.Thread, "start", start_thread):
        yield threads


def test_commits_without_offsets_start_no_thread(cluster, client, started_threads):
    TransactionalProducer(cluster).commit_records(RECORDS)
    client.commit_transaction.assert_called_once()
    assert started_threads == []


def test_commits_with_offsets_share_one_thread(cluster, client, started_threads):
    sending_threads = []
    client.send_offsets_to_transaction.side_effect = lambda *_: sending_threads.append(threading.current_thread())
    producer = TransactionalProducer(cluster)
    for _ in range(20):
        producer.commit_records(RECORDS, OFFSETS, "group-metadata")
    (thread,) = started_threads
    assert sending_threads == [thread] * 20
    assert client.commit_transaction.call_count == 20


def test_thread_ends_when_the_producer_is_released(cluster, started_threads):
    producer = TransactionalProducer(cluster)
    producer.commit_records(RECORDS, OFFSETS, "group-metadata")
    (thread,) = started_threads
    assert thread.is_alive()
    del producer
    thread.join(EXIT_TIMEOUT_SECONDS)
    assert not thread.is_alive()


def test_thread_ends_when_a_failed_producer_is_garbage_collected(cluster, client, started_threads):
    def raise_timeout(*_):
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT))

    client.send_offsets_to_transaction.side_effect = raise_timeout
    with pytest.raises(KafkaUnavailableError):
        TransactionalProducer(cluster).commit_records(RECORDS, OFFSETS, "group-metadata")
    client.commit_transaction.assert_not_called()
    (thread,) = started_threads

    def is_thread_finished():
        gc.collect()  # the exception's traceback keeps the producer in a reference cycle
        return not thread.is_alive()

    wait_until(is_thread_finished, "the thread to end", EXIT_TIMEOUT_SECONDS)
