"""Detects a consumer that has lost its brokers or its coordinator, which librdkafka does not report as an error."""

import time
from collections.abc import Callable

import msgspec

STATISTICS_INTERVAL_MS = 1000
IDLE_PROBE_SECONDS = 5
MAX_JOIN_SECONDS = 25  # a consumer can reach the brokers and still never rejoin after they restart
MAX_BLOCKED_SECONDS = 15  # longer than a dead worker's open transaction can block a read of the committed offsets


class _ConnectionStatistics(msgspec.Struct):
    source: str  # "logical" for the coordinator's connection, which carries no records
    rxidle: int  # microseconds since the socket last received bytes, or -1 if it has not


class _Statistics(msgspec.Struct):
    brokers: dict[str, _ConnectionStatistics]


class ConsumerWatchdog:
    """`is_broker_reachable` makes one request through the consumer. `clock` returns monotonic seconds.

    A consumer that is receiving bytes is not probed: on a slow link the request would time out behind a fetch.
    """

    def __init__(self, is_broker_reachable: Callable[[], bool], clock: Callable[[], float] = time.monotonic) -> None:
        self._is_broker_reachable = is_broker_reachable
        self._clock = clock
        self._last_poll_at = self._last_activity_at = self._last_unblocked_at = self._last_member_at = clock()

    def record_poll(self, *, has_messages: bool) -> None:
        """Record that a poll has returned, and has therefore delivered any pending statistics."""
        self._last_poll_at = self._clock()
        if has_messages:
            self._last_activity_at = self._last_poll_at

    def record_statistics(self, statistics_json: str) -> None:
        """The consumer's `stats_cb`: record when a broker last sent bytes, even of an incomplete response."""
        now = self._clock()
        for connection in msgspec.json.decode(statistics_json, type=_Statistics).brokers.values():
            if connection.source != "logical" and connection.rxidle >= 0:
                self._last_activity_at = max(self._last_activity_at, now - connection.rxidle / 1e6)

    def is_consumer_alive(self, *, is_blocked: bool, is_member: bool = True) -> bool:
        """Return False if the consumer must be replaced.

        `is_blocked` means that it has partitions but no epoch, and `is_member` that the group has sent its assignment.
        """
        now = self._clock()
        is_join_overdue = not is_member and now >= self._last_member_at + MAX_JOIN_SECONDS
        if is_member or is_join_overdue:
            self._last_member_at = now
        if is_join_overdue:
            return False
        if not is_blocked:
            self._last_unblocked_at = now
        if now >= self._last_unblocked_at + MAX_BLOCKED_SECONDS:
            return False
        if self._last_poll_at <= self._last_activity_at + IDLE_PROBE_SECONDS:
            return True
        is_reachable = self._is_broker_reachable()
        self._last_activity_at = self._clock()
        return is_reachable
