"""One worker's restore time, drain rate, memory and latency with a large history, and the cost of a hot card."""

import time
from collections.abc import Iterator

import numpy as np

from fraudline.cli.output import print_stderr
from fraudline.detector.arrays import Floats, Integers
from fraudline.detector.history.events import TICKS_PER_SECOND
from fraudline.detector.schema import DAY

from ..harness.inputs import encode_records
from ..harness.latency_probe import LatencyProbe, LoadProfile
from ..harness.report import Table, format_max_target, format_min_target, format_number
from .context import HistoryContext
from .synthetic import generate_hot_card_tables
from .worker_run import WorkerRun, run_worker, set_threshold
from .workload import Workload

MIN_EVENTS_PER_SECOND, MAX_MEGABYTES, MAX_RESTORE_SECONDS, MAX_P99_MS = 100_000, 1500, 20, 50
TIMED_EVENTS_PER_SECOND, WARMUP_EVENTS_PER_SECOND = 50, 500
LATENCY_ALERT_RATE = 0.1
THRESHOLD_DELAY_SECONDS = 1  # a worker polls the threshold four times a second
HOT_CARD_INTERVAL = 6


def measure_worker(context: HistoryContext) -> Iterator[Table]:
    """Restore the population, drain its backlog, and then send events at a low rate, all with one process."""
    workload = context.population
    with run_worker(context.services, workload, workload.card_name) as run:
        run.alerts.check_equality()
        context.worker_events_per_second = rate = run.events_per_second
        latencies_ms = _measure_latencies(run, workload, context.latency_seconds)
        megabytes = run.process.get_peak_megabytes()
    p50_ms, p99_ms = np.percentile(latencies_ms, (50, 99)).tolist()
    start_seconds = run.seconds_until_assigned
    measurements = [
        ("Restore, s", run.restore_seconds, format_max_target(run.restore_seconds, MAX_RESTORE_SECONDS)),
        ("From the launch to the assignment, s", start_seconds, ""),
        ("Drain, events/s", rate, format_min_target(rate, MIN_EVENTS_PER_SECOND)),
        ("Drain, events per CPU-second", run.event_count / run.drain_cpu_seconds, ""),
        ("Peak resident memory, MB", megabytes, format_max_target(megabytes, MAX_MEGABYTES)),
        ("From send to alert, p50, ms", p50_ms, ""),
        ("From send to alert, p99, ms", p99_ms, format_max_target(p99_ms, MAX_P99_MS)),
        ("From send to alert, worst, ms", latencies_ms.max(), ""),
    ]
    yield Table(
        f"One worker on synthetic traffic: {workload.count_retained_cards():,} cards, "
        f"{len(workload.retained_rows) * workload.copy_count:,} retained events and "
        f"{len(workload.history.list_fraud_rows()) * workload.copy_count:,} frauds, with one entity and the default "
        f"windows. It drained {run.event_count:,} events keyed by card, and their {run.alerts.expected_count:,} alerts "
        f"equal those of `score`. Then {len(latencies_ms):,} alerts were timed at {TIMED_EVENTS_PER_SECOND} events/s.",
        ["Measurement", "Value", "Target"],
        [[name, format_number(value), target] for name, value, target in measurements],
    )


def measure_hot_card(context: HistoryContext) -> Iterator[Table]:
    """Drain the same 20 days of traffic twice: as generated, and with one event in HOT_CARD_INTERVAL on one card."""
    tables = generate_hot_card_tables(context.hot_card_event_count, HOT_CARD_INTERVAL)
    rows = []
    for description, frame in zip(("As generated", "With the hot card"), tables, strict=True):
        print_stderr(f"{description}: scoring {len(frame):,} rows")
        workload = Workload(context.model_directory, frame, len(frame) // 2, len(frame) // 3)
        with run_worker(context.services, workload, workload.card_name) as run:
            run.alerts.check_equality()
            megabytes = run.process.get_peak_megabytes()
        counts = (_count_busiest_card_events(workload), run.event_count, run.alerts.expected_count)
        values = (run.events_per_second, run.event_count / run.drain_cpu_seconds, megabytes)
        rows.append([description, *(f"{count:,}" for count in counts), *map(format_number, values)])
    yield Table(
        f"Synthetic traffic in which one event in {HOT_CARD_INTERVAL} is moved to one card, at the same merchants. "
        "The alerts equal those of `score`.",
        ["Traffic", "Busiest card's 30 days", "Events", "Alerts", "Events/s", "Events per CPU-second", "Peak MB"],
        rows,
    )


def _count_busiest_card_events(workload: Workload) -> int:
    """Return the most events that one card has in the 30 days before the backlog."""
    times = workload.history.times[workload.retained_rows]
    rows = workload.retained_rows[times > times[-1] - 30 * DAY * TICKS_PER_SECOND]
    return int(workload.history.key_texts[0].gather(rows).unique_counts().to_numpy().max())


def _measure_latencies(run: WorkerRun, workload: Workload, duration_seconds: float) -> Floats:
    """Warm the broker up with every copy of the rows after the backlog, then time one copy of the following rows."""
    warmup_profile = LoadProfile(WARMUP_EVENTS_PER_SECOND, duration_seconds / 2, 0)
    timed_profile = LoadProfile(TIMED_EVENTS_PER_SECOND, duration_seconds, 0)
    warmup_row_count = round(WARMUP_EVENTS_PER_SECOND * warmup_profile.duration_seconds / workload.copy_count)
    rows = np.arange(workload.backlog_rows[-1] + 1, len(workload.probabilities))
    rows = rows[: warmup_row_count + round(TIMED_EVENTS_PER_SECOND * duration_seconds)]
    threshold = workload.find_threshold(rows[warmup_row_count:], LATENCY_ALERT_RATE)
    set_threshold(run.cluster, threshold)
    time.sleep(THRESHOLD_DELAY_SECONDS)
    probe = LatencyProbe(run.cluster)

    def send_rows(profile: LoadProfile, rows: Integers, copy_count: int) -> Floats:
        events = workload.build_events(rows, copy_count)
        print_stderr(f"Sending {len(events):,} events at {profile}")
        keys, ids = events[workload.card_name].to_list(), events[workload.id_name].to_list()
        should_alert = workload.probabilities[rows].repeat(copy_count) > threshold
        return probe.measure_latencies(profile, encode_records(events), keys, ids, should_alert)

    send_rows(warmup_profile, rows[:warmup_row_count], workload.copy_count)
    latencies_ms = send_rows(timed_profile, rows[warmup_row_count:], 1)
    probe.close()
    return latencies_ms
