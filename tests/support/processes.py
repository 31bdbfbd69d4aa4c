"""Runs Fraudline's commands as background processes, each with a log file and failpoints."""

import json
import os
import re
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid
from pathlib import Path

import psutil

from fraudline.cli.local_services.child_process import ChildProcess
from tests.support.waiting import wait_until

FRAUDLINE = str(Path(sys.executable).with_name("fraudline"))
REPOSITORY_ROOT = Path(__file__).parents[2]


def get_clean_environment():
    """Return this process's environment without its FRAUDLINE_ variables."""
    return {name: value for name, value in os.environ.items() if not name.startswith("FRAUDLINE_")}


def build_environment(settings):
    """Return this process's environment with its FRAUDLINE_ variables replaced by `settings`."""
    variables = {f"FRAUDLINE_{name.upper()}": str(value) for name, value in vars(settings).items() if value}
    return get_clean_environment() | variables


class Command(ChildProcess):
    """A running `fraudline` process with `settings` and `arguments`, which logs to a file in `log_directory`."""

    def __init__(self, settings, log_directory, *arguments):
        base_path = log_directory / f"{arguments[0]}-{uuid.uuid4().hex[:6]}"
        self._log_path, self._failpoint_path = base_path.with_suffix(".log"), base_path.with_suffix(".failpoint")
        command = [sys.executable, "-m", "tests.support.fault_injection", self._failpoint_path, *map(str, arguments)]
        environment = build_environment(settings)
        with self._log_path.open("wb") as log:
            super().__init__(command, stdout=log, stderr=subprocess.STDOUT, env=environment, cwd=REPOSITORY_ROOT)

    @property
    def output(self):
        """The standard output and standard error so far."""
        return self._log_path.read_text()

    def dump_diagnostics(self):
        """Return the output, followed by a stack trace of each thread."""
        self.send_signal(signal.SIGUSR1)
        time.sleep(1)
        return self.output

    def wait_for(self, condition, description):
        """Call `wait_until` with `condition` and `description`, but fail with the output if the process exits."""

        def check_condition():
            has_exited = self.poll() is not None
            result = condition()
            assert result or not has_exited, f"Exited with code {self.returncode} before {description}:\n{self.output}"
            return result

        try:
            return wait_until(check_condition, description)
        except TimeoutError as error:
            error.add_note(self.dump_diagnostics())
            raise

    def wait_for_output(self, pattern):
        """Wait until the output matches the regular expression `pattern`, and return the match."""
        return self.wait_for(lambda: re.search(pattern, self.output), f"printing {pattern!r}")

    def enable_failpoint(self, failpoint):
        """Make `failpoint` trigger once, when the process next reaches it."""
        self._failpoint_path.write_text(failpoint)

    def disable_failpoint(self):
        """Disable the enabled failpoint, if there is one."""
        self._failpoint_path.unlink(missing_ok=True)

    def has_enabled_failpoint(self):
        """Return whether a failpoint is enabled, and has not triggered yet."""
        return self._failpoint_path.exists()

    def suspend_at(self, failpoint):
        """Suspend the process at `failpoint`, or immediately if it is None. Return once it has stopped."""
        if failpoint:
            self.enable_failpoint(failpoint)
        else:
            self.send_signal(signal.SIGSTOP)
        self.wait_until_stopped(failpoint)

    def wait_until_stopped(self, failpoint):
        """Wait until the process is suspended. `failpoint` only describes the wait."""
        self.wait_for(lambda: psutil.Process(self.pid).status() == psutil.STATUS_STOPPED, f"stopping at {failpoint}")

    def resume(self):
        """Continue the suspended process."""
        self.send_signal(signal.SIGCONT)


class Worker(Command):
    """A running `fraudline detect` process on `model_directory`, with the flags in `options`."""

    def __init__(self, settings, log_directory, model_directory, *options):
        super().__init__(settings, log_directory, "detect", "--model", model_directory, *options)

    @property
    def base_url(self):
        """The URL of the health and metrics server. Blocks until the worker has logged it."""
        return self.wait_for_output(r"/metrics at (http://\S+)")[1]

    @property
    def resident_megabytes(self):
        """The current resident set size."""
        return psutil.Process(self.pid).memory_info().rss / 1e6

    def get(self, path):
        """Send an HTTP GET for `path`, and return the status code and the body."""
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            response = opener.open(self.base_url + path, timeout=60)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            return response.status, response.read().decode()

    def get_not_ready_reason(self):
        """Return the reason that /health gives for not being ready."""
        return json.loads(self.get("/health")[1])["why_not"]

    def wait_until_ready(self):
        """Wait until /health returns 200."""
        self.wait_for(lambda: self.get("/health")[0] == 200, "becoming ready")
