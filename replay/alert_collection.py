"""Runs a replay and consumes the resulting alerts until a worker has processed every row."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from ..stream.kafka.clients import KafkaCluster
from ..stream.kafka.lag import GroupObserver
from ..stream.kafka.topic_reader import TopicReader
from .producer import ReplayProducer

POLL_TIMEOUT_SECONDS = 0.5


def replay_and_collect_alerts(
    cluster: KafkaCluster, producer: ReplayProducer, check_worker: Callable[[], None]
) -> Iterator[bytes]:
    """Run `producer` in a thread, and yield each encoded alert from `cluster` as it arrives.

    `check_worker` must raise if the worker has exited.
    """
    stop_event = threading.Event()
    with (
        ThreadPoolExecutor(1) as executor,
        TopicReader(cluster, "alerts", wait_for_open_transactions=True) as alert_reader,
        GroupObserver(cluster) as observer,
    ):
        replay_future = executor.submit(lambda: list(producer.send_events(stop_event)))
        try:
            while not (replay_future.done() and (replay_future.exception() or not observer.fetch_total_lag())):
                check_worker()
                for batch in alert_reader.stream_batches(POLL_TIMEOUT_SECONDS):
                    yield from (message.value() or b"" for message in batch)
        finally:
            stop_event.set()
        replay_future.result()
        yield from (message.value() or b"" for message in alert_reader.read_messages())
