"""Validation and formatting of alert thresholds.

This module imports no slow library, so that the `threshold` command starts quickly.
"""

import contextlib
from decimal import Decimal

from ..errors import InputError


def validate_threshold(value: float | str, name: str = "θ") -> float:
    """Return `value` as a float. Raise an `InputError` that calls it `name` unless it is a number from 0 to 1."""
    with contextlib.suppress(ValueError):
        if 0 <= float(value) <= 1:
            return float(value)
    raise InputError(f"{name} is a probability from 0 to 1, such as 0.03, and cannot be {value!r}.")


def format_decimal(number: float) -> str:
    """Format `number` as the shortest decimal that round-trips, without an exponent."""
    # Adding 0.0 converts -0.0 to 0.0.
    return format(Decimal(repr(float(number) + 0.0)).normalize(), "f")
