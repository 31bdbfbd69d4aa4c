"""Reader for JSON Lines.

Polars would infer a column for every key of every nested object, at a cost that is quadratic if each row has new keys.
The types of the top-level fields are therefore inferred here, and polars builds only the scalar columns.
"""

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Any, Union

import msgspec
import polars as pl

from ...detector.errors import InputError
from .dialects import iter_lines
from .files import TableOrigin
from .frames import NON_SCALAR_REASON, READ_ERRORS, convert_frame_to_raw_table, summarize_error
from .limits import MAX_COLUMNS, check_shape
from .raw_table import RawTable, SparseColumn

_CHUNK_BYTES = 2**17
_MAX_SPARSE_DENSITY = 0.1
_MIN_INT64, _MAX_INT64 = -(2**63), 2**63 - 1
_Int64 = Annotated[int, msgspec.Meta(ge=_MIN_INT64, le=_MAX_INT64)]
_CONTAINER_TYPES = {dict, list}
_DECODE_ERRORS = (ValueError, RecursionError)
_OBJECT_DECODER = msgspec.json.Decoder(dict[str, Any])
# What other programs write, but msgspec or polars rejects: NaN, numbers out of range, and halves of surrogate pairs.
# A string matches as a whole, so that its content is not taken for a number.
_NONSTANDARD_TOKEN_PATTERN = re.compile(
    rb'"(?:[^"\\\n]++|\\.)*+"|NaN|-?Infinity|(?<![\d.])-?(?:\d{20,}+(?![.eE])|[\d.]++[eE]\+?\d{3,}+)'
)
_ESCAPE_PATTERN = re.compile(rb"(?i)\\ud[89ab]..\\ud[c-f]..|(?P<surrogate>\\ud[89a-f]..)|\\.")


def read_json_lines(origin: TableOrigin, data: bytes) -> RawTable:
    """Parse `data`, the content of `origin`. A field that has several JSON types becomes text."""
    data = data.removeprefix(codecs.BOM_UTF8)
    if b"\n" not in data:
        data = data.replace(b"\r", b"\n")
    with suppress(*_DECODE_ERRORS, *READ_ERRORS):
        return _parse_standard_json(origin, data)
    data = _NONSTANDARD_TOKEN_PATTERN.sub(_standardize_token, data)
    try:
        return _parse_standard_json(origin, data)
    except (*_DECODE_ERRORS, *READ_ERRORS) as error:
        for line_number, line in enumerate(iter_lines(data), 1):
            if line.strip() and not _is_json_object(line):
                raise InputError(
                    f"{origin.display_name}, line {line_number:,}: this is not a single valid JSON object. "
                    "Fix or remove the line, and write a missing value as null."
                ) from None
        raise InputError(f"{origin.display_name} cannot be read: {summarize_error(error)}. Export it again.") from None


def _parse_standard_json(origin: TableOrigin, data: bytes) -> RawTable:
    types_by_name = _collect_field_types(origin, data)
    dropped_columns = {
        name: NON_SCALAR_REASON for name, types in types_by_name.items() if types and types <= _CONTAINER_TYPES
    }
    schema = {name: _select_dtype(types) for name, types in types_by_name.items() if name not in dropped_columns}
    line_count = data.count(b"\n")
    # A value takes several bytes, so only a file whose rows omit most fields has more cells than bytes.
    sparse_columns = _read_sparse_columns(data, schema) if len(schema) * line_count > len(data) else {}
    schema = {name: dtype for name, dtype in schema.items() if name not in sparse_columns}
    check_shape(origin.display_name, len(schema), line_count)
    frame = pl.scan_ndjson(data, schema=schema).collect() if schema else pl.DataFrame()
    return convert_frame_to_raw_table(origin, frame, dropped_columns, is_sparse=True, sparse_columns=sparse_columns)


