"""The data that passes from the fetcher to the agent, and from the agent to the committer."""

from dataclasses import dataclass, field

from confluent_kafka import Message

from ...detector.serialization.base import EventBatch
from ..kafka.consumer import Offsets
from ..kafka.producer import Record
from ..metrics.ledger import MetricsDelta
from ..state.batch_features import HistoryBatch
from ..state.changelog import Layout
from .assignment import AssignmentEpoch


@dataclass(frozen=True, slots=True)
class PollResult:
    messages: list[Message]  # the records before the first error; librdkafka continues after one, but a worker must not
    end_offsets: Offsets  # of the partitions whose end was reached; commit markers can follow the last record
    is_interrupted: bool = False  # the consumer's position is no longer valid
    error: Exception | None = None  # the cause of the interruption, unless it was an offset out of range
    is_full: bool = False  # a limit on the records or the bytes was reached

    @property
    def is_idle(self) -> bool:
        return not (self.messages or self.end_offsets or self.is_interrupted)


@dataclass(frozen=True, slots=True)
class FetchedBatch:
    """Consecutive input records. A batch with no messages only commits `offsets`."""

    epoch: AssignmentEpoch
    messages: list[Message]
    offsets: Offsets  # to commit with the results of `messages`
    is_full: bool = False  # more records are probably waiting
    lost_count: int = 0  # offsets that retention deleted before they were read


@dataclass(frozen=True, slots=True)
class DeserializedBatch:
    fetched: FetchedBatch
    events: EventBatch
    replay_runs: list[str | None]  # by record index; None for a live record
    history: HistoryBatch | None = None


@dataclass(slots=True)
class BatchResults:
    """Everything to commit for one batch, or for several consecutive batches of one epoch."""

    epoch: AssignmentEpoch
    offsets: Offsets
    is_lagging: bool = False  # the last batch was full
    weight: int = 1  # the capacity that it uses in the `InFlightLimiter`, in output records
    records: list[Record] = field(default_factory=list)
    changelog: dict[Layout, bytes] = field(default_factory=dict)  # no subscriber waits for it, unlike `records`
    metrics: MetricsDelta = field(default_factory=MetricsDelta)
    first_produced_at: float | None = None  # the timestamp of the first input record, in Unix seconds

    def merge(self, later: BatchResults) -> None:
        """Append `later`, the results of the next batch."""
        self.offsets = self.offsets | later.offsets
        self.is_lagging = later.is_lagging
        self.weight += later.weight
        self.records += later.records
        self.changelog |= {key: self.changelog.get(key, b"") + value for key, value in later.changelog.items()}
        self.metrics.merge(later.metrics)
        self.first_produced_at = self.first_produced_at or later.first_produced_at
