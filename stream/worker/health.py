"""The worker's readiness, and its outage messages. The stages report here, and never branch on this state."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator

from ..kafka.clients import KafkaUnavailableError
from ..kafka.consumer import Offsets
from .assignment import Assignment
from .batches import BatchResults
from .group_consumer import HandoverPendingError
from .outage_log import OutageLog

log = logging.getLogger(__name__)

MAX_COMMIT_SECONDS = 10
# Each exceeds the longest time between two failures of a request that keeps timing out.
KAFKA_RECOVERY_SECONDS = 30
REDIS_RECOVERY_SECONDS = 5

_NO_TRANSACTIONS_MESSAGE = (
    "Kafka responds, but cannot start a transaction. With fewer than three brokers, lower their "
    "transaction.state.log.replication.factor and transaction.state.log.min.isr."
)


class WorkerHealth:
    """Derives readiness from `assignment` and from the stages' reports."""

    def __init__(self, assignment: Assignment, get_restored_fraction: Callable[[], float] = lambda: 1) -> None:
        self._get_restored_fraction = get_restored_fraction
        self._handover = OutageLog("The consumer group", "Waiting for other workers.", REDIS_RECOVERY_SECONDS)
        self._assignment = assignment
        self._kafka = OutageLog("Kafka", "Waiting for Kafka.", KAFKA_RECOVERY_SECONDS)
        self._transactions = OutageLog(
            "Kafka's transaction coordinator", _NO_TRANSACTIONS_MESSAGE, KAFKA_RECOVERY_SECONDS
        )
        self._redis = OutageLog("Redis", "Waiting for Redis, which may hold a manual θ.", REDIS_RECOVERY_SECONDS)
        self._has_producer = False
        self._commit_pending_since: float | None = None
        self._failed_offsets: Offsets = {}  # of the failed commits that no later commit has reached
        self._failed_topic_id: str | None = None

    @property
    def is_redis_available(self) -> bool:
        return not self._redis.is_active

    @property
    def not_ready_reason(self) -> str | None:
        """The `why_not` text of `/health`, or None if the worker is ready. A spare worker can be ready."""
        if self._kafka.did_last_request_fail:
            return "waiting for Kafka"
        if (fraction := self._get_restored_fraction()) < 1:
            return f"restoring history ({fraction:.0%})"
        is_spare = self._assignment.is_spare
        if not (is_spare or self._assignment.active_partitions):
            return "waiting for Redis" if self._redis.is_active else "no partitions are assigned"
        if not self._has_producer:
            return "no transaction can be started"
        pending_since = None if is_spare else self._commit_pending_since
        is_stalled = pending_since is not None and time.monotonic() - pending_since > MAX_COMMIT_SECONDS
        return "commits are not going through" if is_stalled else None

    def report_outage(self, error: Exception) -> None:
        """Report a `KafkaUnavailableError`, or a failed Redis request."""
        if isinstance(error, HandoverPendingError):
            self._handover.record_failure(error)
        else:
            (self._kafka if isinstance(error, KafkaUnavailableError) else self._redis).record_failure(error)

    def report_kafka_available(self) -> None:
        self._kafka.record_success()
        self._handover.record_success()
        if self._has_producer:
            self._transactions.record_success()

    def report_redis_available(self) -> None:
        self._redis.record_success()

    def report_scoring_started(self) -> None:
        """Report that a Redis outage no longer blocks scoring."""
        self._redis.message = "Scoring continues with the last valid θ, and the counters will be updated later."

    def report_producer_ready(self) -> None:
        self._has_producer = True

    def report_producer_failure(self, error: Exception) -> None:
        """Report that creating a transactional producer failed with `error`."""
        if isinstance(error, KafkaUnavailableError) and error.is_broker_down:
            self.report_outage(error)
        elif not self._kafka.is_active:
            self._transactions.record_failure(error)

    def report_commit_failure(self, results: BatchResults, error: Exception, *, is_after_rebalance: bool) -> None:
        """Log that committing `results` raised `error`, unless a rebalance or an unresolved failure explains it."""
        self._has_producer = False
        if is_after_rebalance:
            return
        if not self._failed_offsets:
            log.warning("A commit failed, so reading resumes from the committed offsets. %s", error)
        self._failed_offsets |= results.offsets
        self._failed_topic_id = results.epoch.topic_id

    @contextlib.contextmanager
    def track_commit(self, results: BatchResults) -> Iterator[None]:
        """Time the commit of `results`. If it fails, the timer keeps running until later commits reach its offsets.

        Just any later commit proves nothing: one without alerts succeeds while the alerts topic is missing.
        """
        self._commit_pending_since = self._commit_pending_since or time.monotonic()
        yield
        if self._failed_offsets:
            self._remove_resolved_offsets(results)
        if not self._failed_offsets:
            self._commit_pending_since = None

    def _remove_resolved_offsets(self, committed: BatchResults) -> None:
        """Remove the failed offsets that `committed` has reached, and those of partitions that are no longer owned."""
        is_same_topic = committed.epoch.topic_id == self._failed_topic_id
        partitions = self._assignment.partitions if is_same_topic else ()
        if not partitions and is_same_topic:  # a rebalance is in progress, and may return the same partitions
            return
        self._failed_offsets = {
            partition: offset
            for partition, offset in self._failed_offsets.items()
            if partition in partitions and committed.offsets.get(partition, -1) < offset
        }
        if not self._failed_offsets:
            log.info("Commits succeed again.")
