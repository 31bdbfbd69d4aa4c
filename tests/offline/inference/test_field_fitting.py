from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from fraudline.detector.field_types.time_units import get_year
from fraudline.offline.datasets.loader import load_for_model, load_for_training
from fraudline.offline.io.options import TableOptions
from tests.support.tables import (
    add_column,
    get_error_message,
    get_field,
    get_values,
    make_export,
    make_noise,
    replace_cell,
    save_table,
    transform_columns,
)


def load_table(directory, table):
    return load_for_training(save_table(directory, table)).dataset


def convert_to_unix_time(cell, units_per_second=1):
    return str(int(datetime.fromisoformat(cell).replace(tzinfo=UTC).timestamp()) * units_per_second)


def make_birth_date(row_index):
    return datetime(1950, 1, 5, tzinfo=UTC) + timedelta(days=180 * make_noise(row_index))


@pytest.mark.parametrize(("unit", "units_per_second"), [("s", 1), ("ms", 10**3), ("us", 10**6), ("ns", 10**9)])
def test_numeric_time_stores_its_unit_and_rejects_another(unit, units_per_second, tmp_path):
    table = transform_columns(make_export(), timestamp=lambda cell: convert_to_unix_time(cell, units_per_second))
    dataset = load_table(tmp_path, table)
    field = get_field(dataset, "timestamp")
    assert (field.time_units, *map(get_year, field.time_range)) == ((unit,), 2004, 2100)
    path = save_table(tmp_path, replace_cell(table, 3, "timestamp", "1709294400" + "000" * (unit == "s")))
    message = get_error_message(load_for_model, path, dataset.schema)
    assert "row 3: 'timestamp'" in message
    assert "seconds, as in training" in message


def test_every_unit_of_the_training_rows_is_accepted(tmp_path):
    table = transform_columns(make_export(), timestamp=convert_to_unix_time)
    dataset = load_table(tmp_path, replace_cell(table, 1, "timestamp", "1709251200000"))
    assert get_field(dataset, "timestamp").time_units == ("s", "ms")
    assert dataset.times[0] == 1709251200


def test_birth_dates_in_milliseconds_have_one_unit(tmp_path):
    table = add_column(make_export(), "birth_date", lambda index, _: int(make_birth_date(index).timestamp()) * 1000)
    expected = [make_birth_date(index).timestamp() for index in range(len(table) - 1)]
    assert get_values(load_table(tmp_path, table), "birth_date").tolist() == expected


def test_seconds_from_a_start_may_be_zero(tmp_path):
    table = transform_columns(make_export(), timestamp=lambda cell: str(int(convert_to_unix_time(cell)) - 1709251200))
    assert load_table(tmp_path, table).times[:2].tolist() == [0, 217 * 60]


@pytest.mark.parametrize("cell", ["0", "1970-01-01T00:00:00", "0001-01-01T00:00:00Z"])
def test_placeholder_time_is_a_bad_row_and_not_the_first_day(cell, tmp_path):
    path = save_table(tmp_path, replace_cell(make_export(), 3, "timestamp", cell))
    assert f"'timestamp' is '{cell}', which is a placeholder" in get_error_message(load_for_training, path)
    assert len(load_for_training(path, TableOptions(day="1-2", skip_bad_rows=True)).dataset) == 13


@pytest.mark.parametrize("placeholder", ["9999-12-31", "0000-00-00", "1900-01-01", "1970-01-01", "infinity"])
def test_frequent_placeholder_date_is_missing_in_training(placeholder, tmp_path):
    def make_cell(row_index, _):
        return placeholder if row_index % 5 else f"{1980 + make_noise(row_index) % 40}-05-17"

    dataset = load_table(tmp_path, add_column(make_export(), "upgraded", make_cell))
    assert get_field(dataset, "upgraded").kind == "timestamp"
    assert np.isnan(get_values(dataset, "upgraded")).tolist() == [index % 5 > 0 for index in range(120)]


def test_category_stores_missing_words_and_code_width(tmp_path):
    dataset = load_table(tmp_path, replace_cell(make_export(), 3, "risk", "NA"))
    city, postcode = get_field(dataset, "city"), get_field(dataset, "postcode")
    assert (city.missing_words, city.code_width, postcode.code_width) == (("NA",), 0, 5)


def test_date_order_of_training_is_not_overridden_by_another_row(tmp_path):
    table = transform_columns(make_export(), timestamp=lambda cell: f"{datetime.fromisoformat(cell):%d/%m/%Y %H:%M}")
    dataset = load_table(tmp_path, table)
    table = transform_columns(make_export(), timestamp=lambda cell: f"{datetime.fromisoformat(cell):%m/%d/%Y %H:%M}")
    path = save_table(tmp_path, table)
    assert "date_order='mdy'" in get_error_message(load_for_model, path, dataset.schema)
    times = load_for_model(path, dataset.schema, TableOptions(date_order="mdy")).dataset.times
    assert np.array_equal(times, dataset.times)
