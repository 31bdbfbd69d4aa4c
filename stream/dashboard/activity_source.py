"""The snapshots that depend on Kafka: label outcomes, recent alerts, and the status with its throughput history."""

import contextlib
import time
from collections import deque
from collections.abc import Iterator

from msgspec import Struct

from ..kafka.topic_reader import TopicReader
from ..operations.status import Status, StatusReader
from ..settings import Settings
from .poller import STALE_AFTER_SECONDS, SnapshotReader
from .recent_alerts import RecentAlertsReader

THROUGHPUT_WINDOW_SECONDS = 120


class ThroughputSample(
    Struct, frozen=True, rename={"monotonic_seconds": "at", "scored_count": "scored", "events_per_second": "rate"}
):
    """The scored total and the lag at one poll."""

    monotonic_seconds: float
    scored_count: int
    lag: int
    events_per_second: float | None  # since the previous sample; None if that is stale or the total has decreased


class ActivitySource:
    """Reads the snapshots for `settings`, and keeps the throughput history across reconnections."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._samples: deque[ThroughputSample] = deque()

    @contextlib.contextmanager
    def open_reader(self) -> Iterator[SnapshotReader]:
        """Yield a reader of the "outcomes", "alerts" and "activity" snapshots, and close its connections on exit."""
        with (
            StatusReader(self._settings) as status_reader,
            TopicReader(status_reader.cluster, "alerts") as topic_reader,
        ):
            alerts_reader = RecentAlertsReader(topic_reader)
            yield lambda: self._read_snapshots(status_reader, alerts_reader)

    def _read_snapshots(
        self, status_reader: StatusReader, alerts_reader: RecentAlertsReader
    ) -> Iterator[tuple[str, object]]:
        label_index = status_reader.label_index
        yield "outcomes", label_index.compute_outcomes()
        alert_entries = [
            {"place": position, "alert": alert, "fraud": label_index.get_label(alert.id)}
            for position, alert in alerts_reader.read_alerts().items()
        ]
        yield "alerts", alert_entries
        # The status also needs Redis. It is read last so that a Redis outage does not affect the other snapshots.
        started_at = time.monotonic()
        status = status_reader.read_status()
        self._record_sample(status, started_at)
        yield "activity", {"status": status, "samples": list(self._samples), "span": THROUGHPUT_WINDOW_SECONDS}

    def _record_sample(self, status: Status, sampled_at: float) -> None:
        events_per_second = None
        if self._samples:
            elapsed_seconds = sampled_at - self._samples[-1].monotonic_seconds
            event_count = status.scored - self._samples[-1].scored_count
            if elapsed_seconds < STALE_AFTER_SECONDS and event_count >= 0:
                events_per_second = event_count / elapsed_seconds
        self._samples.append(ThroughputSample(sampled_at, status.scored, status.lag, events_per_second))
        while self._samples[0].monotonic_seconds < sampled_at - THROUGHPUT_WINDOW_SECONDS:
            self._samples.popleft()
