"""Exclusion and hashing of the columns with card data or personal data."""

import numpy as np
import pytest

from fraudline.offline.datasets.events import load_events
from fraudline.offline.datasets.loader import load_for_model, load_for_training
from fraudline.offline.io.options import TableOptions
from tests.support.sensitive_values import PERSONAL_DATA, make_card_numbers, make_long_ids
from tests.support.tables import add_column, get_field, get_values, make_export, make_noise, replace_cell, save_table

TABLE = make_export(300)
CARDS = make_card_numbers(300)
LONG_IDS = make_long_ids(300)


def load_with_column(directory, column_name, make_cell, **options):
    """Load `TABLE` with a column `column_name` of `make_cell(row_index)`. Return the result and the column's usage."""
    path = save_table(directory, add_column(TABLE, column_name, lambda index, _: make_cell(index)))
    result = load_for_training(path, TableOptions(**options))
    return result, result.column_usages[-1]


def save_with_ids(directory, id_name, ids):
    rows = ([row_id, *row[1:]] for row_id, row in zip(ids, TABLE[1:], strict=False))
    return save_table(directory, [[id_name, *TABLE[0][1:]], *rows])


@pytest.mark.parametrize(
    ("column_name", "make_cell", "expected_reason"),
    [
        ("paid_with", lambda index: CARDS[index % 30] if index % 20 else "wallet", "card numbers"),
        ("paid_with", lambda index: "wallet" if index % 10 else CARDS[index], "card numbers"),
        ("shop", lambda index: f"shop{index % 5}" if index else f"ref {CARDS[0]}", "card numbers"),
        ("measure", lambda index: index % 7 / 4 if index % 50 else CARDS[index], "card numbers"),
        ("card_on_file", lambda index: CARDS[index % 30], "card numbers"),
        ("cc_num", lambda index: "wallet" if index % 10 else 501800000000 + index % 3, "card numbers"),
        ("CVV2", lambda index: 100 + make_noise(index), "security codes"),
        ("card.cvc", lambda index: f"{make_noise(index):03}", "security codes"),
        ("ssn", lambda index: 900_120_000 + index % 9, "national ids"),
        ("last", lambda index: "ABC"[index % 3] + "son", "personal names"),
        ("Cardholder Name", lambda index: f"Person {index % 9}", "personal names"),
        ("address_line_1", lambda index: f"Flat {index % 9}", "street addresses"),
        ("x", lambda index: "guest" if index else "a@example.com", "email addresses"),
        ("x", lambda index: PERSONAL_DATA["ip"](index % 9), "IP addresses"),
        ("x", lambda index: PERSONAL_DATA["client_ipv6"](index % 9), "IP addresses"),
        ("x", lambda index: PERSONAL_DATA["SSN"](index % 9), "national ids"),
        ("x", lambda index: PERSONAL_DATA["billingAddress"](index % 9), "street addresses"),
        ("x", lambda index: PERSONAL_DATA["customer_name"](index % 9), "personal names"),
        ("x", lambda index: PERSONAL_DATA["phone_number"](index % 9), "phone numbers"),
        (f"is_{CARDS[0]}", make_noise, "a card number in its name"),
    ],
)
def test_sensitive_column_is_excluded_and_listed(column_name, make_cell, expected_reason, tmp_path):
    _, column = load_with_column(tmp_path, column_name, make_cell)
    assert (column.usage, column.detail) == ("excluded", expected_reason)
    assert CARDS[0] not in column.name


@pytest.mark.parametrize(
    ("column_name", "cells"),
    [
        *((name, ["Acme", "Globex"]) for name in ("merchant_name", "NAME_CONTRACT_TYPE", "device_name", "card")),
        *((name, ["M", "U"]) for name in ("cvv", "cvv_result", "address_match", "ip_country", "same_address")),
        *((name, [0, 1]) for name in ("FLAG_EMAIL", "phone", "email", "pin")),
        ("addr1", [315, 204]),
        ("card1", [13926, 2755]),
        ("P_emaildomain", ["example.com", "example.org"]),
        ("browser_version", ["120.0.0.1", "121.0.0.2"]),
        ("ratio", [0.4111111111111111, 4.111111111111111]),
    ],
)
def test_column_that_only_resembles_sensitive_data_is_a_feature(column_name, cells, tmp_path):
    result, _ = load_with_column(tmp_path, column_name, lambda index: cells[make_noise(index) % 2])
    assert not get_field(result.dataset, column_name).hashed


