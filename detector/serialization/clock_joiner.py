"""Joins the date and the clock time of JSON events, for a model that was trained on separate columns."""

from collections.abc import Sequence
from typing import Self

import msgspec
from msgspec import Raw

from ..field_types.clock import InvalidClockError, MissingClockError, join_date_and_clock
from ..schema import ClockColumn, Schema
from .field_parser import InvalidEventError
from .json_context import NULL, UNMATCHED


class ClockJoiner:
    """Joins the values of the time field `date_name` with those of its clock `column`."""

    def __init__(self, date_name: str, column: ClockColumn) -> None:
        self.date_name = date_name
        self.clock_name = column.name
        self._column = column

    @classmethod
    def from_schema(cls, schema: Schema) -> Self | None:
        """Return the joiner of the time field of `schema`, or None if no field has a clock column."""
        return next((cls(field.name, field.clock) for field in schema.fields if field.clock), None)

    def join_fields(self, fields: dict[str, object]) -> None:
        """Replace the date among the decoded `fields` with the joined time, or raise `InvalidEventError`."""
        if self.date_name not in fields:
            return
        name = self.clock_name
        try:
            fields[self.date_name] = join_date_and_clock(fields[self.date_name], fields.get(name), self._column)
        except MissingClockError:
            message = f"{name} has no value, and {self.date_name} has no time of day of its own"
            raise InvalidEventError("null-field" if name in fields else "missing-field", message, name) from None
        except InvalidClockError:
            raise InvalidEventError("wrong-type", f"{name} is not a time of day", name) from None

    def join_raw_values(self, dates: Sequence[Raw], clocks: Sequence[Raw]) -> list[Raw]:
        """Join the JSON values `dates` and `clocks`. A result is null if it needs a clock but has no valid one."""
        return list(map(self._join_raw_value, dates, clocks, strict=True))

    def _join_raw_value(self, date: Raw, clock: Raw) -> Raw:
        try:
            # The record may have an unmatched clock under an equivalent name, so it is invalid rather than missing.
            decoded_clock = UNMATCHED if clock is UNMATCHED else msgspec.json.decode(clock)
            return Raw(msgspec.json.encode(join_date_and_clock(msgspec.json.decode(date), decoded_clock, self._column)))
        except ValueError:
            return NULL
