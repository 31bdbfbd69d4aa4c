"""Confluent Schema Registry's wire format: a zero byte and a four-byte schema id, before the payload."""

import re

FRAME_BYTES = 5

_match_framed_json = re.compile(rb"\0.{4}(?:\xef\xbb\xbf)?\s*\{", re.DOTALL).match


def strip_registry_frame(record: bytes) -> bytes:
    """Return the payload of `record` if it is a framed JSON object, and otherwise `record`."""
    return record[FRAME_BYTES:] if _match_framed_json(record) else record


def has_registry_frame(record: bytes) -> bool:
    """Return whether `record` starts with a frame. Registries count ids from 1, so the id's first byte is zero."""
    return len(record) > FRAME_BYTES and record.startswith(b"\0\0") and any(record[2:FRAME_BYTES])
