"""The CPU usage of a worker that has scored some traffic and is now idle."""

import time
from collections.abc import Iterator
from statistics import median

from fraudline.stream.kafka.lag import GroupObserver

from ..harness.backlog import Backlog
from ..harness.context import BenchmarkContext
from ..harness.processes import FRAUDLINE, BackgroundProcess, get_cpu_seconds
from ..harness.report import Table, format_max_target, format_median
from ..harness.trials import run_repeated

TRIAL_SECONDS = 5
MAX_CPU_PERCENT = 2


def measure_idle_cpu(context: BenchmarkContext, repeat_count: int) -> Iterator[Table]:
    """Measure one idle worker over `repeat_count` intervals."""
    with context.services.create_namespace() as cluster:
        Backlog(cluster, context.inputs.generate_events(context.scale_count(140_000)))
        with BackgroundProcess([FRAUDLINE, "detect", "--model", context.model_directory], cluster.settings) as worker:
            with GroupObserver(cluster) as observer:
                worker.wait_until(lambda: not observer.fetch_total_lag(), interval_seconds=0.2)
            time.sleep(2)  # Let the last counts reach Redis.
            percentages = run_repeated(repeat_count, "idle", lambda: _measure_cpu_percent(worker))
    yield Table(
        f"Intervals of {TRIAL_SECONDS} s without traffic.",
        ["", "% of a core", "Target"],
        [["An idle worker", format_median(percentages), format_max_target(median(percentages), MAX_CPU_PERCENT, "%")]],
    )


def _measure_cpu_percent(worker: BackgroundProcess) -> float:
    cpu_before = get_cpu_seconds(worker.child.pid)
    time.sleep(TRIAL_SECONDS)
    worker.check_running()
    return (get_cpu_seconds(worker.child.pid) - cpu_before) / TRIAL_SECONDS * 100
