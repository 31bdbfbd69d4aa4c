"""Quix Streams, with as much batching as a streaming data frame allows.

Raw bytes go directly to a sink, which scores a checkpoint's records before their offsets are committed. The library's
`BatchingSink` would wrap each event in an object and split the batch by partition. Its `get_consumer()` bypasses the
framework, and is equivalent to the plain confluent-kafka loop.
"""

from typing import Any

from quixstreams import Application
from quixstreams.sinks import BaseSink

from .job import BATCH_TIMEOUT_SECONDS, PRODUCER_PROPERTIES, ScoringJob


class ScoringSink(BaseSink):  # type: ignore[misc]
    """Buffers records. At each checkpoint, scores them with `job` and publishes the results with `producer`."""

    def __init__(self, job: ScoringJob, producer: Any) -> None:
        super().__init__()
        self._job = job
        self._producer = producer
        self._records: list[bytes] = []

    def add(self, value: bytes, **_: object) -> None:
        self._records.append(value)

    def flush(self) -> None:
        if self._records:
            for topic, key, value in self._job.process_batch(self._records):
                self._producer.produce(topic, value, key)
            self._producer.flush()
            self._records.clear()


def main() -> None:
    job = ScoringJob()
    app = Application(
        job.config.bootstrap_servers,
        consumer_group=job.config.group_id,
        commit_every=job.config.batch_size,
        commit_interval=2 * BATCH_TIMEOUT_SECONDS,
        consumer_poll_timeout=BATCH_TIMEOUT_SECONDS,
        consumer_extra_config=job.config.consumer_properties,
        producer_extra_config=PRODUCER_PROPERTIES,
        auto_create_topics=False,
        use_changelog_topics=False,
        broker_availability_timeout=0,  # A nonzero timeout is checked for every event.
        loglevel="WARNING",
    )
    topic = app.topic(job.input_topic, key_deserializer="bytes", value_deserializer="bytes")
    app.dataframe(topic).sink(ScoringSink(job, app.get_producer()))
    app.run()


if __name__ == "__main__":
    main()
