"""Ends the current epoch when Kafka's state no longer matches it, even if no record is arriving."""

from ..kafka.clients import KafkaCluster
from ..kafka.consumer import Offsets
from ..kafka.lag import GroupObserver
from ..kafka.topics import describe_topic
from .assignment import Assignment, AssignmentEpoch
from .watermarks import OffsetWatermarks


class EpochValidator:
    """The next epoch finds the cause, logs it and recovers, so ending one needlessly costs only time."""

    def __init__(self, cluster: KafkaCluster, assignment: Assignment, watermarks: OffsetWatermarks) -> None:
        self._cluster = cluster
        self._assignment = assignment
        self._watermarks = watermarks
        self._previous_epoch: AssignmentEpoch | None = None
        self._previous_offsets: Offsets = {}

    def validate_epoch(self, observer: GroupObserver) -> None:
        """End the epoch if the input topic was recreated, or if a committed offset has moved backwards."""
        epoch = self._assignment.current_epoch
        # Kafka applies a commit shortly after it confirms it, so only those from before the previous call are due.
        expected_offsets = self._previous_offsets if epoch is self._previous_epoch else {}
        self._previous_epoch, self._previous_offsets = epoch, self._assignment.committed_offsets
        topic = describe_topic(self._cluster, "transactions")
        committed = observer.fetch_committed_offsets(range(topic.partition_count)) if topic else {}
        if topic:
            current = {key: item.offset for key, item in committed.items() if item.metadata.topic_id == topic.id}
            self._watermarks.advance_offsets(topic.id, current)
        has_regressed = any(item.offset < expected_offsets.get(partition, 0) for partition, item in committed.items())
        if epoch and (topic is None or topic.id != epoch.topic_id or has_regressed):
            self._assignment.end_epoch(epoch)
