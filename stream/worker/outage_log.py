"""Logs each outage of a service once, however its requests alternate between failure and success."""

import logging
import re
import threading
import time
from collections.abc import Callable

log = logging.getLogger(__name__)

MAX_LOGGED_CAUSES = 8  # per outage

_NUMBER_PATTERN = re.compile(r"\d+")  # durations, ports and offsets vary between errors of one cause


class OutageLog:
    """Logs `message` when an outage of `service_name` begins, and one line when it ends. Thread-safe.

    One kind of request can succeed while another keeps failing. So an outage ends only with a success that is at least
    `recovery_seconds` after the last failure, which must exceed the interval between retries. Another cause is logged
    once the logged ones have not occurred for that long. `clock` returns monotonic seconds.
    """

    def __init__(
        self, service_name: str, message: str, recovery_seconds: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._service_name = service_name
        self._recovery_seconds = recovery_seconds
        self._clock = clock
        self._lock = threading.Lock()
        self._logged_causes: set[str] = set()
        self._last_failure_at = self._last_logged_cause_at = 0.0
        self.message = message
        self.did_last_request_fail = False

    @property
    def is_active(self) -> bool:
        """Whether an outage has begun and has not ended."""
        return bool(self._logged_causes)

    def record_failure(self, error: Exception) -> None:
        """Record that a request failed with `error`."""
        cause = _NUMBER_PATTERN.sub("", str(error))
        with self._lock:
            now = self._last_failure_at = self._clock()
            self.did_last_request_fail = True
            if not self._logged_causes:
                log.warning("%s %s", self.message, error)
            elif cause not in self._logged_causes:
                has_cause_changed = now >= self._last_logged_cause_at + self._recovery_seconds
                if not has_cause_changed or len(self._logged_causes) >= MAX_LOGGED_CAUSES:
                    return
                log.warning("%s still fails, with another error. %s", self._service_name, error)
            self._logged_causes.add(cause)
            self._last_logged_cause_at = now

    def record_success(self) -> None:
        """Record that a request succeeded."""
        with self._lock:
            self.did_last_request_fail = False
            healthy_seconds = self._clock() - self._last_failure_at
            if self._logged_causes and healthy_seconds >= self._recovery_seconds:
                log.info("%s is available again: no request has failed for %d s.", self._service_name, healthy_seconds)
                self._logged_causes.clear()
