"""Redaction of input that a message or a command quotes."""

import re

from .card_numbers import mask_card_numbers
from .sensitive_data import VALUE_PATTERNS, SensitiveData, classify_name, has_long_digit_sequence

REDACTED = "(redacted)"

# A key and its value in JSON, which may be malformed or truncated. The closing quote of a string is optional.
_STRING = r""""(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?"""
_KEY_PATTERN = re.compile(r"""(?<![\w.-])["']?(?P<key>\w[\w .-]{0,80}+)\\?["']?\s*[:=]\s*""")
_TOKEN_PATTERN = re.compile(rf"{_STRING}|[\[\]{{}}]", re.DOTALL)
_SCALAR_PATTERN = re.compile(rf"{_STRING}|[^,;&\]}}\n]*", re.DOTALL)


def redact_text(text: str) -> str:
    """Replace the card numbers, email addresses, IP addresses and national ids in `text`."""
    text = mask_card_numbers(text)
    for pattern in VALUE_PATTERNS.values():
        text = pattern.sub(REDACTED, text)
    return text


def redact_record(record: str) -> str:
    """Apply `redact_text` to `record`, and replace the value of each key that names sensitive data, such as `cvv`.

    `record` need not be valid JSON.
    """
    parts, copied_until = [], 0
    for match in _KEY_PATTERN.finditer(record):
        if match.start() >= copied_until and (data_class := classify_name(match["key"])):
            value_end = _find_value_end(record, match.end())
            # `card` may hold a brand or a token.
            if data_class is not SensitiveData.CARD_NUMBERS or has_long_digit_sequence(record, match.end(), value_end):
                parts += [record[copied_until : match.end()], f'"{REDACTED}"']
                copied_until = value_end
    return redact_text("".join([*parts, record[copied_until:]]))


def _find_value_end(record: str, start: int) -> int:
    """Return the index after the scalar, array or object at `start`, or the length of `record` if it is truncated."""
    if not record.startswith(("{", "["), start):
        scalar = _SCALAR_PATTERN.match(record, start)
        return scalar.end() if scalar else start
    depth = 0
    for token in _TOKEN_PATTERN.finditer(record, start):
        depth += (token[0] in ("{", "[")) - (token[0] in ("}", "]"))
        if not depth:
            return token.end()
    return len(record)
