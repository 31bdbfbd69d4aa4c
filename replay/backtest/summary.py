"""Builds a `BacktestSummary` from scored rows."""

import numpy as np
from msgspec.structs import asdict

from ...detector.arrays import Integers
from ...detector.errors import format_option
from ...detector.schema import HOUR
from ...offline.formatting import format_count
from ..formatting import format_day_list, format_label_delay
from .diagnostics import compare_models, find_false_alarms, find_missed_frauds, summarize_second_opinion
from .metrics import compute_daily_metrics
from .options import BacktestOptions
from .recommendations import build_conclusion, build_recommendations
from .results import BacktestSummary, DailyMetrics, DriftSummary, GateResult, RetrainingSummary
from .row_selection import BacktestRows
from .scored_dataset import ModelPeriod, ScoredDataset
from .threshold_table import ThresholdMetrics, build_threshold_table

MIN_HOURS_PER_DAY = 18  # below this average, a note warns that the days are partial


def build_summary(
    rows: BacktestRows,
    scored: ScoredDataset,
    baseline: ScoredDataset | None,
    threshold_metrics: ThresholdMetrics,
    options: BacktestOptions,
    *,
    drifts: list[tuple[DriftSummary, dict[int, DriftSummary]]],
    load_notes: list[str],
    is_scored_through_kafka: bool,
) -> BacktestSummary:
    """Summarize `scored`, the scores of `rows`, under `options`, and compare it with `baseline` if that is given.

    `threshold_metrics` supplies the threshold table and the review cost, and `drifts` is each period's result of
    `measure_drift`. `load_notes` and `is_scored_through_kafka` become the summary's `reading` and `bus`.
    """
    review_cost, top_k = threshold_metrics.review_cost, options.top_k
    rows_by_day, last_period = rows.group_by_day(), scored.periods[-1]
    total_metrics, daily_metrics = compute_daily_metrics(scored, list(rows_by_day.values()), review_cost, top_k)
    drift_by_day = {day: drift for _, daily_drifts in drifts for day, drift in daily_drifts.items()}
    scored_datasets = [scored] if baseline is None else [scored, baseline]
    days = []
    for (day_number, row_indices), metrics in zip(rows_by_day.items(), daily_metrics, strict=True):
        period = scored.periods[scored.period_indices[row_indices[0]]]
        days.append(
            DailyMetrics(
                **asdict(metrics),
                day=rows.format_day(day_number),
                model=period.model.id,
                threshold=period.threshold,
                hindsight=any(_has_lookahead_bias(dataset, row_indices) for dataset in scored_datasets),
                drifting=drift_by_day[day_number].fields,
            )
        )
    retrainings = [_summarize_retraining(period, rows) for period in scored.periods] if options.walk_forward else None
    summary = BacktestSummary(
        **asdict(total_metrics),
        notes=[*rows.notes, *_build_notes(scored, days, options, is_scored_through_kafka)],
        reading=load_notes,
        sources=list(rows.dataset.sources),
        model=last_period.model.id,
        threshold=last_period.threshold,
        review_cost=review_cost,
        top_k=top_k,
        trained_rows_left_out=rows.excluded_training_row_count,
        trained_rows_included=rows.included_training_row_count,
        known_card_rows_left_out=rows.known_card_row_count,
        days=days,
        thresholds=build_threshold_table(threshold_metrics, last_period.threshold, last_period.model.threshold, top_k),
        second_opinion=summarize_second_opinion(scored),
        missed_frauds=find_missed_frauds(scored, rows),
        false_alarms=find_false_alarms(scored, rows),
        drift=drifts[-1][0],
        against=None if baseline is None else compare_models(scored, baseline, rows, review_cost, top_k),
        walk_forward=retrainings,
        bus=is_scored_through_kafka,
        gates=[
            _evaluate_gate(name, minimum, getattr(total_metrics, name)) for name, minimum in options.fail_under.items()
        ],
    )
    summary.verdict = build_conclusion(summary)
    summary.advice = build_recommendations(summary)
    return summary


def _has_lookahead_bias(scored: ScoredDataset, row_indices: Integers) -> bool:
    """Return whether the model that scored `row_indices` was trained on a row later than any one of them."""
    period = scored.periods[scored.period_indices[row_indices[0]]]
    times, last_training_time = scored.dataset.times, period.model.manifest.training.last_time
    return times is not None and last_training_time is not None and bool(times[row_indices].min() < last_training_time)


def _build_notes(
    scored: ScoredDataset, days: list[DailyMetrics], options: BacktestOptions, is_scored_through_kafka: bool
) -> list[str]:
    notes = []
    if lookahead_days := [day.day for day in days if day.hindsight]:
        notes.append(
            f"Hindsight on {format_day_list(lookahead_days)}: a model has learned from later transactions, which it "
            "could not have known then."
        )
    if not scored.is_labelled.any():
        notes.append(
            "No row has a label, so only alert volumes and drift are known. "
            f"{format_option('labels')} adds the outcomes from a file."
        )
    elif unlabelled_count := int((~scored.is_labelled).sum()):
        notes.append(f"Rows without a label ({unlabelled_count:,}) count only towards transactions, alerts and drift.")
    times = scored.dataset.times
    if times is not None and (span_hours := np.ptp(times) / HOUR) < MIN_HOURS_PER_DAY * len(days):
        notes.append(
            f"The rows span only {span_hours:,.1f} hours, yet alerts a day counts each of their days as whole."
        )
    if scored.dataset.is_cold is not None and (cold_count := int(scored.dataset.is_cold.sum())):
        notes.append(
            f"The windows of {format_count(cold_count, 'row')} are still filling. These rows count towards every "
            "metric, but not towards the drift of history fields and scores."
        )
    if options.walk_forward:
        notes.append(
            f"Walk-forward, with labels known {format_label_delay(options.label_delay)}. The θ table "
            "applies one θ to every model's scores, and drift is that of the last model's days."
        )
    if is_scored_through_kafka:
        notes.append("Alerts, probabilities and second opinions are those that a worker published on Kafka.")
    return notes


def _summarize_retraining(period: ModelPeriod, rows: BacktestRows) -> RetrainingSummary:
    training = period.model.manifest.training
    return RetrainingSummary(
        first_day=rows.format_day(int(rows.day_numbers[period.row_indices].min())),
        model=period.model.id,
        threshold=period.threshold,
        rows=training.row_count,
        frauds=training.fraud_count,
        last_time=training.last_time,
    )


def _evaluate_gate(metric_name: str, minimum: float, value: float | None) -> GateResult:
    """Compare `value` with `minimum`. An undefined value is no evidence of quality, so it fails."""
    return GateResult(metric_name, minimum, value, passed=value is not None and value >= minimum)
