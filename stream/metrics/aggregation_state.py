"""The aggregator's state in Redis, and the compare-and-set that replaces it. aggregate.lua implements the access."""

import secrets
from typing import NamedTuple

import msgspec
from msgspec import Struct

from ..decoding import try_decode_json
from ..redis.client import RedisClient
from .checkpoint import LedgerPosition
from .key_checksums import KeyChecksums
from .redis_update import RedisUpdate
from .totals import Totals

EXPIRY_MARGIN_SECONDS = 60  # a key this close to its expiry is not verified


class AggregationState(Struct, frozen=True):
    """The `totals` up to `position` in the ledger topic `ledger_id`, as one Redis value that is whole or missing.

    The hashes of the totals and of the offsets are copies of `totals`.
    """

    ledger_id: str
    position: LedgerPosition
    totals: Totals
    checksums: KeyChecksums = {}  # a key without one is stale, and is deleted before it is incremented
    nonce: str = ""  # gives each write a new version, even if it repeats a position

    def is_valid(self) -> bool:
        """Return whether `position` and `totals` are in range."""
        return 0 <= self.position.windows_offset <= self.position.totals_offset and self.totals.is_valid()


class StoredState(NamedTuple):
    """One atomic read of Redis. Each of `state`, `position` and `totals` is None if it is missing or invalid."""

    version: str
    read_at: int  # Unix seconds, by the Redis clock
    state: AggregationState | None
    position: LedgerPosition | None
    totals: Totals | None  # from the hashes
    is_empty: bool


class AggregationStore:
    """Reads and replaces the state in `redis`. Every method fails if Redis rejects writes."""

    def __init__(self, redis: RedisClient) -> None:
        self._redis = redis
        self._script_keys = [redis.keys.ledger_positions, redis.keys.totals, redis.keys.group_offsets]

    def read_state(self, ledger_id: str) -> StoredState:
        """Read the state, the hashes, and the position in the ledger topic `ledger_id`."""
        reply = self._redis.run_script("aggregate", self._script_keys, {"ledger_id": ledger_id})
        version, read_at, position, encoded_state, counts, offsets = reply
        return StoredState(
            version=version,
            read_at=int(read_at),
            state=try_decode_json(encoded_state, AggregationState, AggregationState.is_valid),
            position=LedgerPosition.try_parse(position),
            totals=Totals.parse_hashes(_build_hash(counts), _build_hash(offsets)),
            is_empty=not (position or encoded_state or counts or offsets),
        )

    def find_damaged_keys(self, state: AggregationState, now: int) -> list[str]:
        """Return the keys that are unexpired at the Unix time `now` and differ from their checksums in `state`."""
        checksums = [
            (key, checksum.kind, checksum.value)
            for key, checksum in state.checksums.items()
            if checksum.expires_at > now + EXPIRY_MARGIN_SECONDS and key.startswith(self._redis.keys.prefix)
        ]
        keys = [*self._script_keys, *(key for key, _, _ in checksums)]
        damaged_keys: list[str] = self._redis.run_script("aggregate", keys, {"checksums": checksums})
        return damaged_keys

    def write_state(
        self, expected_version: str, state: AggregationState, update: RedisUpdate | None = None
    ) -> str | None:
        """Store `state` and apply `update`. Return the new version, or None if it was not `expected_version`."""
        hash_keys = [self._redis.keys.totals, self._redis.keys.group_offsets]
        commands = [
            ["HSET", key, field, value]
            for key, fields in zip(hash_keys, state.totals.format_hashes(), strict=True)
            for field, value in fields.items()
        ]
        write = {
            "expected_version": expected_version,
            "position": str(state.position),
            "state": msgspec.json.encode(msgspec.structs.replace(state, nonce=secrets.token_hex(8))).decode(),
            "stale_keys": hash_keys + (update.stale_keys if update else []),
            "increments": update.increments if update else {},
            "commands": commands + (update.commands if update else []),
        }
        keys = [*self._script_keys, *(update.list_keys() if update else [])]
        version: str | None = self._redis.run_script("aggregate", keys, {"ledger_id": state.ledger_id, "write": write})
        return version


def _build_hash(names_and_values: list[str]) -> dict[str, str]:
    return dict(zip(names_and_values[::2], names_and_values[1::2], strict=True))
