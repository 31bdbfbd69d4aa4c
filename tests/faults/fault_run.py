"""A fault run: sends traffic through several workers, injects faults one at a time, then audits the outputs."""

import random
import signal
import time
from contextlib import contextmanager
from dataclasses import dataclass, field

from fraudline.cli.local_services.kafka import LocalKafka
from fraudline.cli.local_services.redis import LocalRedis
from tests.faults.harness import FaultHarness
from tests.support.fault_injection import (
    COMMIT_ERROR_MESSAGE,
    SCORING_ERROR_MESSAGE,
    SCORING_FAILPOINT,
    TRANSACTION_FAILPOINTS,
)

REDIS_OUTAGE_SECONDS = 5  # longer than a worker's Redis timeout
SUSPENSION_POINTS = (*TRANSACTION_FAILPOINTS, None)  # None suspends a worker immediately
# A fault is the name of a FaultRun method, followed by its arguments.
WORKER_FAULTS = [
    *(("kill_worker", failpoint) for failpoint in SUSPENSION_POINTS),
    *(("suspend_worker", failpoint) for failpoint in SUSPENSION_POINTS),
    ("terminate_worker",),
    ("fail_scoring",),
]
BROKER_FAULTS = [("restart_broker",), ("kill_broker", "before-commit"), ("time_out_commit",)]
REDIS_FAULTS = [("suspend_redis",), ("restart_redis_empty",)]
ALL_FAULTS = [*WORKER_FAULTS, *BROKER_FAULTS, *REDIS_FAULTS]


