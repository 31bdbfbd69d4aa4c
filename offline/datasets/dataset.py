"""The in-memory dataset that training and scoring consume."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ...detector.arrays import Floats, Integers, Mask
from ...detector.privacy.card_numbers import find_card_numbers
from ...detector.schema import Schema

FRAUD, LEGITIMATE, UNKNOWN = 1, 0, -1

type Labels = NDArray[np.int8]


@dataclass(frozen=True)
class Dataset:
    """The id, field values and label of each row."""

    schema: Schema
    ids: pl.Series  # strings
    values: Floats  # C-contiguous, with one column per field, encoded as `detector.schema` describes
    labels: Labels  # FRAUD, LEGITIMATE or UNKNOWN
    sources: tuple[str, ...] = ()  # the input filenames, without their directories
    cards: Integers | None = None  # each row's card as an unkeyed hash, or 0; None if no card column is known
    is_cold: Mask | None = None  # the rows whose windows are still filling; None without history fields

    def __len__(self) -> int:
        return len(self.values)

    @property
    def times(self) -> Floats | None:
        """The time of each row in seconds, or None if the schema has no time field."""
        column_index = self.schema.time_column
        return None if column_index is None else self.values[:, column_index]

    @property
    def amounts(self) -> Floats | None:
        """The amount of each row, or None if the schema has no amount field. A card number is NaN."""
        if (column_index := self.schema.amount_column) is None:
            return None
        amounts = self.values[:, column_index]
        return np.where(find_card_numbers(amounts), np.nan, amounts)

    def select_input_fields(self) -> Self:
        """Return this dataset without its history fields."""
        if not self.schema.history:
            return self
        schema = self.schema.input_schema
        return replace(self, schema=schema, values=np.ascontiguousarray(self.values[:, : len(schema.fields)]))

    def select_rows(self, rows: Integers | Mask) -> Self:
        """Return a copy that has only `rows`, which is an index array or a mask."""
        indices = np.arange(len(self))[rows]
        return replace(
            self,
            ids=self.ids.gather(indices),
            values=self.values[indices],
            labels=self.labels[indices],
            cards=None if self.cards is None else self.cards[indices],
            is_cold=None if self.is_cold is None else self.is_cold[indices],
        )
