"""`fraudline study`: reproduces the tables of a paper."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ...offline.io.options import TableOptions
from ..options.common import JsonOption
from ..options.table import ALL_TABLE_OPTIONS, FilesArgument, with_table_options
from ..output import print_json, print_stderr, print_stdout

if TYPE_CHECKING:
    from ...offline.studies.report import StudyReport
    from ...offline.studies.splits import StudyDataset

AE_PRF_RUN_COUNT = 10
ONE_CLASS_RUN_COUNT = 5
QUICK_RUN_COUNT = 3

app = typer.Typer(help="Reproduce a paper's tables, and compare with its published results.", no_args_is_help=True)

OutputDirectoryOption = Annotated[
    Path, typer.Option("--out", help="The output directory. An interrupted study resumes from its contents.")
]
QuickOption = Annotated[
    bool, typer.Option("--quick", help="Train on a sample, with fewer runs, to finish within five minutes.")
]


def _make_runs_option(description: str, default_count: int) -> object:
    help_text = f"{description}  [default: {default_count}, or {QUICK_RUN_COUNT} with --quick]"
    return typer.Option("--runs", min=1, help=help_text)


@app.command("ae-prf")
@with_table_options(*ALL_TABLE_OPTIONS)
def reproduce_ae_prf(
    files: FilesArgument,
    table_options: TableOptions,
    run_count: Annotated[
        int | None, _make_runs_option("The number of runs for the sweep and Table 1.", AE_PRF_RUN_COUNT)
    ] = None,
    comparison_run_count: Annotated[
        int,
        typer.Option("--comparison-runs", min=0, help="The number of runs for Tables 2 to 4, which are far slower."),
    ] = 1,
    protocol: Annotated[
        Literal["fixed", "fresh", "both"],
        typer.Option(help="Use the paper's fixed split, or a new split for each run."),
    ] = "both",
    is_quick: QuickOption = False,
    output_directory: OutputDirectoryOption = Path("study-ae-prf"),
    as_json: JsonOption = False,
) -> None:
    """An autoencoder with a probabilistic random forest (Lin and Jiang, 2021): the sweep of θ, and Tables 1 to 4."""
    dataset = _load_study_dataset(files, table_options, is_quick)

    from ...offline.studies.ae_prf.plan import StudyPlan
    from ...offline.studies.ae_prf.study import run_ae_prf_study

    run_count = run_count or (QUICK_RUN_COUNT if is_quick else AE_PRF_RUN_COUNT)
    plan = StudyPlan(("fixed", "fresh") if protocol == "both" else (protocol,), run_count, comparison_run_count)
    report, extra_files = run_ae_prf_study(dataset, plan, output_directory, print_stderr)
    _write_study_outputs(report, extra_files, output_directory, files, as_json)


@app.command("one-class")
@with_table_options(*ALL_TABLE_OPTIONS)
def reproduce_one_class(
    files: FilesArgument,
    table_options: TableOptions,
    run_count: Annotated[int | None, _make_runs_option("The number of splits to average.", ONE_CLASS_RUN_COUNT)] = None,
    k_best: Annotated[int, typer.Option(min=1, help="The number of input features for every method.")] = 10,
    is_quick: QuickOption = False,
    output_directory: OutputDirectoryOption = Path("study-one-class"),
    as_json: JsonOption = False,
) -> None:
    """Four anomaly detectors against four classifiers (Zhang et al., 2022), scored for both classes."""
    dataset = _load_study_dataset(files, table_options, is_quick)

    from ...offline.studies.one_class.study import run_one_class_study

    run_count = run_count or (QUICK_RUN_COUNT if is_quick else ONE_CLASS_RUN_COUNT)
    report = run_one_class_study(dataset, run_count, k_best, output_directory, print_stderr)
    _write_study_outputs(report, {}, output_directory, files, as_json)


def _load_study_dataset(files: list[Path], table_options: TableOptions, is_quick: bool) -> StudyDataset:
    from ...offline.datasets.loader import load_for_training
    from ...offline.studies.splits import make_study_dataset

    load_result = load_for_training(files, table_options)
    print_stderr(*load_result.notes)
    return make_study_dataset(load_result.dataset, is_quick)


def _write_study_outputs(
    report: StudyReport,
    extra_files: Mapping[str, bytes],
    output_directory: Path,
    input_paths: list[Path],
    as_json: bool,
) -> None:
    """Write `report` and `extra_files` to `output_directory`, without overwriting `input_paths`, and print `report`."""
    from ...offline.io.writers import open_atomic_output

    markdown = report.to_markdown()
    contents_by_name = {"tables.md": markdown.encode(), **extra_files}
    for name, contents in contents_by_name.items():
        with open_atomic_output(output_directory / name, input_paths) as file:
            file.write(contents)
    if as_json:
        print_json(report)
    else:
        print_stdout(*markdown.splitlines())
    print_stderr(f"Wrote {', '.join(contents_by_name)} to {output_directory}.")
