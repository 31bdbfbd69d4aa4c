"""Sends events on a fixed schedule, and times each alert from the scheduled send to a `read_committed` subscriber."""

import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from confluent_kafka import Producer, TopicPartition

from fraudline.detector.arrays import Floats, Mask
from fraudline.stream.kafka.clients import KafkaCluster
from fraudline.stream.kafka.topic_reader import TopicReader

from .errors import BenchmarkError

ALERT_TIMEOUT_SECONDS = 30


class LoadProfile(NamedTuple):
    """A period of traffic at a constant rate."""

    events_per_second: int
    duration_seconds: float
    linger_ms: int  # the sender's `linger.ms`, which is included in the latency

    def __str__(self) -> str:
        return f"{self.events_per_second:,} events/s"


class LatencyProbe:
    """The sender, and a subscriber to the later alerts. They run on two threads of this process, and share a clock."""

    def __init__(self, cluster: KafkaCluster) -> None:
        self._cluster = cluster
        self._input_topic = cluster.settings.get_topic_name("transactions")
        self._producers_by_linger: dict[int, Producer] = {}
        with TopicReader(cluster, "alerts") as reader:
            _, end_offsets = reader.fetch_bounds()
        self._consumer = cluster.create_consumer("subscriber", {"isolation.level": "read_committed"})
        alerts_topic = cluster.settings.get_topic_name("alerts")
        self._consumer.assign([TopicPartition(alerts_topic, *position) for position in end_offsets.items()])

    def close(self) -> None:
        """Close the subscriber."""
        self._consumer.close()

    def measure_latencies(
        self, profile: LoadProfile, records: list[bytes], keys: list[str], ids: list[str], should_alert: Mask
    ) -> Floats:
        """Send `records` under `keys` at the rate of `profile`, and return each alert's latency in milliseconds.

        Raises BenchmarkError unless exactly the `ids` in `should_alert` alert.
        """
        producer = self._get_producer(profile.linger_ms)
        send_times = time.monotonic() + 0.1 + np.arange(len(records)) / profile.events_per_second
        pending_alerts = {ids[row].encode(): send_times[row] for row in np.flatnonzero(should_alert)}
        with ThreadPoolExecutor(1) as executor:
            send_future = executor.submit(self._send_events, producer, records, keys, send_times.tolist())
            latencies_ms = self._receive_alerts(pending_alerts)
        send_future.result()
        return latencies_ms

    def _get_producer(self, linger_ms: int) -> Producer:
        if linger_ms not in self._producers_by_linger:
            producer = self._cluster.create_producer({"linger.ms": linger_ms, "enable.idempotence": True})
            # Otherwise the first events would wait for the producer id, which librdkafka requests after 500 ms.
            producer.list_topics(self._input_topic, ALERT_TIMEOUT_SECONDS)
            time.sleep(1)
            self._producers_by_linger[linger_ms] = producer
        return self._producers_by_linger[linger_ms]

    def _send_events(self, producer: Producer, records: list[bytes], keys: list[str], send_times: list[float]) -> None:
        for record, key, send_time in zip(records, keys, send_times, strict=True):
            if (delay_seconds := send_time - time.monotonic()) > 0:
                time.sleep(delay_seconds)
            producer.produce(self._input_topic, record, key)
        producer.flush()

    def _receive_alerts(self, pending_alerts: dict[bytes, float]) -> Floats:
        """Consume an alert for each key of `pending_alerts`, whose values are the scheduled send times."""
        latencies_ms = []
        while pending_alerts:
            if (message := self._consumer.poll(ALERT_TIMEOUT_SECONDS)) is None:
                raise BenchmarkError(f"{len(pending_alerts):,} alerts did not arrive within {ALERT_TIMEOUT_SECONDS} s.")
            if (send_time := pending_alerts.pop(message.key() or b"", None)) is None:
                raise BenchmarkError(f"The subscriber received an unexpected record: {message.value()!r}")
            latencies_ms.append((time.monotonic() - send_time) * 1000)
        return np.array(latencies_ms)
