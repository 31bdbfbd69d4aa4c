"""The effect of row selection on a loaded dataset, and loading of the real datasets."""

import numpy as np
import pytest

from fraudline.detector.schema import UNSEEN_CATEGORY
from fraudline.offline.datasets.loader import load_for_model, load_for_training
from fraudline.offline.io.options import TableOptions
from tests.support.tables import get_error_message, get_values, make_export, replace_cell, save_table

TABLE = make_export(900)


def test_categories_and_optionality_depend_only_on_the_selected_days(tmp_path):
    path = save_table(tmp_path, replace_cell(replace_cell(TABLE, 899, "city", "Lima"), 900, "items", ""))
    schema = load_for_training(path, TableOptions(day="1-100")).dataset.schema
    message = get_error_message(load_for_model, path, schema)
    assert "row 900: 'items' has no value, and it had no missing values in training" in message
    result = load_for_model(path, schema, TableOptions(skip_bad_rows=True))
    assert get_values(result.dataset, "city")[-1] == UNSEEN_CATEGORY
    assert result.notes[-1] == "Categories unseen in training are scored as rare categories: 'city' in 1 row."


def test_skipped_rows_are_listed_and_do_not_affect_the_dataset(tmp_path):
    table = replace_cell(replace_cell(TABLE, 4, "amount", "invalid"), 4, "city", "Lima")
    table[7] = table[7][:3]
    path = save_table(tmp_path, table)
    result = load_for_training(path, TableOptions(skip_bad_rows=True))
    assert [(row.file, row.row_number) for row in result.skipped_rows] == [(str(path), 4), (str(path), 7)]
    assert f"  {path}, row 4: 'amount' is 'invalid', which is not a number" in result.notes
    expected_dataset = load_for_training(save_table(tmp_path, TABLE[:4] + TABLE[5:7] + TABLE[8:])).dataset
    assert result.dataset.schema == expected_dataset.schema
    assert np.array_equal(result.dataset.values, expected_dataset.values, equal_nan=True)


def test_home_credit_loads_without_preprocessing(home_credit):
    dataset = load_for_training(home_credit, TableOptions(label="TARGET", id="SK_ID_CURR")).dataset
    assert (len(dataset), dataset.ids[0], dataset.times) == (5000, "100002", None)
    assert dataset.labels.mean() == pytest.approx(0.077, abs=0.001)
    assert len(dataset.schema.get_columns("category", "boolean")) == 16
    assert get_values(dataset, "EXT_SOURCE_1")[0] == 0.0830369673913225


def test_second_day_of_ccfd_matches_the_published_counts(ccfd):
    dataset = load_for_training(ccfd, TableOptions(day="2")).dataset
    assert (len(dataset), dataset.labels.sum(), dataset.values.shape[1]) == (140_021, 211, 30)
    assert dataset.ids[0] == "creditcard-144787"
    # The file has this time in exponent notation, as 1e+05.
    assert 100_000 in dataset.times
