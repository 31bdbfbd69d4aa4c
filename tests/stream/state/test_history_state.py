"""The journal of uncommitted events, expiry and coverage."""

import numpy as np
import pytest

from fraudline.detector.history.card_store import SHARD_COUNT
from fraudline.detector.history.events import CardEvents, to_ticks
from fraudline.detector.schema import DAY, Field, Schema
from fraudline.stream.state.changelog import (
    MAX_VALUE_BYTES,
    Layout,
    build_records,
    decode_events,
    decode_layout,
    encode_rows,
)
from fraudline.stream.state.history_state import MAX_REPLAY_RUNS, HistoryState
from fraudline.stream.state.mode import HistoryMode

KEY_NAMES = ("card", "merchant")
MODE = HistoryMode("generation", "fingerprint", KEY_NAMES, 10 * DAY, Schema((Field("time", "time"),)))


def build_events(days):
    times = to_ticks(np.array(days, float) * DAY)
    return CardEvents(np.full((len(times), 2), 7), times, np.ones_like(times), np.ones(len(times), np.int32))


def score_events(state, days, replay_run=None):
    events = build_events(days)
    statistics = state.get_timeline(replay_run).cards.add_events(events)
    [(layout, value)] = state.record_scored(replay_run, events.select_rows(statistics.is_stored)).items()
    return layout, value


def apply_events(state, days, writer="other", key_names=KEY_NAMES, *, is_import=False):
    layout, events = Layout(MODE.generation, key_names, writer), build_events(days)
    events = CardEvents(events.keys[:, : len(key_names)], events.times, events.amounts, events.fingerprints)
    state.apply_record(layout, encode_rows(layout, events), 0, is_import=is_import)


def test_only_events_that_were_not_read_back_are_discarded():
    state = HistoryState(MODE)
    committed = score_events(state, [1, 2])
    score_events(state, [3, 1.5])
    state.apply_record(*committed, 0, is_import=False)
    state.discard_uncommitted()
    assert state.live.cards.add_events(build_events([1, 2, 3, 1.5])).is_stored.tolist() == [False, False, True, True]


def test_event_that_a_successor_commits_survives_the_discarding_of_its_uncommitted_copy():
    state = HistoryState(MODE)
    score_events(state, [1, 2])
    apply_events(state, [1])
    state.discard_uncommitted()
    assert state.live.cards.add_events(build_events([1, 2])).is_stored.tolist() == [False, True]


@pytest.mark.parametrize("absurd_days", [[], [-500], [19_000, 900_000]])
def test_events_expire_after_the_longest_window_whatever_a_few_absurd_times_say(absurd_days):
    state = HistoryState(MODE)
    apply_events(state, [0, 8.5, 9.5, *np.linspace(20, 20.1, 50), *absurd_days])
    for _ in range(SHARD_COUNT):
        state.expire_events()
    assert state.live.cards.add_events(build_events([0, 8.5, 9.5])).is_stored.tolist() == [True, True, False]


def test_replays_have_their_own_timelines_and_only_the_latest_are_kept():
    state = HistoryState(MODE)
    for run in range(MAX_REPLAY_RUNS + 1):
        score_events(state, [1], f"run{run}")
    state.expire_events()
    assert (state.live.cards.event_count, state.has_timeline("run0"), state.has_timeline("run1")) == (0, False, True)


@pytest.mark.parametrize(
    ("loads", "expected_day"),
    [([], 30), ([(10, 29.5)], 10), ([(10, 25)], 30), ([(20.5, 30), (10, 20)], 10), ([(25, 30), (10, 20)], 25)],
)
def test_history_is_complete_back_to_the_latest_hole(loads, expected_day):
    state = HistoryState(MODE)
    for index, days in enumerate(loads):
        apply_events(state, days, f"load{index}", is_import=True)
    apply_events(state, [30])
    apply_events(state, [-900])
    assert state.live.coverage.find_complete_since(KEY_NAMES, 10 * DAY) == expected_day * DAY * 10**6


def test_history_without_an_entity_does_not_cover_it():
    state = HistoryState(MODE)
    apply_events(state, [1], key_names=("card",))
    apply_events(state, [30])
    since = [state.live.coverage.find_complete_since(names, DAY) // 10**6 for names in (["Card"], KEY_NAMES)]
    assert since == [DAY, 30 * DAY]


def test_changelog_format_is_stable_and_splits_between_rows():
    key = b'{"generation":"g","key_names":["card","merchant"],"writer":"w"}'
    row = bytes.fromhex("0100000000000000 0200000000000000 0300000000000000 0400000000000000 05000000")
    records = list(build_records("topic", {decode_layout(key): row * 20_000}))
    assert [(record[2], len(record[1]) <= MAX_VALUE_BYTES) for record in records] == [(key, True)] * 2
    events = decode_events(decode_layout(key), records[1][1], ["card", "device", "merchant"])
    assert (events.keys[0].tolist(), events.times[0], events.amounts[0], events.fingerprints[0]) == ([1, 0, 2], 3, 4, 5)
