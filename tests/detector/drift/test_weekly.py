"""Drift of synthetic rows whose fields depend on the day of the week."""

import msgspec
import numpy as np
import pytest

from fraudline.detector.drift.binning import Binner, fit_drift_reference, get_hour_slots
from fraudline.detector.drift.detection import DriftDetector
from fraudline.detector.schema import DAY, HOUR, Field, Schema

SCHEMA = Schema(
    (
        Field("time", "time"),
        Field("is_weekend", "boolean"),
        Field("weekday", "number"),
        Field("basket", "number"),
        Field("risk", "number", optional=True),
    )
)
TIME, IS_WEEKEND, WEEKDAY, BASKET, RISK = range(5)
MONDAY = 1_741_564_800  # 2025-03-10 00:00 UTC
LATER_MONDAY = MONDAY + 70 * DAY


def make_values(start, duration, row_count, utc_offset_hours=0, missing_rate=0.1):
    """Generate rows in which `basket` is larger at weekends, and `risk` does not depend on the day."""
    rng = np.random.default_rng(start)
    times = start + rng.random(row_count) * duration
    weekdays = (times - MONDAY + utc_offset_hours * HOUR) // DAY % 7
    risks = np.where(rng.random(row_count) < missing_rate, np.nan, rng.normal(size=row_count))
    return np.stack([times, weekdays >= 5, weekdays, rng.normal(2 * (weekdays >= 5)), risks], axis=1)


def make_model_outputs(values):
    """Return probabilities that alert on 10% of weekend rows and 0.5% of the others, and constant errors."""
    is_alert = np.random.default_rng(0).random(len(values)) < np.where(values[:, IS_WEEKEND], 0.1, 0.005)
    return is_alert * 0.9, np.ones(len(values), np.float32)


class FittedDetector:
    def __init__(self, values):
        self.reference = fit_drift_reference(SCHEMA, values, *make_model_outputs(values), 0.5)
        self._detector = DriftDetector(SCHEMA, self.reference)

    def detect_drift(self, values):
        return self._detector.detect_drift(*self._count_rows(values), int(make_model_outputs(values)[0].sum() / 0.9))

    def find_missing_fields(self, values):
        return [field.name for field in self._detector.find_missing_fields(*self._count_rows(values))]

    def _count_rows(self, values):
        binner = Binner(SCHEMA, self.reference.edges)
        (counts,) = binner.count_bins(values, *make_model_outputs(values), np.zeros(len(values), int), 1)
        slot_indices, slot_count = get_hour_slots(SCHEMA, values)
        return counts, np.bincount(slot_indices, minlength=slot_count)


@pytest.mark.parametrize(
    ("row_count", "training_offset_hours", "live_offset_hours"),
    [(60_000, 0, 0), (2000, 0, 0), (60_000, -5, -4), (6000, 5.5, 5.5), (60_000, 10.5, 9.5)],
)
def test_weekly_pattern_is_not_drift_in_any_hour_or_day(row_count, training_offset_hours, live_offset_hours):
    detector = FittedDetector(make_values(MONDAY, 10 * DAY, row_count, training_offset_hours))
    drifting_by_period = {
        (start - LATER_MONDAY, duration): drifting_series
        for duration in (HOUR, DAY)
        for start in range(LATER_MONDAY, LATER_MONDAY + 7 * DAY, duration)
        if (
            drifting_series := detector.detect_drift(
                make_values(start, duration, 1000, live_offset_hours)
            ).drifting_series
        )
    }
    assert drifting_by_period == {}


@pytest.mark.parametrize("row_count", [2000, 60_000])
@pytest.mark.parametrize("duration", [HOUR, 10 * HOUR, 7 * DAY])
def test_real_changes_are_found(row_count, duration):
    detector = FittedDetector(make_values(MONDAY, 14 * DAY, row_count))
    values = make_values(LATER_MONDAY + 5 * DAY + 12 * HOUR, duration, 1000)
    values[:, [IS_WEEKEND, WEEKDAY]] = 0
    values[:, [BASKET, RISK]] += 2
    assert sorted(detector.detect_drift(values).drifting_fields) == ["basket", "is_weekend", "risk", "weekday"]


def test_weekday_that_training_lacked_suspends_only_the_calendar_fields():
    detector = FittedDetector(make_values(MONDAY + 3 * DAY, 3 * DAY, 20_000))
    values = make_values(LATER_MONDAY + DAY, HOUR, 1000)
    assert detector.detect_drift(values).drifting_fields == []
    values[:, [BASKET, RISK]] -= 3
    assert sorted(detector.detect_drift(values).drifting_fields) == ["basket", "risk"]


def test_only_series_that_depend_on_the_weekday_are_stored_by_week():
    series_indices = FittedDetector(make_values(MONDAY, 14 * DAY, 20_000)).reference.weekly.series_indices
    assert {IS_WEEKEND - 1, WEEKDAY - 1, BASKET - 1} <= set(series_indices)
    assert RISK - 1 not in series_indices
    assert "weekly" not in msgspec.to_builtins(FittedDetector(make_values(MONDAY, DAY, 1000)).reference)


@pytest.mark.parametrize(
    ("training_rate", "live_rate", "event_count", "expected_names"),
    [
        (0.1, 1, 14, ["risk"]),
        (0.1, 1, 3, []),
        (0.1, 0.5, 100, ["risk"]),
        (0.1, 0.15, 5000, []),
        (0.95, 1, 2000, ["risk"]),
        (0.95, 1, 30, []),
        (0.5, 0, 1000, []),
    ],
)
def test_field_is_reported_only_if_missing_far_more_often(training_rate, live_rate, event_count, expected_names):
    detector = FittedDetector(make_values(MONDAY, 7 * DAY, 20_000, missing_rate=training_rate))
    values = make_values(LATER_MONDAY, HOUR, event_count, missing_rate=live_rate)
    assert detector.find_missing_fields(values) == expected_names
