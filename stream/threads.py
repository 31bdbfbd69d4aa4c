"""Daemon threads for calls that can block for ever. Unlike `ThreadPoolExecutor`'s, they do not delay process exit."""

import queue
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial


def run_in_daemon_thread[Result](target: Callable[[], Result], name: str | None = None) -> Future[Result]:
    """Call `target` on a new thread called `name`."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()
    threading.Thread(target=_run_task, args=(target, future), name=name, daemon=True).start()
    return future


class DaemonExecutor:
    """Runs tasks in order on one thread called `name`, which ends when the executor is garbage collected."""

    def __init__(self, name: str) -> None:
        self._tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        threading.Thread(target=_run_tasks, args=(self._tasks,), name=name, daemon=True).start()
        weakref.finalize(self, self._tasks.put, None)

    def submit[Result](self, target: Callable[[], Result]) -> Future[Result]:
        """Queue a call of `target`."""
        future: Future[Result] = Future()
        future.set_running_or_notify_cancel()
        self._tasks.put(partial(_run_task, target, future))
        return future


def _run_tasks(tasks: queue.SimpleQueue[Callable[[], None] | None]) -> None:
    while task := tasks.get():
        task()
        del task  # it references its result and its target, which must be freed while the thread is idle


def _run_task[Result](target: Callable[[], Result], future: Future[Result]) -> None:
    try:
        future.set_result(target())
    except Exception as error:
        future.set_exception(error)
