"""Listening sockets for a worker's probes and for the dashboard."""

import errno
import socket

from ..detector.errors import InputError, format_option

MAX_PORT_ATTEMPTS = 200


def open_listener(host: str, port: int | None, default_port: int) -> socket.socket:
    """Listen on `host` at `port`, or, if `port` is None, at the first free port from `default_port` upwards.

    Raise `InputError` if the address is invalid or in use.
    """
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    candidate_ports = range(default_port, default_port + MAX_PORT_ATTEMPTS) if port is None else [port]
    for candidate_port in candidate_ports:
        try:
            return socket.create_server((host, candidate_port), family=family)
        except OSError as error:
            if error.errno != errno.EADDRINUSE:
                raise InputError(
                    f"Cannot listen on {host}:{candidate_port}: {error}. "
                    f"Check {format_option('host')} and {format_option('port')}."
                ) from None
    raise InputError(f"Port {port or default_port} on {host} is in use. Set another with {format_option('port')}.")


def get_listener_url(listener: socket.socket) -> str:
    """Return the HTTP URL of the address that `listener` is bound to."""
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
