"""The compiled operations on one shard of a `CardStore`.

A shard has a hash table of cards, and a pool of events. Each card owns one *block* of the pool, in which its events
are sorted by time, then by arrival. The pool has two matrices, `wide` and `narrow`, with a column per event.

An event stores the total amount of the events before it, so the sum over any window is one subtraction. The column
after a block's last event has the totals of the whole block. For each entity, an event stores its *distance* to the
previous event with the same key, so a window's distinct keys are the events whose distance leads out of the window.
"""

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Integers
from ..jit import compile_kernel
from .events import MISSING_AMOUNT, TICKS_PER_SECOND, UNITS_PER_AMOUNT
from .keys import MISSING_KEY, NO_FINGERPRINT

type Integers32 = NDArray[np.int32]

CARD, START, LENGTH, CAPACITY = range(4)  # the columns of the table
TIME, AMOUNT_TOTAL, FIRST_KEY = range(3)  # the rows of `wide`; each entity has a row of keys
FINGERPRINT, AMOUNT_COUNT, FIRST_DISTANCE = range(3)  # the rows of `narrow`; each entity has a row of distances
NO_DISTANCE, INFINITE_DISTANCE = 0, 1 << 30  # for a missing key, and for the first occurrence of a key

IGNORED, ADDED, LATE, DUPLICATE = range(4)  # the outcomes of adding an event

# The statistics of an event are these, then each entity's `is_new`, then a group for each window.
SECONDS_SINCE_LAST, MEDIAN_AMOUNT, MAX_AMOUNT, OUTLIER_COUNT, SECONDS_SINCE_OUTLIER, FIRST_IS_NEW = range(6)
COUNT, AMOUNT_SUM, AMOUNT_MEAN, FIRST_DISTINCT = range(4)  # a window's group; each entity has a distinct count
RECENT_EVENT_COUNT = 21  # the median, the maximum and the outliers are those of the latest events
OUTLIER_FACTOR = 3  # times the median


@compile_kernel
def add_events(
    table: Integers,
    wide: Integers,
    narrow: Integers32,
    usage: Integers,
    rows: Integers,
    keys: Integers,
    times: Integers,
    amounts: Integers,
    fingerprints: Integers32,
    windows: Integers,
    outcomes: NDArray[np.int8],
    statistics: Floats,
) -> int:
    """Add the events at `rows`, and write their `outcomes` and, if there are `windows`, their `statistics`.

    Each `NO_FINGERPRINT` is overwritten. `usage` has the number of cards and the end of the last block.
    Return how many of `rows` fitted in the shard.
    """
    scratch = np.empty(RECENT_EVENT_COUNT, np.int64)
    for done_count, row in enumerate(rows):
        slot = _find_slot(table, keys[row, 0])
        if table[slot, LENGTH] + 2 > table[slot, CAPACITY] and not _grow_block(table, wide, narrow, usage, slot):
            return done_count
        table[slot, CARD] = keys[row, 0]
        start = table[slot, START]
        end = start + table[slot, LENGTH]
        position = _find_first_after(wide, start, end, times[row])
        if fingerprints[row] == NO_FINGERPRINT:
            fingerprints[row] = 1 + _count_equal_events(wide, narrow, start, position, times[row], amounts[row])
        original = _find_event(wide, narrow, start, position, times[row], amounts[row], fingerprints[row])
        if original >= 0:
            position, outcomes[row] = original, DUPLICATE
        else:
            is_late = position < end and len(windows) > 0 and wide[TIME, position] - times[row] < windows[-1]
            outcomes[row] = LATE if is_late else ADDED
            _insert_event(wide, narrow, position, end, times[row], amounts[row], fingerprints[row])
            table[slot, LENGTH] += 1
            end += 1
        for entity in range(keys.shape[1] - 1):
            # A duplicate supplies the entities that were not kept when the original arrived.
            if wide[FIRST_KEY + entity, position] == MISSING_KEY and keys[row, entity + 1] != MISSING_KEY:
                _link_key(
                    wide[FIRST_KEY + entity],
                    narrow[FIRST_DISTANCE + entity],
                    start,
                    position,
                    end,
                    keys[row, entity + 1],
                )
        if len(windows):
            _compute_statistics(wide, narrow, start, position, windows, scratch, statistics[row])
    return len(rows)


