"""Reads the newest alerts and converts their event data to text for display."""

import itertools
import json
from datetime import UTC, datetime

import msgspec
from confluent_kafka import Message
from msgspec import Raw, Struct

from ...detector.decisions.alert import Alert
from ...detector.privacy.alerts import redact_alert_reasons
from ..kafka.consumer import get_position
from ..kafka.topic_reader import TopicReader

MAX_DISPLAYED_ALERTS = 50
# This many offsets are read per partition. It is doubled because each commit marker also occupies an offset.
TAIL_OFFSET_COUNT = 2 * MAX_DISPLAYED_ALERTS
MAX_TEXT_LENGTH = 200
MAX_DISPLAYED_FIELDS = 50  # of an alert's reasons, and of its context


class _Reason(Struct):
    field: str
    value: float | str | bool | None
    typical: float | str | bool | None
    effect: float


class DisplayAlert(Alert, kw_only=True):
    """An alert whose `time` and `context` values are JSON strings or null, because JavaScript rounds long numbers."""

    time: Raw
    context: dict[str, Raw]
    reasons: list[_Reason]


class _Entry(Struct):
    position: str
    alert: DisplayAlert
    read_at: str  # in the format of `scored_at`


_decode_alert = msgspec.json.Decoder(DisplayAlert).decode


class RecentAlertsReader:
    """Reads only the tail of each partition through `reader`, so that a poll's cost is bounded at any alert rate."""

    def __init__(self, reader: TopicReader) -> None:
        self._reader = reader
        self._entries: list[_Entry] = []

    def read_alerts(self) -> dict[str, DisplayAlert]:
        """Return up to `MAX_DISPLAYED_ALERTS` alerts, newest first, keyed by "partition-offset"."""
        previous_topic = self._reader.topic
        start_offsets, end_offsets = self._reader.fetch_bounds()
        if self._reader.topic != previous_topic:
            self._entries, self._reader.positions = [], {}
        tail_offsets = {
            partition: max(start_offset, end_offsets[partition] - TAIL_OFFSET_COUNT)
            for partition, start_offset in start_offsets.items()
        }
        for batch in self._reader.read_batches(tail_offsets, end_offsets):
            read_at = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
            entries = [
                _Entry(_format_position(message), alert, read_at)
                for message in batch
                if (alert := _parse_alert(message))
            ]
            self._entries = sorted(self._entries + entries, key=_get_sort_key, reverse=True)[:MAX_DISPLAYED_ALERTS]
        return {entry.position: entry.alert for entry in self._entries}


def _format_position(message: Message) -> str:
    partition, offset = get_position(message)
    return f"{partition}-{offset}"


def _get_sort_key(entry: _Entry) -> tuple[str, str, int]:
    # `read_at` is an upper bound, so that records with a future or invalid `scored_at` cannot hide later alerts.
    return min(entry.alert.scored_at, entry.read_at), entry.alert.scored_at, entry.alert.source.offset


def _parse_alert(message: Message) -> DisplayAlert | None:
    """Return the alert in `message`, truncated for display, or None if the record is not an alert."""
    try:
        alert = _decode_alert(redact_alert_reasons(message.value() or b""))
        alert.time = _to_display_text(alert.time)
        context_items = itertools.islice(alert.context.items(), MAX_DISPLAYED_FIELDS)
        alert.context = {_truncate_text(name): _to_display_text(value) for name, value in context_items}
    except ValueError, RecursionError:
        return None
    alert.reasons = alert.reasons[:MAX_DISPLAYED_FIELDS]
    return alert


def _to_display_text(value: Raw) -> Raw:
    """Convert the JSON `value`, unless it is null, to a JSON string truncated to `MAX_TEXT_LENGTH` characters."""
    source_text = bytes(value).decode(errors="replace")
    if source_text == "null":
        return value.copy()
    # Unlike msgspec, the json module accepts an unpaired surrogate.
    text = json.loads(source_text) if source_text.startswith('"') else source_text
    return Raw(json.dumps(_truncate_text(text)).encode())


def _truncate_text(text: str) -> str:
    return text[:MAX_TEXT_LENGTH] + "…" if len(text) > MAX_TEXT_LENGTH else text
