"""Parses one field for many JSON events at once, with the same results as `FieldParser`."""

import math
from collections.abc import Iterable, Sequence
from itertools import filterfalse
from typing import Annotated, Any

import msgspec
from msgspec import Raw

from ..field_types.time_units import UnitInterval, build_unit_intervals
from ..field_types.timestamp import TimestampType
from ..schema import MAX_NUMBER, Field
from .field_parser import FieldParser, InvalidEventError

MAX_CACHED_VALUES = 20_000
MAX_CACHED_TEXT_LENGTH = 100
INVALID = math.inf  # no valid value is infinite

_Number: Any = Annotated[float, msgspec.Meta(ge=-MAX_NUMBER, le=MAX_NUMBER)]
_Scalar: Any = str | int | float | bool | None
_EMPTY_INTERVAL = UnitInterval(math.inf, -math.inf, 1.0)


class ColumnParser:
    """Parses the values of `field`. Dates without an offset are in `timezone`.

    Results are floats, None or NaN for a missing value, and `INVALID` where `FieldParser` raises.
    """

    def __init__(self, field: Field, timezone: str) -> None:
        self._parser = FieldParser(field, timezone)
        self._cache = _ValueCache(self._parser)
        self._is_number = field.kind in ("number", "amount")
        self._is_numeric_time = field.kind in ("time", "timestamp") and not field.date_format
        self._unit_intervals = build_unit_intervals(field) if self._is_numeric_time else []
        self._date_type = TimestampType(field, timezone) if field.date_format else None
        self.decoded_type: Any = _Scalar  # the msgspec type whose values `parse_decoded` accepts
        if self._is_number:
            self.decoded_type = _Number | None if field.optional else _Number
        elif self._is_numeric_time:
            self.decoded_type = float | str | None
        self._decode_array = msgspec.json.Decoder(list[self.decoded_type], strict=False).decode  # type: ignore[name-defined]

    def parse_decoded(self, decoded_values: Iterable[Any]) -> Iterable[float | None]:
        """Parse `decoded_values`, which msgspec has decoded as `decoded_type`."""
        if self._is_number:
            return decoded_values
        if self._is_numeric_time:
            return self._parse_numeric_times(list(decoded_values))
        if self._date_type:
            decoded_values = list(decoded_values)
            self._cache.add_dates(decoded_values, self._date_type)
        return map(self._cache.__getitem__, decoded_values)

    def parse_json(self, raw_values: Sequence[Raw]) -> Iterable[float | None]:
        """Parse `raw_values`, each of which is one JSON value."""
        try:
            return self.parse_decoded(self._decode_array(b"[%b]" % b",".join(raw_values)))
        except ValueError:
            return map(self._parse_raw_value, raw_values)

    def _parse_numeric_times(self, decoded_values: list[Any]) -> list[float]:
        """Divide the numbers that are in the same interval as the first, which is nearly always all of them."""
        cache = self._cache
        number = next((value for value in decoded_values if type(value) is float), math.nan)
        intervals = (interval for interval in self._unit_intervals if interval.low <= number <= interval.high)
        low, high, divisor = next(intervals, _EMPTY_INTERVAL)
        return [
            value / divisor if type(value) is float and low <= value <= high else cache[value]
            for value in decoded_values
        ]

    def _parse_raw_value(self, raw_value: Raw) -> float:
        try:
            return self._parser.parse_value(msgspec.json.decode(raw_value))
        except InvalidEventError, ValueError:
            return INVALID


class _ValueCache(dict[object, float]):
    """Memoizes `FieldParser.parse_value`."""

    def __init__(self, parser: FieldParser) -> None:
        self._parse_value = parser.parse_value
        self._is_boolean = parser.field.kind == "boolean"

    def add_dates(self, decoded_values: Sequence[object], date_type: TimestampType) -> None:
        """Parse the new ones of `decoded_values` together, if all of them are ordinary dates."""
        if len(self) >= MAX_CACHED_VALUES:
            self.clear()
        new_values = list(filterfalse(self.__contains__, dict.fromkeys(decoded_values)))
        new_texts = [value for value in new_values if type(value) is str and len(value) < MAX_CACHED_TEXT_LENGTH]
        if seconds := date_type.parse_ordinary_dates(new_texts):
            self.update(zip(new_texts, seconds, strict=True))

    def __missing__(self, decoded_value: object) -> float:
        try:
            value = self._parse_value(decoded_value)
        except InvalidEventError:
            return INVALID
        if len(self) >= MAX_CACHED_VALUES:
            self.clear()  # old timestamps do not recur
        # True and 1 are the same dictionary key, but only a boolean field gives them the same value.
        is_ambiguous_key = decoded_value in (0, 1) and not self._is_boolean
        if not is_ambiguous_key and len(str(decoded_value)) < MAX_CACHED_TEXT_LENGTH:
            self[decoded_value] = value
        return value
