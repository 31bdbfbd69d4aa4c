"""Reader for Parquet."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from ...detector.errors import InputError
from .files import TableOrigin
from .frames import READ_ERRORS, UNSUPPORTED_TYPE_REASON, convert_frame_to_raw_table, get_drop_reason, summarize_error
from .limits import check_shape
from .parquet_footer import ParquetFooter
from .raw_table import RawTable

_ARROW_SCHEMA_KEY = b"ARROW:schema"
_TIME_ZONE_VARIABLE = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"


def read_parquet(origin: TableOrigin, data: bytes) -> RawTable:
    """Parse `data`, the content of `origin`, without decoding the columns that a `RawTable` cannot hold."""
    try:
        footer = ParquetFooter(data)
        with _accept_any_time_zone():
            lazy_frame = _scan_parquet(footer.remove_unsupported_annotations(), footer.int96_columns)
            schema = lazy_frame.collect_schema()
            check_shape(origin.display_name, len(schema), lazy_frame.select(pl.len()).collect().item())
            dropped_columns = dict.fromkeys(sorted(footer.unsupported_columns), UNSUPPORTED_TYPE_REASON)
            dropped_columns |= {name: reason for name, dtype in schema.items() if (reason := get_drop_reason(dtype))}
            # Selection by index, because polars might interpret a name as a regular expression.
            indices = [index for index, name in enumerate(schema) if name not in dropped_columns]
            frame = lazy_frame.select(pl.nth(indices)).collect()
            return convert_frame_to_raw_table(origin, frame, dropped_columns)
    except (*READ_ERRORS, ValueError) as error:
        raise InputError(
            f"{origin.display_name} is a corrupt Parquet file: {summarize_error(error)}. Copy or export it again."
        ) from None


def _scan_parquet(data: bytes, int96_columns: set[str]) -> pl.LazyFrame:
    """Scan `data`, reading `int96_columns` as UTC unless an embedded Arrow schema gives their type."""
    lazy_frame = pl.scan_parquet(io.BytesIO(data))
    has_arrow_schema = _ARROW_SCHEMA_KEY.decode() in pl.read_parquet_metadata(io.BytesIO(data))
    try:
        schema = lazy_frame.collect_schema()
    except pl.exceptions.PanicException:
        if not has_arrow_schema:
            raise
        # The Arrow schema has a type that polars lacks, such as a list view. Renaming its key selects the Parquet one.
        return _scan_parquet(_ARROW_SCHEMA_KEY.lower().join(data.rsplit(_ARROW_SCHEMA_KEY, 1)), int96_columns)
    if has_arrow_schema or not int96_columns:
        return lazy_frame
    # Spark, Hive and Trino store UTC instants as INT96. Nanoseconds would overflow outside the years 1678 to 2261.
    indices = [index for index, name in enumerate(schema) if name in int96_columns and schema[name] == pl.Datetime]
    dtypes = {name: pl.Datetime("us") if index in indices else schema[name] for index, name in enumerate(schema)}
    cast_options = pl.ScanCastOptions(datetime_cast="nanosecond-downcast")
    lazy_frame = pl.scan_parquet(io.BytesIO(data), schema=dtypes, cast_options=cast_options)
    return lazy_frame.with_columns(pl.nth(indices).dt.replace_time_zone("UTC"))


@contextmanager
def _accept_any_time_zone() -> Iterator[None]:
    """Disable the check that makes polars panic on a zone outside the IANA database, such as `+05:30`."""
    previous_value = os.environ.get(_TIME_ZONE_VARIABLE)
    os.environ[_TIME_ZONE_VARIABLE] = "1"
    try:
        yield
    finally:
        if previous_value is None:
            os.environ.pop(_TIME_ZONE_VARIABLE, None)
        else:
            os.environ[_TIME_ZONE_VARIABLE] = previous_value
