"""Times one process as it drains a backlog, externally and identically for the worker and its peers.

Timing starts when the broker first sends records, as shown by its I/O counters, so it excludes startup and the group
join. It stops when the group's committed offsets reach the end. They are polled a few times a second, and more often
near the end, so that the observer uses negligible CPU time.
"""

import secrets
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import msgspec

from fraudline.stream.redis.client import RedisClient
from fraudline.stream.redis.thresholds import ThresholdStore
from fraudline.stream.worker.backpressure import MAX_BATCH_RECORDS
from fraudline.stream.worker.group_consumer import CONSUMER_TUNING

from ..peers.job import PeerConfig
from .backlog import Backlog
from .commit_observer import CommitObserver
from .errors import BenchmarkError
from .processes import FRAUDLINE, BackgroundProcess, Command, get_cpu_seconds
from .report import format_median, format_number
from .services import Services

CPU_TIME_RESOLUTION_SECONDS = 0.01
DRAIN_HEADER = ("Events", "Alerts", "Events/s", "Events per CPU-second", "With the broker's CPU", "Peak MB")


@dataclass(frozen=True)
class Worker:
    """`fraudline detect` with its default options."""

    model_directory: Path
    launcher: Command = (FRAUDLINE,)
    threshold: float | None = None  # an override that is set in Redis before the run


@dataclass(frozen=True)
class Peer:
    """A streaming program in benchmarks/peers/."""

    module_name: str
    model_directory: Path
    interpreter: Path = Path(sys.executable)
    thread_setting: str = "one thread"
    has_outputs: bool = True


@dataclass(frozen=True)
class DrainResult:
    """The measurements of one drain."""

    event_count: int
    seconds: float
    seconds_since_launch: float
    cpu_seconds: float
    broker_cpu_seconds: float
    peak_megabytes: float
    alert_count: int

    @property
    def events_per_second(self) -> float:
        return self.event_count / self.seconds


def measure_drain(
    services: Services, backlog: Backlog, program: Worker | Peer, event_count: int | None = None
) -> DrainResult:
    """Time `program` on `backlog`, or on only its last `event_count` events, after resetting `services`.

    Raises BenchmarkError if the program fails or its outputs are incorrect.
    """
    event_count = min(event_count or backlog.event_count, backlog.event_count)
    start_index = backlog.event_count - event_count
    services.clear_outputs(backlog.cluster)
    group_id, process = _prepare_process(backlog, program)
    observer = CommitObserver(backlog.cluster, group_id, backlog.compute_offsets(start_index))
    has_burst = services.create_burst_detector()
    with process:
        start_seconds = process.wait_until(has_burst, interval_seconds=0.002)
        cpu_before, broker_cpu_before = get_cpu_seconds(process.child.pid), services.get_broker_cpu_seconds()
        end_seconds = observer.wait_for_commits(process, event_count)
        cpu_after, broker_cpu_after = get_cpu_seconds(process.child.pid), services.get_broker_cpu_seconds()
        peak_megabytes = process.get_peak_megabytes()
    observer.close()
    return DrainResult(
        event_count=event_count,
        seconds=end_seconds - start_seconds,
        seconds_since_launch=end_seconds,
        cpu_seconds=cpu_after - cpu_before,
        broker_cpu_seconds=broker_cpu_after - broker_cpu_before,
        peak_megabytes=peak_megabytes,
        alert_count=_verify_outputs(backlog, program, start_index),
    )


def compute_median_throughput(results: list[DrainResult]) -> float:
    """Return the median events per second of `results`."""
    return median(result.events_per_second for result in results)


def format_drain_cells(results: list[DrainResult]) -> list[str]:
    """Summarize repeated `results` as the table cells under DRAIN_HEADER."""
    event_count = results[0].event_count
    cpu_seconds = median(result.cpu_seconds for result in results)
    total_cpu_seconds = median(result.cpu_seconds + result.broker_cpu_seconds for result in results)
    return [
        f"{event_count:,}",
        f"{results[0].alert_count:,}",
        format_median(result.events_per_second for result in results),
        format_number(event_count / max(CPU_TIME_RESOLUTION_SECONDS, cpu_seconds)),
        format_number(event_count / max(CPU_TIME_RESOLUTION_SECONDS, total_cpu_seconds)),
        format_number(max(result.peak_megabytes for result in results)),
    ]


def _prepare_process(backlog: Backlog, program: Worker | Peer) -> tuple[str, BackgroundProcess]:
    """Return the consumer group id and the unstarted process."""
    settings = backlog.settings
    if isinstance(program, Worker):
        if program.threshold is not None:
            ThresholdStore(RedisClient(settings)).set_override(program.threshold, "the benchmark")
        worker_command = [*program.launcher, "detect", "--model", program.model_directory]
        return settings.group_id, BackgroundProcess(worker_command, settings)
    # Each run of a peer has a new group, so the peer can be killed without leaving it.
    config = PeerConfig(
        bootstrap_servers=settings.kafka,
        namespace=settings.namespace,
        group_id=f"{settings.namespace}-{program.module_name}-{secrets.token_hex(4)}",
        model_directory=str(program.model_directory),
        thread_setting=program.thread_setting,
        batch_size=MAX_BATCH_RECORDS,
        consumer_properties=CONSUMER_TUNING,
    )
    command = [program.interpreter, "-m", f"benchmarks.peers.{program.module_name}"]
    return config.group_id, BackgroundProcess([*command, msgspec.json.encode(config).decode()], stop_timeout_seconds=0)


def _verify_outputs(backlog: Backlog, program: Worker | Peer, start_index: int) -> int:
    if isinstance(program, Peer) and not program.has_outputs:
        return 0
    threshold = program.threshold if isinstance(program, Worker) else None
    try:
        return backlog.verify_outputs(start_index, program.model_directory, threshold)
    except BenchmarkError as error:
        raise BenchmarkError(f"{program}: {error}") from None
