"""The lifecycle of a server process on loopback: start, readiness check, kill, restart and stop."""

import fcntl
import os
import shutil
import tempfile
import time
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Self

from ...detector.errors import ServiceError
from .child_process import STOP_TIMEOUT_SECONDS, ChildProcess
from .ports import find_free_port, require_free_port

_START_TIMEOUT_SECONDS = 120
_READINESS_POLL_INTERVAL_SECONDS = 0.05
_LOG_TAIL_LINE_COUNT = 6


class NotInstalledError(ServiceError):
    """A program that a local service needs is not installed."""


class LocalServer(ABC):
    """A context manager that runs a server on `port`, or on a free port if `port` is 0.

    Without a `data_directory`, the server uses a temporary directory that is deleted on exit.
    """

    name: str
    process: ChildProcess

    def __init__(self, port: int = 0, data_directory: Path | None = None) -> None:
        self.port = port or find_free_port()
        self.is_persistent = data_directory is not None
        if data_directory is None:
            data_directory = Path(tempfile.mkdtemp(prefix=f"fraudline-{self.name.lower()}-"))
        self.data_directory = data_directory.absolute()
        self.log_path = self.data_directory / "server.log"

    @abstractmethod
    def _prepare_command(self) -> list[str]:
        """Write the files that the server needs to `data_directory`, and return its command line."""

    @abstractmethod
    def _is_ready(self) -> bool:
        """Return whether the server responds to a request."""

    def start(self) -> None:
        """Start the server and wait until it is ready, or raise `ServiceError`.

        After `kill` or `stop`, this restarts it with the same port and data directory.
        """
        require_free_port(self.port, self.name)
        command = self._prepare_command()
        temporary_directory = None if self.is_persistent else self.data_directory
        with self.log_path.open("wb") as log_file:
            self.process = ChildProcess(
                command, temporary_directory, stdout=log_file, stderr=log_file, cwd=self.data_directory
            )
        deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        while not self._is_ready():
            self.require_running()
            if time.monotonic() > deadline:
                raise self._make_service_error(f"was not ready within {_START_TIMEOUT_SECONDS} s")
            time.sleep(_READINESS_POLL_INTERVAL_SECONDS)

    def require_running(self) -> None:
        """Raise `ServiceError`, with the end of the log, if the server has exited."""
        if (exit_code := self.process.poll()) is not None:
            raise self._make_service_error(f"exited with code {exit_code}")

    def kill(self) -> None:
        """Stop the server immediately with SIGKILL."""
        self.process.stop(timeout_seconds=0)

    def stop(self) -> None:
        """Stop the server with SIGTERM, or with SIGKILL if that times out."""
        self.process.stop()

    def __enter__(self) -> Self:
        self.data_directory.mkdir(parents=True, exist_ok=True)
        self._lock_descriptor = os.open(self.data_directory, os.O_RDONLY)
        try:
            self._lock_data_directory()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if hasattr(self, "process"):
            self.process.stop(timeout_seconds=STOP_TIMEOUT_SECONDS if self.is_persistent else 0)
        if not self.is_persistent:
            shutil.rmtree(self.data_directory, ignore_errors=True)
        os.close(self._lock_descriptor)

    def _lock_data_directory(self) -> None:
        try:
            fcntl.flock(self._lock_descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ServiceError(
                f"Another {self.name} server is using {self.data_directory}. "
                "Stop the `fraudline services` that runs it, choose another --dir, or use --temporary."
            ) from None

    def _make_service_error(self, failure_description: str) -> ServiceError:
        log_tail = get_log_tail(self.log_path.read_text(errors="replace"))
        return ServiceError(f"{self.name} {failure_description}. Last lines of {self.log_path}:\n{log_tail}")


def get_log_tail(output: str) -> str:
    """Return the last lines of a program's `output`, omitting blank lines and Java stack frames."""
    lines = [line for line in output.splitlines() if line.strip() and not line.startswith("\t")]
    return "\n".join(lines[-_LOG_TAIL_LINE_COUNT:])
