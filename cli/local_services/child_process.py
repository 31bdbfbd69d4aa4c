"""A child process that cannot outlive its parent."""

import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

STOP_TIMEOUT_SECONDS = 30

# The watchdog's standard input is a pipe from the parent, so `read` returns when the parent exits, even on SIGKILL.
_WATCHDOG_SCRIPT = 'read -r _; kill -s KILL -- "-$0"; [ -z "$1" ] || { command -p sleep 1; command -p rm -rf -- "$1"; }'


class ChildProcess(subprocess.Popen[bytes]):
    """Runs `command` in a new session, so that Ctrl-C reaches only the parent, which controls the shutdown order.

    If the parent exits first, a watchdog kills the child's process group and deletes `temporary_directory`.
    """

    def __init__(self, command: Sequence[str], temporary_directory: Path | None = None, **popen_options: Any) -> None:
        super().__init__(command, stdin=subprocess.DEVNULL, start_new_session=True, **popen_options)
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG_SCRIPT, str(self.pid), temporary_directory or ""],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def stop(self, timeout_seconds: float = STOP_TIMEOUT_SECONDS) -> int:
        """Send SIGTERM, then SIGKILL after `timeout_seconds`, and return the exit code. With 0, skip SIGTERM."""
        try:
            if timeout_seconds:
                self.terminate()
                self.wait(timeout_seconds)
        except subprocess.TimeoutExpired:
            pass
        finally:
            self.kill()
            with self._watchdog:
                self._watchdog.kill()
        return self.wait()