@dataclass
class FaultRun:
    """Injects faults into the workers of `harness`, and into the servers `kafka` and `redis`.

    The first worker is never terminated, so that its memory can be sampled throughout the run.
    """

    MEMORY_DESCRIPTION = "the longest-lived worker's memory"

    harness: FaultHarness
    kafka: LocalKafka
    redis: LocalRedis
    seed: int = 0
    worker_options: tuple[str, ...] = ()
    kill_recovery_seconds: list[float] = field(default_factory=list)
    failover_seconds: list[float] = field(default_factory=list)  # from each leader's failure until alerts resumed
    resident_megabytes: list[float] = field(default_factory=list)  # of the first worker, after each fault

    def __post_init__(self):
        self._rng = random.Random(self.seed)
        self._worker_settings = self.harness.settings

    def inject_faults(self, faults, event_count, worker_count, on_recovery=lambda *_: None):
        """Inject `faults` into `worker_count` workers while sending at least `event_count` events. Return the audit.

        A burst of traffic starts just before each fault. `on_recovery` is called after each with its number, its
        description and the seconds until alerts resumed.
        """
        harness = self.harness
        harness.prepare_namespace()
        harness.start_traffic()
        for fault_number, (method_name, *arguments) in enumerate(faults, 1):
            self._ensure_workers(worker_count)
            harness.traffic.start_burst(event_count * fault_number // (len(faults) + 1))
            time.sleep(self._rng.uniform(0, 0.5))
            getattr(self, method_name)(*arguments)
            recovery_seconds = harness.wait_for_alerts()
            if method_name == "kill_worker":
                self.kill_recovery_seconds.append(recovery_seconds)
            self.resident_megabytes.append(self._measure_megabytes())
            on_recovery(fault_number, " ".join([method_name, *filter(None, arguments)]), recovery_seconds)
        harness.traffic.start_burst(event_count)
        harness.wait_for(
            lambda: harness.traffic.sent_count >= event_count, "the last events to be sent", timeout_seconds=600
        )
        return harness.audit_outputs()

    def kill_worker(self, failpoint):
        """Send SIGKILL to a worker at `failpoint`."""
        worker = self._suspend_at_failpoint(failpoint)
        self.harness.remove_worker(worker, timeout_seconds=0)

    def terminate_worker(self):
        """Send SIGTERM to a worker, which must exit with code 0."""
        worker = self._select_worker()
        assert self.harness.remove_worker(worker, timeout_seconds=60) == 0, worker.output

    def suspend_worker(self, failpoint):
        """Suspend any worker at `failpoint` until its partitions have been reassigned, then resume it."""
        worker = self._rng.choice(self.harness.workers)
        worker.suspend_at(failpoint)
        self.harness.wait_for_alerts()
        worker.resume()
        # Another commit proves that the worker has recovered.
        worker.suspend_at("after-commit")
        worker.resume()

    def fail_scoring(self):
        """Make a worker's model raise. The worker must log the error and exit with a nonzero code."""
        worker = self._enable_failpoint(SCORING_FAILPOINT)
        assert worker.wait(90) != 0
        assert SCORING_ERROR_MESSAGE in worker.output
        self.harness.remove_worker(worker, timeout_seconds=0)

    def restart_broker(self):
        """Stop the broker gracefully, and start it again."""
        self.kafka.stop()
        self.kafka.start()

    def kill_broker(self, failpoint):
        """Kill the broker while a worker is at `failpoint`, and start it again."""
        worker = self._suspend_at_failpoint(failpoint)
        self.kafka.kill()
        worker.resume()
        self.kafka.start()

    def time_out_commit(self):
        """Suspend the broker with a commit request in its socket buffer, until the worker's commit has timed out."""
        worker = self._suspend_at_failpoint("before-commit")
        error_count = worker.output.count(COMMIT_ERROR_MESSAGE)
        with suspend_server(self.kafka):
            worker.resume()
            worker.wait_for(lambda: worker.output.count(COMMIT_ERROR_MESSAGE) > error_count, "the commit timeout")

    def suspend_redis(self):
        """Suspend Redis for REDIS_OUTAGE_SECONDS, during which alerts must continue."""
        with suspend_server(self.redis):
            self._expect_alerts_during_outage()

    def restart_redis_empty(self):
        """Kill Redis, and later start it without data. The workers must restore the threshold override."""
        self.redis.kill()
        self._expect_alerts_during_outage()
        self.redis.start()
        harness = self.harness
        harness.wait_for(
            lambda: harness.redis.get(harness.keys.threshold) == harness.workload.threshold_text,
            "the threshold override to be restored",
        )

    def _ensure_workers(self, worker_count):
        while len(self.harness.workers) < worker_count:
            self.harness.add_worker("--port", 0, *self.worker_options, settings=self._worker_settings)
        for worker in self.harness.workers:
            worker.wait_until_ready()
        self.harness.wait_for_alerts()

    def _select_worker(self):
        """Return a random worker other than the first."""
        return self._rng.choice(self.harness.workers[1:])

    def _enable_failpoint(self, failpoint):
        """Enable `failpoint` in a worker that will reach it, and return that worker."""
        worker = self._select_worker()
        worker.enable_failpoint(failpoint)
        return worker

    def _suspend_at_failpoint(self, failpoint):
        """Suspend a worker at `failpoint`, or immediately if it is None, and return it."""
        worker = self._select_worker()
        worker.suspend_at(failpoint)
        return worker

    def _measure_megabytes(self):
        return self.harness.workers[0].resident_megabytes

    def _expect_alerts_during_outage(self):
        deadline = time.monotonic() + REDIS_OUTAGE_SECONDS
        while time.monotonic() < deadline:
            self.harness.wait_for_alerts()


def sample_faults(all_faults, fault_count, seed):
    """Return `fault_count` faults from consecutive shuffles of `all_faults`, in an order determined by `seed`."""
    rng = random.Random(seed)
    shuffles = [rng.sample(all_faults, len(all_faults)) for _ in range(fault_count // len(all_faults) + 1)]
    return [fault for faults in shuffles for fault in faults][:fault_count]


@contextmanager
def suspend_server(server):
    """Keep the process of `server` suspended for the duration of the context."""
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)
