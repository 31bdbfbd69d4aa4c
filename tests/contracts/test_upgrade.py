"""Today's commands resume from the Kafka records and Redis keys that the release wrote."""

import json

import pytest

from tests.contracts import snapshots
from tests.contracts.comparison import assert_includes, load_released
from tests.contracts.inputs import REPLAY_ROWS, REPLAYED_ROW_COUNT, STORED_MODEL, build_event, write_csv
from tests.contracts.stream_scenario import (
    REPLAY_FLAGS,
    THRESHOLD_OVERRIDE,
    export_labels,
    send_events,
    wait_for_status,
)

RELEASED_KAFKA, RELEASED_REDIS, RELEASED_OUTPUTS = map(load_released, ("kafka", "redis", "outputs"))
RELEASED_STATUS = RELEASED_OUTPUTS["status"]


def list_keys(records):
    return sorted(record["key"] for record in records)


def list_offsets(group_offsets):
    return [each["offset"] for each in group_offsets]


@pytest.mark.parametrize(
    ("has_redis", "has_group_offsets", "has_ledger"),
    [
        pytest.param(True, True, True, id="everything-restored"),
        pytest.param(False, True, True, id="redis-empty"),
        pytest.param(True, False, True, id="group-offsets-expired"),
        pytest.param(False, False, False, id="only-the-checkpoint-left"),
    ],
)
def test_worker_resumes_from_released_state(live, has_redis, has_group_offsets, has_ledger):
    state = snapshots.ReleasedState(live)
    state.restore_records()
    if has_redis:
        state.restore_redis()
    if has_group_offsets:
        state.restore_group_offsets()
    if not has_ledger:
        state.truncate_ledger()

    live.start_worker(STORED_MODEL, "--port", 0)
    status = wait_for_status(live, 0)
    excluded = {"workers", "minutes", "problems"} | (set() if has_ledger else {"drift"})  # a checkpoint has no windows
    assert_includes(status, {key: value for key, value in RELEASED_STATUS.items() if key not in excluded})
    if has_ledger:
        assert sum(minute["scored"] for minute in status["minutes"]) == RELEASED_STATUS["scored"]
        (window_key,) = (name for name in RELEASED_REDIS if name.startswith("drift:"))
        assert_includes(snapshots.dump_redis(live)[window_key]["value"], RELEASED_REDIS[window_key]["value"])
    assert live.redis.get(f"{live.settings.namespace}:threshold") == "0.3"
    assert list_offsets(snapshots.dump_group_offsets(live)) == list_offsets(RELEASED_KAFKA["group_offsets"])

    send_events(live, [(key, build_event(key), {}) for key in ("new-0", "new-1")])
    status = wait_for_status(live, RELEASED_STATUS["scored"] + 2)
    increments = {name: status[name] - RELEASED_STATUS[name] for name in ("scored", "alerts", "dead_letters", "lost")}
    assert increments == {"scored": 2, "alerts": 2, "dead_letters": 0, "lost": 0}
    alerts = snapshots.dump_records(live, "alerts")
    assert list_keys(alerts) == sorted([*list_keys(RELEASED_KAFKA["topics"]["alerts"]["records"]), "new-0", "new-1"])
    assert {json.loads(alert["value"])["threshold"] for alert in alerts} == {THRESHOLD_OVERRIDE}


def test_commands_resume_from_released_state(live, tmp_path):
    state = snapshots.ReleasedState(live)
    state.restore_records()
    state.restore_redis()
    released_records = RELEASED_KAFKA["topics"]["transactions"]["records"]
    restored_offsets = [record["offset"] for record in snapshots.dump_records(live, "transactions")]
    assert restored_offsets == [record["offset"] for record in released_records]
    assert export_labels(live, tmp_path) == RELEASED_OUTPUTS["exported_labels"]
    assert "fraudline threshold 0.3, by operator" in live.run_command("threshold", "--history").stdout

    live.run_command("replay", write_csv(tmp_path / "replay.csv", REPLAY_ROWS), *REPLAY_FLAGS)
    live.run_command("dead-letters", "--resend")
    pending_rows = [row["id"] for row in REPLAY_ROWS[REPLAYED_ROW_COUNT:]]
    pending_dead_letters = ["incomplete", "not-json", "wrong-type"]  # the first of two `incomplete` was already resent
    expected = sorted([*list_keys(released_records), *pending_rows, *pending_dead_letters])
    assert list_keys(snapshots.dump_records(live, "transactions")) == expected
    expected = sorted([*list_keys(RELEASED_KAFKA["topics"]["labels"]["records"]), *pending_rows])
    assert list_keys(snapshots.dump_records(live, "labels")) == expected
