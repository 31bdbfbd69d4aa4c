"""Reads the committed records of a topic, without joining a consumer group."""

import sys
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import partial
from typing import Self

from confluent_kafka import KafkaError, Message, TopicPartition

from .bounded_poll import poll_bounded_messages
from .clients import KafkaCluster, ReconnectingClient
from .consumer import READ_UNCOMMITTED, Offsets, fetch_offset_bounds, fetch_offsets_at_time, get_position, poll_messages
from .topics import TopicDescription, TopicName, describe_topic

MAX_BATCH_RECORDS = 2000
MAX_BATCH_BYTES = 16 << 20
FETCH_TIMEOUT_SECONDS = 30.0  # the broker aborts an abandoned `TransactionalProducer` transaction within 20 s
MISSING_TOPIC_WAIT_SECONDS = 0.5
TRANSACTION_POLL_INTERVAL_SECONDS = 0.02

_REQUIRED_PROPERTIES = {
    "isolation.level": "read_committed",
    "enable.partition.eof": True,
    "auto.offset.reset": "earliest",
    "message.max.bytes": 64 << 10,  # limits no fetched record, but must not exceed `fetch.max.bytes`
}
_TUNING_PROPERTIES = {
    "fetch.wait.max.ms": 20,
    "fetch.queue.backoff.ms": 10,
    "queued.max.messages.kbytes": 8192,
    "fetch.max.bytes": 1 << 20,  # a response is decompressed whole, and must arrive within `FETCH_TIMEOUT_SECONDS`
}


