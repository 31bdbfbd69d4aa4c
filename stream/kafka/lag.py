"""Reads the offsets and the lag of the workers' consumer group, without joining it."""

from collections.abc import Iterable
from functools import partial
from typing import Self

from confluent_kafka import TopicPartition

from .clients import REQUEST_TIMEOUT_SECONDS, KafkaCluster, ReconnectingClient
from .commit_metadata import CommittedOffset, parse_committed_offsets
from .consumer import READ_UNCOMMITTED, Offsets, fetch_offset_bounds, retry_until_leader_elected
from .topics import describe_topic


class GroupObserver:
    """Observes the workers' group on the transactions topic of `cluster`. Use it as a context manager."""

    def __init__(self, cluster: KafkaCluster) -> None:
        self._cluster = cluster
        self._topic = cluster.settings.get_topic_name("transactions")
        # Under read_committed, Kafka would withhold the group's offsets while any worker has an open transaction.
        create_consumer = partial(cluster.create_consumer, cluster.settings.group_id, READ_UNCOMMITTED)
        self._consumer = ReconnectingClient(cluster, create_consumer)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._consumer.close()

    def fetch_bounds(self, partitions: Iterable[int]) -> tuple[Offsets, Offsets]:
        """Fetch the start offsets and the end offsets of `partitions`."""
        with self._consumer() as consumer:
            return fetch_offset_bounds(consumer, self._topic, partitions)

    def fetch_lag(self, partitions: Iterable[int]) -> Offsets:
        """Fetch the number of retained offsets after the committed one, for each of `partitions`."""
        start_offsets, end_offsets = self.fetch_bounds(partitions)
        for partition, committed in self.fetch_committed_offsets(start_offsets).items():
            start_offsets[partition] = max(committed.offset, start_offsets[partition])
        return {partition: max(0, end_offsets[partition] - start) for partition, start in start_offsets.items()}

    def fetch_total_lag(self) -> int:
        """Fetch the lag summed over all partitions, or 0 if the topic does not exist."""
        topic = describe_topic(self._cluster, "transactions")
        return sum(self.fetch_lag(range(topic.partition_count)).values()) if topic else 0

    def fetch_committed_offsets(self, partitions: Iterable[int]) -> dict[int, CommittedOffset]:
        """Fetch the group's offsets in `partitions`, ignoring open transactions and partitions that have none."""
        queries = [TopicPartition(self._topic, partition) for partition in partitions]
        with self._consumer() as consumer:
            committed = retry_until_leader_elected(lambda: consumer.committed(queries, REQUEST_TIMEOUT_SECONDS))
        return parse_committed_offsets(committed)

    def commit_offsets(self, offsets: Offsets) -> None:
        """Set the group's offsets to `offsets`. Kafka rejects this unless the group has no member."""
        requested = [TopicPartition(self._topic, partition, offset) for partition, offset in offsets.items()]
        with self._consumer() as consumer:
            results = consumer.commit(offsets=requested, asynchronous=False)
        if error := next((result.error for result in results if result.error), None):
            raise self._cluster.convert_error(error)
