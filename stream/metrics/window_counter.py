"""Counts a scored batch into the event-time windows of its events."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ...detector.arrays import Floats, Integers, Mask
from ...detector.drift.binning import Binner
from ...detector.drift.histogram import PROBABILITY_GRID, get_grid_bins
from ...detector.model.model import Model, Scores
from ...detector.schema import HOUR
from .counters import SparseCounts, WindowId

# Each hour needs a dense vector of counters, and a batch with sparse or invalid event times can span thousands.
MAX_HOURS_PER_CHUNK = 128
_MAX_EVENT_TIME_SECONDS = 1e15


class WindowCounter:
    """Counts events with the drift bins and the default threshold of `model`."""

    def __init__(self, model: Model) -> None:
        self._binner = Binner(model.schema, model.manifest.drift.edges)
        self._threshold = model.threshold

    def count_windows(
        self,
        values: Floats,
        scores: Scores,
        event_times: Floats,
        replay_runs: Sequence[str | None],
        is_cold: Mask | None = None,
    ) -> dict[WindowId, SparseCounts]:
        """Return the counters of each window, for events with the field `values`, `scores` and `event_times`.

        `replay_runs` has the run of each event, or None for a live event. The events in `is_cold` count towards
        traffic and the drift of input fields only.
        """
        is_cold = np.zeros(len(values), np.bool_) if is_cold is None else is_cold
        counts_by_window: dict[WindowId, SparseCounts] = {}
        for replay_run, rows in _group_rows_by_run(replay_runs).items():
            counts_by_hour = self._count_hours(
                values[rows], _select_scores(scores, rows), event_times[rows], is_cold[rows]
            )
            counts_by_window.update({WindowId(replay_run, hour): counts for hour, counts in counts_by_hour.items()})
        return counts_by_window

    def _count_hours(
        self, values: Floats, scores: Scores, event_times: Floats, is_cold: Mask
    ) -> dict[int, SparseCounts]:
        seconds = np.floor(event_times.clip(-_MAX_EVENT_TIME_SECONDS, _MAX_EVENT_TIME_SECONDS)).astype(np.int64)
        row_hours = seconds // HOUR
        hours = np.unique(row_hours)
        hour_indices = hours.searchsorted(row_hours)
        counts_by_hour: dict[int, SparseCounts] = {}
        for start in range(0, len(hours), MAX_HOURS_PER_CHUNK):
            chunk_hours = hours[start : start + MAX_HOURS_PER_CHUNK].tolist()
            hour_count = len(chunk_hours)
            is_only_chunk = hour_count == len(hours)
            rows = slice(None) if is_only_chunk else (hour_indices >= start) & (hour_indices < start + hour_count)
            chunk_scores = _select_scores(scores, rows)
            chunk_indices = hour_indices[rows] - start
            vectors = self._build_vectors(
                values[rows], chunk_scores, seconds[rows], is_cold[rows], chunk_indices, hour_count
            )
            counts_by_hour.update(zip(chunk_hours, map(SparseCounts.from_dense, vectors), strict=True))
        return counts_by_hour

    def _build_vectors(
        self, values: Floats, scores: Scores, seconds: Integers, is_cold: Mask, hour_indices: Integers, hour_count: int
    ) -> Integers:
        """Return one dense vector per hour, in the layout of the `counters` module."""

        def count_bins(bin_indices: Integers, bin_count: int) -> Integers:
            flat_indices = hour_indices * bin_count + bin_indices
            return np.bincount(flat_indices, minlength=hour_count * bin_count).reshape(hour_count, bin_count)

        minute_counts = count_bins(seconds // 60 % 60, 60)
        alert_counts = np.bincount(
            hour_indices[(scores.probability > self._threshold) & ~is_cold], minlength=hour_count
        )
        series_counts = self._binner.count_bins(
            values, scores.probability, scores.error, hour_indices, hour_count, is_cold
        )
        sections = [
            minute_counts.sum(axis=1, keepdims=True),
            alert_counts[:, None],
            minute_counts,
            count_bins(get_grid_bins(scores.probability), len(PROBABILITY_GRID)),
            series_counts.reshape(hour_count, -1),
        ]
        return np.concatenate(sections, axis=1)


def _group_rows_by_run(replay_runs: Sequence[str | None]) -> dict[str | None, slice | Integers]:
    """Return the rows of each of `replay_runs`. If there is only one run, they are a slice, which copies nothing."""
    if replay_runs and replay_runs.count(replay_runs[0]) == len(replay_runs):
        return {replay_runs[0]: slice(None)}
    rows_by_run: defaultdict[str | None, list[int]] = defaultdict(list)
    for row, replay_run in enumerate(replay_runs):
        rows_by_run[replay_run].append(row)
    return {replay_run: np.array(rows) for replay_run, rows in rows_by_run.items()}


def _select_scores(scores: Scores, rows: slice | Integers | Mask) -> Scores:
    return Scores(scores.probability[rows], scores.error[rows], scores.anomaly[rows])
