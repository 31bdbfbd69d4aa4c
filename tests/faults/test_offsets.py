"""Recovery from retention and offset expiry, simulated by deleting records and groups through the admin API."""

from confluent_kafka import OFFSET_END, TopicPartition
from confluent_kafka.admin import AdminClient

from fraudline.stream.kafka.checkpoints import build_checkpoint_record, read_checkpoint
from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.kafka.producer import TransactionalProducer
from fraudline.stream.metrics.checkpoint import TOTALS_CHECKPOINT_KEY, TotalsCheckpoint
from tests.faults.workload import CYCLE_LENGTH
from tests.support.consumers import CLIENT_PROPERTIES, wait_for_open_transactions


def call_admin_api(harness, method_name, argument):
    admin = AdminClient({"bootstrap.servers": harness.settings.kafka} | CLIENT_PROPERTIES)
    for future in getattr(admin, method_name)(argument).values():
        future.result()


def delete_records(harness, topic, partition_count, before_offset):
    topic_name = harness.settings.get_topic_name(topic)
    positions = [TopicPartition(topic_name, partition, before_offset) for partition in range(partition_count)]
    call_admin_api(harness, "delete_records", positions)


def delete_group_and_redis_keys(harness):
    call_admin_api(harness, "delete_consumer_groups", [harness.settings.group_id])
    harness.redis.delete(*harness.redis.keys(harness.keys.all_keys_pattern))


def write_totals_checkpoint(harness, checkpoint):
    record = build_checkpoint_record(harness.settings, TOTALS_CHECKPOINT_KEY, checkpoint)
    TransactionalProducer(KafkaCluster(harness.settings)).commit_records([record])


def run_worker_until_drained(harness):
    worker = harness.add_worker("--port", 0)
    harness.drain_traffic()
    assert harness.remove_worker(worker, timeout_seconds=60) == 0
    return worker


def test_records_lost_to_retention_are_counted_and_logged_as_an_error(harness):
    harness.prepare_namespace()
    harness.send_events(12 * 100)
    run_worker_until_drained(harness)
    harness.send_events(12 * 100)
    delete_records(harness, "transactions", partition_count=12, before_offset=150)

    worker = harness.add_worker("--port", 0)
    harness.drain_traffic()
    assert "ERROR 600 records in" in worker.output
    status = harness.read_status()
    assert (status["lost"], status["scored"] + status["dead_letters"]) == (600, 1800)
    assert any(problem.startswith("600 records were deleted by retention") for problem in status["problems"])

    # Repeat with a running worker, which may have prefetched some of the deleted records.
    worker.suspend_at(None)
    for _ in range(3):
        harness.send_events(12 * 100)
    delete_records(harness, "transactions", partition_count=12, before_offset=450)
    worker.resume()
    harness.drain_traffic()
    status = harness.read_status()
    assert status["lost"] > 600
    assert status["lost"] + status["scored"] + status["dead_letters"] == harness.traffic.sent_count
    assert f"fraudline_lost_records_total {status['lost']}.0" in worker.get("/metrics")[1]


def test_worker_recovers_expired_offsets_or_exits_if_they_are_unknown(harness):
    harness.prepare_namespace()
    harness.send_events(CYCLE_LENGTH)
    run_worker_until_drained(harness)
    delete_group_and_redis_keys(harness)
    harness.send_events(CYCLE_LENGTH)
    assert "offsets expired or were deleted" in run_worker_until_drained(harness).output
    audit = harness.audit_outputs()
    assert audit.is_exact, audit

    delete_group_and_redis_keys(harness)
    wait_for_open_transactions(harness.settings.kafka, harness.settings.get_topic_name("ledger"))
    write_totals_checkpoint(harness, None)
    delete_records(harness, "ledger", partition_count=1, before_offset=OFFSET_END)
    worker = harness.add_worker("--port", 0)
    assert worker.wait(90) == 1
    assert "could repeat alerts" in worker.output
    assert len(harness.read_records("alerts")) == audit.alert_count
    assert not harness.read_status()["counts_complete"]


def test_totals_are_restored_from_the_checkpoint_and_a_truncated_ledger(harness):
    cluster, checkpoints = KafkaCluster(harness.settings), []
    harness.prepare_namespace()
    for _ in range(3):
        harness.send_events(1200)
        run_worker_until_drained(harness)
        checkpoints.append(read_checkpoint(cluster, TOTALS_CHECKPOINT_KEY, TotalsCheckpoint))
    expected = harness.read_status()

    # The first run is then only in the checkpoint, the second in both, and the third only in the ledger.
    write_totals_checkpoint(harness, checkpoints[1])
    delete_records(harness, "ledger", partition_count=1, before_offset=checkpoints[0].position)
    delete_group_and_redis_keys(harness)
    assert "offsets expired or were deleted" in run_worker_until_drained(harness).output

    actual, names = harness.read_status(), ("scored", "alerts", "dead_letters", "counts_complete")
    assert [actual[name] for name in names] == [expected[name] for name in names]
    assert actual["scored"] + actual["dead_letters"] == 3600
    assert actual["alerts"] == len(harness.read_records("alerts"))
