"""Collects the detector's current status from Kafka and Redis, for the `status` command and the dashboard."""

import contextlib
import time
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Self

from msgspec import Struct

from ...detector.drift.detection import AlertRateDrift, DriftResult, SeriesDrift
from ...detector.drift.missing_values import MissingField
from ..kafka.clients import KafkaCluster
from ..kafka.lag import GroupObserver
from ..kafka.open_transactions import STALL_TIMEOUT_SECONDS
from ..metrics.aggregator import MetricsAggregator
from ..metrics.ledger import CAUSE_PREFIX
from ..metrics.redis_update import PER_MINUTE_TOTALS
from ..metrics.shadow_totals import group_shadow_totals
from ..metrics.windows import WindowReader, format_window_name
from ..redis.client import RedisClient
from ..redis.thresholds import MANUAL_SOURCE, ThresholdState, ThresholdStore
from ..redis.worker_registry import ExpectedMetrics, ModelMetadata, WorkerEntry, WorkerRegistry
from ..settings import Settings
from ..state.mode_watcher import ModeWatcher
from . import problems
from .history_status import HistorySummary, summarize_history
from .labels import LabelIndex, LabelOutcomes
from .losses import LossAcknowledgements
from .stalls import StallDetector

RECENT_MINUTES = 15
STALL_POLL_INTERVAL_SECONDS = 0.25
WAIT_NOTICE_SECONDS = 3.0


class MinuteTotals(Struct, frozen=True):
    """The totals of one minute of processing time."""

    at: int  # the start of the minute, in Unix seconds
    scored: int
    alerts: int
    dead_letters: int
    lost: int


class ModelStatus(Struct, frozen=True, rename={"at_default_threshold": "own", "at_override_threshold": "chosen"}):
    """The totals of one model, and its validation metrics, which are None if its metadata has expired."""

    id: str
    workers: int
    scored: int
    alerts: int
    at_default_threshold: ExpectedMetrics | None
    at_override_threshold: ExpectedMetrics | None  # also None unless an override is in effect


class ShadowStatus(Struct, frozen=True):
    """Event counts that compare the models with the ids `live` and `shadow`, at one pair of thresholds."""

    live: str
    shadow: str
    live_threshold: float | None  # both are None for counts of release 0.1.0, which did not record them
    shadow_threshold: float | None
    scored: int = 0
    unscored: int = 0
    both: int = 0  # events on which both models alert
    only_live: int = 0
    only_shadow: int = 0


class DriftStatus(Struct, frozen=True):
    """The drift in the current model's latest window."""

    model: str | None
    window: str | None
    events: int
    enough_data: bool
    fields: list[str]  # the drifting fields
    drifting: list[str]  # the drifting fields and model outputs
    series: list[SeriesDrift]
    alert_rate: AlertRateDrift | None
    replay_run: str | None = None  # the run that `window` belongs to; None for live traffic
    missing_fields: list[MissingField] = []  # in the latest events, which may span several windows


class Status(Struct, frozen=True):
    """The document that `status --json` prints. Its attribute names, and those of its parts, are public."""

    scored: int
    alerts: int
    anomalies: int
    duplicates: int  # redelivered events whose second alert was suppressed
    skipped: int  # records of a change stream that are not inserts
    late_events: int  # arrived after a later event of their card, whose features therefore missed them
    dead_letters: int
    dead_letter_causes: dict[str, int]
    lost: int  # offsets that retention deleted before they were scored
    lost_unacknowledged: int  # the part of `lost` that fails `status --check`
    counts_complete: bool  # False if a ledger entry was invalid, or was deleted before it was aggregated
    lag: int
    threshold: float | None
    threshold_source: str
    threshold_unusable: str | None
    workers: list[WorkerEntry]
    models: list[ModelStatus]
    shadows: list[ShadowStatus]
    drift: DriftStatus
    history: HistorySummary | None  # None while the namespace keeps no history
    labels: LabelOutcomes
    minutes: list[MinuteTotals]
    problems: list[str]  # `status --check` fails if there are any


