"""Which input partitions count as making no progress."""

from fraudline.stream.operations.progress import BACKLOG_AGE_SECONDS, PartitionSample, ProgressTracker


def add_samples(tracker, now, *offsets, owners="aaa"):
    """Add one `(committed_offset, stable_offset)` pair of `offsets` per partition, and return the pending ones."""
    samples = {
        partition: PartitionSample(committed_offset, 0, stable_offset, owners[partition])
        for partition, (committed_offset, stable_offset) in enumerate(offsets)
    }
    tracker.add_samples(samples, now)
    return tracker.get_pending_since()


def test_wait_begins_when_a_record_arrives_and_not_at_the_last_commit():
    tracker = ProgressTracker()
    assert add_samples(tracker, 0, (10, 10)) == {}
    assert add_samples(tracker, 3600, (10, 11)) == {0: 3600}
    assert add_samples(tracker, 3630, (10, 50)) == {0: 3600}


def test_each_commit_or_offset_reset_restarts_the_wait():
    tracker = ProgressTracker()
    assert add_samples(tracker, 0, (None, 1000)) == {0: 0}
    assert add_samples(tracker, 1, (10, 1000)) == {0: 1}
    assert add_samples(tracker, 2, (5, 1000)) == {0: 2}
    assert add_samples(tracker, 3, (1000, 1000)) == {}


def test_record_after_an_old_commit_marker_begins_a_new_wait():
    tracker = ProgressTracker()
    add_samples(tracker, 0, (10, 11))
    add_samples(tracker, 3600, (10, 12))
    assert tracker.get_offsets_to_probe(3600) == {0: 10}
    tracker.add_probe_results({0: 11}, 3600)
    assert tracker.get_pending_since() == {0: 3600}


def test_partition_is_probed_only_once_per_wait():
    tracker = ProgressTracker()
    add_samples(tracker, 0, (10, 20))
    assert tracker.get_offsets_to_probe(0) == {}
    tracker.add_probe_results({0: 11}, 2)
    add_samples(tracker, 4, (10, 30))
    assert (tracker.get_offsets_to_probe(4), tracker.get_pending_since()) == ({}, {0: 0})


def test_backlog_restarts_the_wait_of_only_its_own_workers_partitions():
    tracker = ProgressTracker()
    add_samples(tracker, 0, (0, 1000), (0, 1000), (0, 1000), owners="aab")
    now = BACKLOG_AGE_SECONDS
    assert add_samples(tracker, now, (1000, 1000), (0, 1000), (0, 1000), owners="aab") == {1: now, 2: 0}


def test_worker_that_keeps_up_elsewhere_does_not_hide_a_stuck_partition():
    tracker = ProgressTracker()
    for now in range(30):
        pending_since = add_samples(tracker, now, (100 * now, 100 * now + 150), (0, 5))
    assert pending_since == {0: 29, 1: 0}
