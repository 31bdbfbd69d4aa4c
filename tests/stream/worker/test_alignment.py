"""Aligning partitions by record time, on a simulated consumer."""

import random

import pytest
from confluent_kafka import Message

from fraudline.stream.worker import alignment
from fraudline.stream.worker.alignment import MAX_WAIT_SECONDS, PartitionAligner
from fraudline.stream.worker.batches import PollResult


class SimulatedConsumer:
    """Serves `timestamps_by_partition` in runs from one random partition, as small fetches do."""

    def __init__(self, timestamps_by_partition, seed=0):
        self.pending = {
            partition: [
                Message(partition=partition, offset=offset, value=b"x", timestamp=(1, timestamp))
                for offset, timestamp in enumerate(timestamps)
            ]
            for partition, timestamps in enumerate(timestamps_by_partition)
        }
        self.blocked_partitions, self._paused, self._rng = set(), set(), random.Random(seed)
        self.was_paused = False

    def poll_batch(self, max_records, *_):
        partitions = sorted(self.list_lagging_partitions() - self._paused - self.blocked_partitions)
        if not partitions:
            return PollResult([], {})
        partition = self._rng.choice(partitions)
        messages, self.pending[partition] = self.pending[partition][:max_records], self.pending[partition][max_records:]
        return PollResult(messages, {} if self.pending[partition] else {partition: messages[-1].offset() + 1})

    def list_lagging_partitions(self):
        return {partition for partition, messages in self.pending.items() if messages}

    def set_paused_partitions(self, partitions):
        self._paused = set(partitions)
        self.was_paused |= bool(partitions)


def drain_batches(consumer, record_count):
    aligner, batches, next_offsets = PartitionAligner(consumer, consumer.pending, lambda: 0), [], {}
    for _ in range(10 * record_count):
        result = aligner.poll_batch(50, 10_000, 0)
        for message in result.messages:
            assert message.offset() == next_offsets.get(message.partition(), 0)
            next_offsets[message.partition()] = message.offset() + 1
        assert result.end_offsets.items() <= next_offsets.items()
        assert len(result.messages) <= 50
        batches += [[message.timestamp()[1] for message in result.messages]] if result.messages else []
        if sum(next_offsets.values()) == record_count:
            return batches
    pytest.fail("The aligner stalled.")


@pytest.mark.parametrize("seed", range(5))
def test_uneven_backlog_is_released_in_record_time_order(seed, monkeypatch):
    monkeypatch.setattr(alignment, "MAX_BUFFERED_RECORDS", 100)
    rng, partitions = random.Random(seed), [[], [], [], []]
    for timestamp in range(1, 3001):
        rng.choices(partitions, [20, 5, 1, 0])[0].append(timestamp)
    consumer = SimulatedConsumer(partitions, seed)
    assert [timestamp for batch in drain_batches(consumer, 3000) for timestamp in sorted(batch)] == [*range(1, 3001)]
    assert consumer.was_paused


@pytest.mark.parametrize("timestamps", [[5], range(1, 1000), [1, 2, 10**15]])
def test_timestamps_in_any_order_never_stall_or_reorder_a_partition(timestamps, monkeypatch):
    monkeypatch.setattr(alignment, "MAX_BUFFERED_RECORDS", 100)
    rng = random.Random(0)
    assert (
        sum(map(len, drain_batches(SimulatedConsumer([rng.choices(timestamps, k=400) for _ in range(3)]), 1200)))
        == 1200
    )


def test_backfill_of_older_records_behind_newer_ones_does_not_stall(monkeypatch):
    monkeypatch.setattr(alignment, "MAX_BUFFERED_RECORDS", 100)
    consumer = SimulatedConsumer([[*range(5000, 5060), *range(1, 941)], range(4000, 5000)])
    assert sum(map(len, drain_batches(consumer, 2000))) == 2000


def test_record_is_released_at_once_if_no_partition_lags():
    assert len(PartitionAligner(SimulatedConsumer([[9], []]), [0, 1]).poll_batch(50, 10_000, 0).messages) == 1


def test_unreadable_partition_delays_the_others_only_briefly():
    consumer, now = SimulatedConsumer([[9], [1]]), 0
    consumer.blocked_partitions = {1}
    aligner = PartitionAligner(consumer, [0, 1], lambda: now)
    assert aligner.poll_batch(50, 10_000, 0).messages == []
    now = MAX_WAIT_SECONDS
    assert len(aligner.poll_batch(50, 10_000, 0).messages) == 1
