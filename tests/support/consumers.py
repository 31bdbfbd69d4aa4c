"""Reads topics and offsets with plain Kafka clients, as an external subscriber does."""

import threading
import time

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, Consumer, KafkaError, TopicPartition

from fraudline.stream.kafka.clients import NULL_LOGGER
from fraudline.stream.kafka.consumer import retry_until_leader_elected
from tests.support.waiting import wait_until

# Tests stop the broker deliberately, so their clients reconnect quickly and do not log the disconnection.
CLIENT_PROPERTIES = {
    "logger": NULL_LOGGER,
    "reconnect.backoff.max.ms": 250,
    "topic.metadata.refresh.interval.ms": 3000,
    "metadata.max.age.ms": 900_000,
}
READ_UNCOMMITTED = {"isolation.level": "read_uncommitted"}
READ_TIMEOUT_SECONDS = 120
IDLE_TIMEOUT_SECONDS = 10


def create_consumer(bootstrap_servers, group_id="audit", **properties):
    """Create a consumer that does not commit automatically. `properties` override the defaults."""
    defaults = {"bootstrap.servers": bootstrap_servers, "group.id": group_id, "enable.auto.commit": False}
    return Consumer(defaults | CLIENT_PROPERTIES | properties)


def list_partitions(client, topic, offset=OFFSET_BEGINNING):
    """Return a `TopicPartition` at `offset` for each partition of `topic`."""
    partitions = client.list_topics(topic, timeout=60).topics[topic].partitions
    return [TopicPartition(topic, partition, offset) for partition in sorted(partitions)]


def fetch_committed_offsets(bootstrap_servers, group_id, topic):
    """Return the offsets that `group_id` has committed on `topic`, by partition."""
    with create_consumer(bootstrap_servers, group_id, **READ_UNCOMMITTED) as client:
        positions = retry_until_leader_elected(lambda: client.committed(list_partitions(client, topic), timeout=60))
    return {position.partition: position.offset for position in positions if position.offset >= 0}


def fetch_end_offsets(bootstrap_servers, topic, **properties):
    """Return the end offsets of `topic` by partition, as seen by a consumer with `properties`."""
    with create_consumer(bootstrap_servers, **properties) as client:
        positions = client.offsets_for_times(list_partitions(client, topic, OFFSET_END), timeout=60)
    return {position.partition: position.offset for position in positions}


def wait_for_open_transactions(bootstrap_servers, topic):
    """Wait for the transactions now open on `topic` to end. Until then, they hide all later records."""
    high_watermarks = fetch_end_offsets(bootstrap_servers, topic, **READ_UNCOMMITTED)

    def have_transactions_ended():
        stable_offsets = fetch_end_offsets(bootstrap_servers, topic)
        return all(offset >= high_watermarks[partition] for partition, offset in stable_offsets.items())

    wait_until(have_transactions_ended, f"the open transactions on {topic} to end", interval_seconds=0.3)


def read_committed(bootstrap_servers, topic):
    """Return every committed record of `topic`."""
    wait_for_open_transactions(bootstrap_servers, topic)
    records = []
    with create_consumer(bootstrap_servers, **{"enable.partition.eof": True, "fetch.wait.max.ms": 10}) as client:
        assignment = list_partitions(client, topic)
        client.assign(assignment)
        pending_partitions = {position.partition for position in assignment}
        deadline = time.monotonic() + READ_TIMEOUT_SECONDS
        while pending_partitions:
            assert time.monotonic() < deadline, f"Did not reach the end of {topic} within {READ_TIMEOUT_SECONDS} s."
            for record in client.consume(10_000, 0.1):
                if not record.error():
                    records.append(record)
                elif record.error().code() == KafkaError._PARTITION_EOF:
                    pending_partitions.discard(record.partition())
    return records


class TopicSubscriber(threading.Thread):
    """A running thread that calls `on_record` with each committed record of `topic` as it becomes visible."""

    def __init__(self, bootstrap_servers, topic, on_record):
        super().__init__(daemon=True)
        self._bootstrap_servers, self._topic, self._on_record = bootstrap_servers, topic, on_record
        with create_consumer(bootstrap_servers) as client:
            self._next_offsets = {position.partition: position.offset for position in list_partitions(client, topic)}
        self._stop_event = threading.Event()
        self.start()

    def run(self):
        # librdkafka sometimes never reconnects to a restarted broker, so an idle consumer is replaced.
        while not self._stop_event.is_set():
            with create_consumer(self._bootstrap_servers) as client:
                self._consume_until_idle(client)

    def stop(self):
        """Stop consuming, and join the thread."""
        self._stop_event.set()
        self.join()

    def _consume_until_idle(self, client):
        client.assign([TopicPartition(self._topic, *position) for position in self._next_offsets.items()])
        last_record_at = time.monotonic()
        while not self._stop_event.is_set() and time.monotonic() < last_record_at + IDLE_TIMEOUT_SECONDS:
            for record in client.consume(10_000, 0.1):
                if not record.error():
                    last_record_at = time.monotonic()
                    self._next_offsets[record.partition()] = record.offset() + 1
                    self._on_record(record)
