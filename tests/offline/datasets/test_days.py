"""Parsing of the time column, time zones, and the `day` option."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from fraudline.offline.datasets.loader import load_for_model, load_for_training
from fraudline.offline.io.options import TableOptions
from tests.support.tables import get_error_message, save_table

UNSORTED_TIMES = ["2024-03-02T23:30:00Z", "2024-03-01T02:00:00Z", "2024-03-02T00:00:00Z", "2024-03-05T12:00:00Z"]


def save_times(directory, times):
    """Save a table with one row for each of `times`, whose id is its index."""
    rows = ([index, time, 1.5, index % 2] for index, time in enumerate(times))
    return save_table(directory, [["id", "time", "amount", "fraud"], *rows])


def load_ids(path, **options):
    return [int(row_id) for row_id in load_for_training(path, TableOptions(**options)).dataset.ids]


def load_dates(path, **options):
    times = load_for_training(path, TableOptions(**options)).dataset.times
    return [f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d}" for time in times]


@pytest.mark.parametrize(
    ("day_range", "expected_ids"),
    [("1", [1]), ("2", [0, 2]), ("2-5", [0, 2, 3]), ("2024-03-05", [3]), ("2024-03-01..2024-03-03", [0, 1, 2])],
)
def test_days_are_numbered_from_the_earliest_regardless_of_row_order(day_range, expected_ids, tmp_path):
    assert load_ids(save_times(tmp_path, UNSORTED_TIMES), day=day_range) == expected_ids


def test_result_describes_the_selected_range_and_its_days(tmp_path):
    result = load_for_training(save_times(tmp_path, UNSORTED_TIMES), TableOptions(day="2"))
    expected_description = "Selected day 2 (2024-03-02, UTC): 2 rows, from 2024-03-02 00:00:00 to 2024-03-02 23:30:00."
    assert result.range_description == expected_description
    assert (result.days.day_numbers.tolist(), result.days.format_day(2)) == ([2, 2], "2024-03-02")
    assert result.days.get_start_time(2) == datetime(2024, 3, 2, tzinfo=UTC).timestamp()


def test_timezone_determines_day_boundaries(tmp_path):
    path = save_times(tmp_path, UNSORTED_TIMES)
    assert load_ids(path, day="2024-03-03", timezone="europe/paris") == [0]
    assert load_ids(path, day="2024-02-29", timezone="America/New_York") == [1]
    assert "Europe/Paris" in get_error_message(load_ids, path, timezone="localtime")


def test_naive_timestamps_use_the_model_timezone_across_dst_transitions(tmp_path):
    local_times = ["2024-03-31T02:30:00", "2024-07-01T12:00:00", "2024-10-27T02:30:00"]
    path = save_times(tmp_path, local_times)
    schema = load_for_training(path, TableOptions(timezone="Europe/Paris")).dataset.schema
    tzinfo = ZoneInfo("Europe/Paris")
    expected_times = [datetime.fromisoformat(text).replace(tzinfo=tzinfo).timestamp() for text in local_times]
    assert load_for_model(path, schema).dataset.times.tolist() == expected_times


def test_relative_times_have_day_numbers_but_no_dates(tmp_path):
    path = save_times(tmp_path, [86_400, 172_799.5, 172_800])
    assert load_ids(path, day="1", timezone="Asia/Tokyo") == [0, 1]
    assert "have no dates" in get_error_message(load_ids, path, day="2024-03-01")


@pytest.mark.parametrize("day_range", ["0", "3", "6", "1-30", "2024-02-29"])
def test_error_for_an_absent_day_lists_the_available_days(day_range, tmp_path):
    message = get_error_message(load_ids, save_times(tmp_path, UNSORTED_TIMES), day=day_range)
    assert "It has days 1-2 (2024-03-01..2024-03-02, UTC), day 5 (2024-03-05, UTC)." in message


@pytest.mark.parametrize("day_range", ["", "two", "-1", "2-1", "2024-13-01", "01/03/2024"])
def test_invalid_day_range_is_rejected(day_range, tmp_path):
    assert get_error_message(load_ids, save_times(tmp_path, UNSORTED_TIMES), day=day_range).startswith("`day")


def test_day_option_requires_a_time_column(tmp_path):
    assert "`time`" in get_error_message(load_ids, save_table(tmp_path, "id,amount,fraud\n1,2.5,0\n"), day="1")


def test_ignored_time_column_still_determines_the_days(tmp_path):
    path = save_table(tmp_path, "id,time,amount,fraud\n0,5,1.5,0\n1,6,2.5,1\n2,90000,3.5,0\n")
    schema = load_for_training(path, TableOptions(day="1", ignore=("time",))).dataset.schema
    assert schema.names == ["amount"]
    assert load_for_model(path, schema, TableOptions(day="2")).dataset.ids.to_list() == ["2"]


def test_invalid_cell_on_an_unselected_day_is_ignored(tmp_path):
    path = save_table(tmp_path, "id,time,amount,fraud\n0,5,1.5,0\n1,6,2.5,1\n2,90000,invalid,0\n")
    assert load_ids(path, day="1") == [0, 1]


def test_ambiguous_dates_require_the_date_order_option(tmp_path):
    path = save_times(tmp_path, ["01/01/2024", "01/02/2024"])
    message = get_error_message(load_for_training, path)
    assert "row 2: 'time' is '01/02/2024'" in message
    assert "`date_order`" in message
    assert load_dates(path, date_order="dmy") == ["2024-01-01", "2024-02-01"]
    assert load_dates(path, date_order="mdy") == ["2024-01-01", "2024-01-02"]


def test_leading_two_digit_year_is_not_assumed_to_be_the_day(tmp_path):
    path = save_times(tmp_path, ["24/03/01", "24/03/15"])
    assert "`date_order`" in get_error_message(load_for_training, path)
    assert load_dates(path, date_order="ymd") == ["2024-03-01", "2024-03-15"]


def test_date_order_is_inferred_from_the_last_row_or_another_column(tmp_path):
    assert load_dates(save_times(tmp_path, ["03/01/2024"] * 700 + ["03/13/2024"]))[0] == "2024-03-01"
    path = save_table(tmp_path, "time,opened,fraud\n01/03/2024,25/12/2020,0\n02/03/2024,26/12/2020,1\n")
    assert load_dates(path) == ["2024-03-01", "2024-03-02"]


def test_date_order_from_training_applies_to_ambiguous_files(tmp_path):
    schema = load_for_training(save_times(tmp_path, ["02/28/2024", "02/29/2024"])).dataset.schema
    result = load_for_model(save_times(tmp_path, ["03/01/2024"]), schema)
    assert result.days.format_day(1) == "2024-03-01"


def test_eight_digit_times_are_parsed_as_dates(tmp_path):
    assert load_dates(save_times(tmp_path, [20240301, 20240415])) == ["2024-03-01", "2024-04-15"]
