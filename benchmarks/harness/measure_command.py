"""Runs a command, and writes its resource usage to a file: RESULT_PATH COMMAND…

Linux includes a parent's memory in its child's peak, so the command needs a minimal parent process such as this one.
"""

import os
import signal
import sys
import time


def main(result_path: str, *command: str) -> int:
    """Write the fields of ResourceUsage for `command` to `result_path`, and return the command's exit code."""
    started_at = time.monotonic()
    child_pid = os.posix_spawn(command[0], command, os.environ)
    signal.signal(signal.SIGTERM, lambda signal_number, _: os.kill(child_pid, signal_number))
    _, wait_status, usage = os.wait4(child_pid, 0)
    with open(result_path, "w") as file:  # noqa: PTH123
        print(started_at, time.monotonic(), usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, file=file)
    return os.waitstatus_to_exitcode(wait_status)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
