"""Produces a record whose header name is not UTF-8, which the clients' public interfaces cannot do."""

import asyncio

from aiokafka import AIOKafkaProducer
from aiokafka.record.default_records import _DefaultRecordBatchBuilderPy


class _RawName(bytes):
    def encode(self, _encoding):
        return bytes(self)


def send_with_raw_header(address, topic, value, header_name):
    """Send `value` to partition 0 of `topic`, with a header whose name is the bytes `header_name`."""

    async def send():
        async with AIOKafkaProducer(bootstrap_servers=address) as producer:
            batch = producer.create_batch()
            batch._builder = _DefaultRecordBatchBuilderPy(2, 0, False, -1, -1, 0, 1 << 20)
            batch.append(key=None, value=value, timestamp=None, headers=[(_RawName(header_name), b"1"), ("next", b"2")])
            await (await producer.send_batch(batch, topic, partition=0))

    asyncio.run(send())
