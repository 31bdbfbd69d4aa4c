"""Runs a backtest: loads the rows, removes the training rows, scores the rest, and summarizes the result."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...detector.arrays import Integers
from ...detector.errors import InputError, format_option
from ...detector.model.model import Model
from ...detector.schema import DAY
from ...offline.datasets.events import EventTable, load_events
from ...offline.datasets.loader import LoadResult, load_for_model
from ...offline.evaluation.objectives import DEFAULT_REVIEW_COST
from ...offline.formatting import format_count
from ...offline.io.options import TableOptions
from ...offline.io.table import TableSource
from .diagnostics import measure_drift
from .known_cards import exclude_known_cards
from .options import BacktestOptions
from .results import BacktestSummary
from .row_selection import BacktestRows, filter_training_rows
from .scored_dataset import ScoredDataset
from .summary import build_summary
from .threshold_table import ThresholdMetrics

type KafkaScorer = Callable[[ScoredDataset, EventTable, Integers], ScoredDataset]


@dataclass(frozen=True)
class BacktestResult:
    """A backtest's summary, with the per-row data that the HTML report and the alerts table need."""

    summary: BacktestSummary
    rows: BacktestRows
    scored: ScoredDataset
    baseline: ScoredDataset | None
    threshold_metrics: ThresholdMetrics


def run_backtest(
    model: Model,
    source: TableSource,
    table_options: TableOptions,
    options: BacktestOptions,
    *,
    baseline: Model | None = None,
    kafka_scorer: KafkaScorer | None = None,
    load_result: LoadResult | None = None,
) -> BacktestResult:
    """Backtest `model` under `options` on `source`, which is read with `table_options`.

    `baseline` is a model to compare with. `kafka_scorer` replaces the local scores with a worker's. Pass `load_result`
    if `source` is already loaded for `model`. Raises `InputError` if the rows or options are invalid.
    """
    if baseline is None and options.against_threshold is not None:
        raise InputError(
            f"{format_option('against_threshold')} is the θ of a baseline model. "
            f"Name that model with {format_option('against')}."
        )
    load_result = load_result or load_for_model(source, model.schema, table_options)
    baseline_load_result = None
    if baseline is not None:
        has_same_schema = baseline.schema == model.schema
        baseline_load_result = (
            load_result if has_same_schema else load_for_model(source, baseline.schema, table_options)
        )
    rows = BacktestRows.from_load_results(load_result, baseline_load_result)
    if (spec := model.schema.history) and (options.walk_forward or options.exclude_known_cards):
        options = replace(options, label_delay=max(options.label_delay, (spec.label_delay or 0) / DAY))
    card_frauds = load_result.card_frauds or (baseline_load_result.card_frauds if baseline_load_result else None)
    if options.exclude_known_cards and card_frauds is None:
        raise InputError(
            f"{format_option('exclude_known_cards')} needs the transactions' cards and times. "
            f"Name the card column with {format_option('card')}, for a model that has a time column."
        )
    rows = filter_training_rows(rows, None if options.walk_forward else model, baseline, options.include_trained)

    if options.walk_forward:
        # This imports scikit-learn, which takes longer than an entire backtest without retraining.
        from .walk_forward import train_walk_forward_models

        history = load_result
        if table_options.day is not None:
            history_options = replace(table_options, day=_format_history_days(rows, options))
            history = load_for_model(source, model.schema, history_options)
        rows, periods = train_walk_forward_models(model, history, rows, options)
        scored = ScoredDataset.from_periods(periods, rows.dataset)
    else:
        scored = ScoredDataset.from_model(model, options.resolve_threshold(model.threshold), rows.dataset)
    if kafka_scorer is not None:
        scored = kafka_scorer(scored, load_events(source, table_options, model.schema), rows.source_indices)
    # Training included known cards, so their absence would appear as drift.
    drifts = [measure_drift(scored, period, rows.day_numbers) for period in scored.periods]
    if options.exclude_known_cards and card_frauds:
        rows, scored = exclude_known_cards(rows, scored, card_frauds, options.label_delay)

    scored_baseline = None
    if baseline is not None and rows.baseline_dataset is not None:
        baseline_threshold = baseline.threshold if options.against_threshold is None else options.against_threshold
        scored_baseline = ScoredDataset.from_model(baseline, baseline_threshold, rows.baseline_dataset)

    if load_result.skipped_rows:
        rows = rows.with_note(f"Skipped {format_count(len(load_result.skipped_rows), 'row')} that could not be scored.")
    day_count = len(np.unique(rows.day_numbers))
    threshold_metrics = ThresholdMetrics(scored, day_count, _resolve_review_cost(model, options))
    summary = build_summary(
        rows,
        scored,
        scored_baseline,
        threshold_metrics,
        options,
        drifts=drifts,
        load_notes=list(load_result.notes),
        is_scored_through_kafka=kafka_scorer is not None,
    )
    return BacktestResult(summary, rows, scored, scored_baseline, threshold_metrics)


def _format_history_days(rows: BacktestRows, options: BacktestOptions) -> str:
    """Return the days that retraining for `rows` can use. The labels of other days must not be validated."""
    # The extra day allows for a change of daylight saving time.
    day_count = math.inf if options.train_window is None else options.label_delay + options.train_window + 1
    return f"{int(max(1, rows.day_numbers.min() - day_count))}-{rows.day_numbers.max()}"


def _resolve_review_cost(model: Model, options: BacktestOptions) -> float:
    candidates = (options.review_cost, model.manifest.training.options.get("review_cost"), DEFAULT_REVIEW_COST)
    return next(float(cost) for cost in candidates if isinstance(cost, int | float))
