"""Aggregates each ledger entry into Redis exactly once, despite concurrent aggregators, retries and lost keys.

Redis stores the totals and their ledger position as one value. Whatever Redis loses, or another client overwrites, is
rebuilt from that value, or from the ledger and the checkpoint.
"""

import logging
import time
from collections import Counter
from typing import Self

from confluent_kafka import Message
from msgspec.structs import replace

from ..kafka.checkpoints import read_checkpoint
from ..kafka.clients import KafkaCluster
from ..kafka.consumer import get_position
from ..kafka.topic_reader import TopicReader
from ..redis.client import RedisClient, RedisUnavailableError
from .aggregation_state import AggregationState, AggregationStore, StoredState
from .checkpoint import TOTALS_CHECKPOINT_KEY, LedgerPosition, TotalsCheckpoint
from .entry_validation import has_totals_tag, try_decode_entry
from .key_checksums import compute_stored_checksums
from .ledger import TotalsEntry
from .redis_update import RedisUpdate
from .totals import EARLIER_LEDGERS_TOTAL, INVALID_ENTRIES_TOTAL, LEDGER_GAPS_TOTAL, Totals

log = logging.getLogger(__name__)

MAX_STATE_LOSSES_PER_CALL = 10
# A Redis that keeps evicting windows would otherwise keep a worker rereading the ledger.
SLOW_REBUILD_SECONDS = 5
SLOW_REBUILD_BACKOFF_FACTOR = 20

_LEDGER_PARTITION = 0


