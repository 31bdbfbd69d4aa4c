"""The registry of running workers, and the model metadata that commands need without the model directory."""

from functools import cached_property
from typing import TYPE_CHECKING, Self

import msgspec
import numpy as np
from msgspec import Struct

from ...detector.drift.detection import BIN_COUNT, DriftDetector, DriftReference, get_series_names
from ...detector.drift.histogram import PROBABILITY_GRID, count_above
from ...detector.drift.weekly import DAY_HOURS, WEEK_HOURS, WeeklyReference
from ...detector.schema import DAY, Schema
from .client import RedisClient

if TYPE_CHECKING:
    from ...detector.model.model import Model

WORKER_TTL_SECONDS = 6  # equal to the consumer group's session timeout
MODEL_METADATA_TTL_SECONDS = 30 * DAY
_MAX_ROW_COUNT = 10**12


class HistoryStatus(Struct, frozen=True):
    """A worker's copy of the live history."""

    is_required: bool = msgspec.field(name="required")  # by the worker's model or its shadow
    restored_fraction: float
    events: int = 0
    is_cold: bool = msgspec.field(default=True, name="cold")  # the windows are still filling
    complete_since: float | None = None  # in seconds, on the transactions' clock
    unusable_labels: int = 0  # fraud labels with no card or entity, or with an invalid one


class WorkerEntry(Struct, frozen=True):
    """The state that a worker reports with each heartbeat."""

    name: str
    model: str  # the id of the live model
    shadow: str | None  # the id of the shadow model
    threshold: float
    partitions: list[int]
    ready: bool
    address: str  # of the health and metrics endpoints
    not_ready_reason: str | None = msgspec.field(default=None, name="why_not")  # as in /health
    hash_key: str | None = None  # the fingerprint of the worker's secret
    history: HistoryStatus | None = None  # None while the namespace keeps no history


class ExpectedMetrics(Struct, frozen=True):
    """The metrics of `threshold` on a model's validation rows."""

    threshold: float
    alert_rate: float
    precision: float | None  # None if there are no alerts
    recall: float


class ModelMetadata(
    Struct, frozen=True, dict=True, rename={"legitimate_counts": "legitimate", "fraud_counts": "fraud"}
):
    """The part of a model's manifest that workers publish in Redis."""

    id: str
    threshold: float  # the model's default
    schema: Schema
    drift: DriftReference
    # Histograms of the validation probabilities on `PROBABILITY_GRID`, by class.
    legitimate_counts: list[int]
    fraud_counts: list[int]

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """Return the metadata of `model`, without any card numbers or personal data that it has."""
        schema, drift = model.redact_schema_and_drift()
        validation = model.manifest.validation
        return cls(model.id, model.threshold, schema, drift, validation.legitimate, validation.fraud)

    @cached_property
    def drift_detector(self) -> DriftDetector:
        """The detector for this model's drift reference."""
        return DriftDetector(self.schema, self.drift)

    def is_valid(self) -> bool:
        """Return whether `threshold` is from 0 to 1, and the histograms have the expected shapes and are not empty."""
        slot_count, grid_shape = len(self.drift.alert_counts), PROBABILITY_GRID.shape
        drift_shape = (slot_count, len(get_series_names(self.schema)), BIN_COUNT)
        histograms = [
            (self.legitimate_counts, grid_shape),
            (self.fraud_counts, grid_shape),
            (self.drift.counts, drift_shape),
            (self.drift.alert_counts, (slot_count,)),
        ]
        return (
            0 <= self.threshold <= 1
            and 1 <= slot_count <= 24
            and all(_is_histogram(counts, shape) for counts, shape in histograms)
            and any(self.fraud_counts)
            and any(any(counts_by_series[0]) for counts_by_series in self.drift.counts)
            and (self.drift.weekly is None or _is_weekly_reference_valid(self.drift.weekly, *drift_shape[:2]))
        )

    def estimate_metrics(self, threshold: float) -> ExpectedMetrics:
        """Estimate the metrics of `threshold` from the validation histograms."""
        true_positive_count = count_above(np.array(self.fraud_counts), threshold)
        alert_count = true_positive_count + count_above(np.array(self.legitimate_counts), threshold)
        fraud_count = sum(self.fraud_counts)
        return ExpectedMetrics(
            threshold,
            alert_rate=alert_count / (fraud_count + sum(self.legitimate_counts)),
            precision=true_positive_count / alert_count if alert_count else None,
            recall=true_positive_count / fraud_count,
        )

    def describe_override(self, override_threshold: float) -> str:
        """Return a message that compares the expected alert rates at `override_threshold` and at the default."""
        override_alert_rate = self.estimate_metrics(override_threshold).alert_rate
        default_alert_rate = self.estimate_metrics(self.threshold).alert_rate
        return (
            f"θ is {override_threshold:g}, a manual override: expect alerts on {override_alert_rate:.3%} of "
            f"transactions. The default of model {self.id} is {self.threshold:g}: expect {default_alert_rate:.3%}."
        )


