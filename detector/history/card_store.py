"""The retained transactions of every card, and their statistics over sliding windows."""

import contextlib
import math
import mmap
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Integers, Mask
from . import card_kernel as kernel
from .events import CardEvents, to_ticks
from .keys import MISSING_KEY

SHARD_BITS = 5  # a compaction copies one shard, so it pauses briefly and needs little memory
SHARD_COUNT = 1 << SHARD_BITS
FREE_POOL_DIVISOR = 8  # a compacted pool has this fraction of its size free, for the blocks that grow
MIN_FREE_POOL_SIZE = 1024
MIN_THREADED_EVENTS = 50_000
MAX_THREADS = 4  # each may hold a second copy of its shard
MIN_EXPIRED_DIVISOR = 100  # a shard is not copied only to drop less than this fraction of its events

type _Columns = tuple[Integers, Integers, Integers, NDArray[np.int32]]


@dataclass(frozen=True, slots=True)
class CardStatistics:
    """For each event, the outcome of adding it and the statistics of its card's earlier events, or NaN."""

    outcomes: NDArray[np.int8]
    fingerprints: NDArray[np.int32]  # as stored
    values: Floats  # in the layout of `card_kernel`
    window_seconds: Sequence[float]
    entity_count: int

    @property
    def is_stored(self) -> Mask:
        """Which events were added, having a card and being no duplicate."""
        return np.asarray((self.outcomes == kernel.ADDED) | self.is_late)

    @property
    def is_late(self) -> Mask:
        """Which events arrived after a later event of their card, from whose longest window they were missing."""
        return np.asarray(self.outcomes == kernel.LATE)

    def get_window_column(self, seconds: float, statistic: int) -> Floats:
        """Return `statistic`, an index in a window's group, for the window of `seconds`."""
        group_size = kernel.FIRST_DISTINCT + self.entity_count
        first_group = kernel.FIRST_IS_NEW + self.entity_count
        return self.values[:, first_group + self.window_seconds.index(seconds) * group_size + statistic]


class CardStore:
    """Stores events that have `entity_count` entities. Not thread-safe.

    Events up to `cutoff_time`, in ticks, are dropped whenever their shard is compacted.
    """

    def __init__(self, entity_count: int) -> None:
        self._entity_count = entity_count
        self._shards = [_Shard(entity_count) for _ in range(SHARD_COUNT)]
        self.cutoff_time = int(np.iinfo(np.int64).min)
        self.event_count = 0

    def add_events(self, events: CardEvents, window_seconds: Sequence[float] = ()) -> CardStatistics:
        """Add `events` in order, and return their statistics for `window_seconds`, which are in ascending order.

        An event sees those of its card that were added before it, with a time in `(time - window, time]`. An event with
        the card, time, amount and fingerprint of a stored one is not added, and takes that one's position among ties.
        An event with no fingerprint is always added, and gets its number among those with its card, time and amount.
        """
        windows = to_ticks(np.array(window_seconds, np.float64))
        entity_count = self._entity_count
        column_count = kernel.FIRST_IS_NEW + entity_count + len(windows) * (kernel.FIRST_DISTINCT + entity_count)
        statistics = np.full((len(events), column_count if len(windows) else 0), np.nan)
        outcomes = np.full(len(events), kernel.IGNORED, np.int8)
        fingerprints = events.fingerprints.copy()
        columns = _get_columns(replace(events, fingerprints=fingerprints))

        def add_to_shard(group: tuple[_Shard, Integers]) -> int:
            (shard, rows), dropped_count = group, 0
            while (count := shard.add_events(rows, columns, windows, outcomes, statistics)) < len(rows):
                rows = rows[count:]
                dropped_count += shard.compact(self.cutoff_time, events.keys[rows, 0])
            return dropped_count

        if len(events) < MIN_THREADED_EVENTS:
            self.event_count -= sum(map(add_to_shard, self._group_rows(events)))
        else:
            with ThreadPoolExecutor(min(MAX_THREADS, os.process_cpu_count() or 1)) as executor:
                self.event_count -= sum(executor.map(add_to_shard, self._group_rows(events)))
        result = CardStatistics(outcomes, fingerprints, statistics, window_seconds, entity_count)
        self.event_count += int(np.count_nonzero(result.is_stored))
        return result

    def remove_events(self, events: CardEvents) -> None:
        """Undo the addition of `events`, each of which was stored."""
        columns = _get_columns(events)
        for shard, rows in self._group_rows(events):
            self.event_count -= shard.remove_events(rows[::-1].copy(), columns)

    def compact_shard(self, shard_index: int) -> None:
        """Release the memory of the expired events in one of the `SHARD_COUNT` shards."""
        self.event_count -= self._shards[shard_index].compact(self.cutoff_time, np.empty(0, np.int64))

    def _group_rows(self, events: CardEvents) -> Iterator[tuple[_Shard, Integers]]:
        """Yield each shard that has cards of `events`, with their rows, in order for each card."""
        cards = events.keys[:, 0]
        shard_indices = (cards.view(np.uint64) >> np.uint64(64 - SHARD_BITS)).astype(np.uint16)
        shard_indices[cards == MISSING_KEY] = SHARD_COUNT
        # Within a shard, blocks are in the order of these bits, so a large batch accesses memory in sequence.
        position_bits = ((cards >> 22) & 0x3FF).astype(np.uint16)
        order = (shard_indices << 10 | position_bits).argsort(kind="stable")
        start = 0
        for shard, count in zip(self._shards, np.bincount(shard_indices).tolist(), strict=False):
            if count:
                yield shard, order[start : start + count]
                start += count


