"""The operations in which the embedded broker differs from Kafka, as Kafka performs them."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewTopic,
    ResourceType,
)

from ...detector.errors import ServiceError
from .clients import REQUEST_TIMEOUT_SECONDS, KafkaCluster
from .error_codes import VERSION_ADVICE

CREATE_TIMEOUT_SECONDS = 30.0
DELETE_TIMEOUT_SECONDS = 25.0  # a killed worker stays in its group for 6 s

_ZERO_TOPIC_ID = "A" * 22  # in base64; librdkafka's result if the broker's metadata has no topic ids
_ACCESS_DENIED_CODES = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.CLUSTER_AUTHORIZATION_FAILED)
_RETRIABLE_CREATION_CODES = (
    KafkaError.REQUEST_TIMED_OUT,
    KafkaError.NOT_CONTROLLER,
    KafkaError.THROTTLING_QUOTA_EXCEEDED,
)


class ReplicationFactorError(ServiceError):
    """Kafka rejected the replication factor of a new topic."""


class BrokerAdapter:
    """Get an instance from `embedded.get_broker_adapter`."""

    consumer_tuning: Mapping[str, int] = MappingProxyType({})
    has_topic_configs = True
    can_search_by_time = True
    max_transaction_bytes = 24 << 20  # for bulk writes, such as a replay

    def __init__(self, cluster: KafkaCluster) -> None:
        self._cluster = cluster

    def fetch_topic_id(self, topic: str) -> str:
        """Return the id of `topic`, which changes when the topic is recreated.

        Raise `ServiceError` if it has none. That also rejects the brokers for which librdkafka would, without an
        error, omit the group metadata of a transaction and read unstable offsets.
        """
        with self._cluster.admin() as admin:
            futures = admin.describe_topics(TopicCollection([topic]), request_timeout=REQUEST_TIMEOUT_SECONDS)
            topic_id = str(futures[topic].result().topic_id)
        if topic_id == _ZERO_TOPIC_ID:
            raise ServiceError(f"Kafka at {self._cluster.settings.kafka} reports no id for {topic}. {VERSION_ADVICE}")
        return topic_id

    def fetch_topic_config(self, topic: str) -> dict[str, str]:
        """Return the configuration of `topic`, or an empty one if the client is not authorized to read it."""
        resource = ConfigResource(ResourceType.TOPIC, topic)
        with self._cluster.admin() as admin:
            future = admin.describe_configs([resource], request_timeout=REQUEST_TIMEOUT_SECONDS)[resource]
            if (failure := future.exception()) and failure.args[0].code() in _ACCESS_DENIED_CODES:
                return {}
            return {name: entry.value for name, entry in future.result().items()}

    def alter_topic_config(self, topic: str, changes: Mapping[str, str]) -> None:
        """Apply `changes` to the configuration of `topic`. Raise `ServiceError` if the client is not authorized."""
        entries = [
            ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET) for key, value in changes.items()
        ]
        resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=entries)
        with self._cluster.admin() as admin:
            future = admin.incremental_alter_configs([resource], request_timeout=REQUEST_TIMEOUT_SECONDS)[resource]
            if (failure := future.exception()) and failure.args[0].code() in _ACCESS_DENIED_CODES:
                settings = ", ".join(f"{key}={value}" for key, value in changes.items())
                raise ServiceError(
                    f"This Kafka user is not authorized to configure {topic}. Have it set to {settings}."
                )
            future.result()

    def list_group_clients(self) -> list[tuple[str, str]]:
        """Return the client id and the host of each member of the workers' consumer group."""
        group_id = self._cluster.settings.group_id
        with self._cluster.admin() as admin:
            futures = admin.describe_consumer_groups([group_id], request_timeout=REQUEST_TIMEOUT_SECONDS)
            return [(member.client_id, member.host) for member in futures[group_id].result().members]

    def create_topics(self, new_topics: Sequence[NewTopic]) -> None:
        """Request the creation of `new_topics`. A topic that already exists is not an error.

        Raise `ReplicationFactorError` if the cluster has too few brokers for one.
        """
        with self._cluster.admin() as admin:
            futures = admin.create_topics(list(new_topics), request_timeout=CREATE_TIMEOUT_SECONDS)
            for topic, future in futures.items():
                error = failure.args[0] if (failure := future.exception()) else None
                if error is None or error.code() == KafkaError.TOPIC_ALREADY_EXISTS:
                    continue
                if error.code() < 0 or error.code() in _RETRIABLE_CREATION_CODES:
                    raise self._cluster.convert_error(error)
                if error.code() == KafkaError.INVALID_REPLICATION_FACTOR:
                    raise ReplicationFactorError(f"Kafka rejected the creation of {topic}: {error.str()}")
                raise ServiceError(
                    f"The topic {topic} is missing, and Kafka rejected its creation: {error.str()} "
                    f"Have these topics created: {', '.join(futures)}."
                )

    def delete_topics_and_group(self, topics: Sequence[str]) -> None:
        """Delete `topics` and the workers' consumer group, waiting for its last member to expire."""
        with self._cluster.admin() as admin:
            if topics:
                for future in admin.delete_topics(list(topics), request_timeout=DELETE_TIMEOUT_SECONDS).values():
                    future.result()
            deadline = time.monotonic() + DELETE_TIMEOUT_SECONDS
            while not self._try_delete_group(admin, deadline):
                time.sleep(0.5)

    def persist_offsets(self, consumer: Consumer, offsets: Sequence[TopicPartition]) -> None:
        """Ensure that the group of `consumer` keeps `offsets`, which a transaction has committed. Kafka does."""

    def wait_for_capacity(self, fetch_lag: Callable[[], int], batch_rows: int, stopping: threading.Event) -> None:
        """Block until the broker can store another `batch_rows` records, or `stopping` is set. Kafka always can."""

    def _try_delete_group(self, admin: AdminClient, deadline: float) -> bool:
        group_id = self._cluster.settings.group_id
        try:
            admin.delete_consumer_groups([group_id], request_timeout=DELETE_TIMEOUT_SECONDS)[group_id].result()
        except KafkaException as exception:
            code = exception.args[0].code()
            if code == KafkaError.NON_EMPTY_GROUP and time.monotonic() < deadline:
                return False
            if code != KafkaError.GROUP_ID_NOT_FOUND:
                raise
        return True
