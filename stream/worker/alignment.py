"""Keeps a backlog's partitions aligned by record time, so that a card's events are read in order on any record key."""

import bisect
import itertools
import math
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Protocol

from confluent_kafka import Message

from ..kafka.consumer import Offsets
from .batches import PollResult

# librdkafka discards the prefetched records of a partition that is paused, so the buffers exceed one fetch.
MAX_BUFFERED_RECORDS = 16_384
MAX_BUFFERED_BYTES = 4 << 20
# A partition can have offsets that are not readable yet, behind an open transaction or on an unavailable broker.
MAX_WAIT_SECONDS = 1.0
WAITING_POLL_TIMEOUT_SECONDS = 0.005


class PartitionSource(Protocol):
    """The part of `GroupConsumer` that alignment uses."""

    def poll_batch(self, max_records: int, max_bytes: int, timeout_seconds: float) -> PollResult: ...

    def list_lagging_partitions(self) -> Collection[int]: ...

    def set_paused_partitions(self, partitions: Collection[int]) -> None: ...


@dataclass
class _Buffer:
    messages: list[Message] = field(default_factory=list)
    byte_count: int = 0
    last_timestamp: float = -math.inf  # of the last record that was polled
    end_offset: int | None = None  # withheld until `messages` is empty, since it would commit past them
    awaited_since: float | None = None


class PartitionAligner:
    """Polls `source`, and withholds each record while another partition may still have an earlier one.

    Create one for each epoch. `clock` returns monotonic seconds.
    """

    def __init__(
        self, source: PartitionSource, partitions: Collection[int], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._source = source
        self._clock = clock
        self._buffers = {partition: _Buffer() for partition in partitions}
        self._can_release = False

    def poll_batch(self, max_records: int, max_bytes: int, timeout_seconds: float) -> PollResult:
        """Return about `max_records` or `max_bytes` at most, grouped by partition; see `GroupConsumer.poll_batch`."""
        if any(buffer.messages for buffer in self._buffers.values()):
            timeout_seconds = 0 if self._can_release else min(timeout_seconds, WAITING_POLL_TIMEOUT_SECONDS)
        polled = self._source.poll_batch(max_records, max_bytes, timeout_seconds)
        if polled.is_interrupted:  # the next epoch reads the buffered records again
            return PollResult([], {}, is_interrupted=True, error=polled.error)
        self._add_to_buffers(polled)
        messages = self._release_messages(max_records, max_bytes)
        self._can_release = bool(messages)
        self._source.set_paused_partitions([key for key, buffer in self._buffers.items() if _is_full(buffer)])
        end_offsets: Offsets = {}
        for partition, buffer in self._buffers.items():
            if buffer.end_offset is not None and not buffer.messages:
                end_offsets[partition], buffer.end_offset = buffer.end_offset, None
        is_lagging = polled.is_full or any(buffer.messages for buffer in self._buffers.values())
        return PollResult(messages, end_offsets, is_full=is_lagging)

    def _add_to_buffers(self, polled: PollResult) -> None:
        for partition, group in itertools.groupby(polled.messages, Message.partition):
            if partition in self._buffers:  # after a rebalance during the poll, the fetcher discards this batch
                buffer, messages = self._buffers[partition], list(group)
                buffer.messages += messages
                buffer.byte_count += sum(map(len, messages))
                buffer.last_timestamp, buffer.awaited_since = _get_timestamp(messages[-1]), None
        for partition in polled.end_offsets.keys() & self._buffers.keys():
            self._buffers[partition].end_offset = polled.end_offsets[partition]

    def _release_messages(self, max_records: int, max_bytes: int) -> list[Message]:
        if not (buffers := [buffer for buffer in self._buffers.values() if buffer.messages]):
            return []
        safe_timestamp = self._find_safe_timestamp()
        record_bytes = max(buffer.byte_count // len(buffer.messages) for buffer in buffers)
        max_records = partition_limit = max(1, min(max_records, max_bytes // max(1, record_bytes)))
        while (
            sum(counts := _count_releasable(buffers, safe_timestamp, partition_limit)) > max_records
            and partition_limit > 1
        ):
            partition_limit = max(1, min(max(counts) - 1, max(counts) * max_records // sum(counts)))
        released: list[Message] = []
        for buffer, count in zip(buffers, counts, strict=True):
            released += (messages := buffer.messages[:count])
            buffer.byte_count -= sum(map(len, messages))
            del buffer.messages[:count]
        return released

    def _find_safe_timestamp(self) -> float:
        """Return the record time up to which every partition has been polled."""
        bound, now = math.inf, self._clock()
        lagging_partitions = self._source.list_lagging_partitions()
        for partition, buffer in self._buffers.items():
            if partition not in lagging_partitions:
                buffer.awaited_since = None
                continue
            if not buffer.messages and buffer.awaited_since is None:
                buffer.awaited_since = now
            if buffer.awaited_since is None or now < buffer.awaited_since + MAX_WAIT_SECONDS:
                # Timestamps need not ascend, and a bound below a full buffer's first record would never rise.
                first_timestamp = _get_timestamp(buffer.messages[0]) if buffer.messages else -math.inf
                bound = min(bound, max(first_timestamp, buffer.last_timestamp))
        return bound


def _count_releasable(buffers: list[_Buffer], bound: float, partition_limit: int) -> list[int]:
    """Return how many records of each of `buffers` are due by the timestamp `bound`, at most `partition_limit` each."""
    for buffer in buffers:
        if len(buffer.messages) > partition_limit:
            bound = min(bound, _get_timestamp(buffer.messages[partition_limit - 1]))
    # A partition may have more records with the timestamp `bound`, so those wait unless nothing else is due.
    counts = [_count_due(buffer.messages, bound - 1, partition_limit) for buffer in buffers]
    return counts if any(counts) else [_count_due(buffer.messages, bound, partition_limit) for buffer in buffers]


def _count_due(messages: list[Message], timestamp: float, limit: int) -> int:
    """Return the length of the prefix up to `timestamp`. It is positive if either end is due, in any order."""
    count = min(limit, len(messages))
    if _get_timestamp(messages[count - 1]) <= timestamp:
        return count
    is_first_due = _get_timestamp(messages[0]) <= timestamp
    return bisect.bisect_right(messages, timestamp, 1, count, key=_get_timestamp) if is_first_due else 0


def _is_full(buffer: _Buffer) -> bool:
    return len(buffer.messages) >= MAX_BUFFERED_RECORDS or buffer.byte_count >= MAX_BUFFERED_BYTES


def _get_timestamp(message: Message) -> int:
    return message.timestamp()[1]
