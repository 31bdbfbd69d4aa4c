"""Decodes JSON from a topic or a key that other clients can also write to."""

from collections.abc import Callable

import msgspec

# Invalid UTF-8 raises a `ValueError`, and deep nesting a `RecursionError`.
JSON_ERRORS = (msgspec.DecodeError, ValueError, RecursionError)


def try_decode_json[Value](
    encoded: bytes | str, value_type: type[Value], is_valid: Callable[[Value], bool] | None = None
) -> Value | None:
    """Decode `encoded` as a `value_type`. Return None if that fails, or if the result fails `is_valid`."""
    try:
        value = msgspec.json.decode(encoded, type=value_type)
    except JSON_ERRORS:
        return None
    return value if is_valid is None or is_valid(value) else None
