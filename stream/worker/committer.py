"""The third stage: merges scored batches and commits them, while the next batch is scored."""

import queue
import threading
import time
from collections.abc import Callable

from ..kafka.clients import KafkaUnavailableError
from .assignment import Assignment
from .backpressure import InFlightLimiter
from .batches import BatchResults
from .health import WorkerHealth
from .results_producer import ResultsProducer

# No subscriber waits for results without output records, so they are merged for this long to reduce broker load.
NO_OUTPUT_LINGER_SECONDS = 0.2
# A lagging worker also merges its results: back-to-back commits would cost the broker more CPU time than scoring.
LAGGING_LINGER_SECONDS = 0.6
RETRY_DELAY_SECONDS = 0.5


class Committer:
    """Commits the results of the current epoch, discards the others, and calls `on_commit` after each commit."""

    def __init__(
        self,
        create_producer: Callable[[], ResultsProducer],
        assignment: Assignment,
        limiter: InFlightLimiter,
        health: WorkerHealth,
        on_commit: Callable[[BatchResults], None],
    ) -> None:
        self._create_producer = create_producer
        self._assignment = assignment
        self._limiter = limiter
        self._health = health
        self._on_commit = on_commit
        self._queue: queue.SimpleQueue[BatchResults | None] = queue.SimpleQueue()
        self._producer: ResultsProducer | None = None

    def submit(self, results: BatchResults) -> None:
        """Queue `results`, from any thread."""
        self._limiter.mark_scored(results)
        self._queue.put(results)

    def finish(self) -> None:
        """Make `run` return after the results that are already queued."""
        self._queue.put(None)

    def run(self, stop_event: threading.Event) -> None:
        """Commit until `finish` is called. Attempts to create a producer end when `stop_event` is set."""
        self._ensure_producer(stop_event)
        while results := self._queue.get():
            self._merge_queued_results(results)
            if results.epoch is self._assignment.current_epoch:
                self._commit_results(results)
            # A new producer resolves a failed transaction. Only then may the fetcher read the committed offsets.
            self._ensure_producer(stop_event)
            self._limiter.release_results(results)

    def _merge_queued_results(self, results: BatchResults) -> None:
        """Merge later results into `results`. An epoch begins only when none are in flight, so all share its epoch."""
        started_at = time.monotonic()
        while True:
            timeout_seconds = max(0, started_at + self._get_linger_seconds(results) - time.monotonic())
            try:
                later = self._queue.get(timeout=timeout_seconds)
            except queue.Empty:
                return
            if later is None:
                self.finish()
                return
            results.merge(later)

    def _get_linger_seconds(self, results: BatchResults) -> float:
        if results.weight >= self._limiter.batch_limit:
            return 0
        if results.is_lagging:
            return LAGGING_LINGER_SECONDS
        return 0 if results.records else NO_OUTPUT_LINGER_SECONDS

    def _commit_results(self, results: BatchResults) -> None:
        if self._producer is None:  # the worker stopped before one could be created
            return
        try:
            with self._health.track_commit(results):
                self._producer.commit_results(results)
        except KafkaUnavailableError as error:
            # The transaction was aborted, fenced, or committed without a response.
            self._producer = None
            was_current = self._assignment.end_epoch(results.epoch)
            self._health.report_commit_failure(results, error, is_after_rebalance=not was_current)
            self._limiter.update_batch_limit(did_commit=False)
        else:
            self._assignment.record_commit(results.offsets)
            self._on_commit(results)
            self._limiter.update_batch_limit(did_commit=True)

    def _ensure_producer(self, stop_event: threading.Event) -> None:
        while self._producer is None and not stop_event.is_set():
            try:
                self._producer = self._create_producer()
            except KafkaUnavailableError as error:
                self._health.report_producer_failure(error)
                stop_event.wait(RETRY_DELAY_SECONDS)
            else:
                self._health.report_producer_ready()
