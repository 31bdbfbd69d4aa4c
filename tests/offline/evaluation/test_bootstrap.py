"""The grouped bootstrap, compared with resampling individual rows."""

import numpy as np
import pytest

from fraudline.offline.evaluation.bootstrap import (
    Predictions,
    compute_confidence_interval,
    count_top_k_frauds,
    resample_metrics,
)
from fraudline.offline.evaluation.metrics import compute_all_metrics
from fraudline.offline.evaluation.threshold_selection import ThresholdSweep

THRESHOLD, REVIEW_COST, TOP_K = 0.6, 3, 50
ROW_COUNT = 3000


def generate_rows(fraud_rate, decimals):
    """Return labels, amounts, and the probabilities of two correlated models, rounded to `decimals`."""
    rng = np.random.default_rng(5)
    is_fraud = rng.random(ROW_COUNT) < fraud_rate
    logits = rng.normal(2.5 * is_fraud - 2)
    probabilities = [(1 / (1 + np.exp(-logits - rng.normal(0, 0.3, ROW_COUNT)))).round(decimals) for _ in range(2)]
    return is_fraud, rng.lognormal(3, 1, ROW_COUNT).round(2), probabilities


def compute_exact_metrics(probability, is_fraud, amounts):
    is_alert, sweep = probability > THRESHOLD, ThresholdSweep(probability, is_fraud)
    return compute_all_metrics(probability, is_fraud, THRESHOLD) | {
        "net_saving": amounts[is_alert & is_fraud].sum() - REVIEW_COST * is_alert.sum(),
        "legitimate_amount_held": amounts[is_alert & ~is_fraud].sum(),
        "top_k_frauds": count_top_k_frauds(sweep.fraud_counts, sweep.legitimate_counts, TOP_K),
    }


def resample_rows(probability, is_fraud, amounts):
    """Return each metric's values over 500 samples of individual rows. Every call draws the same samples."""
    sample_indices = np.random.default_rng(6).integers(0, ROW_COUNT, (500, ROW_COUNT))
    samples = [compute_exact_metrics(probability[rows], is_fraud[rows], amounts[rows]) for rows in sample_indices]
    return {name: np.array([sample[name] for sample in samples]) for name in samples[0]}


def assert_interval_matches(samples, point_estimate, reference_samples, metric_name):
    lower, upper = np.percentile(reference_samples, [2.5, 97.5])
    expected = pytest.approx((lower, upper), abs=0.15 * (upper - lower) + 1e-9)
    assert compute_confidence_interval(samples, point_estimate) == expected, metric_name


@pytest.mark.parametrize(("fraud_rate", "decimals"), [(0.05, 2), (0.4, 9)], ids=["ties", "more frauds than ranks"])
def test_intervals_match_resampling_of_individual_rows(fraud_rate, decimals):
    is_fraud, amounts, probabilities = generate_rows(fraud_rate, decimals)
    reference, baseline_reference = (resample_rows(values, is_fraud, amounts) for values in probabilities)
    exact, baseline_exact = (compute_exact_metrics(values, is_fraud, amounts) for values in probabilities)
    predictions = [Predictions(values, values > THRESHOLD) for values in probabilities]
    (unpaired,) = resample_metrics(predictions[:1], is_fraud, amounts, REVIEW_COST, TOP_K)
    paired, baseline_paired = resample_metrics(predictions, is_fraud, amounts, REVIEW_COST, TOP_K)

    for name in ("recall", "precision", "mcc", "average_precision", "roc_auc", "net_saving", "legitimate_amount_held"):
        assert_interval_matches(unpaired[name], exact[name], reference[name], name)
        assert_interval_matches(
            paired[name] - baseline_paired[name],
            exact[name] - baseline_exact[name],
            reference[name] - baseline_reference[name],
            name,
        )
    assert_interval_matches(unpaired["top_k_frauds"], exact["top_k_frauds"], reference["top_k_frauds"], "top_k_frauds")


def test_rows_tied_at_top_k_cutoff_count_proportionally():
    fraud_counts, legitimate_counts = np.array([2, 1, 5]), np.array([0, 3, 0])
    counts = [count_top_k_frauds(fraud_counts, legitimate_counts, top_k) for top_k in (1, 2, 4, 6, 99)]
    assert counts == [1, 2, 2.5, 3, 8]
