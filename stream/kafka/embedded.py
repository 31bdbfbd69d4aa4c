"""Every workaround for librdkafka's mock cluster, which the demo and embedded services use as their broker."""

import contextlib
import itertools
import logging
import threading
from collections.abc import Callable, Sequence
from types import MappingProxyType
from typing import override

from confluent_kafka import Consumer, KafkaException, TopicPartition
from confluent_kafka.admin import NewTopic  # type: ignore[attr-defined]

from .broker import BrokerAdapter
from .clients import REQUEST_TIMEOUT_SECONDS, KafkaCluster

log = logging.getLogger(__name__)

MAX_UNREAD_BATCHES = 3
LAG_POLL_INTERVAL_SECONDS = 0.02
LAG_POLLS_BEFORE_WARNING = 750  # longer than a worker takes to start and join the group


class EmbeddedBrokerAdapter(BrokerAdapter):
    """The mock cluster has no admin API, retains 5 MB per partition, and ignores offsets sent in a transaction."""

    consumer_tuning = MappingProxyType({"fetch.wait.max.ms": 10})  # it sleeps for the whole of an empty fetch
    has_topic_configs = False
    can_search_by_time = False
    max_transaction_bytes = 1 << 20

    @override
    def fetch_topic_id(self, topic: str) -> str:
        """Return the cluster id: a topic is recreated only by restarting the cluster."""
        return self._cluster.cluster_id

    @override
    def fetch_topic_config(self, topic: str) -> dict[str, str]:
        return {}

    @override
    def list_group_clients(self) -> list[tuple[str, str]]:
        return []

    @override
    def create_topics(self, new_topics: Sequence[NewTopic]) -> None:
        """Request each topic's metadata, which creates it with the mock cluster's defaults."""
        producer = self._cluster.create_producer({"allow.auto.create.topics": True})
        with self._cluster.convert_errors():
            for new_topic in new_topics:
                producer.list_topics(new_topic.topic, timeout=REQUEST_TIMEOUT_SECONDS)

    @override
    def delete_topics_and_group(self, topics: Sequence[str]) -> None:
        namespace = self._cluster.settings.namespace
        log.warning("The embedded broker cannot delete topics, so %s.* stay until it stops.", namespace)

    @override
    def persist_offsets(self, consumer: Consumer, offsets: Sequence[TopicPartition]) -> None:
        """Commit `offsets` again, outside the transaction."""
        with contextlib.suppress(KafkaException):  # raised during a rebalance
            consumer.commit(offsets=list(offsets), asynchronous=False)

    @override
    def wait_for_capacity(self, fetch_lag: Callable[[], int], batch_rows: int, stopping: threading.Event) -> None:
        """Wait for the worker, because the mock cluster drops unread records without an error."""
        for poll_count in itertools.count():
            if fetch_lag() <= MAX_UNREAD_BATCHES * batch_rows or stopping.wait(LAG_POLL_INTERVAL_SECONDS):
                return
            if poll_count == LAG_POLLS_BEFORE_WARNING:
                log.warning("The embedded broker holds only a few MB, so the replay is waiting for `fraudline detect`.")


def get_broker_adapter(cluster: KafkaCluster) -> BrokerAdapter:
    """Return the adapter for the kind of broker that `cluster` connects to. The first call makes one request."""
    is_embedded = cluster.cluster_id.startswith("mockCluster")
    return EmbeddedBrokerAdapter(cluster) if is_embedded else BrokerAdapter(cluster)
