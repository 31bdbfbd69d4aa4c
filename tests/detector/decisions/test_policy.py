"""Tests of the rules that turn scores into alerts, anomalies and priorities."""

import numpy as np
import pytest

from fraudline.detector.decisions.policy import DecisionPolicy
from fraudline.detector.model.model import Scores
from fraudline.detector.model.second_opinion import PERCENTILES, OpinionScale


def make_policy(is_trusted=True):
    """Return a policy whose anomaly scores were uniform in training, so that 0.99 is at percentile 99."""
    return DecisionPolicy(OpinionScale("iforest", tuple(PERCENTILES / 100), is_trusted))


def make_scores(probability, anomaly):
    return Scores(np.array(probability), np.zeros(len(probability), np.float32), np.array(anomaly))


def test_alert_requires_probability_strictly_above_threshold():
    scores = make_scores(probability=[0.249999999, 0.25, 0.250000001], anomaly=[0.0, 0.0, 0.0])
    assert make_policy().decide(scores, 0.25).is_alert.tolist() == [False, False, True]


@pytest.mark.parametrize("is_trusted", [True, False])
def test_only_trusted_second_opinion_agrees(is_trusted):
    scores = make_scores(probability=[0.9, 0.9], anomaly=[0.0, 1.0])
    assert make_policy(is_trusted).decide(scores, 0.5).second_opinion_agrees.tolist() == [False, is_trusted]


def test_anomaly_requires_high_anomaly_score_and_no_alert():
    scores = make_scores(probability=[0.1, 0.1, 0.9], anomaly=[0.0, 1.0, 1.0])
    assert make_policy().decide(scores, 0.5).is_anomaly.tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("is_trusted", "row_indices", "expected_priorities"),
    [
        (True, [1, 2, 3], ["high", "normal", "low"]),
        (False, [1, 2, 3], ["normal", "normal", "low"]),
        (True, [3, 1], ["low", "high"]),
        (True, [], []),
    ],
)
def test_get_priorities_returns_priority_of_each_requested_row(is_trusted, row_indices, expected_priorities):
    # The rows are: no finding, an alert above percentile 99, an alert below percentile 99, and an anomaly.
    scores = make_scores(probability=[0.1, 0.9, 0.9, 0.1], anomaly=[0.5, 0.995, 0.985, 1.0])
    decisions = make_policy(is_trusted).decide(scores, 0.5)
    assert decisions.get_priorities(np.array(row_indices, np.int64)) == expected_priorities
