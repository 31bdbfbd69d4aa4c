"""A Faust agent that reads batches of raw bytes with `take()`, on uvloop and with its sensors disabled."""

import asyncio
import tempfile
from typing import Any

import faust
import uvloop

from .job import BATCH_TIMEOUT_SECONDS, ScoringJob


def main() -> None:
    job = ScoringJob()
    config = job.config
    loop = uvloop.new_event_loop()
    asyncio.set_event_loop(loop)
    app = faust.App(
        config.group_id,
        broker=f"kafka://{config.bootstrap_servers}",
        key_serializer="raw",
        value_serializer="raw",
        broker_check_crcs=False,  # librdkafka's default
        broker_commit_interval=2 * BATCH_TIMEOUT_SECONDS,  # The default delays the last commit by up to 2.8 s.
        broker_max_poll_records=config.batch_size,
        stream_buffer_maxsize=2 * config.batch_size,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
        datadir=tempfile.gettempdir(),
        loop=loop,
    )

    @app.agent(app.topic(job.input_topic))
    async def score_stream(stream: faust.StreamT[Any]) -> None:
        app.sensors.remove(app.monitor)
        async for records in stream.take(config.batch_size, within=BATCH_TIMEOUT_SECONDS):
            deliveries = [
                await app.producer.send(topic, key, value, None, None, None)
                for topic, key, value in job.process_batch(records)
            ]
            await asyncio.gather(*deliveries)

    faust.Worker(app, loglevel="WARNING", quiet=True, loop=loop).execute_from_commandline()


if __name__ == "__main__":
    main()
