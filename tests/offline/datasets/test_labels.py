"""Labels from the label column, from a label file, and from the age of a row."""

import re

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fraudline.offline.datasets.labels import read_label_file
from fraudline.offline.datasets.loader import load_for_model, load_for_training
from fraudline.offline.io.options import TableOptions
from fraudline.offline.io.writers import write_csv
from tests.support.tables import get_error_message, save_table

TRIMMED_IDS = st.text("=+-@'\",;. 01aNé\n", min_size=1).filter(
    # A reader removes the quotes of `'a'` and `'01`, and the zero fraction of `1.0`.
    lambda text: text == text.strip() and not re.fullmatch(r"(?s)['=+@-].*'|'\d+|\d+\.0+", text)
)


def save_labelled_table(directory, label_cells):
    """Save a table with one row per day for each of `label_cells`, with the ids 00, 01 and so on."""
    rows = ([f"0{index}", index * 86_400, index + 0.5, cell] for index, cell in enumerate(label_cells))
    return save_table(directory, [["id", "time", "amount", "label"], *rows])


def load_labels(path, **options):
    return load_for_training(path, TableOptions(**options)).dataset.labels.tolist()


@pytest.mark.parametrize(
    ("label_cells", "positive_value"),
    [
        (["0", "1", ""], None),
        (["No", "YES", "n/a"], None),
        (["false", "True", " "], None),
        (["ok", "Chargeback", ""], "chargeback"),
        (["none", "fraud", ""], "fraud"),
        (["1", "0", ""], "0"),
        (["1", "-1", ""], "-1"),
        (["N", "F", ""], "F"),
        (["1.0", "2.0", "NaN"], "2"),
        (["0e+00", "1.000000000000000000e+00", "nan"], None),
    ],
)
def test_missing_label_is_unknown_rather_than_legitimate(label_cells, positive_value, tmp_path):
    assert load_labels(save_labelled_table(tmp_path, label_cells), positive=positive_value) == [0, 1, -1]


@pytest.mark.parametrize("label_cells", [["ok", "bad"], ["1", "1", "-1"], ["1", "2"], ["N", "F"]])
def test_non_boolean_labels_require_the_positive_option(label_cells, tmp_path):
    assert "`positive`" in get_error_message(load_labels, save_labelled_table(tmp_path, label_cells))


def test_positive_value_that_matches_no_row_is_rejected(tmp_path):
    path = save_labelled_table(tmp_path, ["ok", "fraud"])
    assert "None of them is 'frud'" in get_error_message(load_labels, path, positive="frud")


def test_third_label_value_is_rejected(tmp_path):
    path = save_labelled_table(tmp_path, ["ok", "ok", "fraud", "pending"])
    assert "row 4: 'label' is 'pending'" in get_error_message(load_labels, path, positive="fraud")


@pytest.mark.parametrize(
    ("label_cells", "expected_labels"), [(["bad", "ok"], [1, 0]), (["ok", "ok"], [0, 0]), (["1", "0"], [1, 0])]
)
def test_schema_stores_the_positive_value(label_cells, expected_labels, tmp_path):
    training_path = save_labelled_table(tmp_path, ["ok", "bad"])
    schema = load_for_training(training_path, TableOptions(positive="bad")).dataset.schema
    dataset = load_for_model(save_labelled_table(tmp_path, label_cells), schema).dataset
    assert dataset.labels.tolist() == expected_labels


def test_unlabelled_load_does_not_parse_the_label_column(tmp_path):
    schema = load_for_training(save_labelled_table(tmp_path, [0, 1])).dataset.schema
    assert len(load_for_model(save_labelled_table(tmp_path, ["a", "b", "c"]), schema, labelled=False).dataset) == 3


def test_label_file_is_joined_by_id_and_overrides_the_label_column(tmp_path):
    label_path = save_table(tmp_path, "id,fraud\n01,false\n00,true\n01,true\n2,true\n03,\n", "labels.csv")
    path = save_labelled_table(tmp_path, ["0", "", "", "0"])
    result = load_for_training(path, TableOptions(labels=label_path))
    assert result.dataset.labels.tolist() == [1, 1, -1, 0]
    assert "labelled 2 rows; 1 of its ids are not in the data" in result.notes[1]
    second_day = load_for_model(path, result.dataset.schema, TableOptions(labels=label_path, day="2")).dataset
    assert second_day.labels.tolist() == [1]


def test_label_file_and_row_age_label_a_table_without_a_label_column(tmp_path):
    path = save_table(tmp_path, "time,amount\n0,1.5\n86400,2.5\n172800,3.5\n259200,4.5\n")
    label_path = save_table(tmp_path, "id,fraud\nexport-1,1\n", "labels.csv")
    assert load_labels(path, labels=label_path) == [1, -1, -1, -1]
    assert load_labels(path, labels=label_path, legitimate_after=2 * 86_400) == [1, 0, -1, -1]


def test_positive_option_does_not_invert_the_fraud_column_of_a_label_file(tmp_path):
    label_path = save_table(tmp_path, "id,fraud\n00,1\n01,0\n", "labels.csv")
    assert load_labels(save_labelled_table(tmp_path, ["1", "1", "0"]), positive="0", labels=label_path) == [1, 0, 1]


def test_label_file_without_a_matching_id_is_rejected(tmp_path):
    label_path = save_table(tmp_path, "id,fraud\nunrelated-1,1\n", "labels.csv")
    assert "No id in" in get_error_message(load_labels, save_labelled_table(tmp_path, [0, 1]), labels=label_path)


@pytest.mark.parametrize(
    ("text", "expected_fragment"),
    [("ref,fraud\na,1\n", "no id column"), ("id,fraud\n,1\n", "row 1: the label has no id")],
)
def test_invalid_label_file_is_rejected(text, expected_fragment, tmp_path):
    assert expected_fragment in get_error_message(read_label_file, save_table(tmp_path, text))


@settings(max_examples=60)
@given(st.dictionaries(TRIMMED_IDS, st.booleans()))
def test_exported_labels_round_trip(tmp_path_factory, labels_by_id):
    path = tmp_path_factory.getbasetemp() / "exported.csv"
    write_csv(pl.DataFrame(list(labels_by_id.items()), {"id": pl.String, "fraud": pl.Boolean}, orient="row"), path)
    assert dict(read_label_file(path).rows()) == labels_by_id


@pytest.mark.parametrize("label_text", ["id,is_fraud\n00,1\n01,1\n", "id,fraud\n00,yes\n01,yes\n"])
def test_all_true_label_file_marks_frauds_when_the_positive_value_is_text(label_text, tmp_path):
    path = save_labelled_table(tmp_path, ["ok", "chargeback", "ok"])
    label_path = save_table(tmp_path, label_text, "labels.csv")
    assert load_labels(path, positive="chargeback", labels=label_path) == [1, 1, 0]


def test_label_file_of_ones_is_ambiguous_when_the_positive_value_is_another_number(tmp_path):
    path = save_labelled_table(tmp_path, ["1", "2", "1"])
    label_path = save_table(tmp_path, "id,label\n00,1\n", "labels.csv")
    assert "labels are ambiguous" in get_error_message(load_labels, path, positive="2", labels=label_path)
