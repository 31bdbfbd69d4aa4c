"""`fraudline status`: prints the state of a running detector."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from ...stream.settings import Settings
from ..options.common import JsonOption
from ..options.settings import with_settings
from ..output import format_percent, format_table, print_json, print_stderr, print_stdout

if TYPE_CHECKING:
    from ...stream.operations.labels import LabelOutcomes
    from ...stream.operations.status import DriftStatus, Status

MAX_DISPLAYED_SERIES = 8  # Drifting series and model outputs are displayed beyond this limit.


@with_settings
def run_command(
    settings: Settings,
    as_json: JsonOption = False,
    fail_on_problems: Annotated[
        bool,
        typer.Option(
            "--check",
            help="Exit with code 1 on no ready worker, lag without progress, a stuck transaction, "
            "an unacknowledged loss, many dead letters, drift, or a missing field.",
        ),
    ] = False,
    acknowledge_loss: Annotated[
        bool, typer.Option("--acknowledge-loss", help="Stop reporting the records lost so far as a problem.")
    ] = False,
) -> None:
    """Show workers, lag, θ, counts, history, live precision and drift."""
    from ...stream.kafka.open_transactions import STALL_TIMEOUT_SECONDS
    from ...stream.operations.status import StatusReader

    with StatusReader(settings) as reader:
        if acknowledge_loss:
            lost_count = reader.acknowledge_loss()
            print_stderr(
                f"Acknowledged the loss of {lost_count:,} records." if lost_count else "No loss is unacknowledged."
            )
        notice = f"Waiting up to {STALL_TIMEOUT_SECONDS:g} s for a lagging partition or an open transaction to move."
        status = reader.read_conclusive_status(on_long_wait=lambda: print_stderr(notice))
    if as_json:
        print_json(status)
    else:
        print_stdout(
            *_format_summary(status),
            *_format_workers(status),
            *_format_history(status),
            *_format_models(status),
            *_format_shadows(status),
            *_format_drift(status.drift),
            *(f"PROBLEM: {problem}" for problem in status.problems),
        )
    if fail_on_problems and status.problems:
        raise typer.Exit(1)


def _format_summary(status: Status) -> list[str]:
    cause_counts = ", ".join(f"{count:,} {cause}" for cause, count in status.dead_letter_causes.items())
    threshold_source = "manual override" if status.threshold_source == "person" else "model default"
    rows = [
        ("θ", "not set yet" if status.threshold is None else f"{status.threshold:g}, {threshold_source}"),
        ("Scored", f"{status.scored:,}" + ("" if status.counts_complete else " (incomplete)")),
        ("Alerts", f"{status.alerts:,}"),
        ("Duplicates", f"{status.duplicates:,} redelivered events raised no second alert"),
        ("Anomalies", f"{status.anomalies:,}"),
        ("Dead letters", f"{status.dead_letters:,}" + (f": {cause_counts}" if cause_counts else "")),
        ("Lag", f"{status.lag:,}"),
        ("Live precision", _format_label_outcomes(status.labels)),
    ]
    if (invalid_value := status.threshold_unusable) is not None:
        rows.insert(1, ("", f"Redis holds the invalid value {invalid_value!r}, so the last valid θ applies"))
    if status.skipped:
        rows.append(("Skipped", f"{status.skipped:,} snapshot rows, updates, deletes or tombstones"))
    if status.lost:
        state = f"{status.lost_unacknowledged:,} unacknowledged" if status.lost_unacknowledged else "acknowledged"
        rows.append(("Lost", f"{status.lost:,} records were deleted by retention before they were scored ({state})"))
    if invalid_label_count := status.labels.unreadable_labels:
        rows.append(("Invalid labels", f"{invalid_label_count:,} records on the labels topic are not valid labels"))
    return format_table(rows, indent="")


def _format_label_outcomes(outcomes: LabelOutcomes) -> str:
    expiry_note = " or an expired one" if outcomes.alerts_have_expired else ""
    return (
        f"{format_percent(outcomes.precision)}: {outcomes.frauds_caught:,} frauds caught, "
        f"{outcomes.false_alarms:,} false alarms, "
        f"{outcomes.frauds_without_alert:,} fraud labels with no alert{expiry_note}, "
        f"{outcomes.unlabelled_alerts:,} alerts unlabelled"
    )


def _format_workers(status: Status) -> list[str]:
    rows = [
        (
            worker.name,
            f"model {worker.model}" + (f", shadow {worker.shadow}" if worker.shadow else ""),
            f"θ {worker.threshold:g}",
            f"{len(worker.partitions)} partitions",
            "ready" if worker.ready else ": ".join(filter(None, ("not ready", worker.not_ready_reason))),
            worker.address,
        )
        for worker in status.workers
    ]
    return ["", f"Workers: {len(rows)}", *format_table(rows)]


def _format_history(status: Status) -> list[str]:
    if (history := status.history) is None:
        return []
    rows = [("Active", ", ".join(history.active) or "none"), ("Standby", ", ".join(history.standbys) or "none")]
    rows += [("Restoring", f"{name}: {format_percent(fraction, 0)}") for name, fraction in history.restoring.items()]
    if history.events is not None:
        cold_text = "cold, so live scores are less accurate; `fraudline history load` fills them from an export"
        rows.append(("Live windows", cold_text if history.cold else "warm"))
        if history.complete_since is not None:
            rows.append(("Complete since", _format_event_time(history.complete_since)))
        rows.append(("Retained events", f"{history.events:,}"))
        rows.append(("Unusable labels", f"{history.unusable_labels:,} fraud labels have no valid card or entity"))
    rows.append(("Late events", f"{status.late_events:,} arrived after a later event of their card"))
    key_names = ", ".join([history.card, *history.entities])
    return ["", f"History of {key_names} over {history.longest_window_days:.3g} days", *format_table(rows)]


def _format_event_time(seconds: float) -> str:
    try:
        return f"{datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S} UTC"
    except OverflowError:
        return f"{seconds:g} s"


def _format_models(status: Status) -> list[str]:
    lines = []
    for model in status.models:
        lines += ["", f"Model {model.id}: {model.scored:,} scored, {model.alerts:,} alerts"]
        for source, expected in (("default", model.at_default_threshold), ("override", model.at_override_threshold)):
            if expected and model.workers:
                alert_rate = format_percent(expected.alert_rate, 3)
                lines.append(f"  expected alert rate at the {source} θ of {expected.threshold:g}: {alert_rate}")
    return lines


def _format_shadows(status: Status) -> list[str]:
    lines = []
    for comparison in status.shadows:
        lines += [
            "",
            f"Shadow {comparison.shadow} {_format_threshold(comparison.shadow_threshold)}, "
            f"against live model {comparison.live} {_format_threshold(comparison.live_threshold)}: "
            f"{comparison.scored:,} scored, {comparison.unscored:,} could not be scored",
            f"  both alert on {comparison.both:,}, only the live model on {comparison.only_live:,}, "
            f"only the shadow on {comparison.only_shadow:,}",
        ]
    return lines


def _format_threshold(threshold: float | None) -> str:
    return "at an unrecorded θ" if threshold is None else f"at θ {threshold:g}"


def _format_drift(drift: DriftStatus) -> list[str]:
    source = f" of replay {drift.replay_run}, not live traffic" if drift.replay_run else ""
    if not drift.enough_data:
        return ["", f"Drift: not enough data ({drift.events:,} events in the latest window{source})"]
    header = ("", "PSI", "limit", "missing (training)", "unseen", "")
    rows = [
        (
            series.name,
            f"{series.psi:.2f}",
            f"{series.limit:.2f}",
            f"{format_percent(series.gaps)} ({format_percent(series.usual_gaps)})",
            "" if series.unseen is None else format_percent(series.unseen),
            "DRIFTING" if series.drifting else "",
        )
        for index, series in enumerate(drift.series)
        if index < MAX_DISPLAYED_SERIES or series.drifting or not series.is_field
    ]
    footer = "History is cold, so its features, the scores and the alert rate are not tested"
    if alert_rate := drift.alert_rate:
        footer = (
            f"The alert rate at the model's θ is {format_percent(alert_rate.rate, 3)}, against "
            f"{format_percent(alert_rate.training_rate, 3)} in training{': DRIFTING' if alert_rate.drifting else ''}"
        )
    return [
        "",
        f"Drift in {drift.window}{source} ({drift.events:,} events, model {drift.model}), worst first; "
        "--json has every field",
        *format_table([header, *rows]),
        f"  {footer}",
    ]
