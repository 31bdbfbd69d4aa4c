"""The confirmed frauds of each card and entity, as they were known at any moment."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from ..arrays import Floats, Integers
from ..jit import compile_kernel
from .events import NEVER, TICKS_PER_SECOND, FraudReports, to_ticks
from .keys import MISSING_KEY

# The statistics of one key column are these, then a count for each window.
(
    SECONDS_SINCE_LAST,
    SECONDS_SINCE_FIRST,
    EXCLUSIVE_COUNT,
    SECONDS_SINCE_LAST_EXCLUSIVE,
    SECONDS_SINCE_FIRST_EXCLUSIVE,
    FIRST_COUNT,
) = range(6)
MAX_EXAMINED_FRAUDS = 64  # exclusive frauds are sought among this many of an entity's latest, and of a card's

_KEY, _REPORTED_AT, _WITHDRAWN_AT, _REPORT = range(4)  # the rows of an index
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")


class FraudIndex:
    """An immutable index of `reports`.

    A fraud is *exclusive* to its entity while its card has no known fraud at another one in the longest window. Such a
    fraud points to the entity, whereas a stolen card leaves frauds at entities that are not at fault.
    """

    def __init__(self, reports: FraudReports) -> None:
        self._keys = np.ascontiguousarray(reports.keys.T)
        self._indices = [_build_index(keys, reports) for keys in self._keys]
        self._withdrawn_indices = [
            np.ascontiguousarray(index[:, index[_WITHDRAWN_AT] != NEVER]) for index in self._indices
        ]
        self._card_bounds = np.stack([self._indices[0][_KEY].searchsorted(self._keys[0], side) for side in _SIDES])

    def compute_statistics(
        self, column: int, keys: Integers, times: Integers, window_seconds: Sequence[float]
    ) -> Floats:
        """Return the statistics of the frauds of `keys` in the key column `column`, or NaN for a missing key.

        A fraud counts if it was reported in `(time - window, time]`, and not withdrawn by that one of `times`.
        `window_seconds` is in ascending order, and the statistics other than the counts are over its last.
        """
        statistics = np.full((len(keys), FIRST_COUNT + len(window_seconds)), np.nan)
        _fill_statistics(
            statistics,
            np.require(keys, requirements=["C", "W", "A"]),
            np.require(times, requirements=["C", "W", "A"]),
            to_ticks(np.array(window_seconds, np.float64)),
            self._indices[column],
            self._withdrawn_indices[column],
            self._indices[0],
            self._card_bounds,
            self._keys[column],
        )
        return statistics


def _build_index(keys: Integers, reports: FraudReports) -> Integers:
    order = np.lexsort((reports.reported_at, keys))
    order = order[keys[order] != MISSING_KEY]
    return np.stack([keys[order], reports.reported_at[order], reports.withdrawn_at[order], order])


@compile_kernel
def _fill_statistics(
    statistics: Floats,
    keys: Integers,
    times: Integers,
    windows: Integers,
    index: Integers,
    withdrawn_index: Integers,
    card_index: Integers,
    card_bounds: Integers,
    report_keys: Integers,
) -> None:
    for row in range(len(keys)):
        key, time, output = keys[row], times[row], statistics[row]
        if key == MISSING_KEY:
            continue
        output[EXCLUSIVE_COUNT], output[FIRST_COUNT:] = 0, 0
        end = _find_first_after(index, key, time)
        if not end or index[_KEY, end - 1] != key:
            continue
        start, withdrawn_end = end, _find_first_after(withdrawn_index, key, time)
        for window_index, window in enumerate(windows):
            start = _find_first_after(index, key, time - window)
            count = end - start
            for position in range(_find_first_after(withdrawn_index, key, time - window), withdrawn_end):
                count -= withdrawn_index[_WITHDRAWN_AT, position] <= time
            output[FIRST_COUNT + window_index] = count
        while start < end and index[_WITHDRAWN_AT, start] <= time:
            start += 1
        if start < end:
            output[SECONDS_SINCE_FIRST] = (time - index[_REPORTED_AT, start]) / TICKS_PER_SECOND
        examined_count = 0
        for position in range(end - 1, start - 1, -1):
            if index[_WITHDRAWN_AT, position] <= time:
                continue
            age, report = (time - index[_REPORTED_AT, position]) / TICKS_PER_SECOND, index[_REPORT, position]
            if not examined_count:
                output[SECONDS_SINCE_LAST] = age
            card_start, card_end = card_bounds[0, report], card_bounds[1, report]
            if not _has_fraud_elsewhere(card_index, card_start, card_end, report_keys, key, time, windows[-1]):
                if not output[EXCLUSIVE_COUNT]:
                    output[SECONDS_SINCE_LAST_EXCLUSIVE] = age
                output[EXCLUSIVE_COUNT] += 1
                output[SECONDS_SINCE_FIRST_EXCLUSIVE] = age
            examined_count += 1
            if examined_count == MAX_EXAMINED_FRAUDS:
                break


@compile_kernel
def _find_first_after(index: Integers, key: int, time: int) -> int:
    """Return the first position of `index` that sorts after `key` and `time`."""
    start, end = 0, index.shape[1]
    while start < end:
        middle = (start + end) >> 1
        is_after = index[_KEY, middle] > key or (index[_KEY, middle] == key and index[_REPORTED_AT, middle] > time)
        start, end = (start, middle) if is_after else (middle + 1, end)
    return start


@compile_kernel
def _has_fraud_elsewhere(
    card_index: Integers, start: int, end: int, report_keys: Integers, key: int, time: int, window: int
) -> bool:
    """Return whether the card whose frauds are from `start` to `end` has a known one whose entity is not `key`."""
    if end - start > MAX_EXAMINED_FRAUDS:
        end = _find_first_after(card_index, card_index[_KEY, start], time)
    for position in range(max(start, end - MAX_EXAMINED_FRAUDS), end):
        is_known = time - window < card_index[_REPORTED_AT, position] <= time < card_index[_WITHDRAWN_AT, position]
        other_key = report_keys[card_index[_REPORT, position]]
        if is_known and other_key != key and other_key != MISSING_KEY:
            return True
    return False
