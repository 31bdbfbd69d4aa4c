"""Formatting of user-supplied names and values for messages."""

from collections.abc import Iterable

from ..detector.privacy.redaction import redact_text

_MAX_QUOTED_LENGTH = 60
_MAX_REDACTED_LENGTH = 2000


def escape_unprintable(text: str) -> str:
    """Replace the unprintable characters of `text` with escape sequences, so that it cannot control a terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def quote_value(value: object) -> str:
    """Return `value` as redacted and escaped text in single quotes, truncated if it is long."""
    # Redaction comes first, because it would not recognize a value that truncation has split.
    text = redact_text(str(value)[:_MAX_REDACTED_LENGTH])
    ellipsis = "..." if len(text) > _MAX_QUOTED_LENGTH else ""
    return f"'{escape_unprintable(text[:_MAX_QUOTED_LENGTH])}{ellipsis}'"


def format_list(values: Iterable[object], max_items: int = 8) -> str:
    """Quote and join the first `max_items` of `values`, followed by the number of omitted items."""
    items = list(values)
    suffix = f" and {len(items) - max_items:,} more" if len(items) > max_items else ""
    return ", ".join(map(quote_value, items[:max_items])) + suffix


def format_count(count: int, noun: str) -> str:
    """Format `count` with the singular or regular plural of `noun`, as in `1 row` or `1,200 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
