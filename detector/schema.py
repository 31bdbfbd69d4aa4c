"""The fields of a transaction.

Files and events are both parsed into one float64 matrix of *values*, with a row per transaction and a column per
field. A missing value is NaN, a boolean is 0 or 1, a time is in seconds, and a category is its index in
`Field.categories`. The `field_types` package defines how input becomes a value.
"""

import re
import unicodedata
from typing import Literal

import numpy as np
from msgspec import UNSET, Struct, UnsetType, structs

from .history_spec import HistorySpec

# `time` is the time of the transaction. A `timestamp` is any other time, such as when the account was opened.
# A `history` field is computed from earlier transactions, and follows all the others.
type FieldKind = Literal["number", "amount", "category", "boolean", "time", "timestamp", "history"]
type TimeUnit = Literal["s", "ms", "us", "ns"]

UNSEEN_CATEGORY = -1.0
MAX_NUMBER = float(np.finfo(np.float32).max)
HOUR = 3600
DAY = 24 * HOUR
MAX_SECONDS = 1e11  # exclusive, in the year 5138; a number of this magnitude is in a smaller unit
BOOLEAN_WORDS = {
    **dict.fromkeys(("1", "true", "t", "yes", "y"), 1.0),
    **dict.fromkeys(("0", "false", "f", "no", "n"), 0.0),
}

_INTEGRAL_FLOAT_PATTERN = re.compile(r"(-?\d+)(?:\.0+|(?:\.0+)?[eE]\+00)")


class ClockColumn(Struct, frozen=True, omit_defaults=True):
    """The column with the times of day of a time field whose own column had only dates in training."""

    name: str
    digit_count: int = 0  # 4 for `HHMM`, 6 for `HHMMSS`, or 0 if the times have separators
    has_midnight_dates: bool = False  # the dates were written with a clock time of midnight


class Field(Struct, frozen=True, omit_defaults=True):
    """One input of a model. The attribute names are keys of the stored manifest."""

    name: str
    kind: FieldKind
    optional: bool = False  # had missing values in training, so it may have them later
    categories: tuple[str, ...] = ()  # category keys, most frequent first
    date_format: str | None = None  # the strptime format of the training file, or None if it had numeric times
    hashed: bool = False  # `categories` has digests in place of sensitive keys
    # A model of format 1 has none of the following.
    time_units: tuple[TimeUnit, ...] = ()  # of the numeric times in training; empty if it had dates
    time_range: tuple[int, int] | None = None  # the plausible times, in seconds
    missing_words: tuple[str, ...] = ()  # the words, such as `NA`, that meant a missing category in training
    code_width: int | None = None  # the length of the longest code with a leading zero, or 0 if there was none
    clock: ClockColumn | None = None


class Schema(Struct, frozen=True):
    """The fields of a model, in the column order of the value matrix, and the names of the id and the label."""

    fields: tuple[Field, ...]
    id: str | None = None
    label: str | None = None
    positive: str | None = None  # the label value that means fraud, unless it is one of `BOOLEAN_WORDS`
    timezone: str = "UTC"  # applies to dates without an offset
    has_card_number_ids: Literal[True] | UnsetType = UNSET  # unset is false, and is not stored
    history: HistorySpec | UnsetType = UNSET  # unset is false

    @property
    def input_schema(self) -> Schema:
        """The schema of the fields that a row or an event supplies: all but the history fields."""
        return structs.replace(self, fields=tuple(field for field in self.fields if field.kind != "history"))

    @property
    def names(self) -> list[str]:
        """The field names, as a new list."""
        return [field.name for field in self.fields]

    def get_columns(self, *kinds: FieldKind) -> list[int]:
        """Return the column indices of the fields whose kind is one of `kinds`."""
        return [column for column, field in enumerate(self.fields) if field.kind in kinds]

    @property
    def time_column(self) -> int | None:
        """The column index of the transaction time, if there is one."""
        return next(iter(self.get_columns("time")), None)

    @property
    def time_name(self) -> str | None:
        """The field name of the transaction time, if there is one."""
        return None if self.time_column is None else self.fields[self.time_column].name

    @property
    def amount_column(self) -> int | None:
        """The column index of the amount, if there is one."""
        return next(iter(self.get_columns("amount")), None)


def normalize_name(name: str) -> str:
    """Return the key by which `name` is compared: `Card Type`, `card_type ` and `CARDTYPE` have the same key."""
    return "".join(unicodedata.normalize("NFKC", name).split()).replace("_", "").casefold()


def normalize_category(value: object) -> str:
    """Return the key by which `value` is compared: `1`, `1.0` and `" 1"` have the same key. It is empty if blank."""
    text = " ".join(unicodedata.normalize("NFKC", str(value)).split())
    if (lowercase := text.lower()) in ("true", "false"):
        return lowercase
    match = _INTEGRAL_FLOAT_PATTERN.fullmatch(text)
    return match[1] if match else text
