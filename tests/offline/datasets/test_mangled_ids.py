"""A label file whose ids a spreadsheet has changed is rejected, and intact ids that resemble them are read."""

from contextlib import nullcontext
from types import SimpleNamespace

import polars as pl
import pytest

from fraudline.cli.commands import labels as labels_command
from fraudline.offline.datasets.labels import read_label_file
from fraudline.offline.datasets.loader import load_for_training
from fraudline.offline.io.options import TableOptions
from fraudline.stream.kafka import clients
from fraudline.stream.operations import labels as label_operations
from tests.support.tables import get_error_message, save_table

LONG_IDS = ["8815300000000011", "8815300000000028", "8815300000000033"]
ROUNDED_IDS = ["8815300000000010", "8815300000000030", "8815300000000040"]


def save_labels(directory, ids):
    return save_table(directory, [["id", "fraud"], *([label_id, "true"] for label_id in ids)], "labels.csv")


def join_labels(directory, transaction_ids, label_ids):
    rows = ([transaction_id, index + 0.5] for index, transaction_id in enumerate(transaction_ids))
    path = save_table(directory, [["id", "amount"], *rows])
    return load_for_training(path, TableOptions(labels=save_labels(directory, label_ids))).dataset.labels.tolist()


@pytest.mark.parametrize(
    ("ids", "expected_cause"),
    [
        *(([cell], "scientific notation") for cell in ("8.8153E+15", "8,8153E+15", "9E+15", "8.8153e+15", "8.8E15")),
        (["1,234,567"], "thousands separators"),
        (["12-Mar"], "converted to a date"),
        (["#N/A"], "error value"),
        (ROUNDED_IDS, "15 significant digits"),
    ],
)
def test_mangled_id_is_rejected_with_its_row_and_cause(ids, expected_cause, tmp_path):
    message = get_error_message(read_label_file, save_labels(tmp_path, ["T1", *ids]))
    assert "labels.csv, row 2: 'id' is" in message
    assert expected_cause in message
    assert "import the id column as text" in message


@pytest.mark.parametrize("ids", [["12e45", "1E5", "MAR-01", "#1001", "1.5"], LONG_IDS, [*ROUNDED_IDS[:2], *LONG_IDS]])
def test_intact_ids_are_read_unchanged(ids, tmp_path):
    assert read_label_file(save_labels(tmp_path, ids))["id"].to_list() == ids


def test_float_id_beyond_53_bits_is_rejected(tmp_path):
    pl.DataFrame({"id": [7.0, 9815300000000011.0], "fraud": True}).write_parquet(path := tmp_path / "labels.parquet")
    assert "cannot hold all digits" in get_error_message(read_label_file, path)


def test_ids_that_end_in_zeros_are_read_from_json_lines(tmp_path):
    pl.DataFrame({"id": ROUNDED_IDS, "fraud": True}).write_ndjson(path := tmp_path / "labels.jsonl")
    assert read_label_file(path)["id"].to_list() == ROUNDED_IDS


@pytest.mark.parametrize(
    ("transaction_ids", "label_ids", "expected_cause"),
    [
        (["8.8153E+15", "2"], ["8.8153E+15"], "scientific notation"),
        (["0099", "1000"], ["99", "1000"], "leading zeros"),
        ([LONG_IDS[0], "2"], [ROUNDED_IDS[0], "2"], "15 significant digits"),
        ([LONG_IDS[1], "2"], [ROUNDED_IDS[1], "2"], "15 significant digits"),
    ],
)
def test_mangled_id_is_rejected_in_a_join(transaction_ids, label_ids, expected_cause, tmp_path):
    assert expected_cause in get_error_message(join_labels, tmp_path, transaction_ids, label_ids)


def test_ids_that_end_in_zeros_are_joined_if_the_transactions_have_them(tmp_path):
    ids = [f"170928720{index}000000000" for index in range(3)]
    assert join_labels(tmp_path, ids, ids[:2]) == [1, 1, -1]


def test_zero_fraction_of_an_integer_id_is_removed(tmp_path):
    assert read_label_file(save_labels(tmp_path, ["17.0", "18.00"]))["id"].to_list() == ["17", "18"]
    assert join_labels(tmp_path, ["17", "18"], ["17.0"]) == [1, -1]
    assert join_labels(tmp_path, ["17.0", "18.0"], ["17.0"]) == [1, -1]


def test_export_omits_mangled_ids_so_that_it_stays_readable(tmp_path, monkeypatch, capsys):
    label_index = SimpleNamespace(has_expired_labels=False, read_latest_labels=lambda: {"8.8E+15": False, "T1": True})
    monkeypatch.setattr(clients, "KafkaCluster", lambda _: None)
    monkeypatch.setattr(label_operations, "LabelIndex", lambda *_, **__: nullcontext(label_index))
    labels_command._export_labels(None, path := tmp_path / "labels.csv")
    assert read_label_file(path).rows() == [("T1", True)]
    assert "Omitted 1 label" in capsys.readouterr().err
