"""Polls a service once per second, outside the event loop, while clients are requesting its snapshots."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager

from msgspec import Struct

from ...detector.errors import FraudlineError
from ..kafka.clients import KafkaUnavailableError
from ..redis.client import RedisUnavailableError

log = logging.getLogger(__name__)

POLL_INTERVAL_SECONDS = 1.0
# A snapshot's age counts from the start of its poll, so a slow response cannot make old data appear live.
STALE_AFTER_SECONDS = 8.0
# Polling pauses this long after the last client request.
DEMAND_TIMEOUT_SECONDS = 5.0
# The source and its connections are closed after a pause of this length.
IDLE_TIMEOUT_SECONDS = 300.0
# The source is reopened at this age, to release the ids of records that retention has deleted.
MAX_SOURCE_AGE_SECONDS = 3600.0

_HEADLINE_BY_ERROR_TYPE: dict[type, str] = {
    KafkaUnavailableError: "Kafka is unavailable.",
    RedisUnavailableError: "Redis is unavailable.",
}
_DEFAULT_ERROR_HEADLINE = "Some metrics cannot be read."

# Yields (name, value) pairs. If it raises, the pairs that it has already yielded are still used.
type SnapshotReader = Callable[[], Iterator[tuple[str, object]]]


class Snapshot(Struct, frozen=True, rename={"age_seconds": "age", "ttl_seconds": "live_for"}):
    """The latest value of one named part of the dashboard's state."""

    value: object
    age_seconds: float
    ttl_seconds: float  # the time until the value is stale; 0 if it already is


class PollError(Struct, frozen=True):
    """A failed or slow poll, described for display."""

    headline: str
    detail: str


class Poller:
    """Polls the reader from `open_source` on `thread`, once at startup and then on demand.

    The thread is a daemon because a call to an unavailable service cannot be interrupted. `service_name` identifies the
    service in errors, and `description` identifies the data in the log.
    """

    def __init__(
        self, service_name: str, description: str, open_source: Callable[[], AbstractContextManager[SnapshotReader]]
    ) -> None:
        self._service_name = service_name
        self._description = description
        self._open_source = open_source
        # Each value is stored with the start time of its poll. Other threads read the dict, so it is never mutated.
        self._timestamped_values: dict[str, tuple[object, float]] = {}
        self._last_poll_started_at = 0.0  # of the last poll that has finished
        self._current_poll_started_at: float | None = None
        self._last_error: PollError | None = None
        self._last_requested_at = time.monotonic() - DEMAND_TIMEOUT_SECONDS
        self._wake_event = threading.Event()
        self._is_stopping = False
        self.thread = threading.Thread(target=self._run_poll_loop, name=service_name, daemon=True)

    def get_snapshots(self) -> dict[str, Snapshot]:
        """Return the latest snapshots by name, and keep polling for another `DEMAND_TIMEOUT_SECONDS`.

        A snapshot that the last finished poll failed to refresh is stale regardless of its age.
        """
        now = time.monotonic()
        was_paused = now - self._last_requested_at > DEMAND_TIMEOUT_SECONDS
        self._last_requested_at = now
        if was_paused:
            self.request_poll()
        last_poll_started_at = self._last_poll_started_at
        snapshots = {}
        for name, (value, read_at) in self._timestamped_values.items():
            ttl_seconds = max(0, read_at + STALE_AFTER_SECONDS - now) if read_at >= last_poll_started_at else 0
            snapshots[name] = Snapshot(value, now - read_at, ttl_seconds)
        return snapshots

    def get_error(self) -> PollError | None:
        """Return the last poll's error, or an error if the current poll is slow, or None."""
        started_at, error = self._current_poll_started_at, self._last_error
        if not error and started_at and (elapsed_seconds := time.monotonic() - started_at) > STALE_AFTER_SECONDS:
            detail = f"The current poll has been running for {elapsed_seconds:.0f} seconds."
            return PollError(f"{self._service_name} is responding slowly.", detail)
        return error

    def request_poll(self) -> None:
        """Wake the thread if it is waiting for the next poll."""
        self._wake_event.set()

    def stop(self) -> None:
        """Make the thread exit after its current poll, without waiting for it."""
        self._is_stopping = True
        self.request_poll()

    def _run_poll_loop(self) -> None:
        while not self._is_stopping:
            try:
                self._poll_source()
            except Exception as error:  # For example, another client has overwritten one of Fraudline's Redis keys.
                self._record_error(PollError(_DEFAULT_ERROR_HEADLINE, f"{type(error).__name__}: {error}"))
                self._finish_poll(time.monotonic())
                time.sleep(POLL_INTERVAL_SECONDS)
            self._wait_for_request(None)

    def _poll_source(self) -> None:
        """Open the source and poll it until it is idle or too old, or the poller is stopped."""
        with self._open_source() as read_snapshots:
            expires_at = time.monotonic() + MAX_SOURCE_AGE_SECONDS
            while True:
                self._poll_and_wait(read_snapshots)
                if not self._wait_for_request(IDLE_TIMEOUT_SECONDS) or time.monotonic() >= expires_at:
                    return

    def _poll_and_wait(self, read_snapshots: SnapshotReader) -> None:
        """Store the values from `read_snapshots`, then wait for the rest of the poll interval."""
        started_at = self._current_poll_started_at = time.monotonic()
        self._wake_event.clear()
        try:
            for name, value in read_snapshots():
                self._timestamped_values = self._timestamped_values | {name: (value, started_at)}
            self._record_error(None)
        except FraudlineError as error:
            self._record_error(PollError(_HEADLINE_BY_ERROR_TYPE.get(type(error), _DEFAULT_ERROR_HEADLINE), str(error)))
        self._finish_poll(started_at)
        self._wake_event.wait(max(POLL_INTERVAL_SECONDS / 4, started_at + POLL_INTERVAL_SECONDS - time.monotonic()))

    def _finish_poll(self, started_at: float) -> None:
        self._last_poll_started_at, self._current_poll_started_at = started_at, None

    def _wait_for_request(self, timeout_seconds: float | None) -> bool:
        """Wait up to `timeout_seconds` for a client request, unless one is recent. Return whether to poll again."""
        self._wake_event.clear()
        if self._is_stopping:
            return False
        has_recent_request = time.monotonic() - self._last_requested_at < DEMAND_TIMEOUT_SECONDS
        return (has_recent_request or self._wake_event.wait(timeout_seconds)) and not self._is_stopping

    def _record_error(self, error: PollError | None) -> None:
        """Store `error`, or None after a successful poll. Log only the start and the end of an outage."""
        if error and not self._last_error:
            log.warning("Cannot read %s. %s", self._description, error.detail)
        elif self._last_error and not error:
            log.info("Resumed reading %s.", self._description)
        self._last_error = error
