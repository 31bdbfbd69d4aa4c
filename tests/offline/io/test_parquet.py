"""Parquet types that Spark, DuckDB, Arrow and pandas write."""

import base64
import io
import os
import uuid
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest

from fraudline.offline.io.files import TableOrigin
from fraudline.offline.io.parquet import read_parquet
from tests.support.tables import get_error_message

ORIGIN = TableOrigin("export.parquet", "export.parquet")
# Polars cannot write these types. The first file is from pyarrow, without an Arrow schema, and the second from DuckDB.
INT96_FILE = (Path(__file__).parent / "data/int96.parquet").read_bytes()
INTERVAL_AND_VARIANT_FILE = (Path(__file__).parent / "data/interval-and-variant.parquet").read_bytes()
TIME = datetime(2024, 3, 1, 10, tzinfo=UTC)
UUID = uuid.UUID("21636369-8b52-4b4a-97b7-50923ceb3ffd")


def write_parquet(cells):
    buffer = io.BytesIO()
    pl.DataFrame({"amount": 1.5, "cell": cells}).write_parquet(buffer)
    return buffer.getvalue()


def read_cells(data):
    return read_parquet(ORIGIN, data).frame["cell"].to_list()


@pytest.mark.parametrize(
    ("cells", "expected_cells"),
    [
        ([UUID.bytes, None], [str(UUID), None]),
        ([uuid.UUID(int=1).bytes], [str(uuid.UUID(int=1))]),
        ([b"sixteen letters.", "café".encode()], ["sixteen letters.", "café"]),
        ([b"\xff\x00\x01"], ["ff0001"]),
        (pl.Series([None], dtype=pl.Binary), [None]),
        (pl.Series([0, 1], dtype=pl.Int8).ext.to(pl.Extension("arrow.bool8", pl.Int8)), ["false", "true"]),
        (pl.Series([0, 2**31 - 1, 2**30]).cast(pl.Date), ["1970-01-01", None, "a date outside the years 1 to 9999"]),
        (pl.Series([0, 2**63 - 1, -(2**63) + 1]).cast(pl.Datetime("us")), ["1970-01-01T00:00:00", None, None]),
    ],
)
def test_typed_cells_are_read_as_text(cells, expected_cells):
    assert read_cells(write_parquet(cells)) == expected_cells


@pytest.mark.parametrize(
    "cells",
    [
        pl.Series([650]).ext.to(pl.Extension("pandas.period", pl.Int64, '{"freq": "M"}')),
        pl.Series([{"a": [1]}]),
        pl.Series([b"\xff" * 100]),
    ],
    ids=["period", "struct", "blob"],
)
def test_unsupported_column_is_dropped_and_listed(cells):
    raw_table = read_parquet(ORIGIN, write_parquet(cells))
    assert (raw_table.frame.to_dicts(), list(raw_table.dropped_columns)) == ([{"amount": 1.5}], ["cell"])


@pytest.mark.parametrize("offset", ["+05:30", "-03:30", "-13:00", "+01:00"])
def test_fixed_offset_keeps_the_instant(offset, capfd):
    # Polars cannot write a fixed offset, so it replaces a zone name of the same length in the Arrow schema.
    data = write_parquet(pl.Series([TIME]).dt.convert_time_zone("Israel"))
    arrow_schema = pl.read_parquet_metadata(io.BytesIO(data))["ARROW:schema"].encode()
    edited_schema = base64.b64encode(base64.b64decode(arrow_schema).replace(b"Israel", offset.encode()))
    assert edited_schema != arrow_schema
    assert list(map(datetime.fromisoformat, read_cells(data.replace(arrow_schema, edited_schema)))) == [TIME]
    assert capfd.readouterr().err == ""
    assert "POLARS_IGNORE_TIMEZONE_PARSE_ERROR" not in os.environ


def test_int96_is_read_as_utc_in_any_year():
    assert read_cells(INT96_FILE) == [TIME.isoformat(), "9999-12-31T00:00:00+00:00"]


def test_interval_and_variant_columns_are_dropped_and_listed():
    raw_table = read_parquet(ORIGIN, INTERVAL_AND_VARIANT_FILE)
    assert (raw_table.frame.to_dicts(), set(raw_table.dropped_columns)) == ([{"n": 7}], {"i", "v"})


@pytest.mark.parametrize("footer", [b"", b"\x15", b"\x29\xfc\xff\xff\x7f", b"\x1c" * 5000, b"\x29\x2c\x00\x00"])
def test_invalid_footer_is_reported_as_corrupt(footer):
    data = b"PAR1" + footer + len(footer).to_bytes(4, "little") + b"PAR1"
    assert "export.parquet is a corrupt Parquet file" in get_error_message(read_parquet, ORIGIN, data)
