"""Builds a data frame of a backtest's alerts."""

import numpy as np
import polars as pl

from ..backtest.row_selection import to_local_datetimes
from ..backtest.runner import BacktestResult
from .formatting import format_reasons


def build_alerts_frame(result: BacktestResult) -> pl.DataFrame:
    """Return one row per alert of `result`, in input order. `fraud` is 1, 0, or null for an unlabelled row."""
    rows, scored, dataset = result.rows, result.scored, result.scored.dataset
    alert_indices = np.flatnonzero(scored.decisions.is_alert)
    day_names = {day: rows.format_day(day) for day in np.unique(rows.day_numbers).tolist()}
    period_thresholds = np.array([period.threshold for period in scored.periods])
    optional_columns = {}
    if rows.calendar and dataset.times is not None:
        times, timezone = dataset.times[alert_indices], rows.calendar.timezone
        optional_columns["time"] = to_local_datetimes(times, timezone) if timezone else pl.Series(times)
    if dataset.amounts is not None:
        optional_columns["amount"] = pl.Series(dataset.amounts[alert_indices], nan_to_null=True)
    return pl.DataFrame(
        {
            "id": dataset.ids.gather(alert_indices),
            "day": pl.Series([day_names[day] for day in rows.day_numbers[alert_indices].tolist()], dtype=pl.String),
            **optional_columns,
            "probability": scored.scores.probability[alert_indices],
            "threshold": period_thresholds[scored.period_indices[alert_indices]],
            "anomaly_score": scored.scores.anomaly[alert_indices],
            "priority": pl.Series(scored.decisions.get_priorities(alert_indices), dtype=pl.String),
            "fraud": pl.Series(dataset.labels[alert_indices]).set(pl.Series(~scored.is_labelled[alert_indices]), None),
            "reasons": pl.Series(list(map(format_reasons, scored.explain_rows(alert_indices))), dtype=pl.String),
        }
    )
