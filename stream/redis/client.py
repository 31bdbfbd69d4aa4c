"""The Redis connection, and reads that tolerate a key that another client has overwritten."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

import msgspec
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from ...detector.errors import InputError
from ..decoding import try_decode_json
from ..settings import Settings
from .errors import RedisUnavailableError, convert_error
from .keys import RedisKeys

__all__ = ["REQUIRED_COMMANDS", "RedisClient", "RedisUnavailableError", "parse_counters"]

log = logging.getLogger(__name__)

REQUEST_TIMEOUT_SECONDS = 2.0
MAX_COUNTER_DIGITS = 18  # every such number fits a signed 64-bit integer
# What an ACL must allow for workers, `status`, `threshold` and the dashboard. docs/deploying.md has the same list.
REQUIRED_COMMANDS = (
    *("del", "evalsha", "expire", "expireat", "get", "hget", "hgetall", "hincrby", "hset", "hvals", "info", "lrange"),
    *("ltrim", "mget", "rpush", "sadd", "script|load", "select", "set", "smembers", "srem", "time", "ttl"),
)


class RedisClient:
    """A connection pool for `settings.redis`, which connects on first use. An invalid URL raises `InputError`."""

    def __init__(self, settings: Settings) -> None:
        self.keys = RedisKeys(settings.namespace)
        self._logged_warnings: set[str] = set()
        try:
            url = urlsplit(settings.redis)
            if "@" in url.path + url.fragment:  # an unescaped password, part of which would be parsed as the host
                raise ValueError
            self._client = redis.Redis.from_url(
                settings.redis,
                socket_timeout=REQUEST_TIMEOUT_SECONDS,
                socket_connect_timeout=REQUEST_TIMEOUT_SECONDS,
                # One immediate retry replaces a connection that closed while idle. Every write is safe to repeat.
                retry=Retry(NoBackoff(), 1, supported_errors=(redis.ConnectionError,)),
                decode_responses=True,
                encoding_errors="surrogateescape",  # a value that is not UTF-8 fails validation instead of the read
            )
            self._client.connection_pool.make_connection()  # validates the URL's options without connecting
        except ValueError, TypeError, redis.RedisError:
            raise InputError(
                "The Redis URL is invalid. Write it as redis://HOST:PORT/DB or "
                "rediss://USER:PASSWORD@HOST:PORT/DB, with any / # ? or @ in the password percent-encoded."
            ) from None
        self._address = url.netloc.rpartition("@")[2] or url.path

    @contextlib.contextmanager
    def connect(self) -> Iterator[Any]:
        """Yield the redis-py client. Its errors become `RedisUnavailableError`, or `ServiceError` if permanent."""
        try:
            yield self._client
        except redis.RedisError as error:
            converted_error = convert_error(error, self._address)
            if isinstance(converted_error, RedisUnavailableError):
                # After a failover, open connections still point to the old primary, which now rejects writes.
                self._client.connection_pool.disconnect(inuse_connections=False)
            raise converted_error from None

    def run_script(self, script_name: str, keys: Sequence[str], request: object) -> Any:
        """Run this package's Lua script `script_name`, after prelude.lua, with `request` as its JSON argument.

        The script receives the probe key and then `keys`.
        """
        with self.connect() as client:
            script = client.register_script(_read_script("prelude") + _read_script(script_name))
            return script([self.keys.write_probe, *keys], [msgspec.json.encode(request)])

    def run_on_key(self, key: str, run_command: Callable[[Any], Any]) -> Any:
        """Return `run_command` of the redis-py client. If its `key` has another type, discard that and repeat."""
        with self.connect() as client:
            try:
                return run_command(client)
            except redis.ResponseError as error:
                if not _is_wrong_type_error(error):
                    raise
            self.discard_key(key)
            return run_command(client)

    def read_json[Value](
        self, key: str, value_type: type[Value], is_valid: Callable[[Value], bool] | None = None
    ) -> Value | None:
        """Return the JSON in `key` as a `value_type`, or None if it is missing. Discard it unless it `is_valid`."""
        encoded_value = self.run_on_key(key, lambda client: client.get(key))
        if encoded_value is None:
            return None
        if (value := try_decode_json(encoded_value, value_type, is_valid)) is None:
            self.discard_key(key)
        return value

    def read_counters(self, keys: Sequence[str]) -> list[dict[str, int]]:
        """Return the hash of counters in each of `keys`. Discard an invalid one, which reads as empty."""
        with self.connect() as client:
            pipeline = client.pipeline(transaction=False)
            for key in keys:
                pipeline.hgetall(key)
            replies = pipeline.execute(raise_on_error=False)
            for reply in replies:
                if isinstance(reply, Exception) and not _is_wrong_type_error(reply):
                    raise reply
        hashes = []
        for key, reply in zip(keys, replies, strict=True):
            counters = None if isinstance(reply, Exception) else parse_counters(reply)
            if counters is None:
                self.discard_key(key)
            hashes.append(counters or {})
        return hashes

    def discard_key(self, key: str) -> None:
        """Delete `key`, whose value is invalid, so that its writer restores it."""
        with self.connect() as client:
            client.delete(key)
        self.report_invalid_key(key)

    def report_invalid_key(self, key: str) -> None:
        """Log, once for each `key`, that it had an invalid value."""
        self.warn_once(f"The Redis key {key!r} had invalid data, which was discarded. Check what else writes to it.")

    def warn_once(self, message: str) -> None:
        """Log `message` unless this client has already logged it."""
        if message not in self._logged_warnings:
            self._logged_warnings.add(message)
            log.warning("%s", message)


def _is_wrong_type_error(reply: object) -> bool:
    """Return whether `reply` is the error for a command on a key of another type."""
    return isinstance(reply, redis.ResponseError) and "WRONGTYPE" in str(reply)


def parse_counters(fields: Mapping[str, str]) -> dict[str, int] | None:
    """Parse the values of the hash `fields`. Return None unless each is a non-negative 64-bit integer."""
    if all(value.isascii() and value.isdigit() and len(value) <= MAX_COUNTER_DIGITS for value in fields.values()):
        return {name: int(value) for name, value in fields.items()}
    return None


@cache
def _read_script(script_name: str) -> str:
    return files(__package__).joinpath(f"{script_name}.lua").read_text("utf-8")
