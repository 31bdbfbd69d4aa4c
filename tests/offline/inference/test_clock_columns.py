"""Separate date and clock columns, which files and events both join into one time."""

import json
from datetime import datetime

import numpy as np
import pytest

from fraudline.detector.serialization.json import JsonDeserializer
from fraudline.detector.serialization.schema_adapter import SchemaAdapter
from fraudline.offline.datasets.events import load_events
from fraudline.offline.datasets.loader import load_for_model, load_for_training
from fraudline.offline.io.options import TableOptions
from tests.support.tables import add_column, get_error_message, make_export, replace_cell, save_table

# Row 0 is at local midnight, and row 20 at midnight UTC.
TIMEZONE = "Europe/Paris"
TABLE = replace_cell(make_export(), 21, "timestamp", "2024-03-04T01:00:00")
TIMES = [datetime.fromisoformat(row[1]) for row in TABLE[1:]]


def split_times(date_name="Date", date_format="%Y-%m-%d", clock_name="Time", clock_format="%H:%M:%S"):
    """Return `TABLE` with a date column and a clock column in place of its timestamp."""
    table = add_column([[row[0], *row[2:]] for row in TABLE], date_name, lambda i, _: TIMES[i].strftime(date_format))
    return add_column(table, clock_name, lambda i, _: TIMES[i].strftime(clock_format))


def load_dataset(directory, table, **options):
    return load_for_training(save_table(directory, table), TableOptions(timezone=TIMEZONE, **options)).dataset


def encode_events(table):
    header, *rows = table
    return [json.dumps(dict(zip(header, row, strict=True))).encode() for row in rows]


@pytest.mark.parametrize(
    "split_arguments",
    [
        ("Date", "%Y-%m-%d", "Time", "%H:%M:%S"),
        ("txn_date", "%m/%d/%Y", "txn_time", "%-I:%M %p"),
        ("Datum", "%d.%m.%Y", "Uhrzeit", "%H:%M"),
        ("date", "%d %b %Y", "auth_time", "%H.%M.%S"),
        ("date", "%Y-%m-%d 00:00:00", "time", "1899-12-30 %H:%M:%S"),
        ("TRANS_DATE", "%Y%m%d", "TRANS_TIME", "%H%M%S"),
        ("TRANS_DATE", "%Y%m%d", "TRANS_TIME", "%-H%M"),
    ],
)
def test_date_and_clock_give_the_same_times_in_files_events_and_replays(split_arguments, tmp_path):
    expected_values = load_dataset(tmp_path, TABLE).values
    table = split_times(*split_arguments)
    dataset = load_dataset(tmp_path, table)
    assert np.array_equal(dataset.values, np.roll(expected_values, -1, axis=1), equal_nan=True)

    path, schema = save_table(tmp_path, table), dataset.schema
    assert np.array_equal(load_for_model(path, schema).dataset.times, dataset.times)
    replays = [
        load_events(path, schema=replay_schema).frame.write_ndjson().encode() for replay_schema in (schema, None)
    ]
    uppercase_table = [[name.upper() for name in table[0]], *table[1:]]
    for records in (encode_events(table), encode_events(uppercase_table), *map(bytes.splitlines, replays)):
        values = JsonDeserializer(schema).deserialize(records).values
        assert np.array_equal(values[:, schema.time_column], dataset.times)


@pytest.mark.parametrize(
    ("clock", "expected_cause"), [("", "null-field"), ("25:00", "wrong-type"), (None, "missing-field")]
)
def test_row_without_a_valid_clock_is_rejected_by_name(clock, expected_cause, tmp_path):
    table = split_times()
    schema = load_dataset(tmp_path, table).schema
    table = [row[:-1] for row in table] if clock is None else replace_cell(table, 1, "Time", clock)
    assert "row 1: 'Time'" in get_error_message(load_for_model, save_table(tmp_path, table), schema)
    error = JsonDeserializer(schema).deserialize(encode_events(table)).rejected[0]
    assert (error.cause, error.field) == (expected_cause, "Time")


def test_date_with_its_own_clock_needs_no_clock_column(tmp_path):
    dataset = load_dataset(tmp_path, split_times())
    table = [row[:-1] for row in split_times(date_format="%Y-%m-%dT%H:%M:%S")]
    assert np.array_equal(load_for_model(save_table(tmp_path, table), dataset.schema).dataset.times, dataset.times)
    values = JsonDeserializer(dataset.schema).deserialize(encode_events(table)).values
    assert np.array_equal(values, dataset.values, equal_nan=True)


def test_shadow_model_joins_the_clock_that_the_primary_model_ignores(tmp_path):
    primary, shadow = load_dataset(tmp_path, split_times(), ignore=("Time",)), load_dataset(tmp_path, split_times())
    adapter = SchemaAdapter(primary.schema, shadow.schema)
    batch = JsonDeserializer(primary.schema, adapter.context_names).deserialize(encode_events(split_times()))
    assert np.array_equal(batch.values, primary.values, equal_nan=True)
    assert np.array_equal(adapter.convert_batch(batch)[0], shadow.values, equal_nan=True)


def test_clock_is_paired_with_the_date_of_the_same_event(tmp_path):
    expected_times = load_dataset(tmp_path, TABLE).times
    table = add_column(split_times("sale_date", clock_name="sale_time"), "signup_date", lambda *_: "2020-01-01")
    table = add_column(table, "signup_time", lambda index, _: f"{index % 24}:15")
    for options in ({}, {"time": "sale_time"}, {"time": "sale_date"}):
        assert np.array_equal(load_dataset(tmp_path, table, **options).times, expected_times)


@pytest.mark.parametrize("clock_name", ["session_duration", "store_opening_time"])
def test_unrelated_clock_is_not_joined(clock_name, tmp_path):
    schema = load_dataset(tmp_path, split_times(clock_name=clock_name)).schema
    assert schema.fields[schema.time_column].clock is None


def test_ambiguous_clock_columns_are_rejected(tmp_path):
    table = add_column(split_times(clock_name="local_time"), "utc_time", lambda index, _: f"{index % 24}:15")
    assert "any of 'local_time'" in get_error_message(load_dataset, tmp_path, table)
