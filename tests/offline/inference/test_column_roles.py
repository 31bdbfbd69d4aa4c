"""Resolution of column roles, matching against a model's schema, and row ids."""

import json

from fraudline.offline.datasets.loader import load_for_model, load_for_training
from fraudline.offline.io.options import TableOptions
from tests.support.tables import get_error_message, make_export, save_table, transform_columns

TABLE = make_export(900)


def test_options_assign_roles_and_exclude_columns(tmp_path):
    path = save_table(tmp_path, [["ref", "booked", "sum", *TABLE[0][3:-1], "outcome"], *TABLE[1:]])
    assert "`label`" in get_error_message(load_for_training, path)

    options = TableOptions(label="OUTCOME", time="booked", amount="Sum", id="ref", ignore=("city,online", "risk"))
    schema = load_for_training(path, options).dataset.schema
    assert (schema.id, schema.label, schema.time_column, schema.amount_column) == ("ref", "outcome", 0, 1)
    assert schema.names == ["booked", "sum", "postcode", "items"]

    unknown_column_options = TableOptions(label="outcome", ignore=("unknown",))
    assert "`ignore` names 'unknown'" in get_error_message(load_for_training, path, unknown_column_options)
    assert "both name 'ref'" in get_error_message(load_for_training, path, TableOptions(label="ref", id="ref"))


def test_time_and_amount_columns_are_optional(tmp_path):
    result = load_for_training(save_table(tmp_path, [row[3:] for row in TABLE]))
    assert (result.dataset.times, result.dataset.amounts, result.days) == (None, None, None)


def test_file_without_required_columns_is_rejected(tmp_path):
    training_path = save_table(tmp_path, TABLE)
    schema = load_for_training(training_path).dataset.schema

    unrelated_path = save_table(tmp_path, "name,age\nAda,36\n", "people.csv")
    message = get_error_message(load_for_model, unrelated_path, schema)
    assert "people.csv is not the table that this model was trained on" in message

    partial_path = save_table(tmp_path, [row[:-2] for row in TABLE], "partial.csv")
    assert "partial.csv has no column 'risk'" in get_error_message(load_for_model, partial_path, schema)
    assert "partial.csv has no column 'risk'" in get_error_message(load_for_training, [training_path, partial_path])


def test_missing_ids_are_generated_from_the_filename_and_row_number(tmp_path):
    table = [row[1:] for row in TABLE[:40]]
    table.insert(2, [])
    paths = [save_table(tmp_path, table, "tx.2024-03.CSV.gz"), save_table(tmp_path, table, "other.csv")]
    assert load_for_training(paths).dataset.ids[[0, 1, 39]].to_list() == ["tx.2024-03-1", "tx.2024-03-2", "other-1"]
    same_stem_path = save_table(tmp_path, table, "subdirectory/other.tsv")
    assert "would collide" in get_error_message(load_for_training, [*paths, same_stem_path])
    assert "given twice" in get_error_message(load_for_training, [*paths, paths[0]])


def test_nested_id_column_is_rejected_instead_of_replaced(tmp_path):
    schema = load_for_training(save_table(tmp_path, TABLE)).dataset.schema
    event = dict(zip(*TABLE[:2], strict=True)) | {"transaction_id": {"$oid": "65e1"}}
    path = save_table(tmp_path, json.dumps(event), "events.jsonl")
    assert "The id column 'transaction_id'" in get_error_message(load_for_model, path, schema)


def test_ids_that_look_like_floats_stay_text(tmp_path):
    path = save_table(tmp_path, transform_columns(TABLE, transaction_id=lambda cell: f"{int(cell)}.10"))
    assert load_for_training(path).dataset.ids[0] == "1.10"
