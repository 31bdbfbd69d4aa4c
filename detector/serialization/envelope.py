"""Extracts the transaction from a JSON envelope, such as that of Kafka Connect, Debezium or CloudEvents."""

import codecs
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import msgspec
from msgspec import Raw

from ..errors import format_option
from ..privacy.card_numbers import mask_card_numbers
from ..schema import normalize_name
from .base import Deserializer, EventBatch
from .change_events import is_flattened_non_insert, is_non_insert
from .field_parser import InvalidEventError
from .payload_path import PAYLOAD_PATH_VARIABLE, ROOT_PATH, parse_payload_path

MAX_SEARCH_DEPTH = 4

_REGISTRY_HEADER_BYTES = 5  # Confluent's wire format: a zero byte, then the schema id
_NULL = Raw(b"null")
_decode_strict_object = msgspec.json.Decoder(dict[str, Raw] | None).decode


class PayloadExtractor:
    """Extracts the value at the dotted `payload_path` from each record."""

    def __init__(self, payload_path: str) -> None:
        self._payload_path = payload_path
        self._keys = parse_payload_path(payload_path)

    def extract_payload(self, record: bytes | None) -> bytes | None:
        """Return the JSON payload of `record`, or None if it is a tombstone or a change other than an insert.

        Raise `InvalidEventError` if there is no payload. Anything but a JSON object is returned unchanged, so that its
        parser names the cause.
        """
        if record is None:
            return None
        payload = record[_REGISTRY_HEADER_BYTES:] if record.startswith(b"\0") else record.removeprefix(codecs.BOM_UTF8)
        try:
            for key in self._keys:
                envelope = _decode_object(payload)
                # Kafka Connect can write a tombstone as a null schema and payload.
                if envelope is None or is_non_insert(envelope) or envelope == {"schema": _NULL, "payload": _NULL}:
                    return None
                if (payload := bytes(envelope.get(key, _NULL))) == b"null":
                    raise self._make_missing_payload_error()
                if payload.startswith(b'"'):  # JSON inside a string, as Debezium writes MongoDB's documents
                    payload = msgspec.json.decode(payload, type=str).encode()
            return None if b'"__' in payload and is_flattened_non_insert(_decode_object(payload) or {}) else payload
        except ValueError, RecursionError:
            return payload

    def _make_missing_payload_error(self) -> InvalidEventError:
        message = (
            f"the record has no value at the payload path {self._payload_path!r}; "
            f"check {PAYLOAD_PATH_VARIABLE} or {format_option('payload_path')}"
        )
        return InvalidEventError("envelope", message, self._payload_path)


class EnvelopeDeserializer:
    """Applies `deserializer` to the payload at `payload_path` of each record.

    A record that `PayloadExtractor` skips is neither a row of the batch nor rejected.
    """

    def __init__(self, deserializer: Deserializer, payload_path: str) -> None:
        self._deserializer = deserializer
        self._payload_path = payload_path
        self._extractor = PayloadExtractor(payload_path)

    def deserialize(self, records: Sequence[bytes | None]) -> EventBatch:
        """Deserialize `records`; see `Deserializer`."""
        payloads, record_indices, rejected = [], [], {}
        for index, record in enumerate(records):
            try:
                if (payload := self._extractor.extract_payload(record)) is not None:
                    payloads.append(payload)
                    record_indices.append(index)
            except InvalidEventError as error:
                rejected[index] = error.copy_without_traceback()
        batch = self._deserializer.deserialize(payloads)
        for index, rejection in batch.rejected.items():
            inner_path = rejection.field if rejection.cause == "envelope" else None
            rejected[record_indices[index]] = (
                make_envelope_error(inner_path, self._payload_path) if inner_path else rejection
            )
        return replace(
            batch,
            record_indices=[record_indices[index] for index in batch.record_indices],
            rejected=dict(sorted(rejected.items())),
        )


def reject_envelope(event: Mapping[str, object], field_names: Collection[str]) -> None:
    """Raise `InvalidEventError` if `event` is an envelope around a transaction with `field_names`."""
    if payload_path := find_payload_path(event, field_names):
        raise make_envelope_error(payload_path)


def find_payload_path(event: Mapping[str, object], field_names: Collection[str]) -> str | None:
    """Return the path of the object in `event` that has most of `field_names`, or None if that is `event` itself.

    The object must have at least half of the names.
    """
    nested_objects = dict(_iter_nested_objects(event, ()))
    if not nested_objects or not field_names:
        return None
    expected_keys = set(map(normalize_name, field_names))
    match_counts = {
        keys: len(expected_keys.intersection(map(normalize_name, candidate)))
        for keys, candidate in {(): event, **nested_objects}.items()
    }
    keys = max(match_counts, key=match_counts.__getitem__)
    if not keys or 2 * match_counts[keys] < len(expected_keys):
        return None
    # An update or a delete has the row under `before`, but an insert has it only under `after`.
    return mask_card_numbers(".".join((*keys[:-1], "after") if keys[-1] == "before" else keys))


def make_envelope_error(inner_path: str, outer_path: str | None = None) -> InvalidEventError:
    """Return the error for a transaction at `inner_path` of the payload that `outer_path`, if any, has selected."""
    payload_path = inner_path if outer_path in (None, ROOT_PATH) else f"{outer_path}.{inner_path}"
    message = (
        f"the transaction is inside an envelope; set {PAYLOAD_PATH_VARIABLE}={payload_path} "
        f"or pass {format_option('payload_path', payload_path)}"
    )
    return InvalidEventError("envelope", message, payload_path)


def _iter_nested_objects(
    parent: Mapping[str, object], parent_keys: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], Mapping[str, object]]]:
    for key, value in parent.items():
        if isinstance(value, str) and value.startswith("{"):
            try:
                value = json.loads(value)
            except ValueError, RecursionError:
                continue
        if isinstance(value, dict):
            yield (keys := (*parent_keys, key)), value
            if len(keys) < MAX_SEARCH_DEPTH:
                yield from _iter_nested_objects(value, keys)


def _decode_object(encoded: bytes) -> dict[str, Raw] | None:
    """Decode the top level of `encoded`. Raise `ValueError` unless it is a JSON object or null."""
    try:
        return _decode_strict_object(encoded)
    except ValueError:
        # Only the standard library's parser accepts NaN and Infinity.
        if not isinstance(decoded := json.loads(encoded.decode()), dict):
            raise
        return {key: Raw(json.dumps(value).encode()) for key, value in decoded.items()}
