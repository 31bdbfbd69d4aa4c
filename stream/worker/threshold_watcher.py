"""Synchronizes the worker's threshold and its registry entry with Redis. Scoring never waits for it."""

import contextlib
import itertools
import logging
import threading
from collections.abc import Callable

from ...detector.errors import ServiceError, format_option
from ..redis.client import RedisClient
from ..redis.thresholds import ThresholdOverride, ThresholdState, ThresholdStore
from ..redis.worker_registry import ModelMetadata, WorkerEntry, WorkerRegistry
from .health import WorkerHealth

log = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 0.25
POLLS_PER_HEARTBEAT = 4
POLLS_BEFORE_TAKEOVER = 12  # longer than a new worker takes to register


class ThresholdWatcher:
    """The only writer of `threshold` and `override`, which any thread may read."""

    def __init__(
        self, redis: RedisClient, model: ModelMetadata, health: WorkerHealth, build_entry: Callable[[], WorkerEntry]
    ) -> None:
        self._thresholds = ThresholdStore(redis)
        self._registry = WorkerRegistry(redis)
        self._model = model
        self._health = health
        self._build_entry = build_entry
        self._state: ThresholdState | None = None
        self.override: ThresholdOverride | None = None
        self.threshold = model.threshold

    def load_threshold(self, saved_override: ThresholdOverride | None) -> None:
        """Read the threshold before scoring starts, restoring `saved_override` if Redis has lost it."""
        self.override = saved_override
        self._poll_threshold(publishes_default=True)
        if eviction_policy := self._thresholds.fetch_eviction_policy():
            log.warning(
                "Redis may evict keys: its maxmemory-policy is %s. Evicted keys are restored, so deleting the θ key "
                "does not clear a manual θ; use `fraudline threshold` with %s. Prefer noeviction, and allow INFO.",
                eviction_policy,
                format_option("reset"),
            )

    def run(self, stop_event: threading.Event) -> None:
        """Poll and send heartbeats until `stop_event` is set, then remove the registry entry."""
        registered_entry, stale_poll_count = None, 0
        for poll_count in itertools.count():
            try:
                self._poll_threshold(publishes_default=stale_poll_count >= POLLS_BEFORE_TAKEOVER)
                stale_poll_count = stale_poll_count + 1 if self._is_published_model_stopped() else 0
                entry = self._build_entry()
                if entry != registered_entry or not poll_count % POLLS_PER_HEARTBEAT:
                    self._registry.register_worker(entry, self._model)
                    registered_entry = entry
            except ServiceError as error:
                self._health.report_outage(error)
            if stop_event.wait(POLL_INTERVAL_SECONDS):
                break
        with contextlib.suppress(ServiceError):
            self._registry.remove_worker(self._build_entry().name)

    def _poll_threshold(self, *, publishes_default: bool) -> None:
        """With `publishes_default`, this model's threshold becomes the one that the key shows without an override."""
        model, previous = self._model, self._state
        state = self._thresholds.sync_state(model.id, model.threshold, self.override, is_starting=publishes_default)
        threshold = state.get_effective_threshold(model.threshold)
        if previous is None or (threshold, state.source) != (self.threshold, previous.source):
            if state.override.value is None:
                log.info("θ is %g, the default of model %s.", threshold, model.id)
            else:
                log.info("%s", model.describe_override(threshold))
        if state.invalid_value is not None and (previous is None or state.invalid_value != previous.invalid_value):
            log.warning(
                "Redis holds %r for θ, which is not a number from 0 to 1. θ stays %g.", state.invalid_value, threshold
            )
        self._state, self.override, self.threshold = state, state.override, threshold
        self._health.report_redis_available()

    def _is_published_model_stopped(self) -> bool:
        """Return whether the key shows the default threshold of a model that no worker runs, as after a rollback."""
        model_id = self._state and self._state.model_id
        return model_id != self._model.id and all(worker.model != model_id for worker in self._registry.list_workers())
