"""The base class of the field types, each of which defines how a cell or an event's value is parsed.

Events are parsed by these classes. Files are parsed by these classes too, or by vectorized code that is built from
their constants. The tests in `tests/conformance` require the same results from both.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Set
from typing import ClassVar, Literal

type Scalar = str | int | float | bool
type ValueErrorCause = Literal["wrong-type", "not-finite", "out-of-range"]

# Lowercase. None of these is a valid number, boolean or time, so each can only mean a missing value.
NAN_WORDS = frozenset({"nan", "-nan", "+nan"})
MISSING_WORDS = NAN_WORDS | {
    *("na", "n/a", "#n/a", "<na>", "nat", "null", "(null)", "none", "nil", "\\n"),
    *("-", "--", "–", "—", "?"),
}

# Unicode's White_Space, which polars strips. Without an argument, `str.strip` also strips four control characters.
_WHITESPACE = " \t\n\v\f\r\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(0x2000, 0x200B)))


class InvalidValueError(ValueError):
    """A value is invalid for its type. The message is a predicate, such as "is infinite", without the value."""

    def __init__(self, cause: ValueErrorCause, message: str) -> None:
        super().__init__(message)
        self.cause = cause


class FieldType(ABC):
    """Defines which input is missing, which is valid, and its value. Whether it may be missing is up to the `Field`."""

    description: ClassVar[str]  # of valid input, for error messages
    missing_words: Set[str] = MISSING_WORDS

    def parse(self, scalar: Scalar | None) -> float:
        """Return the value of `scalar`, which is NaN if it is missing. Raise `InvalidValueError` if it is invalid."""
        if isinstance(scalar, str):
            scalar = scalar.strip(_WHITESPACE)
            if self.is_missing(scalar):
                return math.nan
        elif scalar is None or scalar != scalar:  # `math.isnan` overflows on a large integer
            return math.nan
        elif scalar in (math.inf, -math.inf):
            raise InvalidValueError("not-finite", "is infinite")
        value = self._convert(scalar)
        if value is None:
            raise self.make_type_error(scalar)
        return value

    def is_missing(self, text: str) -> bool:
        """Return whether the stripped `text` means a missing value."""
        return not text or text.lower() in self.missing_words

    def make_type_error(self, value: object) -> InvalidValueError:
        """Return the error for a `value` that cannot be converted to this type."""
        type_names = {str: "text", bool: "a boolean", list: "an array", dict: "an object"}
        type_name = type_names.get(type(value), "a number")
        return InvalidValueError("wrong-type", f"is {type_name}, where {self.description} is needed")

    @abstractmethod
    def _convert(self, scalar: Scalar) -> float | None:
        """Return the value of `scalar`, which is stripped, finite and not missing, or None if it has another type."""
