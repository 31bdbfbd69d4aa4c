"""Which Kafka errors are retried, and the cause and fix that their messages name."""

from dataclasses import replace
from unittest.mock import Mock

import pytest
from confluent_kafka import Consumer, KafkaError, Uuid
from confluent_kafka.admin import AdminClient

from fraudline.cli.local_services.ports import LOOPBACK, find_free_port
from fraudline.detector.errors import ServiceError
from fraudline.stream.kafka.broker_probe import BrokerAddress, ProbeResult, parse_bootstrap_servers
from fraudline.stream.kafka.clients import KafkaCluster, KafkaUnavailableError, TopicDeletedError
from fraudline.stream.kafka.diagnosis import ErrorDiagnoser
from fraudline.stream.kafka.inspection import ClusterState
from fraudline.stream.kafka.producer import ANY_PARTITION, TransactionalProducer
from fraudline.stream.kafka.topic_recovery import recreate_deleted_topics
from fraudline.stream.kafka.topics import describe_topic, ensure_topics
from fraudline.stream.settings import Settings
from tests.support import consumers
from tests.support.processes import build_environment
from tests.support.waiting import wait_until

LOCAL, REMOTE = BrokerAddress(LOOPBACK, 9092), BrokerAddress("broker.example", 9092)
HEALTHY_STATE = ClusterState({LOCAL: ProbeResult.RESPONSIVE})
TIMEOUT_ERROR = KafkaError(KafkaError._TIMED_OUT)


def build_diagnoser(state=HEALTHY_STATE, **options):
    """Build a diagnoser that is given `state`, and so opens no connection."""
    return ErrorDiagnoser(Settings(), {}, lambda: state, **options)


@pytest.mark.parametrize(
    ("code_name", "expected_advice"),
    [
        ("UNSUPPORTED_VERSION", "Kafka 2.8 or later"),
        ("UNSUPPORTED_FOR_MESSAGE_FORMAT", "log.message.format.version"),
        ("UNSUPPORTED_COMPRESSION_TYPE", "Kafka 2.8 or later"),
        ("UNSUPPORTED_SASL_MECHANISM", "kafka_config"),
        ("INVALID_REQUIRED_ACKS", "kafka_config"),
        ("INVALID_TIMESTAMP", "limits"),
        ("POLICY_VIOLATION", "limits"),
        ("FENCED_INSTANCE_ID", "group.instance.id"),
        ("_BAD_COMPRESSION", "compression.type"),
    ],
)
def test_permanent_error_names_its_cause_and_fix(code_name, expected_advice):
    error = KafkaError(getattr(KafkaError, code_name))
    for reported_error in (error, KafkaError(KafkaError._FATAL, f"Fatal error: {error.str()}")):
        diagnosis = build_diagnoser().diagnose_error(reported_error)
        assert not diagnosis.is_retriable
        assert error.str() in diagnosis.message
        assert expected_advice in diagnosis.message


@pytest.mark.parametrize(
    "code_name",
    [
        *("_TRANSPORT", "_FATAL", "_FENCED", "_STATE", "NOT_ENOUGH_REPLICAS", "NOT_COORDINATOR", "UNKNOWN_TOPIC_ID"),
        *("INVALID_PRODUCER_EPOCH", "INVALID_TXN_STATE", "OUT_OF_ORDER_SEQUENCE_NUMBER", "KAFKA_STORAGE_ERROR"),
    ],
)
def test_error_of_a_failover_is_retriable(code_name):
    assert build_diagnoser().diagnose_error(KafkaError(getattr(KafkaError, code_name))).is_retriable


@pytest.mark.parametrize(
    ("error_times", "is_retriable"),
    [([0], True), ([0, 0, 1, 1, 2], True), ([0, 60, 120, 180, 240], True), ([0, 4, 8, 12], False)],
)
def test_unsupported_feature_is_permanent_once_it_recurs(error_times, is_retriable):
    diagnoser = build_diagnoser(clock=iter(error_times).__next__)
    diagnoses = [diagnoser.diagnose_error(KafkaError(KafkaError._UNSUPPORTED_FEATURE)) for _ in error_times]
    assert diagnoses[-1].is_retriable == is_retriable
    assert "Kafka 2.8 or later" in diagnoses[-1].message


