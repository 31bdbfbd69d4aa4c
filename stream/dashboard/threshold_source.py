"""The threshold snapshot. It depends only on Redis, so that the threshold can be changed during a Kafka outage."""

import contextlib
import time
from collections.abc import Iterator

import numpy as np

from ...detector.drift.histogram import PROBABILITY_GRID, get_grid_bins
from ...detector.errors import ServiceError
from ..operations.threshold_preview import ThresholdPreviewer
from ..redis.client import RedisClient, RedisUnavailableError
from ..redis.thresholds import ThresholdState, ThresholdStore
from .poller import SnapshotReader

THRESHOLD_SNAPSHOT_NAME = "tuning"
HISTOGRAM_BIN_COUNT = 50
MAX_DISPLAYED_CHANGES = 5
# Fetching a day of traffic windows is too expensive to repeat on every poll.
TRAFFIC_REFRESH_INTERVAL_SECONDS = 3.0

# The bins have equal widths on the page's square-root axis. Their edges are on the grid, so their counts are exact.
_HISTOGRAM_EDGE_INDICES = get_grid_bins((np.linspace(0, 1, HISTOGRAM_BIN_COUNT + 1) ** 2).round(6))


class ThresholdSource:
    """Reads the threshold, its recent changes and the probability histogram through `redis_client`."""

    def __init__(self, redis_client: RedisClient) -> None:
        self._redis_client = redis_client
        self._threshold_store = ThresholdStore(redis_client)
        self._cached_state: ThresholdState | None = None
        self._cached_snapshot: dict[str, object] = {}
        self._next_refresh_at = 0.0
        self.previewer: ThresholdPreviewer | None = None  # None while no model is known

    def open_reader(self) -> contextlib.AbstractContextManager[SnapshotReader]:
        """Return a context manager for a reader of the threshold snapshot. Reading also updates `previewer`."""
        return contextlib.nullcontext(self._read_snapshots)

    def _read_snapshots(self) -> Iterator[tuple[str, object]]:
        state = self._threshold_store.get_state()
        if state != self._cached_state or time.monotonic() > self._next_refresh_at:
            self.previewer = self._create_previewer()
            self._cached_snapshot = {
                "threshold": state,
                "changes": self._threshold_store.get_history()[::-1][:MAX_DISPLAYED_CHANGES],
                "model": self.previewer and _build_model_summary(self.previewer),
            }
            self._cached_state = state
            self._next_refresh_at = time.monotonic() + TRAFFIC_REFRESH_INTERVAL_SECONDS
        yield THRESHOLD_SNAPSHOT_NAME, self._cached_snapshot

    def _create_previewer(self) -> ThresholdPreviewer | None:
        try:
            return ThresholdPreviewer(self._redis_client)
        except RedisUnavailableError:
            raise
        except ServiceError:  # No worker has registered a model.
            return None


def _build_model_summary(previewer: ThresholdPreviewer) -> dict[str, object]:
    traffic = previewer.traffic
    cumulative_counts = traffic.probability_counts.cumsum()[_HISTOGRAM_EDGE_INDICES[1:]]
    return {
        "id": previewer.model_metadata.id,
        "own_threshold": previewer.model_metadata.threshold,
        "in_force": previewer.build_preview(previewer.effective_threshold),
        "replay_run": previewer.replay_run,
        "events": traffic.event_count,
        "hours": traffic.duration_hours,
        "edges": PROBABILITY_GRID[_HISTOGRAM_EDGE_INDICES].tolist(),
        "counts": np.diff(cumulative_counts, prepend=0).tolist(),
    }
