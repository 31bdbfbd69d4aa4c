"""`fraudline threshold`: shows, previews or overrides the alert threshold."""

import getpass
import math
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from ...detector.decisions.threshold import format_decimal, validate_threshold
from ...detector.errors import InputError
from ...stream.settings import Settings
from ..options.settings import with_settings
from ..output import format_percent, format_table, print_stderr, print_stdout

if TYPE_CHECKING:
    from ...stream.operations.threshold_preview import ThresholdPreviewer
    from ...stream.redis.thresholds import ThresholdChange, ThresholdState


@with_settings
def run_command(
    settings: Settings,
    threshold_text: Annotated[str | None, typer.Argument(metavar="θ", help="A number from 0 to 1.")] = None,
    preview_only: Annotated[bool, typer.Option("--preview", help="Show the effect of θ without applying it.")] = False,
    hourly_budget: Annotated[
        float | None,
        typer.Option("--budget", metavar="N", help="Use the θ that yields N alerts per hour on recent traffic."),
    ] = None,
    show_history: Annotated[bool, typer.Option("--history", help="List every change of θ.")] = False,
    reset: Annotated[bool, typer.Option("--reset", help="Remove the override and use the model's default θ.")] = False,
) -> None:
    """Show, preview or set θ. A transaction raises an alert when its probability is above θ."""
    from ...stream.redis.client import RedisClient
    from ...stream.redis.thresholds import ThresholdStore

    threshold = None if threshold_text is None else validate_threshold(threshold_text)
    action_count = sum((threshold is not None, hourly_budget is not None, show_history, reset))
    if action_count > 1:
        raise InputError("Specify only one of θ, --budget, --history and --reset.")
    if preview_only and show_history:
        raise InputError("Specify only one of --preview and --history.")
    if hourly_budget is not None and not 0 <= hourly_budget < math.inf:
        raise InputError(f"--budget must be a finite, non-negative number of alerts per hour; got {hourly_budget:g}.")

    redis_client = RedisClient(settings)
    threshold_store = ThresholdStore(redis_client)
    if show_history:
        _print_threshold_history(threshold_store.get_history())
        return
    if preview_only or hourly_budget is not None:
        from ...stream.operations.threshold_preview import ThresholdPreviewer

        previewer = ThresholdPreviewer(redis_client)
        if hourly_budget is not None:
            threshold = previewer.find_threshold_for_budget(hourly_budget)
        preview_lines = _format_preview(previewer, previewer.model_metadata.threshold if reset else threshold)
        if preview_only:
            print_stdout(*preview_lines, "Nothing has changed.")
            return
        print_stderr(*preview_lines)
    if threshold is None and not reset:
        state = threshold_store.get_state()
    else:
        state = threshold_store.set_override(threshold, _describe_change(threshold, hourly_budget))
    _print_threshold_state(state)


def _describe_change(threshold: float | None, hourly_budget: float | None) -> str:
    """Return the command line and the user name to record in the threshold history."""
    if threshold is None:
        command = "fraudline threshold --reset"
    elif hourly_budget is None:
        command = f"fraudline threshold {format_decimal(threshold)}"
    else:
        command = f"fraudline threshold --budget {hourly_budget:g}"
    try:
        return f"{command}, by {getpass.getuser()}"
    except OSError:  # In a container, the user id may have no name.
        return command


def _print_threshold_state(state: ThresholdState) -> None:
    if state.value is None:
        print_stderr("θ is not set. The first worker to start will set it to its model's default.")
    else:
        print_stdout(state.value)
        if state.source == "person":
            default_note = f"; the default of model {state.model_id} is {state.default_value}" if state.model_id else ""
            print_stderr(f"This is a manual override{default_note}.")
        else:
            print_stderr(f"This is the default θ of model {state.model_id}.")
    if state.invalid_value is not None:
        print_stderr(
            f"Redis holds {state.invalid_value!r}, which is not a number from 0 to 1, so the last valid θ applies."
        )


def _print_threshold_history(changes: list[ThresholdChange]) -> None:
    rows = [("time (UTC)", "from", "to", "source")]
    for change in changes:
        changed_at = datetime.fromtimestamp(change.changed_at_ms / 1000, UTC)
        rows.append((f"{changed_at:%Y-%m-%d %H:%M:%S}", change.before or "-", change.after or "-", change.origin))
    print_stdout(*format_table(rows, indent=""))


def _format_preview(previewer: ThresholdPreviewer, proposed_threshold: float | None) -> list[str]:
    rows = [("", "θ", "alerts per hour", "precision", "recall")]
    for row_name, threshold in (("current", previewer.effective_threshold), ("proposed", proposed_threshold)):
        if threshold is not None:
            preview = previewer.build_preview(threshold)
            alert_rate = "n/a" if preview.alerts_per_hour is None else f"{preview.alerts_per_hour:,.1f}"
            precision, recall = format_percent(preview.validation.precision), format_percent(preview.validation.recall)
            rows.append((row_name, f"{threshold:g}", alert_rate, precision, recall))
    traffic = previewer.traffic
    if traffic.event_count:
        source = f" of replay {previewer.replay_run} (not live traffic)" if previewer.replay_run else ""
        traffic_note = (
            f"Alerts per hour are from the last {traffic.event_count:,} transactions{source}, "
            f"over {traffic.duration_hours:.1f} hours."
        )
    else:
        traffic_note = "This model has scored no traffic yet."
    validation_note = f"Precision and recall are from the validation rows of model {previewer.model_metadata.id}."
    return [*format_table(rows, indent=""), traffic_note, validation_note]
