"""Identifies a JSON event by its contents."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import msgspec

FINGERPRINT_BYTES = 8


def _parse_number(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number


_decode = msgspec.json.Decoder(float_hook=_parse_number).decode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


@dataclass(frozen=True, slots=True)
class FingerprintColumn:
    """Computes fingerprints on demand, because they cover fields that the deserializer skips."""

    records: Sequence[bytes]
    record_indices: Sequence[int]  # by row

    def get_values(self, row_indices: Iterable[int]) -> list[bytes]:
        """Return the fingerprints of `row_indices`, as hexadecimal text."""
        canonical_records = (_canonicalize(self.records[self.record_indices[row]]) for row in row_indices)
        return [hashlib.blake2b(item, digest_size=FINGERPRINT_BYTES).hexdigest().encode() for item in canonical_records]


def _canonicalize(record: bytes) -> bytes:
    """Remove differences in key order, white space and number format from `record`, if it is strict JSON."""
    try:
        return _encode_sorted(_decode(record))
    except ValueError:
        return record
