"""A short version of the fault run, and a check that its audit detects a real bug."""

import pytest

from tests.faults.fault_run import FaultRun

SHORT_RUN_FAULTS = [
    ("restart_redis_empty",),
    ("kill_worker", "before-commit"),
    ("suspend_redis",),
    ("kill_worker", "after-commit"),
    ("time_out_commit",),
    ("suspend_worker", "before-commit"),
    ("fail_scoring",),
    ("kill_broker", "before-commit"),
]


@pytest.mark.timeout(600)
def test_outputs_and_counters_are_exact_after_every_kind_of_fault(dedicated_harness, dedicated_kafka, dedicated_redis):
    fault_run = FaultRun(dedicated_harness, dedicated_kafka, dedicated_redis)
    audit = fault_run.inject_faults(SHORT_RUN_FAULTS, event_count=150_000, worker_count=2)
    assert audit.is_exact, audit
    assert audit.alert_count > 2500

    log = dedicated_harness.workers[0].output
    assert log.count("Redis is available again") == log.count("Scoring continues with the last valid θ") == 2
    assert "Traceback" not in log
    assert "|FATAL|" not in log


def test_audit_detects_offsets_committed_outside_the_transaction(harness, kafka, redis_server):
    fault_run = FaultRun(harness, kafka, redis_server, worker_options=("--offsets-outside",))
    audit = fault_run.inject_faults([("kill_worker", "before-commit")], event_count=20_000, worker_count=2)
    assert audit.lost_count > 0
    assert any(mismatch.startswith("scored is") for mismatch in audit.counter_mismatches)
    assert not audit.is_exact
