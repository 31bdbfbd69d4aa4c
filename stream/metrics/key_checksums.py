"""Checksums of the windows, their indexes and the minute totals, which reveal an evicted or overwritten key."""

import hashlib
from collections.abc import Iterable
from typing import Literal, Self

from msgspec import Struct

from ...detector.schema import HOUR
from ..redis.client import RedisClient
from .window_index import WINDOW_TTL_SECONDS, encode_window_indexes, read_window_indexes

MINUTE_TTL_SECONDS = 2 * HOUR


class KeyChecksum(Struct, array_like=True, frozen=True):
    """The expected `value` of a key: the SHA-1 of a string, the sum of a hash, or the `events` field of a hash."""

    kind: Literal["sha1", "sum", "events"]
    value: int | str
    expires_at: int  # Unix seconds

    @classmethod
    def from_string(cls, text: str, expires_at: int) -> Self:
        """Return the checksum of a Redis string that holds `text` until `expires_at`."""
        return cls("sha1", hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest(), expires_at)


type KeyChecksums = dict[str, KeyChecksum]  # by key


def get_minute_expiry(unix_minute: int) -> int:
    """Return the Unix time at which the totals of `unix_minute` expire."""
    return unix_minute * 60 + MINUTE_TTL_SECONDS


def compute_stored_checksums(redis: RedisClient, model_ids: Iterable[str], now: int) -> KeyChecksums:
    """Compute the checksums of the windows of `model_ids`, and of the minutes up to the Unix time `now`, in `redis`."""
    keys, checksums = redis.keys, {}
    for model_id in model_ids:
        indexes = read_window_indexes(redis, model_id)
        for key, encoded_index, expires_at in encode_window_indexes(keys, model_id, indexes):
            checksums[key] = KeyChecksum.from_string(encoded_index, expires_at)
        for replay_run, index in indexes.items():
            for hour, entry in index.items():
                checksum = KeyChecksum("events", entry.event_count, entry.updated_at + WINDOW_TTL_SECONDS)
                checksums[keys.get_window_key(model_id, hour, replay_run)] = checksum
    minutes = range((now - MINUTE_TTL_SECONDS) // 60, now // 60 + 2)
    minute_keys = [keys.get_minute_key(minute) for minute in minutes]
    for minute, key, counts in zip(minutes, minute_keys, redis.read_counters(minute_keys), strict=True):
        if counts:
            checksums[key] = KeyChecksum("sum", sum(counts.values()), get_minute_expiry(minute))
    return checksums
