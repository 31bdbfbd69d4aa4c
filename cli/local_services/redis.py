"""Redis on loopback: redis-server, or the fakeredis emulator."""

import shutil
import socket
import sys
from collections.abc import Sequence
from pathlib import Path

from .ports import LOOPBACK
from .server import LocalServer, NotInstalledError


class LocalRedis(LocalServer):
    """redis-server, run with the extra `arguments`.

    With a `data_directory`, it persists to an append-only file there. Without one, it is empty after a restart.
    """

    name = "Redis"

    def __init__(self, port: int = 0, data_directory: Path | None = None, arguments: Sequence[str] = ()) -> None:
        super().__init__(port, data_directory)
        self.url = f"redis://{LOOPBACK}:{self.port}/0"
        self._arguments = arguments

    def _prepare_command(self) -> list[str]:
        executable = shutil.which("redis-server")
        if not executable:
            raise NotInstalledError(
                "`redis-server` was not found on PATH. Install it (`apt install redis-server`, `brew install redis`). "
                "`fraudline services --embedded` does not need it."
            )
        persistence_arguments = ["--save", "", "--appendonly", "yes" if self.is_persistent else "no"]
        return [executable, "--bind", LOOPBACK, "--port", str(self.port), *persistence_arguments, *self._arguments]

    def _is_ready(self) -> bool:
        try:
            with socket.create_connection((LOOPBACK, self.port), timeout=1) as connection:
                connection.sendall(b"*1\r\n$4\r\nPING\r\n")
                return connection.recv(64).startswith((b"+PONG", b"-NOAUTH"))
        except OSError:
            return False


class FakeRedis(LocalRedis):
    """The fakeredis TCP server in a child process, with Lua support and without persistence."""

    def _prepare_command(self) -> list[str]:
        script = f"import fakeredis; fakeredis.TcpFakeServer(({LOOPBACK!r}, {self.port})).serve_forever()"
        return [sys.executable, "-c", script]


def create_embedded_redis(port: int = 0) -> LocalRedis:
    """Create a server for `port` that needs no installation: redis-server if it is on PATH, otherwise fakeredis."""
    server_class = LocalRedis if shutil.which("redis-server") else FakeRedis
    return server_class(port)
