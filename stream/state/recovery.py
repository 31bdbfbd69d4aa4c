"""Restores a `HistoryState` from Kafka, and keeps it up to date."""

import itertools
import logging
import time
from collections.abc import Callable, Iterator

from confluent_kafka import Message

from ...detector.history.events import TICKS_PER_SECOND
from ...detector.history.keys import MISSING_KEY, KeyHasher
from ..decoding import JSON_ERRORS
from ..kafka.clients import KafkaCluster
from ..kafka.label_records import decode_label
from ..kafka.replay_marker import get_replay_run
from ..kafka.topic_reader import TopicReader
from ..kafka.topics import CHANGELOG_TOPIC, IMPORTS_TOPIC
from .changelog import Layout, decode_layout
from .history_state import HistoryState
from .label_keys import parse_label_details

log = logging.getLogger(__name__)

# Each chunk may compact the whole store, so larger chunks restore faster but need more memory.
MAX_CHUNK_BYTES = 32 << 20
# Rebuilding the fraud index may take at most one part in this many of the worker's time.
INDEX_UPDATE_TIME_DIVISOR = 10


class StateFollower:
    """Applies the history topics and the labels of `cluster` to `state`. Only one thread may use it.

    `report_progress` receives the fraction of a topic's unread offsets that has been read.
    """

    def __init__(
        self, cluster: KafkaCluster, state: HistoryState, hasher: KeyHasher, report_progress: Callable[[float], None]
    ) -> None:
        self._state = state
        self._hasher = hasher
        self._report_progress = report_progress
        self._imports = TopicReader(cluster, IMPORTS_TOPIC)
        self._changelog = TopicReader(cluster, CHANGELOG_TOPIC)
        self._labels = TopicReader(cluster, "labels")
        self._next_index_update_at = 0.0
        self._label_sequences: dict[int | None, int] = {}  # the latest in each partition
        self.invalid_label_count = 0

    def close(self) -> None:
        """Close the consumers."""
        for reader in (self._imports, self._changelog, self._labels):
            reader.close()

    def read_inputs(self, *, forces_index_update: bool = False) -> None:
        """Apply the new imports and labels."""
        self._read_topic(self._imports)
        for message in self._labels.read_messages():
            self._apply_label(message)
        if forces_index_update or time.monotonic() >= self._next_index_update_at:
            started_at = time.monotonic()
            self._state.update_fraud_indices()
            self._next_index_update_at = started_at + INDEX_UPDATE_TIME_DIVISOR * (time.monotonic() - started_at)

    def read_changelog(self) -> None:
        """Apply the events that workers have committed, up to the first open transaction."""
        self._read_topic(self._changelog)

    def wait_for_transactions(self, timeout_seconds: float) -> bool:
        """Wait until the changelog's open transactions have ended. Return False after `timeout_seconds`."""
        return self._changelog.wait_for_transactions(timeout_seconds)

    def wait_for_imports(self, timeout_seconds: float) -> bool:
        """Wait until no open transaction hides an import. Return False after `timeout_seconds`."""
        return self._imports.wait_for_transactions(timeout_seconds)

    def _read_topic(self, reader: TopicReader) -> None:
        chunk: list[Message] = []
        chunk_bytes = 0
        start_offsets, end_offsets = reader.fetch_bounds()
        first_offset = max(start_offsets.get(0, 0), reader.positions.get(0, 0))
        try:
            for batch in reader.read_batches(start_offsets, end_offsets):
                chunk += batch
                chunk_bytes += sum(map(len, batch)) + 256 * len(batch)
                if chunk_bytes >= MAX_CHUNK_BYTES:
                    self._apply_chunk(chunk, is_import=reader is self._imports)
                    chunk_bytes = 0
                    self._report_progress((reader.positions[0] - first_offset) / (end_offsets[0] - first_offset))
        finally:  # the reader's position is past these records, even if it then failed
            self._apply_chunk(chunk, is_import=reader is self._imports)

    def _apply_chunk(self, chunk: list[Message], *, is_import: bool) -> None:
        """Apply the records of `chunk`, and empty it."""
        groups = list(self._join_values(chunk))
        chunk.clear()
        for layout, value, written_at in groups:
            self._state.apply_record(layout, value, written_at, is_import=is_import)
            if layout.kind == "frauds" and layout.replay_run is None:
                # A label that withdraws one of these frauds was discarded if it came first, so read them all again.
                self._labels.positions, self._label_sequences, self.invalid_label_count = {}, {}, 0

    def _join_values(self, messages: list[Message]) -> Iterator[tuple[Layout, bytes, float]]:
        for key, group in itertools.groupby(messages, Message.key):
            if (layout := decode_layout(key)) and layout.generation == self._state.mode.generation:
                row_bytes, records = layout.row_type.itemsize, list(group)
                values = [value for value in map(Message.value, records) if value and not len(value) % row_bytes]
                if values:
                    yield layout, b"".join(values), records[-1].timestamp()[1] / 1000

    def _apply_label(self, message: Message) -> None:
        if get_replay_run(message):  # a replay brings its frauds as an import of its own
            return
        try:
            label = decode_label(text := (message.value() or b"").decode("utf-8-sig"))
        except JSON_ERRORS:  # `status` counts these as unreadable labels
            return
        try:
            reported_at, keys = parse_label_details(text, self._state.mode.key_names, self._hasher)
        except JSON_ERRORS:
            self.invalid_label_count += label.fraud
            if label.fraud:
                return
            reported_at, keys = None, []
        timestamp_ms, partition = message.timestamp()[1], message.partition()
        # Kafka orders the records of a partition, whatever their producers' clocks say.
        sequence = self._label_sequences[partition] = max(timestamp_ms, self._label_sequences.get(partition, 0))
        ticks = round((timestamp_ms / 1000 if reported_at is None else reported_at) * TICKS_PER_SECOND)
        if (id_key := int(self._hasher.hash_values([str(label.id)])[0])) == MISSING_KEY:
            self.invalid_label_count += label.fraud
        elif label.fraud:
            self._state.live.frauds.add_fraud(id_key, sequence, ticks, keys)
        else:
            self._state.live.frauds.add_legitimate(id_key, sequence, ticks)