class TopicReader:
    """Reads the topic `name` incrementally: each read resumes at `positions`. A missing topic reads as empty.

    An open transaction hides every record after its first, including records that have since been committed. With
    `wait_for_open_transactions`, a read waits for such transactions to end, so it returns every record that was
    committed before it began.
    """

    def __init__(self, cluster: KafkaCluster, name: TopicName, *, wait_for_open_transactions: bool = False) -> None:
        self._cluster = cluster
        self._name: TopicName = name
        self._full_name = cluster.settings.get_topic_name(name)
        create_consumer = partial(cluster.create_consumer, f"{cluster.settings.namespace}.readers")
        self._consumer = ReconnectingClient(cluster, partial(create_consumer, _REQUIRED_PROPERTIES, _TUNING_PROPERTIES))
        # Under read_uncommitted, the end offsets include the records of open transactions.
        self._uncommitted_consumer = ReconnectingClient(cluster, partial(create_consumer, READ_UNCOMMITTED))
        self._bounds_consumer = self._uncommitted_consumer if wait_for_open_transactions else self._consumer
        self.topic: TopicDescription | None = None  # as of the last `fetch_bounds`
        self.positions: Offsets = {}  # the next offsets to read
        self.has_expired_records = False  # whether retention had deleted any record, as of the last read

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the consumers."""
        self._consumer.close()
        self._uncommitted_consumer.close()

    def fetch_bounds(self) -> tuple[Offsets, Offsets]:
        """Fetch the start offsets and the end offsets. Reset `positions` if the topic was deleted or recreated."""
        topic = describe_topic(self._cluster, self._name)
        if self.topic and (topic is None or topic.id != self.topic.id):
            self.positions = {}
        self.topic = topic
        if topic is None:
            return {}, {}
        with self._bounds_consumer() as consumer:
            return fetch_offset_bounds(consumer, topic.name, range(topic.partition_count))

    def wait_for_transactions(self, timeout_seconds: float) -> bool:
        """Wait until every transaction that is open now has ended. Return False after `timeout_seconds`."""
        deadline = time.monotonic() + timeout_seconds
        _, stable_offsets = self.fetch_bounds()
        written_offsets = self._fetch_written_offsets(stable_offsets)
        while any(stable_offsets.get(partition, end) < end for partition, end in written_offsets.items()):
            if time.monotonic() > deadline:
                return False
            time.sleep(TRANSACTION_POLL_INTERVAL_SECONDS)
            _, stable_offsets = self.fetch_bounds()
        return True

    def fetch_offsets_at_time(self, timestamp_ms: int, end_offsets: Offsets) -> Offsets:
        """Fetch the first offset from `timestamp_ms` in each partition of `end_offsets`, or else its end."""
        with self._consumer() as consumer:
            return fetch_offsets_at_time(consumer, self._full_name, timestamp_ms, end_offsets) if end_offsets else {}

    def seek_forward_to_time(self, timestamp_ms: int, max_offsets: int = sys.maxsize) -> None:
        """Skip the unread records before `timestamp_ms`, and all but the last `max_offsets` of the topic's offsets."""
        _, end_offsets = self.fetch_bounds()
        for partition, offset in self.fetch_offsets_at_time(timestamp_ms, end_offsets).items():
            tail_offset = end_offsets[partition] - max_offsets // len(end_offsets)
            self.positions[partition] = max(offset, tail_offset, self.positions.get(partition, 0))

    def seek_to_tail(self, offset_count: int) -> None:
        """Set `positions` to `offset_count` offsets before the end of each partition."""
        _, end_offsets = self.fetch_bounds()
        self.positions = {partition: max(0, end - offset_count) for partition, end in end_offsets.items()}

    def read_messages(self) -> Iterator[Message]:
        """Yield the records from `positions` to the current end of the topic."""
        for batch in self.read_batches(*self.fetch_bounds()):
            yield from batch

    def read_batches(self, start_offsets: Mapping[int, int], end_offsets: Mapping[int, int]) -> Iterator[list[Message]]:
        """Yield the unread records from `start_offsets` to `end_offsets`, advancing `positions` before each batch.

        Raise `KafkaUnavailableError` if nothing arrives for `FETCH_TIMEOUT_SECONDS`.
        """
        self._clamp_positions(start_offsets)
        unfinished = {partition for partition, end in end_offsets.items() if self.positions[partition] < end}
        if not unfinished:
            return
        with self._consumer() as consumer:
            consumer.assign(self._build_assignment(unfinished))
            while unfinished:
                messages, _ = poll_bounded_messages(consumer, MAX_BATCH_RECORDS, MAX_BATCH_BYTES, FETCH_TIMEOUT_SECONDS)
                if not messages:
                    raise self._cluster.build_timeout_error(
                        f"No records from {self._full_name} at {self._cluster.settings.kafka} "
                        f"within {FETCH_TIMEOUT_SECONDS:g} s."
                    )
                batch = self._advance_positions(messages, end_offsets)
                unfinished = {
                    partition for partition in unfinished if self.positions[partition] < end_offsets[partition]
                }
                yield batch
            consumer.unassign()

    def stream_batches(self, duration_seconds: float) -> Iterator[list[Message]]:
        """Yield records as they arrive, for `duration_seconds`. The next call resumes, and adds any new partitions."""
        start_offsets, _ = self.fetch_bounds()
        self._clamp_positions(start_offsets)
        if not start_offsets:
            duration_seconds = min(duration_seconds, MISSING_TOPIC_WAIT_SECONDS)
        deadline = time.monotonic() + duration_seconds
        end_offsets = dict.fromkeys(start_offsets, sys.maxsize)
        with self._consumer() as consumer:
            consumer.assign(self._build_assignment(start_offsets))
            while (remaining_seconds := deadline - time.monotonic()) > 0:
                messages = poll_messages(consumer, MAX_BATCH_RECORDS, remaining_seconds)
                yield self._advance_positions(messages, end_offsets)

    def _fetch_written_offsets(self, partitions: Collection[int]) -> Offsets:
        with self._uncommitted_consumer() as consumer:
            return fetch_offset_bounds(consumer, self._full_name, partitions)[1] if partitions else {}

    def _clamp_positions(self, start_offsets: Mapping[int, int]) -> None:
        self.has_expired_records = any(start_offsets.values())
        self.positions = {
            partition: max(start, self.positions.get(partition, 0)) for partition, start in start_offsets.items()
        }

    def _build_assignment(self, partitions: Iterable[int]) -> list[TopicPartition]:
        return [TopicPartition(self._full_name, partition, self.positions[partition]) for partition in partitions]

    def _advance_positions(self, messages: list[Message], end_offsets: Mapping[int, int]) -> list[Message]:
        """Move `positions` past `messages`, and return those that are records before `end_offsets`."""
        batch, next_offsets = [], {}
        for message in messages:
            error = message.error()
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise self._cluster.convert_error(error)
            partition, offset = get_position(message)
            # An EOF event has the partition's end offset, which is past any trailing markers and aborted records.
            next_offsets[partition] = min(offset if error else offset + 1, end_offsets[partition])
            if not error and offset < end_offsets[partition]:
                batch.append(message)
        self.positions |= next_offsets
        return batch