class _Shard:
    def __init__(self, entity_count: int) -> None:
        self._table = np.zeros((1, 4), np.int64)
        self._wide = np.empty((kernel.FIRST_KEY + entity_count, 0), np.int64)
        self._narrow = np.empty(self._wide.shape, np.int32)
        self._usage = np.zeros(2, np.int64)

    def add_events(
        self, rows: Integers, columns: _Columns, windows: Integers, outcomes: NDArray[np.int8], statistics: Floats
    ) -> int:
        return kernel.add_events(
            self._table, self._wide, self._narrow, self._usage, rows, *columns, windows, outcomes, statistics
        )

    def remove_events(self, rows: Integers, columns: _Columns) -> int:
        return kernel.remove_events(self._table, self._wide, self._narrow, rows, *columns)

    def compact(self, cutoff_time: int, incoming_cards: Integers) -> int:
        """Drop the events up to `cutoff_time`, and return their number. Reserve space for `incoming_cards`."""
        table = kernel.plan_blocks(self._table, self._wide, cutoff_time, incoming_cards)
        stored_count = int(self._table[:, kernel.LENGTH].sum())
        dropped_count = stored_count - int(table[:, kernel.LENGTH].sum())
        if not len(incoming_cards) and dropped_count * MIN_EXPIRED_DIVISOR < stored_count:
            return 0
        used_size = int(table[:, kernel.CAPACITY].sum())
        shape = (len(self._wide), used_size + used_size // FREE_POOL_DIVISOR + MIN_FREE_POOL_SIZE)
        wide, narrow = _allocate_pool(shape, np.int64), _allocate_pool(shape, np.int32)
        kernel.copy_blocks(table, self._wide, self._narrow, wide, narrow)
        self._table, self._wide, self._narrow = table, wide, narrow
        self._usage = np.array([np.count_nonzero(table[:, kernel.CAPACITY]), used_size], np.int64)
        return dropped_count


def _allocate_pool[Scalar: np.integer](shape: tuple[int, int], dtype: type[Scalar]) -> NDArray[Scalar]:
    """Map the memory directly. The allocator would keep the pages of replaced pools, and reuse them for free space."""
    pages = mmap.mmap(-1, math.prod(shape) * np.dtype(dtype).itemsize, flags=mmap.MAP_PRIVATE)
    with contextlib.suppress(AttributeError, OSError):  # only Linux has transparent huge pages
        pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, dtype).reshape(shape)


def _get_columns(events: CardEvents) -> _Columns:
    """Return contiguous, writable columns, because each other kind of array would compile the kernels again."""
    return (
        np.require(events.keys, requirements=["C", "W", "A"]),
        np.require(events.times, requirements=["C", "W", "A"]),
        np.require(events.amounts, requirements=["C", "W", "A"]),
        np.require(events.fingerprints, requirements=["C", "W", "A"]),
    )
