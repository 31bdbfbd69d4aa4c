"""Deserializes JSON records.

The fast path is one typed msgspec decoder. A record that it rejects takes the slow path, field by field, which either
accepts it (a byte-order mark, names in another case) or raises the error that names the cause.
"""

import re
import struct
from collections.abc import Iterable, Sequence
from functools import cache, partial
from itertools import chain, starmap
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw

from ..arrays import Floats
from ..schema import MAX_NUMBER, Schema, normalize_name
from .base import EventBatch
from .clock_joiner import ClockJoiner
from .column_parser import INVALID, ColumnParser
from .envelope import reject_envelope
from .field_parser import FieldParser, InvalidEventError
from .fingerprint import FingerprintColumn
from .json_context import NULL, UNMATCHED, ContextColumn, IdColumn, search_record, select_fields
from .json_validation import find_limit_violations, parse_record
from .registry_frame import strip_registry_frame

CHUNK_VALUES = 4096  # small enough that each chunk's Python floats reuse memory in the CPU cache
MAX_IGNORED_NAMES = 500
MAX_IGNORED_NAME_LENGTH = 200

_TOMBSTONE = InvalidEventError("tombstone", "the record has no value")
_UNSUPPORTED_NAME_CHARACTERS = re.compile(r'["\\\x00-\x1f]')  # msgspec rejects these in a struct's field names

type _RawColumns = dict[int, list[Raw]]  # by slot, then by record index


