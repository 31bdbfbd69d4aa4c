"""Paired differences with 95% confidence intervals."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

from .evaluation import Predictions

TEST_TO_TRAINING_RATIO = 0.25
RESAMPLE_COUNT = 300


def format_split_difference(values: Sequence[float], baseline_values: Sequence[float]) -> str:
    """Format the mean of `values` minus `baseline_values`, which are paired by split, with its interval.

    Splits share rows, so the variance has Nadeau and Bengio's correction; without it the interval is too narrow.
    """
    differences = np.subtract(values, baseline_values)
    standard_error = np.sqrt(differences.var(ddof=1) * (1 / len(differences) + TEST_TO_TRAINING_RATIO))
    mean, half_width = differences.mean(), stats.t.ppf(0.975, len(differences) - 1) * standard_error
    return _format_interval(mean, mean - half_width, mean + half_width)


def format_bootstrap_difference(predictions: Predictions, baseline: Predictions, metric: str) -> str:
    """Format `metric` of `predictions` minus that of `baseline`, with a bootstrap interval over the test rows."""
    rng, row_count = np.random.default_rng(0), len(predictions.is_fraud)
    resamples = (rng.integers(row_count, size=row_count) for _ in range(RESAMPLE_COUNT))
    differences = [
        predictions.select_rows(rows).compute_metric(metric) - baseline.select_rows(rows).compute_metric(metric)
        for rows in resamples
    ]
    difference = predictions.compute_metric(metric) - baseline.compute_metric(metric)
    return _format_interval(difference, *np.quantile(differences, [0.025, 0.975]))


def _format_interval(difference: float, lower_bound: float, upper_bound: float) -> str:
    return f"{difference:+.3f} ({lower_bound:+.3f} to {upper_bound:+.3f})".replace("-", "−")
