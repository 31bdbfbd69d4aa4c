"""`score` on the Fraud Detection Handbook's simulated transactions, and one week of them as live events."""

from collections.abc import Iterator
from dataclasses import astuple
from datetime import date

import polars as pl

from fraudline.cli.output import print_stderr

from ..harness.errors import BenchmarkError
from ..harness.processes import time_fraudline
from ..harness.report import Table, format_max_target, format_median, format_number
from .context import HistoryContext
from .worker_run import run_worker
from .workload import Workload

MAX_SCORE_SECONDS = 15
SCORE_RUN_COUNT = 3
WEEK_START, WEEK_END = date(2018, 8, 8), date(2018, 8, 15)  # the test week of the book's first fold; END is exclusive
WEEK_ALERT_RATE = 0.1


def measure_scoring(context: HistoryContext) -> Iterator[Table]:
    """Time the whole `score` command on the whole file."""
    assert context.handbook_path
    output_path = context.temporary_directory / "scores.csv"
    arguments = ("score", context.handbook_path, "--model", context.handbook_model_directory, "--out", output_path)
    usages = []
    for run_number in range(1, SCORE_RUN_COUNT + 1):
        print_stderr(f"Scoring, run {run_number} of {SCORE_RUN_COUNT}")
        usages.append(time_fraudline(*arguments))
    row_count = pl.scan_parquet(context.handbook_path).select(pl.len()).collect().item()
    if (scored_count := pl.read_csv(output_path)["probability"].count()) != row_count:
        raise BenchmarkError(f"`fraudline score` wrote {scored_count:,} probabilities for {row_count:,} rows.")
    seconds = sorted(usage.seconds for usage in usages)
    target = format_max_target(seconds[SCORE_RUN_COUNT // 2], MAX_SCORE_SECONDS, " s")
    megabytes = format_number(max(usage.peak_megabytes for usage in usages))
    yield Table(
        f"`fraudline score` on the Handbook's simulated transactions, to CSV: the median of {SCORE_RUN_COUNT} runs.",
        ["Rows", "Seconds", "Target", "Peak MB"],
        [[f"{row_count:,}", format_median(seconds), target, megabytes]],
    )


def compare_week(context: HistoryContext) -> Iterator[Table]:
    """Import the rows before the week, and drain the week as live events. Keyed by card, no alert may differ."""
    assert context.handbook_path
    frame = pl.read_parquet(context.handbook_path).filter(pl.col("TX_DATETIME") < WEEK_END)
    retained_row_count = len(frame.filter(pl.col("TX_DATETIME") < WEEK_START))
    model_directory = context.handbook_model_directory
    print_stderr(f"Scoring {len(frame):,} rows")
    workload = Workload(model_directory, frame, retained_row_count, len(frame) - retained_row_count)
    # The low threshold compares the probabilities of many more events.
    thresholds = (workload.model.threshold, workload.find_threshold(workload.backlog_rows, WEEK_ALERT_RATE))
    is_tied = frame[retained_row_count:].select(workload.card_name, "TX_DATETIME").is_duplicated()
    runs = {}
    for key_name in (workload.card_name, workload.id_name):
        for threshold in thresholds:
            with run_worker(context.services, workload, key_name, threshold) as run:
                runs[key_name, threshold] = run
    yield Table(
        f"The {len(workload.backlog_rows):,} simulated transactions of the Handbook's week from {WEEK_START}, as a "
        "backlog of live events in Kafka. Earlier rows were imported. The first θ is the model's. "
        f"{is_tied.sum():,} rows share their card and second with another; only the card key keeps their order.",
        ["Record key", "θ", "Alerts of `score`", "Missing", "Extra", "With another probability", "Late events"],
        [
            [
                key_name,
                format_number(threshold),
                *(f"{count:,}" for count in (*astuple(run.alerts), run.late_event_count)),
            ]
            for (key_name, threshold), run in runs.items()
        ],
    )
    for threshold in thresholds:
        runs[workload.card_name, threshold].alerts.check_equality()