class MetricsAggregator:
    """Aggregates the ledger of `cluster` into `redis`. `wait_for_open_transactions` is as for `TopicReader`."""

    def __init__(self, cluster: KafkaCluster, redis: RedisClient, *, wait_for_open_transactions: bool = False) -> None:
        self._cluster = cluster
        self._redis = redis
        self._store = AggregationStore(redis)
        self._reader = TopicReader(cluster, "ledger", wait_for_open_transactions=wait_for_open_transactions)
        self._state: AggregationState | None = None  # as of the last `aggregate_ledger`
        self._next_verification_at = 0.0
        self._logged_formats: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()

    def aggregate_ledger(self) -> Totals:
        """Return the totals once Redis includes every entry that was committed before this call."""
        start_offsets, end_offsets = self._reader.fetch_bounds()
        ledger = self._reader.topic
        stored = self._store.read_state(ledger.id if ledger else "")
        if not ledger or (stored.is_empty and not end_offsets[_LEDGER_PARTITION]):
            self._state = None
            return stored.state.totals if stored.state else stored.totals or Totals()
        offsets = range(start_offsets[_LEDGER_PARTITION], end_offsets[_LEDGER_PARTITION])
        started_at = time.monotonic()
        is_rebuilding = started_at >= self._next_verification_at and self._reset_damaged_windows(stored, offsets)
        if is_rebuilding:
            stored = self._store.read_state(ledger.id)
        loss_count = 0
        while not (state := self._try_aggregate(ledger.id, stored, offsets)):
            stored = self._store.read_state(ledger.id)
            loss_count += stored.state is None
            if loss_count > MAX_STATE_LOSSES_PER_CALL:
                raise RedisUnavailableError(
                    f"Redis keeps losing the key {self._redis.keys.ledger_positions!r}. "
                    "Raise its maxmemory, or stop the client that deletes or overwrites that key."
                )
        if is_rebuilding and (duration_seconds := time.monotonic() - started_at) > SLOW_REBUILD_SECONDS:
            self._next_verification_at = time.monotonic() + duration_seconds * SLOW_REBUILD_BACKOFF_FACTOR
        self._state = state
        return state.totals

    def build_checkpoint(self) -> TotalsCheckpoint | None:
        """Return the checkpoint of the last `aggregate_ledger`, or None if that had nothing to aggregate."""
        if not (state := self._state):
            return None
        return TotalsCheckpoint(state.ledger_id, state.position.totals_offset, *state.totals.format_hashes())

    def _reset_damaged_windows(self, stored: StoredState, offsets: range) -> bool:
        """If a key fails its checksum, rewind the windows to the start of `offsets`, and return True."""
        state = stored.state
        if not (state and state.position == stored.position):
            return False
        if not (damaged_keys := self._store.find_damaged_keys(state, stored.read_at)):
            return False
        update = RedisUpdate(self._redis, {}, stored.read_at)
        update.stale_keys += damaged_keys
        position = state.position._replace(windows_offset=min(offsets.start, state.position.windows_offset))
        if not self._store.write_state(stored.version, replace(state, position=position, checksums={}), update):
            return False
        self._warn_once(
            "The Redis key %r was evicted or changed. Rebuilding the windows and the minute totals from the ledger.",
            damaged_keys[0],
        )
        return True

    def _try_aggregate(self, ledger_id: str, stored: StoredState, offsets: range) -> AggregationState | None:
        """Aggregate the ledger's `offsets`. Return None if the caller must retry because the state changed."""
        state = self._recover_state(ledger_id, stored, offsets)
        if state.position.windows_offset < offsets.start:
            state = self._skip_deleted_entries(state, offsets)
        version: str | None = stored.version
        if (state, state.position, state.totals) != (stored.state, stored.position, stored.totals):
            version = self._store.write_state(stored.version, state)
        if not version:
            return None
        self._reader.positions = {_LEDGER_PARTITION: state.position.windows_offset}
        for batch in self._reader.read_batches({_LEDGER_PARTITION: offsets.start}, {_LEDGER_PARTITION: offsets.stop}):
            update = RedisUpdate(self._redis, state.checksums, stored.read_at)
            totals = self._add_batch(batch, state, update)
            next_offset = self._reader.positions[_LEDGER_PARTITION]
            position = LedgerPosition(next_offset, max(next_offset, state.position.totals_offset))
            state = AggregationState(ledger_id, position, totals, update.checksums)
            if not (version := self._store.write_state(version, state, update)):
                return None
        return state

    def _add_batch(self, messages: list[Message], state: AggregationState, update: RedisUpdate) -> Totals:
        """Add the entries in `messages` to `update`, and return the totals of `state` plus those that are new."""
        entries = []
        counts: Counter[str] = Counter()
        group_offsets: dict[str, int] = {}
        for message in messages:
            encoded_entry, (_, offset) = message.value() or b"", get_position(message)
            if entry := try_decode_entry(encoded_entry):
                entries.append(entry)
            if offset < state.position.totals_offset:
                continue
            if isinstance(entry, TotalsEntry):
                counts.update(entry.counts)
                group_offsets |= entry.offsets
            elif entry is None and has_totals_tag(encoded_entry):
                counts[INVALID_ENTRIES_TOTAL] += 1
                self._warn_once(
                    "Skipped an invalid entry in %s at offset %d, so the totals are incomplete.",
                    message.topic(),
                    offset,
                )
            elif entry is None:
                self._warn_once(
                    "Skipped a foreign record in %s at offset %d. Check what else produces to that topic.",
                    message.topic(),
                    offset,
                )
        update.add_entries(entries)
        return state.totals.add_counts(counts, group_offsets)

    def _recover_state(self, ledger_id: str, stored: StoredState, offsets: range) -> AggregationState:
        """Return the state from which to continue, given the values in `stored` that are valid."""
        state, position, totals = stored.state, stored.position, stored.totals
        if state and state.ledger_id != ledger_id and position is None:  # the ledger topic was recreated
            totals = state.totals.add_counts({EARLIER_LEDGERS_TOTAL: 1})
            return AggregationState(ledger_id, LedgerPosition(0, 0), totals, state.checksums)
        if state and not (state.ledger_id == ledger_id and self._is_in_ledger(max(state.position), offsets)):
            state = None

        # Release 0.1.0 advances the position and the hashes, and stores no state.
        is_ahead = position and (not state or (position > state.position and totals != state.totals))
        if position and is_ahead and totals and totals.counts and self._is_in_ledger(max(position), offsets):
            checksums = compute_stored_checksums(self._redis, totals.list_model_ids(), stored.read_at)
            return AggregationState(ledger_id, position, totals, checksums)

        keys = self._redis.keys
        if state:
            if (position, totals) != (state.position, state.totals):
                copy_keys = (keys.totals, keys.group_offsets, keys.ledger_positions)
                self._warn_once("The Redis key %r, %r or %r was evicted or changed. Restoring it.", *copy_keys)
            return state
        if not stored.is_empty:
            self._warn_once(
                "The Redis key %r was evicted or changed. Rebuilding the totals from the ledger.", keys.ledger_positions
            )
        # A complete ledger is preferred to a checkpoint, unless the checkpoint also has an earlier ledger's totals.
        checkpoint = None if offsets.start else self._read_checkpoint(ledger_id, offsets)
        if checkpoint and EARLIER_LEDGERS_TOTAL in checkpoint.totals.counts:
            return checkpoint
        return AggregationState(ledger_id, LedgerPosition(0, 0), Totals())

    def _skip_deleted_entries(self, state: AggregationState, offsets: range) -> AggregationState:
        """Advance `state` to the start of `offsets`. Count a gap unless it or a checkpoint has the deleted totals."""
        totals, totals_offset = state.totals, state.position.totals_offset
        checkpoint = self._read_checkpoint(state.ledger_id, offsets) if totals_offset < offsets.start else None
        if checkpoint and checkpoint.position.totals_offset > totals_offset:
            totals, totals_offset = checkpoint.totals, checkpoint.position.totals_offset
        if totals_offset < offsets.start:
            totals = Totals(totals.counts).add_counts({LEDGER_GAPS_TOTAL: 1})  # the group offsets may be outdated
        return replace(state, position=LedgerPosition(offsets.start, max(offsets.start, totals_offset)), totals=totals)

    def _read_checkpoint(self, ledger_id: str, offsets: range) -> AggregationState | None:
        """Return the latest valid checkpoint of the ledger `ledger_id`, as a state with no windows."""

        def is_valid(checkpoint: TotalsCheckpoint) -> bool:
            is_position_valid = checkpoint.ledger_id != ledger_id or self._is_in_ledger(checkpoint.position, offsets)
            return is_position_valid and Totals.parse_hashes(checkpoint.counts, checkpoint.offsets) is not None

        checkpoint = read_checkpoint(self._cluster, TOTALS_CHECKPOINT_KEY, TotalsCheckpoint, is_valid)
        if not checkpoint or checkpoint.ledger_id != ledger_id:
            return None
        totals = Totals.parse_hashes(checkpoint.counts, checkpoint.offsets)
        return AggregationState(ledger_id, LedgerPosition(0, checkpoint.position), totals) if totals else None

    def _is_in_ledger(self, offset: int, offsets: range) -> bool:
        """Return whether the ledger has reached `offset`. Another aggregator may have read beyond `offsets`."""
        return 0 <= offset <= offsets.stop or 0 <= offset <= self._reader.fetch_bounds()[1].get(_LEDGER_PARTITION, 0)

    def _warn_once(self, message_format: str, *arguments: object) -> None:
        if message_format not in self._logged_formats:
            self._logged_formats.add(message_format)
            log.warning(message_format, *arguments)
