"""The indexes of a model's windows in Redis: their encoding, their retention, and which one is reported.

Live traffic has one index, and each replay run has another, so no run changes or evicts the windows of other traffic.
"""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec import Struct

from ...detector.schema import DAY
from ..redis.client import RedisClient
from ..redis.keys import RedisKeys
from .counters import WindowId

WINDOW_TTL_SECONDS = 14 * DAY  # from the arrival of a window's last event
# Sparse windows have a separate limit, so that events with invalid times can evict only other sparse windows.
MIN_DENSE_WINDOW_EVENTS = 10
MAX_DENSE_WINDOWS = 168
MAX_SPARSE_WINDOWS = 48
MAX_REPLAY_RUNS = 4
# Fewer live events than this, such as a few that were sent by hand during a replay, do not count as live traffic.
MIN_LIVE_EVENTS = 10
LIVE_PRECEDENCE_SECONDS = DAY
CONCURRENT_RUN_SECONDS = 60


class IndexEntry(Struct, array_like=True):
    """The summary of one window."""

    event_count: int
    updated_at: int  # Unix seconds


type WindowIndex = dict[int, IndexEntry]  # by hour
# By replay run, in the order in which the runs started. The key of live traffic is None. No index is empty.
type WindowIndexes = dict[str | None, WindowIndex]


class EncodedIndex(NamedTuple):
    """A Redis string, and the Unix time at which it expires."""

    key: str
    value: str
    expires_at: int


def read_window_indexes(redis: RedisClient, model_id: str) -> WindowIndexes:
    """Read the indexes of `model_id` from `redis`. A key that does not hold a valid index is treated as absent."""
    keys = redis.keys
    with redis.connect() as client:  # MGET, unlike GET, accepts a key of another type
        live_value, replay_value = client.mget(keys.get_window_index_key(model_id), keys.get_replay_index_key(model_id))
    live_index = _decode_or_default(live_value, dict[int, IndexEntry])
    replay_indexes = _decode_or_default(replay_value, dict[str, dict[int, IndexEntry]])
    return {run: index for run, index in [(None, live_index), *replay_indexes.items()] if index}


def encode_window_indexes(keys: RedisKeys, model_id: str, indexes: WindowIndexes) -> Iterator[EncodedIndex]:
    """Yield the Redis strings that store the `indexes` of `model_id`."""
    if live_index := indexes.get(None):
        expires_at = _get_update_time(live_index) + WINDOW_TTL_SECONDS
        yield EncodedIndex(keys.get_window_index_key(model_id), msgspec.json.encode(live_index).decode(), expires_at)
    if replays := {run: index for run, index in indexes.items() if run is not None}:
        expires_at = max(map(_get_update_time, replays.values())) + WINDOW_TTL_SECONDS
        yield EncodedIndex(keys.get_replay_index_key(model_id), msgspec.json.encode(replays).decode(), expires_at)


def get_window_ids(indexes: WindowIndexes) -> set[WindowId]:
    """Return the id of each window in `indexes`."""
    return {WindowId(run, hour) for run, index in indexes.items() for hour in index}


def select_retained_indexes(indexes: WindowIndexes) -> WindowIndexes:
    """Return the retained windows of live traffic and of the `MAX_REPLAY_RUNS` most recently updated runs."""
    update_times = _get_run_update_times(indexes)
    retained_runs = {None, *sorted(update_times, key=update_times.__getitem__)[-MAX_REPLAY_RUNS:]}
    return {run: select_retained_windows(index) for run, index in indexes.items() if index and run in retained_runs}


def select_retained_windows(index: WindowIndex) -> WindowIndex:
    """Return the most recently updated windows of the non-empty `index`, within the TTL and the count limits."""
    expiry_cutoff = max(entry.updated_at for entry in index.values()) - WINDOW_TTL_SECONDS
    unexpired_hours = [hour for hour, entry in index.items() if entry.updated_at > expiry_cutoff]
    dense_hours = [hour for hour in unexpired_hours if index[hour].event_count >= MIN_DENSE_WINDOW_EVENTS]
    sparse_hours = [hour for hour in unexpired_hours if index[hour].event_count < MIN_DENSE_WINDOW_EVENTS]
    dense_hours.sort(key=lambda hour: (index[hour].updated_at, hour))
    sparse_hours.sort(key=lambda hour: (index[hour].updated_at, index[hour].event_count, hour))
    return {hour: index[hour] for hour in dense_hours[-MAX_DENSE_WINDOWS:] + sparse_hours[-MAX_SPARSE_WINDOWS:]}


def select_reported_run(indexes: WindowIndexes) -> str | None:
    """Return the replay run that previews and drift describe, or None if they describe live traffic.

    Live traffic takes precedence unless it ended `LIVE_PRECEDENCE_SECONDS` before the last replayed event. Among
    concurrent runs, the one that started last is selected, so that the result does not alternate between them.
    """
    if not (update_times := _get_run_update_times(indexes)):
        return None
    last_replayed_at = max(update_times.values())
    live_cutoff = last_replayed_at - LIVE_PRECEDENCE_SECONDS
    live_count = sum(entry.event_count for entry in indexes.get(None, {}).values() if entry.updated_at > live_cutoff)
    if live_count >= MIN_LIVE_EVENTS:
        return None
    return next(run for run in reversed(update_times) if update_times[run] > last_replayed_at - CONCURRENT_RUN_SECONDS)


def _get_run_update_times(indexes: WindowIndexes) -> dict[str, int]:
    return {run: _get_update_time(index) for run, index in indexes.items() if index and run is not None}


def _get_update_time(index: WindowIndex) -> int:
    return max(entry.updated_at for entry in index.values())


def _decode_or_default[Value](encoded: str | bytes | None, value_type: type[Value]) -> Value:
    try:
        return msgspec.json.decode(encoded or "{}", type=value_type)
    except ValueError, RecursionError:
        return value_type()
