"""Reads the drift and the recent traffic of a model from its event-time windows in Redis."""

from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from ...detector.arrays import Integers
from ...detector.drift.detection import MIN_EVENTS, DriftResult, get_series_names
from ...detector.drift.histogram import PROBABILITY_GRID, count_above, find_lowest_threshold
from ...detector.drift.missing_values import MissingField
from ...detector.schema import HOUR
from ..redis.client import RedisClient
from ..redis.worker_registry import ModelMetadata
from .counters import Window
from .window_index import MIN_DENSE_WINDOW_EVENTS, WindowIndex, read_window_indexes, select_reported_run

RECENT_HOURS = 24
MIN_TRAFFIC_FRACTION = 0.05
# The sizes of the samples of recent events that are tested for missing fields. The small ones follow a change quickly,
# and the largest shows the loss of a field that was rarely present.
MISSING_FIELD_SAMPLE_SIZES = (10, MIN_EVENTS, 5000)
_CALENDAR_HOURS = range(87_648, 61_600_000)  # the Unix hours from 1980 to about the year 9000


def format_window_name(hour: int) -> str:
    """Format `hour` as a UTC date and time, or as a day number and time if it is not a plausible Unix hour."""
    if _CALENDAR_HOURS.start <= hour < _CALENDAR_HOURS.stop:
        return datetime.fromtimestamp(hour * HOUR, UTC).strftime("%Y-%m-%d %H:00 UTC")
    return f"day {hour // 24 + 1}, {hour % 24:02}:00"


class RecentTraffic:
    """The probability histogram of `windows`, which are in time order, and the number of hours that they cover."""

    def __init__(self, windows: Sequence[Window]) -> None:
        zero_counts = np.zeros(len(PROBABILITY_GRID), np.int64)
        self.probability_counts: Integers = sum((window.probability_counts for window in windows), zero_counts)
        self.event_count = int(self.probability_counts.sum())
        self.duration_hours = 0.0
        if windows:
            # Hours without events are excluded, because one late event would otherwise dilute the rate.
            # The first and the last window may cover only part of an hour.
            uncovered_minutes = windows[0].active_minutes[0] + 59 - windows[-1].active_minutes[-1]
            self.duration_hours = len(windows) - float(uncovered_minutes) / 60

    def estimate_alerts_per_hour(self, threshold: float) -> float:
        """Estimate the hourly alert count at `threshold`. `event_count` must be positive."""
        return count_above(self.probability_counts, threshold) / self.duration_hours

    def find_threshold_for_budget(self, alerts_per_hour: float) -> float:
        """Return the lowest threshold that raises at most `alerts_per_hour` on this traffic."""
        return find_lowest_threshold(self.probability_counts, alerts_per_hour * self.duration_hours)


class WindowReader:
    """Reads the windows of `model` from `redis`, for the traffic that `select_reported_run` selects at creation."""

    def __init__(self, redis: RedisClient, model: ModelMetadata) -> None:
        self._redis = redis
        self._model = model
        indexes = read_window_indexes(redis, model.id)
        self.replay_run = select_reported_run(indexes)  # None for live traffic
        self.index = indexes.get(self.replay_run, {})

    def detect_latest_drift(self) -> tuple[int | None, DriftResult]:
        """Return the hour and the drift of the latest window with `MIN_EVENTS`, or else of the latest window.

        The hour is None if there is no window.
        """
        hour = _find_latest_hour(self.index, MIN_EVENTS)
        windows = [] if hour is None else self.read_windows([hour])
        return (hour, self.detect_drift(windows[0])) if windows else (None, DriftResult(0))

    def detect_drift(self, window: Window) -> DriftResult:
        """Compare `window` with the model's drift reference."""
        events_by_slot = self._count_events_by_slot([window])
        return self._model.drift_detector.detect_drift(window.series_counts, events_by_slot, window.alert_count)

    def find_missing_fields(self) -> list[MissingField]:
        """Return the optional fields that the latest events lack far more often than the training rows did."""
        last_hour = _find_latest_hour(self.index, 1)
        if last_hour is None or not any(field.optional for field in self._model.schema.fields):
            return []
        hours = sorted((hour for hour in self.index if hour <= last_hour), reverse=True)[:RECENT_HOURS]
        cumulative_counts = np.cumsum([self.index[hour].event_count for hour in hours])
        window_counts = cumulative_counts.searchsorted(MISSING_FIELD_SAMPLE_SIZES) + 1
        if not (windows := self.read_windows(hours[: window_counts[-1]])):
            return []
        smallest, medium, largest = (self._find_missing_fields_in(windows[:count]) for count in window_counts)
        # In the largest sample, a field that is not always missing may have been fixed long ago.
        always_missing = [field for field in largest if field.missing == field.events]
        return list({field.name: field for field in [*smallest, *medium, *always_missing]}.values())

    def _find_missing_fields_in(self, windows: Sequence[Window]) -> list[MissingField]:
        counts = np.sum([window.series_counts for window in windows], axis=0)
        return self._model.drift_detector.find_missing_fields(counts, self._count_events_by_slot(windows))

    def _count_events_by_slot(self, windows: Sequence[Window]) -> Integers:
        events_by_slot = np.zeros(self._model.drift_detector.slot_count, np.int64)
        for window in windows:
            events_by_slot[window.hour % len(events_by_slot)] += window.event_count
        return events_by_slot

    def read_recent_traffic(self) -> RecentTraffic:
        """Read the traffic of the `RECENT_HOURS` that end with the latest window."""
        last_hour = _find_latest_hour(self.index, MIN_DENSE_WINDOW_EVENTS)
        return RecentTraffic([] if last_hour is None else self.read_windows(_list_recent_hours(self.index, last_hour)))

    def read_windows(self, hours: Sequence[int]) -> list[Window]:
        """Read the windows of `hours`, omitting those that do not exist, and discarding those that are invalid."""
        keys = [self._redis.keys.get_window_key(self._model.id, hour, self.replay_run) for hour in hours]
        series_names = tuple(get_series_names(self._model.schema))
        windows = []
        for hour, key, fields in zip(hours, keys, self._redis.read_counters(keys), strict=True):
            window = Window.from_hash(hour, series_names, fields)
            if window.is_valid:
                windows.append(window)
            elif fields:
                self._redis.discard_key(key)
        return windows


def _find_latest_hour(index: WindowIndex, min_event_count: int) -> int | None:
    """Return the highest hour among the recently updated windows, preferring those with `min_event_count` events.

    To ignore a few events with incorrect times, a window is excluded if the day that it ends has under
    `MIN_TRAFFIC_FRACTION` of the events of the busiest such day.
    """
    update_cutoff = max((entry.updated_at for entry in index.values()), default=0) - HOUR
    daily_event_counts = {
        last_hour: sum(index[hour].event_count for hour in _list_recent_hours(index, last_hour))
        for last_hour, entry in index.items()
        if entry.updated_at > update_cutoff
    }
    min_daily_count = max(daily_event_counts.values(), default=0) * MIN_TRAFFIC_FRACTION
    candidate_hours = [hour for hour, count in daily_event_counts.items() if count >= min_daily_count]
    return max(candidate_hours, key=lambda hour: (index[hour].event_count >= min_event_count, hour), default=None)


def _list_recent_hours(index: WindowIndex, last_hour: int) -> list[int]:
    return [hour for hour in range(last_hour - RECENT_HOURS + 1, last_hour + 1) if hour in index]
