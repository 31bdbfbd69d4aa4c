"""The seeded fault run, on real Kafka and Redis with synthetic events: `python -m benchmarks.faults`.

Exits with code 1 if a record is lost, duplicated or incorrect, a counter is wrong, memory grows, or recovery is slow.
With `--brokers 3`, leader failures, rolling restarts and a slow link replace the outages of the single broker.
With `--history`, the model has history features, the input is keyed by card, and rollouts are faults too.
"""

import secrets
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from fraudline.cli.local_services.kafka import LocalKafka
from fraudline.cli.local_services.redis import LocalRedis
from fraudline.stream.settings import Settings
from tests.faults.cluster_fault_run import ALL_CLUSTER_FAULTS, ClusterFaultRun, ProxiedKafkaCluster
from tests.faults.fault_run import ALL_FAULTS, FaultRun, sample_faults
from tests.faults.harness import AuditResult, FaultHarness
from tests.faults.history_fault_run import HistoryClusterFaultRun, HistoryFaultRun, sample_history_faults
from tests.faults.history_harness import HistoryAuditResult, HistoryFaultHarness
from tests.faults.history_workload import HistoryWorkload
from tests.faults.workload import Workload
from tests.support.processes import FRAUDLINE

DEFAULT_FAULT_COUNT = 50
DEFAULT_HISTORY_FAULT_COUNT = 30  # on one broker, the first two thirds then have each kind of fault once
MAX_KILL_RECOVERY_SECONDS = 15
MAX_FAILOVER_SECONDS = 45
MAX_MEMORY_GROWTH = 0.10  # from the peak of the run's first half to the peak of its second half
_SETUPS_BY_BROKER_COUNT = {
    1: (LocalKafka, FaultRun, HistoryFaultRun, ALL_FAULTS),
    3: (ProxiedKafkaCluster, ClusterFaultRun, HistoryClusterFaultRun, ALL_CLUSTER_FAULTS),
}


def main(
    event_count: Annotated[int, typer.Option("--events", min=1, help="At least this many are sent.")] = 5_000_000,
    worker_count: Annotated[int, typer.Option("--workers", min=2, max=Settings.partitions)] = 3,
    fault_count: Annotated[int | None, typer.Option("--faults", min=2, help="Default: 50; 30 with history.")] = None,
    broker_count: Annotated[Literal[1, 3], typer.Option("--brokers")] = 1,
    has_history: Annotated[bool, typer.Option("--history", help="Run a model with history features.")] = False,
    seed: int = 0,
    log_directory: Annotated[Path | None, typer.Option("--logs", help="Keep the workers' logs here.")] = None,
) -> None:
    """Inject faults into running workers, and audit their outputs."""
    kafka_type, stateless_run_type, history_run_type, all_faults = _SETUPS_BY_BROKER_COUNT[broker_count]
    fault_count = fault_count or (DEFAULT_HISTORY_FAULT_COUNT if has_history else DEFAULT_FAULT_COUNT)
    run_type = history_run_type if has_history else stateless_run_type
    create_harness = _create_history_harness if has_history else _create_harness
    faults = (sample_history_faults if has_history else sample_faults)(all_faults, fault_count, seed)
    with tempfile.TemporaryDirectory() as temporary_directory, kafka_type() as kafka, LocalRedis() as redis:
        log_directory = (log_directory or Path(temporary_directory)).absolute()
        log_directory.mkdir(parents=True, exist_ok=True)
        settings = Settings(kafka=kafka.address, redis=redis.url)
        with create_harness(settings, Path(temporary_directory), log_directory) as harness:
            fault_run = run_type(harness, kafka, redis, seed)

            def print_progress(fault_number: int, fault: str, seconds: float) -> None:
                state = f"{harness.traffic.sent_count:>9,} sent  {fault_run.resident_megabytes[-1]:4.0f} MB"
                print(f"{fault_number:3} {fault:52} alerts resumed after {seconds:4.1f} s  {state}", file=sys.stderr)

            audit = fault_run.inject_faults(faults, event_count, worker_count, print_progress)
    setup = f"{broker_count} broker(s), {worker_count} workers, {fault_count} faults, seed {seed}"
    print(f"{audit.event_count:,} synthetic events{' with history' * has_history}, {setup}")
    checks = dict(_evaluate_checks(audit, fault_run))
    for description, has_passed in checks.items():
        print("ok    " if has_passed else "FAILED", description)
    if not all(checks.values()):
        raise typer.Exit(1)


def _create_harness(settings: Settings, directory: Path, log_directory: Path) -> FaultHarness:
    table_path, model_directory = directory / "synthetic.csv", directory / "model"
    subprocess.run([FRAUDLINE, "data", "generate", "--rows", "20000", "--out", table_path], check=True)
    train_command = [FRAUDLINE, "train", table_path, "--day", "1", "--out", model_directory]
    subprocess.run(train_command, check=True, stdout=subprocess.DEVNULL)
    return FaultHarness(settings, Workload(table_path, model_directory, directory), log_directory)


def _create_history_harness(settings: Settings, directory: Path, log_directory: Path) -> FaultHarness:
    settings = replace(settings, hash_key=secrets.token_hex(32))
    return HistoryFaultHarness(settings, HistoryWorkload(directory), log_directory)


def _evaluate_checks(audit: AuditResult, fault_run: FaultRun) -> Iterator[tuple[str, bool]]:
    """Yield each check's description and whether it passed."""
    errors = f"{audit.lost_count} lost, {audit.duplicate_count} duplicated, {audit.incorrect_count} incorrect"
    yield f"{audit.alert_count:,} alerts: {errors}", audit.has_exact_records

    mismatches = audit.counter_mismatches
    counter_names = "status and late events" if isinstance(audit, HistoryAuditResult) else "status and drift counters"
    yield f"{counter_names}: {'; '.join(mismatches[:5]) or 'exact'}", not mismatches

    if isinstance(audit, HistoryAuditResult):
        errors = f"{audit.missing_history_count} missing, {audit.extra_history_count} repeated or unexpected"
        yield f"{audit.history_event_count:,} events in the changelog: {errors}", audit.has_exact_history
        counts = f"{audit.late_count:,} late events, {audit.redelivered_count:,} redelivered"
        yield f"{counts}, {audit.stateless_count:,} scored by the stateless model", audit.late_count > 0

    megabytes = fault_run.resident_megabytes
    midpoint = len(megabytes) // 2
    first_peak, second_peak = max(megabytes[:midpoint]), max(megabytes[midpoint:])
    peaks = f"{first_peak:.0f} MB in the first half, {second_peak:.0f} MB in the second"
    yield f"{fault_run.MEMORY_DESCRIPTION}: {peaks}", second_peak <= first_peak * (1 + MAX_MEMORY_GROWTH)

    for fault_name, seconds, max_seconds in (
        ("worker kills", fault_run.kill_recovery_seconds, MAX_KILL_RECOVERY_SECONDS),
        ("leader failures", fault_run.failover_seconds, MAX_FAILOVER_SECONDS),
    ):
        if seconds:
            summary = f"median {statistics.median(seconds):.1f} s, longest {max(seconds):.1f} s"
            yield f"alerts resumed after {len(seconds)} {fault_name}: {summary}", max(seconds) <= max_seconds


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(main)
    app()
