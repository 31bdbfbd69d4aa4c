"""The committer with a scripted producer."""

import threading
from unittest.mock import Mock, create_autospec

import pytest

from fraudline.stream.kafka.clients import KafkaUnavailableError
from fraudline.stream.worker.backpressure import MAX_BATCH_RECORDS
from fraudline.stream.worker.batches import BatchResults
from fraudline.stream.worker.committer import Committer
from fraudline.stream.worker.results_producer import ResultsProducer


@pytest.fixture
def producer():
    return create_autospec(ResultsProducer, instance=True)


@pytest.fixture
def commit_batches(assignment, limiter, health):
    """Run a committer over one single-alert batch per offsets. Returns the results that it committed."""

    def run_committer(create_producer, epoch, *batch_offsets):
        committed = []
        committer = Committer(create_producer, assignment, limiter, health, committed.append)
        for offsets in batch_offsets:
            limiter.mark_fetched()
            committer.submit(BatchResults(epoch, offsets, records=[("alerts", b"", None, 0, None)]))
        committer.finish()
        committer.run(threading.Event())
        assert limiter.wait_until_empty(0)
        return committed

    return run_committer


def test_queued_results_are_merged_into_one_transaction(commit_batches, producer, assignment, health):
    (results,) = commit_batches(lambda: producer, assignment.begin_epoch("topic-id"), {0: 5, 1: 2}, {0: 9})
    producer.commit_results.assert_called_once_with(results)
    assert (results.offsets, len(results.records)) == ({0: 9, 1: 2}, 2)
    assert assignment.committed_offsets == {0: 9, 1: 2}
    assert health.not_ready_reason is None


def test_results_of_an_ended_epoch_are_discarded(commit_batches, producer, assignment):
    epoch = assignment.begin_epoch("topic-id")
    assignment.revoke_partitions()
    assert commit_batches(lambda: producer, epoch, {0: 5}) == []
    producer.commit_results.assert_not_called()


def test_failed_commit_ends_the_epoch_and_replaces_the_producer_before_releasing_its_batch(
    commit_batches, producer, assignment, limiter, caplog
):
    producer.commit_results.side_effect = KafkaUnavailableError("no response")
    was_empty = []

    def create_producer():
        was_empty.append(limiter.wait_until_empty(0))
        return producer

    assert commit_batches(create_producer, assignment.begin_epoch("topic-id"), {0: 5}) == []
    assert was_empty == [False, False]
    assert (assignment.current_epoch, assignment.committed_offsets) == (None, {})
    assert limiter.batch_limit < MAX_BATCH_RECORDS
    assert "A commit failed" in caplog.text


def test_producer_creation_is_retried(commit_batches, producer, assignment, caplog):
    create_producer = Mock(side_effect=[KafkaUnavailableError("no coordinator"), producer])
    assert len(commit_batches(create_producer, assignment.begin_epoch("topic-id"), {0: 5})) == 1
    assert "no coordinator" in caplog.text
