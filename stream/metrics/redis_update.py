"""Translates ledger entries into the Redis writes that add them to the minute totals and the windows."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Literal

from ..redis.client import RedisClient
from .counters import EVENT_COUNT_INDEX, SparseCounts, WindowId, get_counter_names
from .key_checksums import KeyChecksum, KeyChecksums, get_minute_expiry
from .ledger import TotalsEntry, WindowCounts, WindowsEntry
from .window_index import (
    WINDOW_TTL_SECONDS,
    IndexEntry,
    WindowIndexes,
    encode_window_indexes,
    get_window_ids,
    read_window_indexes,
    select_retained_indexes,
)

PER_MINUTE_TOTALS = ("scored", "alerts", "dead_letters", "lost")


class RedisUpdate:
    """Pending writes. aggregate.lua deletes `stale_keys`, applies `increments`, and then runs `commands`.

    The attribute `checksums` starts as those of `checksums` that are unexpired at the Unix time `now`, and describes
    Redis after the writes. This class only reads from `redis`, so build a new update for each batch.
    """

    def __init__(self, redis: RedisClient, checksums: KeyChecksums, now: int) -> None:
        self._redis = redis
        self._keys = redis.keys
        self.checksums = {key: checksum for key, checksum in checksums.items() if checksum.expires_at > now}
        self.stale_keys: list[str] = []
        self.increments: dict[str, dict[str, int]] = {}  # by key, then by hash field
        self.commands: list[list[str]] = []

    def add_entries(self, entries: Iterable[TotalsEntry | WindowsEntry]) -> None:
        """Add the valid ledger `entries`."""
        counts_by_minute: defaultdict[int, Counter[str]] = defaultdict(Counter)
        windows_entries_by_model: defaultdict[str, list[WindowsEntry]] = defaultdict(list)
        for entry in entries:
            if isinstance(entry, WindowsEntry):
                windows_entries_by_model[entry.model_id].append(entry)
            else:
                counts_by_minute[entry.created_at // 60].update(entry.counts)
        for minute, counts in counts_by_minute.items():
            increments = {name: counts[name] for name in PER_MINUTE_TOTALS}
            self._increment_hash(self._keys.get_minute_key(minute), increments, "sum", get_minute_expiry(minute))
        for model_id, windows_entries in windows_entries_by_model.items():
            self._add_windows(model_id, windows_entries)

    def list_keys(self) -> list[str]:
        """Return each key that the update writes."""
        return sorted({*self.stale_keys, *self.increments, *(key for _, key, *_ in self.commands)})

    def _add_command(self, *arguments: object) -> None:
        self.commands.append([str(argument) for argument in arguments])

    def _increment_hash(
        self, key: str, increments: dict[str, int], checksum_kind: Literal["sum", "events"], expires_at: int
    ) -> None:
        checksum_value = sum(increments.values()) if checksum_kind == "sum" else increments["events"]
        if (previous := self.checksums.get(key)) and isinstance(previous.value, int):
            checksum_value += previous.value
        else:
            self.stale_keys.append(key)
        self.checksums[key] = KeyChecksum(checksum_kind, checksum_value, expires_at)
        self.increments[key] = increments
        self._add_command("EXPIREAT", key, expires_at)

    def _read_verified_indexes(self, model_id: str) -> WindowIndexes | None:
        """Read the indexes of `model_id`, without stale ones. Return None if one differs from its checksum."""
        live_key, replay_key = self._keys.get_window_index_key(model_id), self._keys.get_replay_index_key(model_id)
        indexes = {
            replay_run: index
            for replay_run, index in read_window_indexes(self._redis, model_id).items()
            if (live_key if replay_run is None else replay_key) in self.checksums
        }
        actual_checksums = {
            key: KeyChecksum.from_string(encoded_index, expires_at)
            for key, encoded_index, expires_at in encode_window_indexes(self._keys, model_id, indexes)
        }
        is_intact = all(actual_checksums.get(key) == self.checksums.get(key) for key in (live_key, replay_key))
        return indexes if is_intact else None

    def _add_windows(self, model_id: str, entries: list[WindowsEntry]) -> None:
        if (indexes := self._read_verified_indexes(model_id)) is None:
            return  # the aggregator finds the same mismatch, and rebuilds the windows
        stored_ids = get_window_ids(indexes)
        # Entries of one model have the same series, unless another client wrote one.
        parts_by_id: defaultdict[WindowId, defaultdict[tuple[str, ...], list[WindowCounts]]]
        parts_by_id = defaultdict(lambda: defaultdict(list))
        for entry in entries:
            for window in entry.windows:
                parts_by_id[WindowId(entry.replay_run, window.hour)][entry.series_names].append(window)
                index_entry = indexes.setdefault(entry.replay_run, {}).setdefault(window.hour, IndexEntry(0, 0))
                # The event count is never 0, so it has the same index in the sparse counts as in the dense vector.
                index_entry.event_count += window.counts[EVENT_COUNT_INDEX]
                index_entry.updated_at = max(index_entry.updated_at, entry.created_at)
        indexes = select_retained_indexes(indexes)
        retained_ids = get_window_ids(indexes)

        for replay_run, hour in parts_by_id.keys() & retained_ids:
            key = self._keys.get_window_key(model_id, hour, replay_run)
            increments = _sum_window_parts(parts_by_id[WindowId(replay_run, hour)])
            self._increment_hash(key, increments, "events", indexes[replay_run][hour].updated_at + WINDOW_TTL_SECONDS)
        for replay_run, hour in stored_ids - retained_ids:
            key = self._keys.get_window_key(model_id, hour, replay_run)
            self.stale_keys.append(key)
            self.checksums.pop(key, None)
        for key, encoded_index, expires_at in encode_window_indexes(self._keys, model_id, indexes):
            self._add_command("SET", key, encoded_index, "EXAT", expires_at)
            self.checksums[key] = KeyChecksum.from_string(encoded_index, expires_at)


def _sum_window_parts(parts_by_series: dict[tuple[str, ...], list[WindowCounts]]) -> dict[str, int]:
    """Return the increment of each hash field of a window, from its parts for each tuple of series names."""
    increments: Counter[str] = Counter()
    for series_names, parts in parts_by_series.items():
        indices, counts = SparseCounts.sum_parts([part.indices for part in parts], [part.counts for part in parts])
        fields = map(get_counter_names(series_names).__getitem__, indices.tolist())
        increments.update(dict(zip(fields, counts.tolist(), strict=True)))
    return increments
