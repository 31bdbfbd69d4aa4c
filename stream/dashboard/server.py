"""The dashboard's web server: static files, state snapshots, threshold changes and labels."""

import asyncio
import logging
import signal
import socket
from collections.abc import Callable
from importlib.resources import files
from pathlib import PurePath
from typing import Annotated
from urllib.parse import parse_qsl

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler
from msgspec import Meta, Struct

from ...detector.errors import FraudlineError
from ..kafka.clients import KafkaCluster
from ..kafka.label_records import LabelSummary
from ..operations.alert_labels import send_alert_label
from ..redis.client import RedisClient
from ..redis.thresholds import ThresholdStore
from ..settings import Settings
from ..threads import run_in_daemon_thread
from .access_control import SECURITY_HEADERS, TOKEN_PARAMETER, AccessControl
from .activity_source import ActivitySource
from .poller import Poller
from .threshold_source import THRESHOLD_SNAPSHOT_NAME, ThresholdSource

SHUTDOWN_TIMEOUT_SECONDS = 1.0
_CONTENT_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_UNAUTHENTICATED_PATHS = ("/sign-in", "/page.css")

type Probability = Annotated[float, Meta(ge=0, le=1)]


def _should_log(record: logging.LogRecord) -> bool:
    """Exclude malformed and truncated requests: they are client errors, and aiohttp would log their tokens."""
    return not isinstance(record.exc_info and record.exc_info[1], HttpProcessingError | ConnectionError)


log = logging.getLogger(__name__)
log.addFilter(_should_log)


class ThresholdChangeRequest(Struct, rename={"expected_changed_at": "replaces"}):
    """The body of POST /api/threshold."""

    threshold: Probability | None  # None removes the override.
    expected_changed_at: int | None = None  # If set, it must equal the current threshold's `changed_at`.


