"""Computes when each row and label of a replay is due, and how many rows one commit may hold."""

import numpy as np
from msgspec import Struct

from ..detector.arrays import Floats, Integers
from ..offline.datasets.dataset import UNKNOWN
from ..offline.datasets.events import EventTable

TARGET_COMMIT_SECONDS = 2  # a fifth of the transaction timeout
MAX_GROWTH_FACTOR = 5


class ReplayProgress(Struct, frozen=True):
    """The number of rows and of labels sent. The attribute names are stored in checkpoints."""

    rows: int = 0
    labels: int = 0


class ReplaySchedule:
    """The due times of `events`, in seconds of event time. Without a time column, every row is due at time 0.

    Each label is due `label_delay_seconds` after its row. If that is None, no labels are scheduled.
    """

    def __init__(self, events: EventTable, label_delay_seconds: float | None) -> None:
        self._row_times: Floats = np.zeros(len(events.ids)) if events.times is None else events.times
        has_scheduled_label = (events.labels != UNKNOWN) & (label_delay_seconds is not None)
        self.labelled_row_indices: Integers = np.flatnonzero(has_scheduled_label)
        self._label_times = self._row_times[self.labelled_row_indices] + (label_delay_seconds or 0)
        self.total = ReplayProgress(len(self._row_times), len(self.labelled_row_indices))

    def get_next_due_time(self, sent: ReplayProgress) -> float:
        """Return the due time of the first row or label after `sent`, or 0 if none remains."""
        return float(min([*self._row_times[sent.rows :][:1], *self._label_times[sent.labels :][:1]], default=0))

    def get_due_progress(self, sent: ReplayProgress, event_time: float, max_rows: int) -> ReplayProgress:
        """Return the progress due at `event_time`, at most `max_rows` rows and `max_rows` labels beyond `sent`.

        A label is never due before its row.
        """
        row_count = min(int(np.searchsorted(self._row_times, event_time, "right")), sent.rows + max_rows)
        if row_count < self.total.rows:
            event_time = min(event_time, self._row_times[row_count])
        label_count = min(
            int(np.searchsorted(self._label_times, event_time, "right")),
            int(np.searchsorted(self.labelled_row_indices, row_count)),
            sent.labels + max_rows,
        )
        return ReplayProgress(max(row_count, sent.rows), max(label_count, sent.labels))


def compute_next_commit_rows(row_limit: int, sent_row_count: int, elapsed_seconds: float) -> int:
    """Return the next commit's row limit, so that it does not time out on a slow link or under a quota.

    The last commit sent `sent_row_count` rows in `elapsed_seconds`, and was limited to `row_limit`.
    """
    if sent_row_count < row_limit and elapsed_seconds < TARGET_COMMIT_SECONDS:
        return row_limit
    return max(1, int(max(1, sent_row_count) * min(MAX_GROWTH_FACTOR, TARGET_COMMIT_SECONDS / elapsed_seconds)))
