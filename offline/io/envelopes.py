"""JSON Lines files in which each transaction is inside an envelope, read as a worker reads such events."""

import codecs
import json
import re
from collections.abc import Callable, Collection
from contextlib import suppress

from ...detector.errors import InputError
from ...detector.serialization.envelope import PayloadExtractor, find_payload_path, make_envelope_error
from ...detector.serialization.field_parser import InvalidEventError
from ..formatting import escape_unprintable, format_count
from .files import FileContent, TableOrigin
from .raw_table import RawTable

MAX_SAMPLE_BYTES = 512 * 1024
MAX_SAMPLE_LINES = 10

_JSON_LINES_START_PATTERN = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|null)*+\{")


def read_payloads(
    origin: TableOrigin,
    content: FileContent,
    payload_path: str | None,
    field_names: Collection[str],
    read_table: Callable[[TableOrigin, FileContent], RawTable],
) -> RawTable:
    """Call `read_table` on the payloads at `payload_path` of the lines of `content`, without the skipped changes.

    A file in another format, or in which no line has that path, is read unchanged. Raise an `InputError` that names
    `origin` if only some lines have the path, if every line is skipped, or if a model's `field_names` are at another.
    """
    if not _JSON_LINES_START_PATTERN.match(content):
        return read_table(origin, content)
    if (detected_path := _detect_payload_path(content, field_names)) and detected_path != payload_path:
        raise InputError(f"{origin.display_name}: {escape_unprintable(str(make_envelope_error(detected_path)))}.")
    if not payload_path or not (extracted := _extract_payloads(origin, bytes(content), payload_path)):
        return read_table(origin, content)
    payloads, skipped_count = extracted
    skipped = f"{format_count(skipped_count, 'change event')} (snapshot rows, updates, deletes or tombstones)"
    if not payloads:
        raise InputError(f"{origin.display_name} has no inserts, only {skipped}. Only an insert is a transaction.")
    raw_table = read_table(origin, b"\n".join(payloads))
    if skipped_count:
        raw_table.notes.append(f"Skipped {skipped} in {origin.display_name}.")
    return raw_table


def _detect_payload_path(content: FileContent, field_names: Collection[str]) -> str | None:
    """Return the path of `field_names` in the first lines of `content`, or None if they are not in an envelope."""
    for line in bytes(content[:MAX_SAMPLE_BYTES]).splitlines()[:MAX_SAMPLE_LINES]:
        with suppress(ValueError, RecursionError):
            if isinstance(event := json.loads(line), dict) and (path := find_payload_path(event, field_names)):
                return path
    return None


def _extract_payloads(origin: TableOrigin, content: bytes, payload_path: str) -> tuple[list[bytes], int] | None:
    """Return the payloads and the number of skipped lines, or None if no line has `payload_path`."""
    extractor = PayloadExtractor(payload_path)
    payloads, skipped_count, first_error = [], 0, None
    for line_number, line in enumerate(content.removeprefix(codecs.BOM_UTF8).splitlines(), 1):
        if not line.strip():
            continue
        try:
            payload = extractor.extract_payload(line)
        except InvalidEventError as error:
            first_error = first_error or f"{origin.display_name}, line {line_number:,}: {error}."
            continue
        if payload is None:
            skipped_count += 1
        else:
            payloads.append(b" ".join(payload.splitlines()))  # JSON from a string may span lines
    if first_error and (payloads or skipped_count):
        raise InputError(first_error)
    return None if first_error else (payloads, skipped_count)
