"""Parses one field of one event, and names the cause if it is invalid."""

import math
from typing import Literal

from ..field_types.base import NAN_WORDS, InvalidValueError
from ..field_types.factory import create_field_type
from ..field_types.placeholder_dates import PLACEHOLDER_DESCRIPTION
from ..schema import Field

type ErrorCause = Literal[
    "tombstone",
    "empty",
    "too-large",
    "too-deep",
    "not-utf8",
    "not-json",
    "not-an-object",
    "envelope",
    "missing-field",
    "null-field",
    "wrong-type",
    "not-finite",
    "out-of-range",
]

_SCALAR_TYPES = (str, int, float, type(None))
_REQUIRED_REASON = "it had no missing values in training"


class InvalidEventError(Exception):
    """An event cannot be scored. The message names the field but never its value, so that it is safe to log."""

    def __init__(self, cause: ErrorCause, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.cause = cause
        self.field = field

    def copy_without_traceback(self) -> InvalidEventError:
        """Return a copy to store. The frames of the traceback and of the context keep the whole batch in a cycle."""
        return InvalidEventError(self.cause, str(self), self.field)


class FieldParser:
    """Applies the type of `field` to decoded values. Dates without an offset are in `timezone`."""

    def __init__(self, field: Field, timezone: str) -> None:
        self.field = field
        self._field_type = create_field_type(field, timezone)

    def parse_absent(self) -> float:
        """Return NaN for an event that lacks the field. Raise `InvalidEventError` if the field is required."""
        if not self.field.optional:
            raise self._make_error("missing-field", f"is missing, and {_REQUIRED_REASON}")
        return math.nan

    def parse_value(self, decoded_value: object) -> float:
        """Return the value of `decoded_value`, which is NaN if it is missing.

        Raise `InvalidEventError` if it is invalid, or if it is missing and the field is required.
        """
        try:
            if not isinstance(decoded_value, _SCALAR_TYPES):
                raise self._field_type.make_type_error(decoded_value)
            value = self._field_type.parse(decoded_value)
        except InvalidValueError as error:
            raise self._make_error(error.cause, str(error)) from None
        if math.isnan(value) and not self.field.optional:
            if str(decoded_value).strip().lower() in NAN_WORDS:
                raise self._make_error("not-finite", f"is NaN, and {_REQUIRED_REASON}")
            is_time = self.field.kind in ("time", "timestamp")
            if is_time and decoded_value is not None and not self._field_type.is_missing(str(decoded_value).strip()):
                raise self._make_error("null-field", f"is {PLACEHOLDER_DESCRIPTION}, and {_REQUIRED_REASON}")
            raise self._make_error("null-field", f"is null, blank or a word such as n/a, and {_REQUIRED_REASON}")
        return value

    def _make_error(self, cause: ErrorCause, predicate: str) -> InvalidEventError:
        return InvalidEventError(cause, f"{self.field.name} {predicate}", self.field.name)
