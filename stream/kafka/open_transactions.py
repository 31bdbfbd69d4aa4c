"""Finds the transactions that hide records from `read_committed` consumers, and measures how long they stay open."""

import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

from confluent_kafka import OFFSET_END, Consumer, TopicPartition

from .clients import KafkaCluster, ReconnectingClient
from .consumer import READ_UNCOMMITTED, send_offset_queries
from .topics import CHECKPOINT_TOPIC, TopicName

OUTPUT_TOPICS: tuple[TopicName, ...] = ("alerts", "anomalies", "dead-letters", "ledger", CHECKPOINT_TOPIC)
# The broker aborts a dead worker's transaction within 14 s, and any other `TransactionalProducer`'s within 20 s.
STALL_TIMEOUT_SECONDS = 20.0


class OpenTransaction(NamedTuple):
    """The oldest open transaction of a partition."""

    topic: str  # includes the namespace
    partition: int
    offset: int  # of its first record, which is the partition's last stable offset

    def __str__(self) -> str:
        return f"{self.topic} partition {self.partition} at offset {self.offset}"


class TransactionObserver:
    """Observes the topics `names` of `cluster`. Use it as a context manager.

    It skips a topic that is missing or that this client may not describe, and a partition that has no leader.
    """

    def __init__(self, cluster: KafkaCluster, names: Sequence[TopicName]) -> None:
        self._cluster = cluster
        self._topics = [cluster.settings.get_topic_name(name) for name in names]
        create_consumer = partial(cluster.create_consumer, f"{cluster.settings.namespace}.readers")
        self._uncommitted_consumer = ReconnectingClient(cluster, partial(create_consumer, READ_UNCOMMITTED))
        self._consumer = ReconnectingClient(cluster, partial(create_consumer, {"isolation.level": "read_committed"}))
        self._first_seen_at: dict[OpenTransaction, float] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._uncommitted_consumer.close()
        self._consumer.close()

    def poll_open_transactions(self) -> dict[OpenTransaction, float]:
        """Return each partition's oldest open transaction, with the monotonic time of the first poll that found it."""
        partitions = self._list_partitions()
        # In the other order, a record that is written between the two requests would appear as an open transaction.
        written_offsets = _fetch_end_offsets(self._uncommitted_consumer, partitions)
        stable_offsets = _fetch_end_offsets(self._consumer, partitions)
        transactions = [
            OpenTransaction(*key, offset) for key, offset in stable_offsets.items() if offset < written_offsets[key]
        ]
        now = time.monotonic()
        self._first_seen_at = {item: self._first_seen_at.get(item, now) for item in sorted(transactions)}
        return self._first_seen_at

    def _list_partitions(self) -> list[tuple[str, int]]:
        return [
            (topic, partition.id)
            for topic in self._topics
            for partition in self._cluster.fetch_metadata(topic).topics[topic].partitions.values()
            if partition.leader >= 0
        ]


def describe_stuck_outputs(transactions: Sequence[OpenTransaction]) -> str:
    """Return the message for `transactions`, which have stayed open on `OUTPUT_TOPICS` for too long."""
    return (
        f"The last stable offset is stuck in {', '.join(map(str, transactions))}: a transaction is still open there, "
        "so read_committed consumers receive no later record. Unless its producer is running, confirm it with "
        "`kafka-transactions.sh find-hanging` and end it with `kafka-transactions.sh abort`; see docs/runbook.md."
    )


def _fetch_end_offsets(
    client: ReconnectingClient[Consumer], partitions: Sequence[tuple[str, int]]
) -> dict[tuple[str, int], int]:
    """Fetch the end offset of each of `partitions` at the isolation level of `client`, in one request per broker."""
    if not partitions:
        return {}
    queries = [TopicPartition(topic, partition, OFFSET_END) for topic, partition in partitions]
    with client() as consumer:
        results = send_offset_queries(consumer, queries, is_offset_required=True)
    return {(result.topic, result.partition): result.offset for result in results}
