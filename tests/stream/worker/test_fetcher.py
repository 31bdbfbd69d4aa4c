"""The fetcher with a scripted consumer."""

import threading
from unittest.mock import Mock, create_autospec

import pytest
from confluent_kafka import Message

from fraudline.stream.kafka.clients import KafkaUnavailableError
from fraudline.stream.worker.batches import BatchResults, PollResult
from fraudline.stream.worker.fetcher import Fetcher
from fraudline.stream.worker.group_consumer import GroupConsumer
from fraudline.stream.worker.start_offsets import StartPosition

START = StartPosition("topic-id", {0: 10, 1: 20}, lost_count=3)


def make_messages(*positions):
    return [Message(partition=partition, offset=offset, value=b"{}") for partition, offset in positions]


def release_batch(limiter, batch):
    results = BatchResults(batch.epoch, batch.offsets)
    limiter.mark_scored(results)
    limiter.release_results(results)


@pytest.fixture
def consumer():
    return create_autospec(GroupConsumer, instance=True)


@pytest.fixture
def batches():
    return []


@pytest.fixture
def fetcher(consumer, assignment, limiter, batches):
    """A fetcher whose first epoch has begun. Its batches are committed as soon as they are submitted."""

    def submit(batch):
        batches.append(batch)
        release_batch(limiter, batch)

    fetcher = Fetcher(consumer, assignment, limiter, Mock(return_value=START), submit, Mock())
    fetcher.run_iteration()
    return fetcher


def test_epoch_begins_by_committing_its_start_offsets_and_lost_count(fetcher, consumer, assignment, batches):
    consumer.seek_to_offsets.assert_called_once_with(START.offsets)
    (batch,) = batches
    assert (batch.epoch, batch.messages) == (assignment.current_epoch, [])
    assert (batch.offsets, batch.lost_count) == (START.offsets, 3)


def test_batch_offsets_follow_the_last_record_of_each_partition(fetcher, consumer, batches):
    messages = make_messages((0, 10), (1, 20), (0, 12))
    consumer.poll_batch.return_value = PollResult(messages, {})
    fetcher.run_iteration()
    assert (batches[-1].messages, batches[-1].offsets, batches[-1].is_full) == (messages, {0: 13, 1: 21}, False)


def test_commit_markers_are_skipped_once_when_the_consumer_is_idle(fetcher, consumer, batches):
    idle = PollResult([], {})
    consumer.poll_batch.side_effect = [PollResult(make_messages((0, 10)), {0: 12, 1: 20}), idle, idle]
    for _ in range(3):
        fetcher.run_iteration()
    assert [batch.offsets for batch in batches[1:]] == [{0: 11}, {0: 12}]


def test_records_polled_during_a_rebalance_are_discarded(fetcher, consumer, assignment, batches):
    def poll_during_rebalance(*_):
        assignment.assign_partitions([0, 1], "generation-2")
        return PollResult(make_messages((0, 10)), {})

    consumer.poll_batch.side_effect = poll_during_rebalance
    fetcher.run_iteration()
    fetcher.run_iteration()
    assert [(batch.epoch.group_metadata, batch.messages) for batch in batches] == [
        ("generation-1", []),
        ("generation-2", []),
    ]


def test_next_epoch_waits_for_the_batches_in_flight(fetcher, assignment, limiter, batches):
    limiter.mark_fetched()
    assignment.end_epoch(assignment.current_epoch)
    fetcher.run_iteration()
    assert (assignment.current_epoch, fetcher.resolve_start.call_count) == (None, 1)
    release_batch(limiter, batches[0])
    fetcher.run_iteration()
    assert batches[-1].epoch is assignment.current_epoch is not batches[0].epoch


def test_fetch_error_keeps_earlier_records_and_restarts_from_the_committed_offsets(fetcher, consumer, batches):
    error, stop_event = KafkaUnavailableError("fetch failed"), threading.Event()
    consumer.poll_batch.return_value = PollResult(make_messages((0, 10)), {}, is_interrupted=True, error=error)
    consumer.seek_to_offsets.side_effect = lambda _: stop_event.set()
    fetcher.run(stop_event)
    fetcher.report_outage.assert_called_once_with(error)
    assert [batch.offsets for batch in batches[1:]] == [{0: 11}, START.offsets]
    assert batches[0].epoch is batches[1].epoch is not batches[2].epoch
    consumer.close.assert_called_once()


def test_worker_without_partitions_only_serves_rebalance_callbacks(fetcher, consumer, assignment, batches):
    assignment.revoke_partitions()
    fetcher.run_iteration()
    consumer.serve_callbacks.assert_called_once()
    assert len(batches) == 1
