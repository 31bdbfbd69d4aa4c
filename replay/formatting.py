"""Formats metrics and day lists, for both the backtest's sentences and the reports."""

from typing import NamedTuple

from ..detector.errors import format_option
from ..offline.evaluation.bootstrap import ConfidenceInterval

UNDEFINED_TEXT = "n/a"
UNDATED_PERIOD_NAME = "all"  # the name of the single period of a table without a time column

COUNT_FORMAT = ",.0f"
MONEY_FORMAT = ",.2f"
PERCENT_FORMAT = ".1%"
PRECISE_PERCENT_FORMAT = ".3%"
SCORE_FORMAT = ".3f"


class _MetricFormat(NamedTuple):
    title: str
    format_spec: str


_METRIC_FORMATS = {
    "transactions": _MetricFormat("Transactions", COUNT_FORMAT),
    "alerts": _MetricFormat("Alerts", COUNT_FORMAT),
    "alerts_per_day": _MetricFormat("Alerts a day", ",.1f"),
    "frauds": _MetricFormat("Frauds", COUNT_FORMAT),
    "tp": _MetricFormat("Caught (TP)", COUNT_FORMAT),
    "fp": _MetricFormat("False alarms (FP)", COUNT_FORMAT),
    "fn": _MetricFormat("Missed (FN)", COUNT_FORMAT),
    "tn": _MetricFormat("Passed (TN)", COUNT_FORMAT),
    "precision": _MetricFormat("Precision", PERCENT_FORMAT),
    "recall": _MetricFormat("Recall", PERCENT_FORMAT),
    "tnr": _MetricFormat("TNR", PRECISE_PERCENT_FORMAT),
    "mcc": _MetricFormat("MCC", SCORE_FORMAT),
    "average_precision": _MetricFormat("Average precision", SCORE_FORMAT),
    "roc_auc": _MetricFormat("ROC AUC", SCORE_FORMAT),
    "precision_at_k": _MetricFormat("Precision in top k", PERCENT_FORMAT),
    "card_precision_at_k": _MetricFormat("Card precision in top k", PERCENT_FORMAT),
    "fraud_amount": _MetricFormat("Fraud amount", MONEY_FORMAT),
    "fraud_amount_caught": _MetricFormat("Fraud amount caught", MONEY_FORMAT),
    "fraud_amount_missed": _MetricFormat("Fraud amount missed", MONEY_FORMAT),
    "legitimate_amount_held": _MetricFormat("Legitimate amount held", MONEY_FORMAT),
    "review_spend": _MetricFormat("Cost of reviews", MONEY_FORMAT),
    "net_saving": _MetricFormat("Net saving", MONEY_FORMAT),
}


def get_metric_title(metric_name: str) -> str:
    """Return the display title of `metric_name`."""
    return _METRIC_FORMATS[metric_name].title


def format_metric(metric_name: str, value: float | None, sign: str = "") -> str:
    """Format `value` as the metric `metric_name`. `sign` is the sign option of a format spec, such as "+"."""
    return UNDEFINED_TEXT if value is None else format(value, f"{sign}z{_METRIC_FORMATS[metric_name].format_spec}")


def format_interval(metric_name: str, interval: ConfidenceInterval | None, sign: str = "") -> str:
    """Format `interval` as "lower to upper", passing `metric_name` and `sign` to `format_metric`."""
    if interval is None:
        return UNDEFINED_TEXT
    return " to ".join(format_metric(metric_name, bound, sign) for bound in interval)


def join_with_and(items: list[str]) -> str:
    """Join the non-empty list `items` as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def format_day_list(day_names: list[str]) -> str:
    """Format `day_names` as a noun phrase. More than three days are abbreviated to a range."""
    if day_names == [UNDATED_PERIOD_NAME]:
        return "these rows"
    if len(day_names) > 3:
        return f"{len(day_names):,} days from {day_names[0]} to {day_names[-1]}"
    return f"{'day' if len(day_names) == 1 else 'days'} {join_with_and(day_names)}"


def format_label_delay(delay_days: float) -> str:
    """Format `delay_days` as the end of the phrase "with labels known"."""
    if not delay_days:
        return f"at once (see {format_option('label_delay')})"
    count, unit = (delay_days, "day") if delay_days >= 1 else (24 * delay_days, "hour")
    return f"{count:.4g} {unit}{'' if count == 1 else 's'} after each transaction"
