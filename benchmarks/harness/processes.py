"""Runs programs, and reads their time and memory usage from Linux. A megabyte is a million bytes."""

import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

from fraudline.cli.local_services.child_process import ChildProcess
from fraudline.cli.local_services.server import get_log_tail
from fraudline.cli.options.settings import to_environment_variables
from fraudline.stream.settings import Settings

from .errors import BenchmarkError

REPOSITORY_ROOT = Path(__file__).parents[2]
FRAUDLINE = Path(sys.executable).with_name("fraudline")
RUN_TIMEOUT_SECONDS = 600
# A program gets only explicit settings, and caches its bytecode as an installed one does.
EXCLUDED_VARIABLES = ("FRAUDLINE_", "PYTHONDONTWRITEBYTECODE")

type Command = Sequence[object]


class BackgroundProcess:
    """A context manager that runs `command` with `settings`. On exit, SIGKILL follows `stop_timeout_seconds`."""

    def __init__(self, command: Command, settings: Settings | None = None, stop_timeout_seconds: float = 30) -> None:
        self._command = list(map(str, command))
        self._stop_timeout_seconds = stop_timeout_seconds
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(EXCLUDED_VARIABLES)}
        self._environment = inherited | (to_environment_variables(settings) if settings else {})

    def __enter__(self) -> Self:
        self._log = log = tempfile.NamedTemporaryFile()
        self.started_at = time.monotonic()
        self.child = ChildProcess(self._command, env=self._environment, cwd=REPOSITORY_ROOT, stdout=log, stderr=log)
        return self

    def __exit__(self, *_: object) -> None:
        self.child.stop(self._stop_timeout_seconds)
        self._log.close()

    def read_output(self) -> str:
        """Return the standard output and standard error so far."""
        return Path(self._log.name).read_text(errors="replace")

    def build_error(self, reason: str) -> BenchmarkError:
        """Return an error with the command line, `reason` and the last lines of output."""
        return BenchmarkError(f"`{' '.join(self._command)}` {reason}:\n{get_log_tail(self.read_output())}")

    def check_running(self) -> None:
        """Raise BenchmarkError if the process has exited or has run for more than RUN_TIMEOUT_SECONDS."""
        if self.child.poll() is not None:
            raise self.build_error(f"exited with code {self.child.returncode}")
        if time.monotonic() - self.started_at > RUN_TIMEOUT_SECONDS:
            raise self.build_error(f"timed out after {RUN_TIMEOUT_SECONDS} s")

    def wait_until(self, condition: Callable[[], object], interval_seconds: float = 0.01) -> float:
        """Poll `condition` every `interval_seconds` until it is truthy. Return the seconds since the launch."""
        while not condition():
            self.check_running()
            time.sleep(interval_seconds)
        return time.monotonic() - self.started_at

    def wait_for_output(self, text: str, min_count: int = 1) -> float:
        """Wait until the output contains `text` `min_count` times. Return the seconds since the launch."""
        return self.wait_until(lambda: self.read_output().count(text) >= min_count)

    def get_peak_megabytes(self) -> float:
        """Return the peak resident set size so far."""
        (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.child.pid}/status").read_text())
        return int(kibibytes) * 1024 / 1e6


@dataclass(frozen=True)
class ResourceUsage:
    """The usage of a whole command, from before its interpreter starts until it has exited."""

    started_at: float
    ended_at: float
    cpu_seconds: float
    peak_megabytes: float

    @property
    def seconds(self) -> float:
        return self.ended_at - self.started_at


def get_cpu_seconds(pid: int) -> float:
    """Return the user and system CPU time that process `pid` has used."""
    cpu_times = psutil.Process(pid).cpu_times()
    return float(cpu_times.user + cpu_times.system)


def time_command(command: Command, settings: Settings | None = None) -> ResourceUsage:
    """Run `command` with `settings` to completion. Raises BenchmarkError if it fails."""
    launcher = (sys.executable, "-I", "-S", Path(__file__).with_name("measure_command.py"))
    with (
        tempfile.NamedTemporaryFile("r") as result_file,
        BackgroundProcess([*launcher, result_file.name, *command], settings) as process,
    ):
        if exit_code := process.child.wait():
            raise process.build_error(f"exited with code {exit_code}")
        return ResourceUsage(*map(float, result_file.read().split()))


def time_fraudline(*arguments: object, settings: Settings | None = None) -> ResourceUsage:
    """Call `time_command` on `fraudline` with `arguments` and `settings`."""
    return time_command([FRAUDLINE, *arguments], settings)


def time_until_output(text: str, *arguments: object, settings: Settings | None = None, min_count: int = 1) -> float:
    """Run `fraudline` with `arguments` and `settings` until it prints `text` `min_count` times. Return the seconds."""
    with BackgroundProcess([FRAUDLINE, *arguments], settings) as process:
        return process.wait_for_output(text, min_count)
