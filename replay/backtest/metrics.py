"""Computes daily and overall backtest metrics, with bootstrap confidence intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...detector.arrays import Floats, Integers
from ...offline.evaluation.bootstrap import (
    MetricSamples,
    Predictions,
    compute_centered_interval,
    compute_confidence_interval,
    count_top_k_frauds,
    resample_metrics,
)
from ...offline.evaluation.card_precision import resample_card_precision
from ...offline.evaluation.metrics import convert_nan_to_none
from ...offline.evaluation.threshold_selection import ThresholdSweep
from .results import BacktestMetrics, MetricDifference
from .scored_dataset import ScoredDataset

COUNT_METRICS = ("tp", "fp", "fn", "tn")
RATE_METRICS = ("precision", "recall", "tnr", "mcc", "average_precision", "roc_auc")
MONETARY_METRICS = (
    "fraud_amount_caught",
    "fraud_amount_missed",
    "legitimate_amount_held",
    "review_spend",
    "net_saving",
)


@dataclass(frozen=True)
class _MetricEstimates:
    """One model's exact metrics on `row_count` labelled rows, and their bootstrap samples."""

    row_count: int
    point_estimates: dict[str, float | None]
    samples: MetricSamples

    @property
    def reported_estimates(self) -> dict[str, float | None]:
        """The point estimates of the rate metrics and, if the rows have amounts, of the monetary metrics."""
        names = (*RATE_METRICS, *MONETARY_METRICS)
        return {name: self.point_estimates[name] for name in names if name in self.point_estimates}


def compute_daily_metrics(
    scored: ScoredDataset, rows_by_day: list[Integers], review_cost: float, top_k: int
) -> tuple[BacktestMetrics, list[BacktestMetrics]]:
    """Return the metrics of all rows of `scored`, and those of each array of row indices in `rows_by_day`.

    `review_cost` is the cost of one alert, and `top_k` is the daily cutoff of the precisions at k.
    """
    daily_estimates = [
        _estimate_metrics([scored], row_indices, review_cost, top_k, seed)
        for seed, row_indices in enumerate(rows_by_day)
    ]
    all_indices = np.arange(len(scored.dataset))
    if len(rows_by_day) == 1:
        total_estimates = daily_estimates[0]
    else:
        total_estimates = _estimate_metrics([scored], all_indices, review_cost, top_k)
    labelled_days = [estimate for estimates in daily_estimates for estimate in estimates]
    daily_metrics = [
        _build_metrics(scored, row_indices, estimates, estimates, top_k)
        for row_indices, estimates in zip(rows_by_day, daily_estimates, strict=True)
    ]
    total_metrics = _build_metrics(scored, all_indices, total_estimates, labelled_days, top_k)
    if precisions_by_day := _resample_card_precision(scored, scored, rows_by_day, top_k):
        for day_index, samples in precisions_by_day.items():
            _set_card_precision(daily_metrics[day_index], samples)
        _set_card_precision(total_metrics, np.mean(list(precisions_by_day.values()), axis=0))
    return total_metrics, daily_metrics


def compute_paired_differences(
    scored: ScoredDataset, baseline: ScoredDataset, rows_by_day: list[Integers], review_cost: float, top_k: int
) -> dict[str, MetricDifference]:
    """Subtract each metric of `baseline` from that of `scored`. The result is empty if no row has a label.

    Both models use the same bootstrap samples, so shared sampling noise cancels in the intervals. The other
    parameters are as in `compute_daily_metrics`.
    """
    estimates = _estimate_metrics([scored, baseline], np.arange(len(scored.dataset)), review_cost, top_k)
    if not estimates:
        return {}
    model_estimates, baseline_estimates = estimates
    differences = {}
    for name, model_value in model_estimates.reported_estimates.items():
        baseline_value = baseline_estimates.point_estimates[name]
        difference = None if model_value is None or baseline_value is None else model_value - baseline_value
        difference_samples = model_estimates.samples[name] - baseline_estimates.samples[name]
        interval = compute_confidence_interval(difference_samples, difference)
        differences[name] = MetricDifference(model_value, baseline_value, difference, interval)
    if scored.card_samples:
        model_samples, baseline_samples = (
            np.mean(list(_resample_card_precision(scored, ranked, rows_by_day, top_k).values()), axis=0)
            for ranked in (scored, baseline)
        )
        model_value, baseline_value = float(model_samples[0]), float(baseline_samples[0])
        interval = compute_centered_interval(model_samples - baseline_samples, model_value - baseline_value, -1.0)
        differences["card_precision_at_k"] = MetricDifference(
            model_value, baseline_value, model_value - baseline_value, interval
        )
    return differences


