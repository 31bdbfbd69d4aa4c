"""Topic creation and error messages in a cluster of three brokers, of which one is frozen or dead."""

import signal
import uuid

import pytest
from confluent_kafka.admin import AdminClient

from fraudline.detector.errors import ServiceError
from fraudline.stream.kafka.broker import BrokerAdapter, ReplicationFactorError
from fraudline.stream.kafka.clients import KafkaCluster, KafkaUnavailableError
from fraudline.stream.kafka.lag import GroupObserver
from fraudline.stream.kafka.topic_validation import validate_topics
from fraudline.stream.kafka.topics import CORE_TOPICS, ensure_topics, fetch_topic_config
from fraudline.stream.settings import Settings
from tests.support.consumers import CLIENT_PROPERTIES
from tests.support.kafka_cluster import LocalKafkaCluster
from tests.support.services import run_server
from tests.support.waiting import wait_until


@pytest.fixture
def brokers():
    with run_server(LocalKafkaCluster()) as cluster:
        yield list(cluster.brokers.values())


def wait_for_broker_count(brokers, expected_count):
    def count_brokers():
        return len(
            AdminClient({"bootstrap.servers": brokers[0].address} | CLIENT_PROPERTIES).list_topics(timeout=30).brokers
        )

    wait_until(lambda: count_brokers() == expected_count, f"{expected_count} brokers", interval_seconds=0.5)


def create_cluster(brokers, **options):
    return KafkaCluster(Settings(brokers[0].address, namespace=f"test-{uuid.uuid4().hex[:8]}", partitions=3, **options))


def get_replication(cluster, name):
    """Return the replication factor and the `min.insync.replicas` of the topic `name`."""
    topic = cluster.settings.get_topic_name(name)
    (factor,) = {len(item.replicas) for item in cluster.fetch_metadata(topic).topics[topic].partitions.values()}
    return factor, int(fetch_topic_config(cluster, name)["min.insync.replicas"])


def get_offsets_error(cluster):
    """Return the message of a failed request for the offsets of every input partition."""
    with pytest.raises(KafkaUnavailableError) as caught, GroupObserver(cluster) as observer:
        observer.fetch_bounds(range(3))
    assert caught.value.is_broker_down
    assert "fraudline services" not in str(caught.value)
    return str(caught.value)


def test_single_broker_gives_new_topics_one_replica(settings):
    cluster = KafkaCluster(settings)
    ensure_topics(cluster, "alerts")
    assert get_replication(cluster, "alerts") == (1, 1)


def test_broker_that_is_down_is_named_and_does_not_lower_the_replication_factor(brokers, caplog, monkeypatch, subtests):
    unreplicated = create_cluster(brokers, replication_factor=1)
    ensure_topics(unreplicated, *CORE_TOPICS)
    with subtests.test("explicit factor"):
        assert get_replication(unreplicated, "alerts") == (1, 1)
        with pytest.raises(ServiceError, match=r"only 3 broker.*replication.factor"):
            ensure_topics(create_cluster(brokers, replication_factor=4), "alerts")

    with subtests.test("topics with too few replicas"):
        validate_topics(unreplicated)
        assert not caplog.messages
        validate_topics(KafkaCluster(Settings(brokers[0].address, namespace=unreplicated.settings.namespace)))
        (warning,) = caplog.messages
        assert f"replication factor below 3: {unreplicated.settings.get_topic_name('transactions')} (1)" in warning

    brokers[2].process.send_signal(signal.SIGSTOP)
    with subtests.test("frozen broker"):
        message = get_offsets_error(unreplicated)
        assert f"Broker 3 at {brokers[2].address} accepts connections but sends no response, so it is frozen" in message
        assert "Broker 2" not in message

    brokers[2].kill()
    with subtests.test("dead broker"):
        expected = f"Broker 3 at {brokers[2].address} is not running"
        wait_until(lambda: expected in str(unreplicated.build_timeout_error("No response.")), expected, 30)

    wait_for_broker_count(brokers, 2)
    with subtests.test("dead broker that the metadata no longer lists"):
        restarted = KafkaCluster(unreplicated.settings)
        ensure_topics(restarted, "transactions")
        message = str(restarted.build_timeout_error("No response."))
        assert "running without broker 3" in message
        assert f"{restarted.settings.get_topic_name('transactions')} have no leader" in message

    with subtests.test("default factor with a dead broker"):
        caplog.clear()
        replicated = create_cluster(brokers)
        ensure_topics(replicated, *CORE_TOPICS)
        assert get_replication(replicated, "alerts") == (3, 2)
        validate_topics(replicated)
        warning = caplog.messages[-1]
        assert f"under-replicated: {replicated.settings.get_topic_name('transactions')}" in warning
        assert "on broker 3 are not in sync" in warning

    with subtests.test("controller that assigns no replicas to a dead broker"):

        def reject_topics(*_):
            raise ReplicationFactorError("Replication factor: 3 larger than available brokers: 2.")

        monkeypatch.setattr(BrokerAdapter, "create_topics", reject_topics)
        with pytest.raises(KafkaUnavailableError, match=r"need 3 replicas.*without broker 3"):
            ensure_topics(create_cluster(brokers), "alerts")
