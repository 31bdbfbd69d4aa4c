"""Renders a backtest as one self-contained HTML page, which needs no network and no other file."""

from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from ...detector.decisions.threshold import format_decimal
from ...detector.drift.histogram import PROBABILITY_GRID
from ...offline.evaluation.metrics import convert_nan_to_none
from ...offline.evaluation.threshold_selection import ThresholdSweep
from ..backtest.row_selection import to_local_datetimes
from ..backtest.runner import BacktestResult
from ..formatting import format_interval, format_metric, get_metric_title
from .charts import (
    CANVAS_HEIGHT,
    CANVAS_WIDTH,
    PLOT_BOTTOM,
    PLOT_TOP,
    Chart,
    build_calibration_chart,
    build_drift_chart,
    build_hourly_chart,
    build_pr_and_roc_charts,
)
from .sections import build_sections

HEADLINE_METRICS = ("recall", "precision", "mcc", "average_precision", "net_saving")
SLIDER_METRICS = (
    *("alerts", "tp", "fp", "fn", "recall", "precision", "mcc", "alerts_per_day"),
    *("fraud_amount_caught", "fraud_amount_missed", "legitimate_amount_held", "net_saving"),
)


def render_report(result: BacktestResult) -> str:
    """Return the HTML report of `result`."""
    summary, charts = result.summary, _build_charts(result)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html").render(
        summary=summary,
        headline_metrics=[name for name in HEADLINE_METRICS if name in summary.intervals] or ["transactions", "alerts"],
        sections=build_sections(summary),
        charts=charts,
        slider_data=_build_slider_data(result, charts),
        canvas_width=CANVAS_WIDTH,
        canvas_height=CANVAS_HEIGHT,
        plot_top=PLOT_TOP,
        plot_bottom=PLOT_BOTTOM,
        get_metric_title=get_metric_title,
        format_metric=format_metric,
        format_interval=format_interval,
        format_decimal=format_decimal,
    )


def _build_charts(result: BacktestResult) -> list[Chart]:
    scored, calendar = result.scored, result.rows.calendar
    is_labelled, times = scored.is_labelled, scored.dataset.times
    baseline_sweep = None
    if result.baseline:
        baseline_sweep = ThresholdSweep(result.baseline.scores.probability[is_labelled], scored.is_fraud[is_labelled])
    charts = build_pr_and_roc_charts(result.threshold_metrics.labelled_sweep, baseline_sweep)
    if calendar is not None and times is not None:
        hours = to_local_datetimes(times, calendar.timezone or "UTC").dt.hour().to_numpy().astype(np.int64)
        charts.append(build_hourly_chart(scored, hours, calendar.timezone or "counted from time 0"))
    if is_labelled.any():
        charts.append(build_calibration_chart(scored))
    if result.summary.drift.judged:
        charts.append(build_drift_chart(result.summary.drift))
    return charts


def _build_slider_data(result: BacktestResult, charts: list[Chart]) -> dict[str, Any]:
    """Precompute the text and marker coordinates for each slider step, so that report.js computes no metric.

    Thresholds that give the same alerts share one entry, and `entryIndices` maps each threshold to its entry.
    """
    summary, threshold_metrics = result.summary, result.threshold_metrics
    thresholds = np.union1d(PROBABILITY_GRID, [row.threshold for row in summary.thresholds])
    cutoffs = threshold_metrics.all_rows_sweep.find_cutoff_index(thresholds)
    _, first_indices, entry_indices = np.unique(cutoffs, return_index=True, return_inverse=True)
    metrics = threshold_metrics.compute_metrics(thresholds[first_indices])
    metrics["fpr"] = 1 - metrics["tnr"]
    metric_names = [name for name in SLIDER_METRICS if not np.isnan(metrics[name]).all()]
    if len(summary.days) == 1:
        metric_names.remove("alerts_per_day")
    return {
        "initialThreshold": summary.threshold,
        "thresholds": [format_decimal(threshold) for threshold in thresholds],
        "entryIndices": entry_indices.tolist(),
        "metricTexts": {
            name: [format_metric(name, convert_nan_to_none(value)) for value in metrics[name]] for name in metric_names
        },
        "markerCoordinates": {
            chart.key: [
                [convert_nan_to_none(pixel) for pixel in axis.to_pixels(metrics[name])]
                for axis, name in zip((chart.x_axis, chart.y_axis), chart.marker_metrics, strict=True)
            ]
            for chart in charts
            if chart.marker_metrics
        },
    }
