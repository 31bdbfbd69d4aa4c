"""Helpers for Kafka consumers and the records that they return."""

import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaError, KafkaException, Message, TopicPartition

from .clients import REQUEST_TIMEOUT_SECONDS
from .producer import Headers

READ_UNCOMMITTED = {"isolation.level": "read_uncommitted"}
LEADER_ELECTION_TIMEOUT_SECONDS = 2 * REQUEST_TIMEOUT_SECONDS
RETRY_DELAY_SECONDS = 0.1

_NO_LEADER_ERROR_CODES = {
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.UNKNOWN_TOPIC_OR_PART,
    KafkaError._UNKNOWN_PARTITION,
    KafkaError._DESTROY_BROKER,  # the broker left the cluster during the request
}

type Offsets = dict[int, int]  # by partition


def poll_messages(consumer: Consumer, max_records: int, timeout_seconds: float) -> list[Message]:
    """Poll up to `max_records` from `consumer`, waiting `timeout_seconds` for the first."""
    # `consume` alone would delay a single record until the batch was full or the timeout expired.
    first_message = consumer.poll(timeout_seconds)
    return [] if first_message is None else [first_message, *consumer.consume(max_records - 1, 0)]


def fetch_offset_bounds(consumer: Consumer, topic: str, partitions: Iterable[int]) -> tuple[Offsets, Offsets]:
    """Fetch the start offsets and the end offsets of `partitions` of `topic`, at the isolation level of `consumer`."""
    start_offsets = _fetch_boundary_offsets(consumer, topic, partitions, OFFSET_BEGINNING)
    return start_offsets, _fetch_boundary_offsets(consumer, topic, start_offsets, OFFSET_END)


def fetch_offsets_at_time(consumer: Consumer, topic: str, timestamp_ms: int, end_offsets: Offsets) -> Offsets:
    """Fetch the first offset from `timestamp_ms` in each partition of `end_offsets`, or its end if there is none."""
    queries = [TopicPartition(topic, partition, timestamp_ms) for partition in end_offsets]
    offsets = _query_offsets(consumer, queries)
    return end_offsets | {partition: offset for partition, offset in offsets.items() if offset >= 0}


def _fetch_boundary_offsets(consumer: Consumer, topic: str, partitions: Iterable[int], boundary: int) -> Offsets:
    queries = [TopicPartition(topic, partition, boundary) for partition in partitions]
    return _query_offsets(consumer, queries, is_offset_required=True)


def _query_offsets(consumer: Consumer, queries: list[TopicPartition], *, is_offset_required: bool = False) -> Offsets:
    results = send_offset_queries(consumer, queries, is_offset_required=is_offset_required)
    return {result.partition: result.offset for result in results}


def send_offset_queries(
    consumer: Consumer, queries: list[TopicPartition], *, is_offset_required: bool = False
) -> list[TopicPartition]:
    """Send `queries` to their partition leaders. A query that no record matches yields a negative offset."""

    def fetch_offsets() -> list[TopicPartition]:
        try:
            results = consumer.offsets_for_times(queries, REQUEST_TIMEOUT_SECONDS)
            if is_offset_required and any(result.error or result.offset < 0 for result in results):
                raise KafkaException(KafkaError(KafkaError.LEADER_NOT_AVAILABLE))
            if error := next((result.error for result in results if result.error), None):
                raise KafkaException(error)
        except KafkaException as exception:
            # librdkafka finds leaders in its metadata cache, and does not refresh it for a partition that the cache
            # lacks or whose leader has left the cluster.
            if exception.args[0].code() in _NO_LEADER_ERROR_CODES:
                for topic in {query.topic for query in queries}:
                    consumer.list_topics(topic, timeout=REQUEST_TIMEOUT_SECONDS)
            raise
        return results

    return retry_until_leader_elected(fetch_offsets)


def retry_until_leader_elected[Response](send_request: Callable[[], Response]) -> Response:
    """Call `send_request`, retrying while a new or reassigned partition or group has no leader.

    Re-raise the last error after `LEADER_ELECTION_TIMEOUT_SECONDS`.
    """
    deadline = time.monotonic() + LEADER_ELECTION_TIMEOUT_SECONDS
    while True:
        try:
            return send_request()
        except KafkaException as exception:
            if exception.args[0].code() not in _NO_LEADER_ERROR_CODES or time.monotonic() > deadline:
                raise
        time.sleep(RETRY_DELAY_SECONDS)


def get_position(message: Message) -> tuple[int, int]:
    """Return the partition and offset of the fetched `message`."""
    partition, offset = message.partition(), message.offset()
    assert partition is not None and offset is not None
    return partition, offset


def list_batch_headers(messages: Sequence[Message]) -> list[Headers | None]:
    """Return the headers of each of `messages`. A record with a name that is not UTF-8 yields None."""
    all_headers: list[Any] = []
    remaining = map(Message.headers, messages)
    while len(all_headers) < len(messages):
        try:
            all_headers.extend(remaining)  # keeps the headers that were read before an error
        except UnicodeDecodeError, SystemError:
            messages[len(all_headers)].set_headers([])  # the client has cached a partly initialized list
            all_headers.append(None)
    return all_headers


def list_headers(message: Message) -> Headers:
    """Return the readable headers of `message`."""
    return list_batch_headers([message])[0] or []


def get_headers(message: Message) -> dict[str, str]:
    """Return the headers of `message` as text. A null value becomes an empty string."""
    headers = dict(list_headers(message))
    return {name: value.decode(errors="replace") if isinstance(value, bytes) else "" for name, value in headers.items()}
