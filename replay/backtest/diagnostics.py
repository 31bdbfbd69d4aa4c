"""Backtest diagnostics: the second opinion, example transactions, drift and model comparison."""

import numpy as np
from msgspec.structs import asdict

from ...detector.arrays import Integers, Mask
from ...detector.drift.binning import Binner, get_hour_slots
from ...detector.drift.detection import DriftDetector
from ...offline.evaluation.metrics import convert_nan_to_none
from .metrics import compute_paired_differences
from .results import (
    DriftSummary,
    ExampleTransaction,
    ExclusiveAlerts,
    GroupMetrics,
    ModelComparison,
    SecondOpinionSummary,
)
from .row_selection import BacktestRows
from .scored_dataset import ModelPeriod, ScoredDataset

MAX_EXAMPLES = 5


def summarize_second_opinion(scored: ScoredDataset) -> SecondOpinionSummary:
    """Split the alerts of `scored` by whether the second opinion agrees, and summarize the anomalies too."""
    decisions = scored.decisions
    return SecondOpinionSummary(
        trusted=any(period.model.manifest.opinion.is_trusted for period in scored.periods),
        agrees=_summarize_group(scored, decisions.is_alert & decisions.second_opinion_agrees),
        disagrees=_summarize_group(scored, decisions.is_alert & ~decisions.second_opinion_agrees),
        alone=_summarize_group(scored, decisions.is_anomaly),
    )


def find_missed_frauds(scored: ScoredDataset, rows: BacktestRows) -> list[ExampleTransaction]:
    """Return the false negatives of `scored` with the largest amounts, or without amounts the lowest probabilities.

    `rows` supplies the day names.
    """
    row_indices = np.flatnonzero(scored.is_fraud & ~scored.decisions.is_alert)
    sort_keys = scored.scores.probability if scored.amounts is None else -scored.amounts
    return _build_examples(scored, rows, row_indices[np.argsort(sort_keys[row_indices], kind="stable")])


def find_false_alarms(scored: ScoredDataset, rows: BacktestRows) -> list[ExampleTransaction]:
    """Return the false positives of `scored` with the highest probabilities. `rows` supplies the day names."""
    is_false_positive = scored.decisions.is_alert & scored.is_labelled & ~scored.is_fraud
    return _select_top_scoring_examples(scored, rows, is_false_positive)


def compare_models(
    scored: ScoredDataset, baseline: ScoredDataset, rows: BacktestRows, review_cost: float, top_k: int
) -> ModelComparison:
    """Compare `scored` with `baseline` on the same `rows`. `review_cost` and `top_k` parameterize the metrics."""
    (baseline_period,) = baseline.periods
    return ModelComparison(
        model=baseline_period.model.id,
        threshold=baseline_period.threshold,
        alerts=int(baseline.decisions.is_alert.sum()),
        differences=compute_paired_differences(
            scored, baseline, list(rows.group_by_day().values()), review_cost, top_k
        ),
        only_model=_summarize_exclusive_alerts(scored, rows, scored, baseline),
        only_against=_summarize_exclusive_alerts(scored, rows, baseline, scored),
    )


def measure_drift(
    scored: ScoredDataset, period: ModelPeriod, day_numbers: Integers
) -> tuple[DriftSummary, dict[int, DriftSummary]]:
    """Run the worker's drift test on the rows of `scored` in `period`, against that period's training distribution.

    Returns the result for all those rows, and the results grouped by `day_numbers`.
    """
    model = period.model
    selector = period.row_indices if len(scored.periods) > 1 else slice(None)  # a slice avoids a copy
    values, probability = scored.dataset.values[selector], scored.scores.probability[selector]
    distinct_days, day_indices = np.unique(day_numbers[selector], return_inverse=True)
    day_count = len(distinct_days)

    binner = Binner(model.schema, model.manifest.drift.edges)
    is_cold = np.zeros(len(values), np.bool_) if scored.dataset.is_cold is None else scored.dataset.is_cold[selector]
    bin_counts = binner.count_bins(values, probability, scored.scores.error[selector], day_indices, day_count, is_cold)
    slot_indices, slot_count = get_hour_slots(model.schema, values)
    flat_indices = day_indices * slot_count + slot_indices
    event_counts, warm_counts = (
        np.bincount(indices, minlength=day_count * slot_count).reshape(day_count, slot_count)
        for indices in (flat_indices, flat_indices[~is_cold])
    )
    alert_counts = np.bincount(day_indices[(probability > model.threshold) & ~is_cold], minlength=day_count)
    detector = DriftDetector(model.schema, model.manifest.drift)

    def summarize_days(days: slice) -> DriftSummary:
        alert_count = int(alert_counts[days].sum())
        drift = detector.detect_drift(
            bin_counts[days].sum(axis=0), event_counts[days].sum(axis=0), alert_count, warm_counts[days].sum(axis=0)
        )
        return DriftSummary(drift.has_enough_data, drift.drifting_fields, drift.series)

    drift_by_day = {day: summarize_days(slice(index, index + 1)) for index, day in enumerate(distinct_days.tolist())}
    return summarize_days(slice(None)), drift_by_day


def _summarize_exclusive_alerts(
    scored: ScoredDataset, rows: BacktestRows, included: ScoredDataset, excluded: ScoredDataset
) -> ExclusiveAlerts:
    """Summarize the rows that are alerts in `included` but not in `excluded`, by the ids and labels of `scored`."""
    is_exclusive = included.decisions.is_alert & ~excluded.decisions.is_alert
    return ExclusiveAlerts(
        **asdict(_summarize_group(scored, is_exclusive)),
        cases=_select_top_scoring_examples(included, rows, is_exclusive),
        ids=scored.dataset.ids.filter(is_exclusive).to_list(),
    )


def _summarize_group(scored: ScoredDataset, mask: Mask) -> GroupMetrics:
    row_count = int(mask.sum())
    if not scored.is_labelled.any():
        return GroupMetrics(row_count, None, None, None)
    is_fraud = mask & scored.is_fraud
    fraud_count, labelled_count = int(is_fraud.sum()), int((mask & scored.is_labelled).sum())
    precision = fraud_count / labelled_count if labelled_count else None
    fraud_amount = None if scored.amounts is None else float(scored.amounts[is_fraud].sum())
    return GroupMetrics(row_count, fraud_count, precision, fraud_amount)


def _select_top_scoring_examples(scored: ScoredDataset, rows: BacktestRows, mask: Mask) -> list[ExampleTransaction]:
    row_indices = np.flatnonzero(mask)
    order = np.argsort(-scored.scores.probability[row_indices], kind="stable")
    return _build_examples(scored, rows, row_indices[order])


def _build_examples(scored: ScoredDataset, rows: BacktestRows, ranked_indices: Integers) -> list[ExampleTransaction]:
    row_indices, amounts = ranked_indices[:MAX_EXAMPLES], scored.dataset.amounts
    return [
        ExampleTransaction(
            id=scored.dataset.ids[index],
            day=rows.format_day(int(rows.day_numbers[index])),
            amount=None if amounts is None else convert_nan_to_none(amounts[index]),
            probability=float(scored.scores.probability[index]),
            fraud=bool(scored.is_fraud[index]) if scored.is_labelled[index] else None,
            reasons=reasons,
        )
        for index, reasons in zip(row_indices.tolist(), scored.explain_rows(row_indices), strict=True)
    ]
