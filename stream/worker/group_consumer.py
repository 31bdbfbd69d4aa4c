"""The worker's membership of the consumer group. Only the fetcher's thread may use it."""

import logging
from collections.abc import Collection
from dataclasses import replace

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from ..kafka.bounded_poll import poll_bounded_messages
from ..kafka.clients import REQUEST_TIMEOUT_SECONDS, KafkaCluster, KafkaUnavailableError
from ..kafka.commit_metadata import CommittedOffset, parse_committed_offsets
from ..kafka.consumer import Offsets, get_position
from ..kafka.embedded import get_broker_adapter
from ..threads import run_in_daemon_thread
from .assignment import Assignment
from .batches import PollResult
from .watchdog import STATISTICS_INTERVAL_MS, ConsumerWatchdog

log = logging.getLogger(__name__)

# librdkafka has one fetch in flight per broker, and decompresses each response whole before it checks its queue limits.
# lz4 expands by up to 255 times. Every other request to a broker also waits behind the fetch.
TOTAL_FETCH_BYTES = 512 << 10
MIN_FETCH_BYTES = 64 << 10
DEFAULT_LEADER_COUNT = 3
EXCLUSIVE_CLIENT_ID = "fraudline-history-worker"

_REQUIRED_PROPERTIES = {
    "isolation.level": "read_committed",
    "auto.offset.reset": "error",  # `earliest` would skip deleted records without an error
    "enable.partition.eof": True,
    "group.protocol": "classic",
    "partition.assignment.strategy": "range",  # every rebalance then revokes every partition, which ends the epoch
    "statistics.interval.ms": STATISTICS_INTERVAL_MS,
    "message.max.bytes": MIN_FETCH_BYTES,  # limits no fetched record, but must not exceed `fetch.max.bytes`
}
CONSUMER_TUNING = {
    "session.timeout.ms": 6000,
    "heartbeat.interval.ms": 1000,
    "fetch.queue.backoff.ms": 10,
    "queued.max.messages.kbytes": 24 << 10,
    "queued.min.messages": 30_000,
    "topic.metadata.refresh.interval.ms": 3000,  # the delay until an added partition is read
    "metadata.max.age.ms": 900_000,  # the default is three refresh intervals, which a short outage would exceed
}


class HandoverPendingError(KafkaUnavailableError):
    """Another member of the group has yet to switch to the same history mode."""


