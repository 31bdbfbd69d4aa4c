"""Threshold selection on validation rows."""

from dataclasses import replace

import numpy as np
import pytest

from fraudline.detector.errors import InputError
from fraudline.detector.schema import DAY
from fraudline.offline.datasets.dataset import FRAUD, UNKNOWN
from fraudline.offline.evaluation.metrics import compute_all_metrics
from fraudline.offline.training.options import TrainingOptions
from fraudline.offline.training.validation import check_better_than_chance, fit_threshold
from tests.support.models import DAY_COUNT, NOISE_COLUMN, RISK_COLUMN, TIME_COLUMN, make_mixed_dataset

DATASET = make_mixed_dataset()
IS_FRAUD = DATASET.labels == FRAUD
PROBABILITY = 1 / (1 + np.exp(8 - 3 * DATASET.values[:, RISK_COLUMN]))


def fit_dataset_threshold(**options):
    return fit_threshold(DATASET, PROBABILITY, TrainingOptions(**options))


def count_alerts(dataset, probability, alerts_per_day):
    """Count the alerts at the threshold that is selected for a budget of `alerts_per_day`."""
    options = TrainingOptions(objective="alerts-per-day", alerts_per_day=alerts_per_day)
    return (probability > fit_threshold(dataset, probability, options)).sum()


def test_each_paper_objective_maximizes_its_metric():
    mcc_metrics, g_mean_metrics, recall_metrics = (
        compute_all_metrics(PROBABILITY, IS_FRAUD, fit_dataset_threshold(objective=objective))
        for objective in ("mcc", "g-mean", "recall")
    )
    assert mcc_metrics["mcc"] > max(g_mean_metrics["mcc"], recall_metrics["mcc"])
    assert g_mean_metrics["g_mean"] >= max(mcc_metrics["g_mean"], recall_metrics["g_mean"])
    assert recall_metrics["recall"] > mcc_metrics["recall"]
    assert recall_metrics["mcc"] > 0.5


def test_higher_review_cost_raises_threshold():
    assert fit_dataset_threshold(objective="cost", review_cost=1) < fit_dataset_threshold(
        objective="cost", review_cost=20
    )


def test_alert_budget_includes_unlabelled_rows():
    labels = np.where(np.arange(len(DATASET)) % 2, DATASET.labels, UNKNOWN).astype(np.int8)
    assert count_alerts(replace(DATASET, labels=labels), PROBABILITY, alerts_per_day=20) == 20 * DAY_COUNT - 1


def test_alert_budget_scales_with_validated_fraction():
    probability = np.where(np.arange(len(DATASET)) % 4, np.nan, PROBABILITY)
    assert count_alerts(DATASET, probability, alerts_per_day=20) == 5 * DAY_COUNT - 1


def test_long_interval_between_exports_adds_one_day_to_alert_budget():
    values = DATASET.values.copy()
    values[1000:, TIME_COLUMN] += 90 * DAY
    assert count_alerts(replace(DATASET, values=values), PROBABILITY, alerts_per_day=20) <= 20 * (DAY_COUNT + 1)


@pytest.mark.parametrize(
    ("probability", "options", "expected_message"),
    [
        (np.full(len(DATASET), 0.03), {}, "same probability"),
        (np.nan_to_num(DATASET.values[:, NOISE_COLUMN] % 1), {"objective": "recall"}, "No θ keeps MCC above 0.5"),
        (PROBABILITY, {"objective": "cost", "review_cost": 1e6}, "raises no alert"),
        (PROBABILITY, {"objective": "alerts-per-day", "alerts_per_day": 0.1}, "raises no alert"),
    ],
)
def test_infeasible_objective_is_rejected(probability, options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        fit_threshold(DATASET, probability, TrainingOptions(**options))


@pytest.mark.parametrize("repeat_count", [1, 50])
def test_random_probability_is_no_better_than_chance_even_with_duplicate_rows(repeat_count):
    rows = np.tile(np.arange(len(DATASET)), repeat_count)
    probability = np.random.default_rng(0).random(len(DATASET)) + 0.03 * IS_FRAUD
    with pytest.raises(InputError, match=r"no better than chance on 2,000 validation rows with 60 frauds.*`force`"):
        check_better_than_chance(probability[rows], DATASET.labels[rows], rows)


def test_model_that_finds_only_one_kind_of_fraud_is_better_than_chance():
    probability = np.linspace(0, 0.1, len(DATASET))
    probability[IS_FRAUD] = [*[0.9] * 10, *np.linspace(0, 0.08, 50)]
    assert compute_all_metrics(probability, IS_FRAUD, 0.5)["roc_auc"] == pytest.approx(0.5, abs=0.01)
    check_better_than_chance(probability, DATASET.labels, np.arange(len(DATASET)))
