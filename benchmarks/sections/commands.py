"""Commands that have individual targets: backtests, training, the demo, and training and scoring a wide table."""

from collections.abc import Iterator
from functools import partial
from statistics import median

from fraudline.detector.model.storage import load_model
from fraudline.offline.datasets.events import load_events
from fraudline.offline.datasets.synthetic import WIDE_COLUMN_COUNT

from ..harness.backlog import Backlog
from ..harness.context import BenchmarkContext
from ..harness.drain_measurement import (
    DRAIN_HEADER,
    Worker,
    compute_median_throughput,
    format_drain_cells,
    measure_drain,
)
from ..harness.processes import ResourceUsage, time_fraudline, time_until_output
from ..harness.report import Table, format_max_target, format_median, format_min_target, format_number
from ..harness.trials import run_interleaved, run_repeated

USAGE_HEADER = ("", "Seconds", "CPU-seconds", "Peak MB", "Target")


def measure_backtest(context: BenchmarkContext, repeat_count: int) -> Iterator[Table]:
    """Time a backtest of day 2 `repeat_count` times, with and without the report."""
    csv_path, report_path = context.inputs.csv_path, context.temporary_directory / "report.html"
    run_backtest = partial(time_fraudline, "backtest", csv_path, "--model", context.model_directory, "--day", 2)
    run_with_report = partial(run_backtest, "--report", report_path)
    run_with_report()  # Warm up numba's and matplotlib's caches.
    results = run_interleaved(repeat_count, {"`backtest`": run_backtest, "`backtest --report`": run_with_report})
    rows = [
        _format_usage_row(name, usages, max_seconds)
        for (name, usages), max_seconds in zip(results.items(), (3, 6), strict=True)
    ]
    yield Table("A backtest of day 2, from the plain CSV.", USAGE_HEADER, rows)


def measure_training(context: BenchmarkContext, repeat_count: int) -> Iterator[Table]:
    """Time training on the full table `repeat_count` times."""
    model_directory = context.temporary_directory / "full-model"
    trial = partial(time_fraudline, "train", context.inputs.csv_path, "--out", model_directory)
    row = _format_usage_row("`train`", run_repeated(repeat_count, "`train`", trial), max_seconds=60, max_megabytes=2000)
    yield Table(f"Training on all {len(context.inputs.frame):,} rows.", USAGE_HEADER, [row])


def measure_demo(context: BenchmarkContext, repeat_count: int) -> Iterator[Table]:
    """Time the demo until its first alert, `repeat_count` times."""
    trial = partial(time_until_output, " > θ ", "demo", "--data", context.inputs.csv_path)
    seconds = run_repeated(repeat_count, "`demo`", trial)
    yield Table(
        "From launch to the first printed alert, including training.",
        ["", "Seconds", "Target"],
        [["`demo`", format_median(seconds), format_max_target(median(seconds), 45, " s")]],
    )


def measure_wide_table(context: BenchmarkContext, repeat_count: int) -> Iterator[Table]:
    """Train once on a wide synthetic table, then drain its rows `repeat_count` times."""
    row_count = context.scale_count(600_000)
    csv_path, model_directory = context.temporary_directory / "wide.csv", context.temporary_directory / "wide-model"
    time_fraudline("data", "generate", "--wide", "--rows", row_count, "--out", csv_path)
    usage = time_fraudline("train", csv_path, "--out", model_directory)
    yield Table(
        f"Training once on {row_count:,} synthetic rows of {WIDE_COLUMN_COUNT} columns, with text and missing values.",
        USAGE_HEADER,
        [_format_usage_row("`train`", [usage], max_seconds=300, max_megabytes=4000)],
    )
    with context.services.create_namespace() as cluster:
        backlog = Backlog(cluster, load_events([csv_path], schema=load_model(model_directory).schema).frame)
        trial = partial(measure_drain, context.services, backlog, Worker(model_directory))
        results = run_repeated(repeat_count, "Fraudline", trial)
    target = format_min_target(compute_median_throughput(results), 30_000, "/s")
    row = ["Fraudline", *format_drain_cells(results), target]
    yield Table("One worker draining the same rows.", ["", *DRAIN_HEADER, "Target"], [row])


def _format_usage_row(
    name: str, usages: list[ResourceUsage], max_seconds: float, max_megabytes: float | None = None
) -> list[str]:
    seconds = [usage.seconds for usage in usages]
    cpu_seconds = median(usage.cpu_seconds for usage in usages)
    peak_megabytes = max(usage.peak_megabytes for usage in usages)
    targets = format_max_target(median(seconds), max_seconds, " s")
    if max_megabytes:
        targets += f"; {format_max_target(peak_megabytes, max_megabytes, ' MB')}"
    return [name, format_median(seconds), format_number(cpu_seconds), format_number(peak_megabytes), targets]
