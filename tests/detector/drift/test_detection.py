"""Tests of drift detection against a reference that is fitted to synthetic rows."""

import numpy as np
import pytest

from fraudline.detector.drift.binning import Binner, fit_drift_reference, get_hour_slots
from fraudline.detector.drift.detection import MIN_EVENTS, DriftDetector
from fraudline.detector.schema import HOUR, UNSEEN_CATEGORY, Field, Schema

SCHEMA = Schema(
    (
        Field("time", "time"),
        Field("hour_dependent", "number"),
        Field("age", "number", optional=True),
        Field("card", "category", categories=("debit", "credit")),
        Field("mostly_true", "boolean"),
    )
)
TIME, HOUR_DEPENDENT, AGE, CARD, MOSTLY_TRUE = range(5)
THRESHOLD = 0.5
TRAINING_ALERT_RATE = 0.01


def make_values(hours, seed=1):
    """Generate one row in each of `hours`. The mean of `hour_dependent` is 5 before 06:00, and 0 afterwards."""
    rng, row_count = np.random.default_rng(seed), len(hours)
    columns = [
        (hours + rng.random(row_count)) * HOUR,
        rng.normal(5 * (hours % 24 < 6), 1),
        rng.normal(40, 10, row_count),
        rng.random(row_count) < 0.3,
        rng.random(row_count) < 0.97,
    ]
    return np.stack(columns, axis=1)


def make_model_outputs(row_count, alert_rate):
    """Return probabilities that exceed `THRESHOLD` at `alert_rate`, and constant reconstruction errors."""
    is_alert = np.random.default_rng(0).permutation(row_count) < alert_rate * row_count
    return is_alert * 0.9, np.ones(row_count, np.float32)


def detect_drift(reference, values, alert_rate=TRAINING_ALERT_RATE):
    probability, error = make_model_outputs(len(values), alert_rate)
    (counts,) = Binner(SCHEMA, reference.edges).count_bins(values, probability, error, np.zeros(len(values), int), 1)
    slot_indices, slot_count = get_hour_slots(SCHEMA, values)
    events_by_slot = np.bincount(slot_indices, minlength=slot_count)
    return DriftDetector(SCHEMA, reference).detect_drift(counts, events_by_slot, int((probability > THRESHOLD).sum()))


@pytest.fixture(scope="module")
def reference():
    values = make_values(np.arange(48_000) % 24, seed=0)
    return fit_drift_reference(SCHEMA, values, *make_model_outputs(len(values), TRAINING_ALERT_RATE), THRESHOLD)


@pytest.mark.parametrize("event_count", [MIN_EVENTS, 300, 20_000])
def test_training_distribution_is_not_drift_at_any_hour_or_sample_size(reference, event_count):
    results = [detect_drift(reference, make_values(np.full(event_count, hour), seed=hour)) for hour in range(24, 48)]
    assert [result.drifting_series for result in results] == [[]] * 24


def test_night_distribution_at_noon_is_drift(reference):
    values = make_values(np.full(1000, 3))
    values[:, TIME] += 9 * HOUR
    assert detect_drift(reference, values).drifting_fields == ["hour_dependent"]


def test_no_drift_is_reported_below_minimum_event_count(reference):
    values = make_values(np.full(MIN_EVENTS - 1, 12))
    values[:, [HOUR_DEPENDENT, AGE]] *= 100
    result = detect_drift(reference, values)
    assert not result.has_enough_data
    assert result.drifting_series == []


def test_missing_values_and_unseen_categories_are_reported_by_descending_psi(reference):
    values = make_values(np.full(2000, 12))
    values[:400, AGE] = np.nan
    values[:1000, CARD] = UNSEEN_CATEGORY
    card, age = detect_drift(reference, values).series[:2]
    assert (card.name, card.drifting, card.unseen) == ("card", True, 0.5)
    assert (age.name, age.drifting, age.gaps, age.usual_gaps) == ("age", True, 0.2, 0)


def test_drift_is_detected_in_field_that_nearly_always_equals_its_maximum(reference):
    values = make_values(np.full(1000, 12))
    values[:, MOSTLY_TRUE] = 0
    assert detect_drift(reference, values).drifting_fields == ["mostly_true"]


@pytest.mark.parametrize(
    ("alert_rate", "expected_series"), [(0, ["(alert rate)"]), (0.02, []), (0.06, ["(alert rate)"])]
)
def test_alert_rate_drifts_only_when_far_from_training_rate(reference, alert_rate, expected_series):
    assert detect_drift(reference, make_values(np.full(20_000, 12)), alert_rate).drifting_series == expected_series
