"""`status --check` while nothing is scored or delivered, against real services."""

import json
import logging
import threading
import time
import uuid
from contextlib import contextmanager
from dataclasses import replace

import msgspec
import pytest
from confluent_kafka import Producer, TopicPartition

from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.kafka.open_transactions import OUTPUT_TOPICS, TransactionObserver
from fraudline.stream.kafka.topics import CORE_TOPICS, ensure_topics
from fraudline.stream.operations.status import StatusReader
from fraudline.stream.redis.worker_registry import WorkerEntry
from fraudline.stream.worker.output_monitor import OutputMonitor
from tests.support.consumers import CLIENT_PROPERTIES, create_consumer, wait_for_open_transactions
from tests.support.waiting import wait_until

SHORT_TIMEOUT_SECONDS = 2


@pytest.fixture
def settings(settings):
    settings = replace(settings, partitions=3)
    ensure_topics(KafkaCluster(settings), *CORE_TOPICS)
    return settings


def create_producer(settings):
    properties = {"transactional.id": uuid.uuid4().hex, "transaction.timeout.ms": 300_000}
    producer = Producer({"bootstrap.servers": settings.kafka} | properties | CLIENT_PROPERTIES)
    producer.init_transactions(60)
    return producer


def begin_transaction(producer, settings, *destinations, value=b"{}"):
    """Write `value` to each `(topic_name, partition)` of `destinations`, and leave the transaction open."""
    producer.begin_transaction()
    for name, partition in destinations:
        producer.produce(settings.get_topic_name(name), value, partition=partition)
    assert producer.flush(60) == 0


def register_worker(live, name, partitions, not_ready_reason=None):
    """Register a worker that has no process, and so commits nothing by itself."""
    entry = WorkerEntry(name, "model", None, 0.5, partitions, not not_ready_reason, "", not_ready_reason)
    live.redis.set(live.keys.get_worker_key(name), msgspec.json.encode(entry))
    live.redis.sadd(live.keys.worker_names, name)


@pytest.fixture
def commit_offsets(settings):
    topic = settings.get_topic_name("transactions")
    with create_consumer(settings.kafka, settings.group_id) as consumer:
        yield lambda offsets: consumer.commit(
            offsets=[TopicPartition(topic, *item) for item in offsets.items()], asynchronous=False
        )


@contextmanager
def run_repeatedly(action):
    stop_event = threading.Event()

    def run_loop():
        while not stop_event.wait(0.1):
            action()

    thread = threading.Thread(target=run_loop)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


def read_problems(settings, **options):
    with StatusReader(settings, **options) as reader:
        return reader.read_conclusive_status().problems


def test_one_check_names_the_open_transactions_on_the_input_and_on_each_output(
    live, settings, synthetic_model, synthetic_events
):
    worker = live.start_worker(synthetic_model)
    producer = create_producer(settings)
    outputs = [("alerts", 2), ("anomalies", 0), ("dead-letters", 1), ("ledger", 0)]
    begin_transaction(producer, settings, ("transactions", 1), *outputs)
    for partition in (0, 1):
        live.send_records(synthetic_events[:5], partition=partition)

    result = live.run_command("status", "--check", "--json", fails=True, timeout=120)
    input_problem, output_problem = json.loads(result.stdout)["problems"]
    assert "An upstream producer's transaction has been open" in input_problem
    assert f"{settings.namespace}.transactions partition 1 at offset 0." in input_problem
    assert "The last stable offset is stuck" in output_problem
    for name, partition in outputs:
        assert f"{settings.get_topic_name(name)} partition {partition} at offset" in output_problem
    assert "Waiting up to 20 s" in result.stderr
    worker.wait_for_output("The last stable offset is stuck")

    producer.abort_transaction(60)
    live.wait_until_processed(10)
    live.run_command("status", "--check")


