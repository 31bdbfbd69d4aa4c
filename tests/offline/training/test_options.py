"""Validation of training options."""

import pytest

from fraudline.detector.errors import InputError
from fraudline.offline.training.options import TrainingOptions


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"objective": "alerts-per-day"}, "requires a daily alert budget"),
        ({"alerts_per_day": 5}, "only to `objective='alerts-per-day'`"),
        ({"review_cost": 5}, "only to `objective='cost'`"),
        ({"objective": "cost", "review_cost": float("nan")}, "above 0"),
        ({"objective": "alerts-per-day", "alerts_per_day": -1}, "above 0"),
        ({"seed": -1}, "`seed`"),
        ({"seed": 2**32}, "`seed`"),
        ({"k_best": 0}, "`k_best`"),
    ],
)
def test_invalid_options_are_rejected(options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        TrainingOptions(**options)
