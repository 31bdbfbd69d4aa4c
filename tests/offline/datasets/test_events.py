"""A worker parses the same values from a replayed file as `load_for_model` does from the file."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fraudline.detector.schema import Field, Schema
from fraudline.detector.serialization.json import JsonDeserializer
from fraudline.offline.datasets.events import load_events
from fraudline.offline.datasets.loader import load_for_model, load_for_training
from fraudline.offline.datasets.synthetic import write_synthetic_transactions
from fraudline.offline.io.options import TableOptions
from tests.support.tables import (
    add_column,
    format_csv,
    get_error_message,
    make_export,
    replace_cell,
    save_table,
    transform_columns,
)

DATES = st.datetimes(datetime(2001, 10, 1), datetime(2036, 1, 1))  # noqa: DTZ001
AMOUNTS = st.floats(-1e38, 1e38)
TIME_STRATEGIES = [
    DATES.map(datetime.isoformat),
    DATES.map(lambda date: f"{date.isoformat()}+05:30"),
    DATES.map(lambda date: f"{date:%d %b %Y %H:%M}"),
    DATES.map(lambda date: f"{date:%Y%m%d}"),
    st.sampled_from(["2024-03-31 02:30:00", "2024-10-27 02:30:00", "2024-10-27T02:30:00Z"]),
    st.integers(1_700_000_000_000, 1_800_000_000_000),
    st.integers(1_700_000_000 * 10**9, 1_800_000_000 * 10**9),
    st.integers(0, 30_000),
]
CELL_STRATEGIES = [
    AMOUNTS,
    st.floats(-1e6, 1e6).map(lambda number: f"{number:,.2f}".translate({ord(","): ".", ord("."): ","})),
    st.integers(-(2**63), 2**63),
    st.sampled_from(["TRUE", "false", "True"]),
    st.sampled_from(["Y", "n"]),
    st.sampled_from(["007", "7", "7.0", "1.50", "NULL"]),
    st.sampled_from(["a", " a ", "é", 'q"', "true", "NA", "x;y"]),
    st.just("NA") | st.integers(0, 9),
    *TIME_STRATEGIES,
]


@st.composite
def generate_table(draw):
    row_count = draw(st.integers(2, 12))
    strategies = {"time": draw(st.sampled_from(TIME_STRATEGIES)), "amount": AMOUNTS}
    for column_name in ("Some Thing", "opened_at", "other"):
        strategies[column_name] = draw(st.sampled_from(CELL_STRATEGIES)) | st.just("")
    columns = [draw(st.lists(strategy, min_size=row_count, max_size=row_count)) for strategy in strategies.values()]
    return [[*strategies, "fraud"], *([*row, 0] for row in zip(*columns, strict=True))]


def encode_records(events):
    return events.frame.write_ndjson().encode().splitlines()


def deserialize_event(schema, **event):
    return JsonDeserializer(schema).deserialize([json.dumps(event).encode()])


def assert_events_match_dataset(path, schema, options=None):
    dataset = load_for_model(path, schema, options).dataset
    time_order = np.arange(len(dataset)) if dataset.times is None else np.argsort(dataset.times, kind="stable")
    events_for_model = load_events(path, options, schema)
    assert events_for_model.ids.to_list() == dataset.ids[time_order].to_list()
    assert np.array_equal(events_for_model.labels, dataset.labels[time_order])
    for events in (events_for_model, load_events(path, options, None)):
        batch = JsonDeserializer(schema).deserialize(encode_records(events))
        assert not batch.rejected
        row_indices = [dataset.ids.index_of(event_id) for event_id in events.ids]
        assert np.array_equal(batch.values, dataset.values[row_indices], equal_nan=True)


@settings(max_examples=40)
@given(generate_table(), st.sampled_from([None, "Europe/Paris"]))
def test_events_of_generated_table_match_its_dataset(tmp_path_factory, table, timezone):
    path = save_table(tmp_path_factory.getbasetemp(), format_csv(table, delimiter="\t"), "generated.tsv")
    assert_events_match_dataset(path, load_for_training(path, TableOptions(timezone=timezone)).dataset.schema)


@pytest.mark.parametrize("filename", ["wide.csv", "wide.parquet", "wide.jsonl"])
def test_events_of_later_day_of_wide_table_match_its_dataset(filename, tmp_path):
    write_synthetic_transactions(path := tmp_path / filename, 600, wide=True)
    schema = load_for_training(path, TableOptions(day="1")).dataset.schema
    assert_events_match_dataset(path, schema, TableOptions(day="2"))


def test_events_of_home_credit_match_its_dataset(home_credit):
    options = TableOptions(label="TARGET", id="SK_ID_CURR")
    assert_events_match_dataset(home_credit, load_for_training(home_credit, options).dataset.schema, options)


def test_event_has_json_types_and_no_label(tmp_path):
    text = "id;Time;Amount;zip;vip;card;note;Class\n02;01.03.2024 10:00;1.234,50;0150;TRUE;4111111111111111123;;1\n"
    events = load_events(save_table(tmp_path, text), TableOptions(timezone="Europe/Oslo"))
    assert json.loads(encode_records(events)[0]) == {
        "id": "02",
        "Time": "2024-03-01T09:00:00+00:00",
        "Amount": 1234.5,
        "zip": "0150",
        "vip": True,
        "card": "4111111111111111123",
        "note": None,
    }
    assert events.labels.tolist() == [1]


def test_naive_dates_get_no_offset_without_timezone(tmp_path):
    path = save_table(tmp_path, "Time,Amount\n2024-03-01 10:00,1.5\n2024-03-01T11,2.5\n2024-03-01 13:00+01,3.5\n")
    expected = ["2024-03-01T10:00:00", "2024-03-01T11:00:00", "2024-03-01T12:00:00+00:00"]
    assert load_events(path).frame["Time"].to_list() == expected


def test_events_are_sorted_by_time_and_then_by_row(tmp_path):
    events = load_events(save_table(tmp_path, "Time,Amount\n9,1.5\n3,2.5\n9,3.5\n3,4.5\n"))
    assert events.frame["id"].to_list() == ["export-2", "export-4", "export-1", "export-3"]
    assert events.times.tolist() == [3, 3, 9, 9]


def test_events_have_schema_names_and_extra_columns_but_no_label(tmp_path):
    table = add_column(make_export(), "token", lambda row_index, _: f"00{row_index}")
    table[0][table[0].index("is_fraud")] = "outcome"
    schema = load_for_training(save_table(tmp_path, table), TableOptions(label="outcome")).dataset.schema
    uppercase_path = save_table(tmp_path, [[name.upper() for name in table[0]], *table[1:]])
    frame = load_events(uppercase_path, None, schema).frame
    assert frame.columns == ["transaction_id", *schema.names, "TOKEN"]
    assert frame["TOKEN"][1] == "001"


@pytest.mark.parametrize("column_name", ["label", "Class"])
def test_unused_column_with_conventional_label_name_is_not_sent(column_name, tmp_path):
    path = save_table(tmp_path, add_column(make_export(), column_name, lambda _, is_fraud: int(is_fraud)))
    schema = load_for_training(path, TableOptions(ignore=(column_name,))).dataset.schema
    assert not {column_name, "is_fraud"} & set(load_events(path, None, schema).frame.columns)


def test_label_values_are_not_parsed_if_labelled_is_false(tmp_path):
    path = save_table(tmp_path, transform_columns(make_export(), is_fraud={"0": "good", "1": "bad"}.get))
    assert "is_fraud" not in load_events(path, labelled=False).frame.columns


def test_invalid_cell_is_an_error_unless_bad_rows_are_skipped(tmp_path):
    path = save_table(tmp_path, replace_cell(make_export(), 3, "amount", "oops"))
    assert "row 3: 'amount' is 'oops'" in get_error_message(load_events, path)
    assert len(load_events(path, TableOptions(skip_bad_rows=True)).frame) == 119


def test_events_in_training_date_format_match_dataset(tmp_path):
    table = transform_columns(make_export(), timestamp=lambda cell: f"{datetime.fromisoformat(cell):%m/%d/%Y %I:%M %p}")
    dataset = load_for_training(save_table(tmp_path, table), TableOptions(timezone="America/Chicago")).dataset
    records = [json.dumps(dict(zip(table[0], row, strict=True))).encode() for row in table[1:]]
    assert np.array_equal(JsonDeserializer(dataset.schema).deserialize(records).values, dataset.values, equal_nan=True)


@pytest.mark.parametrize(
    ("training_format", "cell", "expected_date"),
    [
        ("%Y%m%d%H%M%S", "1709294400", "2024-03-01 12:00"),
        ("%Y%m%d%H%M%S", "1709294400000", "2024-03-01 12:00"),
        ("%Y-%m-%d", "20240301", "2024-03-01"),
        ("%Y-%m-%d", "20240301100000", "2024-03-01 10:00"),
        ("%d/%m/%y", "13/02/39", "2039-02-13"),
        ("%d/%m/%y", "13/02/55", "1955-02-13"),
        ("%d/%m/%y", "13/02/69", "1969-02-13"),
        ("%d %b %Y", "13 Sept 2024", "2024-09-13"),
        ("%d/%m/%Y %H:%M:%S%z", "13/02/2024 10:00:00+01", "2024-02-13 09:00"),
    ],
)
def test_date_has_same_value_in_file_and_event(training_format, cell, expected_date, tmp_path):
    schema = Schema((Field("opened", "timestamp", date_format=training_format), Field("amount", "amount")))
    dataset = load_for_model(save_table(tmp_path, [["opened", "amount"], [cell, 1.5]]), schema).dataset
    expected = [[datetime.fromisoformat(expected_date).replace(tzinfo=UTC).timestamp(), 1.5]]
    assert deserialize_event(schema, opened=cell, amount=1.5).values.tolist() == dataset.values.tolist() == expected


def test_date_out_of_range_is_rejected_in_file_and_event(tmp_path):
    schema = Schema((Field("opened", "timestamp", date_format="%Y-%m-%d"), Field("amount", "amount")))
    path = save_table(tmp_path, "opened,amount\n8999-12-31,1.5\n")
    assert "outside the years" in get_error_message(load_for_model, path, schema)
    assert deserialize_event(schema, opened="8999-12-31", amount=1.5).rejected[0].cause == "out-of-range"


@pytest.mark.parametrize(
    ("cell", "expected"),
    [("NULL", np.nan), ("NaN", np.nan), ("null", 1), ("NA", np.nan), ("OSLO", 0), ("ab", 2), ("AB", 3), ("Ab", -1)],
)
def test_category_has_same_value_in_file_and_event(cell, expected, tmp_path):
    city = Field("city", "category", optional=True, categories=("Oslo", "null", "ab", "AB"))
    schema = Schema((city, Field("amount", "amount")))
    file_values = load_for_model(save_table(tmp_path, f"city,amount\n{cell},1.5\n"), schema).dataset.values
    event_values = deserialize_event(schema, city=cell, amount=1.5).values
    np.testing.assert_equal([file_values, event_values], [[[expected, 1.5]]] * 2)


def test_in_time_order_sorts_rows_for_schema_without_time(tmp_path):
    path = save_table(tmp_path, "Time,Amount\n9,1.5\n3,2.5\n5,3.5\n")
    schema = Schema((Field("Amount", "amount"),))
    assert load_events(path, TableOptions(in_time_order=True), schema).row_indices.tolist() == [1, 2, 0]


def test_nested_optional_field_is_an_error_instead_of_missing(tmp_path):
    schema = Schema((Field("age", "number", optional=True), Field("amount", "amount")))
    path = save_table(tmp_path, '{"age": {"years": 3}, "amount": 1.5}\n', "rows.jsonl")
    assert "holds lists, objects or bytes" in get_error_message(load_for_model, path, schema)
