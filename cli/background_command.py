"""Runs a `fraudline` command as a child process, for `demo` and `backtest --bus`."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping

from ..detector.errors import ServiceError
from ..stream.settings import Settings
from .local_services.child_process import ChildProcess
from .local_services.server import get_log_tail
from .options.settings import ENVIRONMENT_PREFIX, to_environment_variables


@contextlib.contextmanager
def run_in_background(
    settings: Settings, *arguments: object, variables: Mapping[str, str] = {}
) -> Iterator[Callable[[], None]]:
    """Run `fraudline` with `arguments`, `settings` and the environment `variables` until the context exits.

    Yield a function that raises `ServiceError`, with the end of the command's output, if the command has exited.
    """
    environment = {name: value for name, value in os.environ.items() if not name.startswith(ENVIRONMENT_PREFIX)}
    environment |= {**to_environment_variables(settings), **variables}
    command = [sys.executable, "-P", "-m", "fraudline.cli", *map(str, arguments)]
    with tempfile.TemporaryFile() as log_file:
        process = ChildProcess(command, env=environment, stdout=log_file, stderr=log_file)

        def require_running() -> None:
            if (exit_code := process.poll()) is not None:
                log_file.seek(0)
                log_tail = get_log_tail(log_file.read().decode())
                raise ServiceError(f"`fraudline {arguments[0]}` stopped with exit code {exit_code}:\n{log_tail}")

        try:
            yield require_running
        finally:
            process.stop()
