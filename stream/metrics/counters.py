"""The layout of the counters of a window, which is one hour of event time.

In memory and in the ledger, the counters are one vector. In Redis, they are a hash with a named field per counter.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from ...detector.arrays import Integers
from ...detector.drift.detection import BIN_COUNT, MISSING_BIN
from ...detector.drift.histogram import PROBABILITY_GRID

EVENT_COUNT_INDEX = 0
ALERT_COUNT_INDEX = 1  # alerts at the model's default threshold, except those with cold history
MINUTE_SLICE = slice(2, 62)
PROBABILITY_SLICE = slice(MINUTE_SLICE.stop, MINUTE_SLICE.stop + len(PROBABILITY_GRID))
SERIES_SLICE = slice(PROBABILITY_SLICE.stop, None)

_BIN_NAMES = ["gap" if index == MISSING_BIN else str(index) for index in range(BIN_COUNT)]


class WindowId(NamedTuple):
    """Identifies one of a model's windows. Live traffic and each replay run have separate windows."""

    replay_run: str | None  # None for live traffic
    hour: int


class SparseCounts(NamedTuple):
    """The non-zero counters of a vector, in index order."""

    indices: Integers
    counts: Integers

    @classmethod
    def from_dense(cls, vector: Integers) -> Self:
        """Select the non-zero counters of `vector`."""
        (indices,) = (vector != 0).nonzero()
        return cls(indices, vector[indices])

    @classmethod
    def sum_parts(cls, indices: Sequence[ArrayLike], counts: Sequence[ArrayLike]) -> Self:
        """Sum several sparse vectors, each of which has one array in `indices` and one in `counts`."""
        return cls.from_dense(np.bincount(np.concatenate(indices), np.concatenate(counts)).astype(np.int64))


@lru_cache(maxsize=16)
def get_counter_names(series_names: tuple[str, ...]) -> list[str]:
    """Return the Redis hash field of each counter, in vector order, for a model that monitors `series_names`."""
    return [
        "events",
        "alerts",
        *(f"minute {minute:02}" for minute in range(60)),
        *(f"p<={edge:g}" for edge in PROBABILITY_GRID),
        *(f"{series_name}:{bin_name}" for series_name in series_names for bin_name in _BIN_NAMES),
    ]


class Window:
    """The dense `counters` of the event-time `hour`, split into their sections."""

    def __init__(self, hour: int, counters: Integers) -> None:
        self.hour = hour
        self.event_count = int(counters[EVENT_COUNT_INDEX])
        self.alert_count = int(counters[ALERT_COUNT_INDEX])
        self.active_minutes = np.flatnonzero(counters[MINUTE_SLICE])  # the minutes that have events
        self.probability_counts = counters[PROBABILITY_SLICE]
        self.series_counts = counters[SERIES_SLICE].reshape(-1, BIN_COUNT)
        # Each event is counted in exactly one minute and one probability bin.
        section_sums = {int(counters[MINUTE_SLICE].sum()), int(self.probability_counts.sum())}
        self.is_valid = section_sums == {self.event_count} and 0 < int(counters.max()) <= self.event_count

    @classmethod
    def from_hash(cls, hour: int, series_names: tuple[str, ...], fields: Mapping[str, int]) -> Self:
        """Build the window of `hour` from the `fields` of its Redis hash, for a model that monitors `series_names`."""
        return cls(hour, np.array([fields.get(name, 0) for name in get_counter_names(series_names)]))
