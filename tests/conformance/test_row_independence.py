"""A row gives the same model input alone, among other rows, in every file format, replayed and as an event."""

import json

import polars as pl
import pytest
from msgspec.structs import replace

from fraudline.detector.errors import InputError
from fraudline.detector.serialization.json import JsonDeserializer
from fraudline.offline.datasets.events import load_events
from fraudline.offline.datasets.loader import load_for_model, load_for_training
from fraudline.offline.io.options import TableOptions
from tests.conformance.generated_tables import generate_tables
from tests.support.tables import save_table

SKIP_BAD_ROWS = TableOptions(skip_bad_rows=True)


def save_csv(directory, rows):
    return save_table(directory, [list(rows[0]), *(list(row.values()) for row in rows)])


def save_json_lines(directory, rows):
    return save_table(directory, "\n".join(map(json.dumps, rows)), "export.jsonl")


def save_parquet(directory, rows):
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    pl.DataFrame(columns, strict=False).write_parquet(path := directory / "export.parquet")
    return path


def index_values(ids, values):
    """Return the values of each row by id, as text so that NaN equals NaN."""
    return dict(zip(ids, map(repr, values.tolist()), strict=True))


def read_file(path, schema):
    try:
        dataset = load_for_model(path, schema, SKIP_BAD_ROWS, labelled=False).dataset
    except InputError:  # every row is invalid
        return {}
    return index_values(dataset.ids, dataset.values)


def read_events(records, schema):
    batch = JsonDeserializer(schema).deserialize(records)
    return index_values(batch.ids.get_values(range(len(batch.values))), batch.values)


def convert_to_format_1(schema):
    defaults = {"time_units": (), "time_range": None, "missing_words": (), "code_width": None}
    return replace(schema, fields=tuple(replace(field, **defaults) for field in schema.fields))


@pytest.mark.parametrize("model_format", [1, 2])
@pytest.mark.parametrize("seed", range(6))
def test_row_has_same_values_on_every_path(seed, model_format, tmp_path):
    training_rows, rows = generate_tables(seed)
    training_set = load_for_training(save_csv(tmp_path, training_rows)).dataset
    schema = training_set.schema if model_format == 2 else convert_to_format_1(training_set.schema)
    assert len(schema.fields) == len(rows[0]) - 1
    records = [json.dumps(row).encode() for row in rows]
    expected = read_events(records, schema)
    assert len(expected) >= 3

    replayed = load_events(save_csv(tmp_path, rows), SKIP_BAD_ROWS, schema, labelled=False)
    savers = [save_csv, save_json_lines, save_parquet]
    results = {save.__name__: read_file(save(tmp_path, rows), schema) for save in savers}
    results["replay"] = read_events(replayed.frame.write_ndjson().encode().splitlines(), schema)
    results["single events"], results["single rows"] = {}, {}
    for index, (row, record) in enumerate(zip(rows, records, strict=True)):
        results["single events"] |= read_events([record], schema)
        results["single rows"] |= read_file(savers[index % len(savers)](tmp_path, [row]), schema)
    assert results == dict.fromkeys(results, expected)


@pytest.mark.parametrize("seed", range(6))
def test_training_row_has_its_training_values_as_an_event(seed, tmp_path):
    rows, _ = generate_tables(seed)
    dataset = load_for_training(save_csv(tmp_path, rows)).dataset
    records = [json.dumps(row).encode() for row in rows]
    assert read_events(records, dataset.schema) == index_values(dataset.ids, dataset.values)
