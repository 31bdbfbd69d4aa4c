"""The fault run on three brokers, which adds leader failures, rolling restarts and a slow link."""

from dataclasses import dataclass, replace

from tests.faults.fault_run import REDIS_FAULTS, WORKER_FAULTS, FaultRun, suspend_server
from tests.support.kafka_cluster import GROUP_STATE_TOPIC, TRANSACTION_STATE_TOPIC, LocalKafkaCluster
from tests.support.slow_link import SlowLink

LINK_PROFILES = {"low-bandwidth": (8_000_000, 0.03), "high-latency": (None, 0.5)}  # bits per second, round trip
BACKLOG_TIMEOUT_SECONDS = 240
CLUSTER_FAULTS = [
    ("kill_leader", "input", None),
    ("kill_leader", "output", "before-commit"),
    ("kill_leader", "group-coordinator", "before-offsets"),
    ("kill_leader", "group-coordinator", "after-offsets"),
    ("kill_leader", "transaction-coordinator", "before-commit"),
    ("kill_leader", "transaction-coordinator", "after-commit"),
    ("suspend_leader", "transaction-coordinator", "before-commit"),
    ("restart_brokers",),
    *(("slow_down_link", profile) for profile in LINK_PROFILES),
]
ALL_CLUSTER_FAULTS = [*WORKER_FAULTS, *CLUSTER_FAULTS, *REDIS_FAULTS]


class ProxiedKafkaCluster(LocalKafkaCluster):
    """A cluster whose clients at `link_address` connect through `link`, which starts without a limit or a delay."""

    def __enter__(self):
        self.link = self.enter_context(SlowLink(None, 0))
        try:
            self.link_address = ",".join(map(self.link.add_kafka_listener, self.brokers.values()))
            return super().__enter__()
        except BaseException:
            self.close()
            raise


@dataclass
class ClusterFaultRun(FaultRun):
    """A `FaultRun` whose workers connect through the link of `kafka`. The traffic and the audit bypass the link."""

    kafka: ProxiedKafkaCluster
    backlog_count: int = 60_000  # events that the workers must commit while the link is slow

    def __post_init__(self):
        super().__post_init__()
        self._worker_settings = replace(self.harness.settings, kafka=self.kafka.link_address)

    def kill_leader(self, role, failpoint):
        """Send SIGKILL to the broker with `role` while a worker is at `failpoint`. Restart it once alerts resume."""
        broker = self._find_leader(role)
        worker = self._suspend_at_failpoint(failpoint)
        broker.kill()
        worker.resume()
        self.failover_seconds.append(self.harness.wait_for_alerts())
        broker.start()
        self._restore_leaders()

    def suspend_leader(self, role, failpoint):
        """Suspend the broker with `role` while a worker is at `failpoint`, and resume it once alerts resume.

        Its connections stay open, and it later handles the stale requests in their socket buffers.
        """
        broker = self._find_leader(role)
        worker = self._suspend_at_failpoint(failpoint)
        with suspend_server(broker):
            worker.resume()
            self.failover_seconds.append(self.harness.wait_for_alerts())
        self._restore_leaders()

    def restart_brokers(self):
        """Stop and start each broker in turn, as a rolling upgrade does. Alerts must continue while each is down."""
        for broker in self.kafka.brokers.values():
            broker.stop()
            self.harness.wait_for_alerts()
            broker.start()
            self.kafka.wait_until_in_sync()
        self.kafka.elect_preferred_leaders()

    def slow_down_link(self, profile):
        """Apply `profile` to the link, until the workers have committed `backlog_count` new events through it."""
        harness, link = self.harness, self.kafka.link
        harness.wait_for_alerts()  # so that events which the workers have already fetched do not count
        link.bits_per_second, link.round_trip_seconds = LINK_PROFILES[profile]
        expected_count = harness.traffic.sent_count + self.backlog_count
        harness.traffic.start_burst(expected_count)
        harness.wait_for(
            lambda: harness.fetch_committed_count() >= expected_count,
            f"the workers to commit {self.backlog_count} events through a {profile} link",
            timeout_seconds=BACKLOG_TIMEOUT_SECONDS,
            interval_seconds=1,
        )
        link.bits_per_second, link.round_trip_seconds = None, 0

    def _find_leader(self, role):
        topics_by_role = {
            "input": self.harness.settings.get_topic_name("transactions"),
            "output": self.harness.settings.get_topic_name("alerts"),
            "group-coordinator": GROUP_STATE_TOPIC,
            "transaction-coordinator": TRANSACTION_STATE_TOPIC,
        }
        return self.kafka.find_leader(topics_by_role[role])

    def _restore_leaders(self):
        self.kafka.wait_until_in_sync()
        self.kafka.elect_preferred_leaders()
