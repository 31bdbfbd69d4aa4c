"""Recognizes the events of a change stream that are not new transactions: snapshot rows, updates and deletes."""

from collections.abc import Mapping

import msgspec
from msgspec import Raw, Struct

# Of Debezium, Debezium's CloudEvents format, GoldenGate and MongoDB.
_OPERATION_KEYS = ("op", "iodebeziumop", "op_type", "operationType")
_INSERT_OPERATIONS = frozenset(("c", "i", "create", "insert"))
_OTHER_OPERATIONS = frozenset(("r", "u", "d", "t", "m", "read", "snapshot", "update", "replace", "delete", "truncate"))
_FALSE_VALUES = (None, "null", "false")


class _Metadata(Struct):
    snapshot: Raw = Raw(b"null")  # in Debezium's `source`
    operation: Raw = Raw(b"null")  # in the `metadata` of AWS DMS


_decode_metadata = msgspec.json.Decoder(_Metadata).decode


def is_non_insert(envelope: Mapping[str, Raw]) -> bool:
    """Return whether `envelope`, an object around a transaction, describes a change other than an insert."""
    has_row_images = "after" in envelope or "before" in envelope
    operation = next((_get_text(envelope[key]) for key in _OPERATION_KEYS if key in envelope), None)
    if operation in _INSERT_OPERATIONS:
        # Some versions of Debezium give a snapshot row the operation of an insert.
        return _get_text(_read_metadata(envelope, "source").snapshot) not in _FALSE_VALUES
    if operation is not None:
        # Another envelope may use the same key for a business operation, such as `authorize`.
        return has_row_images or operation in _OTHER_OPERATIONS
    if "type" in envelope and "database" in envelope and "table" in envelope:  # Maxwell
        return _get_text(envelope["type"]) not in _INSERT_OPERATIONS
    if has_row_images:
        return _get_text(envelope.get("before")) not in _FALSE_VALUES or _get_text(envelope.get("after")) == "null"
    return _get_text(_read_metadata(envelope, "metadata").operation) in ("load", "update", "delete")


def is_flattened_non_insert(row: Mapping[str, Raw]) -> bool:
    """Return whether Debezium's `ExtractNewRecordState` has marked `row` as a change other than an insert."""
    has_flag = any(_get_text(row.get(key)) not in _FALSE_VALUES for key in ("__deleted", "__source_snapshot"))
    return has_flag or _get_text(row.get("__op")) in _OTHER_OPERATIONS


def _read_metadata(envelope: Mapping[str, Raw], key: str) -> _Metadata:
    try:
        return _decode_metadata(envelope[key]) if key in envelope else _Metadata()
    except ValueError:
        return _Metadata()


def _get_text(raw_value: Raw | None) -> str | None:
    """Return the JSON `raw_value` in lower case and without quotes."""
    return None if raw_value is None else bytes(raw_value).strip(b'"').decode(errors="replace").lower()
