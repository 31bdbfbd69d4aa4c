"""Directories as input, and the columns of Hive partitions."""

import shutil
from urllib.parse import quote

import polars as pl
import pytest

from fraudline.offline.datasets.labels import read_label_file
from fraudline.offline.datasets.loader import load_for_training
from fraudline.offline.io.options import TableOptions
from fraudline.offline.io.table import Table
from fraudline.offline.io.writers import check_output_path
from tests.support.tables import format_csv, get_content, get_error_message, make_export, save_table


def save_files(directory, contents_by_path):
    for relative_path, content in contents_by_path.items():
        (path := directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    return directory


def read_column(source, column_name):
    return Table.from_source(source, TableOptions(), "UTC", []).get_text(column_name).to_list()


@pytest.mark.parametrize("source_kind", ["directory", "files", "zip"])
def test_partitioned_table_loads_as_the_single_file(source_kind, tmp_path):
    frame = pl.read_csv(format_csv(make_export()).encode(), infer_schema=False).sort("postcode", "city")
    root = tmp_path / "parts"
    for (postcode, city), partition in frame.partition_by("postcode", "city", as_dict=True).items():
        path = root / f"postcode={postcode}" / f"city={quote(city)}" / "part-0.parquet"
        partition.drop("postcode", "city").write_parquet(path, mkdir=True)
    source = {
        "directory": root,
        "files": sorted(root.glob("*/*/*")),
        "zip": shutil.make_archive(tmp_path / "parts", "zip", tmp_path, "parts"),
    }[source_kind]
    expected_dataset = load_for_training(save_table(tmp_path, frame.write_csv())).dataset
    assert get_content(load_for_training(source).dataset) == get_content(expected_dataset)


def test_partition_values_are_decoded_in_natural_order(tmp_path):
    values = ["2", "10", "NA", "__HIVE_DEFAULT_PARTITION__", "a%2Fb"]
    save_files(tmp_path, {f"shop={value}/000000_0": "id,amount\n1,2\n" for value in values})
    assert read_column(tmp_path, "shop") == ["2", "10", "NA", None, "a/b"]


def test_markers_hidden_files_and_documents_are_skipped(tmp_path):
    other_paths = ["_SUCCESS", ".part-0.csv.crc", "_temporary/part-1.csv", "README.md", "a=1/_committed_1"]
    save_files(tmp_path, {"part-0.csv": "id,amount\n1,2\n", "part-2.csv": ""} | dict.fromkeys(other_paths, "text"))
    assert read_column(tmp_path, "id") == ["1"]


def test_file_column_overrides_the_partition_and_unrelated_parents_are_ignored(tmp_path):
    save_files(tmp_path, {"run=1/data/Shop=x/a.csv": "id,shop\n1,y\n"})
    table = Table.from_source(tmp_path / "run=1/data", TableOptions(), "UTC", [])
    assert table.raw_tables[0].frame.to_dicts() == [{"id": "1", "shop": "y"}]


def test_generated_ids_are_distinct_across_partitions(tmp_path):
    save_files(tmp_path, {f"fraud={label}/part-0.csv": f"amount,items\n{label}.5,1\n" for label in (0, 1)})
    dataset = load_for_training(tmp_path).dataset
    assert (dataset.ids.to_list(), dataset.labels.tolist()) == (["fraud=0/part-0-1", "fraud=1/part-0-1"], [0, 1])


def test_card_number_in_a_partition_path_is_not_kept_as_a_source_name(tmp_path):
    save_files(tmp_path, {"card=4111111111111111/a.csv": "amount,fraud\n1.5,0\n2.5,1\n"})
    assert load_for_training(tmp_path).dataset.sources == ("card=[card number]/a.csv",)


def test_label_directory_is_read(tmp_path):
    save_files(tmp_path, {"day=9/a.csv": "id,fraud\nT1,false\n", "day=10/a.csv": "id,fraud\nT1,true\n"})
    assert read_label_file(tmp_path).rows() == [("T1", True)]


@pytest.mark.parametrize(
    ("marker_path", "expected_format"), [("_delta_log/0.json", "Delta Lake"), ("metadata/v1.metadata.json", "Iceberg")]
)
def test_table_with_a_transaction_log_is_rejected(marker_path, expected_format, tmp_path):
    save_files(tmp_path, {"part-0.csv": "id,amount\n1,2\n", marker_path: "{}"})
    assert f"is a {expected_format} table" in get_error_message(read_column, tmp_path, "id")


def test_output_inside_an_input_directory_is_rejected(tmp_path):
    assert "inside the input directory" in get_error_message(check_output_path, tmp_path / "a/scores.csv", [tmp_path])
