"""Every command and Python call on a small table, on the full table, and on ten times as many rows.

A command is timed until it exits or, if it keeps running, until it prints the expected output. The commands that read
Kafka or Redis run after a worker has scored the replayed table. The Python calls get a polars frame, in a process that
has made them before.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import polars as pl

from fraudline.cli.output import print_stderr
from fraudline.replay import api
from fraudline.stream.kafka.lag import GroupObserver
from fraudline.stream.kafka.topic_reader import TopicReader

from ..harness.context import BenchmarkContext
from ..harness.processes import FRAUDLINE, BackgroundProcess, ResourceUsage, time_fraudline, time_until_output
from ..harness.report import Table, format_max_target, format_median, format_number
from ..harness.trials import run_interleaved

type Measurement = ResourceUsage | float  # a float is a duration in seconds
type Measurements = Iterator[tuple[str, Measurement]]
type Scenario = Callable[[BenchmarkContext, pl.DataFrame, Path], Measurements]


def measure_commands(context: BenchmarkContext, repeat_count: int) -> Iterator[Table]:
    """Time the short commands and the Python API `repeat_count` times at each input size."""
    yield _compare_sizes(context, repeat_count, "Commands on files.", _time_file_commands)
    yield _compare_sizes(context, repeat_count, "Commands on Kafka and Redis.", _time_service_commands)
    yield _compare_sizes(context, repeat_count, "Python calls.", _time_api_calls)
    time_services = partial(time_until_output, "FRAUDLINE_REDIS", "services", "--redis-port=0")
    trials = {
        "`services`": partial(time_services, "--kafka-port=0", "--temporary"),
        "`services --embedded`": partial(time_services, "--embedded"),
    }
    rows = [[name, format_median(seconds)] for name, seconds in run_interleaved(repeat_count, trials).items()]
    if context.inputs.is_ccfd:
        usages = [time_fraudline("data", "fetch", "--out", context.inputs.data_path) for _ in range(repeat_count)]
        rows.append(["`data fetch`, with the file already there", format_median(usage.seconds for usage in usages)])
    yield Table("Commands that take no table, until they are ready.", ["", "Seconds"], rows)


def measure_long_commands(context: BenchmarkContext, repeat_count: int) -> Iterator[Table]:
    """Time the demo and the studies `repeat_count` times at each input size."""
    yield _compare_sizes(context, repeat_count, "The commands that take minutes.", _time_long_commands)


def _compare_sizes(context: BenchmarkContext, repeat_count: int, caption: str, scenario: Scenario) -> Table:
    tables = context.inputs.tables_by_size
    list(scenario(context, *tables[0]))  # Warm up the caches.
    results: dict[str, list[list[Measurement]]] = {}
    for repeat_index in range(repeat_count):
        for size_index, (frame, csv_path) in enumerate(tables):
            for name, measurement in scenario(context, frame, csv_path):
                print_stderr(f"  {repeat_index + 1}/{repeat_count} {name}, {len(frame):,} rows")
                results.setdefault(name, [[] for _ in tables])[size_index].append(measurement)
    header = ["", *(f"{len(frame):,} rows" for frame, _ in tables), "Growth for 10× the rows", "Target"]
    rows = [_format_row(name, runs_by_size) for name, runs_by_size in results.items()]
    return Table(f"{caption} Seconds, and peak memory.", header, rows)


def _format_row(name: str, runs_by_size: list[list[Measurement]]) -> list[str]:
    cells, medians = [], []
    for runs in runs_by_size:
        seconds = [run.seconds if isinstance(run, ResourceUsage) else run for run in runs]
        megabytes = [run.peak_megabytes for run in runs if isinstance(run, ResourceUsage)]
        cells.append(format_median(seconds, " s") + (f", {format_number(max(megabytes))} MB" if megabytes else ""))
        medians.append(median(seconds))
    growth = medians[-1] / medians[-2]
    return [name, *cells, f"{format_number(growth)}×", format_max_target(growth, 10, "×")]


def _time_file_commands(context: BenchmarkContext, frame: pl.DataFrame, csv_path: Path) -> Measurements:
    directory, model_option = context.temporary_directory, ("--model", context.model_directory)
    time_backtest = partial(time_fraudline, "backtest", csv_path, *model_option, "--day", 2)
    generated_path = directory / "generated.csv"
    yield "`data generate`", time_fraudline("data", "generate", "--rows", len(frame), "--out", generated_path)
    yield "`train`", time_fraudline("train", csv_path, "--out", directory / "sized-model")
    yield "`score`", time_fraudline("score", csv_path, *model_option, "--out", directory / "scores.csv")
    yield "`backtest --day 2`", time_backtest()
    yield "`backtest --day 2 --report`", time_backtest("--report", directory / "report.html")


def _time_service_commands(context: BenchmarkContext, frame: pl.DataFrame, csv_path: Path) -> Measurements:
    labels = frame.select(id=pl.format(f"{csv_path.stem}-{{}}", pl.int_range(pl.len()) + 1), fraud="Class")
    model_option = ("--model", context.model_directory)
    with context.services.create_namespace() as cluster:
        time_until_exit = partial(time_fraudline, settings=cluster.settings)
        time_until_text = partial(time_until_output, settings=cluster.settings)
        yield "`replay`", time_until_exit("replay", csv_path)
        with (
            GroupObserver(cluster) as observer,
            BackgroundProcess([FRAUDLINE, "detect", *model_option], cluster.settings) as worker,
        ):
            seconds = worker.wait_until(lambda: not observer.fetch_total_lag(), interval_seconds=0.1)
            yield "`detect`, from launch to no lag", seconds
        with TopicReader(cluster, "alerts") as reader:
            alert_count = sum(1 for _ in reader.read_messages())
        yield "`alerts --from-start`", time_until_text(" > θ ", "alerts", "--from-start", min_count=alert_count)
        yield "`threshold --preview`", time_until_exit("threshold", 0.1, "--preview")
        yield "`dead-letters`", time_until_exit("dead-letters")
        yield "`labels`, one for each row", time_until_exit("labels", context.inputs.write_csv("labels", labels))
        yield "`labels --export`", time_until_exit("labels", "--export", context.temporary_directory / "exported.csv")
        yield "`status`", time_until_exit("status")
        yield "`dashboard`, until it listens", time_until_text("http://", "dashboard", "--port", 0)
        yield "`backtest --day 2 --bus`", time_until_exit("backtest", csv_path, *model_option, "--day", 2, "--bus")


def _time_api_calls(context: BenchmarkContext, frame: pl.DataFrame, _: Path) -> Measurements:
    model = api.load_model(context.model_directory)
    calls: dict[str, Callable[[], object]] = {
        "`load_model`": partial(api.load_model, context.model_directory),
        "`score`": partial(api.score, model, frame),
        "`backtest`, day 2": partial(api.backtest, model, frame, day=2),
    }
    for name, call in calls.items():
        started_at = time.perf_counter()
        call()
        yield name, time.perf_counter() - started_at


def _time_long_commands(context: BenchmarkContext, _: pl.DataFrame, csv_path: Path) -> Measurements:
    yield "`demo --speed max`", time_fraudline("demo", "--data", csv_path, "--speed", "max")
    for study in ("ae-prf", "one-class"):
        # The directory must be new, or the study would resume from an earlier run.
        output_directory = context.temporary_directory / f"study-{time.monotonic_ns()}"
        yield f"`study {study} --quick`", time_fraudline("study", study, csv_path, "--quick", "--out", output_directory)
