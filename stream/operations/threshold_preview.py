"""Estimates the effect of a threshold without applying it."""

from msgspec import Struct

from ...detector.drift.detection import MIN_EVENTS
from ...detector.errors import ServiceError
from ..metrics.windows import WindowReader
from ..redis.client import RedisClient
from ..redis.thresholds import ThresholdStore
from ..redis.worker_registry import ExpectedMetrics, WorkerRegistry


class ThresholdPreview(Struct, frozen=True, rename={"alerts_per_hour": "alerts_an_hour"}):
    """The estimated effect of `threshold` on the recent traffic and on the validation rows."""

    threshold: float
    alerts_per_hour: float | None  # None if there is no recent traffic
    validation: ExpectedMetrics
    replay_run: str | None  # the source of the recent traffic; None if it is live


class ThresholdPreviewer:
    """A snapshot of the current model's metadata and recent traffic in `redis`.

    Creating one raises `ServiceError` if Redis has no model metadata.
    """

    def __init__(self, redis: RedisClient) -> None:
        threshold_state = ThresholdStore(redis).get_state()
        model = WorkerRegistry(redis).get_current_model_metadata(threshold_state.model_id)
        if model is None:
            raise ServiceError(
                "No worker has run in this namespace recently, so no model is known. Start `fraudline detect` first."
            )
        self.model_metadata = model
        self.effective_threshold = threshold_state.get_effective_threshold(model.threshold)
        window_reader = WindowReader(redis, model)
        self.replay_run = window_reader.replay_run  # None if `traffic` is live
        self.traffic = window_reader.read_recent_traffic()

    def build_preview(self, threshold: float) -> ThresholdPreview:
        """Estimate the effect of `threshold`."""
        alerts_per_hour = self.traffic.estimate_alerts_per_hour(threshold) if self.traffic.event_count else None
        validation_metrics = self.model_metadata.estimate_metrics(threshold)
        return ThresholdPreview(threshold, alerts_per_hour, validation_metrics, self.replay_run)

    def find_threshold_for_budget(self, alerts_per_hour: float) -> float:
        """Return the lowest threshold that raises at most `alerts_per_hour` on the recent traffic.

        Raise `ServiceError` if that traffic has fewer than `MIN_EVENTS` events.
        """
        if self.traffic.event_count < MIN_EVENTS:
            source = f"of replay {self.replay_run}" if self.replay_run else "of live traffic"
            raise ServiceError(
                f"Model {self.model_metadata.id} has scored {self.traffic.event_count} recent transactions {source}, "
                f"but deriving θ from a budget requires at least {MIN_EVENTS}. "
                "Wait for more traffic, or set θ directly."
            )
        return self.traffic.find_threshold_for_budget(alerts_per_hour)
