"""Conversion of file content in any supported format, or of a data frame, to a `RawTable`."""

import codecs
import re
from collections.abc import Callable

import polars as pl

from ...detector.errors import InputError
from ...detector.schema import normalize_name
from .delimited import read_delimited
from .files import FileContent, TableOrigin
from .json_lines import read_json_lines
from .options import DecimalMark
from .parquet import read_parquet
from .raw_table import RawTable

_PARQUET_MAGIC = b"PAR1"
_FORMAT_DETECTION_BYTES = 4096
# JSON after a comment or a code fence also matches, so that the error message names that line as the cause.
_JSON_START_PATTERN = re.compile(rb'\s*(?:(?://|#|```)[^\n]*\n\s*)?(?P<array_start>\[\s*)?\{\s*["}]')


def read_raw_table(
    origin: TableOrigin, data: FileContent, is_text_column: Callable[[str], bool], decimal_mark: DecimalMark | None
) -> RawTable:
    """Detect the format of `data` and parse it. Raise an `InputError` that names `origin` if it is invalid.

    `is_text_column` and `decimal_mark` apply only to delimited text; see `read_delimited`.
    """
    raw_table = _parse_content(origin, data, is_text_column, decimal_mark)
    _add_partition_columns(raw_table)
    return raw_table


def _parse_content(
    origin: TableOrigin, data: FileContent, is_text_column: Callable[[str], bool], decimal_mark: DecimalMark | None
) -> RawTable:
    if data[:4] == _PARQUET_MAGIC:
        return read_parquet(origin, bytes(data))
    # A file of only whitespace and a byte-order mark is also empty.
    if not re.search(rb"[^\s\xef\xbb\xbf]", data):
        raise InputError(f"{origin.display_name} is empty. Export it again.")
    json_match = _JSON_START_PATTERN.match(data[:_FORMAT_DETECTION_BYTES].removeprefix(codecs.BOM_UTF8))
    if json_match and json_match["array_start"]:
        raise InputError(f"{origin.display_name} is a JSON array. Save it as JSON Lines, with one object per line.")
    try:
        if json_match:
            return read_json_lines(origin, bytes(data))
        return read_delimited(origin, data, is_text_column, decimal_mark)
    except UnicodeDecodeError:
        raise InputError(f"{origin.display_name} is not UTF-8 text. Save it as UTF-8 (in Excel, CSV UTF-8).") from None


def _add_partition_columns(raw_table: RawTable) -> None:
    """Append the partition columns of the origin of `raw_table` as text, except for those that the file has itself."""
    frame = raw_table.frame
    existing_keys = set(map(normalize_name, (*frame.columns, *raw_table.sparse_columns)))
    for name, value in raw_table.origin.partition_values.items():
        if (key := normalize_name(name)) and key not in existing_keys and frame.width:
            existing_keys.add(key)
            frame.insert_column(frame.width, pl.repeat(value, frame.height, dtype=pl.String, eager=True).alias(name))
