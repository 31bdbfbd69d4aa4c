"""Converts redis-py's exceptions into errors that name the cause and the fix, and never include a password."""

import re

import redis

from ...detector.errors import ServiceError, format_option

# Redis reports these permanent errors without a distinct error code.
_UNSUPPORTED_PATTERN = re.compile(r"DB index|unknown (Redis )?command|same slot|cluster mode", re.IGNORECASE)
_PERMISSION_PATTERN = re.compile(r"no permissions|can't run this command|can't access|ACL failure", re.IGNORECASE)
# redis-py prefixes the command and its arguments in a pipeline, and Redis appends the location in a script.
_CONTEXT_PATTERN = re.compile(r"^Command # .* of pipeline caused error: | script: \w+, on @.*$", re.DOTALL)


class RedisUnavailableError(ServiceError):
    """A Redis request failed, and a retry may succeed."""


def convert_error(error: redis.RedisError, address: str) -> ServiceError:
    """Return the exception to raise for `error` from the server at `address`: a `ServiceError` if it is permanent."""
    server, detail = f"Redis at {address}", _CONTEXT_PATTERN.sub("", str(error)).rstrip(". ")
    url_setting = f"{format_option('redis')} or FRAUDLINE_REDIS"
    if isinstance(error, redis.AuthenticationError):
        return ServiceError(f"{server} rejected a request: the user or password is wrong. Check {url_setting}.")
    if isinstance(error, redis.exceptions.NoPermissionError) or _PERMISSION_PATTERN.search(detail):
        return ServiceError(
            f"{server} rejected a request: the user lacks a permission ({detail}). Use ACL SETUSER to grant the "
            "commands that docs/deploying.md lists, on every key of the namespace."
        )
    if _UNSUPPORTED_PATTERN.search(detail):
        return ServiceError(
            f"{server} rejected a request: {detail}. It must be a single server that has this database and "
            f"allows scripts and TIME. Check {url_setting}."
        )
    cause, fix = _diagnose_retriable_error(error, detail, url_setting)
    return RedisUnavailableError(f"{server} {cause}: {detail}. {fix}")


def _diagnose_retriable_error(error: redis.RedisError, detail: str, url_setting: str) -> tuple[str, str]:
    """Return the cause of `error` and its fix. Some versions of Redis keep a script's error code only in `detail`."""
    if isinstance(error.__context__, ConnectionRefusedError | FileNotFoundError):
        return "does not answer", f"Start it with `fraudline services`, or set its URL with {url_setting}."
    diagnoses = {
        "'maxmemory'": ("is out of memory", "Raise its maxmemory, or delete other applications' keys."),
        "read only replica|MASTERDOWN|Link with MASTER": (
            "is a read-only replica",
            f"Set {url_setting} to the primary, or wait for the failover to finish.",
        ),
        "wrong kind of value": ("has a key of the wrong type", "Delete that key, and stop the client that wrote it."),
        "MISCONF": ("cannot write to its disk", "Free disk space or fix the permissions of its data directory."),
        "NOREPLICAS": ("has too few replicas", "Restore its replicas, or lower its min-replicas-to-write."),
        "loading the dataset": ("is still starting", "Wait until it has loaded its data."),
        "busy running a": ("is blocked by a script", "Wait for the script, or end it with SCRIPT KILL."),
        "max number of clients": ("has too many connections", "Raise its maxclients, or close idle clients."),
    }
    for pattern, diagnosis in diagnoses.items():
        if re.search(pattern, detail):
            return diagnosis
    if isinstance(error, redis.TimeoutError):
        return "does not answer", "Check that it is not frozen or overloaded, and that no firewall drops the packets."
    if isinstance(error, redis.ConnectionError | redis.InvalidResponse):
        return "does not answer", f"Check its log, and the host, port and TLS scheme in {url_setting}."
    return "rejected a request", "Check its log."
