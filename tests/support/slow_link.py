"""A TCP proxy on loopback with a bandwidth limit and a delay, and a Kafka listener behind it."""

import asyncio
import contextlib
import threading
import time
from functools import partial

from fraudline.cli.local_services.ports import LOOPBACK, find_free_port

CHUNK_BYTES = 16 << 10
UNLIMITED_CHUNK_BYTES = 1 << 20
LISTENER_NAME = "SLOW"


class SlowLink:
    """A context manager. All connections share `bits_per_second` in each direction, and None means no limit.

    Each direction adds half of `round_trip_seconds`. Both attributes may be changed while the link is in use. With no
    limit and no delay, the link forwards large chunks without queueing them, which needs far less CPU time.
    """

    def __init__(self, bits_per_second=8_000_000, round_trip_seconds=0.03):
        self.bits_per_second = bits_per_second
        self.round_trip_seconds = round_trip_seconds
        self._busy_until = {"request": 0.0, "response": 0.0}
        self._servers = []

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="slow-link", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._run_coroutine(self._close_connections())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def forward_port(self, target_port):
        """Return a new loopback port whose connections reach `target_port` through this link."""
        port = find_free_port()
        start_server = asyncio.start_server(partial(self._proxy_connection, target_port), LOOPBACK, port)
        self._servers.append(self._run_coroutine(start_server))
        return port

    def add_kafka_listener(self, broker):
        """Give `broker`, a `LocalKafka` that has not started, a listener behind this link, and return its address.

        A client that bootstraps from that address uses the link. Clients of `broker.address` and replication do not.
        """
        listener_port = find_free_port()
        address = f"{LOOPBACK}:{self.forward_port(listener_port)}"
        properties = broker.properties
        advertised = properties.get("advertised.listeners", f"PLAINTEXT://{broker.address}")
        properties["advertised.listeners"] = f"{advertised},{LISTENER_NAME}://{address}"
        properties["listeners"] += f",{LISTENER_NAME}://{LOOPBACK}:{listener_port}"
        properties["listener.security.protocol.map"] += f",{LISTENER_NAME}:PLAINTEXT"
        return address

    @property
    def _is_transparent(self):
        return not (self.bits_per_second or self.round_trip_seconds)

    def _run_coroutine(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _close_connections(self):
        for server in self._servers:
            server.close()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _proxy_connection(self, target_port, client_reader, client_writer):
        with contextlib.suppress(OSError, asyncio.CancelledError), contextlib.closing(client_writer):
            target_reader, target_writer = await asyncio.open_connection(LOOPBACK, target_port)
            with contextlib.closing(target_writer):
                async with asyncio.TaskGroup() as tasks:
                    for direction, reader, writer in (
                        ("request", client_reader, target_writer),
                        ("response", target_reader, client_writer),
                    ):
                        chunks = asyncio.Queue(maxsize=256)
                        tasks.create_task(self._transmit_chunks(direction, reader, writer, chunks))
                        tasks.create_task(_deliver_chunks(chunks, writer))

    async def _transmit_chunks(self, direction, reader, writer, chunks):
        """Queue each chunk from `reader` with its arrival time, then an empty one at the end of the stream.

        While the link is transparent, write directly to `writer` instead.
        """
        with contextlib.suppress(OSError):
            while chunk := await reader.read(UNLIMITED_CHUNK_BYTES if self._is_transparent else CHUNK_BYTES):
                if self._is_transparent:
                    await chunks.join()
                    writer.write(chunk)
                    await writer.drain()
                    continue
                sent_at = time.monotonic()
                if bits_per_second := self.bits_per_second:
                    sent_at = max(sent_at, self._busy_until[direction]) + len(chunk) * 8 / bits_per_second
                    self._busy_until[direction] = sent_at
                await chunks.put((sent_at + self.round_trip_seconds / 2, chunk))
                await asyncio.sleep(sent_at - time.monotonic() - 0.002)  # wakes early, so that the link stays busy
        await chunks.put((0, b""))


async def _deliver_chunks(chunks, writer):
    """Write each chunk at its arrival time. Closing `writer` also ends the opposite direction."""
    while True:
        arrives_at, chunk = await chunks.get()
        if not chunk:
            writer.close()
            return
        await asyncio.sleep(arrives_at - time.monotonic())
        try:
            writer.write(chunk)
            await writer.drain()
        except OSError:
            writer.close()
        chunks.task_done()
