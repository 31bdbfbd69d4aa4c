"""Finds optional fields that are now missing far more often than in training, as after a producer renames one.

Such events are still scored. This test needs far fewer events than the PSI does, and also finds a field that was
already missing in most training rows.
"""

import math

from msgspec import Struct

MIN_ODDS_RATIO = 4
MIN_RATE_INCREASE = 0.1  # not required of a field that is always missing
FALSE_POSITIVE_RATE = 1e-6


class MissingField(Struct, frozen=True):
    """A field that is missing too often. The attribute names are part of JSON output."""

    name: str
    events: int
    missing: int  # the number of those events in which it is missing
    training_rate: float  # the fraction of missing values in training, at the same times


def is_missing_too_often(missing_count: int, event_count: int, training_rate: float, training_row_count: float) -> bool:
    """Return whether `missing_count` of `event_count` far exceeds the `training_rate` of `training_row_count` rows."""
    rate = missing_count / event_count
    if rate < 1 and (
        rate - training_rate < MIN_RATE_INCREASE
        or rate * (1 - training_rate) < MIN_ODDS_RATIO * training_rate * (1 - rate)
    ):
        return False
    standard_error = math.sqrt(max(0, training_rate * (1 - training_rate)) / training_row_count)
    max_training_rate = training_rate + 2 * standard_error + 1 / training_row_count
    if rate <= max_training_rate:
        return False
    # The Chernoff bound on the binomial tail is exp(-n × the Kullback-Leibler divergence).
    divergence = rate * math.log(rate / max_training_rate)
    if rate < 1:
        divergence += (1 - rate) * math.log((1 - rate) / (1 - max_training_rate))
    return event_count * divergence > -math.log(FALSE_POSITIVE_RATE)
