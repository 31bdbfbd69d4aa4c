"""The limits on a JSON record, and the slow parser whose errors name the cause."""

import itertools
import json
import re
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from ..arrays import Integers
from ..jit import compile_kernel
from .field_parser import InvalidEventError
from .registry_frame import has_registry_frame

MAX_RECORD_BYTES = 256 * 1024
MAX_NESTING_DEPTH = 32

_NON_BRACKETS = re.compile(rb'"(?:[^"\\]|\\.?)*+"?|[^"\[\]{}]++', re.DOTALL)


def find_limit_violations(records: Sequence[bytes]) -> Iterator[tuple[int, InvalidEventError]]:
    """Yield the index and error of each of `records` that is too large, too deeply nested or not UTF-8.

    msgspec skips the bytes of unknown fields without these checks.
    """
    sizes = np.fromiter(map(len, records), np.int64, len(records))
    for index in _find_candidates(np.frombuffer(b"".join(records), np.uint8), sizes).tolist():
        try:
            _check_limits(records[index])
        except InvalidEventError as error:
            yield index, error.copy_without_traceback()


@compile_kernel
def _find_candidates(joined_records: NDArray[np.uint8], sizes: Integers) -> Integers:
    """Return the indices of the records that need `_check_limits`: non-ASCII, large, or with many brackets."""
    is_candidate = np.empty(len(sizes), np.bool_)
    start = 0
    for index, size in enumerate(sizes):
        record = joined_records[start : start + size]
        start += size
        bits, bracket_count = np.uint8(0), np.uint32(0)
        for offset in range(size):
            bits = np.uint8(bits | record[offset])
            bracket_count = np.uint32(bracket_count + (np.uint8(record[offset] | 0x20) == 0x7B))  # [ or {
        is_candidate[index] = bits >= 0x80 or bracket_count > MAX_NESTING_DEPTH or size > MAX_RECORD_BYTES
    return np.flatnonzero(is_candidate)


def _check_limits(record: bytes) -> None:
    if len(record) > MAX_RECORD_BYTES:
        message = f"the record has {len(record):,} bytes, and the limit is {MAX_RECORD_BYTES:,}"
        raise InvalidEventError("too-large", message)
    _reject_framed_record(record)
    try:
        record.decode()
    except UnicodeDecodeError as error:
        raise InvalidEventError("not-utf8", f"the record is not UTF-8 at byte {error.start}") from None
    if record.count(b"{") + record.count(b"[") > MAX_NESTING_DEPTH:
        depth_changes = (1 if bracket in b"[{" else -1 for bracket in _NON_BRACKETS.sub(b"", record))
        if max(itertools.accumulate(depth_changes), default=0) > MAX_NESTING_DEPTH:
            raise InvalidEventError("too-deep", f"the record is nested more than {MAX_NESTING_DEPTH} levels deep")


def _reject_framed_record(record: bytes) -> None:
    if has_registry_frame(record):
        message = "the record has a Schema Registry frame, but its payload is not JSON; it may be Avro or Protobuf"
        raise InvalidEventError("not-json", message)


def parse_record(record: bytes) -> dict[str, object]:
    """Parse `record`, which must be within the limits, as a JSON object. Raise `InvalidEventError` if it is not one.

    The standard library's parser accepts NaN and Infinity, so the field that has one can be named, or ignored.
    """
    _reject_framed_record(record)
    text = record.decode("utf-8-sig")
    if not text.strip():
        raise InvalidEventError("empty", "the record is empty")
    try:
        event = json.loads(text)
        msgspec.json.encode(event)  # raises on an unpaired surrogate, which `json` accepts
    except json.JSONDecodeError as error:
        raise InvalidEventError("not-json", f"the record is not JSON: {error.msg} (character {error.pos})") from None
    except UnicodeEncodeError:
        raise InvalidEventError("not-utf8", "the record escapes half of a surrogate pair") from None
    except ValueError:
        raise InvalidEventError("out-of-range", "the record has a number with thousands of digits") from None
    if not isinstance(event, dict):
        raise InvalidEventError("not-an-object", "the record is JSON, but not an object")
    return event
