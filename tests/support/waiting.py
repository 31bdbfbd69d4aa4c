"""Polling for a condition, so that tests need no fixed sleeps and still pass on a loaded machine."""

import time


def wait_until(condition, description, timeout_seconds=90, interval_seconds=0.1):
    """Call `condition` every `interval_seconds`, and return its first truthy result.

    Raises TimeoutError, naming `description`, after `timeout_seconds`.
    """
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Timed out after {timeout_seconds} s waiting for {description}.")
        time.sleep(interval_seconds)
    return result