def _read_sparse_columns(data: bytes, schema: dict[str, type[pl.DataType]]) -> dict[str, SparseColumn]:
    """Read the fields of `schema` that few rows have, except for its first field, which gives a frame its height."""
    row_count, key_counts = 0, Counter[str]()
    for row in _iter_rows(data):
        row_count += 1
        key_counts.update(row.keys())
    values_by_name: dict[str, dict[int, Any]] = {
        name: {} for name in list(filter(str.strip, schema))[1:] if key_counts[name] < _MAX_SPARSE_DENSITY * row_count
    }
    for row_index, row in enumerate(_iter_rows(data)):
        for name, value in row.items():
            if name in values_by_name and value is not None:
                is_encoded = schema[name] is pl.String and not isinstance(value, str)
                values_by_name[name][row_index] = msgspec.json.encode(value).decode() if is_encoded else value
    return {
        name: SparseColumn(
            pl.Series(list(values), dtype=pl.UInt32), pl.Series(list(values.values()), dtype=schema[name])
        )
        for name, values in values_by_name.items()
    }


def _collect_field_types(origin: TableOrigin, data: bytes) -> dict[str, set[type]]:
    """Return the types of the non-null values of each top-level field. An integer beyond 64 bits counts as `str`.

    Raise an `InputError` that names `origin` as soon as there are too many fields.
    """
    types_by_name: dict[str, set[type]] = {}
    known_types_decoder = _build_known_types_decoder(types_by_name)
    for chunk in _iter_chunks(data):
        with suppress(msgspec.ValidationError):
            known_types_decoder.decode_lines(chunk)
            continue
        for row in _OBJECT_DECODER.decode_lines(chunk):
            for name, value in row.items():
                types = types_by_name.setdefault(name, set())
                if value is not None:
                    types.add(str if type(value) is int and not _MIN_INT64 <= value <= _MAX_INT64 else type(value))
        if len(types_by_name) > MAX_COLUMNS:
            raise InputError(
                f"{origin.display_name} has at least {len(types_by_name):,} top-level fields, and the limit is "
                f"{MAX_COLUMNS:,} columns. Export fewer fields, or move the unused ones into a nested object."
            )
        known_types_decoder = _build_known_types_decoder(types_by_name)
    return types_by_name


def _build_known_types_decoder(types_by_name: dict[str, set[type]]) -> msgspec.json.Decoder[Any]:
    """Build a decoder that raises `ValidationError` for a field or a type that may not be in `types_by_name`.

    It is several times faster than decoding to dictionaries and inspecting each value.
    """
    fields = []
    for index, (name, types) in enumerate(types_by_name.items()):
        # msgspec does not support a field name that JSON escapes.
        if not re.search(r'["\\\x00-\x1f]', name):
            members = (None, *(_Int64 if value_type is int else value_type for value_type in types))
            annotation: Any = msgspec.Raw if str in types else Union[members]  # noqa: UP007
            fields.append((f"field_{index}", annotation, msgspec.field(default=None, name=name)))
    return msgspec.json.Decoder(msgspec.defstruct("Row", fields, forbid_unknown_fields=True, gc=False))


def _select_dtype(types: set[type]) -> type[pl.DataType]:
    if types == {int}:
        return pl.Int64
    return pl.Float64 if types and types <= {int, float} else pl.String


def _iter_rows(data: bytes) -> Iterator[dict[str, Any]]:
    for chunk in _iter_chunks(data):
        yield from _OBJECT_DECODER.decode_lines(chunk)


def _iter_chunks(data: bytes) -> Iterator[memoryview]:
    """Yield `data` in chunks of whole lines."""
    start = 0
    while start < len(data):
        end = data.find(b"\n", start + _CHUNK_BYTES) + 1 or len(data)
        yield memoryview(data)[start:end]
        start = end


def _standardize_token(match: re.Match[bytes]) -> bytes:
    """Convert NaN to null, a number that may be out of range to a string, and a lone surrogate to U+FFFD."""
    token = match[0]
    if not token.startswith(b'"'):
        return b"null" if token == b"NaN" else b'"%b"' % token
    return _ESCAPE_PATTERN.sub(lambda escape: rb"\ufffd" if escape["surrogate"] else escape[0], token)


def _is_json_object(line: str) -> bool:
    try:
        _OBJECT_DECODER.decode(line)
    except _DECODE_ERRORS:
        return False
    return True
