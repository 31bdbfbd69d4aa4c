"""The fault run while history is on. One worker is then active and the others stand by, so faults target that one."""

import re

from tests.faults.cluster_fault_run import ClusterFaultRun
from tests.faults.fault_run import FaultRun, sample_faults
from tests.support.waiting import wait_until

HISTORY_FAULTS = [
    ("roll_out_and_back",),
    ("roll_out_and_back", "kill_worker", "before-commit"),
    ("reactivate_worker", "before-commit"),
]
PROCESS_ENDING_METHODS = {"kill_worker", "terminate_worker", "fail_scoring", "reactivate_worker", "roll_out_and_back"}
# What an event may add to a worker's memory: its share of the history, and of the alerts kept to detect redeliveries.
MAX_BYTES_PER_RETAINED_EVENT = 75
ACTIVE_MESSAGE, STANDBY_MESSAGE = "Assigned every partition", "Standing by"


class HistoryFaultRun(FaultRun):
    """A `FaultRun` on a `HistoryFaultHarness`. Any worker may be terminated, so memory is that of the largest one."""

    MEMORY_DESCRIPTION = f"the largest worker's memory, less {MAX_BYTES_PER_RETAINED_EVENT} bytes per retained event"

    def suspend_worker(self, failpoint):
        """Suspend the active worker at `failpoint` until another has taken over. Return it once it has rejoined."""
        worker = self._suspend_at_failpoint(failpoint)
        self.harness.wait_for_alerts()
        assignment_count = len(_list_roles(worker))
        worker.resume()
        worker.wait_for(lambda: len(_list_roles(worker)) > assignment_count, "rejoining the group")
        return worker

    def reactivate_worker(self, failpoint):
        """Suspend and resume the active worker, then terminate the others, so that it scores with its own history.

        Only then do the outputs show whether it has undone the events that it had not committed.
        """
        resumed_worker = self.suspend_worker(failpoint)
        for worker in [worker for worker in self.harness.workers if worker is not resumed_worker]:
            assert self.harness.remove_worker(worker, timeout_seconds=60) == 0, worker.output

    def roll_out_and_back(self, method_name=None, *arguments):
        """Roll out the stateless model, inject the fault `method_name` if given, then roll out the history model."""
        harness, worker_count = self.harness, len(self.harness.workers)
        self._replace_workers(harness.workload.stateless_model_directory, worker_count)
        if method_name:
            getattr(self, method_name)(*arguments)
            harness.wait_for_alerts()
        self._replace_workers(harness.workload.model_directory, worker_count)

    def _replace_workers(self, model_directory, worker_count):
        """Start `worker_count` workers on `model_directory` and, once they are ready, terminate each old one."""
        harness, old_workers = self.harness, list(self.harness.workers)
        harness.model_directory = model_directory
        self._ensure_workers(len(old_workers) + worker_count)
        for worker in old_workers:
            assert harness.remove_worker(worker, timeout_seconds=60) == 0, worker.output
        harness.wait_for_alerts()

    def _select_worker(self):
        """Return the active worker."""

        def find_active_worker():
            workers = [worker for worker in self.harness.workers if _list_roles(worker)[-1:] == [ACTIVE_MESSAGE]]
            return len(workers) == 1 and workers[0]

        return self.harness.wait_for(find_active_worker, "exactly one worker to be active")

    def _enable_failpoint(self, failpoint):
        # A rebalance can activate another worker at any time, so the target is whichever reaches `failpoint` first.
        workers = self.harness.workers
        for worker in workers:
            worker.enable_failpoint(failpoint)
        target = wait_until(
            lambda: next((worker for worker in workers if not worker.has_enabled_failpoint()), None),
            f"a worker to reach {failpoint}",
            interval_seconds=0.01,
        )
        for worker in workers:
            worker.disable_failpoint()
        return target

    def _suspend_at_failpoint(self, failpoint):
        if failpoint is None:
            return super()._suspend_at_failpoint(None)
        worker = self._enable_failpoint(failpoint)
        worker.wait_until_stopped(failpoint)
        return worker

    def _measure_megabytes(self):
        workers = self.harness.workers
        event_counts = self.harness.wait_for(
            lambda: [entry.history.events for entry in self.harness.registry.list_workers() if entry.history],
            "a worker's registry entry",
        )
        history_megabytes = max(event_counts) * MAX_BYTES_PER_RETAINED_EVENT / 1e6
        return max(worker.resident_megabytes for worker in workers) - history_megabytes


class HistoryClusterFaultRun(HistoryFaultRun, ClusterFaultRun):
    """A `HistoryFaultRun` on three brokers."""


def sample_history_faults(all_faults, fault_count, seed):
    """Return `fault_count` of `all_faults` and HISTORY_FAULTS, in an order determined by `seed`.

    No fault in the last third ends a process, so that a leak has time to show in the workers' memory.
    """
    nonterminating_faults = [fault for fault in all_faults if fault[0] not in PROCESS_ENDING_METHODS]
    return [
        *sample_faults([*all_faults, *HISTORY_FAULTS], fault_count - fault_count // 3, seed),
        *sample_faults(nonterminating_faults, fault_count // 3, seed),
    ]


def _list_roles(worker):
    """Return ACTIVE_MESSAGE or STANDBY_MESSAGE for each assignment that `worker` has logged."""
    return re.findall(f"{ACTIVE_MESSAGE}|{STANDBY_MESSAGE}", worker.output)