def _resample_card_precision(
    reference: ScoredDataset, ranked: ScoredDataset, rows_by_day: list[Integers], top_k: int
) -> dict[int, Floats]:
    """Return the card precision samples by index into `rows_by_day`, for the days with labels and cards.

    `ranked` supplies the scores, and `reference` the cards and labels.
    """
    if reference.card_indices is None or reference.card_samples is None:
        return {}
    labelled_rows = {
        day_index: rows[is_labelled]
        for day_index, rows in enumerate(rows_by_day)
        if (is_labelled := reference.is_labelled[rows]).any()
    }
    precisions = resample_card_precision(
        ranked.scores.probability,
        reference.is_fraud,
        reference.card_indices,
        list(labelled_rows.values()),
        top_k,
        reference.card_samples,
    )
    return dict(zip(labelled_rows, precisions, strict=True))


def _set_card_precision(metrics: BacktestMetrics, samples: Floats) -> None:
    metrics.card_precision_at_k = float(samples[0])
    metrics.intervals["card_precision_at_k"] = compute_centered_interval(samples, metrics.card_precision_at_k)


def _estimate_metrics(
    scored_datasets: list[ScoredDataset], row_indices: Integers, review_cost: float, top_k: int, seed: int = 0
) -> list[_MetricEstimates]:
    """Return one estimate for each of `scored_datasets`, or an empty list if no row in `row_indices` has a label."""
    reference = scored_datasets[0]
    labelled_indices = row_indices[reference.is_labelled[row_indices]]
    if not len(labelled_indices):
        return []
    is_fraud = reference.is_fraud[labelled_indices]
    amounts = None if reference.amounts is None else reference.amounts[labelled_indices]
    model_predictions = [
        Predictions(scored.scores.probability[labelled_indices], scored.decisions.is_alert[labelled_indices])
        for scored in scored_datasets
    ]
    card_samples = reference.card_samples and reference.card_samples.select_rows(labelled_indices)
    model_samples = resample_metrics(model_predictions, is_fraud, amounts, review_cost, top_k, seed, card_samples)
    estimates = []
    for predictions, samples in zip(model_predictions, model_samples, strict=True):
        point_estimates = {name: convert_nan_to_none(values[0]) for name, values in samples.items()}
        # The bootstrap may merge adjacent ranks, so the ranking metrics are recomputed exactly.
        sweep = ThresholdSweep(predictions.probability, is_fraud)
        point_estimates |= sweep.compute_ranking_metrics()
        point_estimates["top_k_frauds"] = float(count_top_k_frauds(sweep.fraud_counts, sweep.legitimate_counts, top_k))
        estimates.append(_MetricEstimates(len(labelled_indices), point_estimates, samples))
    return estimates


def _build_metrics(
    scored: ScoredDataset,
    row_indices: Integers,
    estimates: list[_MetricEstimates],
    labelled_days: list[_MetricEstimates],
    top_k: int,
) -> BacktestMetrics:
    """Build the metrics of `row_indices` from `estimates`. `precision_at_k` pools the `top_k` of `labelled_days`."""
    alert_count = int(scored.decisions.is_alert[row_indices].sum())
    if not estimates:
        return BacktestMetrics(transactions=len(row_indices), labelled=0, alerts=alert_count)
    (estimate,) = estimates
    top_k_row_count = sum(min(top_k, day.row_count) for day in labelled_days)
    precision_at_k = sum(day.point_estimates["top_k_frauds"] or 0 for day in labelled_days) / top_k_row_count
    precision_at_k_samples = np.sum([day.samples["top_k_frauds"] for day in labelled_days], axis=0) / top_k_row_count

    values: dict[str, Any] = estimate.reported_estimates
    intervals = {name: compute_confidence_interval(estimate.samples[name], value) for name, value in values.items()}
    compute_interval = compute_centered_interval if scored.card_samples else compute_confidence_interval
    intervals["precision_at_k"] = compute_interval(precision_at_k_samples, precision_at_k)
    values |= {name: int(estimate.samples[name][0]) for name in COUNT_METRICS}
    return BacktestMetrics(
        transactions=len(row_indices),
        labelled=estimate.row_count,
        alerts=alert_count,
        frauds=values["tp"] + values["fn"],
        precision_at_k=precision_at_k,
        intervals=intervals,
        **values,
    )
