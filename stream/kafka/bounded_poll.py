"""Polls a batch that is bounded in bytes as well as in records, which librdkafka's batch call cannot do."""

import time

from confluent_kafka import Consumer, Message

BURST_RECORDS = 200  # this many in one poll means that more are arriving, so the batch is worth a short wait
BURST_TIMEOUT_SECONDS = 0.02
MAX_CHUNK_RECORDS = 512  # taken in one call, before their sizes are known
CHUNK_GROWTH_FACTOR = 8  # the first message predicts little: it may only mark the end of a partition


def poll_bounded_messages(
    consumer: Consumer, max_records: int, max_bytes: int, timeout_seconds: float
) -> tuple[list[Message], bool]:
    """Poll `consumer`, waiting `timeout_seconds` for the first message. Also return whether a limit was reached.

    Polling stops at `max_records`, or once the values total `max_bytes`. Each chunk's length is estimated from the
    earlier sizes, so a sudden increase in size exceeds `max_bytes` by at most one chunk.
    """
    # `consume` alone would delay a single record until the chunk was full or the timeout expired.
    first_message = consumer.poll(timeout_seconds)
    if first_message is None:
        return [], False
    messages = [first_message]
    record_bytes = byte_count = len(first_message)
    burst_deadline = time.monotonic() + BURST_TIMEOUT_SECONDS
    while len(messages) < max_records and byte_count < max_bytes:
        estimated_count = (max_bytes - byte_count) // max(1, record_bytes) + 1
        chunk_limit = min(
            MAX_CHUNK_RECORDS, CHUNK_GROWTH_FACTOR * len(messages), max_records - len(messages), estimated_count
        )
        wait_seconds = max(0, burst_deadline - time.monotonic()) if len(messages) >= BURST_RECORDS else 0
        chunk = consumer.consume(chunk_limit, wait_seconds)
        messages += chunk
        chunk_bytes = sum(map(len, chunk))
        byte_count += chunk_bytes
        if len(chunk) < chunk_limit:
            break
        record_bytes = max(chunk_bytes // len(chunk), byte_count // len(messages))
    return messages, len(messages) >= max_records or byte_count >= max_bytes
