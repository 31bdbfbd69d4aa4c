"""`fraudline score`: scores files without Kafka or Redis."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from ...detector.decisions.threshold import validate_threshold
from ...offline.io.options import TableOptions
from ..options.common import ModelDirectoryOption, PayloadPathOption
from ..options.table import COLUMN_OPTIONS, READER_OPTIONS, FilesArgument, with_table_options
from ..output import print_stderr


@with_table_options(*READER_OPTIONS, *COLUMN_OPTIONS, "labels")
def run_command(
    files: FilesArgument,
    model_directory: ModelDirectoryOption,
    table_options: TableOptions,
    threshold: Annotated[
        float | None, typer.Option(metavar="θ", help="Alert above this probability. Default: the model's θ.")
    ] = None,
    output_path: Annotated[
        Path | None,
        typer.Option("--out", metavar="FILE", help="The output file: CSV, or `.parquet`. Default: standard output."),
    ] = None,
    with_features: Annotated[bool, typer.Option("--features", help="Add a column for each history feature.")] = False,
    payload_path: PayloadPathOption = None,
) -> None:
    """Score files, and write id, probability, anomaly_score and alert, in input order.

    A model with history features also reads the earlier rows and their labels, even outside --day.
    """
    from ...offline.formatting import format_count
    from ...offline.io.writers import check_output_path, write_table
    from ...offline.scoring import list_feature_columns, load_model_and_dataset, score_table

    if threshold is not None:
        validate_threshold(threshold, "--threshold")
    if output_path:
        check_output_path(output_path, [*files, table_options.labels, *model_directory.glob("*")])
    table_options = replace(table_options, payload_path=payload_path)
    model, load_result = load_model_and_dataset(model_directory, files, table_options, labelled=False)
    if threshold is None:
        threshold = model.threshold
    scores = score_table(model, load_result.dataset, threshold)
    alert_count = int(scores["alert"].sum())
    print_stderr(*load_result.notes, f"{format_count(alert_count, 'alert')} above the threshold {threshold:.9g}.")
    if with_features:
        scores = scores.with_columns(list_feature_columns(load_result))
        if not model.schema.history:
            print_stderr("--features adds no column, because the model was trained without --card.")
    write_table(scores, output_path)
