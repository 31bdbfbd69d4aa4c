"""Detection of columns that leak the label."""

import pytest

from fraudline.offline.datasets.loader import load_for_training
from fraudline.offline.io.options import TableOptions
from tests.support.tables import add_column, get_error_message, make_export, make_noise, save_table

TABLE = make_export(900)

LEAKING_COLUMNS = {
    "copy of the label": lambda _, is_fraud: int(is_fraud),
    "noisy copy of the label": lambda index, is_fraud: "yes" if is_fraud and index > 20 else "no",
    "missing unless fraud": lambda index, is_fraud: f"reason {index % 7}" if is_fraud else "",
    "zero unless fraud": lambda index, is_fraud: make_noise(index) + 0.5 if is_fraud else 0,
    "disjoint categories": lambda index, is_fraud: (
        ["stolen", "cloned"][index % 4 // 2] if is_fraud else ["settled", "open", "void"][index % 5 % 3]
    ),
    "disjoint ranges": lambda index, is_fraud: make_noise(index) / 250 + 0.6 * is_fraud,
}


@pytest.mark.parametrize("case_name", LEAKING_COLUMNS)
def test_leaking_column_is_rejected_unless_ignored_or_kept(case_name, tmp_path):
    path = save_table(tmp_path, add_column(TABLE, "chargeback", LEAKING_COLUMNS[case_name]))
    assert "'chargeback' leaks the label" in get_error_message(load_for_training, path)
    assert "chargeback" not in load_for_training(path, TableOptions(ignore=("chargeback",))).dataset.schema.names
    assert "chargeback" in load_for_training(path, TableOptions(keep=("chargeback",))).dataset.schema.names


def test_strong_feature_with_overlapping_classes_is_not_leakage(tmp_path):
    table = add_column(TABLE, "velocity", lambda index, is_fraud: make_noise(index) / 100 + 0.9 * is_fraud)
    assert "velocity" in load_for_training(save_table(tmp_path, table)).dataset.schema.names
