"""Tests of the stateless transforms of field values."""

import numpy as np
import pytest

from fraudline.detector.features.transforms import transform_values
from fraudline.detector.schema import DAY, HOUR, Field, Schema


def transform_column(kind, values):
    return transform_values(Schema((Field("field", kind),)), np.array(values, np.float64)[:, None])[:, 0]


def test_amount_becomes_signed_log_that_preserves_zeros_and_refunds():
    assert transform_column("amount", [0, np.e - 1, 1 - np.e]) == pytest.approx([0, 1, -1])


def test_time_becomes_hour_of_day_on_any_date():
    times = [6.5 * HOUR, DAY + 6.5 * HOUR, 19_800 * DAY + 6.5 * HOUR, -HOUR]
    assert transform_column("time", times).tolist() == [6.5, 6.5, 6.5, 23]
