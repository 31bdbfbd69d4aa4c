"""The first stage: polls batches, and begins a new epoch from the committed offsets whenever the current one ends."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from confluent_kafka import Message

from ..kafka.clients import KafkaUnavailableError
from ..kafka.consumer import Offsets, get_position
from ..redis.client import RedisUnavailableError
from .alignment import PartitionAligner
from .assignment import Assignment, AssignmentEpoch
from .backpressure import InFlightLimiter
from .batches import FetchedBatch
from .group_consumer import GroupConsumer
from .history_keeper import HistoryKeeper
from .start_offsets import StartPosition

POLL_TIMEOUT_SECONDS = 0.19
UNASSIGNED_POLL_TIMEOUT_SECONDS = 0.05
RETRY_DELAY_SECONDS = 0.5
DRAIN_TIMEOUT_SECONDS = 15
# Under steady traffic, faster polling spends CPU time on tiny batches and delays their commits.
MIN_POLL_INTERVAL_SECONDS = 0.002
SMALL_BATCH_DIVISOR = 16  # a batch is small if it has under this fraction of the limit


@dataclass
class _ReadPosition:
    epoch: AssignmentEpoch
    source: GroupConsumer | PartitionAligner
    submitted_offsets: Offsets = field(default_factory=dict)
    end_offsets: Offsets = field(default_factory=dict)


@dataclass
class Fetcher:
    """Passes each batch to `submit`, in order, and each retriable error to `report_outage`."""

    consumer: GroupConsumer
    assignment: Assignment
    limiter: InFlightLimiter
    resolve_start: Callable[[], StartPosition]
    submit: Callable[[FetchedBatch], None]
    report_outage: Callable[[Exception], None]
    history: HistoryKeeper | None = None
    _position: _ReadPosition | None = field(default=None, init=False)  # None while the consumer's position is invalid

    def run(self, stop_event: threading.Event, is_outdated: Callable[[], bool] = lambda: False) -> None:
        """Fetch until `stop_event` is set or `is_outdated`. Then wait for the commits, and leave the group."""
        while not stop_event.is_set():
            if is_outdated():
                if self.limiter.wait_until_empty(POLL_TIMEOUT_SECONDS):
                    break
                continue
            try:
                self.run_iteration()
            except (KafkaUnavailableError, RedisUnavailableError) as error:
                self.report_outage(error)
                self._position = None
                stop_event.wait(RETRY_DELAY_SECONDS)
                self.consumer.serve_callbacks(0)
        if self.limiter.wait_until_empty(DRAIN_TIMEOUT_SECONDS):
            self.consumer.close()

    def run_iteration(self) -> None:
        """Fetch one batch, or begin an epoch, or wait briefly until one of those is possible."""
        self.consumer.ensure_membership()
        self.consumer.persist_offsets()
        if self.history:
            self.history.follow_topics()
        if self._position and self._position.epoch is self.assignment.current_epoch:
            if self.limiter.wait_for_capacity(POLL_TIMEOUT_SECONDS):
                self._fetch_batch(self._position)
        elif not self.assignment.partitions:
            self.consumer.serve_callbacks(UNASSIGNED_POLL_TIMEOUT_SECONDS)
        elif self.limiter.wait_until_empty(POLL_TIMEOUT_SECONDS):  # a commit in progress could still move the offsets
            self._begin_epoch()

    def _begin_epoch(self) -> None:
        if previous_epoch := self.assignment.current_epoch:
            self.assignment.end_epoch(previous_epoch)
        self.consumer.persist_offsets()
        self.consumer.stop_fetching()  # records fetched until the next seek would be discarded
        start = self.resolve_start()
        if self.history:
            self.history.reset_to_committed()
        self.consumer.seek_to_offsets(start.offsets)
        source = PartitionAligner(self.consumer, start.offsets) if self.history else self.consumer
        self._position = _ReadPosition(self.assignment.begin_epoch(start.topic_id, start.recovery), source)
        # Committing the start records this worker as the owner, and makes any later loss to retention detectable.
        self._submit_batch(self._position, [], start.offsets, start.lost_count)

    def _fetch_batch(self, position: _ReadPosition) -> None:
        batch_limit = self.limiter.batch_limit
        result = position.source.poll_batch(batch_limit, self.limiter.batch_byte_limit, POLL_TIMEOUT_SECONDS)
        polled_at = time.monotonic()
        if position.epoch is not self.assignment.current_epoch:
            return
        position.end_offsets |= result.end_offsets
        if messages := result.messages:
            last_messages = dict(zip(map(Message.partition, messages), messages, strict=True)).values()
            offsets = {partition: offset + 1 for partition, offset in map(get_position, last_messages)}
            if self.history:
                self.history.prepare_batch(messages)
            self._submit_batch(position, messages, offsets, is_full=result.is_full)
        elif result.is_idle:
            self._skip_commit_markers(position)
        if result.is_interrupted:
            self._position = None
            if result.error:
                raise result.error
        if 0 < len(messages) < batch_limit // SMALL_BATCH_DIVISOR and not result.is_full:
            # The next batch would only wait for the next commit, and scoring it now would delay the current commit.
            self.limiter.wait_until_published(POLL_TIMEOUT_SECONDS)
            time.sleep(max(0, polled_at + MIN_POLL_INTERVAL_SECONDS - time.monotonic()))

    def _skip_commit_markers(self, position: _ReadPosition) -> None:
        """Commit past the markers that follow a transactional producer's last record, so that the lag reaches 0."""
        submitted = position.submitted_offsets
        if offsets := {partition: end for partition, end in position.end_offsets.items() if end > submitted[partition]}:
            self._submit_batch(position, [], offsets)

    def _submit_batch(
        self,
        position: _ReadPosition,
        messages: list[Message],
        offsets: Offsets,
        lost_count: int = 0,
        *,
        is_full: bool = False,
    ) -> None:
        position.submitted_offsets |= offsets
        self.limiter.mark_fetched()
        self.submit(FetchedBatch(position.epoch, messages, offsets, is_full, lost_count))