@compile_kernel
def remove_events(
    table: Integers,
    wide: Integers,
    narrow: Integers32,
    rows: Integers,
    keys: Integers,
    times: Integers,
    amounts: Integers,
    fingerprints: Integers32,
) -> int:
    """Remove the latest stored copy of each event at `rows`, if there is one. Return how many were removed."""
    removed_count = 0
    for row in rows:
        slot = _find_slot(table, keys[row, 0])
        start = table[slot, START]
        end = start + table[slot, LENGTH]
        after = _find_first_after(wide, start, end, times[row])
        position = _find_event(wide, narrow, start, after, times[row], amounts[row], fingerprints[row])
        if position >= 0:
            _delete_event(wide, narrow, position, end)
            table[slot, LENGTH] -= 1
            removed_count += 1
    return removed_count


@compile_kernel
def plan_blocks(table: Integers, wide: Integers, cutoff_time: int, incoming_cards: Integers) -> Integers:
    """Return a new table of the events after `cutoff_time`, whose blocks also have capacity for `incoming_cards`.

    `START` still refers to the old pool. `incoming_cards` has one element per event.
    """
    is_new = np.array([table[_find_slot(table, card), LENGTH] == 0 for card in incoming_cards], np.bool_)
    max_card_count = np.count_nonzero(table[:, LENGTH]) + len(np.unique(incoming_cards[is_new]))
    planned = np.zeros((max_card_count * 5 // 3 + 64, 4), np.int64)
    for slot in range(len(table)):
        end = table[slot, START] + table[slot, LENGTH]
        start = _find_first_after(wide, table[slot, START], end, cutoff_time)
        if start < end:
            new_slot = _find_slot(planned, table[slot, CARD])
            planned[new_slot, CARD], planned[new_slot, START] = table[slot, CARD], start
            planned[new_slot, LENGTH] = planned[new_slot, CAPACITY] = end - start
    for card in incoming_cards:
        slot = _find_slot(planned, card)
        planned[slot, CARD] = card
        planned[slot, CAPACITY] += 1
    for slot in range(len(planned)):
        if planned[slot, CAPACITY]:
            planned[slot, CAPACITY] += 2 + planned[slot, CAPACITY] // 32
    return planned


@compile_kernel
def copy_blocks(
    planned: Integers, wide: Integers, narrow: Integers32, new_wide: Integers, new_narrow: Integers32
) -> None:
    """Copy the blocks of `planned` to the start of the new pool, and make `START` refer to it."""
    destination = 0
    for slot in range(len(planned)):
        if planned[slot, CAPACITY]:
            _copy_block(wide, narrow, planned[slot, START], planned[slot, LENGTH], new_wide, new_narrow, destination)
            planned[slot, START] = destination
            destination += planned[slot, CAPACITY]


@compile_kernel
def _find_slot(table: Integers, card: int) -> int:
    """Return the slot of `card`, or the empty slot in which it belongs."""
    slot = int(((card & 0xFFFF_FFFF) * len(table)) >> 32)
    while table[slot, CARD] != card and table[slot, CARD] != MISSING_KEY:
        slot = slot + 1 if slot + 1 < len(table) else 0
    return slot


@compile_kernel
def _grow_block(table: Integers, wide: Integers, narrow: Integers32, usage: Integers, slot: int) -> bool:
    """Move the block of `slot` to a larger one. Return False if the table or the pool is full."""
    length, is_new_card = table[slot, LENGTH], table[slot, CARD] == MISSING_KEY
    capacity = length + length // 4 + 4
    if usage[1] + capacity > wide.shape[1] or (is_new_card and 4 * usage[0] >= 3 * len(table)):
        return False
    _copy_block(wide, narrow, table[slot, START], length, wide, narrow, usage[1])
    table[slot, START], table[slot, CAPACITY] = usage[1], capacity
    usage[0] += is_new_card
    usage[1] += capacity
    return True


@compile_kernel
def _copy_block(
    wide: Integers, narrow: Integers32, start: int, length: int, to_wide: Integers, to_narrow: Integers32, to_start: int
) -> None:
    for row in range(len(wide)):
        to_wide[row, to_start], to_narrow[row, to_start] = 0, 0
        for index in range(length + 1 if length else 0):
            to_wide[row, to_start + index] = wide[row, start + index]
            to_narrow[row, to_start + index] = narrow[row, start + index]


@compile_kernel
def _find_first_after(wide: Integers, start: int, end: int, time: int) -> int:
    """Return the first position from `start` whose time is after `time`, or `end`."""
    if start == end or wide[TIME, end - 1] <= time:
        return end
    while start < end:
        middle = (start + end) >> 1
        start, end = (middle + 1, end) if wide[TIME, middle] <= time else (start, middle)
    return start


@compile_kernel
def _get_amount(wide: Integers, narrow: Integers32, position: int) -> int:
    if narrow[AMOUNT_COUNT, position + 1] == narrow[AMOUNT_COUNT, position]:
        return int(MISSING_AMOUNT)
    return int(wide[AMOUNT_TOTAL, position + 1] - wide[AMOUNT_TOTAL, position])


@compile_kernel
def _find_event(
    wide: Integers, narrow: Integers32, start: int, after: int, time: int, amount: int, fingerprint: int
) -> int:
    """Return the position of the event among those that end at `after`, or -1."""
    position = after - 1
    while position >= start and wide[TIME, position] == time:
        if narrow[FINGERPRINT, position] == fingerprint and _get_amount(wide, narrow, position) == amount:
            return position
        position -= 1
    return -1


@compile_kernel
def _count_equal_events(wide: Integers, narrow: Integers32, start: int, after: int, time: int, amount: int) -> int:
    count, position = 0, after - 1
    while position >= start and wide[TIME, position] == time:
        count += _get_amount(wide, narrow, position) == amount
        position -= 1
    return count


@compile_kernel
def _insert_event(
    wide: Integers, narrow: Integers32, position: int, end: int, time: int, amount: int, fingerprint: int
) -> None:
    """Insert an event with missing keys at `position`, in a block whose events end at `end`."""
    for row in range(len(wide)):
        for index in range(end, position - 1, -1):
            wide[row, index + 1], narrow[row, index + 1] = wide[row, index], narrow[row, index]
    wide[TIME, position], narrow[FINGERPRINT, position] = time, fingerprint
    if amount != MISSING_AMOUNT:
        _add_to_totals(wide, narrow, position + 1, end + 2, amount, 1)
    for entity in range(len(wide) - FIRST_KEY):
        row = FIRST_DISTANCE + entity
        wide[FIRST_KEY + entity, position], narrow[row, position] = MISSING_KEY, NO_DISTANCE
        for index in range(position + 1, end + 1):
            narrow[row, index] += index - position <= narrow[row, index] < INFINITE_DISTANCE


@compile_kernel
def _delete_event(wide: Integers, narrow: Integers32, position: int, end: int) -> None:
    amount = _get_amount(wide, narrow, position)
    if amount != MISSING_AMOUNT:
        _add_to_totals(wide, narrow, position + 1, end + 1, -amount, -1)
    for row in range(FIRST_DISTANCE, len(narrow)):
        for index in range(position + 1, end):
            if narrow[row, index] == index - position:
                narrow[row, index] = min(narrow[row, index] + narrow[row, position], INFINITE_DISTANCE)
            narrow[row, index] -= index - position < narrow[row, index] < INFINITE_DISTANCE
    for row in range(len(wide)):
        for index in range(position, end):
            wide[row, index], narrow[row, index] = wide[row, index + 1], narrow[row, index + 1]


@compile_kernel
def _add_to_totals(wide: Integers, narrow: Integers32, start: int, end: int, amount: int, count: int) -> None:
    """The totals may wrap around, since only their differences are used."""
    for index in range(start, end):
        wide[AMOUNT_TOTAL, index] += amount
        narrow[AMOUNT_COUNT, index] += count


@compile_kernel
def _link_key(keys: Integers, distances: Integers32, start: int, position: int, end: int, key: int) -> None:
    """Store `key` at `position`, with its distance and that of its next occurrence."""
    keys[position], distances[position] = key, INFINITE_DISTANCE
    for index in range(position - 1, start - 1, -1):
        if keys[index] == key:
            distances[position] = position - index
            break
    for index in range(position + 1, end):
        if keys[index] == key:
            distances[index] = index - position
            break


@compile_kernel
def _compute_statistics(
    wide: Integers, narrow: Integers32, start: int, position: int, windows: Integers, scratch: Integers, output: Floats
) -> None:
    """Write the statistics of the events before `position` to `output`. `windows` is in ascending order."""
    time, entity_count = wide[TIME, position], len(wide) - FIRST_KEY
    first = position
    for window_index, window in enumerate(windows):
        first = _find_first_after(wide, start, first, time - window)
        group = FIRST_IS_NEW + entity_count + window_index * (FIRST_DISTINCT + entity_count)
        amount_sum = (wide[AMOUNT_TOTAL, position] - wide[AMOUNT_TOTAL, first]) / UNITS_PER_AMOUNT
        amount_count = np.int32(narrow[AMOUNT_COUNT, position] - narrow[AMOUNT_COUNT, first])
        output[group + COUNT], output[group + AMOUNT_SUM] = position - first, amount_sum
        output[group + AMOUNT_MEAN] = amount_sum / amount_count if amount_count else np.nan
        for entity in range(entity_count):
            output[group + FIRST_DISTINCT + entity] = _count_distinct(narrow[FIRST_DISTANCE + entity, first:position])
    for entity in range(entity_count):
        distance = narrow[FIRST_DISTANCE + entity, position]
        output[FIRST_IS_NEW + entity] = np.nan if distance == NO_DISTANCE else distance > position - first
    if first < position:
        output[SECONDS_SINCE_LAST] = (time - wide[TIME, position - 1]) / TICKS_PER_SECOND
        _summarize_recent_amounts(wide, narrow, max(first, position - len(scratch)), position, scratch, output)


@compile_kernel
def _count_distinct(distances: Integers32) -> int:
    """The 32-bit casts let the compiler vectorize this, the only scan of a whole window."""
    count = np.int32(0)
    for index in range(len(distances)):
        count = np.int32(count + np.int32(distances[index] > np.int32(index)))
    return int(count)


@compile_kernel
def _summarize_recent_amounts(
    wide: Integers, narrow: Integers32, start: int, end: int, scratch: Integers, output: Floats
) -> None:
    """Write the statistics of the amounts from `start` to `end` to `output`, by an insertion sort in `scratch`."""
    count = 0
    for position in range(start, end):
        amount = _get_amount(wide, narrow, position)
        if amount != MISSING_AMOUNT:
            index = count
            while index and scratch[index - 1] > amount:
                scratch[index] = scratch[index - 1]
                index -= 1
            scratch[index] = amount
            count += 1
    if not count:
        return
    median = (scratch[(count - 1) // 2] + scratch[count // 2]) / 2
    output[MEDIAN_AMOUNT], output[MAX_AMOUNT] = median / UNITS_PER_AMOUNT, scratch[count - 1] / UNITS_PER_AMOUNT
    output[OUTLIER_COUNT] = 0
    for position in range(start, end if scratch[count - 1] > OUTLIER_FACTOR * median else start):
        if _get_amount(wide, narrow, position) > OUTLIER_FACTOR * median:
            output[OUTLIER_COUNT] += 1
            output[SECONDS_SINCE_OUTLIER] = (wide[TIME, end] - wide[TIME, position]) / TICKS_PER_SECOND
