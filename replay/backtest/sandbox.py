"""A temporary namespace on the configured Kafka and Redis, with a dedicated worker."""

import logging
import math
import secrets
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from confluent_kafka import Message

from ...detector.errors import ServiceError
from ...detector.model.model import Model
from ...detector.model.storage import save_model
from ...stream.kafka.clients import KafkaCluster
from ...stream.kafka.embedded import get_broker_adapter
from ...stream.kafka.lag import GroupObserver
from ...stream.kafka.topic_reader import TopicReader
from ...stream.kafka.topics import ALL_TOPICS, TopicName, describe_topic
from ...stream.redis.client import RedisClient
from ...stream.redis.thresholds import ThresholdStore
from ...stream.redis.worker_registry import WorkerRegistry
from ...stream.settings import Settings

log = logging.getLogger(__name__)

ROW_FIELD = "fraudline_backtest_row"  # the event field that the worker copies into each alert
PARTITION_COUNT = 2
STALL_TIMEOUT_SECONDS = 120.0  # allows for kernel compilation on a worker's first start
POLL_INTERVAL_SECONDS = 0.05
MAX_NAMESPACE_PREFIX_LENGTH = 170
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

# Takes settings and the arguments of a `fraudline` command, and runs the command for the duration of the context.
# The context's value is a function that raises if the command has exited.
type CommandLauncher = Callable[..., AbstractContextManager[Callable[[], None]]]


class Sandbox:
    """The clients of the namespace in `settings`, which `exit_stack` closes. Create one with `open_sandbox`."""

    def __init__(self, settings: Settings, exit_stack: ExitStack) -> None:
        self.settings = settings
        self.cluster = KafkaCluster(settings)
        self._redis_client = RedisClient(settings)
        with self._redis_client.connect() as connection:
            connection.ping()
        self._broker = get_broker_adapter(self.cluster)
        self._observer = exit_stack.enter_context(GroupObserver(self.cluster))
        self._readers = {
            name: exit_stack.enter_context(TopicReader(self.cluster, name, wait_for_open_transactions=True))
            for name in ("alerts", "anomalies", "dead-letters")
        }
        self._check_worker: Callable[[], None] = lambda: None

    @contextmanager
    def run_worker(self, model: Model, launch: CommandLauncher) -> Iterator[None]:
        """Run a worker for `model`, started by `launch`, for the duration of the context."""
        with tempfile.TemporaryDirectory(prefix="fraudline-backtest-") as temporary_directory:
            model_directory = Path(temporary_directory, "model")
            save_model(model, model_directory)
            options = ("--model", model_directory, "--port", 0, "--carry", ROW_FIELD, "--allow-duplicates")
            with launch(self.settings, "detect", *options) as self._check_worker:
                yield

    def set_threshold(self, threshold: float) -> None:
        """Set `threshold` as the override, and wait until a ready worker has applied it."""
        ThresholdStore(self._redis_client).set_override(threshold, "backtest")
        registry = WorkerRegistry(self._redis_client)

        def is_applied() -> bool:
            return any(worker.ready and worker.threshold == threshold for worker in registry.list_workers())

        self._wait_until_zero(lambda: 0 if is_applied() else 1)

    def wait_until_caught_up(self) -> None:
        """Wait until the worker's lag is 0. Raises `ServiceError` if the worker stalls."""
        self._wait_until_zero(self._observer.fetch_total_lag)

    def read_new_messages(self, topic_name: TopicName) -> Iterator[Message]:
        """Yield the messages published to `topic_name` since the last call."""
        return self._readers[topic_name].read_messages()

    def delete_namespace(self) -> None:
        """Delete the namespace from Redis and from Kafka. A failure of one is logged, and does not skip the other."""
        for delete_resources in (self._delete_redis_keys, self._delete_topics_and_group):
            try:
                delete_resources()
            except ServiceError as error:
                log.warning("Cleanup failed; delete the namespace %s manually. %s", self.settings.namespace, error)

    def _wait_until_zero(self, get_remaining_count: Callable[[], int]) -> None:
        """Poll `get_remaining_count` until it returns 0. Each new minimum restarts the stall timeout."""
        min_count, deadline = math.inf, math.inf
        while remaining_count := get_remaining_count():
            if remaining_count < min_count:
                min_count, deadline = remaining_count, time.monotonic() + STALL_TIMEOUT_SECONDS
            self._check_worker()
            if time.monotonic() > deadline:
                raise ServiceError(
                    f"The backtest's worker made no progress for {STALL_TIMEOUT_SECONDS:.0f} s. Check Kafka and Redis."
                )
            time.sleep(POLL_INTERVAL_SECONDS)

    def _delete_redis_keys(self) -> None:
        with self._redis_client.connect() as connection:
            for key in connection.scan_iter(self._redis_client.keys.all_keys_pattern, count=1000):
                connection.delete(key)

    def _delete_topics_and_group(self) -> None:
        topic_names = [topic.name for name in ALL_TOPICS if (topic := describe_topic(self.cluster, name))]
        self._broker.delete_topics_and_group(topic_names)


@contextmanager
def open_sandbox(live_settings: Settings) -> Iterator[Sandbox]:
    """Create a sandbox on the services in `live_settings`, and delete it on exit, also after an error or a stop signal.

    Its namespace starts with the live namespace, so that prefixed Kafka ACLs cover it. It has its own hash key.
    """
    namespace = f"{live_settings.namespace[:MAX_NAMESPACE_PREFIX_LENGTH]}.backtest-{secrets.token_hex(6)}"
    settings = replace(
        live_settings, namespace=namespace, partitions=PARTITION_COUNT, retention_days=1, hash_key=secrets.token_hex(32)
    )
    with _handle_stop_signals(lambda signal_number, _: sys.exit(128 + signal_number)), ExitStack() as exit_stack:
        sandbox = Sandbox(settings, exit_stack)
        try:
            yield sandbox
        finally:
            with _handle_stop_signals(signal.SIG_IGN):
                exit_stack.close()
                sandbox.delete_namespace()


@contextmanager
def _handle_stop_signals(handler: Callable[[int, Any], None] | signal.Handlers) -> Iterator[None]:
    with ExitStack() as exit_stack:
        for signal_number in STOP_SIGNALS:
            # An ignored signal, such as SIGHUP under nohup, stays ignored.
            if signal.getsignal(signal_number) != signal.SIG_IGN:
                previous_handler = signal.signal(signal_number, handler)
                exit_stack.callback(signal.signal, signal_number, previous_handler)
        yield
