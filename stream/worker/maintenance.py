"""Periodic tasks outside the scoring path: lag, ledger aggregation, drift, checkpoints and memory."""

import contextlib
import itertools
import threading
from collections.abc import Callable

from ...detector.errors import ServiceError
from ..kafka.checkpoints import build_checkpoint_record, read_checkpoint
from ..kafka.clients import KafkaCluster, KafkaUnavailableError
from ..kafka.lag import GroupObserver
from ..kafka.open_transactions import OUTPUT_TOPICS, TransactionObserver
from ..kafka.producer import TransactionalProducer
from ..metrics.aggregator import MetricsAggregator
from ..metrics.checkpoint import TOTALS_CHECKPOINT_KEY, TotalsCheckpoint
from ..metrics.prometheus import WorkerMetrics
from ..redis.client import RedisClient
from ..redis.thresholds import ThresholdOverride
from ..redis.worker_registry import ModelMetadata
from ..state.mode_watcher import ModeWatcher
from .assignment import Assignment
from .drift_monitor import DriftMonitor
from .epoch_validator import EpochValidator
from .health import WorkerHealth
from .memory import release_free_memory
from .output_monitor import OutputMonitor
from .watermarks import OffsetWatermarks

INTERVAL_SECONDS = 1.0
ITERATIONS_PER_MEMORY_RELEASE = 5
ITERATIONS_PER_OUTPUT_CHECK = 5
ITERATIONS_PER_CHECKPOINT = 60
OVERRIDE_CHECKPOINT_KEY = "threshold"


class MaintenanceLoop:
    """`get_override` returns the latest threshold override, which this loop copies to the checkpoint topic."""

    def __init__(
        self,
        cluster: KafkaCluster,
        redis: RedisClient,
        model: ModelMetadata,
        assignment: Assignment,
        watermarks: OffsetWatermarks,
        health: WorkerHealth,
        metrics: WorkerMetrics,
        get_override: Callable[[], ThresholdOverride | None],
        mode_watcher: ModeWatcher,
    ) -> None:
        self._cluster = cluster
        self._redis = redis
        self._assignment = assignment
        self._health = health
        self._metrics = metrics
        self._get_override = get_override
        self._mode_watcher = mode_watcher
        self._epoch_validator = EpochValidator(cluster, assignment, watermarks)
        self._drift_monitor = DriftMonitor(redis, model, metrics)
        self._saved_override: ThresholdOverride | None = None
        self._saved_totals: TotalsCheckpoint | None = None

    def load_override(self) -> ThresholdOverride | None:
        """Load the threshold override from the checkpoint topic, since Redis may have lost it while no worker ran."""
        self._saved_override = read_checkpoint(
            self._cluster, OVERRIDE_CHECKPOINT_KEY, ThresholdOverride, ThresholdOverride.is_valid
        )
        return self._saved_override

    def run(self, stop_event: threading.Event) -> None:
        """Run the tasks every `INTERVAL_SECONDS` until `stop_event` is set, then once more if Kafka is available."""
        is_kafka_available = True
        with (
            MetricsAggregator(self._cluster, self._redis) as aggregator,
            GroupObserver(self._cluster) as observer,
            TransactionObserver(self._cluster, OUTPUT_TOPICS) as transaction_observer,
        ):
            output_monitor = OutputMonitor(transaction_observer)
            for iteration in itertools.count(1):
                if stop_event.wait(INTERVAL_SECONDS):
                    break
                if is_kafka_available := self._run_kafka_tasks(observer):
                    # Concurrent aggregation is correct but redundant, so only the owner of partition 0 does it.
                    is_leader = 0 in self._assignment.active_partitions
                    is_checkpoint_due = is_leader and not iteration % ITERATIONS_PER_CHECKPOINT
                    self._run_redis_tasks(aggregator, is_leader=is_leader, is_checkpoint_due=is_checkpoint_due)
                    if is_leader and not iteration % ITERATIONS_PER_OUTPUT_CHECK:
                        output_monitor.check_outputs()
                if not iteration % ITERATIONS_PER_MEMORY_RELEASE:
                    release_free_memory()
            if is_kafka_available and self._run_kafka_tasks(observer):
                self._run_redis_tasks(aggregator, is_leader=True, is_checkpoint_due=True)

    def _run_kafka_tasks(self, observer: GroupObserver) -> bool:
        """Validate the epoch, update the lag, save the override and poll the mode. Return whether Kafka responded."""
        try:
            self._epoch_validator.validate_epoch(observer)
            partitions = self._assignment.active_partitions
            self._metrics.lag.set(sum(observer.fetch_lag(partitions).values()) if partitions else 0)
            self._health.report_kafka_available()
            self._save_override()
            self._mode_watcher.poll_mode()
        except KafkaUnavailableError as error:
            self._health.report_outage(error)
            return False
        return True

    def _run_redis_tasks(self, aggregator: MetricsAggregator, *, is_leader: bool, is_checkpoint_due: bool) -> None:
        try:
            if is_leader:
                aggregator.aggregate_ledger()
            self._drift_monitor.check_drift(should_log=is_leader)
        except ServiceError as error:
            self._health.report_outage(error)
            return
        if is_checkpoint_due:
            with contextlib.suppress(ServiceError):  # the next iteration reports an outage; a later checkpoint suffices
                self._save_totals(aggregator)

    def _save_override(self) -> None:
        override = self._get_override()
        if override and override.changed_at and override != self._saved_override:
            record = build_checkpoint_record(self._cluster.settings, OVERRIDE_CHECKPOINT_KEY, override)
            TransactionalProducer(self._cluster).commit_records([record])
            self._saved_override = override

    def _save_totals(self, aggregator: MetricsAggregator) -> None:
        if (checkpoint := aggregator.build_checkpoint()) and checkpoint != self._saved_totals:
            record = build_checkpoint_record(self._cluster.settings, TOTALS_CHECKPOINT_KEY, checkpoint)
            TransactionalProducer(self._cluster, TOTALS_CHECKPOINT_KEY).commit_records([record])
            self._saved_totals = checkpoint
