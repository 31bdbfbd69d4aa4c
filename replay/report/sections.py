"""Converts a backtest summary to plain-text tables, which the terminal and HTML reports both render."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ...detector.decisions.threshold import format_decimal
from ...offline.formatting import escape_unprintable, format_count
from ..backtest.metrics import COUNT_METRICS, MONETARY_METRICS, RATE_METRICS
from ..backtest.results import BacktestMetrics, BacktestSummary, ExampleTransaction, GroupMetrics, ModelComparison
from ..backtest.threshold_table import ACTIVE_THRESHOLD_MARK
from ..formatting import UNDATED_PERIOD_NAME, UNDEFINED_TEXT, format_interval, format_metric, get_metric_title
from .formatting import format_reasons

MAX_STABLE_SERIES = 3  # listed after the drifting series

_LABEL_TEXTS = {True: "fraud", False: "legitimate", None: UNDEFINED_TEXT}


@dataclass(frozen=True)
class Section:
    """A titled table. The optional second line of a cell is an annotation, such as a confidence interval."""

    key: str  # the element id in the HTML report
    title: str
    header: list[str]
    rows: list[list[str]]
    text_column_indices: tuple[int, ...] = (0,)  # the other columns are numeric
    footer: list[str] = field(default_factory=list)
    highlighted_row_index: int | None = None


def build_sections(summary: BacktestSummary) -> list[Section]:
    """Return the non-empty sections of `summary`, in display order."""
    sections = [_build_totals_section(summary), *_build_daily_sections(summary), _build_walk_forward_section(summary)]
    if summary.against:
        sections += _build_comparison_sections(summary, summary.against)
    missed_title = "Least suspected missed frauds" if summary.net_saving is None else "Largest missed frauds"
    sections += [
        _build_thresholds_section(summary),
        _build_second_opinion_section(summary),
        _build_examples_section("missed", missed_title, summary.missed_frauds),
        _build_examples_section("false-alarms", "Most confident false alarms", summary.false_alarms),
        _build_drift_section(summary),
        _build_gates_section(summary),
    ]
    return [section for section in sections if section.rows or section.footer]


def _format_metrics(record: object, metric_names: Sequence[str]) -> list[str]:
    return [format_metric(name, getattr(record, name)) for name in metric_names]


def _format_metric_with_interval(metrics: BacktestMetrics, metric_name: str) -> str:
    text, interval = format_metric(metric_name, getattr(metrics, metric_name)), metrics.intervals.get(metric_name)
    return text if interval is None else f"{text}\n{format_interval(metric_name, interval)}"


def _get_metric_heading(metric_name: str, top_k: int) -> str:
    if metric_name == "precision_at_k":
        return f"Precision in each day's top {top_k:,}"
    if metric_name == "card_precision_at_k":
        return f"Precision in each day's top {top_k:,} cards"
    return get_metric_title(metric_name)


def _list_top_k_metrics(summary: BacktestSummary) -> list[str]:
    return ["precision_at_k"] if summary.card_precision_at_k is None else ["precision_at_k", "card_precision_at_k"]


def _build_totals_section(summary: BacktestSummary) -> Section:
    metric_names = ["transactions", "alerts", "frauds", *COUNT_METRICS, *RATE_METRICS, *_list_top_k_metrics(summary)]
    footer = []
    if summary.card_precision_at_k is not None:
        footer.append("A day's top cards omit those caught on earlier days. Intervals resample whole cards.")
    if summary.net_saving is not None:
        metric_names += MONETARY_METRICS
        footer += [f"Net saving is the fraud amount caught, less a review cost of {summary.review_cost:g} an alert."]
    rows = [
        [
            _get_metric_heading(name, summary.top_k),
            format_metric(name, getattr(summary, name)),
            format_interval(name, summary.intervals[name]) if name in summary.intervals else "",
        ]
        for name in metric_names
    ]
    return Section("total", "In total", ["Figure", "Value", "95% interval"], rows, footer=footer)


def _build_daily_sections(summary: BacktestSummary) -> list[Section]:
    if len(summary.days) == 1:  # the daily tables would repeat the totals
        return []
    tables = [("day-counts", "Counts by day", ["transactions", "alerts", *COUNT_METRICS])]
    if summary.labelled:
        tables += [
            ("day-rates", "At θ, by day", ["precision", "recall", "tnr", "mcc"]),
            ("day-ranking", "Ranking by day", ["average_precision", "roc_auc", *_list_top_k_metrics(summary)]),
        ]
    if summary.net_saving is not None:
        tables.append(("day-money", "Money by day", [name for name in MONETARY_METRICS if name != "review_spend"]))
    return [_build_daily_section(summary, key, title, metric_names) for key, title, metric_names in tables]


def _build_daily_section(summary: BacktestSummary, key: str, title: str, metric_names: list[str]) -> Section:
    headings = [
        name.upper() if name in COUNT_METRICS else _get_metric_heading(name, summary.top_k) for name in metric_names
    ]
    rows = [
        [
            f"{day.day}\nhindsight" if day.hindsight else day.day,
            *(_format_metric_with_interval(day, name) for name in metric_names),
        ]
        for day in summary.days
    ]
    return Section(key, title, ["Day", *headings], rows)


def _build_walk_forward_section(summary: BacktestSummary) -> Section:
    rows = [
        [
            retraining.first_day,
            retraining.model,
            format_decimal(retraining.threshold),
            f"{retraining.rows:,}",
            f"{retraining.frauds:,}",
        ]
        for retraining in summary.walk_forward or ()
    ]
    header = ["From day", "Model", "θ", "Rows known", "Frauds known"]
    return Section("walk", "Models trained", header, rows, text_column_indices=(0, 1))


def _build_groups_section(key: str, title: str, groups: dict[str, GroupMetrics], footer: list[str]) -> Section:
    metric_names = ["transactions", "frauds", "precision", "fraud_amount"]
    rows = [[label, *_format_metrics(group, metric_names)] for label, group in groups.items()]
    return Section(key, title, ["", *map(get_metric_title, metric_names)], rows, footer=footer)


def _build_comparison_sections(summary: BacktestSummary, comparison: ModelComparison) -> list[Section]:
    rows = [
        ["θ", format_decimal(summary.threshold), format_decimal(comparison.threshold), "", ""],
        ["Alerts", f"{summary.alerts:,}", f"{comparison.alerts:,}", f"{summary.alerts - comparison.alerts:+,}", ""],
    ]
    rows += [
        [
            get_metric_title(name),
            format_metric(name, metric.model),
            format_metric(name, metric.against),
            format_metric(name, metric.difference, "+"),
            format_interval(name, metric.interval, "+"),
        ]
        for name, metric in comparison.differences.items()
    ]
    header = ["Figure", "This model", comparison.model, "Difference", "95% interval, paired"]
    exclusive_alerts = {"this model": comparison.only_model, f"model {comparison.model}": comparison.only_against}
    groups: dict[str, GroupMetrics] = {f"Only {model_name}": alerts for model_name, alerts in exclusive_alerts.items()}
    sections = [
        Section("against", f"Against model {comparison.model}", header, rows),
        _build_groups_section("only", "Alerts that only one raises", groups, footer=[]),
    ]
    for index, (model_name, alerts) in enumerate(exclusive_alerts.items()):
        title = f"Most confident alerts of {model_name} alone"
        sections.append(_build_examples_section(f"only-{index}", title, alerts.cases, include_label=True))
    return sections


def _build_thresholds_section(summary: BacktestSummary) -> Section:
    metric_names = ["alerts_per_day", "recall", "precision", "mcc", "net_saving"]
    rows = []
    for row in summary.thresholds:
        marks = [f"{mark} (hindsight)" if mark.startswith("best") else mark for mark in row.marks]
        rows.append([format_decimal(row.threshold), *_format_metrics(row, metric_names), "; ".join(marks)])
    header = ["θ", *map(get_metric_title, metric_names), ""]
    if summary.days[0].day == UNDATED_PERIOD_NAME:
        header[1] = get_metric_title("alerts")
    active_index = next(index for index, row in enumerate(summary.thresholds) if ACTIVE_THRESHOLD_MARK in row.marks)
    footer = [
        "A θ marked hindsight was picked on these very rows, and will do less well on others.",
        f"To set one for the workers, run this with the θ that you pick: {summary.thresholds[active_index].command}",
    ]
    return Section(
        "thresholds",
        "Other values of θ",
        header,
        rows,
        text_column_indices=(0, 6),
        footer=footer,
        highlighted_row_index=active_index,
    )


def _build_second_opinion_section(summary: BacktestSummary) -> Section:
    opinion = summary.second_opinion
    groups = {
        "Alerts where it agrees": opinion.agrees,
        "Alerts where it does not": opinion.disagrees,
        "No alert: only it flagged": opinion.alone,
    }
    warning = "It did not clearly separate frauds among validation alerts, so it is never taken to agree."
    footer = [] if opinion.trusted else [warning]
    return _build_groups_section("opinion", "The second opinion", groups, footer)


def _build_examples_section(
    key: str, title: str, examples: list[ExampleTransaction], *, include_label: bool = False
) -> Section:
    rows = [
        [
            escape_unprintable(example.id),
            example.day,
            format_metric("fraud_amount", example.amount),
            f"{example.probability:.6f}",
            *([_LABEL_TEXTS[example.fraud]] if include_label else []),
            escape_unprintable(format_reasons(example.reasons)) or "no field raised its probability",
        ]
        for example in examples
    ]
    header = ["Id", "Day", "Amount", "Probability", *(["Label"] if include_label else []), "Reasons"]
    return Section(key, title, header, rows, text_column_indices=(0, 1, 4, 5))


def _build_drift_section(summary: BacktestSummary) -> Section:
    drift = summary.drift
    drifting_count = sum(series.drifting for series in drift.series)
    rows = [
        [
            escape_unprintable(series.name),
            f"{series.psi:.2f}",
            f"{series.limit:.2f}",
            "drifted" if series.drifting else "steady",
        ]
        for series in drift.series[: drifting_count + MAX_STABLE_SERIES]
    ]
    header = ["Field", "PSI", "Limit", ""]
    footer = _build_drift_footer(summary)
    return Section("drift", "Drift from training", header, rows, text_column_indices=(0, 3), footer=footer)


def _build_drift_footer(summary: BacktestSummary) -> list[str]:
    """Describe the drift table, which pools days, and then the drift of single days."""
    drift = summary.drift
    drifting_days = [day for day in summary.days if day.drifting] if len(summary.days) > 1 else []
    scope = "the last model's days" if summary.walk_forward else "all days"
    if not drift.judged:
        finding = f"There are too few rows to judge drift{f' over {scope}' if drifting_days else ''}."
    elif drift.fields:
        finding = f"{format_count(len(drift.fields), 'field')} drifted{f' over {scope}' if drifting_days else ''}."
    elif drifting_days:
        field_count = len({name for day in drifting_days for name in day.drifting})
        finding = (
            f"{format_count(field_count, 'field')} drifted on {len(drifting_days):,} of {len(summary.days):,} days. "
            f"The table pools {scope}, which hides that."
        )
    else:
        finding = "No field drifted."
    if drift.judged:
        finding += " PSI is the distance from training's rows at the same hours and, where they matter, weekdays."
    return [
        finding,
        *(f"Drifted on day {day.day}: {escape_unprintable(', '.join(day.drifting))}" for day in drifting_days),
    ]


def _build_gates_section(summary: BacktestSummary) -> Section:
    rows = [
        [
            get_metric_title(gate.metric),
            format_metric(gate.metric, gate.value),
            format_metric(gate.metric, gate.floor),
            "passed" if gate.passed else "FAILED",
        ]
        for gate in summary.gates
    ]
    return Section("gates", "Gates", ["Figure", "Value", "At least", ""], rows, text_column_indices=(0, 3))
