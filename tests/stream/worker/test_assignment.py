def test_partitions_are_active_only_once_an_epoch_has_begun(assignment):
    assert (assignment.partitions, assignment.active_partitions, assignment.current_epoch) == ((0, 1), (), None)
    epoch = assignment.begin_epoch("topic-id")
    assert (epoch.group_metadata, epoch.topic_id) == ("generation-1", "topic-id")
    assert assignment.current_epoch is epoch
    assert assignment.end_epoch(epoch)
    assert (assignment.active_partitions, assignment.current_epoch) == ((0, 1), None)


def test_rebalance_ends_the_epoch_even_if_the_same_partitions_return(assignment):
    epoch = assignment.begin_epoch("topic-id")
    assignment.revoke_partitions()
    assert (assignment.partitions, assignment.active_partitions) == ((), ())
    assignment.assign_partitions([0, 1], "generation-2")
    assert assignment.current_epoch is None
    assert not assignment.end_epoch(epoch)
    assert assignment.begin_epoch("topic-id").group_metadata == "generation-2"


def test_ending_a_stale_epoch_does_not_end_its_successor(assignment):
    stale_epoch = assignment.begin_epoch("topic-id")
    current_epoch = assignment.begin_epoch("topic-id")
    assert not assignment.end_epoch(stale_epoch)
    assert assignment.current_epoch is current_epoch


def test_committed_offsets_accumulate_within_an_epoch(assignment):
    assignment.begin_epoch("topic-id")
    assignment.record_commit({0: 5, 1: 2})
    assignment.record_commit({0: 9})
    assert assignment.committed_offsets == {0: 9, 1: 2}
    assignment.begin_epoch("topic-id")
    assert assignment.committed_offsets == {}
