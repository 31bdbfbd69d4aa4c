"""Removal of temporary files when a signal terminates the process, which skips `finally` blocks."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

# SIGINT needs no handler, because it raises KeyboardInterrupt.
_TERMINATION_SIGNALS = (signal.SIGTERM, signal.SIGHUP)


@contextmanager
def ensure_cleanup(cleanup: Callable[[], None]) -> Iterator[None]:
    """Call `cleanup`, which must be idempotent, when the block exits or SIGTERM or SIGHUP terminates the process.

    A signal that the application handles or ignores keeps its handler. Only the main thread can handle a signal, and
    of nested blocks only the outermost does.
    """

    def terminate_process(signal_number: int, _: FrameType | None) -> None:
        try:
            cleanup()
        finally:
            signal.signal(signal_number, signal.SIG_DFL)
            signal.raise_signal(signal_number)
            os._exit(128 + signal_number)  # The default action does not terminate PID 1 of a container.

    with ExitStack() as exit_stack:
        if threading.current_thread() is threading.main_thread():
            for signal_number in _TERMINATION_SIGNALS:
                if signal.getsignal(signal_number) == signal.SIG_DFL:
                    signal.signal(signal_number, terminate_process)
                    exit_stack.callback(signal.signal, signal_number, signal.SIG_DFL)
        exit_stack.callback(cleanup)
        yield
