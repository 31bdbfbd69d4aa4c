"""Sends a workload's records in order."""

import threading
import time

from confluent_kafka import Producer

from tests.support.consumers import CLIENT_PROPERTIES

# Between bursts, batches are few and large, because each costs a transaction and a fault test mostly waits.
STEADY_INTERVAL_SECONDS, STEADY_BATCH_SIZE = 0.25, 400
BURST_BATCH_SIZE = 1000
MAX_QUEUED_RECORDS = 400_000
FLUSH_TIMEOUT_SECONDS = 120
PRODUCER_PROPERTIES = {
    "compression.type": "lz4",
    "enable.idempotence": True,
    "message.timeout.ms": 0,
    "queue.buffering.max.messages": 500_000,
}


class TrafficGenerator:
    """A plain idempotent producer of `workload`, which retries through any broker outage without duplicates."""

    def __init__(self, settings, workload):
        self._topic, self._partition_count = settings.get_topic_name("transactions"), settings.partitions
        self._workload = workload
        self._producer = Producer({"bootstrap.servers": settings.kafka} | PRODUCER_PROPERTIES | CLIENT_PROPERTIES)
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._burst_end = self.sent_count = 0

    def start(self):
        """Start sending steady traffic on a background thread."""
        self._thread.start()

    def start_burst(self, total_count):
        """Make the background thread send at full speed until `sent_count` reaches `total_count`."""
        self._burst_end = total_count

    def stop(self):
        """Stop the background thread, if it is running."""
        self._stop_event.set()
        if self._thread.is_alive():
            self._thread.join()

    def send_events(self, event_count):
        """Enqueue the next `event_count` events, round-robin over the partitions."""
        for index in range(self.sent_count, self.sent_count + event_count):
            key, value = self._workload.get_record(index)
            self._producer.produce(self._topic, value, key, index % self._partition_count)
        self.sent_count += event_count

    def flush(self):
        """Wait until the broker has acknowledged every enqueued event."""
        pending_count = self._producer.flush(FLUSH_TIMEOUT_SECONDS)
        assert pending_count == 0, f"{pending_count} events were not delivered within {FLUSH_TIMEOUT_SECONDS} s."

    def _run(self):
        while not self._stop_event.is_set():
            self._producer.poll(0)
            if len(self._producer) > MAX_QUEUED_RECORDS:
                time.sleep(0.05)
            elif self.sent_count < self._burst_end:
                self.send_events(min(BURST_BATCH_SIZE, self._burst_end - self.sent_count))
            else:
                self.send_events(STEADY_BATCH_SIZE)
                time.sleep(STEADY_INTERVAL_SECONDS)
