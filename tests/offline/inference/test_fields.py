"""Inference of field kinds, missing values and excluded columns."""

import numpy as np
import pytest

from fraudline.offline.datasets.loader import load_for_training
from fraudline.offline.inference import fields
from fraudline.offline.inference.fields import describe_columns
from fraudline.offline.io.options import TableOptions
from tests.support.tables import (
    add_column,
    get_error_message,
    get_field,
    make_export,
    make_noise,
    replace_cell,
    save_table,
)

TABLE = make_export(900)
SORT_CODES = ["01-02-03", "40-47-84", "60-16-13", "77-91-02", "20-45-45"]


def save_with_column(directory, column_name, make_cell):
    """Save `TABLE` with an extra column `column_name`, filled by `make_cell(row_index)`."""
    return save_table(directory, add_column(TABLE, column_name, lambda index, _: make_cell(index)))


def get_column_usage(load_result, column_name):
    return next(usage for usage in load_result.column_usages if usage.name == column_name)


@pytest.mark.parametrize(
    ("column_name", "make_cell", "expected_reason"),
    [
        ("n", lambda index: index + 1, "row numbers"),
        ("n", lambda index: index * 7 % 900, "row numbers"),
        ("customer_id", lambda index: index * 31 % 400, "an id"),
        ("customer_id", lambda index: f"C{index % 150}", "an id"),
        ("trace", lambda index: f"{index * 2654435761:x}z", "an id"),
        ("paid_with", lambda index: 4111111111111111 + index % 3, "an id"),
        ("paid_with", lambda index: f"4111 1111 1111 111{index % 3}", "an id"),
        ("about", lambda index: f"order {index} of the day", "free text"),
        ("currency", lambda _: "EUR", "constant"),
        ("version", lambda _: 2.5, "constant"),
        ("spare", lambda _: "", "empty"),
        ("clock", lambda index: f"{index % 24}:{index % 7}0", "times of day without their dates"),
    ],
)
def test_non_feature_column_is_excluded_with_a_reason(column_name, make_cell, expected_reason, tmp_path):
    result = load_for_training(save_with_column(tmp_path, column_name, make_cell))
    column = get_column_usage(result, column_name)
    assert (column.usage, column.detail) == ("excluded", expected_reason)
    assert column_name not in result.dataset.schema.names
    assert describe_columns(result.column_usages).endswith(expected_reason)


@pytest.mark.parametrize(
    ("column_name", "make_cell", "expected_kind"),
    [
        ("terminal_id", lambda index: f"T{index % 31}", "category"),
        ("age_of_account", lambda index: index * index % 499, "number"),
        ("signup_time", lambda index: 1_600_000_000_000 + make_noise(index) * 10**8, "timestamp"),
        ("birth", lambda index: f"19{make_noise(index) % 100:02d}-05-17", "timestamp"),
        ("seen_before", lambda index: "Y" if make_noise(index) < 30 else "N", "boolean"),
        ("status", lambda index: "YNT"[index % 5 % 3], "category"),
        ("app_version", lambda index: f"{index % 5 + 1}.2.1{index % 7}", "category"),
        ("sort_code", lambda index: SORT_CODES[index % 5], "category"),
        ("basket", lambda index: ["1,234", "a1", "b2", "c3", "d4"][index % 5], "category"),
        ("^not.*a pattern$", lambda index: "abc"[make_noise(index) % 3], "category"),
        ("retries", lambda index: make_noise(index) % 2, "number"),
        ("late_float", lambda index: make_noise(index) if index < 899 else 0.5, "number"),
        ("late_code", lambda index: make_noise(index) if index < 899 else "7B", "category"),
        ("late_zero", lambda index: make_noise(index) if index < 899 else "007", "category"),
        ("late_start", lambda index: "" if index < 800 else make_noise(index) / 8, "number"),
    ],
)
def test_field_kind_is_inferred_from_all_rows(column_name, make_cell, expected_kind, tmp_path):
    dataset = load_for_training(save_with_column(tmp_path, column_name, make_cell)).dataset
    assert get_field(dataset, column_name).kind == expected_kind


def test_missing_token_after_the_sample_rows_of_a_float_column_is_nan(tmp_path):
    dataset = load_for_training(save_table(tmp_path, replace_cell(TABLE, 900, "amount", "N/A"))).dataset
    assert np.array_equal(dataset.amounts, [*(float(row[2]) for row in TABLE[1:-1]), np.nan], equal_nan=True)


def test_na_is_a_category_unless_a_numeric_column_uses_it_as_missing_token(tmp_path):
    table = add_column(TABLE, "country", lambda index, _: "NA" if index % 5 else "ZA")
    assert not get_field(load_for_training(save_table(tmp_path, table)).dataset, "country").optional
    r_export = [[cell or "NA" for cell in row] for row in table]
    assert get_field(load_for_training(save_table(tmp_path, r_export)).dataset, "country").optional


def test_column_over_the_category_limit_is_excluded_and_cannot_be_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(fields, "MAX_CATEGORIES", 50)
    path = save_with_column(tmp_path, "brand", lambda index: f"brand{index % 51}")
    assert "limit for categories is 50" in get_column_usage(load_for_training(path), "brand").detail
    assert "limit for categories is 50" in get_error_message(load_for_training, path, TableOptions(keep=("brand",)))


def test_control_characters_in_column_names_are_escaped(tmp_path):
    result = load_for_training(save_with_column(tmp_path, "a\x1b[2Jb", make_noise))
    assert "a\\x1b[2Jb" in describe_columns(result.column_usages)
