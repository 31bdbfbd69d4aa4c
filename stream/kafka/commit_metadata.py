"""The metadata that a worker attaches to each offset that it commits."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from confluent_kafka import TopicPartition


@dataclass(frozen=True, slots=True)
class CommitMetadata:
    """Stored as its fields joined by spaces. Release 0.1.0 stored only `worker_name`; Kafka's tools store nothing."""

    # Tells the next owner whom to fence. librdkafka can crash if a broker restarts while it describes a group instead.
    worker_name: str = ""
    topic_id: str | None = None
    # An output record with at least this timestamp, from an input at or after the offset, belongs to a later commit.
    outputs_since_ms: int | None = None

    @classmethod
    def parse(cls, stored: str | None) -> Self:
        """Parse `stored`. Text in any other format yields empty metadata."""
        match (stored or "").split(" "):
            case [worker_name]:
                return cls(worker_name)
            case [worker_name, topic_id, outputs_since_ms] if outputs_since_ms.isdecimal():
                return cls(worker_name, topic_id, int(outputs_since_ms))
            case _:
                return cls()

    def __str__(self) -> str:
        return f"{self.worker_name} {self.topic_id} {self.outputs_since_ms}"


@dataclass(frozen=True, slots=True)
class CommittedOffset:
    offset: int
    metadata: CommitMetadata


def parse_committed_offsets(committed: Iterable[TopicPartition]) -> dict[int, CommittedOffset]:
    """Convert the result of `Consumer.committed`, omitting the partitions that have no offset."""
    return {
        item.partition: CommittedOffset(item.offset, CommitMetadata.parse(item.metadata))
        for item in committed
        if item.offset >= 0
    }
