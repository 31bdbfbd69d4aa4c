"""Builds a backtest's one-sentence conclusion, and its recommendations about the threshold and the model."""

from ...detector.decisions.threshold import format_decimal
from ...offline.formatting import escape_unprintable, format_count
from ..formatting import format_day_list, format_interval, format_metric, get_metric_title, join_with_and
from .results import BacktestSummary, ModelComparison

MAX_LISTED_FIELDS = 5
ROUNDING_TOLERANCE = 1e-9
_HEADLINE_METRICS = ("mcc", "average_precision", "net_saving")  # listed first
_COST_METRICS = ("fraud_amount_missed", "legitimate_amount_held", "review_spend")  # lower is better


def build_conclusion(summary: BacktestSummary) -> str:
    """State the outcome of `summary` in one sentence."""
    subject = "retraining as the days passed" if summary.walk_forward else f"θ = {format_decimal(summary.threshold)}"
    prefix = f"On {format_day_list([day.day for day in summary.days])}, {subject} would have"
    if not summary.frauds or summary.fp is None:
        label_clause = "none of them known to be fraud" if summary.labelled else "which have no labels"
        alerts, transactions = format_count(summary.alerts, "alert"), format_count(summary.transactions, "transaction")
        return f"{prefix} raised {alerts} on {transactions}, {label_clause}."
    detection_clause = (
        f"{prefix} caught {summary.tp:,} of {format_count(summary.frauds, 'fraud')} ({summary.recall:.0%}) "
        f"with {format_count(summary.fp, 'false alarm')}"
    )
    if summary.net_saving is None:
        return f"{detection_clause}."
    verb = "saving" if summary.net_saving >= 0 else "losing"
    return f"{detection_clause}, {verb} {format_metric('net_saving', abs(summary.net_saving))} after review costs."


def build_recommendations(summary: BacktestSummary) -> list[str]:
    """Return sentences about the threshold, the baseline comparison and the drift in `summary`."""
    sentences = _build_threshold_recommendations(summary)
    if summary.against:
        sentences += _describe_comparison(summary.against, "Retraining" if summary.walk_forward else "This model")
    if fields := summary.drift.fields:
        field_list = escape_unprintable(", ".join(fields[:MAX_LISTED_FIELDS]))
        if len(fields) > MAX_LISTED_FIELDS:
            field_list += " and others"
        sentences.append(
            f"{format_count(len(fields), 'field')} drifted from training ({field_list}). Try training on newer days."
        )
    return sentences


def _build_threshold_recommendations(summary: BacktestSummary) -> list[str]:
    """Recommend a threshold only if it exceeds the active one's confidence interval.

    A threshold that is selected on the evaluated rows has an optimistic bias, so a smaller gain is not evidence.
    """
    if not summary.frauds:
        return []
    sentences = []
    for name in ("mcc", "net_saving"):
        candidates = [row for row in summary.thresholds if getattr(row, name) is not None]
        if not candidates:
            continue
        best_row = max(candidates, key=lambda row: (getattr(row, name), row.hindsight))
        best_value, interval = getattr(best_row, name), summary.intervals.get(name)
        if interval is None or best_value > interval[1] + ROUNDING_TOLERANCE:
            sentences.append(
                f"In hindsight, θ = {format_decimal(best_row.threshold)} lifts {_format_title(name)} from "
                f"{format_metric(name, getattr(summary, name))} to {format_metric(name, best_value)}. "
                "Check it on other days before you set it."
            )
    titles = "MCC" if summary.net_saving is None else "MCC or net saving"
    return sentences or [f"No clear case for another θ: even in hindsight, none lifts {titles} above its 95% interval."]


def _describe_comparison(comparison: ModelComparison, subject: str) -> list[str]:
    """Name each metric whose paired interval excludes 0, as better or worse for `subject`."""
    improvements: list[str] = []
    regressions: list[str] = []
    for name, difference in sorted(comparison.differences.items(), key=lambda item: item[0] not in _HEADLINE_METRICS):
        if difference.interval:
            lower, upper = difference.interval
            description = f"{_format_title(name)} ({format_interval(name, difference.interval, '+')})"
            if lower > 0 or upper < 0:
                is_improvement = upper < 0 if name in _COST_METRICS else lower > 0
                (improvements if is_improvement else regressions).append(description)
    sentences = [
        f"{subject} is {direction} than model {comparison.model} in {join_with_and(descriptions)}."
        for direction, descriptions in (("better", improvements), ("worse", regressions))
        if descriptions
    ]
    return sentences or [f"These rows show no clear difference from model {comparison.model}."]


def _format_title(metric_name: str) -> str:
    """Return the title of `metric_name` for use inside a sentence."""
    title = get_metric_title(metric_name)
    return title if title.isupper() else title[0].lower() + title[1:]