def test_lag_without_progress_names_only_the_stuck_partitions_and_their_cause(live, settings, commit_offsets):
    register_worker(live, "healthy", [0])
    register_worker(live, "stuck", [1])
    register_worker(live, "rejoining", [], "waiting for Kafka")
    for partition in range(3):
        live.send_records([b"{}"] * 4, partition=partition)
    commit_offsets({0: 4})
    # A worker that rejoins in a loop commits the same offset each time.
    with run_repeatedly(lambda: commit_offsets({1: 1})):
        wait_until(lambda: live.read_status().lag == 7, "the first commit")
        (problem,) = read_problems(settings, stall_timeout_seconds=SHORT_TIMEOUT_SECONDS)
    assert f"{settings.namespace}.transactions partitions 1, 2, with a lag of 7." in problem
    assert "Not ready: rejoining (waiting for Kafka)." in problem
    assert "fetch or commit nothing there, although they are ready: stuck." in problem


def test_lag_without_a_ready_worker_names_each_reason(live, settings):
    register_worker(live, "first", [], "waiting for Kafka")
    register_worker(live, "second", [0], "commits are not going through")
    live.send_records([b"{}"])
    assert read_problems(settings) == [
        "No worker is ready: first (waiting for Kafka), second (commits are not going through)."
    ]


def test_worker_that_drains_a_backlog_one_partition_at_a_time_is_no_problem(live, settings, commit_offsets):
    register_worker(live, "worker", [0, 1, 2])
    for partition in (0, 1):
        live.send_records([b"{}"] * 2000, partition=partition, timestamp=int(time.time() - 3600) * 1000)
    offsets = iter(range(2000))
    with run_repeatedly(lambda: commit_offsets({0: next(offsets)})):
        assert read_problems(settings) == []


def test_commit_markers_and_aborted_records_are_no_problem(live, settings, commit_offsets):
    register_worker(live, "worker", [0, 1, 2])
    producer = create_producer(settings)
    begin_transaction(producer, settings, ("transactions", 0))
    producer.commit_transaction(60)
    begin_transaction(producer, settings, *[("transactions", 1)] * 500, value=bytes(1000))
    producer.abort_transaction(60)
    wait_for_open_transactions(settings.kafka, settings.get_topic_name("transactions"))
    commit_offsets({0: 1})
    assert live.read_status().lag == 502
    assert read_problems(settings, stall_timeout_seconds=SHORT_TIMEOUT_SECONDS) == []


def test_consecutive_short_transactions_are_no_problem(live, settings, synthetic_model, synthetic_events):
    live.start_worker(synthetic_model)
    producer, value = create_producer(settings), json.dumps(synthetic_events[0])

    def begin_next_transaction():
        producer.commit_transaction(60)
        begin_transaction(producer, settings, ("transactions", 0), value=value)
        time.sleep(0.5)

    begin_transaction(producer, settings, ("transactions", 0), ("transactions", 1), value=value)
    with run_repeatedly(begin_next_transaction):
        wait_until(lambda: live.read_status().workers, "the registry entry")
        live.run_command("status", "--check")
    producer.commit_transaction(60)


def test_output_monitor_logs_a_stuck_partition_and_its_recovery_once(settings, caplog):
    caplog.set_level(logging.INFO, "fraudline")
    producer = create_producer(settings)
    begin_transaction(producer, settings, ("alerts", 1))
    with TransactionObserver(KafkaCluster(settings), OUTPUT_TOPICS) as observer:
        monitor = OutputMonitor(observer, timeout_seconds=0)
        monitor.check_outputs()
        assert caplog.messages == []
        for _ in range(3):
            monitor.check_outputs()
        producer.abort_transaction(60)
        wait_for_open_transactions(settings.kafka, settings.get_topic_name("alerts"))
        for _ in range(2):
            monitor.check_outputs()
    stuck_message, ended_message = caplog.messages
    assert f"stuck in {settings.namespace}.alerts partition 1 at offset 0" in stuck_message
    assert ended_message == f"The transaction in {settings.namespace}.alerts partition 1 at offset 0 has ended."
