"""Bounds the work between fetch and commit, and therefore the worker's memory and the size of its transactions."""

import threading

from .batches import BatchResults

MAX_BATCH_RECORDS = 8192
MAX_BATCH_VALUES = 1 << 19  # so a wide schema has smaller batches
MAX_BATCH_BYTES = 8 << 20  # so large records have smaller batches
MAX_UNCOMMITTED_BATCHES = 3
MAX_UNSCORED_BATCHES = 2  # one is fetched while another is scored; fetching further ahead only makes batches smaller


class InFlightLimiter:
    """Counts batches from fetch to commit, for a schema of `field_count` fields. Thread-safe.

    Each `wait_…` method returns whether its condition became true within `timeout_seconds`.
    """

    def __init__(self, field_count: int) -> None:
        self._condition = threading.Condition()
        self._uncommitted_weight = 0
        self._unscored_batch_count = 0
        self._unpublished_record_count = 0
        self._batch_limit = self._default_batch_limit = min(MAX_BATCH_RECORDS, MAX_BATCH_VALUES // field_count)

    @property
    def batch_limit(self) -> int:
        """The maximum number of records in the next batch."""
        return self._batch_limit

    @property
    def batch_byte_limit(self) -> int:
        """The total size of record values at which the next batch is full. It shrinks with `batch_limit`."""
        return MAX_BATCH_BYTES * self._batch_limit // self._default_batch_limit

    def wait_for_capacity(self, timeout_seconds: float) -> bool:
        """Wait until another batch may be fetched."""
        with self._condition:
            return self._condition.wait_for(
                lambda: (
                    self._unscored_batch_count < MAX_UNSCORED_BATCHES
                    and self._uncommitted_weight < self._batch_limit * MAX_UNCOMMITTED_BATCHES
                ),
                timeout_seconds,
            )

    def wait_until_published(self, timeout_seconds: float) -> bool:
        """Wait until no fetched batch has output records left to commit. Metrics and offsets may remain."""
        with self._condition:
            return self._condition.wait_for(
                lambda: not (self._unscored_batch_count or self._unpublished_record_count), timeout_seconds
            )

    def wait_until_empty(self, timeout_seconds: float) -> bool:
        """Wait until every fetched batch has been committed or discarded."""
        with self._condition:
            return self._condition.wait_for(
                lambda: not (self._unscored_batch_count or self._uncommitted_weight), timeout_seconds
            )

    def mark_fetched(self) -> None:
        """Count one batch that is waiting to be scored."""
        self._update_counts(unscored_batches=1)

    def mark_scored(self, results: BatchResults) -> None:
        """Replace one unscored batch with its `results`, raising their weight if their output records are large."""
        output_bytes = sum(len(value or b"") + len(key or b"") for _, value, key, _, _ in results.records)
        results.weight = max(results.weight, output_bytes * self._default_batch_limit // MAX_BATCH_BYTES)
        self._update_counts(weight=results.weight, unscored_batches=-1, unpublished_records=len(results.records))

    def release_results(self, results: BatchResults) -> None:
        """Free the capacity of `results`, which have been committed or discarded."""
        self._update_counts(weight=-results.weight, unpublished_records=-len(results.records))

    def update_batch_limit(self, *, did_commit: bool) -> None:
        """Shrink batches after a failed commit, so that a transaction that times out is not retried at one size."""
        with self._condition:
            limit = self._batch_limit
            self._batch_limit = min(self._default_batch_limit, limit * 2) if did_commit else max(2, limit // 4)

    def _update_counts(self, *, weight: int = 0, unscored_batches: int = 0, unpublished_records: int = 0) -> None:
        with self._condition:
            self._uncommitted_weight += weight
            self._unscored_batch_count += unscored_batches
            self._unpublished_record_count += unpublished_records
            self._condition.notify_all()
