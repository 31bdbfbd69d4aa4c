"""A worker's memory while it drains a backlog of large, highly compressed records."""

import json
import re
from pathlib import Path
from unittest.mock import Mock

import pytest
from confluent_kafka import Message, Producer

from fraudline.stream.kafka.bounded_poll import CHUNK_GROWTH_FACTOR, poll_bounded_messages
from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.kafka.topics import ensure_topics

MAX_RESIDENT_MEGABYTES = 700


def read_peak_megabytes(process):
    return int(re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())[1]) * 1024 / 1e6


@pytest.mark.parametrize(
    ("record_count", "padding_bytes", "total_name"), [(12_000, 200_000, "scored"), (600, 900_000, "dead_letters")]
)
def test_backlog_of_large_lz4_records_is_drained_in_bounded_memory(
    live, synthetic_model, synthetic_events, record_count, padding_bytes, total_name
):
    ensure_topics(KafkaCluster(live.settings), "transactions")
    producer = Producer({"bootstrap.servers": live.settings.kafka, "compression.type": "lz4"})
    padding = b', "padding": "' + b"x" * padding_bytes + b'"}'
    for index in range(record_count):
        event = synthetic_events[index % len(synthetic_events)] | {"id": index}
        value = json.dumps(event).encode().removesuffix(b"}") + padding
        producer.produce(live.settings.get_topic_name("transactions"), value, str(index))
        if index % 200 == 0:
            producer.flush(60)
    assert producer.flush(60) == 0

    worker = live.start_worker(synthetic_model)
    assert getattr(live.wait_until_processed(record_count), total_name) == record_count
    assert read_peak_megabytes(worker) < MAX_RESIDENT_MEGABYTES


@pytest.mark.parametrize(
    ("value_sizes", "expected_count", "is_full"),
    [
        ([10] * 300, 300, False),
        ([0] * 2000, 1000, True),
        ([30_000] * 2000, 4, True),
        ([10] + [30_000] * 2000, 1 + CHUNK_GROWTH_FACTOR, True),
    ],
)
def test_poll_stops_at_the_record_limit_or_the_byte_limit(value_sizes, expected_count, is_full):
    queued = [Message(value=bytes(size) or None) for size in value_sizes]
    consumer = Mock(
        poll=lambda _: queued.pop(0), consume=lambda count, _: [queued.pop(0) for _ in range(min(count, len(queued)))]
    )
    messages, was_full = poll_bounded_messages(consumer, max_records=1000, max_bytes=100_000, timeout_seconds=0)
    assert (len(messages), was_full) == (expected_count, is_full)
