"""A plain confluent-kafka loop that polls a batch, scores it in onnxruntime, and publishes its alerts.

It flushes and commits only a few times a second, or when it has no lag.
"""

import time
from collections.abc import Callable, Iterator
from typing import Any

from confluent_kafka import Consumer, Message, Producer

from .job import BATCH_TIMEOUT_SECONDS, PRODUCER_PROPERTIES, ScoringJob

COMMIT_INTERVAL_SECONDS = 0.25


def consume_batches(job: ScoringJob, before_commit: Callable[[], object] = lambda: None) -> Iterator[list[Any]]:
    """Yield batches of record values from the input topic of `job` forever. Call `before_commit` before each commit."""
    config = job.config
    overrides = {"bootstrap.servers": config.bootstrap_servers, "group.id": config.group_id}
    consumer = Consumer(config.consumer_properties | overrides | {"enable.auto.commit": False})
    consumer.subscribe([job.input_topic])
    committed_at = time.monotonic()
    while True:
        first_message = consumer.poll(BATCH_TIMEOUT_SECONDS)
        messages = [] if first_message is None else [first_message, *consumer.consume(config.batch_size - 1, 0)]
        if messages:
            yield list(map(Message.value, messages))
        if len(messages) < config.batch_size or time.monotonic() > committed_at + COMMIT_INTERVAL_SECONDS:
            before_commit()
            # Without explicit offsets, an asynchronous commit could include the next batch before it is processed.
            if positions := [position for position in consumer.position(consumer.assignment()) if position.offset >= 0]:
                consumer.commit(offsets=positions, asynchronous=True)
            committed_at = time.monotonic()


def main() -> None:
    job = ScoringJob()
    producer = Producer({"bootstrap.servers": job.config.bootstrap_servers, **PRODUCER_PROPERTIES})
    for records in consume_batches(job, producer.flush):
        for topic, key, value in job.process_batch(records):
            producer.produce(topic, value, key)


if __name__ == "__main__":
    main()
