"""A short version of the fault run with history, and a check that its audit detects real bugs."""

import pytest

from tests.faults.history_fault_run import HistoryFaultRun
from tests.faults.history_harness import HistoryFaultHarness
from tests.faults.history_workload import HistoryWorkload


@pytest.fixture(scope="module")
def history_workload(tmp_path_factory):
    return HistoryWorkload(tmp_path_factory.mktemp("history-workload"))


@pytest.fixture
def history_harness(settings, history_workload, tmp_path):
    with HistoryFaultHarness(settings, history_workload, tmp_path) as harness:
        yield harness


@pytest.mark.timeout(400)
def test_history_is_exact_after_an_aborted_transaction_and_rollouts(history_harness, kafka, redis_server):
    faults = [("reactivate_worker", "before-commit"), ("roll_out_and_back",)]
    audit = HistoryFaultRun(history_harness, kafka, redis_server).inject_faults(faults, 30_000, worker_count=2)
    assert audit.is_exact, audit
    assert audit.alert_count > 500
    assert 0 < audit.stateless_count < audit.event_count
    assert audit.late_count > 1000
    assert audit.redelivered_count > 100


def test_audit_detects_history_committed_outside_the_transaction(history_harness, kafka, redis_server):
    fault_run = HistoryFaultRun(history_harness, kafka, redis_server, worker_options=("--history-after",))
    audit = fault_run.inject_faults([("kill_worker", "after-commit")], event_count=10_000, worker_count=2)
    assert audit.missing_history_count > 0
    assert audit.incorrect_count > 0
    assert not audit.is_exact
