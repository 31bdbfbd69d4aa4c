"""Finds where an epoch starts in each partition. An offset is never skipped or repeated without a message."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field

from ...detector.errors import ServiceError
from ..kafka.clients import REQUEST_TIMEOUT_SECONDS, KafkaCluster, KafkaUnavailableError
from ..kafka.commit_metadata import CommittedOffset
from ..kafka.consumer import Offsets
from ..kafka.lag import GroupObserver
from ..kafka.topics import TopicDescription, describe_topic
from ..metrics.aggregator import MetricsAggregator
from ..metrics.ledger import format_partition_id
from ..metrics.totals import LEDGER_GAPS_TOTAL, Totals
from ..redis.client import RedisClient
from .assignment import Assignment
from .group_consumer import GroupConsumer
from .output_reader import OutputReader
from .recovery import Recovery
from .results_producer import fence_worker
from .watermarks import OffsetWatermarks

log = logging.getLogger(__name__)

HANDOVER_TIMEOUT_SECONDS = 1  # for the previous owner of a partition to end its transaction


@dataclass(frozen=True)
class StartPosition:
    topic_id: str
    offsets: Offsets
    lost_count: int  # offsets that retention deleted before the group read them
    recovery: Recovery = field(default_factory=Recovery)


@dataclass
class StartOffsetResolver:
    cluster: KafkaCluster
    redis: RedisClient
    consumer: GroupConsumer
    observer: GroupObserver
    outputs: OutputReader
    assignment: Assignment
    watermarks: OffsetWatermarks
    worker_name: str
    _previous_topic_id: str | None = field(default=None, init=False)

    def resolve_start(self) -> StartPosition:
        """Return the start of each assigned partition. No transaction of this worker may be in progress."""
        topic = self._describe_input_topic()
        self.consumer.claim_partitions(topic.partition_count)
        if not self.assignment.active_partitions:
            self._fence_previous_owners()
        # Kafka deletes a deleted topic's offsets asynchronously, so they can outlive it.
        committed = {
            partition: item
            for partition, item in self.consumer.fetch_committed_offsets(REQUEST_TIMEOUT_SECONDS).items()
            if item.metadata.topic_id in (topic.id, None)
        }
        self.outputs.update_history()
        offsets = {partition: item.offset for partition, item in committed.items()}
        earliest, latest = self.observer.fetch_bounds(self.assignment.partitions)
        if uncommitted := [partition for partition in earliest if partition not in offsets and latest[partition]]:
            offsets |= self._recover_expired_offsets(topic, uncommitted)
        if truncated := [partition for partition, offset in offsets.items() if offset > latest[partition]]:
            raise ServiceError(
                f"The group's offset in {topic.name} partition {truncated[0]} is past that partition's end, so Kafka "
                f"has lost records. {self._format_reset_advice()}"
            )
        lost_count = sum(max(0, earliest[partition] - offset) for partition, offset in offsets.items())
        if lost_count:
            log.error(
                "%d records in %s were deleted by retention before they were scored. Resuming at the earliest offset.",
                lost_count,
                topic.name,
            )
        starts = {partition: max(offset, offsets.get(partition, 0)) for partition, offset in earliest.items()}
        return StartPosition(topic.id, starts, lost_count, self._plan_recovery(topic, committed))

    def _describe_input_topic(self) -> TopicDescription:
        topic = describe_topic(self.cluster, "transactions")
        if topic is None:
            raise KafkaUnavailableError(f"The topic {self.cluster.settings.get_topic_name('transactions')} is missing.")
        if self._previous_topic_id not in (topic.id, None):
            log.warning("The topic %s was deleted and recreated. Scoring the new one from its start.", topic.name)
        self._previous_topic_id = topic.id
        return topic

    def _fence_previous_owners(self) -> None:
        """Abort a dead worker's open transaction, which would block this worker and all subscribers for up to 14 s.

        Fencing is always safe: a worker that was only slow creates a new producer.
        """
        try:
            self.consumer.fetch_committed_offsets(HANDOVER_TIMEOUT_SECONDS)
        except KafkaUnavailableError:
            committed = self.observer.fetch_committed_offsets(self.assignment.partitions)
            for owner in {item.metadata.worker_name for item in committed.values()} - {"", self.worker_name}:
                fence_worker(self.cluster, owner)

    def _plan_recovery(self, topic: TopicDescription, committed: Mapping[int, CommittedOffset]) -> Recovery:
        """Find the partitions whose offset is below one that this process saw committed, or below a later alert's."""
        watermarks = self.watermarks.get_offsets(topic.id)
        end_offsets: Offsets = {}
        for partition, item in committed.items():
            end_offset = watermarks.get(partition, 0)
            # An operator's reset has no timestamp, so the alerts from before it are no evidence of a lost commit.
            if (since_ms := item.metadata.outputs_since_ms) is not None:
                alerted_offset = self.outputs.history.find_last_alerted_offset(topic.id, partition, since_ms)
                end_offset = end_offset if alerted_offset is None else max(end_offset, alerted_offset + 1)
            if end_offset > item.offset:
                end_offsets[partition] = end_offset
        if not end_offsets:
            return Recovery()

        start_offsets = {partition: committed[partition].offset for partition in end_offsets}
        outputs_since_ms = {partition: committed[partition].metadata.outputs_since_ms or 0 for partition in end_offsets}
        counted_offsets = _select_offsets(self._read_ledger_totals(), topic, list(end_offsets))
        published_positions = self.outputs.find_published_positions(topic.id, start_offsets, outputs_since_ms)
        for partition, offset in [*counted_offsets.items(), *((item[0], item[1] + 1) for item in published_positions)]:
            end_offsets[partition] = max(end_offsets[partition], offset)
        log.error(
            "The committed offsets of %s moved backwards by %d in partitions %s, as KAFKA-20734 causes. Those records "
            "are scored again, and the %d outputs that subscribers can already read are not repeated.",
            topic.name,
            sum(end_offsets.values()) - sum(start_offsets.values()),
            ", ".join(map(str, sorted(end_offsets))),
            len(published_positions),
        )
        return Recovery(end_offsets, outputs_since_ms, counted_offsets, published_positions)

    def _recover_expired_offsets(self, topic: TopicDescription, partitions: list[int]) -> Offsets:
        """Return the ledger's copy of the offsets of `partitions`. Kafka expires an idle group's after a week."""
        totals = self._read_ledger_totals()
        if offsets := _select_offsets(totals, topic, partitions):
            log.warning("The group's offsets expired or were deleted. Resuming from the ledger's copy of them.")
        elif totals.counts.get(LEDGER_GAPS_TOTAL) and not totals.offsets:
            raise ServiceError(
                f"The group has no offsets for {topic.name}, but workers have run in this namespace, so starting from "
                f"the earliest offset could repeat alerts. {self._format_reset_advice()}"
            )
        return offsets

    def _read_ledger_totals(self) -> Totals:
        with MetricsAggregator(self.cluster, self.redis, wait_for_open_transactions=True) as aggregator:
            return aggregator.aggregate_ledger()

    def _format_reset_advice(self) -> str:
        group_id = self.cluster.settings.group_id
        return f"Choose where to start with `kafka-consumer-groups --reset-offsets --group {group_id}`."


def _select_offsets(totals: Totals, topic: TopicDescription, partitions: list[int]) -> Offsets:
    """Return the offset that `totals` has for each of `partitions` of `topic`."""
    offsets = {partition: totals.offsets.get(format_partition_id(topic.id, partition)) for partition in partitions}
    return {partition: offset for partition, offset in offsets.items() if offset is not None}
