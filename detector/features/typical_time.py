"""The typical time of day, with which reasons compare a transaction's time."""

import numpy as np

from ..arrays import Floats, Integers
from ..schema import DAY, HOUR

HOURS_PER_DAY = DAY // HOUR


def find_typical_hour(hour_counts: Integers) -> int:
    """Return the circular median hour of `hour_counts`, the number of rows in each hour of the day.

    Only hours with at least half the highest count qualify, since the median of two peaks may have no traffic.
    """
    hours = np.arange(HOURS_PER_DAY)
    offsets = (hours[:, None] - hours) % HOURS_PER_DAY
    total_distances = np.minimum(offsets, HOURS_PER_DAY - offsets) @ hour_counts
    return int(np.where(2 * hour_counts >= hour_counts.max(), total_distances, np.inf).argmin())


def find_typical_time(times: Floats) -> float:
    """Return the element of `times` that has the median time of day within their typical hour."""
    hours = (times // HOUR % HOURS_PER_DAY).astype(np.int64)
    candidates = times[hours == find_typical_hour(np.bincount(hours, minlength=HOURS_PER_DAY))]
    return float(candidates[np.argsort(candidates % DAY, kind="stable")[len(candidates) // 2]])
