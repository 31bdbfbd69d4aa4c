"""Previews and drift after replays, as the commands, the worker and the dashboard report them."""

import polars as pl
from playwright.sync_api import expect

from fraudline.detector.schema import DAY, HOUR


def test_replays_distort_neither_each_other_nor_live_traffic(
    page, live, dashboard_factory, synthetic_model, synthetic_csv, synthetic_events, tmp_path
):
    processed_count = 0

    def wait_for_events(event_count):
        nonlocal processed_count
        processed_count += event_count
        return live.wait_until_processed(processed_count).drift

    def replay_rows(rows):
        rows.write_parquet(tmp_path / "rows.parquet")
        live.run_command("replay", tmp_path / "rows.parquet", "--speed", "max", "--live")
        return wait_for_events(len(rows))

    def preview_budget():
        return live.run_command("threshold", "--budget", 2, "--preview").stdout

    def wait_for_gauge(sample):
        worker.wait_for(lambda: sample in worker.get("/metrics")[1], f"exporting {sample}")

    day_rows = pl.read_csv(synthetic_csv, infer_schema_length=None).filter(pl.col("Time") >= DAY)
    drifted_rows = day_rows.filter(pl.col("Time") < DAY + 12 * HOUR).with_columns(pl.col("Amount") * 100)
    worker = live.start_worker(synthetic_model)
    dashboard = dashboard_factory(live)

    first_drift, first_preview = replay_rows(day_rows), preview_budget()
    second_drift, second_preview = replay_rows(day_rows), preview_budget()
    assert f"{len(day_rows):,} transactions of replay {first_drift.replay_run} (not live traffic)" in first_preview
    assert second_drift.replay_run != first_drift.replay_run
    assert second_preview == first_preview.replace(first_drift.replay_run, second_drift.replay_run)
    assert (second_drift.window, second_drift.events) == (first_drift.window, first_drift.events)

    drift = replay_rows(drifted_rows)
    assert (drift.window, drift.fields) == ("day 2, 11:00", ["Amount"])
    assert f"replay {drift.replay_run}" in live.run_command("status", "--check", fails=True).stdout
    worker.wait_for_output(f"Started drifting, in .* of replay {drift.replay_run}: Amount")
    wait_for_gauge("fraudline_drift_is_replay 1")
    page.goto(dashboard.printed_url)
    expect(page.locator("#liveness")).to_have_text("Replay")
    for card in ("#drift", "#traffic"):
        expect(page.locator(card)).to_contain_text(f"of replay {drift.replay_run} (not live traffic)")
    expect(page.locator("body")).not_to_contain_text("Live")

    live_events = [event for event in synthetic_events if event["Time"] < DAY + 11 * HOUR]
    live.send_records(live_events)
    live_drift, live_preview = wait_for_events(len(live_events)), preview_budget()
    assert (live_drift.replay_run, live_drift.window, live_drift.drifting) == (None, "day 2, 10:00", [])
    assert f"{len(live_events):,} transactions, over" in live_preview
    assert (replay_rows(drifted_rows), preview_budget()) == (live_drift, live_preview)
    live.run_command("status", "--check")
    wait_for_gauge("fraudline_drift_is_replay 0")
    expect(page.locator("#liveness")).to_have_text("Live")

    live.send_records([event | {"Amount": 100 * event["Amount"], "Time": DAY + 11 * HOUR} for event in live_events])
    wait_for_events(len(live_events))
    assert replay_rows(day_rows).fields == ["Amount"]
