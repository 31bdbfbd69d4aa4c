"""Runs one worker that restores a workload's history and drains its backlog.

The drain is timed from the log line that reports the assignment until the group's committed offsets reach the end.
"""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
import numpy as np
import polars as pl

from fraudline.cli.output import print_stderr
from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.kafka.topic_reader import TopicReader
from fraudline.stream.metrics.ledger import TotalsEntry, decode_entry
from fraudline.stream.redis.client import RedisClient
from fraudline.stream.redis.thresholds import ThresholdStore

from ..harness.commit_observer import CommitObserver
from ..harness.errors import BenchmarkError
from ..harness.processes import FRAUDLINE, BackgroundProcess, get_cpu_seconds
from ..harness.services import Services
from .workload import Workload, send_events

DEFAULT_ALERT_RATE = 0.002
PROBABILITY_TOLERANCE = 1e-9


@dataclass(frozen=True)
class AlertComparison:
    """How the published alerts differ from those of `score`."""

    expected_count: int
    missing_count: int
    extra_count: int  # includes repeated alerts
    misscored_count: int  # expected alerts that have another probability

    def check_equality(self) -> None:
        """Raise BenchmarkError unless `score` has alerts, and the published ones equal them."""
        if not self.expected_count or self.missing_count or self.extra_count or self.misscored_count:
            raise BenchmarkError(f"The alerts must equal those of `fraudline score`, and be at least one: {self}")


@dataclass(frozen=True)
class WorkerRun:
    """A worker that has drained its backlog, and is still running."""

    cluster: KafkaCluster
    process: BackgroundProcess
    restore_seconds: float  # as the worker logs it
    seconds_until_assigned: float  # from the launch
    event_count: int
    drain_seconds: float
    drain_cpu_seconds: float
    late_event_count: int
    alerts: AlertComparison

    @property
    def events_per_second(self) -> float:
        return self.event_count / self.drain_seconds


@contextlib.contextmanager
def run_worker(
    services: Services, workload: Workload, key_name: str, threshold: float | None = None
) -> Iterator[WorkerRun]:
    """Drain `workload` in a new namespace, keyed by the column `key_name`.

    `threshold` defaults to one at which DEFAULT_ALERT_RATE of the backlog alerts, so that drains are comparable.
    """
    threshold = workload.find_threshold(workload.backlog_rows, DEFAULT_ALERT_RATE) if threshold is None else threshold
    event_count = len(workload.backlog_rows) * workload.copy_count
    with services.create_namespace() as cluster:
        settings = cluster.settings
        workload.import_history(cluster)
        print_stderr(f"Filling a topic with {event_count:,} events, keyed by {key_name}")
        send_events(cluster, workload.iterate_backlog(), key_name)
        set_threshold(cluster, threshold)
        observer = CommitObserver(cluster, settings.group_id, dict.fromkeys(range(settings.partitions), 0))
        with BackgroundProcess([FRAUDLINE, "detect", "--model", workload.model_directory], settings) as process:
            print_stderr("Restoring")
            start_seconds = process.wait_for_output("Assigned every partition")
            cpu_before = get_cpu_seconds(process.child.pid)
            print_stderr(f"Draining, {start_seconds:.1f} s after the launch")
            drain_seconds = observer.wait_for_commits(process, event_count) - start_seconds
            cpu_seconds = get_cpu_seconds(process.child.pid) - cpu_before
            observer.close()
            print_stderr(
                f"Drained {event_count / drain_seconds:,.0f} events/s, in {process.get_peak_megabytes():.0f} MB"
            )
            restore_seconds = _parse_restore_seconds(process, len(workload.retained_rows) * workload.copy_count)
            alerts = _compare_alerts(cluster, workload, threshold)
            yield WorkerRun(
                cluster,
                process,
                restore_seconds,
                start_seconds,
                event_count,
                drain_seconds,
                cpu_seconds,
                _count_late_events(cluster),
                alerts,
            )


def set_threshold(cluster: KafkaCluster, threshold: float) -> None:
    """Make `threshold` the override in the namespace of `cluster`."""
    ThresholdStore(RedisClient(cluster.settings)).set_override(threshold, "the benchmark")


def _parse_restore_seconds(process: BackgroundProcess, expected_count: int) -> float:
    match = re.search(r"Restored (\d+) events of history in ([\d.]+) s", process.read_output())
    if not match or int(match[1]) != expected_count:
        raise process.build_error(f"did not restore {expected_count:,} events")
    return float(match[2])


def _count_late_events(cluster: KafkaCluster) -> int:
    with TopicReader(cluster, "ledger", wait_for_open_transactions=True) as reader:
        entries = [decode_entry(message.value() or b"") for message in reader.read_messages()]
    return sum(entry.counts.get("late_events", 0) for entry in entries if isinstance(entry, TotalsEntry))


def _compare_alerts(cluster: KafkaCluster, workload: Workload, threshold: float) -> AlertComparison:
    rows = workload.backlog_rows[workload.probabilities[workload.backlog_rows] > threshold]
    ids = workload.build_events(rows)[workload.id_name].cast(pl.String)
    expected = dict(zip(ids, workload.probabilities[rows].repeat(workload.copy_count), strict=True))
    with TopicReader(cluster, "alerts", wait_for_open_transactions=True) as reader:
        alerts = [msgspec.json.decode(message.value() or b"") for message in reader.read_messages()]
    errors = {alert["id"]: alert["probability"] - expected[alert["id"]] for alert in alerts if alert["id"] in expected}
    misscored_count = int(np.count_nonzero(np.abs(list(errors.values())) > PROBABILITY_TOLERANCE))
    return AlertComparison(len(expected), len(expected) - len(errors), len(alerts) - len(errors), misscored_count)
