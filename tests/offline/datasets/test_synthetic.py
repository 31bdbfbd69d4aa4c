"""Generation of synthetic transactions."""

import numpy as np
import pytest

from fraudline.offline.datasets.loader import load_for_training
from fraudline.offline.datasets.synthetic import generate_transactions, write_synthetic_transactions
from fraudline.offline.io.options import TableOptions
from tests.support.models import compute_roc_auc


def test_generate_command_writes_ccfd_columns_and_reports_them_as_synthetic(cli, tmp_path):
    path = tmp_path / "rows.csv"
    assert "synthetic" in cli("data", "generate", "--rows", 2000, "--out", path).stderr
    result = load_for_training(path)
    assert result.dataset.schema.names == ["Time", *(f"V{number}" for number in range(1, 29)), "Amount"]
    assert (len(result.dataset), set(result.days.day_numbers)) == (2000, {1, 2})
    assert load_for_training(path, TableOptions(day="1")).dataset.labels.sum() >= 50


def test_classes_are_partially_separable():
    frame = generate_transactions(20_000)
    assert 0.8 < compute_roc_auc(-frame["V14"].to_numpy(), frame["Class"].to_numpy() == 1) < 0.98


def test_seed_determines_the_rows():
    assert generate_transactions(300, seed=1, wide=True).equals(generate_transactions(300, seed=1, wide=True))
    assert not generate_transactions(300, seed=1).equals(generate_transactions(300, seed=2))


def test_wide_table_has_missing_values_in_every_feature_kind():
    frame = generate_transactions(15_000, wide=True)
    dataset = load_for_training(frame).dataset
    assert (frame.width, len(dataset.schema.fields), dataset.labels.mean()) == (120, 118, 0.01)
    optional_kinds = {field.kind for field in dataset.schema.fields if field.optional}
    assert optional_kinds == {"number", "category", "boolean", "timestamp"}


@pytest.mark.parametrize("filename", ["rows.tsv", "rows.csv.gz", "rows.jsonl.gz", "rows.parquet"])
def test_every_output_format_contains_the_same_rows(filename, tmp_path):
    write_synthetic_transactions(tmp_path / filename, 500)
    expected_values = generate_transactions(500).drop("Class").to_numpy()
    assert np.array_equal(load_for_training(tmp_path / filename).dataset.values, expected_values)
