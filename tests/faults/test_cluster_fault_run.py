"""A short version of the fault run on three brokers."""

import pytest

from tests.faults.cluster_fault_run import ClusterFaultRun, ProxiedKafkaCluster
from tests.faults.harness import FaultHarness
from tests.support.services import create_settings, run_server

SHORT_RUN_FAULTS = [
    ("kill_leader", "transaction-coordinator", "before-commit"),
    ("slow_down_link", "low-bandwidth"),
    ("restart_brokers",),
]
FAST_FAILOVER_PROPERTIES = {"broker.session.timeout.ms": 3000}  # the default is 9000


@pytest.mark.timeout(600)
def test_outputs_and_counters_are_exact_after_leader_kill_slow_link_and_rolling_restart(
    redis_server, workload, tmp_path
):
    with (
        run_server(ProxiedKafkaCluster(FAST_FAILOVER_PROPERTIES)) as cluster,
        FaultHarness(create_settings(cluster, redis_server), workload, tmp_path) as harness,
    ):
        fault_run = ClusterFaultRun(harness, cluster, redis_server, backlog_count=8000)
        audit = fault_run.inject_faults(SHORT_RUN_FAULTS, event_count=20_000, worker_count=2)
    assert audit.is_exact, audit
    assert audit.alert_count > 300
    for worker in harness.workers:
        assert "Traceback" not in worker.output
