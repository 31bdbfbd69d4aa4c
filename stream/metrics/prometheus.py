"""The metrics that a worker serves at `/metrics`. Their names and labels are public."""

import time
from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.metrics import MetricWrapperBase

from ...detector.drift.detection import DriftResult
from .ledger import MetricsDelta

_BUCKETS_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)


class WorkerMetrics:
    """One process's metrics. `is_ready` and `is_redis_available` are called at each scrape."""

    def __init__(self, model_id: str, is_ready: Callable[[], bool], is_redis_available: Callable[[], bool]) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        register = self._register_metric
        self._totals = {
            "scored": register(Counter, "events", "Events scored and committed"),
            "alerts": register(Counter, "alerts", "Alerts committed"),
            "duplicates": register(Counter, "duplicates", "Redelivered events whose second alert was suppressed"),
            "skipped": register(Counter, "skipped", "Snapshot rows, updates, deletes and tombstones not scored"),
            "anomalies": register(Counter, "anomalies", "Anomalies committed"),
            "lost": register(Counter, "lost_records", "Offsets deleted by retention before they were read"),
        }
        self._dead_letters = register(Counter, "dead_letters", "Dead letters committed", "cause")
        self.batch_seconds = register(Histogram, "batch_seconds", "Time to score a batch", buckets=_BUCKETS_SECONDS)
        self._latency_seconds = register(
            Histogram,
            "latency_seconds",
            "Time from a commit's first input record to the commit",
            buckets=_BUCKETS_SECONDS,
        )
        self.lag = register(Gauge, "lag", "Offsets not yet committed, in this worker's partitions")
        self.threshold = register(Gauge, "threshold", "The effective θ")
        self._drift_psi = register(Gauge, "drift_psi", "PSI in the latest window with enough events", "field")
        self._drifting = register(Gauge, "drifting", "1 while a field is drifting", "field")
        self._drift_is_replay = register(Gauge, "drift_is_replay", "1 while the drift gauges describe a replay")
        register(Gauge, "model_info", "The model that this worker runs", "model").labels(model_id).set(1)
        register(Gauge, "ready", "1 while assigned and committing").set_function(is_ready)
        register(Gauge, "redis_up", "1 while Redis responds").set_function(is_redis_available)

    def record_commit(self, delta: MetricsDelta, first_produced_at: float | None) -> None:
        """Count a committed `delta`, whose first input record has the Unix timestamp `first_produced_at`."""
        for name, counter in self._totals.items():
            counter.inc(delta.totals[name])
        for cause, count in delta.dead_letters_by_cause.items():
            self._dead_letters.labels(cause).inc(count)
        if first_produced_at:
            self._latency_seconds.observe(max(0, time.time() - first_produced_at))

    def set_drift(self, drift: DriftResult, *, is_replay: bool) -> None:
        """Replace the drift gauges with the series of `drift`, which describes live traffic unless `is_replay`."""
        self._drift_is_replay.set(is_replay)
        self._drift_psi.clear()
        self._drifting.clear()
        for series in drift.series:
            self._drift_psi.labels(series.name).set(series.psi)
            self._drifting.labels(series.name).set(series.drifting)
        if drift.alert_rate:
            self._drifting.labels("(alert rate)").set(drift.alert_rate.drifting)

    def _register_metric[Metric: MetricWrapperBase](
        self, metric_type: type[Metric], name: str, description: str, *labels: str, **options: tuple[float, ...]
    ) -> Metric:
        return metric_type(f"fraudline_{name}", description, labels, registry=self.registry, **options)  # type: ignore[arg-type]