def test_broker_without_topic_ids_is_rejected(settings, monkeypatch):
    cluster = KafkaCluster(replace(settings, partitions=1))
    ensure_topics(cluster, "alerts")
    futures = {settings.get_topic_name("alerts"): Mock(result=lambda: Mock(topic_id=Uuid(0, 0)))}
    monkeypatch.setattr(AdminClient, "describe_topics", lambda *_, **__: futures)
    with pytest.raises(ServiceError, match=r"Kafka 2\.8 or later") as caught:
        describe_topic(cluster, "alerts")
    assert not isinstance(caught.value, KafkaUnavailableError)


def test_worker_stops_if_its_group_uses_another_protocol(cli, settings, synthetic_model):
    settings = replace(settings, partitions=1)
    ensure_topics(KafkaCluster(settings), "transactions")
    properties = {"group.id": settings.group_id, "partition.assignment.strategy": "cooperative-sticky"}
    with Consumer({"bootstrap.servers": settings.kafka} | properties) as foreign_consumer:
        foreign_consumer.subscribe([settings.get_topic_name("transactions")])
        wait_until(lambda: foreign_consumer.poll(0.1) or foreign_consumer.assignment(), "an assignment")
        arguments = ("detect", "--model", synthetic_model, "--port", 0)
        result = cli(*arguments, env=build_environment(settings), fails=True, timeout=90)
    assert f"Only workers may join the group {settings.group_id}" in result.stderr


def test_closed_loopback_port_suggests_local_services():
    cluster = KafkaCluster(Settings(kafka=f"localhost:{find_free_port()}"))
    assert "nothing listens there. Start it with `fraudline services`" in str(cluster.convert_error(TIMEOUT_ERROR))


@pytest.mark.parametrize(
    ("probe_results", "expected_cause"),
    [
        ({REMOTE: ProbeResult.REFUSED}, "broker.example:9092 is not running"),
        ({REMOTE: ProbeResult.UNRESOLVED}, "does not resolve"),
        ({REMOTE: ProbeResult.UNREACHABLE}, "firewall"),
        ({LOCAL: ProbeResult.UNRESPONSIVE}, "frozen"),
        ({LOCAL: ProbeResult.REFUSED, REMOTE: ProbeResult.RESPONSIVE}, "only partly available"),
        ({}, "not a list of host:port"),
    ],
)
def test_other_connection_faults_do_not_suggest_local_services(probe_results, expected_cause):
    diagnosis = build_diagnoser(ClusterState(probe_results)).diagnose_error(TIMEOUT_ERROR)
    assert diagnosis.is_retriable
    assert expected_cause in diagnosis.message
    assert "fraudline services" not in diagnosis.message


def test_bootstrap_servers_are_parsed_as_librdkafka_does():
    addresses = parse_bootstrap_servers("SSL://a:1, [::1]:2,b,:3,c:port,d:99999")
    assert list(map(str, addresses)) == ["a:1", "[::1]:2", "b:9092", "localhost:3"]


def test_deleted_output_topic_is_named_and_created_again(settings, caplog):
    cluster, topic = KafkaCluster(replace(settings, partitions=1)), settings.get_topic_name("alerts")

    def commit_value(producer, value):
        with recreate_deleted_topics(cluster):
            producer.commit_records([(topic, value, None, ANY_PARTITION, None)])

    ensure_topics(cluster, "alerts")
    producer = TransactionalProducer(cluster, "test", {"transaction.timeout.ms": 4000})
    commit_value(producer, b"before")
    with cluster.admin() as admin:
        admin.delete_topics([topic])[topic].result()
    wait_until(lambda: describe_topic(cluster, "alerts") is None, "the deletion")
    with pytest.raises(TopicDeletedError, match=topic):
        commit_value(producer, b"aborted")
    assert f"Created {topic} again" in caplog.text
    commit_value(TransactionalProducer(cluster, "test"), b"after")
    assert [record.value() for record in consumers.read_committed(settings.kafka, topic)] == [b"after"]
