"""A loss fails `status --check` until it is acknowledged."""

import json

from confluent_kafka import OFFSET_END, TopicPartition

from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.kafka.topics import CHECKPOINT_TOPIC
from fraudline.stream.operations.losses import ACKNOWLEDGEMENT_CHECKPOINT_KEY, LossAcknowledgements


def test_loss_fails_the_check_until_it_is_acknowledged_and_a_later_loss_fails_again(
    live, synthetic_model, synthetic_events
):
    def restart_after_loss(worker, record_count, expected_total):
        assert worker.stop() == 0
        live.send_records(synthetic_events[:record_count], partition=0)
        partition_end = TopicPartition(live.settings.get_topic_name("transactions"), 0, OFFSET_END)
        with KafkaCluster(live.settings).admin() as admin:
            (future,) = admin.delete_records([partition_end]).values()
            future.result()
        worker = live.start_worker(synthetic_model)
        worker.wait_for(lambda: live.read_status().lost == expected_total, "counting the loss")
        wait_until_registered(worker)
        return worker

    def wait_until_registered(worker):
        worker.wait_for(lambda: any(entry.ready for entry in live.read_status().workers), "its registry entry")

    worker = live.start_worker(synthetic_model)
    live.send_records(synthetic_events[:1], partition=0)
    live.wait_until_processed(1)
    worker = restart_after_loss(worker, 7, expected_total=7)
    live.redis.delete(*live.redis.keys(f"{live.settings.namespace}:minute:*"))  # as when the loss is hours old
    output = live.run_command("status", "--check", fails=True).stdout
    assert "PROBLEM: 7 records were deleted" in output
    assert "--acknowledge-loss" in output

    assert "Acknowledged the loss of 7" in live.run_command("status", "--check", "--acknowledge-loss").stderr
    live.redis.delete(*live.redis.keys(live.keys.all_keys_pattern))
    wait_until_registered(worker)
    status = json.loads(live.run_command("status", "--check", "--json").stdout)
    assert (status["lost"], status["lost_unacknowledged"]) == (7, 0)

    restart_after_loss(worker, 3, expected_total=10)
    assert "PROBLEM: 3 records were deleted" in live.run_command("status", "--check", fails=True).stdout


def test_acknowledgement_ignores_foreign_records_and_does_not_cover_a_restarted_total(live):
    with LossAcknowledgements(KafkaCluster(live.settings)) as acknowledgements:
        acknowledgements.acknowledge_loss(600)
        live.send_records([b"hello", b"", {"lost": "all"}], CHECKPOINT_TOPIC, key=ACKNOWLEDGEMENT_CHECKPOINT_KEY)
        assert list(map(acknowledgements.read_unacknowledged_count, [0, 100, 600, 601])) == [0, 100, 0, 1]
