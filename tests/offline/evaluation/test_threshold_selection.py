"""The threshold sweep and threshold selection, compared with brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fraudline.offline.evaluation.metrics import ConfusionMatrix, compute_all_metrics
from fraudline.offline.evaluation.objectives import OBJECTIVES
from fraudline.offline.evaluation.threshold_selection import ThresholdSweep, find_shortest_decimal, select_threshold
from tests.offline.evaluation.strategies import SCORES, TABLES


@given(TABLES, SCORES)
def test_sweep_counts_rows_strictly_above_threshold(table, threshold):
    probability, is_fraud, amounts = table
    is_alert = probability > threshold
    sweep = ThresholdSweep(probability, is_fraud, amounts)
    cutoff_index = sweep.find_cutoff_index(threshold)
    assert sweep.tp[cutoff_index] == (is_alert & is_fraud).sum()
    assert sweep.fp[cutoff_index] == (is_alert & ~is_fraud).sum()
    assert sweep.true_positive_amounts[cutoff_index] == amounts[is_alert & is_fraud].sum()
    assert sweep.false_positive_amounts[cutoff_index] == amounts[is_alert & ~is_fraud].sum()


@given(TABLES)
def test_sweep_ranking_metrics_match_compute_all_metrics(table):
    probability, is_fraud, _ = table
    metrics = compute_all_metrics(probability, is_fraud, 0.5)
    expected = {name: metrics[name] for name in ("average_precision", "roc_auc")}
    assert ThresholdSweep(probability, is_fraud).compute_ranking_metrics() == expected


@given(TABLES, st.sampled_from(OBJECTIVES))
def test_selected_threshold_maximizes_objective(table, objective):
    probability, is_fraud, amounts = table
    review_cost, max_alerts = 7, 4

    def evaluate_objective(threshold):
        is_alert = probability > threshold
        alert_count = is_alert.sum()
        metrics = ConfusionMatrix.from_predictions(is_alert, is_fraud).compute_metrics()
        return {
            "mcc": metrics["mcc"],
            "g-mean": metrics["g_mean"],
            "recall": metrics["recall"] if (metrics["mcc"] or 0) > 0.5 else None,
            "cost": amounts[is_alert & is_fraud].sum() - review_cost * alert_count,
            "alerts-per-day": alert_count if alert_count <= max_alerts else None,
        }[objective]

    selected_threshold = select_threshold(
        probability, is_fraud, objective, amounts=amounts, review_cost=review_cost, max_alerts=max_alerts
    )
    feasible_values = [value for tenths in range(11) if (value := evaluate_objective(tenths / 10)) is not None]
    assert (selected_threshold is None) == (not feasible_values)
    if feasible_values:
        assert 0 <= selected_threshold <= 1
        assert evaluate_objective(selected_threshold) == max(feasible_values)


@pytest.mark.parametrize(
    ("low", "high", "expected"), [(0.21, 0.37, 0.3), (0.2412, 0.2431, 0.242), (0, 0.004, 0.002), (1, 1, 1)]
)
def test_shortest_decimal_is_in_middle_half_of_interval(low, high, expected):
    assert find_shortest_decimal(low, high) == expected


@given(st.floats(0, 1), st.floats(0, 1))
def test_shortest_decimal_is_within_half_open_interval(first_bound, second_bound):
    low, high = sorted((first_bound, second_bound))
    assert low <= find_shortest_decimal(low, high) < high or low == high


@pytest.mark.parametrize(("preferred", "expected"), [(0.5, 0.5), (0.7, 0.7), (0.3, 0.3), (0.9, 0.7), (0.01, 0.3)])
def test_preferred_threshold_moves_only_to_within_one_standard_error_of_the_best_mcc(preferred, expected):
    fraud_counts, legitimate_counts = [40, 40, 1, 0, 19], [5, 5, 0, 1, 5000]
    scores = np.repeat([0.95, 0.8, 0.6, 0.4, 0.2] * 2, fraud_counts + legitimate_counts)
    sweep = ThresholdSweep(scores, np.arange(len(scores)) < 100)
    assert sweep.find_nearest_optimal_threshold(preferred) == expected
