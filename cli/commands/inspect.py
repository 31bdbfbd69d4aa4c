"""`fraudline inspect`: describes a model directory."""

from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...offline.formatting import format_count
from ..model_formatting import format_time, format_validation_method
from ..options.common import JsonOption
from ..output import format_table, print_json, print_stdout

if TYPE_CHECKING:
    from ...detector.history_spec import HistorySpec
    from ...detector.model.description import FieldDescription, ModelDescription


def run_command(
    model_directory: Annotated[Path, typer.Argument(metavar="DIR", help="The model directory, as written by `train`.")],
    as_json: JsonOption = False,
) -> None:
    """Show what a model is, which fields it reads and what it was trained on."""
    from ...detector.model.description import describe_model
    from ...detector.model.storage import load_model

    description = describe_model(load_model(model_directory, scoring_only=True))
    if as_json:
        print_json(description)
        return
    print_stdout(f"Model {description.id}, format {description.format}", *format_table(_list_properties(description)))
    print_stdout("", "Fields", *format_table(map(_format_field_row, description.fields)))
    for warning in description.warnings:
        print_stdout("", f"Warning: {warning}")


def _list_properties(description: ModelDescription) -> list[tuple[str, str]]:
    training = description.training
    metrics = (
        f"{name} {value:.3f}"
        for name in ("precision", "recall", "mcc", "average_precision")
        if (value := description.validation.get(name)) is not None
    )
    properties = [
        ("θ", f"{description.threshold:.9g}, chosen for {description.objective}"),
        ("Classifier", ", ".join(description.classifiers)),
        ("Second opinion", description.second_opinion),
        ("Trained on", f"{format_count(training.row_count, 'row')} of {', '.join(training.sources)}"),
        ("Frauds", f"{training.fraud_count:,}"),
        ("Validation", ", ".join(metrics)),
        ("Validation method", format_validation_method(description.validation_start_time)),
        ("Id", description.id_field or "none"),
        ("Label", description.label_field or "none"),
        ("Time zone", description.timezone),
    ]
    if training.first_time is not None and training.last_time is not None:
        properties.insert(4, ("Period", f"{format_time(training.first_time)} to {format_time(training.last_time)}"))
    if history := description.history:
        properties += [
            ("Card", history.card),
            ("Entities", ", ".join(history.entities) or "none"),
            ("Windows", ", ".join(window.name for window in history.windows)),
            ("Frauds reported", _format_report_time(history)),
        ]
    return properties


def _format_report_time(history: HistorySpec) -> str:
    if history.label_delay is None:
        return "not used as features"
    days = history.label_delay / timedelta(days=1).total_seconds()
    delay = f"{days:.3g} {'day' if days == 1 else 'days'} after the transaction"
    return delay if history.label_time is None else f"at {history.label_time}, or else {delay}"


def _format_field_row(field: FieldDescription) -> tuple[str, str, str]:
    details = [
        format_count(field.category_count, "value") if field.category_count else "",
        "stored as hashes" if field.hashed else "",
        "optional" if field.optional else "",
        f"holds {field.sensitive}" if field.sensitive else "",
    ]
    return field.name, field.kind, ", ".join(filter(None, details))
