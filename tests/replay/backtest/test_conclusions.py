"""The sentences of a backtest agree with its tables."""

import pytest
from msgspec.structs import replace

from fraudline.replay.api import backtest
from fraudline.replay.backtest.recommendations import build_recommendations
from fraudline.replay.backtest.results import MetricDifference
from fraudline.replay.report.sections import build_sections


@pytest.fixture(scope="module")
def summary(model, payments):
    return backtest(model, payments, day="3-4", against=model).summary


def get_drift_footer(summary):
    return next(section.footer for section in build_sections(summary) if section.key == "drift")


def test_every_interval_that_excludes_zero_is_named_with_its_direction(summary):
    intervals = {"precision": (0.01, 0.02), "roc_auc": (-0.2, -0.1), "legitimate_amount_held": (-9, -1), "mcc": (-1, 1)}
    differences = {name: MetricDifference(0, 0, 0, interval) for name, interval in intervals.items()}
    advice = build_recommendations(replace(summary, against=replace(summary.against, differences=differences)))
    assert advice[-2:] == [
        f"This model is better than model {summary.model} in precision (+1.0% to +2.0%) and "
        "legitimate amount held (-9.00 to -1.00).",
        f"This model is worse than model {summary.model} in ROC AUC (-0.200 to -0.100).",
    ]


def test_drift_on_a_single_day_is_not_introduced_as_no_drift(summary):
    assert get_drift_footer(summary)[0].startswith("No field drifted.")
    days = [replace(summary.days[0], drifting=["risk"]), summary.days[1]]
    finding, day_line = get_drift_footer(replace(summary, days=days))
    assert finding.startswith("1 field drifted on 1 of 2 days.")
    assert day_line == "Drifted on day 2024-03-03: risk"
