"""Startup times, with bytecode and numba's kernels cached as they are after a first run.

The worker is timed from its launch until it has committed an existing backlog of less than one batch. That includes
joining the group, although the target does not require it to.
"""

from collections.abc import Iterator
from statistics import median

from ..harness.backlog import Backlog
from ..harness.context import MIN_EVENTS, BenchmarkContext
from ..harness.drain_measurement import Worker, measure_drain
from ..harness.processes import time_fraudline
from ..harness.report import Table, format_max_target, format_median
from ..harness.trials import run_interleaved

HELP, THRESHOLD, WORKER = "`fraudline --help`", "`fraudline threshold`", "A worker, to its first batch committed"
MAX_SECONDS = {HELP: 0.3, THRESHOLD: 0.3, WORKER: 3}


def measure_startup(context: BenchmarkContext, repeat_count: int) -> Iterator[Table]:
    """Start two short commands and a worker `repeat_count` times, after one warm-up run."""
    with context.services.create_namespace() as cluster:
        backlog, worker = Backlog(cluster, context.inputs.generate_events(MIN_EVENTS)), Worker(context.model_directory)
        trials = {
            WORKER: lambda: measure_drain(context.services, backlog, worker).seconds_since_launch,
            HELP: lambda: time_fraudline("--help").seconds,
            THRESHOLD: lambda: time_fraudline("threshold", settings=cluster.settings).seconds,
        }
        run_interleaved(1, trials)
        seconds = run_interleaved(repeat_count, trials)
    rows = [
        [name, format_median(seconds[name]), format_max_target(median(seconds[name]), target, " s")]
        for name, target in MAX_SECONDS.items()
    ]
    yield Table("Startup. The worker's time includes joining its group.", ["", "Seconds", "Target"], rows)
