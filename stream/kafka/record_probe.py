"""Distinguishes unread records from commit markers and aborted records, which also occupy offsets."""

import time
from functools import partial
from typing import Self

from confluent_kafka import KafkaError, TopicPartition

from .clients import REQUEST_TIMEOUT_SECONDS, KafkaCluster, ReconnectingClient
from .consumer import Offsets, get_position

_REQUIRED_PROPERTIES = {
    "isolation.level": "read_committed",
    "enable.partition.eof": True,
    "auto.offset.reset": "earliest",
    # One record of each partition is enough, and the link to the broker may be slow.
    "max.partition.fetch.bytes": 16 << 10,
    "queued.min.messages": 1,
}
_TUNING_PROPERTIES = {"fetch.wait.max.ms": 20, "fetch.queue.backoff.ms": 10}


class RecordProbe:
    """Probes the transactions topic of `cluster`. Use it as a context manager."""

    def __init__(self, cluster: KafkaCluster) -> None:
        self._cluster = cluster
        self._topic = cluster.settings.get_topic_name("transactions")
        group_id = f"{cluster.settings.namespace}.readers"
        create_consumer = partial(cluster.create_consumer, group_id, _REQUIRED_PROPERTIES, _TUNING_PROPERTIES)
        self._consumer = ReconnectingClient(cluster, create_consumer)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._consumer.close()

    def fetch_next_record_offsets(self, start_offsets: Offsets) -> Offsets:
        """Fetch the offset of the first committed record from each of `start_offsets`, or else the last stable offset.

        Omit the partitions that do not respond within `REQUEST_TIMEOUT_SECONDS`.
        """
        next_offsets: Offsets = {}
        deadline = time.monotonic() + REQUEST_TIMEOUT_SECONDS
        with self._consumer() as consumer:
            consumer.incremental_assign([TopicPartition(self._topic, *item) for item in start_offsets.items()])
            try:
                while len(next_offsets) < len(start_offsets) and (timeout_seconds := deadline - time.monotonic()) > 0:
                    if (message := consumer.poll(timeout_seconds)) is None:
                        break
                    if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
                        raise self._cluster.convert_error(error)
                    partition, offset = get_position(message)
                    if partition not in next_offsets:
                        next_offsets[partition] = offset
                        consumer.incremental_unassign([TopicPartition(self._topic, partition)])
            finally:
                consumer.unassign()
        return next_offsets
