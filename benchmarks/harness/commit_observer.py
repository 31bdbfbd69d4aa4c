"""Follows the committed offsets of a measured program, from outside its process."""

import time

from confluent_kafka import TopicPartition

from fraudline.stream.kafka.clients import REQUEST_TIMEOUT_SECONDS, KafkaCluster
from fraudline.stream.kafka.consumer import Offsets

from .processes import BackgroundProcess

MIN_POLL_INTERVAL_SECONDS, MAX_POLL_INTERVAL_SECONDS = 0.005, 0.25


class CommitObserver:
    """Sets the offsets of `group_id` on the input topic to `start_offsets`, and counts the events committed since."""

    def __init__(self, cluster: KafkaCluster, group_id: str, start_offsets: Offsets) -> None:
        # Under read_committed, Kafka would withhold the group's offsets while a worker is in a transaction.
        self._consumer = cluster.create_consumer(group_id, {"isolation.level": "read_uncommitted"})
        topic = cluster.settings.get_topic_name("transactions")
        self._partitions = [TopicPartition(topic, partition) for partition in start_offsets]
        self._start_total = sum(start_offsets.values())
        start_positions = [TopicPartition(topic, *position) for position in start_offsets.items()]
        self._consumer.commit(offsets=start_positions, asynchronous=False)

    def fetch_committed_count(self) -> int:
        """Return the number of events committed after the start offsets."""
        positions = self._consumer.committed(self._partitions, REQUEST_TIMEOUT_SECONDS)
        return sum(position.offset for position in positions) - self._start_total

    def wait_for_commits(self, process: BackgroundProcess, event_count: int) -> float:
        """Wait until `event_count` events are committed, and return the seconds since `process` was launched."""
        started_at = time.monotonic()
        while (committed_count := self.fetch_committed_count()) < event_count:
            process.check_running()
            elapsed_seconds = time.monotonic() - started_at
            remaining_ratio = (event_count - committed_count) / committed_count if committed_count > 0 else 1 / 4
            remaining_seconds = elapsed_seconds * remaining_ratio
            time.sleep(min(max(remaining_seconds / 4, MIN_POLL_INTERVAL_SECONDS), MAX_POLL_INTERVAL_SECONDS))
        return time.monotonic() - process.started_at

    def close(self) -> None:
        """Close the consumer."""
        self._consumer.close()