class StatusReader:
    """Reads the status of the namespace in `settings`. It keeps its connections and offsets, so rereading is cheap.

    A stall is a problem once this reader has observed it for `stall_timeout_seconds`. To read the status only once,
    use `read_conclusive_status`.
    """

    def __init__(self, settings: Settings, stall_timeout_seconds: float = STALL_TIMEOUT_SECONDS) -> None:
        self.cluster = KafkaCluster(settings)
        self.redis = RedisClient(settings)
        self._registry = WorkerRegistry(self.redis)
        self._exit_stack = contextlib.ExitStack()
        self._aggregator = self._exit_stack.enter_context(MetricsAggregator(self.cluster, self.redis))
        self._observer = self._exit_stack.enter_context(GroupObserver(self.cluster))
        self._stall_detector = self._exit_stack.enter_context(
            StallDetector(self.cluster, self._observer, stall_timeout_seconds)
        )
        self._acknowledgements = self._exit_stack.enter_context(LossAcknowledgements(self.cluster))
        self._mode_watcher = self._exit_stack.enter_context(contextlib.closing(ModeWatcher(self.cluster)))
        self.label_index = self._exit_stack.enter_context(LabelIndex(self.cluster))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def read_conclusive_status(self, on_long_wait: Callable[[], None] = lambda: None) -> Status:
        """Return the status, once each current open transaction and lagging partition has moved or become a stall.

        Lag is not awaited while no worker is ready. Call `on_long_wait` once the wait exceeds `WAIT_NOTICE_SECONDS`.
        """
        self._stall_detector.poll_stalls()
        started_at, is_notified = time.monotonic(), False
        workers = self._registry.list_workers()
        while True:
            while self._stall_detector.has_undecided_waits(started_at, includes_lag=_has_ready_worker(workers)):
                if not is_notified and time.monotonic() - started_at > WAIT_NOTICE_SECONDS:
                    on_long_wait()
                    is_notified = True
                time.sleep(STALL_POLL_INTERVAL_SECONDS)
                self._stall_detector.poll_stalls()
            status = self.read_status()
            workers = status.workers  # one may have become ready meanwhile
            if not self._stall_detector.has_undecided_waits(started_at, includes_lag=_has_ready_worker(workers)):
                return status

    def acknowledge_loss(self) -> int:
        """Acknowledge the records that have been lost so far. Return how many had not been acknowledged before."""
        lost_count = self._aggregator.aggregate_ledger().counts.get("lost", 0)
        if unacknowledged_count := self._acknowledgements.read_unacknowledged_count(lost_count):
            self._acknowledgements.acknowledge_loss(lost_count)
        return unacknowledged_count

    def read_status(self) -> Status:
        """Aggregate the ledger and return the current status. Raise `ServiceError` if Kafka or Redis fails."""
        threshold_state = ThresholdStore(self.redis).get_state()
        stalls = self._stall_detector.poll_stalls()
        # The lag is read before the ledger, so that a lag of 0 implies complete totals.
        lag = self._observer.fetch_total_lag()
        ledger_totals = self._aggregator.aggregate_ledger()
        totals = Counter(ledger_totals.counts)
        workers = self._registry.list_workers()
        drift = self._read_drift_status(self._registry.get_current_model_metadata(threshold_state.model_id))
        minutes = self._read_minute_totals()
        unacknowledged_count = self._acknowledgements.read_unacknowledged_count(totals["lost"])
        self._mode_watcher.poll_mode()
        return Status(
            scored=totals["scored"],
            alerts=totals["alerts"],
            anomalies=totals["anomalies"],
            duplicates=totals["duplicates"],
            skipped=totals["skipped"],
            late_events=totals["late_events"],
            dead_letters=totals["dead_letters"],
            dead_letter_causes={parts[0]: count for parts, count in _select_totals(totals, CAUSE_PREFIX).items()},
            lost=totals["lost"],
            lost_unacknowledged=unacknowledged_count,
            counts_complete=ledger_totals.is_complete,
            lag=lag,
            threshold=None if threshold_state.value is None else float(threshold_state.value),
            threshold_source=threshold_state.source,
            threshold_unusable=threshold_state.invalid_value,
            workers=workers,
            models=self._read_model_statuses(totals, workers, threshold_state),
            shadows=_build_shadow_statuses(totals, workers),
            drift=drift,
            history=summarize_history(self._mode_watcher.mode, workers),
            labels=self.label_index.compute_outcomes(),
            minutes=minutes,
            problems=[
                *problems.find_worker_problems(workers),
                *problems.find_stall_problems(self.cluster.settings, stalls, workers),
                *problems.find_loss_problems(unacknowledged_count),
                *problems.find_dead_letter_problems(
                    sum(minute.dead_letters for minute in minutes),
                    sum(minute.scored for minute in minutes),
                    RECENT_MINUTES,
                ),
                *problems.find_drift_problems(drift.drifting, drift.replay_run),
                *problems.find_missing_field_problems(drift.missing_fields, drift.replay_run),
            ],
        )

    def _read_minute_totals(self) -> list[MinuteTotals]:
        current_minute = int(time.time()) // 60
        minutes = range(current_minute - RECENT_MINUTES + 1, current_minute + 1)
        counts_by_minute = self.redis.read_counters([self.redis.keys.get_minute_key(minute) for minute in minutes])
        return [
            MinuteTotals(minute * 60, *(counts.get(name, 0) for name in PER_MINUTE_TOTALS))
            for minute, counts in zip(minutes, counts_by_minute, strict=True)
        ]

    def _read_model_statuses(
        self, totals: Counter[str], workers: list[WorkerEntry], threshold_state: ThresholdState
    ) -> list[ModelStatus]:
        """Return the status of each running model, then of each other model that has totals."""
        worker_counts = Counter(worker.model for worker in workers)
        ids_with_totals = [parts[0] for parts in _select_totals(totals, "model:")]
        statuses = []
        for model_id in dict.fromkeys([*worker_counts, *ids_with_totals]):
            default_metrics = override_metrics = None
            if model := self._registry.get_model_metadata(model_id):
                default_metrics = model.estimate_metrics(model.threshold)
                if threshold_state.source == MANUAL_SOURCE:
                    override_metrics = model.estimate_metrics(threshold_state.get_effective_threshold(model.threshold))
            statuses.append(
                ModelStatus(
                    id=model_id,
                    workers=worker_counts[model_id],
                    scored=totals[f"model:{model_id}:scored"],
                    alerts=totals[f"model:{model_id}:alerts"],
                    at_default_threshold=default_metrics,
                    at_override_threshold=override_metrics,
                )
            )
        return statuses

    def _read_drift_status(self, model: ModelMetadata | None) -> DriftStatus:
        reader = WindowReader(self.redis, model) if model else None
        hour, drift = reader.detect_latest_drift() if reader else (None, DriftResult(0))
        return DriftStatus(
            model=model.id if model else None,
            window=None if hour is None else format_window_name(hour),
            events=drift.event_count,
            enough_data=drift.has_enough_data,
            fields=drift.drifting_fields,
            drifting=drift.drifting_series,
            series=drift.series,
            alert_rate=drift.alert_rate,
            replay_run=reader.replay_run if reader else None,
            missing_fields=reader.find_missing_fields() if reader else [],
        )


def _has_ready_worker(workers: list[WorkerEntry]) -> bool:
    return any(worker.ready for worker in workers)


def _select_totals(totals: Mapping[str, int], prefix: str) -> dict[tuple[str, ...], int]:
    """Return the `totals` whose names start with `prefix`, largest first, by the remaining colon-separated parts."""
    return {
        tuple(name.removeprefix(prefix).split(":")): count
        for name, count in sorted(totals.items(), key=lambda item: -item[1])
        if name.startswith(prefix)
    }


def _build_shadow_statuses(totals: Mapping[str, int], workers: list[WorkerEntry]) -> list[ShadowStatus]:
    """Return the comparisons that `workers` are making now, then the others, each largest first."""
    running = {(worker.model, worker.shadow, worker.threshold) for worker in workers}
    statuses = [
        ShadowStatus(key.live_id, key.shadow_id, key.live_threshold, key.shadow_threshold, **counts)
        for key, counts in group_shadow_totals(totals).items()
    ]
    return sorted(
        statuses, key=lambda item: ((item.live, item.shadow, item.live_threshold) not in running, -item.scored)
    )
