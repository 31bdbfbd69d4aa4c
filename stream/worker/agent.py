"""The second stage: a Faust agent that takes whole batches from a channel, on an event loop of its own.

Faust's topics acknowledge events whose processing raised, and only log a failed delivery while the offsets advance.
They also cost about 50 µs per event. So confluent-kafka does the I/O, and Faust never connects to a broker.
"""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future
from typing import Any, override

import faust
from faust.app.base import BootStrategy
from mode import ServiceT

from .batches import DeserializedBatch


class ScoringAgent:
    """Calls `process` for each submitted batch, in order, on the thread `agent`.

    `process` blocks that thread's loop, so the loop serves nothing else. After `process` raises or a hand-over fails,
    `on_failure` receives the error and no later batch is processed, because it would commit past the failed one.
    """

    def __init__(
        self, name: str, process: Callable[[DeserializedBatch], None], on_failure: Callable[[BaseException], None]
    ) -> None:
        self._name = name
        self._process = process
        self._on_failure = on_failure
        self._has_failed = threading.Event()
        self._loop = asyncio.new_event_loop()

    async def start(self) -> None:
        """Start the thread and the Faust app, and return once batches can be submitted."""
        threading.Thread(target=self._run_loop, name="agent", daemon=True).start()
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._start_app(), self._loop))

    async def stop(self) -> None:
        """Stop the Faust app and the thread, after the batch that is being processed."""
        await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(self._app.stop(), self._loop))
        self._loop.call_soon_threadsafe(self._loop.stop)

    def submit(self, batch: DeserializedBatch) -> None:
        """Queue `batch`, from any one thread, without waiting."""
        handover: Future[None] = asyncio.run_coroutine_threadsafe(self._put_batch(batch), self._loop)
        handover.add_done_callback(self._check_handover)

    def _run_loop(self) -> None:
        asyncio.set_event_loop(self._loop)
        self._loop.run_forever()

    async def _start_app(self) -> None:
        # With `env` unset, Faust would read variables that other programs define, such as APP_VERSION.
        self._app = _AgentOnlyApp(self._name, broker="confluent://", web_enabled=False, env={}, loop=self._loop)
        self._channel = self._app.channel()

        @self._app.agent(self._channel, name="score")
        async def process_batches(batches: faust.StreamT[Any]) -> None:
            async for batch in batches:
                try:
                    if not self._has_failed.is_set():
                        self._process(batch)
                except Exception as error:  # if it propagated, Faust would restart the agent with the next batch
                    self._fail(error)

        await self._app.start()

    async def _put_batch(self, batch: DeserializedBatch) -> None:
        try:
            await self._channel.put(batch)  # type: ignore[arg-type]
        except BaseException:
            self._has_failed.set()  # before the loop can run the next hand-over
            raise

    def _check_handover(self, handover: Future[None]) -> None:
        if error := CancelledError() if handover.cancelled() else handover.exception():
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        self._has_failed.set()
        self._on_failure(error)


class _AgentOnlyBootStrategy(BootStrategy):
    @override
    def server(self) -> Iterable[ServiceT]:
        return self.agents()


class _AgentOnlyApp(faust.App):
    BootStrategy = _AgentOnlyBootStrategy
    logger = logging.getLogger("faust.app")

    @override
    async def on_first_start(self) -> None:
        """Skip creating the directories of Faust's tables."""

    @override
    async def on_start(self) -> None:
        """Finalize the configuration without creating Faust's Kafka consumer."""
        self.finalize()

    @override
    async def on_stop(self) -> None:
        """Skip flushing Faust's Kafka producer."""

    @override
    async def on_started(self) -> None:
        """Resume the channels, which are paused until Faust's table recovery would have finished."""
        self.flow_control.resume()
