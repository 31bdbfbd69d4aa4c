"""`fraudline train`: fits a model to labelled files and writes a model directory."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...offline.evaluation.objectives import DEFAULT_REVIEW_COST, RECALL_OBJECTIVE_MIN_MCC, Objective
from ...offline.io.options import TableOptions
from ...offline.training.options import Recipe, SecondOpinionName, TrainingOptions
from ..model_formatting import format_validation_method
from ..options.common import PayloadPathOption
from ..options.table import ALL_TABLE_OPTIONS, HISTORY_OPTIONS, FilesArgument, with_table_options
from ..output import print_stderr, print_stdout

if TYPE_CHECKING:
    from ...detector.model.model import Model

_RECIPE_HELP = "`paper` is AE-PRF as published: a random forest on the autoencoder's latent features only."
_OBJECTIVE_HELP = (
    "The criterion that selects θ: maximum MCC, maximum g-mean, maximum recall with MCC above "
    f"{RECALL_OBJECTIVE_MIN_MCC}, minimum cost of missed fraud and reviews, or a number of alerts per day."
)
_REVIEW_COST_HELP = (
    "For --objective cost: the cost of reviewing one alert, in the amounts' currency.  "
    f"[default: {DEFAULT_REVIEW_COST}]"
)


@with_table_options(*ALL_TABLE_OPTIONS, *HISTORY_OPTIONS)
def run_command(
    files: FilesArgument,
    table_options: TableOptions,
    output_directory: Annotated[
        Path, typer.Option("--out", help="The model directory to write. An existing model there is replaced.")
    ],
    recipe: Annotated[Recipe, typer.Option(help=_RECIPE_HELP)] = "default",
    objective: Annotated[Objective, typer.Option(help=_OBJECTIVE_HELP)] = "mcc",
    review_cost: Annotated[float | None, typer.Option(help=_REVIEW_COST_HELP)] = None,
    alerts_per_day: Annotated[
        float | None, typer.Option(help="For --objective alerts-per-day: the target number of alerts.")
    ] = None,
    second_opinion: Annotated[
        SecondOpinionName, typer.Option(help="The anomaly detector that sets an alert's priority.")
    ] = "iforest",
    k_best: Annotated[int | None, typer.Option(help="Limit the second opinion to this many input features.")] = None,
    seed: Annotated[int, typer.Option(help="The random seed. The same rows and seed produce the same model.")] = 0,
    force: Annotated[
        bool, typer.Option("--force", help="Write the model even if it is no better than chance on validation rows.")
    ] = False,
    payload_path: PayloadPathOption = None,
) -> None:
    """Fit a model to labelled transactions, select θ on validation rows, and write a model directory."""
    # Invalid options are rejected here, before the slow imports.
    training_options = TrainingOptions(
        recipe=recipe,
        objective=objective,
        seed=seed,
        review_cost=review_cost,
        alerts_per_day=alerts_per_day,
        second_opinion=second_opinion,
        k_best=k_best,
        force=force,
    )
    from ...detector.model.storage import check_destination, save_model
    from ...offline.datasets.dataset import UNKNOWN
    from ...offline.datasets.loader import load_for_training
    from ...offline.inference.fields import describe_columns

    check_destination(output_directory)
    load_result = load_for_training(files, replace(table_options, payload_path=payload_path))
    print_stderr(*load_result.notes)
    print(describe_columns(load_result.column_usages), end="\n\n", flush=True)
    print_stderr(f"Training on {(load_result.dataset.labels != UNKNOWN).sum():,} rows…")

    from ...offline.training.trainer import train_model

    model = train_model(load_result.dataset, training_options)
    save_model(model, output_directory)
    print(_format_training_summary(model))
    print_stdout(f"Wrote model {model.id} to {output_directory}.")


def _format_training_summary(model: Model) -> str:
    training, validation, second_opinion = model.manifest.training, model.manifest.validation, model.manifest.opinion
    metrics = validation.metrics
    formatted = {name: "n/a" if value is None else f"{value:.3f}" for name, value in metrics.items()}
    fraud_count = sum(validation.fraud)
    prediction_count = fraud_count + sum(validation.legitimate)
    priority_note = (
        "It separates frauds among validation alerts, so alerts that it agrees with get high priority."
        if second_opinion.is_trusted
        else "It does not clearly separate frauds among validation alerts, so it will not raise any alert's priority."
    )
    return (
        f"Trained on {training.row_count:,} rows, of which {training.fraud_count:,} are frauds.\n"
        f"Validation method: {format_validation_method(validation.start_time)}.\n"
        f"θ = {model.threshold:.9g}, chosen for {validation.objective} "
        f"on {prediction_count:,} out-of-sample predictions:\n"
        f"  {metrics['tp']:,} of {fraud_count:,} frauds caught, {metrics['fp']:,} false alarms\n"
        f"  precision {formatted['precision']}, recall {formatted['recall']}, MCC {formatted['mcc']}\n"
        f"  average precision {formatted['average_precision']}, ROC AUC {formatted['roc_auc']}\n"
        f"Second opinion: {second_opinion.kind}. {priority_note}"
    )
