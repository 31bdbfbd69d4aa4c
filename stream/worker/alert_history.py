"""The alerts of the last 24 hours, by which a worker recognizes redelivered events and lost commits."""

import time
from collections import OrderedDict
from collections.abc import Callable, Iterable

import msgspec
from confluent_kafka import Message

from ...detector.decisions.alert import AlertSource
from ...detector.schema import DAY
from ..kafka.consumer import list_headers

WINDOW_MS = DAY * 1000
MAX_ALERTS = 500_000  # about 100 MB
FINGERPRINT_HEADER = "event-fingerprint"

type _Entries = OrderedDict[bytes, tuple[int, int]]  # by fingerprint: the source's hash, and the alert's timestamp


class _AlertHead(msgspec.Struct, gc=False):
    source: AlertSource


_decode_alert_head = msgspec.json.Decoder(_AlertHead).decode


def parse_alert_source(message: Message) -> AlertSource | None:
    """Return the source of the alert or anomaly `message`, or None if another program wrote the record."""
    try:
        return _decode_alert_head(message.value() or b"").source
    except ValueError, RecursionError:
        return None


class AlertHistory:
    """Published alerts, plus the pending ones of the current epoch. `clock` returns Unix seconds.

    The fetcher loads it between epochs and the agent uses it during an epoch, so it needs no lock.
    """

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._published: _Entries = OrderedDict()
        self._pending: _Entries = OrderedDict()
        # By topic id and partition: each (timestamp, source offset) that no other alert exceeds in both.
        self._frontiers: dict[tuple[str | None, int], list[tuple[int, int]]] = {}

    @property
    def oldest_timestamp_ms(self) -> int:
        """The timestamp before which an alert no longer counts."""
        return int(self._clock() * 1000) - WINDOW_MS

    def load_published(self, messages: Iterable[Message]) -> None:
        """Replace the pending alerts with `messages`, the alerts committed since the previous call."""
        self._pending.clear()
        for message in messages:
            if source := parse_alert_source(message):
                timestamp_ms = message.timestamp()[1]
                self._extend_frontier(source, timestamp_ms)
                if isinstance(fingerprint := dict(list_headers(message)).get(FINGERPRINT_HEADER), bytes):
                    self._add_entry(self._published, fingerprint, source, timestamp_ms)

    def register_alert(self, fingerprint: bytes, source: AlertSource) -> bool:
        """Add a pending alert and return True, unless an event with `fingerprint` alerted from another `source`.

        The same source alerts again, because only an operator's offset reset reads a committed record twice.
        """
        entry = self._pending.get(fingerprint) or self._published.get(fingerprint)
        if entry and entry[0] != _hash_source(source) and entry[1] >= self.oldest_timestamp_ms:
            return False
        self._add_entry(self._pending, fingerprint, source, int(self._clock() * 1000))
        return True

    def find_last_alerted_offset(self, topic_id: str, partition: int, since_ms: int) -> int | None:
        """Return the highest offset in `partition` with an alert published at or after `since_ms`, if there is one."""
        frontier = self._frontiers.get((topic_id, partition), ())
        return max((offset for timestamp_ms, offset in frontier if timestamp_ms >= since_ms), default=None)

    def _add_entry(self, entries: _Entries, fingerprint: bytes, source: AlertSource, timestamp_ms: int) -> None:
        entries[fingerprint] = _hash_source(source), timestamp_ms
        entries.move_to_end(fingerprint)
        oldest_timestamp_ms = self.oldest_timestamp_ms
        while oldest_entries := self._published or self._pending:
            is_full = len(self._published) + len(self._pending) > MAX_ALERTS
            if not is_full and next(iter(oldest_entries.values()))[1] >= oldest_timestamp_ms:
                break
            oldest_entries.popitem(last=False)

    def _extend_frontier(self, source: AlertSource, timestamp_ms: int) -> None:
        frontier = self._frontiers.setdefault((source.topic_id, source.partition), [])
        if not any(timestamp >= timestamp_ms and offset >= source.offset for timestamp, offset in frontier):
            frontier[:] = [point for point in frontier if point[0] > timestamp_ms or point[1] > source.offset]
            frontier.append((timestamp_ms, source.offset))


def _hash_source(source: AlertSource) -> int:
    return hash((source.topic_id, source.partition, source.offset))
