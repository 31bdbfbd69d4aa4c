"""`fraudline backtest`: evaluates a model and a threshold on labelled history."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...detector.errors import InputError
from ...offline.evaluation.objectives import DEFAULT_REVIEW_COST
from ...offline.io.options import TableOptions
from ...replay.backtest.options import GATE_METRICS, BacktestOptions, parse_days, parse_gates
from ...stream.settings import Settings
from ..options.common import JsonOption, ModelDirectoryOption
from ..options.option_group import OptionSpec, with_option_group
from ..options.settings import with_settings
from ..options.table import COLUMN_OPTIONS, LABEL_OPTIONS, READER_OPTIONS, FilesArgument, with_table_options
from ..output import print_json, print_stderr

if TYPE_CHECKING:
    from ...replay.backtest.results import BacktestSummary

_OPTION_SPECS = {
    "threshold": OptionSpec(float | None, "Alert above this probability. Default: the model's θ.", "θ"),
    "against_threshold": OptionSpec(float | None, "The θ of the --against model. Default: that model's θ.", "θ"),
    "review_cost": OptionSpec(
        float | None,
        f"The cost of reviewing one alert. Default: the cost used in training, else {DEFAULT_REVIEW_COST:g}.",
        "COST",
    ),
    "top_k": OptionSpec(
        int, "The number of alerts, or of cards, that can be reviewed per day.", "K", default=BacktestOptions.top_k
    ),
    "exclude_known_cards": OptionSpec(
        bool, "Leave out each day's cards with a fraud reported before that day, as if blocked.", default=False
    ),
    "include_trained": OptionSpec(bool, "Include the rows that a model was trained on.", default=False),
    "walk_forward": OptionSpec(bool, "Retrain periodically, with the model's training options.", default=False),
    "label_delay": OptionSpec(
        str,
        "The delay until a label is available: 7d, 12h, or a number of days. The model's own delay is the minimum.",
        "AGE",
        default="0",
    ),
    "retrain_every": OptionSpec(int, "The retraining interval of --walk-forward.", "DAYS", default=1),
    "train_window": OptionSpec(
        str | None, "With --walk-forward: train on only this much of the latest labelled rows, such as 7d.", "AGE"
    ),
    "fail_under": OptionSpec(
        list[str] | None,
        f"Exit with code 1 if METRIC is below VALUE or undefined. Repeatable. Metrics: {', '.join(GATE_METRICS)}.",
        "METRIC=VALUE",
    ),
}


def _build_backtest_options(
    label_delay: str, train_window: str | None, fail_under: list[str] | None, **other_options: Any
) -> BacktestOptions:
    return BacktestOptions(
        label_delay=parse_days(label_delay),
        train_window=None if train_window is None else parse_days(train_window),
        fail_under=parse_gates(fail_under or []),
        **other_options,
    )


@with_settings
@with_table_options(*READER_OPTIONS, *COLUMN_OPTIONS, *LABEL_OPTIONS, "card")
@with_option_group("backtest_options", _build_backtest_options, _OPTION_SPECS)
def run_command(
    files: FilesArgument,
    model_directory: ModelDirectoryOption,
    backtest_options: BacktestOptions,
    table_options: TableOptions,
    settings: Settings,
    baseline_directory: Annotated[
        Path | None, typer.Option("--against", metavar="DIR", help="Compare with this baseline model.")
    ] = None,
    use_kafka: Annotated[
        bool, typer.Option("--bus", help="Score through Kafka and a worker process, in a temporary namespace.")
    ] = False,
    as_json: JsonOption = False,
    alerts_path: Annotated[
        Path | None, typer.Option("--alerts", metavar="FILE", help="Write the alerts as CSV.")
    ] = None,
    report_path: Annotated[
        Path | None, typer.Option("--report", metavar="FILE.html", help="Write a self-contained HTML report.")
    ] = None,
) -> None:
    """Show what a model and θ would have caught on past days, and what it would have cost."""
    from ...offline.io.writers import check_output_path, write_csv
    from ...offline.scoring import load_model_and_dataset

    input_paths = [*files, table_options.labels, settings.kafka_config, *model_directory.glob("*")]
    if baseline_directory:
        input_paths += baseline_directory.glob("*")
    for output_path in filter(None, (alerts_path, report_path)):
        check_output_path(output_path, input_paths)
    if alerts_path and report_path and alerts_path.resolve() == report_path.resolve():
        raise InputError(f"--alerts and --report name the same file, {report_path}. Use two different paths.")
    table_options = replace(table_options, payload_path=settings.payload_path)
    model, load_result = load_model_and_dataset(model_directory, files, table_options, labelled=True)

    # These imports come last because `load_model_and_dataset` imports their dependencies while it parses the files.
    from ...detector.model.storage import load_model
    from ...replay.api import Backtest
    from ...replay.backtest.runner import run_backtest

    kafka_scorer = None
    if use_kafka:
        from ...replay.backtest.kafka_runner import score_through_kafka
        from ..background_command import run_in_background

        kafka_scorer = partial(score_through_kafka, settings=settings, launch=run_in_background)
    result = run_backtest(
        model,
        files,
        table_options,
        backtest_options,
        baseline=load_model(baseline_directory) if baseline_directory else None,
        kafka_scorer=kafka_scorer,
        load_result=load_result,
    )
    backtest = Backtest(result)
    if alerts_path:
        write_csv(backtest.alerts(), alerts_path)
    if report_path:
        backtest.save_report(report_path)
    _print_summary(backtest.summary, as_json)
    _exit_on_failed_gates(backtest.summary)


def _print_summary(summary: BacktestSummary, as_json: bool) -> None:
    from rich.console import Console

    from ...replay.report.terminal import print_summary

    print_stderr(*summary.reading)
    if as_json:
        if summary.notes:
            print_stderr(*summary.notes)
        print_json(summary)
    else:
        print_summary(summary, Console())


def _exit_on_failed_gates(summary: BacktestSummary) -> None:
    from ...replay.formatting import format_metric

    if failed_gates := [gate for gate in summary.gates if not gate.passed]:
        for gate in failed_gates:
            formatted_value = format_metric(gate.metric, gate.value)
            print_stderr(f"Failed: {gate.metric} is {formatted_value}, and must be at least {gate.floor:g}.")
        raise typer.Exit(1)