@pytest.mark.parametrize("make_value", [PERSONAL_DATA["Email"], lambda index: str(900_120_000 + index)])
def test_kept_personal_data_is_hashed_and_still_distinguishes_rows(make_value, tmp_path):
    result, column = load_with_column(tmp_path, "tax_id", lambda index: make_value(index % 7), keep=("tax_id",))
    assert column.detail == "7 values, stored as hashes"
    assert make_value(0) not in str(result.dataset.schema)
    codes = get_values(result.dataset, "tax_id")
    assert sorted(codes[:7]) == list(range(7))
    later_table = add_column(TABLE, "tax_id", lambda index, _: make_value(index % 7 if index else 8).upper())
    later = load_for_model(save_table(tmp_path, later_table), result.dataset.schema).dataset
    assert get_values(later, "tax_id").tolist() == [-1, *codes[1:]]


@pytest.mark.parametrize(("column_name", "cells"), [("cvv", ["123", "456"]), ("x", CARDS[:2])])
def test_card_numbers_and_security_codes_cannot_be_kept(column_name, cells, tmp_path):
    _, column = load_with_column(tmp_path, column_name, lambda index: cells[index % 5 % 2], keep=(column_name,))
    assert column.usage == "excluded"
    assert column.detail.endswith("cannot include")


def test_kept_column_loses_only_its_card_numbers(tmp_path):
    result, _ = load_with_column(tmp_path, "x", lambda index: ["cash", CARDS[index], "wallet"][index % 3], keep=("x",))
    assert get_field(result.dataset, "x").categories == ("cash", "wallet")
    assert get_values(result.dataset, "x")[:3].tolist() == [0, -1, 1]


def test_kept_ids_that_resemble_card_numbers_remain_distinct_categories(tmp_path):
    result, _ = load_with_column(tmp_path, "shop", lambda index: f"M{LONG_IDS[index % 60]}", keep=("shop",))
    assert np.array_equal(np.unique(get_values(result.dataset, "shop")), np.arange(60))


@pytest.mark.parametrize("ids", [LONG_IDS, CARDS], ids=["random", "with a check digit"])
def test_transaction_ids_that_resemble_card_numbers_are_unchanged(ids, tmp_path):
    dataset = load_for_training(save_with_ids(tmp_path, "transaction_id", ids)).dataset
    assert dataset.ids.to_list() == ids
    single_row = load_for_model(save_with_ids(tmp_path, "transaction_id", CARDS[:1]), dataset.schema).dataset
    assert single_row.ids.to_list() == CARDS[:1]


@pytest.mark.parametrize("ids", [CARDS[:30] * 10, [f"{card}-{index}" for index, card in enumerate(CARDS)]])
def test_card_numbers_in_the_id_column_are_replaced_even_in_a_file_of_one_row(ids, tmp_path):
    dataset = load_for_training(save_with_ids(tmp_path, "id", ids)).dataset
    assert dataset.ids.to_list() == [f"export-{number}" for number in range(1, 301)]
    path = save_with_ids(tmp_path, "id", ids[:1])
    assert load_for_model(path, dataset.schema).dataset.ids.to_list() == ["export-1"]
    assert load_events(path, schema=dataset.schema).ids.to_list() == ["export-1"]


def test_single_card_number_among_other_ids_is_replaced(tmp_path):
    path = save_table(tmp_path, replace_cell(TABLE, 2, "transaction_id", CARDS[0]))
    assert load_for_training(path).dataset.ids[:3].to_list() == ["000001", "export-2", "000015"]