class WorkerRegistry:
    """The worker entries and model metadata in `redis`. An entry expires `WORKER_TTL_SECONDS` after its heartbeat."""

    def __init__(self, redis: RedisClient) -> None:
        self._redis = redis
        self._keys = redis.keys
        self._stored_model_id: str | None = None

    def register_worker(self, entry: WorkerEntry, model: ModelMetadata) -> None:
        """Store `entry`, and renew the TTL of `model`, storing it if it is missing.

        The first call always stores `model`, because an older version may have stored it unredacted.
        """
        model_key = self._keys.get_model_key(model.id)
        with self._redis.connect() as client:
            pipeline = client.pipeline(transaction=False)
            pipeline.set(self._keys.get_worker_key(entry.name), msgspec.json.encode(entry), ex=WORKER_TTL_SECONDS)
            pipeline.expire(model_key, MODEL_METADATA_TTL_SECONDS)
            _, is_model_stored = pipeline.execute()
            if not is_model_stored or model.id != self._stored_model_id:
                client.set(model_key, msgspec.json.encode(model), ex=MODEL_METADATA_TTL_SECONDS)
                self._stored_model_id = model.id
        names_key = self._keys.worker_names
        self._redis.run_on_key(names_key, lambda client: client.sadd(names_key, entry.name))

    def remove_worker(self, name: str) -> None:
        """Delete the entry of the worker `name`."""
        with self._redis.connect() as client:
            client.delete(self._keys.get_worker_key(name))
        self._remove_names([name])

    def list_workers(self) -> list[WorkerEntry]:
        """Return the entries of the running workers, sorted by name, and remove the names that have no valid entry."""
        names_key = self._keys.worker_names
        names = sorted(self._redis.run_on_key(names_key, lambda client: client.smembers(names_key)))
        entries = {name: self._read_entry(name) for name in names}
        if expired_names := [name for name, entry in entries.items() if entry is None]:
            self._remove_names(expired_names)
        return [entry for entry in entries.values() if entry]

    def get_model_metadata(self, model_id: str) -> ModelMetadata | None:
        """Return the metadata of `model_id`, or None if Redis has none that is valid."""
        key = self._keys.get_model_key(model_id)
        return self._redis.read_json(key, ModelMetadata, lambda model: model.id == model_id and model.is_valid())

    def get_current_model_metadata(self, last_started_id: str | None) -> ModelMetadata | None:
        """Return the metadata of the model `last_started_id`, or of a running model if workers run only others."""
        running_ids = [worker.model for worker in self.list_workers()]
        model_id = last_started_id if last_started_id in running_ids or not running_ids else running_ids[0]
        return self.get_model_metadata(model_id) if model_id else None

    def _read_entry(self, name: str) -> WorkerEntry | None:
        key = self._keys.get_worker_key(name)
        return self._redis.read_json(key, WorkerEntry, lambda entry: entry.name == name and 0 <= entry.threshold <= 1)

    def _remove_names(self, names: list[str]) -> None:
        names_key = self._keys.worker_names
        self._redis.run_on_key(names_key, lambda client: client.srem(names_key, *names))


def _is_weekly_reference_valid(weekly: WeeklyReference, hour_count: int, series_count: int) -> bool:
    return (
        hour_count == DAY_HOURS
        and all(_is_histogram(counts, (WEEK_HOURS,)) for counts in (weekly.row_counts, weekly.alert_counts))
        and any(weekly.row_counts)
        and len(weekly.series_indices) == len(weekly.counts)
        and all(0 <= index < series_count for index in weekly.series_indices)
        and all(_is_histogram(counts, (WEEK_HOURS, BIN_COUNT)) for counts in weekly.counts)
    )


def _is_histogram(counts: object, shape: tuple[int, ...]) -> bool:
    """Return whether the nested lists `counts` have `shape`, and only values from 0 to `_MAX_ROW_COUNT`."""
    try:
        array = np.array(counts, np.int64)
    except ValueError, OverflowError:
        return False
    return array.shape == shape and bool(array.min() >= 0 and array.max() <= _MAX_ROW_COUNT)
