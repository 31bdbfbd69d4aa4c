"""The schema in a Parquet footer, for what polars does not expose or cannot parse.

The footer is a `FileMetaData` struct of parquet.thrift, in the Thrift compact protocol.
"""

from collections.abc import Iterator
from typing import NamedTuple

# Type ids of the compact protocol. A boolean field has its value in its type id, and no payload.
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _BINARY, _STRUCT = 1, 2, 3, 4, 5, 6, 8, 12

# Field ids of `FileMetaData` and `SchemaElement`.
_SCHEMA_FIELD_ID = 2
_PHYSICAL_TYPE_FIELD_ID, _NAME_FIELD_ID, _CHILD_COUNT_FIELD_ID = 1, 4, 5
_CONVERTED_TYPE_FIELD_ID, _LOGICAL_TYPE_FIELD_ID = 6, 10

_INT96_PHYSICAL_TYPE = 3
_INTERVAL_CONVERTED_TYPE = 21
_VARIANT_LOGICAL_TYPE = 16  # followed by GEOMETRY, GEOGRAPHY and any later type
_TRAILER_BYTES = 8  # the footer's length and the magic number


class _Field(NamedTuple):
    type_id: int
    start: int  # the offset of the payload
    end: int


class ParquetFooter:
    """The schema of the Parquet file `data`. Raise `ValueError` if its footer is invalid."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._footer_offset = len(data) - _TRAILER_BYTES - int.from_bytes(data[-_TRAILER_BYTES:-4], "little")
        if not data.endswith(b"PAR1") or self._footer_offset < 4:
            raise ValueError("it has no footer")
        self._offset = self._footer_offset
        try:
            for field_id, type_id in self._iter_field_headers():
                if field_id == _SCHEMA_FIELD_ID:
                    break
                self._skip_value(type_id)
            element_count, _ = self._read_list_header()
            self._schema_start = self._offset
            self._elements = [self._read_struct() for _ in range(element_count)]
            self._schema_end = self._offset
            columns = dict(self._iter_top_level_columns())
            self.int96_columns = {
                name
                for name, element in columns.items()
                if self._get_integer(element, _PHYSICAL_TYPE_FIELD_ID) == _INT96_PHYSICAL_TYPE
            }
            self.unsupported_columns = {name for name, element in columns.items() if self._is_unsupported(element)}
        except LookupError, RecursionError:
            raise ValueError("its footer is invalid") from None

    def remove_unsupported_annotations(self) -> bytes:
        """Return the file without the type annotations that make polars reject all of its columns."""
        if not any(map(self._is_unsupported, self._elements)):
            return self._data
        footer = bytearray(self._data[self._footer_offset : self._schema_start])
        for element in self._elements:
            omitted_ids = (_CONVERTED_TYPE_FIELD_ID, _LOGICAL_TYPE_FIELD_ID) if self._is_unsupported(element) else ()
            for field_id, field in element.items():
                if field_id not in omitted_ids:
                    # The long form of a field header does not depend on the previous field.
                    footer += bytes([field.type_id, 2 * field_id]) + self._data[field.start : field.end]
            footer.append(0)
        footer += self._data[self._schema_end : -_TRAILER_BYTES]
        return b"".join([self._data[: self._footer_offset], footer, len(footer).to_bytes(4, "little"), b"PAR1"])

    def _iter_top_level_columns(self) -> Iterator[tuple[str, dict[int, _Field]]]:
        """Yield the name and the element of each child of the root. The elements are in depth-first order."""
        descendant_count = 0
        for element in self._elements[1:]:
            if descendant_count:
                descendant_count -= 1
            else:
                self._offset = element[_NAME_FIELD_ID].start
                self._read_varint()
                yield self._data[self._offset : element[_NAME_FIELD_ID].end].decode(), element
            descendant_count += self._get_integer(element, _CHILD_COUNT_FIELD_ID) or 0

    def _is_unsupported(self, element: dict[int, _Field]) -> bool:
        if logical_type := element.get(_LOGICAL_TYPE_FIELD_ID):
            self._offset = logical_type.start
            if max(self._read_struct(), default=0) >= _VARIANT_LOGICAL_TYPE:
                return True
        return self._get_integer(element, _CONVERTED_TYPE_FIELD_ID) == _INTERVAL_CONVERTED_TYPE

    def _get_integer(self, element: dict[int, _Field], field_id: int) -> int | None:
        """Return the non-negative integer `field_id` of `element`, or None if it is absent."""
        if field_id not in element:
            return None
        self._offset = element[field_id].start
        return self._read_varint() // 2

    def _read_byte(self) -> int:
        self._offset += 1
        return self._data[self._offset - 1]

    def _read_varint(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self._read_byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise ValueError("its footer has an invalid integer")

    def _read_list_header(self) -> tuple[int, int]:
        """Return the length of a list and the type id of its items."""
        length, type_id = divmod(self._read_byte(), 16)
        return self._read_varint() if length == 15 else length, type_id

    def _iter_field_headers(self) -> Iterator[tuple[int, int]]:
        """Yield the id and the type id of each field of a struct. The caller must consume each payload."""
        field_id = 0
        while header := self._read_byte():
            id_delta, type_id = divmod(header, 16)
            field_id = field_id + id_delta if id_delta else self._read_varint() // 2
            yield field_id, type_id

    def _read_struct(self) -> dict[int, _Field]:
        fields = {}
        for field_id, type_id in self._iter_field_headers():
            start = self._offset
            self._skip_value(type_id)
            fields[field_id] = _Field(type_id, start, self._offset)
        return fields

    def _skip_value(self, type_id: int) -> None:
        if type_id in (_I16, _I32, _I64):
            self._read_varint()
        elif type_id == _BYTE:
            self._read_byte()
        elif type_id == _BINARY:
            length = self._read_varint()
            self._offset += length
        elif type_id == _STRUCT:
            self._read_struct()
        elif type_id not in (_TRUE, _FALSE):
            raise ValueError(f"its schema has a field of the unexpected Thrift type {type_id}")
