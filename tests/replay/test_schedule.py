"""Properties of the replay schedule and of commit sizing."""

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from fraudline.offline.datasets.events import EventTable
from fraudline.replay.schedule import TARGET_COMMIT_SECONDS, ReplayProgress, ReplaySchedule, compute_next_commit_rows


@given(
    st.lists(st.tuples(st.integers(0, 20), st.integers(-1, 1)), min_size=1, max_size=30),
    st.integers(0, 25),
    st.integers(1, 5),
)
def test_records_are_sent_when_due_and_labels_never_precede_rows(rows, label_delay_seconds, max_rows):
    times, labels = np.array(sorted(rows)).T
    events = EventTable(pl.DataFrame(), pl.Series(times), times * 1.0, labels, np.arange(len(times)), "", [])
    schedule = ReplaySchedule(events, label_delay_seconds)
    sent = ReplayProgress()
    while sent != schedule.total:
        event_time = schedule.get_next_due_time(sent)
        target = schedule.get_due_progress(sent, event_time, max_rows)
        assert target != sent
        assert target.rows - sent.rows <= max_rows >= target.labels - sent.labels
        assert (times[sent.rows : target.rows] == event_time).all()
        label_indices = schedule.labelled_row_indices[sent.labels : target.labels]
        assert (label_indices < target.rows).all()
        assert (times[label_indices] + label_delay_seconds == event_time).all()
        sent = target
    assert sent == ReplayProgress(len(rows), int((labels >= 0).sum()))


@given(st.floats(200, 1e6))
def test_commit_size_converges_to_link_throughput(rows_per_second):
    row_limit = 1500
    for _ in range(6):
        row_limit = compute_next_commit_rows(row_limit, row_limit, 0.05 + row_limit / rows_per_second)
        assert row_limit / rows_per_second <= TARGET_COMMIT_SECONDS
    assert row_limit / rows_per_second > 0.9 * TARGET_COMMIT_SECONDS
    # A small commit of a paced replay, which had no more rows due, does not reduce the limit.
    assert compute_next_commit_rows(row_limit, 1, 0.05) == row_limit
