"""A dedicated Kafka and Redis, on which each measurement has its own namespace."""

import contextlib
import itertools
import secrets
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import psutil
import redis

from fraudline.cli.local_services.kafka import LocalKafka
from fraudline.cli.local_services.redis import LocalRedis
from fraudline.stream.kafka.clients import KafkaCluster, KafkaUnavailableError
from fraudline.stream.kafka.topic_reader import TopicReader
from fraudline.stream.kafka.topics import ALL_TOPICS, CORE_TOPICS, TopicName, describe_topic, ensure_topics
from fraudline.stream.settings import Settings

from .errors import BenchmarkError
from .processes import get_cpu_seconds

MAX_CREATE_ATTEMPTS = 10
BURST_BYTES = 200_000  # far more than the broker's response to any request but a fetch
BURST_WINDOW_SAMPLES = 250
OUTPUT_TOPICS: tuple[TopicName, ...] = ("alerts", "anomalies", "dead-letters", "ledger")


class Services:
    """Starts Kafka and Redis, which run until `stack` closes."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
        # By default, gigabytes of deleted segments would be removed a minute later, during another measurement.
        # With a delay of 0, the broker would check for them every millisecond.
        self._kafka = stack.enter_context(LocalKafka(properties={"log.segment.delete.delay.ms": 500}))
        self._redis = stack.enter_context(LocalRedis())
        self._broker_process = psutil.Process(self._kafka.process.pid)
        self._namespace_ids = itertools.count(1)

    @contextlib.contextmanager
    def create_namespace(self, partition_count: int = Settings.partitions) -> Iterator[KafkaCluster]:
        """Create a namespace's topics with `partition_count` partitions, and delete them on exit."""
        namespace = f"bench-{next(self._namespace_ids)}"
        settings = Settings(self._kafka.address, redis=self._redis.url, namespace=namespace, partitions=partition_count)
        cluster = KafkaCluster(replace(settings, hash_key=secrets.token_hex(32)))
        _create_topics(cluster, CORE_TOPICS)
        yield cluster
        _delete_topics(cluster, [name for name in ALL_TOPICS if describe_topic(cluster, name)])

    def clear_outputs(self, cluster: KafkaCluster) -> None:
        """Recreate the output topics of `cluster` and flush Redis, keeping the input topic."""
        _delete_topics(cluster, OUTPUT_TOPICS)
        _create_topics(cluster, OUTPUT_TOPICS)
        with redis.Redis.from_url(self._redis.url) as client:
            client.flushall()

    def get_broker_cpu_seconds(self) -> float:
        """Return the CPU time that the broker has used."""
        return get_cpu_seconds(self._broker_process.pid)

    def create_burst_detector(self) -> Callable[[], bool]:
        """Return a predicate, to be polled every few ms, for whether the broker has just sent or stored records."""
        written_bytes: deque[int] = deque(maxlen=BURST_WINDOW_SAMPLES)

        def has_burst() -> bool:
            written_bytes.append(self._broker_process.io_counters().write_chars)
            return written_bytes[-1] - written_bytes[0] > BURST_BYTES

        has_burst()  # Record the baseline sample.
        return has_burst


def _create_topics(cluster: KafkaCluster, names: Sequence[TopicName]) -> None:
    """Return once every partition has a leader, so that no measurement includes an election."""
    for _ in range(MAX_CREATE_ATTEMPTS):
        with contextlib.suppress(KafkaUnavailableError):
            ensure_topics(cluster, *names)
            for name in names:
                with TopicReader(cluster, name) as reader:
                    reader.fetch_bounds()
            return
    raise BenchmarkError(
        f"The topics of {cluster.settings.namespace} were not ready after {MAX_CREATE_ATTEMPTS} attempts."
    )


def _delete_topics(cluster: KafkaCluster, names: Sequence[TopicName]) -> None:
    topics = [cluster.settings.get_topic_name(name) for name in names]
    with cluster.admin() as admin:
        for future in admin.delete_topics(topics, operation_timeout=30).values():
            future.result()
    for topic in topics:
        while not cluster.fetch_metadata(topic).topics[topic].error:
            time.sleep(0.02)
