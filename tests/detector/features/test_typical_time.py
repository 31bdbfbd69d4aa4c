"""The typical time of day, and the typical age of a timestamp."""

import numpy as np
import pytest
from msgspec.structs import replace

from fraudline.detector.features.scaling import FeatureScaler
from fraudline.detector.features.typical_time import find_typical_time
from fraudline.detector.model.model import Model
from fraudline.detector.model.storage import load_model
from fraudline.detector.schema import DAY, HOUR, Field, Schema
from tests.contracts.inputs import STORED_MODEL


def make_times(hours):
    """Return a time at each of `hours` on each of four days."""
    return (np.arange(19_800, 19_804)[:, None] * DAY + np.array(hours, float) * HOUR).ravel()


@pytest.mark.parametrize(
    ("hours", "expected_hour"),
    [
        pytest.param([1.25, 9, 11, 12, 12.5, 13, 15, 17, 18], 12.5, id="daytime"),
        pytest.param([21, 22, 23, 0, 1], 23, id="around midnight"),
        pytest.param([8, 8, 8, 9, 9, 9, 13, 17, 17, 17, 18, 18, 19], 9, id="two peaks"),
        pytest.param([0], 0, id="dates only"),
    ],
)
def test_typical_time_is_a_busy_time_of_day(hours, expected_hour):
    assert find_typical_time(make_times(hours)) % DAY / HOUR == expected_hour


def test_typical_timestamp_has_the_median_age():
    times = make_times([9, 12, 15])
    values = np.column_stack([times, times - np.tile([10, 60, 5000], 4)])
    scaler = FeatureScaler.fit(Schema((Field("time", "time"), Field("login", "timestamp"))), values)
    typical_time, typical_login = scaler.typical_values
    assert (typical_time % DAY, typical_time - typical_login) == (12 * HOUR, 60)


def test_format_1_model_takes_the_typical_hour_from_its_drift_reference():
    stored_model = load_model(STORED_MODEL)
    manifest, time_column = stored_model.manifest, stored_model.schema.time_column
    counts = [(np.ones_like(slot) * (10 <= hour <= 16)).tolist() for hour, slot in enumerate(manifest.drift.counts)]
    model = Model(replace(manifest, drift=replace(manifest.drift, counts=counts)), stored_model.files)
    assert manifest.scalings[time_column].typical % DAY // HOUR != 13
    assert model.scaler.typical_values[time_column] % DAY // HOUR == 13
    assert model.manifest.scalings == manifest.scalings
