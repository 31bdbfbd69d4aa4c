"""A rate-limited log of committed dead letters."""

import logging
import time
from collections import Counter
from collections.abc import Mapping

log = logging.getLogger(__name__)

LOG_INTERVAL_SECONDS = 60


class DeadLetterLog:
    """Logs counts by cause, at most once per `LOG_INTERVAL_SECONDS`. It never logs an event's values."""

    def __init__(self) -> None:
        self._unlogged_counts: Counter[str] = Counter()
        self._next_log_at = 0.0

    def record_commit(self, counts_by_cause: Mapping[str, int]) -> None:
        """Add the `counts_by_cause` of one commit, and log the accumulated counts if the interval has passed."""
        self._unlogged_counts.update(counts_by_cause)
        if self._unlogged_counts and time.monotonic() > self._next_log_at:
            summary = ", ".join(f"{count} {cause}" for cause, count in self._unlogged_counts.most_common())
            log.warning("New dead letters: %s. `fraudline dead-letters` shows examples.", summary)
            self._unlogged_counts.clear()
            self._next_log_at = time.monotonic() + LOG_INTERVAL_SECONDS
