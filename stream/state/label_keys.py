"""The card, the entities and the report time that a record of the labels topic may have."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Struct

from ...detector.history.keys import MISSING_KEY, KeyHasher, parse_key, to_key_text
from ...detector.history_spec import KeyHashes
from ...detector.schema import MAX_SECONDS, normalize_name
from ...detector.serialization.json_context import select_fields

_NUMBER_PATTERN = re.compile(r"-?[0-9.]+([eE][+-]?[0-9]+)?")
_decode_object = msgspec.json.Decoder(dict[str, Any], float_hook=str).decode


class _OptionalFields(Struct):
    reported_at: float | str | None = None
    hashes: KeyHashes | None = None
    entities: dict[str, Any] | None = None


def parse_label_details(value: str, key_names: Sequence[str], hasher: KeyHasher) -> tuple[float | None, list[int]]:
    """Return the `reported_at` of the label `value` in seconds, and its key for each of `key_names`, or `MISSING_KEY`.

    A key is in `hashes`, or in clear under its column's name, as `card` or in `entities`.
    Raise `ValueError` if one of those fields is invalid.
    """
    label = _decode_object(value)
    fields = msgspec.convert(label, _OptionalFields)
    clear_values = select_fields(label | (fields.entities or {}), key_names)
    clear_values.setdefault(key_names[0], label.get("card"))
    keys = hasher.hash_values(to_key_text(clear_values.get(name)) for name in key_names).tolist()
    if fields.hashes and fields.hashes.hash_key == hasher.fingerprint:
        keys = [
            key or hashed for key, hashed in zip(keys, _select_hashes(fields.hashes.values, key_names), strict=True)
        ]
    return _parse_report_time(fields.reported_at), keys


def _select_hashes(hashes: Mapping[str, str], key_names: Sequence[str]) -> list[int]:
    keys = {normalize_name(name): parse_key(text) for name, text in hashes.items()}
    return [keys.get(normalize_name(name), MISSING_KEY) for name in key_names]


def _parse_report_time(reported_at: float | str | None) -> float | None:
    """Convert ISO 8601, which is in UTC by default, or Unix seconds or milliseconds."""
    if reported_at is None:
        return None
    if isinstance(reported_at, str) and not _NUMBER_PATTERN.fullmatch(reported_at):
        moment = datetime.fromisoformat(reported_at)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    number = float(reported_at)
    if not abs(number) < 1000 * MAX_SECONDS:
        raise ValueError("A numeric `reported_at` must be in seconds or milliseconds.")
    return number if abs(number) < MAX_SECONDS else number / 1000
