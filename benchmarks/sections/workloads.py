"""The worker's throughput on workloads that it was not tuned for, and its memory as the backlog grows."""

import contextlib
from collections.abc import Iterator
from functools import partial

from ..harness.backlog import Backlog
from ..harness.context import BACKLOG_EVENTS, BenchmarkContext
from ..harness.drain_measurement import (
    DRAIN_HEADER,
    Worker,
    compute_median_throughput,
    format_drain_cells,
    measure_drain,
)
from ..harness.report import Table, format_number
from ..harness.trials import run_interleaved

EVENT_COUNT = 500_000
ALL_ALERTS_EVENT_COUNT = 100_000
BASELINE = "The baseline: 12 partitions"


def measure_workloads(context: BenchmarkContext, repeat_count: int) -> Iterator[Table]:
    """Drain `repeat_count` times with varied partition counts, models, dead-letter rates and thresholds."""
    services, worker = context.services, Worker(context.model_directory)
    events = context.inputs.generate_events(context.scale_count(EVENT_COUNT))
    deep_forest_worker = Worker(context.train_on_day_one("paper"))
    all_alerts_worker = Worker(context.model_directory, threshold=0)
    with contextlib.ExitStack() as stack:

        def create_backlog(partition_count: int = 12, corruption_interval: int | None = None) -> Backlog:
            return Backlog(stack.enter_context(services.create_namespace(partition_count)), events, corruption_interval)

        backlog, run_drain = create_backlog(), partial(measure_drain, services)
        trials = {
            BASELINE: partial(run_drain, backlog, worker),
            "1 partition": partial(run_drain, create_backlog(1), worker),
            "48 partitions": partial(run_drain, create_backlog(48), worker),
            "A deep forest (`--recipe paper`)": partial(run_drain, backlog, deep_forest_worker),
            "10% dead letters": partial(run_drain, create_backlog(corruption_interval=10), worker),
            "θ = 0": partial(run_drain, backlog, all_alerts_worker, context.scale_count(ALL_ALERTS_EVENT_COUNT)),
        }
        trials[BASELINE]()  # Warm up the broker.
        results_by_name = run_interleaved(repeat_count, trials)
    baseline_throughput = compute_median_throughput(results_by_name[BASELINE])
    rows = []
    for name, results in results_by_name.items():
        percentage = compute_median_throughput(results) / baseline_throughput * 100
        rows.append([name, *format_drain_cells(results), f"{format_number(percentage)}%"])
    yield Table(
        "One worker on other backlogs. Half of the dead letters are truncated, and half have text in a numeric field.",
        ["", *DRAIN_HEADER, "Of the baseline speed"],
        rows,
    )


def measure_memory(context: BenchmarkContext, repeat_count: int) -> Iterator[Table]:
    """Drain increasingly long suffixes of the shared backlog, `repeat_count` times each."""
    run_drain = partial(measure_drain, context.services, context.backlog, Worker(context.model_directory))
    event_counts = [context.scale_count(BACKLOG_EVENTS // divisor) for divisor in (100, 10, 4, 1)]
    results_by_count = run_interleaved(repeat_count, {count: partial(run_drain, count) for count in event_counts})
    rows = [format_drain_cells(results) for results in results_by_count.values()]
    yield Table("One worker on increasingly long backlogs.", DRAIN_HEADER, rows)