class GroupConsumer:
    """Subscribes to the input topic, and reports each rebalance to `assignment`.

    With `is_exclusive`, the member that is assigned partition 0 reads every partition, and the others are spares. Kafka
    validates a commit by the member's generation alone, so its commits are fenced like any other's.
    """

    def __init__(self, cluster: KafkaCluster, assignment: Assignment, *, is_exclusive: bool = False) -> None:
        self._is_exclusive = is_exclusive
        self._paused_partitions: set[int] = set()
        self._cluster = cluster
        self._assignment = assignment
        self._broker = get_broker_adapter(cluster)
        self._topic = cluster.settings.get_topic_name("transactions")
        self._watchdog = ConsumerWatchdog(self._is_broker_reachable)
        self._fetch_bytes = max(MIN_FETCH_BYTES, TOTAL_FETCH_BYTES // self._count_leaders())
        self._consumer = self._join_group()
        self._persisted_offsets: Offsets = {}
        self._start_offsets: Offsets = {}

    def ensure_membership(self) -> None:
        """Join the group with a new consumer if the current one has stopped working (see `ReconnectingClient`)."""
        is_blocked = bool(self._assignment.partitions) and self._assignment.current_epoch is None
        is_member = bool(self._assignment.partitions) or self._assignment.is_spare
        if not self._watchdog.is_consumer_alive(is_blocked=is_blocked, is_member=is_member):
            self._assignment.revoke_partitions()
            replaced, self._consumer = self._consumer, self._join_group()
            self._paused_partitions = set()
            # If it stayed in the group without polling, it would block every rebalance. Closing it can hang.
            run_in_daemon_thread(replaced.close, "consumer-closer")

    def poll_batch(self, max_records: int, max_bytes: int, timeout_seconds: float) -> PollResult:
        """Poll up to `max_records`, or until their values reach `max_bytes`, waiting `timeout_seconds` for the first.

        A rebalance may occur meanwhile.
        """
        with self._cluster.convert_errors():
            messages, is_full = poll_bounded_messages(self._consumer, max_records, max_bytes, timeout_seconds)
        result = self._separate_errors(messages) if any(map(Message.error, messages)) else PollResult(messages, {})
        self._watchdog.record_poll(has_messages=bool(result.messages or result.end_offsets))
        return replace(result, is_full=True) if is_full else result

    def claim_partitions(self, partition_count: int) -> None:
        """If this member is exclusive, extend its assignment to all `partition_count` partitions.

        Raise `HandoverPendingError` while the group has a member that is not exclusive, which would read some too.
        """
        if not self._is_exclusive:
            return
        if hosts := [host for client_id, host in self._broker.list_group_clients() if client_id != EXCLUSIVE_CLIENT_ID]:
            raise HandoverPendingError(
                f"History is on, but the workers at {', '.join(hosts)} do not keep it yet. "
                "If that lasts, they run an older version or are frozen: stop them."
            )
        self._assignment.extend_partitions(range(partition_count))

    def list_lagging_partitions(self) -> set[int]:
        """Return the partitions that had unpolled offsets at the latest fetch, or that have not been fetched yet."""
        lagging_partitions = set()
        with self._cluster.convert_errors():
            for item in self._consumer.position(self._to_topic_partitions(self._start_offsets)):
                _, end_offset = self._consumer.get_watermark_offsets(item, cached=True)
                if end_offset < 0 or end_offset > max(item.offset, self._start_offsets[item.partition]):
                    lagging_partitions.add(item.partition)
        return lagging_partitions

    def set_paused_partitions(self, partitions: Collection[int]) -> None:
        """Stop fetching `partitions`, and resume the others."""
        previous, self._paused_partitions = self._paused_partitions, set(partitions)
        with self._cluster.convert_errors():
            if paused := self._paused_partitions - previous:
                self._consumer.pause(self._to_topic_partitions(dict.fromkeys(paused, 0)))
            if resumed := previous - self._paused_partitions:
                self._consumer.resume(self._to_topic_partitions(dict.fromkeys(resumed, 0)))

    def serve_callbacks(self, timeout_seconds: float) -> None:
        """Poll between epochs, for up to `timeout_seconds`, so that rebalances proceed. A record is discarded."""
        message = self._consumer.poll(timeout_seconds)
        self._watchdog.record_poll(has_messages=False)
        error = None if message is None else message.error()
        if error and not isinstance(converted := self._cluster.convert_error(error), KafkaUnavailableError):
            raise converted

    def seek_to_offsets(self, offsets: Offsets) -> None:
        """Start to fetch each partition of `offsets` from its offset."""
        self.set_paused_partitions(())
        self._start_offsets = dict(offsets)
        with self._cluster.convert_errors():
            self._consumer.assign(self._to_topic_partitions(offsets))

    def stop_fetching(self) -> None:
        """Fetch nothing until the next `seek_to_offsets`."""
        self.seek_to_offsets({})

    def fetch_committed_offsets(self, timeout_seconds: float) -> dict[int, CommittedOffset]:
        """Return the group's offsets in the assigned partitions, omitting partitions that have none.

        This waits up to `timeout_seconds` for any open transaction on those offsets, so its outcome is never guessed.
        """
        requested = self._to_topic_partitions(dict.fromkeys(self._assignment.partitions, 0))
        with self._cluster.convert_errors():
            committed = self._consumer.committed(requested, timeout_seconds)
        if error := next((item.error for item in committed if item.error), None):
            raise self._cluster.convert_error(error)
        return parse_committed_offsets(committed)

    def persist_offsets(self) -> None:
        """Pass newly committed offsets to `BrokerAdapter.persist_offsets`."""
        offsets = self._assignment.committed_offsets
        if offsets and offsets != self._persisted_offsets:
            self._persisted_offsets = offsets
            self._broker.persist_offsets(self._consumer, self._to_topic_partitions(offsets))

    def close(self) -> None:
        """Leave the group, so that its partitions move without waiting for the session timeout."""
        self.persist_offsets()
        self._consumer.close()

    def _count_leaders(self) -> int:
        """Return how many brokers can lead a partition of the input topic, and so respond to fetches at once."""
        try:
            metadata = self._cluster.fetch_metadata(self._topic)
        except KafkaUnavailableError:
            return DEFAULT_LEADER_COUNT
        return max(1, min(len(metadata.brokers), len(metadata.topics[self._topic].partitions)))

    def _join_group(self) -> Consumer:
        required = {**_REQUIRED_PROPERTIES, "stats_cb": self._watchdog.record_statistics}
        if self._is_exclusive:
            required["client.id"] = EXCLUSIVE_CLIENT_ID
        tuning = {**CONSUMER_TUNING, "fetch.max.bytes": self._fetch_bytes, **self._broker.consumer_tuning}
        consumer = self._cluster.create_consumer(self._cluster.settings.group_id, required, tuning)
        consumer.subscribe([self._topic], on_assign=self._on_assign, on_revoke=self._on_revoke)
        return consumer

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        if consumer is not self._consumer:
            return
        group_metadata = consumer.consumer_group_metadata()
        # Without a member id, the broker would not validate commits. The member was evicted, and a revocation follows.
        if consumer.memberid():
            indices = [item.partition for item in partitions]
            self._assignment.assign_partitions(
                [] if self._is_exclusive and 0 not in indices else indices, group_metadata
            )
        consumer.assign([])  # nothing is fetched until an epoch begins
        if not self._is_exclusive:
            log.info("Assigned %d partitions of %s.", len(self._assignment.partitions), self._topic)
        elif self._assignment.partitions:
            log.info("Assigned every partition of %s, since history is on.", self._topic)
        else:
            log.info("Standing by for %s, with a copy of the history.", self._topic)

    def _on_revoke(self, consumer: Consumer, _partitions: list[TopicPartition]) -> None:
        if consumer is self._consumer:  # a replaced consumer reports its own revocation while it closes
            self._assignment.revoke_partitions()

    def _is_broker_reachable(self) -> bool:
        try:
            self._consumer.list_topics(self._topic, timeout=REQUEST_TIMEOUT_SECONDS)
        except KafkaException:
            return False
        return True

    def _separate_errors(self, messages: list[Message]) -> PollResult:
        records: list[Message] = []
        end_offsets: Offsets = {}
        for message in messages:
            if (error := message.error()) is None:
                records.append(message)
            elif error.code() == KafkaError._PARTITION_EOF:
                partition, end_offset = get_position(message)
                end_offsets[partition] = end_offset
            else:
                cause = None if error.code() == KafkaError._AUTO_OFFSET_RESET else self._cluster.convert_error(error)
                return PollResult(records, end_offsets, is_interrupted=True, error=cause)
        return PollResult(records, end_offsets)

    def _to_topic_partitions(self, offsets: Offsets) -> list[TopicPartition]:
        return [TopicPartition(self._topic, partition, offset) for partition, offset in offsets.items()]
