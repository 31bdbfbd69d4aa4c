"""Conversion of a typed data frame to a `RawTable`."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl

from ...detector.privacy.redaction import redact_text
from ..formatting import escape_unprintable
from .files import TableOrigin
from .limits import check_shape
from .raw_table import RawTable, SparseColumn, check_unique_column_names

READ_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError)
NON_SCALAR_REASON = "holds lists, objects or bytes"
UNSUPPORTED_TYPE_REASON = "has an unsupported data type"

_MAX_ERROR_SUMMARY_LENGTH = 200
_MAX_DECIMAL_PRECISION = 38
_UUID_BYTES = 16
_MAX_BINARY_ID_BYTES = 64
_CONTROL_CHARACTER_PATTERN = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]"
# Any other extension type, such as a pandas period, stores values that mean nothing without its metadata.
_TRANSPARENT_EXTENSIONS = ("arrow.uuid", "arrow.bool8")
_UNITS_PER_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}
_MIN_EPOCH_DAY, _MAX_EPOCH_DAY = ((limit - date(1970, 1, 1)).days for limit in (date.min, date.max))


def convert_frame_to_raw_table(
    origin: TableOrigin,
    frame: pl.DataFrame,
    dropped_columns: Mapping[str, str] | None = None,
    *,
    is_sparse: bool = False,
    sparse_columns: Mapping[str, SparseColumn] | None = None,
) -> RawTable:
    """Normalize the names and dtypes of `frame`, and drop its empty rows and its unnamed or non-scalar columns.

    `dropped_columns` has the reason for each column that the caller has already omitted. It and the other
    parameters become the `RawTable` attributes of the same names.
    """
    check_shape(origin.display_name, frame.width, frame.height)
    dropped_columns = dict(dropped_columns or {})
    columns = []
    for column in frame:
        if not column.name.strip():
            dropped_columns[column.name or "(unnamed)"] = "has no name"
        elif reason := get_drop_reason(column.dtype):
            dropped_columns[column.name] = reason
        elif (cells := _normalize_dtype(column.alias("cell"))) is None:
            dropped_columns[column.name] = NON_SCALAR_REASON
        else:
            columns.append(cells.alias(" ".join(column.name.split())))
    sparse_columns = sparse_columns or {}
    check_unique_column_names(origin, (*(column.name for column in columns), *sparse_columns))
    frame = pl.DataFrame(columns)
    if frame.width and all(column.has_nulls() for column in frame):
        has_value = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
        if sparse_columns:
            has_value.scatter(pl.concat(column.row_indices for column in sparse_columns.values()).unique().sort(), True)
            new_indices = has_value.cum_sum() - 1
            sparse_columns = {
                name: SparseColumn(new_indices[column.row_indices], column.cells)
                for name, column in sparse_columns.items()
            }
        frame = frame.filter(has_value)
    sparse_columns = {" ".join(name.split()): column for name, column in sparse_columns.items()}
    return RawTable(origin, frame, dropped_columns, is_sparse=is_sparse, sparse_columns=sparse_columns)


def convert_pandas_frame(frame: Any) -> pl.DataFrame:
    """Convert the pandas `frame` without pyarrow, which `pl.from_pandas` requires for non-numeric columns."""
    columns = []
    for name, column in frame.reset_index(drop=not any(frame.index.names)).items():
        if column.to_numpy().dtype.kind in "fiub":
            columns.append(pl.Series(str(name), column.to_numpy()))
            continue
        cells = [None if is_missing else cell for cell, is_missing in zip(column, column.isna(), strict=True)]
        if set(map(type, cells)) - {type(None)} == {bytes}:
            columns.append(pl.Series(str(name), cells, pl.Binary))
        else:
            columns.append(pl.Series(str(name), [None if cell is None else str(cell) for cell in cells], pl.String))
    return pl.DataFrame(columns)


def get_drop_reason(dtype: pl.DataType) -> str | None:
    """Return why a `RawTable` cannot hold any column of `dtype`, or None."""
    if isinstance(dtype, pl.BaseExtension):
        return None if dtype.ext_name() in _TRANSPARENT_EXTENSIONS else UNSUPPORTED_TYPE_REASON
    if isinstance(dtype, pl.Decimal) and dtype.precision > _MAX_DECIMAL_PRECISION:
        return UNSUPPORTED_TYPE_REASON
    return NON_SCALAR_REASON if dtype.is_nested() or dtype == pl.Object else None


def summarize_error(error: BaseException) -> str:
    """Return the start of the message of `error`, without sensitive values."""
    first_line = redact_text(str(error).partition("\n")[0])
    return escape_unprintable(first_line[:_MAX_ERROR_SUMMARY_LENGTH])


def _normalize_dtype(column: pl.Series) -> pl.Series | None:
    """Cast `column` to one of the dtypes that a `RawTable` allows. Return None if it holds opaque bytes."""
    if isinstance(column.dtype, pl.BaseExtension):
        is_boolean = column.dtype.ext_name() == "arrow.bool8"
        column = column.ext.storage() != 0 if is_boolean else column.ext.storage()
    dtype = column.dtype
    if dtype.is_float():
        return column.cast(pl.Float64)
    if dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128, pl.UInt128):
        return column.cast(pl.Int64)
    if dtype in (pl.Datetime, pl.Date):
        return _format_dates(column)
    if dtype == pl.Duration:
        return column.dt.total_seconds(fractional=True)
    if dtype == pl.Binary:
        return _decode_binary(column)
    return column if dtype == pl.Categorical else column.cast(pl.String)


def _format_dates(column: pl.Series) -> pl.Series:
    """Format the dates or datetimes of `column` as ISO 8601. A database's `infinity` becomes null."""
    dtype, integers = column.dtype, column.to_physical()
    date_format, epoch_days, infinity = "%Y-%m-%d", integers, 2**31 - 1
    if isinstance(dtype, pl.Datetime):
        date_format += "T%H:%M:%S%.f%:z" if dtype.time_zone else "T%H:%M:%S%.f"
        epoch_days, infinity = integers // _UNITS_PER_DAY[dtype.time_unit], 2**63 - 1
        # The integers count from the UTC epoch in every zone, and polars can format only the zones that have a name.
        if dtype.time_zone and not _is_named_time_zone(dtype.time_zone):
            dtype = pl.Datetime(dtype.time_unit, "UTC")
    # Polars panics when it formats a date that is far out of range.
    is_out_of_range = ~epoch_days.is_between(_MIN_EPOCH_DAY, _MAX_EPOCH_DAY).fill_null(True)
    is_infinite = ~integers.is_between(-infinity, infinity, closed="none").fill_null(True)
    text = integers.set(is_out_of_range | is_infinite, None).cast(dtype).dt.to_string(date_format)
    return text.set(is_out_of_range & ~is_infinite, "a date outside the years 1 to 9999")


def _is_named_time_zone(time_zone: str) -> bool:
    try:
        ZoneInfo(time_zone)
    except KeyError, ValueError, OSError:
        return False
    return True


def _decode_binary(column: pl.Series) -> pl.Series | None:
    """Decode `column` as UTF-8 text, or else as UUIDs or hexadecimal ids if its cells have one size."""
    with suppress(pl.exceptions.ComputeError, pl.exceptions.InvalidOperationError):
        text = column.cast(pl.String)
        if not text.str.contains(_CONTROL_CHARACTER_PATTERN).any():
            return text
    sizes = column.bin.size().drop_nulls().unique().to_list()
    if len(sizes) > 1 or sizes[0] > _MAX_BINARY_ID_BYTES:
        return None
    digits = column.bin.encode("hex")
    if sizes[0] != _UUID_BYTES:
        return digits
    return digits.str.replace("^(.{8})(.{4})(.{4})(.{4})", "${1}-${2}-${3}-${4}-")
