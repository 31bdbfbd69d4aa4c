"""The columns of transactions and of confirmed frauds that history consists of."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Integers, Mask
from .keys import MISSING_KEY, find_key_column

# Times and amounts are integers, so that a window's bounds and sums do not depend on what preceded the window.
TICKS_PER_SECOND = 1_000_000
UNITS_PER_AMOUNT = 10_000  # no currency has more than four decimals
MAX_AMOUNT = 1e12  # a larger one is missing: it is an error, and possibly a card number
MISSING_AMOUNT = np.iinfo(np.int64).min
NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True, slots=True)
class CardEvents:
    """Transactions, in arrival order."""

    keys: Integers  # a row per event: the card, then each entity
    times: Integers  # in ticks
    amounts: Integers  # in units
    fingerprints: NDArray[np.int32]  # of the ids

    def __len__(self) -> int:
        return len(self.times)

    def select_rows(self, rows: Integers | Mask | slice) -> Self:
        """Return the events at `rows`."""
        return type(self)(self.keys[rows], self.times[rows], self.amounts[rows], self.fingerprints[rows])

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Return the events of `parts`, which must not be empty, in order."""
        return cls(
            np.concatenate([part.keys for part in parts]),
            np.concatenate([part.times for part in parts]),
            np.concatenate([part.amounts for part in parts]),
            np.concatenate([part.fingerprints for part in parts]),
        )


@dataclass(frozen=True, slots=True)
class FraudReports:
    """Confirmed frauds. Each is known from its `reported_at` until its `withdrawn_at`, both in ticks."""

    keys: Integers  # a row per fraud: the card, then each entity
    reported_at: Integers
    withdrawn_at: Integers  # `NEVER` unless the label was corrected


def to_ticks(seconds: Floats) -> Integers:
    """Convert `seconds`, which must be finite, to ticks."""
    return np.rint(seconds * TICKS_PER_SECOND).astype(np.int64)


def to_units(amounts: Floats) -> Integers:
    """Convert `amounts` to units. NaN and any magnitude from `MAX_AMOUNT` become `MISSING_AMOUNT`."""
    is_valid = np.abs(amounts) < MAX_AMOUNT
    units = np.rint(np.where(is_valid, amounts, 0) * UNITS_PER_AMOUNT).astype(np.int64)
    return np.where(is_valid, units, MISSING_AMOUNT)


def select_key_columns(keys: Integers, names: Sequence[str], requested_names: Sequence[str]) -> Integers:
    """Return the columns `requested_names` of `keys`, whose columns are `names`. An absent column is `MISSING_KEY`."""
    if list(names) == list(requested_names):
        return keys
    selected = np.full((len(keys), len(requested_names)), MISSING_KEY, np.int64)
    for column, name in enumerate(requested_names):
        if (source_column := find_key_column(names, name)) is not None:
            selected[:, column] = keys[:, source_column]
    return selected