class DashboardServer:
    """Serves the dashboard of the namespace in `settings` to the requests that `access_control` accepts."""

    def __init__(self, settings: Settings, access_control: AccessControl) -> None:
        self._settings = settings
        self._access_control = access_control
        self._cluster = KafkaCluster(settings)
        with self._cluster.admin():
            pass  # Creating a client validates the Kafka configuration before the server starts.
        redis_client = RedisClient(settings)
        self._threshold_store = ThresholdStore(redis_client)
        self._threshold_source = ThresholdSource(redis_client)
        self._redis_poller = Poller("Redis", "θ and its histogram", self._threshold_source.open_reader)
        self._pollers = (Poller("Kafka", "the status", ActivitySource(settings).open_reader), self._redis_poller)
        self._static_files = _load_static_files()

    async def run(self, listener: socket.socket, on_started: Callable[[], None]) -> None:
        """Serve on `listener` until SIGINT or SIGTERM. Call `on_started` once requests are accepted."""
        stop_event = asyncio.Event()
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(signal_number, stop_event.set)
        app = self._build_application()
        runner = web.AppRunner(app, access_log=None, logger=log, shutdown_timeout=SHUTDOWN_TIMEOUT_SECONDS)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        for poller in self._pollers:
            poller.thread.start()
        on_started()
        await stop_event.wait()
        for poller in self._pollers:
            poller.stop()
        await runner.cleanup()
        for poller in self._pollers:
            poller.thread.join(SHUTDOWN_TIMEOUT_SECONDS)

    def _build_application(self) -> web.Application:
        app = web.Application(middlewares=[self._handle_request])
        app.on_response_prepare.append(_add_security_headers)
        app.router.add_get("/api/state", self._handle_get_state)
        app.router.add_get("/api/preview", self._handle_get_preview)
        app.router.add_post("/api/threshold", self._handle_set_threshold)
        app.router.add_post("/api/labels", self._handle_send_label)
        app.router.add_post("/sign-in", self._handle_sign_in)
        app.router.add_get(r"/{name:(\w+\.(css|js))?}", self._handle_static_file)
        return app

    @web.middleware
    async def _handle_request(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Apply access control to `request`, and convert the errors of `handler` to HTTP responses."""
        self._access_control.check_origin(request)
        if request.path == "/" and TOKEN_PARAMETER in request.query:
            return self._build_sign_in_response(request, request.query[TOKEN_PARAMETER])
        if request.path not in _UNAUTHENTICATED_PATHS and not self._access_control.is_authenticated(request):
            return self._build_unauthorized_response(request.path)
        try:
            return await handler(request)
        except FraudlineError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None
        except (ValueError, RecursionError) as error:
            escaped_message = ascii(str(error))[1:-1]
            raise web.HTTPBadRequest(text=f"Invalid request: {escaped_message}.") from None

    def _build_unauthorized_response(self, path: str) -> web.Response:
        if path == "/":
            response = self._build_file_response("sign-in.html")
        else:
            response = web.Response(text="A valid token is required.")
        response.set_status(401)
        response.headers["WWW-Authenticate"] = "Bearer"
        return response

    def _build_file_response(self, name: str) -> web.Response:
        if name not in self._static_files:
            raise web.HTTPNotFound
        content_type = _CONTENT_TYPES[PurePath(name).suffix]
        return web.Response(body=self._static_files[name], content_type=content_type, charset="utf-8")

    async def _handle_static_file(self, request: web.Request) -> web.Response:
        return self._build_file_response(request.match_info["name"] or "index.html")

    async def _handle_sign_in(self, request: web.Request) -> web.Response:
        form = dict(parse_qsl((await request.read()).decode()))
        return self._build_sign_in_response(request, form.get(TOKEN_PARAMETER, ""))

    def _build_sign_in_response(self, request: web.Request, token: str) -> web.Response:
        """Redirect to the page's URL without a query, and set the session cookie if `token` is valid."""
        if not self._access_control.is_valid_token(token):
            return web.Response(status=303, headers={"Location": "./#invalid-token"})
        response = web.Response(status=303, headers={"Location": "./"})
        self._access_control.set_session_cookie(request, response)
        return response

    async def _handle_get_state(self, _: web.Request) -> web.Response:
        # Both pollers use Redis, so they can report the same outage.
        errors_by_headline = {error.headline: error for poller in self._pollers if (error := poller.get_error())}
        snapshots = {name: snapshot for poller in self._pollers for name, snapshot in poller.get_snapshots().items()}
        return _build_json_response(
            {"namespace": self._settings.namespace, "parts": snapshots, "troubles": list(errors_by_headline.values())}
        )

    async def _handle_get_preview(self, request: web.Request) -> web.Response:
        threshold = msgspec.convert(request.query.get("threshold"), Probability, strict=False)
        snapshot = self._redis_poller.get_snapshots().get(THRESHOLD_SNAPSHOT_NAME)
        previewer = self._threshold_source.previewer
        if not (snapshot and snapshot.ttl_seconds and previewer):
            raise web.HTTPServiceUnavailable(text="Cannot preview θ: no model or current traffic data is available.")
        return _build_json_response(previewer.build_preview(threshold))

    async def _handle_set_threshold(self, request: web.Request) -> web.Response:
        change = await _decode_json_body(request, ThresholdChangeRequest)
        if change.expected_changed_at is not None:
            state = await _run_in_thread(self._threshold_store.get_state)
            if state.changed_at != change.expected_changed_at:
                raise web.HTTPConflict(
                    text=f"θ was concurrently changed to {state.value}. Review it and confirm again."
                )
        origin = f"dashboard, from {request.remote}"
        new_state = await _run_in_thread(lambda: self._threshold_store.set_override(change.threshold, origin))
        self._redis_poller.request_poll()
        return _build_json_response(new_state)

    async def _handle_send_label(self, request: web.Request) -> web.Response:
        label = await _decode_json_body(request, LabelSummary)
        await _run_in_thread(lambda: send_alert_label(self._cluster, str(label.id), label.fraud))
        return _build_json_response(label)


def _load_static_files() -> dict[str, bytes]:
    directory = files(__package__).joinpath("page")
    return {
        file.name: file.read_bytes() for file in directory.iterdir() if PurePath(file.name).suffix in _CONTENT_TYPES
    }


async def _add_security_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(SECURITY_HEADERS)


def _build_json_response(value: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), content_type="application/json")


async def _decode_json_body[Body](request: web.Request, body_type: type[Body]) -> Body:
    # An HTML form cannot send this content type, so requiring it prevents CSRF even if the browser omits Origin.
    if request.content_type != "application/json":
        raise web.HTTPUnsupportedMediaType(text="Content-Type must be application/json.")
    return msgspec.json.decode(await request.read(), type=body_type)


async def _run_in_thread[Result](function: Callable[[], Result]) -> Result:
    return await asyncio.wrap_future(run_in_daemon_thread(function))
