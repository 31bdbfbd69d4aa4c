"""Detects where records have stopped moving: behind an open transaction, or unscored on the input topic."""

import contextlib
import time
from dataclasses import dataclass
from typing import Self

from ..kafka.clients import KafkaCluster
from ..kafka.lag import GroupObserver
from ..kafka.open_transactions import OUTPUT_TOPICS, OpenTransaction, TransactionObserver
from ..kafka.record_probe import RecordProbe
from ..kafka.topics import TopicDescription, describe_topic
from .progress import PartitionSample, ProgressTracker


@dataclass(frozen=True)
class Stalls:
    """What has not moved for `timeout_seconds`."""

    timeout_seconds: float
    input_transactions: list[OpenTransaction]
    output_transactions: list[OpenTransaction]
    lag_by_partition: dict[int, int]  # of the input partitions whose readable records no worker commits


class StallDetector:
    """Compares successive polls of `cluster`, whose group `observer` reads. Use it as a context manager.

    A stall is reported once polls that are `timeout_seconds` apart have seen it, so the first poll reports none.
    """

    def __init__(self, cluster: KafkaCluster, observer: GroupObserver, timeout_seconds: float) -> None:
        self._cluster = cluster
        self._observer = observer
        self._timeout_seconds = timeout_seconds
        self._exit_stack = contextlib.ExitStack()
        self._transactions = self._exit_stack.enter_context(
            TransactionObserver(cluster, ("transactions", *OUTPUT_TOPICS))
        )
        self._probe = self._exit_stack.enter_context(RecordProbe(cluster))
        self._tracker = ProgressTracker()
        self._topic: TopicDescription | None = None
        self._open_since: dict[OpenTransaction, float] = {}
        self._polled_at = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def poll_stalls(self) -> Stalls:
        """Sample the offsets once, and return the stalls. Raise `ServiceError` if Kafka fails."""
        polled_at = time.monotonic()
        topic = describe_topic(self._cluster, "transactions")
        if topic != self._topic:
            self._topic, self._tracker = topic, ProgressTracker()
        samples = self._sample_offsets(topic)
        self._tracker.add_samples(samples, time.monotonic())
        if offsets := self._tracker.get_offsets_to_probe(time.monotonic()):
            self._tracker.add_probe_results(self._probe.fetch_next_record_offsets(offsets), time.monotonic())
        self._polled_at = polled_at

        input_topic = self._cluster.settings.get_topic_name("transactions")
        transactions = [item for item, since in self._open_since.items() if self._has_timed_out(since)]
        return Stalls(
            self._timeout_seconds,
            input_transactions=[item for item in transactions if item.topic == input_topic],
            output_transactions=[item for item in transactions if item.topic != input_topic],
            lag_by_partition={
                partition: samples[partition].lag
                for partition, since in sorted(self._tracker.get_pending_since().items())
                if self._has_timed_out(since)
            },
        )

    def has_undecided_waits(self, began_before: float, *, includes_lag: bool) -> bool:
        """Return whether a wait that a poll saw by the monotonic time `began_before` has neither ended nor timed out.

        Open transactions always count as waits, and unscored records only with `includes_lag`.
        """
        start_times = [
            *self._open_since.values(),
            *(self._tracker.get_pending_since().values() if includes_lag else ()),
        ]
        return any(since <= began_before and not self._has_timed_out(since) for since in start_times)

    def _has_timed_out(self, since: float) -> bool:
        return self._polled_at - since >= self._timeout_seconds

    def _sample_offsets(self, topic: TopicDescription | None) -> dict[int, PartitionSample]:
        """Poll the open transactions of all topics, and return the offsets of each partition of the input `topic`."""
        # The end offsets are read first, so that they include no record of a transaction that the poll missed.
        start_offsets, end_offsets = self._observer.fetch_bounds(range(topic.partition_count)) if topic else ({}, {})
        self._open_since = self._transactions.poll_open_transactions()
        if topic is None:
            return {}
        stable_offsets = {item.partition: item.offset for item in self._open_since if item.topic == topic.name}
        committed_offsets = self._observer.fetch_committed_offsets(end_offsets)
        samples = {}
        for partition, end_offset in end_offsets.items():
            committed = committed_offsets.get(partition)
            if committed and committed.metadata.topic_id not in (topic.id, None):  # it outlived a deleted topic
                committed = None
            samples[partition] = PartitionSample(
                committed_offset=committed.offset if committed else None,
                start_offset=start_offsets[partition],
                stable_offset=min(end_offset, stable_offsets.get(partition, end_offset)),
                owner=committed.metadata.worker_name if committed else "",
            )
        return samples