class JsonDeserializer:
    """Reads the fields of `schema`, the id and `context_names` in one pass over each record.

    The decoded struct has one *slot* per name: the schema's fields, then the other id and context names, then the
    ignored names. An id or context slot is decoded as raw JSON, even if it is also a field.
    """

    def __init__(self, schema: Schema, context_names: Sequence[str] = ()) -> None:
        self._fields = schema.fields
        self._field_parsers = [FieldParser(field, schema.timezone) for field in schema.fields]
        self._column_parsers = [ColumnParser(field, schema.timezone) for field in schema.fields]
        self._field_slots = {normalize_name(name): slot for slot, name in enumerate(schema.names)}
        self._id_names = [schema.id, "id"] if schema.id else ["id"]
        self._context_names = context_names

        self._clock_joiner = ClockJoiner.from_schema(schema)
        joined_names = [self._clock_joiner.date_name, self._clock_joiner.clock_name] if self._clock_joiner else []

        self._slot_names = schema.names
        self._raw_slots: dict[str, int] = {}
        for name in dict.fromkeys([*self._id_names, *context_names, *joined_names]):
            self._raw_slots[name] = self._field_slots.get(normalize_name(name), len(self._slot_names))
            if self._raw_slots[name] == len(self._slot_names):
                self._slot_names.append(name)
        typed_columns = [column for column in range(len(self._fields)) if column not in self._raw_slots.values()]
        # `struct` copies required numbers directly into the matrix. The other typed columns need their parser.
        self._packed_columns = {
            column
            for column in typed_columns
            if self._fields[column].kind in ("number", "amount") and not self._fields[column].optional
        }
        self._parsed_columns = [column for column in typed_columns if column not in self._packed_columns]

        # An optional field under an equivalent name must not be read as missing. So if there are optional fields, the
        # fast path rejects unknown names, until the slow path has found that they are not fields.
        self._rejects_unknown_names = any(field.optional for field in schema.fields)
        self._ignored_names: set[str] = set()
        self._build_decoder()

    def deserialize(self, records: Sequence[bytes | None]) -> EventBatch:
        """Deserialize `records`; see `Deserializer`."""
        if len(self._ignored_names) != self._decoder_ignored_count:
            self._build_decoder()
        payloads: list[Any] = list(records)
        if not all(payloads) or min(payloads, default=b"{") < b"\1":  # a registry's frame begins with a zero byte
            payloads = [strip_registry_frame(record) if record else b"" for record in records]
        rejected = {} if all(payloads) else {index: _TOMBSTONE for index, item in enumerate(records) if item is None}
        values, raw_columns, retry_indices = self._decode_fast(payloads, rejected)
        for index in retry_indices - rejected.keys():
            try:
                values[index] = self._decode_slow(payloads[index], index, raw_columns)
            except InvalidEventError as error:
                rejected[index] = error.copy_without_traceback()

        record_indices: Sequence[int] = range(len(records))
        if rejected:
            record_indices = np.delete(np.arange(len(records)), list(rejected)).tolist()
            values = values[record_indices]
        search = cache(partial(search_record, payloads, list(self._raw_slots)))
        columns = {
            name: ContextColumn(name, raw_columns[slot], record_indices, search)
            for name, slot in self._raw_slots.items()
        }
        return EventBatch(
            values=values,
            ids=IdColumn([columns[name] for name in self._id_names]),
            fingerprints=FingerprintColumn(payloads, record_indices),
            context={name: columns[name] for name in self._context_names},
            record_indices=record_indices,
            rejected=dict(sorted(rejected.items())),
        )

    def _build_decoder(self) -> None:
        names = [*self._slot_names, *sorted(self._ignored_names)]
        slot_types = [self._get_slot_type(slot) for slot in range(len(names))]
        event_type = msgspec.defstruct(
            "Event",
            [(f"slot{slot}", *type_and_default) for slot, type_and_default in enumerate(slot_types)],
            rename={f"slot{slot}": _UNSUPPORTED_NAME_CHARACTERS.sub("\uffff", name) for slot, name in enumerate(names)},
            kw_only=True,
            gc=False,
            forbid_unknown_fields=self._rejects_unknown_names,
        )
        self._decode = msgspec.json.Decoder(event_type, strict=False).decode
        self._placeholder_row = tuple(NULL if slot_type is Raw else INVALID for slot_type, _ in slot_types)
        # Each field takes eight bytes. `?` accepts any object, and reserves the space for a value parsed later.
        layout = "".join("d" if column in self._packed_columns else "?7x" for column in range(len(self._fields)))
        extra_count = len(names) - len(self._fields)
        self._row_struct = struct.Struct(f"@{layout}{'?' * extra_count}{-extra_count % 8}x")
        self._decoder_ignored_count = len(self._ignored_names)

    def _get_slot_type(self, slot: int) -> tuple[Any, Any]:
        """Return the msgspec type and the default of `slot`."""
        if slot >= len(self._fields):
            return Raw, UNMATCHED
        is_optional = self._fields[slot].optional
        if slot in self._raw_slots.values():
            return Raw, NULL if is_optional else msgspec.NODEFAULT
        if slot in self._packed_columns:
            return float, msgspec.NODEFAULT  # its range is faster to check in the matrix
        return self._column_parsers[slot].decoded_type, None if is_optional else msgspec.NODEFAULT

    def _decode_fast(
        self, payloads: list[bytes], rejected: dict[int, InvalidEventError]
    ) -> tuple[Floats, _RawColumns, set[int]]:
        """Return the values, the raw columns and the indices for the slow path. Add limit violations to `rejected`.

        The loop never releases the GIL: releasing it briefly and often would starve the threads that wait for it.
        """
        field_count = len(self._fields)
        parsers = [(itemgetter(column), self._column_parsers[column].parse_decoded) for column in self._parsed_columns]
        packed_chunks, parsed_chunks = [], [np.empty((len(parsers), 0))]
        raw_columns: _RawColumns = {slot: [] for slot in self._raw_slots.values()}
        retry_indices: set[int] = set()
        chunk_rows = max(16, CHUNK_VALUES // field_count)
        for index, error in list(find_limit_violations(payloads)):
            rejected[index], payloads[index] = error, b""  # so that no parser reads it
        for start in range(0, len(payloads), chunk_rows):
            rows = self._decode_chunk(payloads[start : start + chunk_rows], start, retry_indices)
            packed_chunks.append(b"".join(starmap(self._row_struct.pack, rows)))
            if parsers:
                parsed = chain.from_iterable([parse(map(get_slot, rows)) for get_slot, parse in parsers])
                parsed_chunks.append(np.fromiter(parsed, np.float64, len(parsers) * len(rows)).reshape(-1, len(rows)))
            for slot, raw_values in raw_columns.items():
                raw_values.extend(map(itemgetter(slot), rows))

        values = np.frombuffer(bytearray().join(packed_chunks)).reshape(-1, self._row_struct.size // 8)[:, :field_count]
        values[~(np.abs(values) <= MAX_NUMBER)] = INVALID  # includes NaN
        if parsers:
            values[:, self._parsed_columns] = np.concatenate(parsed_chunks, axis=1).T
        if joiner := self._clock_joiner:
            date_slot, clock_slot = self._raw_slots[joiner.date_name], self._raw_slots[joiner.clock_name]
            raw_columns[date_slot] = joiner.join_raw_values(raw_columns[date_slot], raw_columns[clock_slot])
        for slot, raw_values in raw_columns.items():
            if slot < field_count:
                values[:, slot] = np.fromiter(self._column_parsers[slot].parse_json(raw_values), np.float64)
        retry_indices.update((np.flatnonzero(np.isinf(values)) // field_count).tolist())
        return values, raw_columns, retry_indices

    def _decode_chunk(self, chunk: list[bytes], start: int, retry_indices: set[int]) -> list[tuple[Any, ...]]:
        rows: list[tuple[Any, ...]] = []
        remaining = map(msgspec.structs.astuple, map(self._decode, chunk))
        while len(rows) < len(chunk):
            try:
                rows.extend(remaining)  # keeps the rows that were decoded before an error
            except ValueError:
                retry_indices.add(start + len(rows))
                rows.append(self._placeholder_row)
        return rows

    def _decode_slow(self, payload: bytes, index: int, raw_columns: _RawColumns) -> list[float]:
        """Return the values of `payload`, and store its raw values at `index` of `raw_columns`."""
        event = parse_record(payload)
        reject_envelope(event, self._slot_names[: len(self._fields)])
        present = select_fields(event, self._slot_names)
        if self._clock_joiner:
            self._clock_joiner.join_fields(present)
        values = [
            parser.parse_value(present[parser.field.name]) if parser.field.name in present else parser.parse_absent()
            for parser in self._field_parsers
        ]
        for slot, raw_values in raw_columns.items():
            raw_values[index] = Raw(msgspec.json.encode(present.get(self._slot_names[slot])))
        if self._rejects_unknown_names:
            self._add_ignored_names(event)
        return values

    def _add_ignored_names(self, names: Iterable[str]) -> None:
        for name in names:
            is_supported = not _UNSUPPORTED_NAME_CHARACTERS.search(name) and "\uffff" not in name
            is_within_limits = len(name) < MAX_IGNORED_NAME_LENGTH and len(self._ignored_names) < MAX_IGNORED_NAMES
            has_slot = name in self._raw_slots or normalize_name(name) in self._field_slots
            if is_supported and is_within_limits and not has_slot:
                self._ignored_names.add(name)
