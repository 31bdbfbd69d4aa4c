"""Columns of codes, which are categories by name or by the `category` option."""

import pytest

from fraudline.detector.schema import UNSEEN_CATEGORY
from fraudline.offline.datasets.loader import load_for_model, load_for_training
from fraudline.offline.inference import fields
from fraudline.offline.inference.code_columns import is_code_name
from fraudline.offline.io.options import TableOptions
from tests.support.tables import (
    add_column,
    get_error_message,
    get_field,
    get_values,
    make_export,
    make_noise,
    save_table,
)

TABLE = make_export(900)


def save_with_column(directory, column_name, make_cell):
    """Save `TABLE` with an extra column `column_name`, filled by `make_cell(row_index)`."""
    return save_table(directory, add_column(TABLE, column_name, lambda index, _: make_cell(index)))


def test_code_names_are_distinguished_from_quantities():
    code_names = ["MCC", "merchant_category_code", "MerchantID", "merchantid", "TERMINAL_ID", "billing_zip", "zip5"]
    code_names += ["Postal Code", "ship_to_zip", "card_bin", "BIN6", "issuer_country", "response_code", "store_no"]
    quantity_names = ["merchant_age", "distance_to_merchant", "amount_bin", "num_terminal", "zip_population"]
    quantity_names += ["REGION_RATING_CLIENT_W_CITY", "txn_count_merchant", "cabin", "V1", "customer_id"]
    assert list(filter(is_code_name, code_names + quantity_names)) == code_names


@pytest.mark.parametrize("cell_format", ["{}", "M{}", "{}.0", "100000000{}", "Corner shop {}"])
def test_high_cardinality_merchant_column_keeps_its_categories(cell_format, tmp_path):
    path = save_with_column(tmp_path, "merchant_id", lambda index: cell_format.format(700_000 + index * 7 % 600))
    dataset = load_for_training(path).dataset
    field = get_field(dataset, "merchant_id")
    assert (field.kind, len(field.categories)) == ("category", 600)
    assert (get_values(load_for_model(path, dataset.schema).dataset, "merchant_id") != UNSEEN_CATEGORY).all()


@pytest.mark.parametrize("make_cell", [lambda index: make_noise(index) % 2, lambda index: make_noise(index) / 7])
def test_flag_or_fraction_under_a_code_name_is_a_number(make_cell, tmp_path):
    dataset = load_for_training(save_with_column(tmp_path, "merchant", make_cell)).dataset
    assert get_field(dataset, "merchant").kind == "number"


def test_entity_column_over_the_category_limit_keeps_its_most_frequent_values(tmp_path, monkeypatch):
    monkeypatch.setattr(fields, "MAX_CATEGORIES", 5)
    path = save_with_column(tmp_path, "terminal", lambda index: 100 + index if index % 2 else 10 + index % 10)
    dataset = load_for_training(path).dataset
    assert get_field(dataset, "terminal").categories == ("10", "12", "14", "16", "18")
    assert (get_values(dataset, "terminal")[1::2] == UNSEEN_CATEGORY).all()


def test_merchants_with_all_the_fraud_are_not_leakage(tmp_path):
    table = add_column(TABLE, "merchant", lambda index, is_fraud: 100 * is_fraud + make_noise(index) % 30)
    assert "merchant" in load_for_training(save_table(tmp_path, table)).dataset.schema.names


def test_category_option_reads_numbers_and_ids_as_categories(tmp_path):
    table = add_column(TABLE, "plan", lambda index, _: ["1.1", "1.10", "2.5"][make_noise(index) % 3])
    path = save_table(tmp_path, add_column(table, "agent_id", lambda index, _: index * 31 % 400))
    dataset = load_for_training(path, TableOptions(category=("Plan,agent_id",))).dataset
    assert sorted(get_field(dataset, "plan").categories) == ["1.1", "1.10", "2.5"]
    assert len(get_field(dataset, "agent_id").categories) == 400
    assert "`category` names 'other'" in get_error_message(load_for_training, path, TableOptions(category=("other",)))
    assert "both name" in get_error_message(load_for_training, path, TableOptions(category=("plan",), amount="plan"))


@pytest.mark.parametrize(
    ("column_name", "make_cell", "expected_reason"),
    [
        ("merchant", lambda index: ["4111111111111111", "5555555555554444"][index % 2], "card numbers"),
        ("card_code", lambda index: 100 + make_noise(index), "security codes"),
        ("seller", lambda index: f"user{index % 40}@example.com", "email addresses"),
    ],
)
def test_sensitive_column_is_excluded_despite_its_name_or_the_option(column_name, make_cell, expected_reason, tmp_path):
    path = save_with_column(tmp_path, column_name, make_cell)
    for options in (TableOptions(), TableOptions(category=(column_name,))):
        usage = load_for_training(path, options).column_usages[-1]
        assert (usage.usage, usage.detail) == ("excluded", expected_reason)
