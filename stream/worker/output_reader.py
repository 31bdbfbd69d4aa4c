"""Reads what workers have already published, between epochs."""

import contextlib
import logging
from collections.abc import Iterator, Mapping
from typing import Self

from confluent_kafka import Message

from ..kafka.clients import KafkaCluster
from ..kafka.consumer import Offsets, get_headers
from ..kafka.topic_reader import TopicReader
from ..kafka.topics import TopicName
from .alert_history import MAX_ALERTS, AlertHistory, parse_alert_source

log = logging.getLogger(__name__)

# Longer than the broker takes to abort a dead worker's transaction.
OPEN_TRANSACTION_TIMEOUT_SECONDS = 16


class OutputReader:
    """Keeps `history` up to date with the alerts topic."""

    def __init__(self, cluster: KafkaCluster, history: AlertHistory) -> None:
        self._cluster = cluster
        self._alerts_reader = TopicReader(cluster, "alerts")
        self._exit_stack = contextlib.ExitStack()
        self.history = history

    def __enter__(self) -> Self:
        self._exit_stack.enter_context(self._alerts_reader)
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def update_history(self, *, waits_for_transactions: bool = True) -> None:
        """Load the alerts that were committed since the previous call.

        With `waits_for_transactions`, that includes those which another worker's open transaction still hides.
        """
        reader = self._alerts_reader
        if waits_for_transactions:
            _wait_for_transactions(reader)
        reader.seek_forward_to_time(self.history.oldest_timestamp_ms, max_offsets=2 * MAX_ALERTS)  # with markers
        self.history.load_published(reader.read_messages())

    def find_published_positions(
        self, topic_id: str, start_offsets: Offsets, since_ms: Mapping[int, int]
    ) -> set[tuple[int, int]]:
        """Return the input positions from `start_offsets` that have an output with a timestamp from `since_ms`."""
        positions = set()
        for topic_name in ("alerts", "anomalies", "dead-letters"):
            for message in self._read_since(topic_name, min(since_ms.values())):
                match _parse_source(topic_name, message):
                    case (source_topic_id, partition, offset) if source_topic_id in (topic_id, None):
                        is_in_range = partition in start_offsets and offset >= start_offsets[partition]
                        if is_in_range and message.timestamp()[1] >= since_ms[partition]:
                            positions.add((partition, offset))
        return positions

    def _read_since(self, topic_name: TopicName, timestamp_ms: int) -> Iterator[Message]:
        with TopicReader(self._cluster, topic_name) as reader:
            _wait_for_transactions(reader)
            reader.seek_forward_to_time(timestamp_ms)
            yield from reader.read_messages()


def _wait_for_transactions(reader: TopicReader) -> None:
    """A transaction that never ends hides its partition from subscribers too, and must not stop scoring."""
    if not reader.wait_for_transactions(OPEN_TRANSACTION_TIMEOUT_SECONDS) and reader.topic:
        log.warning(
            "A transaction on %s has been open for %d s. The records behind it cannot be checked for duplicates.",
            reader.topic.name,
            OPEN_TRANSACTION_TIMEOUT_SECONDS,
        )


def _parse_source(topic_name: TopicName, message: Message) -> tuple[str | None, int, int] | None:
    if topic_name != "dead-letters":
        source = parse_alert_source(message)
        return (source.topic_id, source.partition, source.offset) if source else None
    headers = get_headers(message)
    try:
        return headers.get("source-topic-id"), int(headers["source-partition"]), int(headers["source-offset"])
    except KeyError, ValueError:
        return None
