"""Publishes the drift of the latest window as Prometheus gauges and log messages."""

import logging

from ..metrics.prometheus import WorkerMetrics
from ..metrics.window_index import WindowIndex
from ..metrics.windows import WindowReader, format_window_name
from ..redis.client import RedisClient
from ..redis.worker_registry import ModelMetadata

log = logging.getLogger(__name__)


class DriftMonitor:
    """Reports the drift of `model`, from its windows in `redis`, to `metrics` and the log."""

    def __init__(self, redis: RedisClient, model: ModelMetadata, metrics: WorkerMetrics) -> None:
        self._redis = redis
        self._model = model
        self._metrics = metrics
        self._checked_run: str | None = None
        self._checked_index: WindowIndex | None = None
        self._drifting_series: list[str] = []

    def check_drift(self, *, should_log: bool) -> None:
        """Update the gauges if any window has changed. With `should_log`, log series that start or stop drifting."""
        reader = WindowReader(self._redis, self._model)
        if (reader.replay_run, reader.index) == (self._checked_run, self._checked_index):
            return
        hour, drift = reader.detect_latest_drift()
        if reader.replay_run != self._checked_run:
            self._drifting_series = []  # they describe other traffic
        self._checked_run, self._checked_index = reader.replay_run, reader.index
        self._metrics.set_drift(drift, is_replay=reader.replay_run is not None)
        if hour is None or not drift.has_enough_data:
            return
        window_name = format_window_name(hour) + (f" of replay {reader.replay_run}" if reader.replay_run else "")
        previous, self._drifting_series = self._drifting_series, drift.drifting_series
        if should_log and (started := [name for name in drift.drifting_series if name not in previous]):
            log.warning("Started drifting, in %s: %s.", window_name, ", ".join(started))
        if should_log and (stopped := [name for name in previous if name not in drift.drifting_series]):
            log.info("Stopped drifting, in %s: %s.", window_name, ", ".join(stopped))
