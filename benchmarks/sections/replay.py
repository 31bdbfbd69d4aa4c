"""The throughput of `replay --speed max` on the full table, into a new topic for each run.

Sending is timed from when the broker first stores records until the command has exited. The whole command also starts
Python, reads the file and connects to the broker.
"""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from ..harness.context import BenchmarkContext
from ..harness.errors import BenchmarkError
from ..harness.processes import ResourceUsage, time_fraudline
from ..harness.report import Table, format_median, format_min_target, format_number
from ..harness.trials import run_repeated

MIN_EVENTS_PER_SECOND = 200_000


def measure_replay(context: BenchmarkContext, repeat_count: int) -> Iterator[Table]:
    """Replay the table `repeat_count` times, after one warm-up run."""
    event_count = len(context.inputs.frame)
    _time_replay(context)
    results = run_repeated(repeat_count, "replay", lambda: _time_replay(context))
    send_rates = [event_count / (usage.ended_at - first_record_at) for first_record_at, usage in results]
    overall_rates = [event_count / usage.seconds for _, usage in results]
    cpu_rate = format_number(event_count / median(usage.cpu_seconds for _, usage in results))
    yield Table(
        f"`replay --speed max` of {event_count:,} rows.",
        ["", "Events/s", "Events per CPU-second", "Target"],
        [
            ["From the first record", format_median(send_rates), "", _format_target(send_rates)],
            ["The whole command", format_median(overall_rates), cpu_rate, _format_target(overall_rates)],
        ],
    )


def _format_target(rates: list[float]) -> str:
    return format_min_target(median(rates), MIN_EVENTS_PER_SECOND, "/s")


def _time_replay(context: BenchmarkContext) -> tuple[float, ResourceUsage]:
    """Return the time at which the broker first stored records, and the command's resource usage."""
    with context.services.create_namespace() as cluster, ThreadPoolExecutor(1) as executor:
        has_burst = context.services.create_burst_detector()
        arguments = ("replay", context.inputs.csv_path, "--speed", "max")
        future = executor.submit(time_fraudline, *arguments, settings=cluster.settings)
        while not has_burst() and not future.done():
            time.sleep(0.002)
        first_record_at, usage = time.monotonic(), future.result()
    if first_record_at > usage.ended_at:
        raise BenchmarkError("The replay exited before any write by the broker was detected.")
    return first_record_at, usage
