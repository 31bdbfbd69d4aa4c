"""Port selection on loopback, the only interface that local services listen on."""

import os
import random
import socket

from ...detector.errors import ServiceError

LOOPBACK = "127.0.0.1"
# These are below the ephemeral range, so an outgoing connection cannot take a server's port while it restarts.
_CANDIDATE_PORTS = range(15_000, 32_000)
_MAX_BIND_ATTEMPTS = 100


def _check_port_bindable(port: int) -> None:
    socket.create_server((LOOPBACK, port)).close()


def find_free_port() -> int:
    """Return a random loopback port that is currently free. Raise `ServiceError` if none is found."""
    for port in random.SystemRandom().sample(_CANDIDATE_PORTS, _MAX_BIND_ATTEMPTS):
        try:
            _check_port_bindable(port)
        except OSError:
            continue
        return port
    raise ServiceError(f"No free port was found on {LOOPBACK} in {_MAX_BIND_ATTEMPTS} attempts.")


def require_free_port(port: int, service_name: str) -> None:
    """Raise `ServiceError`, naming the port flag of `service_name`, if `port` cannot be bound on loopback."""
    try:
        _check_port_bindable(port)
    except OSError as error:
        raise ServiceError(
            f"{service_name} cannot listen on {LOOPBACK}:{port}: {os.strerror(error.errno or 0).lower()}. Stop the "
            f"process that uses the port, or choose another with --{service_name.lower()}-port (0 selects a free port)."
        ) from None
