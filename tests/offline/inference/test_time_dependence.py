"""Exclusion of running clocks, absolute dates and label timestamps, and the choice among date columns."""

from datetime import timedelta

import pytest

from fraudline.offline.datasets.loader import load_for_training
from fraudline.offline.io.options import TableOptions
from tests.support.tables import START_TIME, add_column, make_export, make_noise, save_table

TABLE = make_export(300)
TABLE_WITHOUT_TIME = [[row[0], *row[2:]] for row in TABLE]


def get_time(row_index, days=0):
    """Return the time of the row `row_index` of `TABLE`, plus `days`."""
    return START_TIME + timedelta(days, minutes=217 * row_index)


def format_time(row_index, days=0):
    return f"{get_time(row_index, days):%Y-%m-%d %H:%M:%S}"


def get_last_usage(directory, table, **options):
    return load_for_training(save_table(directory, table), TableOptions(**options)).column_usages[-1]


@pytest.mark.parametrize(
    ("column_name", "make_cell", "expected_reason"),
    [
        ("x", lambda index, _: index * 13_020.5, "running clock"),
        ("x", lambda index, _: index // 100, "running clock"),
        ("x", lambda index, _: 9000 - 7 * index + make_noise(index), "running clock"),
        ("year", lambda index, _: 2024 + index // 200, "running clock"),
        ("x", lambda index, _: f"{get_time(index):%Y-W%V}", "running clock"),
        ("x", lambda index, _: 1_600_000_000 + make_noise(index) * 10**6, "absolute dates"),
        ("x", lambda index, _: f"{get_time(0, -30 * make_noise(index)):%Y%m%d}", "absolute dates"),
        ("table_version", lambda index, _: format_time(index % 2), "absolute dates"),
        ("x", lambda index, _: format_time(index, 1 + make_noise(index)), "after the transaction"),
        ("x", lambda index, is_fraud: format_time(index, 9) if is_fraud else "", "after the transaction"),
        ("updated_at", lambda index, is_fraud: format_time(index, 9 * is_fraud), "after the transaction"),
        ("labelled_on", lambda index, _: f"{get_time(index):%Y-%m-%d}", "label timestamps"),
    ],
)
def test_time_dependent_column_is_excluded_unless_kept(column_name, make_cell, expected_reason, tmp_path):
    header, *rows = add_column(TABLE, column_name, make_cell)
    table = [header, *sorted(rows, key=lambda row: row[2])]
    usage = get_last_usage(tmp_path, table)
    assert usage.usage == "excluded"
    assert expected_reason in usage.detail
    assert get_last_usage(tmp_path, table, keep=(column_name,)).usage != "excluded"


@pytest.mark.parametrize(
    ("column_name", "make_cell", "expected_kind"),
    [
        ("hour", lambda index, _: get_time(index).hour, "number"),
        ("account_age_days", lambda index, _: 10 * make_noise(index) + index // 7, "number"),
        ("opened", lambda index, _: format_time(index, -make_noise(index)), "timestamp"),
        ("last_chargeback", lambda index, _: format_time(index, -make_noise(index)), "timestamp"),
        ("card_expiry", lambda index, _: format_time(index, 10 * make_noise(index)), "timestamp"),
    ],
)
def test_cyclic_value_or_date_known_in_advance_is_a_feature(column_name, make_cell, expected_kind, tmp_path):
    assert get_last_usage(tmp_path, add_column(TABLE, column_name, make_cell)).usage == expected_kind


@pytest.mark.parametrize(
    ("column_name", "make_cell", "days"),
    [
        ("hour", lambda index, _: get_time(index).hour, "1"),
        ("day_of_week", lambda index, _: get_time(index).weekday(), "4-9"),
        ("is_weekend", lambda index, _: int(get_time(index).weekday() > 4), "4-9"),
    ],
)
def test_cyclic_value_is_a_feature_within_one_cycle(column_name, make_cell, days, tmp_path):
    header, *rows = add_column(TABLE, column_name, make_cell)
    assert get_last_usage(tmp_path, [header, *rows * 4], day=days).usage == "number"


@pytest.mark.parametrize(
    ("column_name", "make_cell", "expected_reason"),
    [
        ("step", lambda index, _: index // 60, "running clock"),
        ("x", lambda index, _: index * 1.5, "running clock"),
        ("account_opened", lambda index, _: format_time(index, -make_noise(index)), "`time`"),
    ],
)
def test_table_without_a_time_column_has_no_clock_or_date_feature(column_name, make_cell, expected_reason, tmp_path):
    usage = get_last_usage(tmp_path, add_column(TABLE_WITHOUT_TIME, column_name, make_cell))
    assert usage.usage == "excluded"
    assert expected_reason in usage.detail


@pytest.mark.parametrize(
    ("time_name", "other_name", "other_format", "expected_time_name"),
    [
        ("Created (UTC)", "Paid out (UTC)", "%Y-%m-%d %H:%M:%S", "Created (UTC)"),
        ("booked", "settled", "%Y-%m-%d %H:%M:%S", "booked"),
        ("a", "b", "%Y-%m-%d", "a"),
        ("a", "b", "%Y-%m-%d %H:%M:%S", None),
    ],
)
def test_time_is_selected_among_several_date_columns(time_name, other_name, other_format, expected_time_name, tmp_path):
    table = add_column(TABLE_WITHOUT_TIME, other_name, lambda index, _: get_time(index, 2).strftime(other_format))
    table = add_column(table, time_name, lambda index, _: format_time(index))
    schema = load_for_training(save_table(tmp_path, table)).dataset.schema
    assert (schema.time_name, schema.get_columns("timestamp")) == (expected_time_name, [])
