"""Logs a transaction that stays open on an output topic, where it hides every later record from subscribers."""

import logging
import time

from ...detector.errors import ServiceError
from ..kafka.open_transactions import (
    STALL_TIMEOUT_SECONDS,
    OpenTransaction,
    TransactionObserver,
    describe_stuck_outputs,
)

log = logging.getLogger(__name__)


class OutputMonitor:
    """Logs once when `observer` has seen a transaction open for `timeout_seconds`, and once when it ends."""

    def __init__(self, observer: TransactionObserver, timeout_seconds: float = STALL_TIMEOUT_SECONDS) -> None:
        self._observer = observer
        self._timeout_seconds = timeout_seconds
        self._logged_transactions: list[OpenTransaction] = []

    def check_outputs(self) -> None:
        """Poll the observer once. A failed poll changes nothing, because the worker's other requests report outages."""
        polled_at = time.monotonic()
        try:
            first_seen_at = self._observer.poll_open_transactions()
        except ServiceError:
            return
        stuck = [item for item, seen_at in first_seen_at.items() if polled_at - seen_at >= self._timeout_seconds]
        if started := [item for item in stuck if item not in self._logged_transactions]:
            log.error("%s", describe_stuck_outputs(started))
        if ended := [item for item in self._logged_transactions if item not in stuck]:
            log.info("The transaction in %s has ended.", ", ".join(map(str, ended)))
        self._logged_transactions = stuck
