"""A worker and `status` on events that are inside envelopes, or that lack an optional field."""

from tests.contracts.inputs import HISTORY_ROWS, STORED_MODEL, build_event, write_csv


def test_status_counts_skipped_changes_and_names_a_field_that_has_moved(live, tmp_path):
    live.start_worker(STORED_MODEL, "--payload-path", "after")
    live.run_command("replay", write_csv(tmp_path / "rows.csv", HISTORY_ROWS[:30]), "--payload-path", "after")
    status = live.wait_until_processed(30)
    assert (status.scored, status.problems) == (30, [])

    events = [build_event(f"event-{index}", signals={"noise": 0.1}) for index in range(40)]
    inserts = [{"op": "c", "after": {key: value for key, value in event.items() if key != "noise"}} for event in events]
    live.send_records([{"op": "r", "after": events[0]}, {"op": "d", "before": events[0]}, None, *inserts])
    status = live.wait_until_processed(70)
    assert (status.scored, status.skipped, status.dead_letters) == (70, 3, 0)
    assert [(field.name, field.missing) for field in status.drift.missing_fields] == [("noise", 40)]
    assert "noise in 40 of the last 40 events" in live.run_command("status").stdout
