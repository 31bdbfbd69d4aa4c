"""The HTTP endpoints `/health`, `/health/live` and `/metrics`."""

import contextlib
import socket
from collections.abc import AsyncIterator

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from ..metrics.prometheus import WorkerMetrics
from .health import WorkerHealth

DEFAULT_PORT = 6066


@contextlib.asynccontextmanager
async def serve_probes(health: WorkerHealth, metrics: WorkerMetrics, listener: socket.socket) -> AsyncIterator[None]:
    """Serve `health` and `metrics` on `listener`, on the running loop, until the context exits."""

    async def handle_health(request: web.Request) -> web.Response:
        reason = health.not_ready_reason
        status = 503 if reason and request.path == "/health" else 200
        return web.json_response({"alive": True, "ready": not reason, "why_not": reason}, status=status)

    app = web.Application()
    app.router.add_get("/health", handle_health)
    app.router.add_get("/health/live", handle_health)
    app.router.add_get("/metrics", make_aiohttp_handler(metrics.registry))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    await web.SockSite(runner, listener).start()
    try:
        yield
    finally:
        await runner.cleanup()
